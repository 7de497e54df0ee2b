"""Build the table of kernels into a folder, with a library for each variant. `checkout.py` runs this."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

from boxdecode.checkout import BUILT, digest
from boxdecode.cpus import VARIANTS, Variant
from boxdecode.jit.back_end import interpreter_object, kernel_object
from boxdecode.jit.front_end import kernel_bitcode
from boxdecode.jit.platforms import link_command, target_platform
from boxdecode.kernel_table import KERNELS, Constants, symbol

_TARGET = target_platform()
_VARIANTS = VARIANTS[_TARGET.architecture]
_PARTS = BUILT / "parts"


def _kept(name: str, make: Callable[[], bytes]) -> Path:
    path = _PARTS / name
    if not path.exists():
        draft = path.with_suffix(f".{os.getpid()}")  # No other build may see half a file.
        draft.write_bytes(make())
        draft.replace(path)
    return path


def _stem(name: str, constants: Constants) -> str:
    """Only an edit to this kernel's row, to what it imports or to the compiler changes its files' names."""
    kernel = KERNELS[name]
    compiler = [f"boxdecode.jit.{module}" for module in ("front_end", "back_end")]
    sources = digest([f"boxdecode.kernels.{kernel.module}", *compiler], without="boxdecode.kernel_table")
    return f"{symbol(name, constants)}-{kernel.is_entry:d}{kernel.holds_gil:d}-{sources}"


def _objects(name: str, constants: Constants) -> list[Path]:
    """One for each variant."""
    stem = _stem(name, constants)
    bitcode = _kept(
        f"{stem}-{_TARGET.architecture}.bc", partial(kernel_bitcode, name, constants)
    ).read_bytes()
    return [
        _kept(f"{stem}-{_TARGET.zig_target}-{variant.name}.o", partial(kernel_object, bitcode, variant))
        for variant in _VARIANTS
    ]


def _link(objects: tuple[Path, ...], variant: Variant, work: Path) -> Path:
    (work / "interpreter.o").write_bytes(interpreter_object(variant))
    library = work / f"{variant.name}{'.dll' if _TARGET.is_windows else '.so'}"
    # By bare names, since Windows limits the length of a command.
    inputs = [str(work / "interpreter.o"), *(path.name for path in objects)]
    subprocess.run(link_command(inputs, str(library)), cwd=_PARTS, check=True)
    return library


def build(folder: Path) -> None:
    _PARTS.mkdir(parents=True, exist_ok=True)
    jobs = [(name, constants) for name, kernel in KERNELS.items() for constants in kernel.variants]
    print(f"Building boxdecode's kernels for {_TARGET.triple}", file=sys.stderr)
    with ProcessPoolExecutor(min(os.cpu_count() or 1, 8)) as pool:
        by_variant = zip(*pool.map(_objects, *zip(*jobs, strict=True)), strict=True)
    with tempfile.TemporaryDirectory(dir=BUILT) as name:
        work, draft = Path(name), Path(name, "libraries")
        draft.mkdir()
        for objects, variant in zip(by_variant, _VARIANTS, strict=True):
            library = _link(objects, variant, work)
            library.rename(draft / library.name)
        try:
            draft.rename(folder)
        except OSError:
            if not folder.is_dir():  # If it is, another build of the same sources came first.
                raise


if __name__ == "__main__":
    build(Path(sys.argv[1]))
