"""Where a port lies in an output, in words that hold for any strides: slice, sort the axes, reshape."""

import re
from dataclasses import dataclass
from math import prod
from typing import Any

import numpy as np

from boxdecode import checks
from boxdecode.checks import Array
from boxdecode.errors import BoxDecodeError
from boxdecode.exports.outputs import Output
from boxdecode.exports.part import Part

_LETTERS = "NHWC"
_SLICE = re.compile(r"([0-9]{1,10})|([0-9]{0,10}):([0-9]{0,10})(?::([1-9][0-9]{0,9}))?")


def _slice(field: str, text: str, length: int) -> slice:
    if match := _SLICE.fullmatch(text.strip()):
        only, start, end, step = match.groups()
        first, last = (int(only), int(only) + 1) if only else (int(start or 0), int(end or length))
        if first < last <= length:
            return slice(first, last, int(step or 1))
    raise checks.refusal(field, text, f"give an index or a slice within this axis of {length}")


def _as_text(indices: Array, length: int) -> str:
    first, end = indices.min(), indices.max() + 1
    step = np.gcd.reduce(indices - first)
    if step > 1:
        return f"{first}:{end}:{step}"
    return ":" if end - first == length else f"{first}:{end}"


@dataclass(frozen=True)
class Excerpt:
    """One port, as a part of one output."""

    output: int
    axes: Any  # a letter for each: H, W or C, where it ends up; or N, if one entry is taken
    take: Any = None  # NumPy's indices, as text
    shape: Any = None  # (H, W, C), where the letters do not give it

    def slices(self, field: str, shape: tuple[int, ...]) -> tuple[slice, ...]:
        if not isinstance(self.axes, str) or len(self.axes) != len(shape) or set(self.axes) - set(_LETTERS):
            rule = f"give one of N, H, W and C for each of the output's {len(shape)} axes"
            raise checks.refusal(f"{field}.axes", self.axes, rule)
        if self.take is None:
            return (slice(None),) * len(shape)
        if not isinstance(self.take, str) or self.take.count(",") != len(shape) - 1:
            rule = f'give text with a slice for each of {len(shape)} axes, as in ":, 4:84, :"'
            raise checks.refusal(f"{field}.take", self.take, rule)
        pairs = zip(self.take.split(","), shape, strict=True)
        return tuple(_slice(f"{field}.take", text, length) for text, length in pairs)

    def part(self, field: str, output: Output, array: Array) -> Part:
        """`array` is the output's, with the axes that the letters are for."""
        taken = array[self.slices(field, array.shape) or ...]
        pairs = list(zip(self.axes, taken.shape, strict=True))
        frames, *shape = (prod(n for own, n in pairs if own == letter) for letter in _LETTERS)
        if frames != 1:
            raise checks.refusal(f"{field}.axes", self.axes, f"N is for axes of one entry, not {taken.shape}")
        if self.shape is not None:
            sides = checks.items(f"{field}.shape", self.shape, "(H, W, C)", 3)
            shape = [checks.whole(f"{field}.shape", side, 1, taken.size) for side in sides]
            if prod(shape) != taken.size:
                raise checks.refusal(f"{field}.shape", self.shape, f"it takes {taken.size:,} elements")
        order = sorted(range(array.ndim), key=lambda axis: _LETTERS.index(self.axes[axis]))
        try:
            return Part(output, taken.transpose(order).reshape(shape, copy=False))
        except ValueError:
            reason = f"with strides {array.strides}, {field} cannot be read in place"
            raise BoxDecodeError(output.field, f"{reason}; give a contiguous array") from None


def excerpt_of(part: Part, array: Array) -> Excerpt:
    """`array` is contiguous, and holds the part."""
    view, size = part.view, array.itemsize
    first = (view.ctypes.data - array.ctypes.data) // size
    edges = [np.arange(n) * (stride // size) for n, stride in zip(view.shape, view.strides, strict=True)]
    places = first + np.concatenate([*edges, [sum(edge[-1] for edge in edges)]])
    axes, slices = "", []
    for indices, length, stride in zip(
        np.unravel_index(places, array.shape), array.shape, array.strides, strict=True
    ):
        step = np.gcd.reduce(indices - indices.min()) * stride // size
        spans = zip("HWC", edges, strict=True)
        axes += next((name for name, edge in spans if len(edge) > 1 and edge[1] <= step <= edge[-1]), "N")
        slices.append(_as_text(indices, length))
    take = None if set(slices) == {":"} else ", ".join(slices)
    for shape in (None, view.shape):
        excerpt = Excerpt(part.output.index, axes, take, shape)
        if excerpt.part("inputs", part.output, array).place == part.place:
            return excerpt
    raise BoxDecodeError(part.output.field, "a file cannot say how this tensor is read")
