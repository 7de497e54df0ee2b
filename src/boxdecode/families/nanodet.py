"""NanoDet-Plus and PicoDet: distances as 8 bins a side, from a cell's corner or from its centre."""

from dataclasses import replace

from boxdecode.checks import Size
from boxdecode.enums import Resize, ScoreActivation
from boxdecode.families.recipe import Family, Recipe
from boxdecode.families.tiers import Design, Tiers, square_tiers


def _tiers(size: Size, _sizing: None) -> list[Tiers]:
    return [square_tiers(size, {stride: [stride] for stride in (8, 16, 32, 64)})]


_CODER, _WIDTHS = Recipe((), "prior_distributions", is_anchor_free=True), {"scores": None, "boxes": 32}
PICODET = Family(
    Design(_tiers, _CODER, _WIDTHS),
    activations=(ScoreActivation.IDENTITY, ScoreActivation.SIGMOID),
    resize=Resize.STRETCH,
    iou=0.5,
)
NANODET = replace(
    PICODET, prepare=Design(_tiers, replace(_CODER, cell_offset=0, clips=True), _WIDTHS), iou=0.6
)
