"""DETR and its heirs: a normalised centre box and a row of classes for each query."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import permutations

from boxdecode.enums import Profile, ScoreActivation, Task
from boxdecode.exports.forms.form import Form
from boxdecode.exports.part import Part, as_rows
from boxdecode.exports.reading import Kind, Reading, Request
from boxdecode.options import CHANNELS_LAST, LOGITS


@dataclass(frozen=True)
class Queries(Form):
    """A DETR's box and scores for each query."""

    has_background: bool = False  # the last class of a softmax
    is_joined: bool = False  # one tensor, with the box first

    @property
    def expects(self) -> str:
        if self.is_joined:
            return "(1, queries, 4 + classes)"
        return f"logits (1, queries, classes{' + 1' * self.has_background}) and boxes (1, queries, 4)"

    def _pairs(self, request: Request) -> Iterator[tuple[Part, Part]]:
        """Boxes and scores."""
        lists = {output.key: as_rows(output, CHANNELS_LAST) for output in request.outputs}
        parts = [part for part in lists.values() if part]
        if self.is_joined:
            yield from ((rows.cut(0, 4), rows.cut(4)) for rows in parts if len(lists) == 1)
        # Hugging Face's names. It adds hidden states, which are not needed.
        elif (boxes := lists.get("pred_boxes")) and (scores := lists.get("logits")):
            yield boxes, scores
        elif len(parts) == len(lists) == 2:
            for boxes, scores in permutations(parts):
                if boxes.output.may_be("boxes") and scores.output.may_be("scores"):
                    yield boxes, scores

    def read(self, request: Request) -> Iterator[Reading]:
        params = self.params | ({"score_activation": ScoreActivation.SOFTMAX} if self.has_background else {})
        for boxes, scores in self._pairs(request):
            classes = scores.channels - self.has_background
            if boxes.channels != 4 or classes < 1 or boxes.length != scores.length:
                continue
            choices = {"task": Task.DETECTION, "num_classes": classes, "axis_order": CHANNELS_LAST}
            choices |= {"normalized": True, "box_format": request.options.box_format or "cxcywh"}
            for kind in [LOGITS] if self.has_background else request.score_kinds(self.scores):
                yield Reading(
                    Profile.DETR_V1,
                    Kind.QUERIES,
                    [{"box": boxes, "classes": scores}],
                    choices | {"scores": kind},
                    params | {"normalized": False},  # The profile knows no other unit.
                    # Six joined columns are more likely a box, a score and a class id.
                    is_rare=self.rare or (self.is_joined and classes == 2),
                )
