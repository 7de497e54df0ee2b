"""A reading is one way to understand a model's outputs. An export lists all that fit the shapes."""

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from boxdecode.checks import Size
from boxdecode.errors import BoxDecodeError
from boxdecode.exports.options import LOGITS, PROBABILITIES, Options
from boxdecode.exports.outputs import Output
from boxdecode.exports.part import Part
from boxdecode.params import Profile
from boxdecode.profiles import FAMILIES

Choices = dict[str, Any]  # by field of `Options`
# Looks at sample values, and says why the reading cannot be right, if it cannot.
Test = Callable[[], BoxDecodeError | None]


@dataclass(frozen=True, eq=False)
class Reading:
    profile: str
    heads: Sequence[Mapping[str, Part]]  # H, W, C views, by field of `Head`
    choices: Choices
    tests: Sequence[Test]
    witness: Part  # Until this varies, the samples have shown nothing.
    basis: Part | None = None
    params: Mapping[str, Any] = field(default_factory=dict)  # the export's own rules, by field of `Params`
    is_selected: bool = False  # The model has run its own selection.
    doubt: BoxDecodeError | None = None  # The shapes fit, but this must be settled first.

    @property
    def parts(self) -> list[Part]:
        """Head by head, then the basis. A combined head's part comes once for each role."""
        parts = [part for head in self.heads for part in head.values()]
        return [*parts, self.basis] if self.basis else parts

    @property
    def has_nms(self) -> bool:
        """By the export's own rule."""
        return self.params.get("nms_iou_threshold", FAMILIES[self.profile].iou) is not None

    @property
    def meaning(self) -> Hashable:
        """Equal for two readings that decode alike."""
        profile = Profile.YOLO26_V1 if self.profile == Profile.YOLOV6_V1 else self.profile
        settings = {name: value for name, value in self.choices.items() if name != "axis_order"}
        return str(profile), tuple(part.place for part in self.parts), repr((settings, self.params))

    @property
    def identity(self) -> Hashable:
        """Equal for the same reading of the same model's outputs, at any strides and input size."""
        return str(self.profile), tuple(part.output.index for part in self.parts), repr(self.choices)

    def objection(self) -> BoxDecodeError | None:
        """From the first test that the sample's values fail."""
        return next(filter(None, (test() for test in self.tests)), None)


@dataclass(frozen=True)
class Request:
    outputs: Sequence[Output]
    options: Options
    model_size: Size

    def score_kinds(self, usual: str | None) -> list[str]:
        """An export's usual kind holds only when the export was named."""
        kind = self.options.scores or (usual if self.options.export else None)
        return [kind] if kind else [LOGITS, PROBABILITIES]


@dataclass(frozen=True)
class Export:
    read: Callable[[Request], Iterator[Reading]]
    expects: str


@dataclass(frozen=True)
class Candidate:
    """A reading, and the name of the first export that offers it."""

    export: str
    reading: Reading
