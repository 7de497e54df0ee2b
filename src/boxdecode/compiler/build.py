"""Build the table of kernels into one variant's library. `checkout.py` runs this."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from importlib.metadata import version
from pathlib import Path

from boxdecode.checkout import BUILT, PINS, digest, library_digest
from boxdecode.compiler.back_end import interpreter_object, kernel_object
from boxdecode.compiler.front_end import kernel_ir
from boxdecode.compiler.platforms import link_command, target_platform
from boxdecode.cpus import VARIANTS, Variant
from boxdecode.kernel_table import KERNELS, Constants, symbol

_TARGET = target_platform()
_PARTS = BUILT / "parts"


def _put(draft: Path, path: Path, library: Path) -> None:
    """A file is named for its sources, so none that an edit may have reached is kept."""
    if library_digest() != library.parent.name:
        raise RuntimeError("the kernels' source changed while it was being built; try again")
    draft.replace(path)


def _kept(name: str, make: Callable[[], bytes], library: Path) -> Path:
    path = _PARTS / name
    if not path.exists():
        draft = path.with_suffix(f".{os.getpid()}")  # No other build may see half a file.
        draft.write_bytes(make())
        _put(draft, path, library)
    return path


def _stem(name: str, constants: Constants) -> str:
    """Only an edit to this kernel's row, to what it imports or to the compiler changes its files' names."""
    kernel = KERNELS[name]
    compiler = [f"boxdecode.compiler.{module}" for module in ("front_end", "back_end")]
    sources = digest([f"boxdecode.kernels.{kernel.module}", *compiler], without="boxdecode.kernel_table")
    return f"{symbol(name, constants)}-{kernel.is_entry:d}{kernel.holds_gil:d}-{sources}"


def _object(library: Path, variant: Variant, name: str, constants: Constants) -> str:
    stem = _stem(name, constants)
    text = _kept(f"{stem}-{_TARGET.architecture}.ll", partial(kernel_ir, name, constants), library)
    make = partial(kernel_object, text.read_text("utf-8"), variant)
    return _kept(f"{stem}-{_TARGET.zig_target}-{variant.name}.o", make, library).name


def build(library: Path) -> None:
    if (found := {name: version(name) for name in PINS}) != PINS:
        raise RuntimeError(f"the build needs {PINS}, but found {found}")
    (variant,) = (one for one in VARIANTS[_TARGET.architecture] if one.name == library.stem)
    print(f"Building boxdecode's {variant.name} kernels for {_TARGET.triple}", file=sys.stderr)
    _PARTS.mkdir(parents=True, exist_ok=True)
    library.parent.mkdir(parents=True, exist_ok=True)
    jobs = [(name, constants) for name, kernel in KERNELS.items() for constants in kernel.variants]
    with ProcessPoolExecutor(min(os.cpu_count() or 1, 8)) as pool:
        objects = list(pool.map(partial(_object, library, variant), *zip(*jobs, strict=True)))
    with tempfile.TemporaryDirectory(dir=BUILT) as work:
        interpreter, draft = Path(work, "interpreter.o"), Path(work, library.name)
        interpreter.write_bytes(interpreter_object(variant))
        # The parts go by bare names, since Windows limits the length of a command.
        subprocess.run(link_command([str(interpreter), *objects], str(draft)), cwd=_PARTS, check=True)
        _put(draft, library, library)


if __name__ == "__main__":
    build(Path(sys.argv[1]))
