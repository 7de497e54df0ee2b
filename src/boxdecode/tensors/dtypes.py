"""The element types that a port may have."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from boxdecode.checks import refusal

DEVICE_DTYPES = ("int8", "bfloat16", "float32")
DTYPES = (*DEVICE_DTYPES, "uint8", "int16", "uint16", "float16")
BOX_DTYPES = (*DTYPES, "int32")  # for a port that holds boxes alone
ID_DTYPES = ("int32", "int64", "uint32", "uint64")  # for class ids alone, which are read but never scanned


def bfloat16() -> np.dtype[Any]:
    import ml_dtypes  # It takes as long to load as all the rest, so only BF16 pays for it.

    dtype: np.dtype[Any] = np.dtype(ml_dtypes.bfloat16)
    return dtype


def checked_dtype(field: str, value: Any, allowed: Sequence[str] = DTYPES) -> np.dtype[Any]:
    with suppress(TypeError, ValueError, SyntaxError):
        dtype: np.dtype[Any] = bfloat16() if str(value) == "bfloat16" else np.dtype(value)
        if dtype.name in allowed and dtype.isnative:
            return dtype
    raise refusal(field, str(value), f"the dtype must be one of {', '.join(allowed)}, in native byte order")


def is_quantized(dtype: np.dtype[Any]) -> bool:
    return dtype.kind in "iu" and dtype.itemsize <= 2
