import numpy as np
import pytest

import boxdecode as bd
from tests.support.small import refused
from tests.support.storage import BFLOAT16


@pytest.mark.parametrize(
    ("shape", "tile", "place", "byte", "low_byte", "size"),
    [
        ((2, 3, 33), (2, 3, 33), (1, 2, 32), 272, 544, 288),
        ((5, 5, 20), (2, 3, 20), (1, 4, 17), 305, 609, 800),
        ((3, 4, 40), (2, 3, 32), (2, 3, 39), 567, 1127, 576),
    ],
)
def test_known_offsets(shape, tile, place, byte, low_byte, size):
    narrow, wide = np.zeros(shape, np.int8), np.zeros(shape, np.uint16)
    narrow[place], wide[place] = 7, 0x3412
    packed = bd.pack(narrow, bd.MlaCBlocked(tile))
    assert (packed.size, np.flatnonzero(packed).tolist()) == (size, [byte])
    packed = bd.pack(wide.view(BFLOAT16), bd.MlaCBlocked(tile))
    assert (packed.size, np.count_nonzero(packed)) == (2 * size, 2)
    assert packed[[low_byte, low_byte + 16]].tolist() == [0x12, 0x34]


@pytest.mark.parametrize("dtype", ["int8", "bfloat16"])
def test_every_bit_survives_any_tile(dtype):
    rng = np.random.default_rng(0)
    for _ in range(100):
        shape, tile = rng.integers(1, (7, 7, 50)), bd.MlaCBlocked(tuple(rng.integers(1, (8, 8, 60))))
        array = np.frombuffer(rng.bytes(shape.prod() * np.dtype(dtype).itemsize), dtype).reshape(shape)
        spec = bd.TensorSpec(array.shape, dtype, layout=tile)
        packed = bd.pack(array, tile, fill=0xFF)
        assert packed.size == spec.nbytes
        assert bd.unpack(packed.tobytes(), spec).tobytes() == array.tobytes()


def test_refusals():
    tile = bd.MlaCBlocked((1, 2, 3))
    with refused("buffer", "takes 64"):
        bd.unpack(bytes(63), bd.TensorSpec((2, 2, 3), "int8", layout=tile))
    with refused("spec.layout"):
        bd.unpack(bytes(64), bd.TensorSpec((2, 2, 3), "int8"))
    with refused("array.layout", "float32"):
        bd.pack(np.zeros((2, 2, 3), np.float32), tile)
    with refused("layout"):
        bd.pack(np.zeros((2, 2, 3), np.int8), (1, 2, 3))
