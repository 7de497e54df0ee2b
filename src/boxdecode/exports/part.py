"""A part is a view of one output, with its channels on the last axis."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from boxdecode.checks import Array
from boxdecode.exports.options import CHANNELS_FIRST
from boxdecode.exports.outputs import Output


@dataclass(frozen=True, eq=False)
class Part:
    output: Output
    arrange: Callable[[Array], Array] = np.asarray  # picks it out of the output, or the output's values

    @cached_property
    def view(self) -> Array:
        return self.arrange(self.output.array)

    @property
    def values(self) -> Array:
        return self.arrange(self.output.values)

    @property
    def grid(self) -> tuple[int, int]:
        """(rows, columns)"""
        return self.view.shape[0], self.view.shape[1]

    @property
    def length(self) -> int:
        """The entries of a list, which is a grid one cell high."""
        return self.grid[1]

    @property
    def channels(self) -> int:
        return int(self.view.shape[-1])

    @property
    def place(self) -> Hashable:
        """Equal for two views of the same elements."""
        view = self.view
        offset = view.ctypes.data - self.output.array.ctypes.data
        steps = tuple(step for step, length in zip(view.strides, view.shape, strict=True) if length > 1)
        return self.output.index, offset, view.shape, steps

    def then(self, step: Callable[[Array], Array]) -> "Part":
        return Part(self.output, lambda array: step(self.arrange(array)))

    def at(self, *index: Any) -> "Part":
        return self.then(lambda array: array[index])

    def reshape(self, *shape: int) -> "Part":
        return self.then(lambda array: array.reshape(shape))

    def cut(self, start: int, end: int | None = None) -> "Part":
        """Some of its channels."""
        return self.at(..., slice(start, end))


def _with_rank(output: Output, rank: int, axis_order: str) -> Part | None:
    """Channels last, and without its leading axes of length 1, if that leaves this many."""
    spare = output.array.ndim - rank
    if spare < 0 or output.array.shape[:spare] != (1,) * spare:
        return None
    axes = (*range(1, rank), 0) if axis_order == CHANNELS_FIRST else range(rank)
    return Part(output, lambda array: array[(0,) * spare].transpose(axes))


def as_grid(output: Output, axis_order: str) -> Part | None:
    return _with_rank(output, 3, axis_order)


def as_rows(output: Output, axis_order: str) -> Part | None:
    """A list of anchors, as a grid one cell high."""
    rows = _with_rank(output, 2, axis_order)
    return rows.at(np.newaxis) if rows else None
