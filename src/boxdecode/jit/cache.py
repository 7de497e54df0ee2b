"""Numba's disk cache, made safe for devices: upgrades, read-only roots and damaged files."""

import hashlib
import pickle
import uuid
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numba
from numba.core.caching import FunctionCache, NullCache
from numba.core.serialize import dumps

_DIGEST_SIZE = hashlib.sha256().digest_size


@cache
def _sources_digest() -> str:
    """Numba watches only the file that defines a function, but a kernel holds code from many."""
    package = Path(__file__).parent.parent
    sources = sorted(path for folder in ("jit", "kernels") for path in (package / folder).glob("*.py"))
    return hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()[:16]


class _SealedFiles:
    """One file for each compiled function, with a checksum, and no index for processes to race on."""

    def __init__(self, folder: str, name: str) -> None:
        self._folder, self._name = Path(folder), name

    def _path(self, key: Any) -> Path:
        variant = repr((key, numba.__version__, numba.config.BOUNDSCHECK, numba.config.OPT))
        digest = hashlib.sha256(variant.encode()).hexdigest()[:16]
        return self._folder / f"{self._name}.{_sources_digest()}.{digest}.nbc"

    def load(self, key: Any) -> Any:
        with suppress(OSError):
            sealed = self._path(key).read_bytes()
            checksum, payload = sealed[:_DIGEST_SIZE], sealed[_DIGEST_SIZE:]
            if hashlib.sha256(payload).digest() == checksum:
                return pickle.loads(payload)
        return None

    def save(self, key: Any, compiled: Any) -> None:
        payload = dumps(compiled)
        draft = self._folder / f"{self._name}.{uuid.uuid4().hex}.tmp"
        with suppress(OSError):  # A full disk only costs the next process a compile.
            try:
                draft.write_bytes(hashlib.sha256(payload).digest() + payload)
                draft.replace(self._path(key))
            finally:
                draft.unlink(missing_ok=True)
            for other in self._folder.glob(f"{self._name}.*.nbc"):
                if _sources_digest() not in other.name:
                    other.unlink()


class _KernelCache(FunctionCache):
    def __init__(self, function: Any) -> None:
        super().__init__(function)
        self._cache_file = _SealedFiles(self._cache_path, self._impl.filename_base)

    def _index_key(self, signature: Any, codegen: Any) -> Any:
        return str(signature), codegen.magic_tuple()


def disk_cache(function: Any) -> Any:
    try:
        return _KernelCache(function)
    except RuntimeError:  # No folder is writable, so each process compiles for itself.
        return NullCache()
