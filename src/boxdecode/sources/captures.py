"""Saved tensors, and the options that go with them."""

import zipfile
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

import numpy as np

from boxdecode import checks
from boxdecode.checks import Array, Size
from boxdecode.errors import BoxDecodeError
from boxdecode.tensors.dtypes import bfloat16

_SETTINGS = ("model_size", "export", "names", "anchors", "priors")
_IMAGE_SIZES = ("image_size", "original_size")
_QUANTIZATION = "_quant"


@dataclass(frozen=True)
class Capture:
    tensors: dict[str, Array]
    options: dict[str, Any]
    image_size: Size | None


def _load(path: Path) -> dict[str, Array]:
    if not zipfile.is_zipfile(path):
        checks.within_byte_limit(str(path), path.stat().st_size, "its tensor", "save one frame to a file")
        with path.open("rb") as file:
            return {path.stem: np.lib.format.read_array(file, allow_pickle=False)}
    with zipfile.ZipFile(path) as archive:
        size = sum(member.file_size for member in archive.infolist())
        checks.within_byte_limit(str(path), size, "its tensors", "save one frame to a file")
        return {
            name.removesuffix(".npy"): np.lib.format.read_array(archive.open(name), allow_pickle=False)
            for name in archive.namelist()
        }


def read_arrays(path: Path) -> dict[str, Array]:
    try:
        arrays = _load(path)
    except BoxDecodeError:
        raise
    except Exception as error:  # Damage shows as errors of zipfile, zlib, tokenize and NumPy alike.
        mend = "give a whole .npz or .npy without pickled objects, or describe raw bytes with --layout"
        raise BoxDecodeError(str(path), f"cannot read it ({str(error)[:100]}); {mend}") from error
    # NumPy saves BF16 as two opaque bytes.
    return {name: array.view(bfloat16()) if array.dtype == "V2" else array for name, array in arrays.items()}


def read_setting(path: Path, name: str) -> Array:
    """A file's only array, or the one of that name."""
    arrays = read_arrays(path)
    if name not in arrays and len(arrays) != 1:
        raise checks.refusal(str(path), list(arrays), f"give a file with one array, or with one named {name}")
    return arrays[name] if name in arrays else arrays.popitem()[1]


def _read_all(paths: Sequence[Path]) -> dict[str, Array]:
    arrays: dict[str, Array] = {}
    for path in paths:
        for name, array in read_arrays(path).items():
            if name in arrays:
                reason = f"another file has a tensor named {name!r} too"
                raise BoxDecodeError(str(path), f"{reason}; give one frame's files")
            arrays[name] = array
    return arrays


def _is_tensor(name: str, array: Array, only: Sequence[str], roles: Mapping[str, str]) -> bool:
    """One with fewer than two axes, such as a count, must be given a role."""
    is_wanted = any(fnmatchcase(name, pattern) for pattern in only) if only else name not in _SETTINGS
    return is_wanted and (array.ndim >= 2 or name in roles) and not name.endswith(_QUANTIZATION)


def _saved_options(arrays: Mapping[str, Array], tensors: Iterable[str]) -> dict[str, Any]:
    options = {name: arrays[name].tolist() for name in _SETTINGS if name in arrays}
    quantized = [name for name in tensors if name + _QUANTIZATION in arrays]
    return options | {"quantization": {name: arrays[name + _QUANTIZATION].tolist() for name in quantized}}


def read_capture(paths: Sequence[Path], only: Sequence[str], stated: Mapping[str, Any]) -> Capture:
    """The stated options take precedence over those that the files hold."""
    arrays = _read_all(paths)
    roles = stated.get("roles", {})
    tensors = {name: array for name, array in arrays.items() if _is_tensor(name, array, only, roles)}
    if not tensors:
        mend = "; check --only" if only else ""
        raise checks.refusal(str(paths[0]), list(arrays), f"none is a tensor to decode{mend}")
    saved = _saved_options(arrays, tensors)
    options = {**saved, **stated, "quantization": saved["quantization"] | stated.get("quantization", {})}
    if "model_size" not in options:
        reason = "the files do not hold it; give the model's input size, such as 640x640"
        raise BoxDecodeError("--model-size", reason)
    sizes = [checks.size(name, arrays[name]) for name in _IMAGE_SIZES if name in arrays]
    return Capture(tensors, options, sizes[0] if sizes else None)
