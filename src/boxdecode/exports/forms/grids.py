"""Sort per-level tensors into levels and roles, whatever their order."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import permutations
from math import ceil

from boxdecode.checks import Size
from boxdecode.exports.options import AXIS_ORDERS
from boxdecode.exports.outputs import Output
from boxdecode.exports.part import Part, as_grid
from boxdecode.exports.reading import Request

Roles = dict[str, Part]  # one level's tensors, by their roles
_STRIDES = (4, 8, 16, 32, 64, 128)


@dataclass(frozen=True)
class Pyramid:
    levels: Sequence[Sequence[Part]]  # finest first
    axis_order: str
    basis: Part | None


def tiles_model(part: Part, model_size: Size) -> bool:
    """Whether its cells are squares that cover the model."""
    (width, height), (rows, columns) = model_size, part.grid
    return width % columns == 0 and width * rows == height * columns


def by_grid(parts: Sequence[Part | None]) -> list[list[Part]]:
    """Finest first; empty if a tensor is no grid."""
    levels = defaultdict(list)
    for part in parts:
        if part is None:
            return []
        levels[part.grid].append(part)
    return [levels[grid] for grid in sorted(levels, reverse=True)]


def _as_basis(request: Request, output: Output) -> list[Part]:
    grids = {order: as_grid(output, order) for order in AXIS_ORDERS}
    fitting = {order: grid for order, grid in grids.items() if grid and tiles_model(grid, request.model_size)}
    # A cube fits both ways, and then it is taken to follow the stated order.
    if len(fitting) > 1 and request.options.axis_order:
        return [fitting[request.options.axis_order]]
    return list(fitting.values())


def bases(request: Request) -> Iterator[tuple[Part | None, list[Output]]]:
    """Each tensor that could be the mask basis, or none, with the tensors that this leaves."""
    if all(output.role != "basis" for output in request.outputs):
        yield None, list(request.outputs)
    for output in request.outputs:
        others = [other for other in request.outputs if other is not output]
        if others and output.may_be("basis"):
            for basis in _as_basis(request, output):
                yield basis, others


def pyramids(request: Request) -> Iterator[Pyramid]:
    for basis, outputs in bases(request):
        for axis_order in AXIS_ORDERS:
            levels = by_grid([as_grid(output, axis_order) for output in outputs])
            is_regular = len({tuple(sorted(part.channels for part in level)) for level in levels}) == 1
            if is_regular and all(tiles_model(level[0], request.model_size) for level in levels):
                yield Pyramid(levels, axis_order, basis)


def _ways(level: Sequence[Part], roles: Sequence[str], widths: Sequence[int]) -> list[Roles]:
    """Each way to give every role a tensor of its width."""
    ways = [dict(zip(roles, parts, strict=True)) for parts in permutations(level)]
    return [
        way
        for way in ways
        if all(part.channels == width for part, width in zip(way.values(), widths, strict=True))
        and all(part.output.may_be(role) for role, part in way.items())
    ]


def assignments(levels: Sequence[Sequence[Part]], roles: Sequence[str]) -> Iterator[list[Roles]]:
    """Each way to give the roles out so that a role has one channel count on every level.

    Where two tensors of a level could trade places, two ways are listed: enough to show the ambiguity.
    """
    if any(len(level) != len(roles) for level in levels):
        return
    for widths in dict.fromkeys(permutations(sorted(part.channels for part in levels[0]))):
        fitting = [_ways(level, roles, widths) for level in levels]
        if all(fitting):
            yield [ways[0] for ways in fitting]
            if any(len(ways) > 1 for ways in fitting):
                yield [ways[-1] for ways in fitting]


def level_grids(model_size: Size, cells: int) -> list[tuple[int, int]] | None:
    """(rows, columns) of the consecutive strides that give the model this many cells in all."""
    width, height = model_size
    grids = [(ceil(height / stride), ceil(width / stride)) for stride in _STRIDES]
    for first in range(_STRIDES.index(16) + 1):
        for end in range(first + 2, len(grids) + 1):
            if sum(rows * columns for rows, columns in grids[first:end]) == cells:
                return grids[first:end]
    return None


def covers_model(rows: Part, model_size: Size, per_cell: int = 1) -> bool:
    """Whether a list has that many anchors for each cell of some pyramid."""
    return rows.length % per_cell == 0 and level_grids(model_size, rows.length // per_cell) is not None
