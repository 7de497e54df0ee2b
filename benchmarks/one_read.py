"""The floor: the time that it takes just to load some bytes."""

import numpy as np
from numpy.lib.array_utils import byte_bounds

from boxdecode.jit.compiler import entry, kernel
from boxdecode.jit.vectors import bytes_at, fold_max, larger, load


@kernel
def _largest_byte(address: int, size: int) -> int:
    data = bytes_at(address, size)
    best = load(data, size - 64, 64)
    for offset in range(-address & 63, size - 64, 64):
        best = larger(load(data, offset, 64), best)
    return fold_max(best, 64)[0]


def one_read(arrays):
    read, bounds = entry(_largest_byte), [byte_bounds(np.asarray(array)) for array in arrays]
    extents = [(low, high - low) for low, high in bounds if high - low >= 64]

    def call(_kept_alive=arrays):
        for address, size in extents:
            read(address, size)

    return call
