"""A runtime's outputs as a file declares them, and the ports that lie in them. Nothing is inferred."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import prod
from typing import Any, NamedTuple

import numpy as np

from boxdecode import checks
from boxdecode.checks import Array
from boxdecode.errors import BoxDecodeError
from boxdecode.exports.excerpts import Excerpt, excerpt_of
from boxdecode.exports.intake import Arrays, Ending, Intake, Joining, Labelling, Padding, room_for
from boxdecode.exports.outputs import Output, output_field
from boxdecode.exports.part import Part
from boxdecode.exports.reading import Reading, Request
from boxdecode.options import Key
from boxdecode.tensors.quantization import UNQUANTIZED, Quantization

VARYING = -1  # the length of an axis of rows that changes from frame to frame


@dataclass(frozen=True)
class Declared:
    """One output. Without a shape, it is ignored."""

    key: Key
    shape: tuple[int, ...] | None = None
    dtype: Any = None
    quantization: Quantization = UNQUANTIZED
    is_count: bool = False  # of the rows in use
    image_column: int | None = None  # It is negative where the list ends.

    def fitted(self, array: Array) -> Array:
        """With the declared axes. Leading ones of length 1 may come and go."""
        assert self.shape is not None
        spare = array.ndim - len(self.shape)
        if array.shape[: max(spare, 0)] == (1,) * spare:
            view = array[(0,) * spare + (None,) * -spare + (...,)]
            pairs = zip(self.shape, view.shape, strict=True)
            if view.dtype == self.dtype and all(ours in (VARYING, theirs) for ours, theirs in pairs):
                return view
        reason = f"got {array.dtype} {array.shape}, but the decoder's file has {self.dtype} {self.shape}"
        is_batch = array.ndim > 2 and array.shape[1:] in (self.shape, self.shape[1:])
        mend = "for several frames call decoder.batch()" if is_batch else "check that it is this model's"
        raise BoxDecodeError(output_field(self.key), f"{reason}; {mend}")


class Laid(NamedTuple):
    """One frame, ready to be planned."""

    ports: list[Part]
    taken: list[Output | None]
    intake: Intake | None
    ending: Ending | None


@dataclass(frozen=True)
class RuntimePorts:
    """A plan's inputs, as parts of a runtime's outputs."""

    outputs: Sequence[Declared]
    excerpts: Sequence[Excerpt | None]  # None numbers the rows of the first port, which are its classes
    takes_lists: bool = True
    lists_by_class: bool = False  # The outputs are joined into the first, and a last column gets the class.

    def stand_ins(self) -> Arrays:
        """Zeros, with no rows where those vary."""
        shapes = [[max(n, 0) for n in one.shape or ()] for one in self.outputs]
        needed = sum(4 * prod(abs(n) for n in one.shape or ()) for one in self.outputs)
        checks.within_byte_limit("outputs", needed, "one frame", "check their shapes")
        pairs = zip(self.outputs, shapes, strict=True)
        return tuple(None if one.shape is None else np.zeros(shape, one.dtype) for one, shape in pairs)

    def _joined(self, arrays: Arrays) -> tuple[list[Output | None], Intake]:
        shapes = {one.shape for one in self.outputs}
        if len(shapes) > 1 or len(shape := shapes.pop() or ()) != 2 or shape[0] != VARYING:
            raise BoxDecodeError("lists_by_class", "every output must then be [-1, columns], and all alike")
        rows = sum(array.size for array in arrays) // shape[1]
        joining = Joining(np.zeros((room_for(rows), shape[1] + 1), np.float32), len(arrays))
        if not joining.take(arrays):
            shapes = {array.shape for array in arrays}
            raise checks.refusal("outputs", shapes, f"give each class's rows of {shape[1]} floats")
        return [Output(0, self.outputs[0].key, joining.buffer)], joining

    def _padded(self, arrays: Arrays) -> tuple[list[Output | None], Intake | None]:
        taken: list[Output | None] = [None] * len(arrays)
        lists = []
        for index, (one, array) in enumerate(zip(self.outputs, arrays, strict=True)):
            if one.shape is not None:
                spare = array.ndim - one.fitted(array).ndim
                taken[index] = output = Output(index, one.key, array, one.quantization)
                if VARYING in one.shape:
                    lists.append((output, one.shape.index(VARYING) + spare))
        if not lists:
            return taken, None
        padding = Padding.of(lists, len(arrays)) if min(axis for _, axis in lists) >= 0 else None
        if not (padding and (padded := padding.take(arrays))):
            shapes = [output.array.shape for output, _ in lists]
            raise checks.refusal("outputs", shapes, "these lists must have equally many rows")
        return [output and replace(output, array=padded[0][output.index]) for output in taken], padding

    def with_its_axes(self, output: Output) -> Array:
        """An intake's buffer lacks any leading ones."""
        spare = output.array.ndim - len(self.outputs[output.index].shape or ())
        return output.array[(0,) * spare + (None,) * -spare + (...,)]

    def _ending(self, taken: Sequence[Output | None]) -> Ending | None:
        for one, output in zip(self.outputs, taken, strict=False):
            if output and one.is_count:
                return Ending(output.index, output.field, output.quantization)
            if output and one.image_column is not None:
                column = (0,) * (output.array.ndim - 2) + (slice(None), one.image_column)
                return Ending(output.index, output.field, output.quantization, column)
        return None

    def lay_out(self, arrays: Arrays) -> Laid:
        """Refuses tensors that are not the declared ones."""
        taken, intake = self._joined(arrays) if self.lists_by_class else self._padded(arrays)
        ports: list[Part] = []
        for index, excerpt in enumerate(self.excerpts):
            field = f"inputs[{index}]"
            if excerpt is None:
                if intake or not ports:
                    raise BoxDecodeError(field, "classes_by_plane follows the port of a fixed list's boxes")
                ids = np.ascontiguousarray(np.indices((*ports[0].grid, 1), np.float32)[0])
                taken.append(labels := Output(len(taken), ports[0].output.key, ids))
                ports.append(Part(labels, ids))
                intake = Labelling(ids)
            elif output := taken[excerpt.output] if excerpt.output < len(taken) else None:
                ports.append(excerpt.part(field, output, self.with_its_axes(output)))
            else:
                raise BoxDecodeError(field, "its output is ignored, or is joined into the first")
        return Laid(ports, taken, intake, self._ending(taken))


