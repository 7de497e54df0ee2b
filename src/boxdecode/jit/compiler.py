"""All compile policy. Kernels run without Numba's runtime, so they cannot allocate."""

from collections.abc import Hashable
from typing import Any, get_type_hints

import numba

from boxdecode.jit.cache import DiskCache
from boxdecode.jit.inline import Function
from boxdecode.jit.numba_types import ConstantType
from boxdecode.jit.struct_access import numba_type

_POLICY = {"error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}


def kernel(function: Function) -> Function:
    """A function for other kernels to call, or for `kernel_table` to name."""
    compiled: Function = numba.njit(no_cpython_wrapper=True, **_POLICY)(function)
    return compiled


def fused(function: Function) -> Function:
    """A kernel that is always compiled into its caller."""
    compiled: Function = numba.njit(no_cpython_wrapper=True, forceinline=True, **_POLICY)(function)
    return compiled


_LOADED: list[Any] = []  # A routine's code lives only as long as its result does.


def compiled(function: Any, constants: tuple[Hashable, ...], *, is_entry: bool, holds_gil: bool) -> Any:
    """Compile for the annotated types, with the last parameters fixed to `constants`."""
    *hints, returned = get_type_hints(function.py_func, include_extras=True).values()
    kinds = [*map(numba_type, hints[: len(hints) - len(constants)]), *map(ConstantType, constants)]
    dispatcher = numba.njit(**_POLICY, nogil=not holds_gil, no_cpython_wrapper=not is_entry)(function.py_func)
    dispatcher._cache = DiskCache(function.py_func)
    dispatcher.compile(numba_type(returned)(*kinds))
    _LOADED.append(result := dispatcher.overloads[tuple(kinds)])
    return (
        result.entry_point
        if is_entry
        else result.library.get_pointer_to_function(result.fndesc.llvm_func_name)
    )
