"""What the kernels are compiled for. It only ever chooses between forms of IR that give the same result."""

import platform

from numba.core.registry import cpu_target

IS_ARM = platform.machine().lower() in ("aarch64", "arm64")


def converts_float16() -> bool:
    """Without such an instruction, LLVM would call a function that the process may not have."""
    _triple, _name, features = cpu_target.target_context.codegen().magic_tuple()
    return IS_ARM or {"+f16c", "+avx"} <= set(features.split(","))