def _declared(key: Key, output: Output | None, reading: Reading) -> Declared:
    if output is None:
        return Declared(key)
    shape, intake = output.array.shape, reading.intake
    if isinstance(intake, Joining):
        return Declared(key, (VARYING, intake.buffer.shape[1] - 1), np.dtype(np.float32))
    for index, _, before, after in intake.likeness if isinstance(intake, Padding) else ():
        shape = (*before, VARYING, *after) if index == output.index else shape
    declared = Declared(key, shape, output.array.dtype, output.quantization)
    if (ending := reading.ending) and ending.index == output.index:
        return replace(declared, is_count=not ending.column, image_column=(ending.column or [None])[-1])
    return declared


def runtime_ports(request: Request, reading: Reading, keys: Sequence[Key], takes_lists: bool) -> RuntimePorts:
    """The declaration of a reading of contiguous tensors."""
    if not isinstance(reading.intake, Padding | Joining | Labelling | None):
        raise BoxDecodeError("outputs", "a file cannot say how these tensors are read")
    outputs = [_declared(key, output, reading) for key, output in zip(keys, request.given, strict=True)]
    ports = RuntimePorts(outputs, (), takes_lists, isinstance(reading.intake, Joining))
    excerpts = [
        excerpt_of(part, ports.with_its_axes(part.output)) if part.output.index < len(outputs) else None
        for part in dict.fromkeys(reading.parts)
    ]
    return replace(ports, excerpts=excerpts)
