"""What the kernels are compiled for. It only ever chooses between forms of IR that give the same result."""

from llvmlite import ir

from boxdecode.compiler.platforms import target_platform
from boxdecode.compiler.values import BOOL, Value

IS_ARM = target_platform().architecture == "aarch64"


def has_extension(name: str, beside: Value) -> Value:
    """As wide as `beside`. Variants share their IR, and each makes this a constant before it is optimised."""
    module, symbol = beside.builder.module, f"has_{name}"
    flag = module.globals.get(symbol) or ir.GlobalVariable(module, ir.IntType(1), symbol)
    return Value(beside.builder, beside.builder.load(flag), BOOL).broadcast(beside.lanes)
