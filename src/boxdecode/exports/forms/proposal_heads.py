"""R-CNN's two stages: a region proposal network's heads, and the rows that refine its proposals."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import permutations

from boxdecode.enums import Profile, ScoreActivation, Task
from boxdecode.exports.forms.form import Form
from boxdecode.exports.forms.pyramids import STRIDES, by_grid
from boxdecode.exports.intake import Padding
from boxdecode.exports.part import Part, as_grid
from boxdecode.exports.reading import Kind, Reading, Request
from boxdecode.families.rcnn import ANCHORS, GRIDS, pyramid_grid, usual_grids
from boxdecode.options import AXIS_ORDERS, LOGITS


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


class AnchorDeltas(Form):
    """torchvision's RPN, at any size. Levels that share a grid are taken in the outputs' order."""

    @property
    def expects(self) -> str:
        return "A scores and 4A deltas on each level's grid; give anchors unless it has 3 on strides 4 to 64"

    def read(self, request: Request) -> Iterator[Reading]:
        anchors, size = request.options.anchors, request.model_size
        levels, count = (len(GRIDS), ANCHORS) if anchors is None else (len(anchors), len(anchors[0]))
        for axis_order in AXIS_ORDERS if len(request.outputs) == 2 * levels else ():
            parts = [
                part
                for level in by_grid([as_grid(one, axis_order) for one in request.outputs])
                for part in level
            ]
            scores, boxes = ([part for part in parts if part.channels == n * count] for n in (1, 4))
            grids = [part.grid for part in scores]
            if len(grids) != levels or grids != [part.grid for part in boxes]:
                continue
            if grids == usual_grids(size) or (
                anchors is not None
                and set(grids) <= {pyramid_grid(size, stride) for stride in (*STRIDES, 256)}
            ):
                choices = {
                    "task": Task.DETECTION,
                    "num_classes": 1,
                    "axis_order": axis_order,
                    "anchors": anchors,
                }
                for kind in request.score_kinds(self.scores):
                    yield Reading(
                        Profile.RPN_V1,
                        Kind.HEADS,
                        [{"box": box, "score": score} for box, score in zip(boxes, scores, strict=True)],
                        choices | {"scores": kind},
                        self.params | {"detection_threshold": 0, "max_detections": 1000},
                    )


class RegionRows(Form):
    """A second stage's logits and deltas for each class, with the proposals. Their rows may vary."""

    @property
    def expects(self) -> str:
        return "logits (rows, classes) and deltas (rows, 4 * classes), for proposals (rows, 4)"

    def read(self, request: Request) -> Iterator[Reading]:
        outputs = request.outputs
        for deltas, logits, proposals in permutations(outputs) if len(outputs) == 3 else ():
            *rows, classes = logits.array.shape[-2:] or (0,)
            shapes = [one.array.shape[-2:] for one in (deltas, proposals)]
            if classes < 2 or len(rows) != 1 or shapes != [(*rows, 4 * classes), (*rows, 4)]:
                continue
            is_one_frame = all(set(one.array.shape[:-2]) <= {1} for one in outputs)
            if not (is_one_frame and logits.may_be("scores") and deltas.may_be("boxes")):
                continue
            padding = Padding.of([(one, one.array.ndim - 2) for one in outputs], len(request.given))
            filled = padding.take(request.arrays)
            assert filled
            taken = [one and replace(one, array=filled[0][one.index]) for one in request.given]
            named = {"proposals": proposals, "box": deltas, "classes": logits}  # A case watches the first.
            own = {word: replace(one, array=filled[0][one.index]) for word, one in named.items()}
            yield Reading(
                Profile.ROI_HEADS_V1,
                Kind.HEADS,
                [{word: Part(one, one.array.reshape(1, *one.array.shape[-2:])) for word, one in own.items()}],
                {"task": Task.DETECTION, "num_classes": classes, "scores": LOGITS},
                self.params | {"score_activation": ScoreActivation.SOFTMAX},
                intake=padding,
                taken=taken,
                given_rows=rows[0],
            )
