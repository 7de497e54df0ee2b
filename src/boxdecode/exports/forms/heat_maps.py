"""Models with one grid, on which objects or points are peaks."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import permutations
from typing import Any

from boxdecode.abi.stages import CELL
from boxdecode.enums import Profile, ScoreActivation, Task
from boxdecode.exports.forms.form import Form
from boxdecode.exports.forms.pyramids import pyramids
from boxdecode.exports.part import Part
from boxdecode.exports.reading import Kind, Reading, Request
from boxdecode.families.superpoint import NO_POINT
from boxdecode.options import LOGITS

_POINT_DEFAULTS = {"detection_threshold": 0.005, "max_detections": 2**14}


def _arrangements(request: Request, count: int) -> Iterator[tuple[dict[str, Any], Part, list[Part]]]:
    """Each way to take that many tensors of one grid as scores and boxes, with the choices that it makes."""
    for pyramid in (
        pyramids(request, request.outputs, may_be_flat=False) if len(request.outputs) == count else ()
    ):
        for scores, *others in permutations(pyramid.levels[0]) if len(pyramid.levels) == 1 else ():
            if scores.output.may_be("scores") and all(part.output.may_be("boxes") for part in others):
                yield {"task": Task.DETECTION, "axis_order": pyramid.axis_order}, scores, others


@dataclass(frozen=True)
class CentreMaps(Form):
    """CenterNet's heat map, with distances in pixels, or with offsets and sizes in cells."""

    has_sizes: bool = False
    pixels: Any = None  # where they are not the export's

    @property
    def expects(self) -> str:
        return f"a heat map with {'2 offsets and 2 sizes' if self.has_sizes else '4 distances'} on its grid"

    def read(self, request: Request) -> Iterator[Reading]:
        words = ("box", "sizes") if self.has_sizes else ("box",)
        for choices, heat, boxes in _arrangements(request, 1 + len(words)):
            if all(part.channels * len(words) == 4 for part in boxes):
                for kind in request.score_kinds(self.scores):
                    yield Reading(
                        Profile.CENTERNET_V1,
                        Kind.HEADS,
                        [dict(zip(words, boxes, strict=True)) | {"classes": heat}],
                        choices | {"num_classes": heat.channels, "scores": kind},
                        self.params,
                        needs_objects=True,
                    )


_PAPERS_PIXELS = ((0.408, 0.447, 0.470), (0.289, 0.274, 0.278), "bgr")
_DISTANCES = CentreMaps(iou=None, scores=None, multi_label=True, by_name=True)
CENTRE_MAPS = (_DISTANCES, replace(_DISTANCES, has_sizes=True, pixels=_PAPERS_PIXELS))


class PointMaps(Form):
    """SuperPoint's logits and descriptors."""

    @property
    def expects(self) -> str:
        return f"{NO_POINT + 1} logits and a descriptor for each cell of {CELL} x {CELL} pixels"

    def read(self, request: Request) -> Iterator[Reading]:
        for choices, logits, (descriptors,) in _arrangements(request, 2):
            is_fine = CELL * logits.grid[1] == request.model_size[0]
            if is_fine and logits.channels == NO_POINT + 1 != descriptors.channels:
                yield Reading(
                    Profile.SUPERPOINT_V1,
                    Kind.HEADS,
                    [{"box": descriptors, "classes": logits}],
                    choices | {"num_classes": 1, "scores": LOGITS},
                    self.params | _POINT_DEFAULTS | {"score_activation": ScoreActivation.SOFTMAX},
                )
