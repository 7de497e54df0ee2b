"""All compile policy. Kernels run without Numba's runtime, so they cannot allocate."""

from collections.abc import Callable, Hashable
from functools import cache
from typing import Any, get_type_hints

import numba

from boxdecode.jit.cache import DiskCache
from boxdecode.jit.inline import Function
from boxdecode.jit.numba_types import ConstantType
from boxdecode.jit.struct_access import numba_type

_POLICY = {"error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}


def kernel(function: Function) -> Function:
    """A function for other kernels to call, or for `entry` or `routine` to compile."""
    compiled: Function = numba.njit(no_cpython_wrapper=True, **_POLICY)(function)
    return compiled


def fused(function: Function) -> Function:
    """A kernel that is always compiled into its caller."""
    compiled: Function = numba.njit(no_cpython_wrapper=True, forceinline=True, **_POLICY)(function)
    return compiled


def _compile(function: Any, constants: tuple[Hashable, ...], **options: bool) -> Any:
    """Compile for the annotated types. The last parameters are fixed to `constants`."""
    *hints, result = get_type_hints(function.py_func, include_extras=True).values()
    kinds = [*map(numba_type, hints[: len(hints) - len(constants)]), *map(ConstantType, constants)]
    dispatcher = numba.njit(**_POLICY, **options)(function.py_func)
    dispatcher._cache = DiskCache(function.py_func)
    dispatcher.compile(numba_type(result)(*kinds))
    return dispatcher.overloads[tuple(kinds)]


@cache
def _entry(function: Any, release_gil: bool) -> Any:
    return _compile(function, (), nogil=release_gil)


@cache
def _routine(function: Any, constants: tuple[Hashable, ...]) -> Any:
    return _compile(function, constants, no_cpython_wrapper=True)


def entry(function: Callable[..., Any], *, release_gil: bool = True) -> Callable[..., Any]:
    """The kernel as a Python function. It takes each struct by its address."""
    call: Callable[..., Any] = _entry(function, release_gil).entry_point
    return call


def routine(function: Callable[..., Any], *constants: Hashable) -> int:
    """The kernel's address, for a `Callable` member of a struct. Only what a plan uses is compiled."""
    compiled = _routine(function, constants)
    return int(compiled.library.get_pointer_to_function(compiled.fndesc.llvm_func_name))
