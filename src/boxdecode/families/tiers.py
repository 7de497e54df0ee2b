"""Families whose priors follow from the model's size. Their heads may be grids, lists, or one list of all."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import field, replace
from typing import Any, NamedTuple

import numpy as np

from boxdecode import checks
from boxdecode.checks import Array, Size
from boxdecode.errors import BoxDecodeError
from boxdecode.families.recipe import Level, Recipe, Roles, share_channels
from boxdecode.params import Params
from boxdecode.records import record
from boxdecode.tensors.port import Channels

_PRIOR_BYTES = 40  # its row, its step, and a copy of both while they are made


class Tier(NamedTuple):
    """The priors of one stride, in model pixels."""

    grid: tuple[int, int]  # (rows, columns)
    step: tuple[float, float]  # between cells, along x and y
    sizes: Sequence[Sequence[float]]  # (width, height) for each anchor of a cell

    @property
    def anchor_count(self) -> int:
        return self.grid[0] * self.grid[1] * len(self.sizes)

    def priors(self, cell_offset: float) -> Array:
        """Rows of centre x, centre y, width and height."""
        priors = np.empty((*self.grid, len(self.sizes), 4), np.float32)
        priors[..., 0] = (np.arange(self.grid[1])[:, None] + cell_offset) * self.step[0]
        priors[..., 1] = (np.arange(self.grid[0])[:, None, None] + cell_offset) * self.step[1]
        priors[..., 2:] = self.sizes
        return priors.reshape(-1, 4)


Tiers = Sequence[Tier]  # finest first


def square_tiers(model_size: Size, sides: Mapping[int, Sequence[float]]) -> Tiers:
    """From the side of each anchor, by stride. A grid's last cells may reach past the model."""
    width, height = model_size
    return [
        Tier((-(-height // stride), -(-width // stride)), (stride, stride), [(side, side) for side in own])
        for stride, own in sides.items()
    ]


def by_head(tiers: Tiers, heads: int) -> list[Tiers]:
    """Each head has one tier, or one has them all. Empty for any other number."""
    return [tiers] if heads == 1 else [[tier] for tier in tiers] if heads == len(tiers) else []


def anchors_per_cell(tiers: Tiers, grid: tuple[int, int]) -> int:
    """Of a port with that grid, if it holds these tiers; or else 0. A list has one."""
    if len(tiers) == 1 and grid == tiers[0].grid:
        return len(tiers[0].sizes)
    return int(sorted(grid) == [1, sum(tier.anchor_count for tier in tiers)])


class PriorOption(NamedTuple):
    """The option that sizes a family's priors, which no shape shows."""

    name: str
    stand_in: Any  # for trying a sample before the option is stated
    mend: str
    published: Mapping[Size, Any] = {}  # for the sizes that only one model has

    def value(self, model_size: Size, settings: Any) -> Any:
        """None if it must be stated and is not, or if what is stated is of another family's kind."""
        stated = getattr(settings, self.name)
        value = self.published.get(model_size) if stated is None else stated
        return value if isinstance(value, type(self.stand_in)) else None

    def doubt(self, model_size: Size, settings: Any) -> BoxDecodeError | None:
        if self.value(model_size, settings) is not None:
            return None
        return BoxDecodeError(
            self.name, f"models with these shapes differ in their priors' sizes; {self.mend}"
        )


@record
class Design:
    """Priors and a coder. It is a family's `prepare`, and tells `TieredHeads` what to look for."""

    variants: Callable[[Size, Any], Sequence[Tiers]]  # from the model's size and the value of its option
    coder: Recipe  # with no levels as yet
    # Each anchor's channels, in a combined port's order. None is one for each class.
    widths: Mapping[str, int | None] = field(default_factory=lambda: {"boxes": 4, "scores": None})
    keypoints: int = 0  # as published. Each is an x and a y.
    option: PriorOption | None = None

    def _fitting(self, params: Params, heads: Sequence[Roles], sizing: Any) -> list[Tiers]:
        grids = [head["boxes"].port.grid for head in heads]
        variants = self.variants(params.model_input_size, sizing)
        shared = [by_head(tiers, len(heads)) for tiers in variants]
        fitting = [
            shares for shares in shared if shares and all(map(anchors_per_cell, shares, grids, strict=False))
        ]
        if len(fitting) == 1:
            return fitting[0]
        if fitting:
            raise checks.refusal(
                "heads", grids, "two variants have that many priors; give a head for each level"
            )
        shapes = " or ".join(str([(*tier.grid, len(tier.sizes)) for tier in tiers]) for tiers in variants)
        rule = f"at {params.model_input_size}, {params.profile} has (rows, columns, anchors) of {shapes}"
        raise checks.refusal(
            "heads", grids, f"{rule}; give them finest first, as grids or lists, or one list"
        )

    def _level(self, params: Params, head: Roles, tiers: Tiers) -> Level:
        anchors = anchors_per_cell(tiers, head["boxes"].port.grid)
        if "keypoints" in head:
            head = {**head, "keypoints": replace(head["keypoints"], count=2 * params.keypoints)}
        widths = {role: width or params.num_classes for role, width in self.widths.items()}
        channels = share_channels(params, head, widths, anchors)
        if self.coder.background:
            channels["scores"] = _backwards(channels["scores"])
        priors = np.concatenate([tier.priors(self.coder.cell_offset) for tier in tiers])
        steps = np.concatenate([np.full(tier.anchor_count, tier.step[0], np.float32) for tier in tiers])
        return Level(channels, (1, 1), anchors, checks.frozen(priors), table_steps=checks.frozen(steps))

    def __call__(self, params: Params, heads: Sequence[Roles]) -> Recipe:
        if self.widths["scores"] and params.num_classes != 1:
            raise checks.refusal(
                "num_classes", params.num_classes, f"{params.profile} has one class, so give 1"
            )
        option, size = self.option, params.model_input_size
        if doubt := option and option.doubt(size, params):
            raise doubt
        sizing = option and option.value(size, params)
        shares = self._fitting(params, heads, sizing)
        needed = _PRIOR_BYTES * sum(tier.anchor_count for tiers in shares for tier in tiers)
        checks.within_byte_limit("inputs", needed, "the priors", "use smaller grids")
        levels = [self._level(params, *pair) for pair in zip(heads, shares, strict=True)]
        return replace(self.coder, levels=levels, taken={option.name: sizing} if option else {})


def _backwards(channels: Channels) -> Channels:
    """A background that comes first is read last, so that the lone class has the id 0."""
    return replace(channels, first=channels.first + channels.count - 1, step=-1)
