"""EfficientDet: deltas, y first, on nine priors a cell at five levels."""

import math
from typing import Any

from boxdecode.checks import Size
from boxdecode.enums import Resize
from boxdecode.families.recipe import Family, Recipe
from boxdecode.families.tiers import Design, Tier, Tiers

# Lite0 to Lite3. At 640, Lite3x has 3 and Lite4 has 4.
_ANCHOR_SCALES = {(320, 320): 3, (384, 384): 3, (448, 448): 3, (512, 512): 4}
_SHAPES = [
    (2 ** (octave / 3) * math.sqrt(ratio), 2 ** (octave / 3) / math.sqrt(ratio))
    for octave in range(3)
    for ratio in (1, 2, 0.5)
]


def _tiers(size: Size, settings: Any) -> list[Tiers]:
    """Cells share the model evenly, so a step need not be a power of two."""
    scale, tiers = settings.anchor_scale or _ANCHOR_SCALES.get(size, 4), []
    for stride in (8, 16, 32, 64, 128):
        columns, rows = (-(-side // stride) for side in size)
        x, y = size[0] / columns, size[1] / rows
        tiers.append(Tier((rows, columns), (x, y), [(scale * x * w, scale * y * h) for w, h in _SHAPES]))
    return [tiers]


EFFICIENTDET = Family(
    Design(
        _tiers,
        Recipe((), "deltas", columns=(1, 0, 3, 2)),
        usual=lambda size: {"anchor_scale": _ANCHOR_SCALES.get(size)},
    ),
    resize=Resize.STRETCH,
    iou=0.5,
    options=("anchor_scale",),
)
