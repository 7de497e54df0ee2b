"""A kernel's Python to LLVM IR that is not yet optimised, and so suits every CPU of an architecture."""

from functools import cache
from importlib import import_module
from typing import Any, get_type_hints

import llvmlite.binding as llvm
from numba.core import cgutils
from numba.core.codegen import JITCodeLibrary
from numba.core.registry import cpu_target

from boxdecode.compiler.entries import entry_module
from boxdecode.compiler.numba_types import ConstantType
from boxdecode.compiler.struct_access import numba_type
from boxdecode.kernel_table import KERNELS, Constants, symbol


class _Recorder(JITCodeLibrary):  # type: ignore[misc]
    """Keeps a function's IR. Numba would optimise it, and make machine code, for each function on the way."""

    def __init__(self, codegen: Any, name: str) -> None:
        super().__init__(codegen, name)
        self.texts: list[str] = []

    def add_ir_module(self, module: Any) -> None:
        self.texts.append(cgutils.normalize_ir_text(str(module)))

    def finalize(self) -> None:
        self._finalized = True

    def get_pointer_to_function(self, _name: str) -> int:
        return 0

    def with_callees(self) -> dict[_Recorder, None]:
        found = {self: None}
        for callee in dict.fromkeys(self._linking_libraries):
            if isinstance(callee, _Recorder):  # The other is Numba's runtime, which kernels do without.
                found |= callee.with_callees()
        return found


@cache
def _recording_context() -> Any:
    """From here on, Numba can run nothing in this process."""
    context = cpu_target.target_context
    context.refresh()
    context.codegen()._library_class = _Recorder
    context.codegen().set_env = lambda *_: None
    return context


def kernel_ir(name: str, constants: Constants) -> bytes:
    """Compile for the annotated types, with the last parameters fixed to `constants`."""
    context, kernel, exported = _recording_context(), KERNELS[name], symbol(name, constants)
    dispatcher = getattr(import_module(f"boxdecode.kernels.{kernel.module}"), name)
    *hints, returned = get_type_hints(dispatcher.py_func, include_extras=True).values()
    count = len(hints) - len(constants)
    kinds = (*map(numba_type, hints[:count]), *map(ConstantType, constants))
    dispatcher.compile(numba_type(returned)(*kinds))
    result = dispatcher.overloads[kinds]

    texts = [text for library in result.library.with_callees() for text in library.texts]
    if kernel.is_entry:
        texts.append(str(entry_module(context, result.fndesc, exported, count, holds_gil=kernel.holds_gil)))
    module, *others = map(llvm.parse_assembly, texts)
    for other in others:
        module.link_in(other)
    if not kernel.is_entry:
        module.get_function(result.fndesc.llvm_func_name).name = exported
    for item in (*module.functions, *module.global_variables):
        if not item.is_declaration:
            item.linkage = "external" if item.name == exported else "internal"
    return str(module).encode()
