"""Lists as runtimes return them: partly in use, of a changing length, or one for each class.

A plan reads tensors of fixed shapes. An intake makes a frame's tensors into those.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from boxdecode.checks import Array
from boxdecode.errors import BoxDecodeError
from boxdecode.exports.outputs import Output
from boxdecode.records import record
from boxdecode.tensors.quantization import Quantization

Arrays = tuple[Any, ...]
_LEAST_ROOM, _LONG = 64, 256


def room_for(rows: int) -> int:
    """Room to grow, in steps, so that few frames need a new plan. A long list is most often a full one."""
    return rows if rows >= _LONG else max(_LEAST_ROOM, 2 << rows.bit_length())


class Intake:
    """Each thread has a copy of its own."""

    rows_vary = True  # from frame to frame, so that the outputs have no fixed shapes

    def take(self, arrays: Arrays) -> tuple[Arrays, int] | None:
        """The tensors to decode and how many rows were given, or None if these are not like the sample."""
        raise NotImplementedError


@dataclass
class Padding(Intake):
    """Copies lists of any length to the top of buffers."""

    buffers: tuple[Array | None, ...]  # by output; None for one that is taken as it is
    likeness: Sequence[tuple[int, np.dtype[Any], tuple[int, ...], tuple[int, ...]]]

    @classmethod
    def of(cls, lists: Sequence[tuple[Output, int]], count: int) -> Padding:
        """`lists` are those of the `count` outputs that have rows, each with the axis of its rows."""
        buffers: list[Array | None] = [None] * count
        likeness = []
        for output, axis in lists:
            shape, dtype = output.array.shape, output.array.dtype
            stored = np.float32 if dtype == np.float64 else dtype
            buffers[output.index] = np.zeros((room_for(shape[axis]), *shape[axis + 1 :]), stored)
            likeness.append((output.index, dtype, shape[:axis], shape[axis + 1 :]))
        return cls(tuple(buffers), likeness)

    def take(self, arrays: Arrays) -> tuple[Arrays, int] | None:
        if len(arrays) != len(self.buffers):
            return None
        taken, rows = list(arrays), -1
        for index, dtype, before, after in self.likeness:
            array, buffer = arrays[index], self.buffers[index]
            if type(array) is not np.ndarray or array.dtype != dtype or array.ndim <= len(before):
                return None
            rows = array.shape[len(before)] if rows < 0 else rows
            if buffer is None or array.shape != (*before, rows, *after) or rows > len(buffer):
                return None
            if rows == len(buffer) and dtype == buffer.dtype and array.flags.c_contiguous:
                buffer = array.reshape(buffer.shape)  # A full list is read in place.
            else:
                buffer[:rows] = array
            taken[index] = buffer
        return tuple(taken), rows


@dataclass
class Joining(Intake):
    """Copies a list for each class into one buffer, whose last column gets the class."""

    buffer: Array
    classes: int

    def take(self, arrays: Arrays) -> tuple[Arrays, int] | None:
        buffer, end = self.buffer, 0
        room, width = len(buffer), (buffer.shape[1] - 1,)
        try:
            filled = [(label, array) for label, array in enumerate(arrays) if len(array)]
        except TypeError:
            return None
        for label, array in filled:
            start, end = end, end + len(array)
            if (
                type(array) is not np.ndarray
                or array.shape[1:] != width
                or array.dtype.kind != "f"
                or end > room
            ):
                return None
            buffer[start:end, :-1] = array
            buffer[start:end, -1] = label
        return ((buffer,), end) if len(arrays) == self.classes else None


@dataclass
class Labelling(Intake):
    """Adds the class ids that a tensor with a plane for each class leaves unsaid."""

    class_ids: Array
    rows_vary = False

    def take(self, arrays: Arrays) -> tuple[Arrays, int] | None:
        return (*arrays, self.class_ids), self.class_ids.size


@record
class Ending:
    """How a list says where its rows in use end: by a count, or by a row whose image number is negative."""

    index: int  # of the output
    name: str
    quantization: Quantization
    column: tuple[Any, ...] | None = None  # picks the image numbers; None for a count

    def rows(self, arrays: Arrays, given: int) -> int:
        """`arrays` have the planned shapes, and hold that many rows."""
        zero = self.quantization.zero_point
        if self.column is None:
            count: float = (arrays[self.index].item() - zero) * self.quantization.scale
            if not 0 <= count < given + 0.5:
                raise BoxDecodeError(self.name, f"it is read as a count of {given} rows, but is {count:g}")
            return round(count)
        images = arrays[self.index][self.column][:given]
        others = (images != zero if zero else images).nonzero()[0]
        if len(others) and not images[others[0]] < zero:
            reason = f"row {others[0]} is read as one of image {images[others[0]]}; give one frame's rows"
            raise BoxDecodeError(self.name, reason)
        return int(others[0]) if len(others) else given
