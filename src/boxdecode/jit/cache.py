"""A disk cache for compiled kernels that is safe on devices.

Numba's own watches only the file that defines a function, will not read from a read-only folder, and
raises on a damaged file.
"""

import hashlib
import os
import pickle
import stat
import sys
import uuid
from contextlib import suppress
from pathlib import Path
from typing import Any

import numba
from numba.core.caching import NullCache
from numba.core.compiler import CompileResult
from numba.core.serialize import dumps

_PACKAGE = Path(__file__).parent.parent
_IN_PACKAGE = _PACKAGE / "kernels" / "__pycache__"
_CHECKSUM_SIZE = hashlib.sha256().digest_size


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:16]


_WATCHED = sorted(path for folder in ("abi", "jit", "kernels") for path in (_PACKAGE / folder).rglob("*.py"))
_SOURCES = _digest(b"".join(path.read_bytes() for path in [*_WATCHED, _PACKAGE / "kernel_table.py"]))


def _folders() -> list[Path]:
    if numba.config.CACHE_DIR:
        return [Path(numba.config.CACHE_DIR, "boxdecode")]
    user = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "boxdecode")  # noqa: PTH111
    return [_IN_PACKAGE, user] if user.is_absolute() else [_IN_PACKAGE]


def _is_trusted(folder: Path) -> bool:
    """Cached code is run, so no stranger may have put it there."""
    if folder == _IN_PACKAGE or sys.platform == "win32":
        return True
    status = folder.stat()
    return status.st_uid in (0, os.geteuid(), _PACKAGE.stat().st_uid) and not status.st_mode & stat.S_IWOTH


def writable_folder() -> Path | None:
    for folder in _folders():
        with suppress(OSError):
            folder.mkdir(0o755, parents=True, exist_ok=True)
            if os.access(folder, os.W_OK) and _is_trusted(folder):
                return folder
    return None


class DiskCache(NullCache):  # type: ignore[misc]
    """One file for each compiled function, with a checksum, and no index for processes to race on."""

    def __init__(self, function: Any) -> None:
        self._function = f"{function.__module__}.{function.__qualname__}"
        self._is_watched = function.__module__.startswith("boxdecode.kernels.")

    def _file_name(self, signature: Any, codegen: Any) -> str:
        versions = (sys.version, numba.__version__, numba.config.BOUNDSCHECK, numba.config.OPT)
        variant = _digest(repr((str(signature), codegen.magic_tuple(), versions)).encode())
        return f"{self._function}.{_SOURCES}.{variant}.nbc"

    def load_overload(self, signature: Any, context: Any) -> Any:
        for folder in _folders():
            with suppress(OSError):
                sealed = (folder / self._file_name(signature, context.codegen())).read_bytes()
                checksum, payload = sealed[:_CHECKSUM_SIZE], sealed[_CHECKSUM_SIZE:]
                if hashlib.sha256(payload).digest() == checksum and _is_trusted(folder):
                    return CompileResult._rebuild(context, *pickle.loads(payload))
        return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        folder = writable_folder() if self._is_watched else None
        if folder is None:
            return
        payload, draft = dumps(compiled._reduce()), folder / f"{uuid.uuid4().hex}.tmp"
        with suppress(OSError):  # A full disk only costs the next process a compile.
            try:
                draft.write_bytes(hashlib.sha256(payload).digest() + payload)
                draft.replace(folder / self._file_name(signature, compiled.codegen))
            finally:
                draft.unlink(missing_ok=True)
            for other in _IN_PACKAGE.glob("*.nbc"):  # Other folders may serve other installs.
                if _SOURCES not in other.name:
                    other.unlink()
