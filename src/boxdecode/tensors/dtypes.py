"""The element types that a port may have."""

from typing import Any

import ml_dtypes
import numpy as np

from boxdecode.checks import refusal

BFLOAT16 = np.dtype(ml_dtypes.bfloat16)
DEVICE_DTYPES = (np.dtype("int8"), BFLOAT16, np.dtype("float32"))
DTYPES = (*DEVICE_DTYPES, *map(np.dtype, ("uint8", "int16", "uint16", "float16")))


def checked_dtype(field: str, value: Any, allowed: tuple[np.dtype[Any], ...] = DTYPES) -> np.dtype[Any]:
    try:
        return allowed[allowed.index(np.dtype(value))]
    except (TypeError, ValueError):
        names = ", ".join(dtype.name for dtype in allowed)
        raise refusal(field, str(value), f"the dtype must be one of {names}, in native byte order") from None


def is_quantized(dtype: np.dtype[Any]) -> bool:
    return dtype.kind in "iu"
