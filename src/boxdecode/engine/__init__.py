"""Join a plan to the kernels. `ExecutionContext` and `Decoder` both run frames through `Engine`."""

from boxdecode.engine.runner import Engine

__all__ = ["Engine"]
