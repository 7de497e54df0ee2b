"""The heads of a family that has a `Design`: by level as grids or lists, or all levels in one list."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, permutations
from typing import Any

from boxdecode.enums import Profile, ScoreActivation, Task
from boxdecode.errors import BoxDecodeError
from boxdecode.exports.forms.columns import Words, cut_up, may_hold
from boxdecode.exports.forms.form import Form
from boxdecode.exports.outputs import Output
from boxdecode.exports.part import Part, as_grid, as_rows, twins
from boxdecode.exports.reading import Columns, Kind, Reading, Request
from boxdecode.families import FAMILIES
from boxdecode.families.tiers import Design, Tiers, anchors_per_cell, by_head
from boxdecode.options import AXIS_ORDERS, LOGITS

_ROLES = {"offsets": "boxes", "distances": "boxes", "classes": "scores", "objectness": "extra"}
Widths = list[tuple[int, ...]]  # of each tensor's words


def _as_port(output: Output, axis_order: str, tiers: Tiers) -> Part | None:
    if output.array.size % sum(tier.anchor_count for tier in tiers):
        return None
    parts = as_rows(output, axis_order), as_grid(output, axis_order)
    return next((part for part in parts if part and anchors_per_cell(tiers, part.grid)), None)


def _by_tier(port: Part, tiers: Tiers) -> list[Part]:
    """Each as rows, columns, the anchors of a cell if it has several, and channels."""
    starts = accumulate((tier.anchor_count for tier in tiers), initial=0)
    is_grid = len(tiers) == 1 and port.grid == tiers[0].grid
    rows = port if is_grid else port.at(0) if port.grid[0] == 1 else port.at(slice(None), 0)
    return [
        (rows if is_grid else rows.at(slice(start, start + tier.anchor_count))).reshape(
            *tier.grid, *[len(tier.sizes)] * (len(tier.sizes) > 1), -1
        )
        for start, tier in zip(starts, tiers, strict=False)
    ]


@dataclass(frozen=True)
class TieredHeads(Form):
    """One level's tensors, in the words of `Heads`. The profile says how wide each word is."""

    profile: Profile
    tensors: str

    @classmethod
    def of(
        cls, profile: Profile, tensors: str, *, scores: str | None = None, **switches: bool
    ) -> TieredHeads:
        """With the profile's own resize and NMS."""
        family = FAMILIES[profile]
        return cls(profile, tensors, iou=family.iou, resize=family.resize, scores=scores, **switches)

    @property
    def _design(self) -> Design:
        design = FAMILIES[self.profile].prepare
        assert isinstance(design, Design)
        return design

    @cached_property
    def _declared(self) -> list[Words]:
        return [tuple(tensor.split()) for tensor in self.tensors.split(",")]

    @property
    def expects(self) -> str:
        sizing = " and anchors" * ("anchors" in FAMILIES[self.profile].options)
        return f"({self.tensors}) for the priors of model_size{sizing}, by level or in one list"

    def _sizing(self, request: Request) -> Any:
        """A stand-in serves until the doubt is raised."""
        option = self._design.option
        return option and (option.value(request.model_size, request.options) or option.stand_in)

    def read(self, request: Request) -> Iterator[Reading]:
        heads, left = divmod(len(request.outputs), len(self._declared))
        if left:
            return
        variants = self._design.variants(request.model_size, self._sizing(request))
        for shares in filter(None, (by_head(tiers, heads) for tiers in variants)):
            for axis_order in AXIS_ORDERS:
                yield from self._read_heads(request, shares, axis_order)

    def _widths(self, request: Request, ports: Sequence[Part], tiers: Tiers) -> Widths | None:
        """If the ports are the declared tensors, in that order."""
        design, widths = self._design, []
        keypoints = 2 * (request.options.keypoints or design.keypoints)
        for words, port in zip(self._declared, ports, strict=True):
            known = [design.widths[_ROLES[word]] if word in _ROLES else keypoints for word in words]
            each, left = divmod(port.channels, anchors_per_cell(tiers, port.grid))
            classes = each - sum(filter(None, known))
            if left or (classes < 1 if None in known else classes) or not may_hold(port.output, words):
                return None
            widths.append(tuple(width or classes for width in known))
        return widths

    def _read_heads(self, request: Request, shares: Sequence[Tiers], axis_order: str) -> Iterator[Reading]:
        ways: dict[str, tuple[Widths, list[list[Sequence[Part]]]]] = {}
        for head, tiers in enumerate(shares):
            found = [port for output in request.outputs if (port := _as_port(output, axis_order, tiers))]
            if len(found) != len(self._declared) or len({port.grid for port in found}) > 1:
                return
            # Classes and objectness may be alike. Then that is their order, unless their names say otherwise.
            for ports in permutations(sorted(found, key=lambda port: "obj" in str(port.output.key))):
                if widths := self._widths(request, ports, tiers):
                    ways.setdefault(str(widths), (widths, [[] for _ in shares]))[1][head].append(ports)
        for widths, orders in ways.values():
            if all(orders):
                yield from self._readings(request, shares, orders, widths, axis_order)

    def _doubt(self, request: Request, orders: Sequence[Sequence[Sequence[Part]]]) -> BoxDecodeError | None:
        for head in orders:
            for words, one, other in zip(self._declared, head[0], head[-1], strict=True):
                # Classes and objectness are multiplied, so either may stand for the other.
                if one is not other and words not in (("classes",), ("objectness",)):
                    return twins(one, other)
        option = self._design.option
        return option.doubt(request.model_size, request.options) if option else None

    def _readings(
        self,
        request: Request,
        shares: Sequence[Tiers],
        orders: Sequence[Sequence[Sequence[Part]]],
        widths: Widths,
        axis_order: str,
    ) -> Iterator[Reading]:
        levels: list[Columns] = []
        heads: list[Columns] = []
        for tiers, (ports, *_) in zip(shares, orders, strict=True):
            for parts in zip(*(_by_tier(port, tiers) for port in ports), strict=True):
                levels.append(cut_up(parts, self._declared, widths))
            by_output = {port.output: port for port in ports}
            heads.append({word: by_output[part.output] for word, part in levels[-1].items()})
        classes = 1 if self._design.widths["scores"] else levels[0]["classes"].channels
        choices = {"task": Task.DETECTION, "num_classes": classes, "axis_order": axis_order}
        if "keypoints" in levels[0]:
            choices |= {"task": Task.POSE, "keypoints": levels[0]["keypoints"].channels // 2}
        if option := self._design.option:
            stated = getattr(request.options, option.name)
            choices[option.name] = self._sizing(request) if stated is None else stated
        for kind in request.score_kinds(self.scores):
            is_softmax = kind == LOGITS and self._design.coder.background
            yield Reading(
                self.profile,
                Kind.HEADS,
                levels,
                choices | {"scores": kind},
                self.params | ({"score_activation": ScoreActivation.SOFTMAX} if is_softmax else {}),
                ports=heads,
                doubt=self._doubt(request, orders),
                needs_objects="anchors" in choices,
            )
