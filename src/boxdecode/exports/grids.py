"""Sort per-level tensors into levels and roles, whatever their order."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import permutations

import numpy as np

from boxdecode.checks import Size
from boxdecode.exports.options import CHANNELS_FIRST, CHANNELS_LAST
from boxdecode.exports.outputs import Output
from boxdecode.exports.reading import Part, Request

AXIS_ORDERS = (CHANNELS_FIRST, CHANNELS_LAST)
_STRIDES = (4, 8, 16, 32, 64, 128)


@dataclass(frozen=True)
class Pyramid:
    levels: Sequence[Sequence[Part]]  # finest first
    axis_order: str
    basis: Part | None


def as_grid(output: Output, axis_order: str) -> Part | None:
    array = output.with_rank(3)
    if array is None:
        return None
    return Part(output, np.moveaxis(array, 0, -1) if axis_order == CHANNELS_FIRST else array)


def as_rows(output: Output, axis_order: str) -> Part | None:
    """A list of anchors, as a grid one cell high."""
    array = output.with_rank(2)
    if array is None:
        return None
    return Part(output, (array.T if axis_order == CHANNELS_FIRST else array)[None])


def tiles_model(part: Part, model_size: Size) -> bool:
    """Whether its cells are squares that cover the model."""
    (width, height), (rows, columns) = model_size, part.view.shape[:2]
    return bool(width % columns == 0 and width * rows == height * columns)


def by_grid(parts: Sequence[Part | None]) -> list[list[Part]]:
    """Finest first; empty if a tensor is no grid."""
    levels = defaultdict(list)
    for part in parts:
        if part is None:
            return []
        levels[part.view.shape[:2]].append(part)
    return [levels[grid] for grid in sorted(levels, reverse=True)]


def bases(request: Request) -> Iterator[tuple[Part | None, list[Output]]]:
    """Each tensor that could be the mask basis, or none, with the tensors that this leaves."""
    if all(output.role != "basis" for output in request.outputs):
        yield None, list(request.outputs)
    for output in request.outputs:
        others = [other for other in request.outputs if other is not output]
        grids = [as_grid(output, order) for order in AXIS_ORDERS] if others and output.may_be("basis") else []
        fitting = [grid for grid in grids if grid and tiles_model(grid, request.model_size)]
        for basis in fitting:
            # A cube fits both ways, and then it is taken to follow the stated order.
            if len(fitting) == 1 or request.options.axis_order in (None, AXIS_ORDERS[fitting.index(basis)]):
                yield basis, others


def pyramids(request: Request) -> Iterator[Pyramid]:
    for basis, outputs in bases(request):
        for axis_order in AXIS_ORDERS:
            levels = by_grid([as_grid(output, axis_order) for output in outputs])
            is_regular = len({tuple(sorted(part.channels for part in level)) for level in levels}) == 1
            if is_regular and all(tiles_model(level[0], request.model_size) for level in levels):
                yield Pyramid(levels, axis_order, basis)


def assignments(levels: Sequence[Sequence[Part]], roles: Sequence[str]) -> Iterator[list[dict[str, Part]]]:
    """Each way to give the roles out so that a role has one channel count on every level.

    Where two tensors of a level could trade places, two ways are listed: enough to show the ambiguity.
    """
    if len(levels[0]) != len(roles):
        return
    for widths in dict.fromkeys(permutations(sorted(part.channels for part in levels[0]))):
        fitting = [
            [
                dict(zip(roles, parts, strict=True))
                for parts in permutations(level)
                if all(
                    p.channels == n and p.output.may_be(r)
                    for p, n, r in zip(parts, widths, roles, strict=True)
                )
            ]
            for level in levels
        ]
        if all(fitting):
            yield [ways[0] for ways in fitting]
            if any(len(ways) > 1 for ways in fitting):
                yield [ways[-1] for ways in fitting]


def level_grids(model_size: Size, cells: int) -> list[tuple[int, int]] | None:
    """(rows, columns) of the consecutive strides that give the model this many cells in all."""
    grids = [(-(-model_size[1] // stride), -(-model_size[0] // stride)) for stride in _STRIDES]
    for first in range(_STRIDES.index(16) + 1):
        for end in range(first + 2, len(grids) + 1):
            if sum(rows * columns for rows, columns in grids[first:end]) == cells:
                return grids[first:end]
    return None
