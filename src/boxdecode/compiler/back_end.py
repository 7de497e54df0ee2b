"""LLVM IR to machine code for one variant of one platform."""

import re
from functools import cache
from typing import Any

import llvmlite.binding as llvm

from boxdecode.abi.interpreter import SYMBOL
from boxdecode.compiler.entries import INTERPRETER
from boxdecode.compiler.platforms import target_platform
from boxdecode.cpus import Variant

_LLVM_NAMES = {"SSE41": "sse4.1", "SSE42": "sse4.2", "FMA3": "fma", "ASIMDDP": "dotprod"}


@cache
def _machine(variant: Variant) -> Any:
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    features = ",".join(f"+{_LLVM_NAMES.get(name, name.lower())}" for name in variant.extensions)
    return llvm.Target.from_triple(target_platform().triple).create_target_machine(
        cpu="generic", features=features, opt=3, reloc="pic", codemodel="small"
    )


def _aimed(module: Any, machine: Any) -> Any:
    module.triple, module.data_layout = target_platform().triple, str(machine.target_data)
    return module


def _emitted(module: Any, machine: Any) -> bytes:
    for item in (*module.functions, *module.global_variables):
        if target_platform().is_windows and not item.is_declaration and item.linkage.name == "external":
            item.storage_class = "dllexport"
    module.verify()
    return bytes(machine.emit_object(module))


def kernel_object(text: str, variant: Variant) -> bytes:
    def constant(flag: re.Match[str]) -> str:
        return f"@has_{flag[1]} = private constant i1 {int(flag[1] in variant.extensions)}"

    text = re.sub(r"(?m)^@has_(\w+) = external global i1$", constant, text)
    text = re.sub(r"(?m)^(define .*) \{$", rf'\1 "tune-cpu"="{variant.tuned_for}" {{', text)
    machine = _machine(variant)
    module = _aimed(llvm.parse_assembly(text), machine)
    options = llvm.create_pipeline_tuning_options(speed_level=3)
    options.loop_vectorization, options.slp_vectorization = True, False
    for _ in range(2):  # The second round finds more in the deeply inlined scans.
        passes = llvm.create_pass_builder(machine, options)
        passes.getModulePassManager().run(module, passes)
    return _emitted(module, machine)


def interpreter_object(variant: Variant) -> bytes:
    """Room for the `Interpreter`, and a mark that Windows wants of code that uses floats."""
    module = llvm.parse_assembly(
        f"@{SYMBOL} = global {INTERPRETER} zeroinitializer\n@_fltused = global i32 0"
    )
    return _emitted(_aimed(module, _machine(variant)), _machine(variant))
