"""A part is a view of one output, as rows, columns and channels."""

from collections.abc import Hashable
from typing import Any

import numpy as np

from boxdecode.checks import Array
from boxdecode.errors import BoxDecodeError
from boxdecode.exports.outputs import Output
from boxdecode.options import CHANNELS_FIRST
from boxdecode.records import record


@record
class Part:
    """A view of some of one output's channels."""

    output: Output
    view: Array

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

    def at(self, *index: Any) -> Part:
        return Part(self.output, self.view[index])

    def reshape(self, *shape: int) -> Part:
        """Only to split axes, which never needs a copy."""
        return Part(self.output, self.view.reshape(shape))

    def cut(self, start: int, end: int | None = None) -> Part:
        """Some of its channels."""
        return self.at(..., slice(start, end))


def twins(one: Part, other: Part) -> BoxDecodeError:
    reason = f"{one.output.field} and {other.output.field} cannot be told apart"
    return BoxDecodeError("roles", f"{reason}; give each output's role")


def _with_rank(output: Output, rank: int, axis_order: str) -> Part | None:
    """Channels last, and without its leading axes of length 1, if that leaves this many."""
    spare = output.array.ndim - rank
    if spare < 0 or output.array.shape[:spare] != (1,) * spare or not output.array.size:
        return None
    axes = (*range(1, rank), 0) if axis_order == CHANNELS_FIRST else range(rank)
    return Part(output, output.array[(0,) * spare].transpose(axes))


def as_grid(output: Output, axis_order: str) -> Part | None:
    return _with_rank(output, 3, axis_order)


def as_rows(output: Output, axis_order: str) -> Part | None:
    """A list of anchors, as a grid one cell high."""
    rows = _with_rank(output, 2, axis_order)
    return rows.at(np.newaxis) if rows else None


def as_column(output: Output) -> Part | None:
    """A list of single numbers, which needs no axis of channels."""
    array = output.array
    return Part(output, array.reshape(1, -1, 1)) if array.size == max(array.shape, default=0) > 0 else None
