"""Store a tensor in any layout, with poisoned padding, against pages that cannot be touched."""

import ctypes
import mmap
import sys

import ml_dtypes
import numpy as np

import boxdecode as bd
from boxdecode.tensors.spec import MlaUnblocked

BFLOAT16 = np.dtype(ml_dtypes.bfloat16)
DEVICE_DTYPES = ["int8", "bfloat16", "float32"]
DTYPES = [*DEVICE_DTYPES, "uint8", "int16", "uint16", "float16"]
LAYOUTS = ["dense", "padded", "nchw", "reversed", "sparse", "blocked", "unblocked"]
_TILINGS = {"blocked": bd.MlaCBlocked, "unblocked": MlaUnblocked}
_POISON = 0x7E  # a high score in every dtype


def _forbid(address, size):
    page = ctypes.c_void_p(address), ctypes.c_size_t(size)
    if sys.platform == "win32":
        assert ctypes.windll.kernel32.VirtualProtect(*page, 1, ctypes.byref(ctypes.c_ulong()))
    else:
        assert ctypes.CDLL(None).mprotect(*page, 0) == 0


def guarded_bytes(size, at_end=True):
    """Bytes that end (or start) at a protected page, so that going one byte too far crashes."""
    page = mmap.PAGESIZE
    inner = -(-int(size) // page) * page
    memory = np.frombuffer(mmap.mmap(-1, inner + 2 * page), np.uint8)
    for offset in (0, page + inner):
        _forbid(memory.ctypes.data + offset, page)
    start = page + (inner - size if at_end else 0)
    return memory[start : start + size]


def guarded_like(spec, rng):
    """A dirty output buffer."""
    size = int(np.prod(spec.shape)) * np.dtype(spec.dtype).itemsize
    memory = guarded_bytes(size, rng.random() < 0.7)
    memory[:] = 0xA5
    return memory.view(spec.dtype).reshape(spec.shape)


def encode(values, dtype, limits=None):
    """The values in that dtype, with their quantization if it needs one."""
    dtype = np.dtype(dtype)
    if dtype.kind not in "iu":
        with np.errstate(over="ignore"):
            return values.astype(np.float32).astype(dtype), None
    values, codes = np.nan_to_num(values.astype(np.float32), posinf=0, neginf=0), np.iinfo(dtype)
    low, high = limits or (min(float(values.min()), 0), max(float(values.max()), 1e-3))
    scale = float(np.float32((high - low) / (codes.max - codes.min)))
    zero_point = int(np.clip(round(codes.min - low / scale), codes.min, codes.max))
    quantized = np.clip(np.rint(values / scale) + zero_point, codes.min, codes.max).astype(dtype)
    return quantized, bd.Quantization(scale, zero_point)


def _store_blocked(array, rng, tile, kind):
    height, width, channels = array.shape
    depth = rng.choice([channels, channels, 16, 8, rng.integers(1, channels + 3)])
    tile = tile or (rng.integers(1, height + 2), rng.choice([width, rng.integers(1, width + 2)]), depth)
    blocked = (kind if array.itemsize == 1 else bd.MlaCBlocked)(tuple(map(int, tile)))
    packed = bd.pack(array, blocked, fill=_POISON)
    memory = guarded_bytes(packed.size)
    memory[:] = packed
    return memory, bd.TensorSpec(array.shape, array.dtype, layout=blocked)


def _strides(array, layout, rng):
    (height, width, channels), size = array.shape, array.itemsize
    pixel = channels * size
    padded, odd = pixel // 16 * 16 + 16, 2 * pixel + 1
    dense = (width * pixel, pixel, size)
    others = {
        "padded": (width * padded, padded, size),
        "nchw": (width * size, size, height * width * size),
        "reversed": tuple(dense * rng.choice([-1, 1], 3)),
        "sparse": (width * odd + 5, odd, size * rng.integers(1, 3)),
    }
    return others.get(layout, dense)


def store(array, layout, rng, tile=None):
    """What to give `execute`, and its spec."""
    if layout in _TILINGS and array.itemsize < 4:
        return _store_blocked(array, rng, tile, _TILINGS[layout])
    strides = _strides(array, layout, rng)
    reach = (np.array(array.shape) - 1) * strides
    memory = guarded_bytes(np.abs(reach).sum() + array.itemsize, rng.random() < 0.7)
    memory[:] = _POISON
    view = np.ndarray(array.shape, array.dtype, memory, -reach[reach < 0].sum(), strides)
    view[...] = array
    view.flags.writeable = False
    return view, bd.TensorSpec.of(view)
