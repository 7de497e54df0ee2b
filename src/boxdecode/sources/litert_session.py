"""A TFLite model behind the interface of an ONNX Runtime session, so that one reader serves both."""

import ast
import json
import os
import re
import threading
import zipfile
import zlib
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np

from boxdecode.checks import Array
from boxdecode.errors import BoxDecodeError

_METADATA_LIMIT = 2**22
_METADATA_NAME = re.compile(r"meta(data)?\.(txt|json)$", re.IGNORECASE)
_MOST_THREADS = 4  # A container may show many cores, and be allowed few.


@dataclass(frozen=True)
class LiteTensor:
    """An input or an output. Its `type` is spelt as ONNX Runtime would, and a dynamic axis is None."""

    name: str
    index: int
    shape: list[int | None]
    type: str
    quantization: Any


def _tensors(details: list[dict[str, Any]]) -> list[LiteTensor]:
    names, tensors = [one["name"] for one in details], []
    for position, one in enumerate(details):
        stored = one["quantization_parameters"]
        is_quantized = len(stored["scales"]) and np.dtype(one["dtype"]).itemsize <= 2
        tensors.append(
            LiteTensor(
                one["name"] if all(names) and len(set(names)) == len(names) else f"tensor{position}",
                one["index"],
                [None if length < 0 else length for length in one["shape_signature"].tolist()],
                f"tensor({np.dtype(one['dtype']).name.replace('float32', 'float')})",
                (stored["scales"], stored["zero_points"]) if is_quantized else None,
            )
        )
    return tensors


def _read_metadata(path: Path) -> dict[str, str]:
    """Ultralytics and YOLOv5 append a zip to the file, with a dict in JSON or as Python prints it."""
    if not zipfile.is_zipfile(path):
        return {}
    try:
        with zipfile.ZipFile(path) as archive:
            name = next(filter(_METADATA_NAME.search, archive.namelist()), None)
            if name is None:
                return {}
            with archive.open(name) as file:
                text = file.read(_METADATA_LIMIT).decode("utf-8-sig")
        entries = dict(json.loads(text) if name.lower().endswith(".json") else ast.literal_eval(text))
        if isinstance(entries.get("names"), dict):
            entries["names"] = {int(label): name for label, name in entries["names"].items()}
    except (zipfile.BadZipFile, zlib.error, SyntaxError, ValueError, TypeError, RuntimeError) as error:
        raise BoxDecodeError("model", f"the metadata of {path} cannot be read; export it again") from error
    return {key: str(value) for key, value in entries.items()}


class LiteSession:
    """Takes a LiteRT `Interpreter`. That runs one frame at a time, so threads take turns."""

    def __init__(self, interpreter: Any, metadata: dict[str, str] | None = None) -> None:
        self._interpreter, self._metadata, self._lock = interpreter, metadata or {}, threading.Lock()
        self._inputs = _tensors(interpreter.get_input_details())
        self._outputs = _tensors(interpreter.get_output_details())
        self._shapes: list[tuple[int, ...]] = []  # those that its tensors are allocated for

    @classmethod
    def open(cls, path: Path) -> LiteSession:
        try:
            from ai_edge_litert.interpreter import Interpreter
        except ImportError:
            raise BoxDecodeError(
                "model", "reading it needs LiteRT: pip install 'boxdecode[tflite]'"
            ) from None
        try:
            interpreter = Interpreter(os.fspath(path), num_threads=min(os.cpu_count() or 1, _MOST_THREADS))
        except (ValueError, RuntimeError) as error:
            raise BoxDecodeError("model", f"LiteRT cannot load {path}: {error}") from error
        return cls(interpreter, _read_metadata(path))

    def get_modelmeta(self) -> SimpleNamespace:
        return SimpleNamespace(custom_metadata_map=self._metadata)

    def get_inputs(self) -> list[LiteTensor]:
        return self._inputs

    def get_outputs(self) -> list[LiteTensor]:
        return self._outputs

    def run(self, _names: None, feed: dict[str, Array]) -> list[Array]:
        interpreter, arrays = self._interpreter, [feed[tensor.name] for tensor in self._inputs]
        with self._lock:
            if (shapes := [array.shape for array in arrays]) != self._shapes:
                for tensor, shape in zip(self._inputs, shapes, strict=True):
                    if None in tensor.shape:
                        interpreter.resize_tensor_input(tensor.index, shape)
                interpreter.allocate_tensors()
                self._shapes = shapes
            for tensor, array in zip(self._inputs, arrays, strict=True):
                interpreter.set_tensor(tensor.index, array)
            interpreter.invoke()
            return [interpreter.get_tensor(tensor.index) for tensor in self._outputs]
