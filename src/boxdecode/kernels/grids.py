"""An index of kept boxes by class, size and place. It only ever skips boxes that could not suppress.

Boxes of about one width and height share a grid, and each cell of it is hashed to a chain. A *step* is a
size's power of four.
"""

import math

import numpy as np

from boxdecode.abi.overlaps import LEAST_STEP, MOST_STEP, Chain, Chains, Extent, Index, Rectangle
from boxdecode.abi.spans import Span
from boxdecode.compiler.decorators import fused, kernel
from boxdecode.compiler.vectors import larger, smaller, view
from boxdecode.kernels.chains import SUPPRESSED, any_suppresses, append, empty, walk

_STEP_SHIFT = 53  # from a float64's bits to its step
_BLOCK_COST, _USUAL_STRAIN = 4, 24  # in cells
_FINEST = 3  # The narrowest cell is about half as wide as a search.


@fused
def _step(size: float, floor: int) -> int:
    step: int = max(view(size, np.int64) >> _STEP_SHIFT, floor)
    return step


@fused
def _grid_of(index: Index, box: Rectangle) -> tuple[int, float, float]:
    """Its name, and its cells to a pixel."""
    x_step, y_step = _step(box.right - box.left, index.floor), _step(box.bottom - box.top, index.floor)
    columns = index.cells_per_size * view((1023 - x_step) << _STEP_SHIFT, np.float64)
    rows = index.cells_per_size * view((1023 - y_step) << _STEP_SHIFT, np.float64)
    return x_step * 1024 + y_step, columns, rows


@fused
def _hash(label: int, name: int, column: int, row: int) -> int:
    mixed = (((label * 8191 + name) * 1000003 + row) * 786433 + column) * 0x5851F42D4C957F2D
    return (mixed ^ (mixed >> 29)) * 0x2545F4914F6CDD1D


@fused
def _chain(chains: Chains, key: int) -> Chain:
    return chains.table[(key >> 32) & (len(chains.table) - 1)]


@fused
def _bit(key: int) -> int:
    return 1 << ((key >> 59) & 31)


@fused
def _walk_cell(chains: Chains, key: int, box: Rectangle) -> int:
    """A chain that only other cells use is not walked."""
    chain = _chain(chains, key)
    return walk(chains, chain, box) if chain.keys & _bit(key) else 0


@fused
def own_cell(index: Index, box: Rectangle) -> int:
    name, columns, rows = _grid_of(index, box)
    column = math.floor((box.left + box.right) * 0.5 * columns)
    return _hash(box.label, name, column, math.floor((box.top + box.bottom) * 0.5 * rows))


@fused
def _open(extent: Extent, cells_per_pixel: float) -> None:
    extent.cells_per_pixel = cells_per_pixel
    extent.min_size = extent.min_centre = math.inf
    extent.max_size = extent.max_centre = -math.inf


@fused
def _include(extent: Extent, low: float, high: float) -> None:
    size, centre = high - low, (low + high) * 0.5
    extent.min_size, extent.max_size = smaller(size, extent.min_size), larger(size, extent.max_size)
    extent.min_centre = smaller(centre, extent.min_centre)
    extent.max_centre = larger(centre, extent.max_centre)


@kernel
def insert(index: Index, box: Rectangle, cell: int) -> None:
    name, columns, rows = _grid_of(index, box)
    found = 0
    while found < index.grid_count and index.grids[found].name != name:
        found += 1
    grid = index.grids[found]
    if found == index.grid_count:
        index.grid_count += 1
        grid.name, grid.min_fill = name, math.inf
        _open(grid.x, columns)
        _open(grid.y, rows)
    _include(grid.x, box.left, box.right)
    _include(grid.y, box.top, box.bottom)
    grid.min_fill = smaller(box.area / ((box.right - box.left) * (box.bottom - box.top)), grid.min_fill)
    chain = _chain(index.chains, cell)
    chain.keys |= _bit(cell)
    append(index.chains, chain, box)


