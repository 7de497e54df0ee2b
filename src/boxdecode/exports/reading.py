"""A reading is one way to understand a model's outputs. An export lists all that fit the shapes."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from boxdecode.checks import Array, Size
from boxdecode.errors import BoxDecodeError
from boxdecode.exports.options import LOGITS, PROBABILITIES, Options
from boxdecode.exports.outputs import Output
from boxdecode.profiles import FAMILIES


@dataclass(frozen=True, eq=False)
class Part:
    """A view of an output whose last axis is its channels."""

    output: Output
    view: Array

    @property
    def channels(self) -> int:
        return int(self.view.shape[-1])

    def cut(self, start: int, end: int | None = None) -> "Part":
        return Part(self.output, self.view[..., start:end])

    def by_anchor(self, anchors: int) -> "Part":
        return Part(self.output, self.view.reshape(*self.view.shape[:-1], anchors, -1))


# Looks at sample values, and says why the reading cannot be right, if it cannot.
Test = Callable[[], BoxDecodeError | None]


@dataclass(frozen=True, eq=False)
class Reading:
    profile: str
    heads: Sequence[Mapping[str, Part]]  # H, W, C views, by field of `Head`
    choices: Mapping[str, Any]  # by field of `Options`
    tests: Sequence[Test]
    witness: Part  # Until this varies, the samples have shown nothing.
    basis: Part | None = None
    params: Mapping[str, Any] = field(default_factory=dict)  # the export's own rules, by field of `Params`
    is_selected: bool = False  # The model has run its own selection.
    doubt: BoxDecodeError | None = None  # The shapes fit, but this must be settled first.

    @property
    def parts(self) -> list[Part]:
        """Head by head, then the basis. A combined head's part comes once for each role."""
        return [part for head in self.heads for part in head.values()] + ([self.basis] if self.basis else [])

    @property
    def has_nms(self) -> bool:
        """By the export's own rule."""
        return self.params.get("nms_iou_threshold", FAMILIES[self.profile].iou) is not None


@dataclass(frozen=True)
class Request:
    outputs: Sequence[Output]
    options: Options
    model_size: Size

    def score_kinds(self, usual: str | None) -> Sequence[str]:
        """An export's usual kind holds only when the export was named."""
        kind = self.options.scores or (usual if self.options.export else None)
        return [kind] if kind else [LOGITS, PROBABILITIES]


@dataclass(frozen=True)
class Export:
    read: Callable[[Request], Iterator[Reading]]
    expects: str
