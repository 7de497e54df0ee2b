"""Load the compiled kernels: the fastest variant that this CPU can run."""

import ctypes
import os
import sys
from collections.abc import Callable
from functools import cache
from pathlib import Path

from numpy._core._multiarray_umath import __cpu_features__  # type: ignore[import-not-found]

from boxdecode.abi.interpreter import SYMBOL, Interpreter, this_interpreter
from boxdecode.cpus import VARIANTS, file_name
from boxdecode.errors import BoxDecodeError

_PACKAGE = Path(__file__).parent
_FASTCALL = 0x80


class _MethodDef(ctypes.Structure):
    _fields_ = [
        ("name", ctypes.c_char_p),
        ("function", ctypes.c_void_p),
        ("flags", ctypes.c_int),
        ("doc", ctypes.c_char_p),
    ]


_new_builtin = ctypes.PYFUNCTYPE(ctypes.py_object, *[ctypes.c_void_p] * 3)(
    ("PyCFunction_NewEx", ctypes.pythonapi)
)


def runnable_variants() -> list[str]:
    """From the plainest to the fastest."""
    found = {name for name, is_found in __cpu_features__.items() if is_found}
    variants = VARIANTS["aarch64" if "ASIMD" in found else "x86_64"]
    return [variant.name for variant in variants if found.issuperset(variant.extensions)]


def chosen_variant() -> str:
    runnable = runnable_variants()
    name = os.environ.get("BOXDECODE_CPU") or runnable[-1]
    if name not in runnable:
        raise BoxDecodeError("BOXDECODE_CPU", f"got {name!r}, but this CPU runs only {', '.join(runnable)}")
    return name


def _path(name: str) -> Path:
    if not (_PACKAGE / "checkout.py").exists():  # Wheels leave it out.
        return _PACKAGE / "compiled" / name
    from boxdecode.checkout import fresh_library

    return fresh_library(name)


@cache
def _library() -> ctypes.CDLL:
    interpreter = this_interpreter()
    library = ctypes.CDLL(str(_path(file_name(chosen_variant(), is_windows=sys.platform == "win32"))))
    ctypes.pointer(Interpreter.in_dll(library, SYMBOL))[0] = interpreter
    return library


def function_address(symbol: str) -> int:
    return ctypes.cast(_library()[symbol], ctypes.c_void_p).value or 0


def builtin_function(symbol: str) -> Callable[..., int]:
    """An entry as one of Python's own functions. A call through ctypes would cost most of a microsecond."""
    definition = _MethodDef(symbol.encode(), function_address(symbol), _FASTCALL)
    # The definition must outlive the function, which reads it to the last. So it is never freed.
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(definition))
    function: Callable[..., int] = _new_builtin(ctypes.addressof(definition), None, None)
    return function