@fused
def is_strained(index: Index, count: int) -> bool:
    """Whether the searches have wasted about as much as a new index would cost."""
    return abs(index.strain) > _USUAL_STRAIN * count + len(index.chains.table) // 8


@kernel
def build(index: Index, boxes: Span[Rectangle], count: int) -> None:
    """Index the boxes: for the first time, or again with smaller or larger cells to ease the strain."""
    margin = 0.5 - index.chains.threshold / (1 + index.chains.threshold)
    # At first a cell is a little wider than the reach of a typical search. A dense crowd makes it narrower.
    usual, finest = 1 / (24 * max(margin, 0.06)), 1 / (_FINEST * max(margin, 0.004))
    floor = index.floor
    if not index.grid_count:
        floor, index.cells_per_size = _step(boxes[0].right - boxes[0].left, 0) - 3, usual
    elif index.strain < 0:
        floor, index.cells_per_size = floor - 1, min(2 * index.cells_per_size, finest)
    elif index.cells_per_size > usual:
        index.cells_per_size = max(index.cells_per_size / 2, usual)
    else:
        floor += 1
    index.floor = min(max(floor, LEAST_STEP), MOST_STEP)
    index.grid_count = index.strain = 0
    empty(index.chains, len(index.chains.table))
    for position in range(count):
        insert(index, boxes[position], own_cell(index, boxes[position]))


@fused
def _reach(extent: Extent, low: float, high: float, share: float) -> tuple[int, int]:
    """The first and last cell that may hold the centre of a suppressor."""
    size, centre = high - low, (low + high) * 0.5
    reach = (0.5 - share) * (size + smaller(size * (1 - share) / share, extent.max_size))
    reach += (reach + abs(centre)) * 1e-15
    first = smaller(larger(centre - reach, extent.min_centre), extent.max_centre)
    last = larger(smaller(centre + reach, extent.max_centre), extent.min_centre)
    return math.floor(first * extent.cells_per_pixel), math.floor(last * extent.cells_per_pixel)


@fused
def _search(index: Index, box: Rectangle, searched: int) -> tuple[bool, int]:
    """Whether a box outside the cell `searched` suppresses this one, and the strain of finding out.

    Suppression needs `overlap > share * (sum of the two products of width and height)`. The same then
    holds along each axis alone, which bounds the other box's size and centre.
    """
    chains, width, height, strain = index.chains, box.right - box.left, box.bottom - box.top, 0
    fill, full_share = box.area / (width * height), chains.threshold / (1 + chains.threshold) * (1 - 1e-9)
    for position in range(index.grid_count):
        grid = index.grids[position]
        share = full_share * smaller(fill, grid.min_fill)
        nearest_width = smaller(larger(width, grid.x.min_size), grid.x.max_size)
        nearest_height = smaller(larger(height, grid.y.min_size), grid.y.max_size)
        overlap = smaller(width, nearest_width) * smaller(height, nearest_height)
        strain += 1
        if overlap <= share * (width * height + nearest_width * nearest_height):
            continue
        left, right = _reach(grid.x, box.left, box.right, share)
        top, bottom = _reach(grid.y, box.top, box.bottom, share)
        if (right - left + 1.0) * (bottom - top + 1.0) > chains.used_blocks:
            return any_suppresses(chains, box), strain + _BLOCK_COST * chains.used_blocks
        for row in range(top, bottom + 1):
            for column in range(left, right + 1):
                cell = _hash(box.label, grid.name, column, row)
                length = 0 if cell == searched else _walk_cell(chains, cell, box)
                if length == SUPPRESSED:
                    return True, strain
                strain += 1 - _BLOCK_COST * length
    return False, strain


@kernel
def suppresses(index: Index, box: Rectangle, cell: int) -> bool:
    """A suppressor is most often in the box's own cell, so that comes first."""
    length = _walk_cell(index.chains, cell, box)
    if length == SUPPRESSED:
        return True
    is_suppressed, strain = _search(index, box, cell)
    strain -= _BLOCK_COST * length
    index.strain += strain - min(max(strain, -_USUAL_STRAIN), _USUAL_STRAIN)
    return is_suppressed
