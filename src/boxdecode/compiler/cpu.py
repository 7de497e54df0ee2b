"""What the kernels are compiled for. It only ever chooses between forms of IR that give the same result."""

from llvmlite import ir

from boxdecode.compiler.platforms import target_platform
from boxdecode.compiler.values import BOOL, Value

IS_ARM = target_platform().architecture == "aarch64"
CONVERTS_FLOAT16 = "converts_float16"


def converts_float16(beside: Value) -> Value:
    """Variants share their IR, so this is a constant that each defines before it is optimised."""
    module = beside.builder.module
    flag = module.globals.get(CONVERTS_FLOAT16) or ir.GlobalVariable(module, ir.IntType(1), CONVERTS_FLOAT16)
    return Value(beside.builder, beside.builder.load(flag), BOOL).broadcast(beside.lanes)
