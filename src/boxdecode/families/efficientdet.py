"""EfficientDet: deltas, y first, on nine priors a cell at five levels."""

import math

from boxdecode.checks import Size
from boxdecode.enums import Resize
from boxdecode.families.recipe import Family, Recipe
from boxdecode.families.tiers import Design, PriorOption, Tier, Tiers

_SCALE = PriorOption(
    "anchor_scale",
    4.0,
    "give its own: 3 for Lite0 to Lite2 and for Lite3x, and 4 for Lite3 and Lite4",
    {(320, 320): 3.0, (384, 384): 3.0, (448, 448): 3.0, (512, 512): 4.0},  # Lite0 to Lite3
)
_SHAPES = [
    (2 ** (octave / 3) * math.sqrt(ratio), 2 ** (octave / 3) / math.sqrt(ratio))
    for octave in range(3)
    for ratio in (1, 2, 0.5)
]


def _tiers(size: Size, scale: float) -> list[Tiers]:
    """Cells share the model evenly, so a step need not be a power of two."""
    tiers = []
    for stride in (8, 16, 32, 64, 128):
        columns, rows = (-(-side // stride) for side in size)
        x, y = size[0] / columns, size[1] / rows
        tiers.append(Tier((rows, columns), (x, y), [(scale * x * w, scale * y * h) for w, h in _SHAPES]))
    return [tiers]


EFFICIENTDET = Family(
    Design(_tiers, Recipe((), "deltas", columns=(1, 0, 3, 2)), option=_SCALE),
    resize=Resize.STRETCH,
    iou=0.5,
    options=("anchor_scale",),
)
