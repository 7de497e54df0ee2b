"""All compile policy. Kernels run without Numba's runtime, so they cannot allocate."""

from collections.abc import Callable
from typing import Any

import numba

from boxdecode.compiler import struct_access  # noqa: F401 (It teaches Numba our types.)

_POLICY = {"error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}


def kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """A function for other kernels to call, or for `kernel_table` to name."""
    compiled: Function = numba.njit(no_cpython_wrapper=True, **_POLICY)(function)
    return compiled


def fused[Function: Callable[..., Any]](function: Function) -> Function:
    """A kernel that is always compiled into its caller."""
    compiled: Function = numba.njit(no_cpython_wrapper=True, forceinline=True, **_POLICY)(function)
    return compiled
