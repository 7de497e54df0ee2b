"""In a checkout, the libraries are kept under a digest of their sources, so stale code never runs."""

import hashlib
import os
import platform
import re
import shutil
import subprocess
import sys
from collections.abc import Iterable
from functools import cache
from pathlib import Path

_SOURCE = Path(__file__).parents[1]
BUILT = _SOURCE.parent / "build" / "kernels"
IS_CHECKED = os.environ.get("BOXDECODE_BOUNDSCHECK") == "1"
PINS = dict(re.findall(r"(numba|llvmlite)==([\d.]+)", (_SOURCE.parent / "pyproject.toml").read_text("utf-8")))


@cache
def _text(module: str) -> str:
    path = _SOURCE.joinpath(*module.split(".")).with_suffix(".py")
    return path.read_text(encoding="utf-8") if path.is_file() else ""


def _imports(module: str) -> set[str]:
    """A name that is imported from a package may be a module too."""
    found = re.findall(r"^ *from (boxdecode[\w.]*) import (\([^)]*|.*)", _text(module), re.MULTILINE)
    names = {f"{home}.{name}" for home, listed in found for name in re.findall(r"\w+", listed)}
    return {home for home, _ in found} | {name for name in names if _text(name)}


def digest(modules: Iterable[str], without: str = "") -> str:
    """Of these modules, all of ours that they import, and the options of the build."""
    seen, new = set[str](), set(modules)
    while new:
        seen |= new
        new = {name for module in new for name in _imports(module)} - seen - {without}
    return hashlib.sha256(repr([IS_CHECKED, PINS, *map(_text, sorted(seen))]).encode()).hexdigest()[:16]


def library_digest() -> str:
    """Of all that a library is made from, as it is on the disk now."""
    _text.cache_clear()
    kernels = [f"boxdecode.kernels.{path.stem}" for path in (_SOURCE / "boxdecode" / "kernels").glob("*.py")]
    return digest(["boxdecode.compiler.build", *kernels])


def fresh_library(name: str, target: str = "") -> Path:
    """A variant's file, for a platform or by default for this machine. It is built if it must be."""
    place = target or f"{sys.platform}-{platform.machine()}-{'cc' if shutil.which('cc') else 'zig'}"
    library = BUILT / place / library_digest() / name
    if not library.exists():
        unwanted = (
            "NUMBA_",
            "PYTHONSAFEPATH",
        )  # The first would change the code, the second hide the source.
        environment = {key: value for key, value in os.environ.items() if not key.startswith(unwanted)}
        command = [sys.executable, "-m", "boxdecode.compiler.build", str(library)]
        if subprocess.run(command, cwd=_SOURCE, env=environment | {"BOXDECODE_PLATFORM": target}).returncode:
            raise ImportError("the kernels did not build; `make tools` installs what that needs")
    return library
