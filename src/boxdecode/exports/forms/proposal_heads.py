"""A region proposal network's five heads."""

from collections.abc import Iterator
from dataclasses import dataclass

from boxdecode.enums import Profile, Task
from boxdecode.exports.forms.form import Form
from boxdecode.exports.forms.pyramids import by_grid
from boxdecode.exports.part import as_grid
from boxdecode.exports.reading import Kind, Reading, Request
from boxdecode.families.rcnn import ANCHORS, GRIDS
from boxdecode.options import AXIS_ORDERS, LOGITS


@dataclass(frozen=True)
class ProposalHeads(Form):
    """A region proposal network's deltas and objectness, by level."""

    @property
    def expects(self) -> str:
        return f"{4 * ANCHORS} box channels and {ANCHORS} score channels on grids of {GRIDS}"

    def read(self, request: Request) -> Iterator[Reading]:
        shapes = [[(side, side, ANCHORS), (side, side, 4 * ANCHORS)] for side in GRIDS]
        for axis_order in AXIS_ORDERS:
            levels = by_grid([as_grid(output, axis_order) for output in request.outputs])
            levels = [sorted(level, key=lambda part: part.channels) for level in levels]
            if [[part.view.shape for part in level] for level in levels] == shapes:
                yield Reading(
                    Profile.RCNN_PROPOSALS_V1,
                    Kind.HEADS,
                    [{"box": boxes, "score": scores} for scores, boxes in levels],
                    {"task": Task.DETECTION, "num_classes": 1, "axis_order": axis_order, "scores": LOGITS},
                    self.params,
                )
