"""The published SSD models: their grids, channel orders and prior boxes."""

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np

from boxdecode.checks import Array, Size
from boxdecode.enums import ScoreActivation
from boxdecode.records import record

Sizes = Sequence[tuple[float, float]]


@record
class SsdRecipe:
    """One published SSD: its priors, its channel order and its defaults."""

    side: int
    grids: tuple[int, ...]
    sizes: Sequence[Sizes]  # by level: each anchor's width and height, as fractions of the model
    activation: ScoreActivation
    iou: float
    steps: tuple[int, ...] | None = None  # model pixels between centres, where the grid does not say
    classes: int = 91  # as published, with the background
    clamps_centres: bool = False
    clamp: float = math.inf
    box_format: str = "cxcywh"
    is_anchor_minor: bool = False  # Channels go value by value, and flat lists go anchor by anchor.

    @property
    def shapes(self) -> list[tuple[int, int, int]]:
        """Rows, columns and anchors of each level."""
        return [(grid, grid, len(sizes)) for grid, sizes in zip(self.grids, self.sizes, strict=True)]

    @property
    def total(self) -> int:
        return sum(map(math.prod, self.shapes))

    def fits(self, model_size: Size, shapes: Sequence[tuple[int, ...]]) -> bool:
        """Whether levels of these rows, columns and anchors are its own, or its flat list."""
        is_flat = len(shapes) == 1 and sorted(shapes[0][:2]) == [1, self.total] and shapes[0][2] == 1
        return model_size == (self.side, self.side) and (is_flat or list(shapes) == self.shapes)

    def priors(self, *, flat: bool) -> Array:
        """Rows of centre x, centre y, width and height."""
        levels = []
        for index, (grid, _, anchors) in enumerate(self.shapes):
            centres = (np.arange(grid) + 0.5) / (self.side / self.steps[index] if self.steps else grid)
            centres = centres.clip(0, 1) if self.clamps_centres else centres
            level = np.empty((grid, grid, anchors, 4), np.float32)
            level[..., 0] = centres[:, None]
            level[..., 1] = centres[:, None, None]
            level[..., 2:] = self.sizes[index]
            if flat and self.is_anchor_minor:
                level = np.moveaxis(level, 2, 0)
            levels.append(level.reshape(-1, 4))
        return np.concatenate(levels)


def _shaped(scale: float, *ratios: float) -> list[tuple[float, float]]:
    return [(scale * math.sqrt(ratio), scale / math.sqrt(ratio)) for ratio in ratios]


def _paper_sizes(scales: Sequence[float], anchors: Sequence[int]) -> list[Sizes]:
    """Two squares, then pairs of oblongs, all cut to the image."""
    levels: list[Sizes] = []
    for (scale, following), count in zip(pairwise(scales), anchors, strict=True):
        squares = _shaped(scale, 1) + _shaped(math.sqrt(scale * following), 1)
        sizes = squares + _shaped(scale, 2, 1 / 2, 3, 1 / 3)
        levels.append([(min(width, 1), min(height, 1)) for width, height in sizes[:count]])
    return levels


_EVEN_SCALES = (0.2, 0.35, 0.5, 0.65, 0.8, 0.95, 1.0)
# TensorFlow's configs write the last ratio as 0.3333, and its first level has three small anchors.
_TENSORFLOW_SIZES = [
    _shaped(0.1, 1) + _shaped(_EVEN_SCALES[0], 2, 0.5),
    *(
        _shaped(scale, 1, 2, 0.5, 3, 0.3333) + _shaped(math.sqrt(scale * following), 1)
        for scale, following in pairwise(_EVEN_SCALES[1:])
    ),
]
_SIGMOID, _SOFTMAX = ScoreActivation.SIGMOID, ScoreActivation.SOFTMAX
_TORCHVISION_CLAMP = math.log(1000 / 16)
_MOBILENET = SsdRecipe(300, (19, 10, 5, 3, 2, 1), _TENSORFLOW_SIZES, _SIGMOID, iou=0.6, box_format="cycxhw")
_SSD300 = SsdRecipe(
    300,
    (38, 19, 10, 5, 3, 1),
    _paper_sizes([pixels / 300 for pixels in (21, 45, 99, 153, 207, 261, 315)], (4, 6, 6, 6, 4, 4)),
    _SOFTMAX,
    iou=0.45,
    steps=(8, 16, 32, 64, 100, 300),
)

SSD_RECIPES = {
    "ssd300": replace(_SSD300, iou=0.5, classes=81, clamps_centres=True, is_anchor_minor=True),
    "torchvision300": replace(_SSD300, clamp=_TORCHVISION_CLAMP),
    "mobilenet300": _MOBILENET,
    "mobilenet320": replace(_MOBILENET, side=320, grids=(20, 10, 5, 3, 2, 1)),
    "torchvision_lite320": SsdRecipe(
        320,
        (20, 10, 5, 3, 2, 1),
        _paper_sizes(_EVEN_SCALES, [6] * 6),
        _SOFTMAX,
        iou=0.55,
        clamp=_TORCHVISION_CLAMP,
    ),
}
