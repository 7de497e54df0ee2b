"""In a checkout, the libraries are kept under a digest of their sources, so stale code never runs."""

import hashlib
import os
import platform
import re
import subprocess
import sys
from collections.abc import Iterable
from functools import cache
from pathlib import Path

_SOURCE = Path(__file__).parents[1]
BUILT = _SOURCE.parent / "build" / "kernels"
IS_CHECKED = os.environ.get("BOXDECODE_BOUNDSCHECK") == "1"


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
    pins = re.findall(r"(?:numba|llvmlite)==[\d.]+", (_SOURCE.parent / "pyproject.toml").read_text("utf-8"))
    return hashlib.sha256(repr([IS_CHECKED, pins, *map(_text, sorted(seen))]).encode()).hexdigest()[:16]


def fresh_libraries(target: str = "") -> Path:
    """The folder of a platform's libraries, by default this machine's. They are built if they must be."""
    kernels = [f"boxdecode.kernels.{path.stem}" for path in (_SOURCE / "boxdecode" / "kernels").glob("*.py")]
    place = target or f"native-{sys.platform}-{platform.machine()}"
    folder = BUILT / f"{place}-{digest(['boxdecode.jit.build', *kernels])}"
    if not folder.is_dir():
        command = [sys.executable, "-m", "boxdecode.jit.build", str(folder)]
        environment = os.environ | {"BOXDECODE_PLATFORM": target}
        if subprocess.run(command, cwd=_SOURCE, env=environment).returncode:
            raise ImportError(
                "the kernels did not build; in a checkout they need `pip install -e '.[build]'`"
            )
    return folder
