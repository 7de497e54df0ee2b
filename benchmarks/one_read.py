"""The floor: the time that it takes just to load the cache lines that a decoder must look at."""

import ctypes
from functools import cache

import numba
import numpy as np
from numpy.lib.array_utils import byte_bounds

import boxdecode.compiler.decorators  # noqa: F401 (It teaches Numba our types.)
from boxdecode.compiler.vectors import bytes_at, fold_max, larger, load, view

LINE = 64


def _largest_byte(table: int, count: int) -> int:
    runs = view(bytes_at(table, 16 * count), np.int64)
    best = load(bytes_at(runs[0], LINE), 0, 64)
    for run in range(count):
        data = bytes_at(runs[2 * run], runs[2 * run + 1])
        best = larger(load(data, 0, 64), best)
        if len(data) > LINE:  # For one line, starting a loop would take longer than the load.
            for offset in range(LINE, len(data), LINE):
                best = larger(load(data, offset, 64), best)
    return fold_max(best, 64)[0]


@cache
def _reader():
    """Compiled for this very CPU, and called without Numba's dispatch."""
    return numba.njit(nogil=True)(_largest_byte).compile("int64(int64, int64)")


def _runs(array, marks):
    """The address and length of each run of marked lines."""
    start, (low, high) = byte_bounds(array)[0], byte_bounds(marks)
    marked = np.frombuffer(ctypes.string_at(low, high - low), np.uint8)
    lines = np.pad(marked, (start % LINE, -(start + marked.size) % LINE)).reshape(-1, LINE).any(axis=1)
    firsts, ends = np.flatnonzero(np.diff(lines, prepend=False, append=False)).reshape(-1, 2).T
    return np.column_stack([start // LINE + firsts, ends - firsts]) * LINE


def one_read(pairs):
    """Each pair is an array, and one stored like it that is not zero where the first must be read."""
    read, runs = _reader(), np.concatenate([_runs(*pair) for pair in pairs])
    arguments, kept_alive = (runs.ctypes.data, len(runs)), (runs, [array for array, _ in pairs])
    return lambda _kept_alive=kept_alive: read(*arguments)
