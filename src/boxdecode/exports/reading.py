"""A reading is one way to understand a model's outputs. A form lists all that fit the shapes."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import field
from enum import Enum, auto
from functools import cached_property
from typing import Any

from boxdecode.checks import Size
from boxdecode.enums import Profile
from boxdecode.errors import BoxDecodeError
from boxdecode.exports.intake import Ending, Intake
from boxdecode.exports.outputs import Output
from boxdecode.exports.part import Part
from boxdecode.options import LOGITS, PROBABILITIES, Options
from boxdecode.records import record
from boxdecode.tasks import TASK_ROLES

Choices = dict[str, Any]  # by field of `Options`
Columns = dict[str, Part]  # one level's parts, by the words that forms are declared in

SCORE_WORDS = ("objectness", "classes", "score")
PORT_FIELDS = {
    "box": "boxes_input",
    **dict.fromkeys(["classes", "score"], "scores_input"),
    **dict.fromkeys(["objectness", "class", "proposals"], "extra_input"),
    **dict.fromkeys(["best", "sum"], "bound_input"),
    "sizes": "sizes_input",
}


class Kind(Enum):
    """What the rows of a reading are, and so what can be expected of them."""

    HEADS = auto()  # Each cell's box is relative to that cell.
    ANCHORS = auto()  # a decoded box for each cell
    QUERIES = auto()  # decoded boxes that belong to no cell
    SELECTION = auto()  # those that the model has kept


@record
class Reading:
    """Where each role lies in the outputs, and how it is decoded."""

    profile: str
    kind: Kind
    levels: Sequence[Columns]
    choices: Choices
    params: Mapping[str, Any] = field(default_factory=dict)  # the export's own rules, by field of `Params`
    basis: Part | None = None
    ports: Sequence[Columns] = ()  # the same as whole tensors, where a cell has several anchors
    is_rare: bool = False  # It is taken only if the values speak for it, or if nothing else fits.
    doubt: BoxDecodeError | None = None  # something that values cannot show, and that is not stated
    needs_objects: bool = False  # It assumes something that only a frame with objects can refute.
    exports: tuple[str, ...] = ()  # the names of those that offer it
    form: Hashable = None  # the first that offers it
    per_cell: int = 0  # for decoded rows: how many each cell of the model has, if they add up to that
    # For lists: what a frame's outputs go through, what the sample's became, and the rows that it has
    intake: Intake | None = None
    taken: Sequence[Output | None] = ()
    ending: Ending | None = None
    given_rows: int | None = None

    @property
    def export(self) -> str:
        return self.exports[0]

    @property
    def heads(self) -> list[Columns]:
        """The parts that are decoded."""
        read, words = {*PORT_FIELDS, *TASK_ROLES}, self.levels[0]
        if self.choices["scores"] != PROBABILITIES or "best" in words or "objectness" in words:
            read.remove("sum")  # It bounds nothing, or nothing that is not bounded better.
        return [
            {word: part for word, part in level.items() if word in read}
            for level in self.ports or self.levels
        ]

    @cached_property
    def parts(self) -> list[Part]:
        """Head by head, then the basis. A combined head's part comes once for each role."""
        parts = [part for head in self.heads for part in head.values()]
        return [*parts, self.basis] if self.basis else parts

    def columns(self, *words: str) -> list[Part]:
        return [level[word] for level in self.levels for word in words if word in level]

    @property
    def meaning(self) -> Hashable:
        """Equal for two readings that find the same boxes, whatever NMS then does with them."""
        alike = {Profile.YOLOV6_V1: Profile.YOLO26_V1}
        if self.choices["num_classes"] != 1:
            alike[Profile.YOLOV7_V1] = Profile.YOLOV5_V1
        settings = {name: str(value) for name, value in self.choices.items() if name != "axis_order"}
        places = tuple(part.place for part in self.parts)
        rules = self.params["resize"], self.params.get("keypoints_in_pixels", False)
        return alike.get(Profile(self.profile), self.profile), places, frozenset(settings.items()), rules

    @property
    def identity(self) -> Hashable:
        """Equal for the same reading of the same model's outputs, at any strides and input size."""
        where = tuple((word, part.output.index) for word, part in self.levels[0].items())
        return self.form, where, len(self.levels), repr((self.choices, self.params))


@record
class Request:
    """A frame to be read, and all that is known about it."""

    given: Sequence[Output | None]  # None for an output that is to be ignored
    options: Options
    model_size: Size
    image_size: Size | None = None  # known only in a call
    memo: dict[Hashable, Any] = field(default_factory=dict)

    @cached_property
    def outputs(self) -> list[Output]:
        return [output for output in self.given if output]

    @property
    def arrays(self) -> tuple[Any, ...]:
        return tuple(output and output.array for output in self.given)

    def score_kinds(self, usual: str | None) -> list[str]:
        """What the user states takes the place of the usual kind, but only in an export that was named."""
        kinds, stated = [usual] if usual else [PROBABILITIES, LOGITS], self.options.scores
        return [stated] if stated and self.options.export else kinds
