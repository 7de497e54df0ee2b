"""Sort tensors into levels, whatever their order, and whether they are grids or flat."""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from itertools import accumulate
from math import ceil
from typing import NamedTuple

from boxdecode.checks import Size
from boxdecode.exports.outputs import Output
from boxdecode.exports.part import Part, as_grid, as_rows
from boxdecode.exports.reading import Request
from boxdecode.options import AXIS_ORDERS

MOST_LEVELS = 8
_MOST_TENSORS = 5 * MOST_LEVELS + 1
STRIDES = (4, 8, 16, 32, 64, 128)


class Pyramid(NamedTuple):
    """Levels of like tensors that tile the model, finest first."""

    levels: list[list[Part]]
    axis_order: str
    is_flat: bool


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


def _once[Item](request: Request, key: Hashable, items: Iterator[Item]) -> Sequence[Item]:
    """Many forms ask the same of one request."""
    if key not in request.memo:
        request.memo[key] = tuple(items)
    known: Sequence[Item] = request.memo[key]
    return known


def _as_basis(request: Request, output: Output) -> list[Part]:
    grids = {order: as_grid(output, order) for order in AXIS_ORDERS}
    fitting = {order: grid for order, grid in grids.items() if grid and tiles_model(grid, request.model_size)}
    # A cube fits both ways, and then it is taken to follow the stated order.
    if len(fitting) > 1 and request.options.axis_order:
        return [fitting[request.options.axis_order]]
    return list(fitting.values())


def bases(request: Request) -> Sequence[tuple[Part | None, list[Output]]]:
    """Each tensor that could be the mask basis, or none, with the tensors that this leaves."""
    key = tuple(request.outputs), request.model_size, request.options.axis_order
    return _once(request, key, _bases(request))


def _bases(request: Request) -> Iterator[tuple[Part | None, list[Output]]]:
    if len(request.outputs) > _MOST_TENSORS:
        return
    if all(output.role != "basis" for output in request.outputs):
        yield None, list(request.outputs)
    for output in request.outputs:
        others = [other for other in request.outputs if other is not output]
        if others and output.may_be("basis"):
            for basis in _as_basis(request, output):
                yield basis, others


def _grids(model_size: Size) -> list[tuple[int, int]]:
    return [(ceil(model_size[1] / stride), ceil(model_size[0] / stride)) for stride in STRIDES]


def level_grids(model_size: Size, cells: float) -> list[tuple[int, int]]:
    """(rows, columns) of the consecutive strides that give the model this many cells in all, if any do."""
    grids = _grids(model_size)
    for first in range(STRIDES.index(16) + 1):
        for end in range(first + 2, len(grids) + 1):
            if sum(rows * columns for rows, columns in grids[first:end]) == cells:
                return grids[first:end]
    return []


def _flat_levels(output: Output, axis_order: str, model_size: Size) -> list[Part]:
    """A list of all the levels' cells, or of one level's."""
    rows = as_rows(output, axis_order)
    if rows is None:
        return []
    alone = [grid for grid in _grids(model_size) if grid[0] * grid[1] == rows.length]
    grids = level_grids(model_size, rows.length) or alone[:1]
    starts = accumulate((height * width for height, width in grids), initial=0)
    return [
        rows.at(0, slice(start, start + height * width)).reshape(height, width, -1)
        for start, (height, width) in zip(starts, grids, strict=False)
    ]


def _pyramids(outputs: Sequence[Output], model_size: Size) -> Iterator[Pyramid]:
    for axis_order in AXIS_ORDERS:
        grids = by_grid([as_grid(output, axis_order) for output in outputs])
        lists = [_flat_levels(output, axis_order, model_size) for output in outputs]
        flat = by_grid([part for parts in lists for part in parts]) if all(lists) else []
        for levels in (grids, flat if len(flat) > 1 else []):
            is_regular = len({tuple(sorted(part.channels for part in level)) for level in levels}) == 1
            if is_regular and all(tiles_model(level[0], model_size) for level in levels):
                yield Pyramid(levels, axis_order, is_flat=levels is flat)


def pyramids(request: Request, outputs: Sequence[Output], *, may_be_flat: bool) -> list[Pyramid]:
    key = tuple(outputs), request.model_size
    return [pyramid for pyramid in _once(request, key, _pyramids(*key)) if may_be_flat or not pyramid.is_flat]
