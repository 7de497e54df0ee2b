"""A model's inputs and outputs, read and run through a session: ONNX Runtime's, or LiteRT in its likeness."""

import os
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from boxdecode import checks
from boxdecode.checks import Array, Size
from boxdecode.errors import BoxDecodeError
from boxdecode.exports.outputs import by_key
from boxdecode.options import CHANNELS_FIRST, CHANNELS_LAST, Key, Options, checked_options
from boxdecode.sources.metadata import Metadata

_INPUT_DTYPES = {
    "tensor(float)": np.float32,
    "tensor(float16)": np.float16,
    "tensor(uint8)": np.uint8,
    "tensor(int8)": np.int8,
}
_QUANTIZED = ("tensor(int8)", "tensor(uint8)", "tensor(int16)", "tensor(uint16)")
_DTYPE_NAMES = {"float": "float32", "double": "float64"}
_SIZE_INPUT = "orig_target_sizes"
MODEL_ENDINGS = (".onnx", ".tflite")
DESCRIPTION_KEY = "boxdecode"  # in the metadata: a saved decoder's text, which `cut` writes


def _is_tflite(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(8)[4:] == b"TFL3" or path.suffix.lower() == ".tflite"


def _session(model: Any) -> Any:
    if hasattr(model, "get_modelmeta"):
        return model
    is_interpreter = hasattr(model, "get_input_details")
    if not (is_interpreter or (isinstance(model, str | os.PathLike) and Path(model).is_file())):
        wanted = "the path of an ONNX or TFLite file, an ONNX Runtime session, or a LiteRT interpreter"
        raise BoxDecodeError("model", f"got {model!r}; give {wanted}")
    if is_interpreter or _is_tflite(Path(model)):
        from boxdecode.sources.litert_session import LiteSession

        return LiteSession(model) if is_interpreter else LiteSession.open(Path(model))
    return onnx_session(os.fspath(model), str(model))


def onnx_session(source: str | bytes, name: str) -> Any:
    """Of a path, or of a model's bytes."""
    try:
        import onnxruntime
    except ImportError:
        reason = "reading it needs ONNX Runtime: pip install 'boxdecode[onnx]'"
        raise BoxDecodeError("model", reason) from None
    settings = onnxruntime.SessionOptions()
    settings.log_severity_level = 4  # Its failures reach the caller as exceptions.
    try:
        return onnxruntime.InferenceSession(source, settings, providers=["CPUExecutionProvider"])
    except Exception as error:  # Its errors share no base class.
        raise BoxDecodeError("model", f"ONNX Runtime cannot load {name}: {error}") from error


def _fixed(length: Any, otherwise: int) -> int:
    """A dynamic axis has a name, or None, in place of its length."""
    return length if isinstance(length, int) else otherwise


class ModelFile:
    """An ONNX or TFLite model: its input, what its metadata says, and a way to run it."""

    def __init__(self, model: Any) -> None:
        self._session = _session(model)
        self.metadata = Metadata(self._session.get_modelmeta().custom_metadata_map)
        inputs = self._session.get_inputs()
        images = [tensor for tensor in inputs if len(tensor.shape) == 4]
        if len(images) != 1:
            reason = f"got {len(images)} inputs with four axes; a detector has one, its image"
            raise BoxDecodeError("model", reason)
        self._image, self._others = images[0], [tensor for tensor in inputs if tensor is not images[0]]
        self._batch = _fixed(self._image.shape[0], otherwise=1)
        self._is_channels_last = self._image.shape[3] in (1, 3) and self._image.shape[1] not in (1, 3)
        self.output_names: list[str] = [tensor.name for tensor in self._session.get_outputs()]
        self.description = self.metadata.entries.get(DESCRIPTION_KEY)

    @property
    def image_name(self) -> str:
        return str(self._image.name)

    @property
    def output_dtypes(self) -> dict[str, str]:
        kinds = {tensor.name: tensor.type[len("tensor(") : -1] for tensor in self._session.get_outputs()}
        return {name: _DTYPE_NAMES.get(kind, kind) for name, kind in kinds.items()}

    @property
    def fixed_size(self) -> Size | None:
        height, width = self._image.shape[1:3] if self._is_channels_last else self._image.shape[2:]
        return (width, height) if isinstance(width, int) and isinstance(height, int) else None

    @property
    def dtype(self) -> np.dtype[Any]:
        if self._image.type not in _INPUT_DTYPES:
            reason = f"its input is a {self._image.type}; only float, int8 and uint8 can be fed"
            raise BoxDecodeError("model", reason)
        return np.dtype(_INPUT_DTYPES[self._image.type])

    @property
    def axis_order(self) -> str:
        return CHANNELS_LAST if self._is_channels_last else CHANNELS_FIRST

    @cached_property
    def _graph_quantization(self) -> dict[str, Any] | None:
        from boxdecode.sources.onnx_graph import read_quantization

        # A session has no public way to its graph. Without these, the user is asked for the scales.
        source = getattr(self._session, "_model_path", None) or getattr(self._session, "_model_bytes", None)
        return read_quantization(source) if source else None

    def _quantization(self, tensor: Any) -> Any:
        if tensor.type not in _QUANTIZED:
            return None
        return (
            tensor.quantization
            if hasattr(tensor, "quantization")
            else (self._graph_quantization or {}).get(tensor.name)
        )

    @property
    def input_quantization(self) -> Any:
        """The image's (scale, zero point), if the model states them."""
        return self._quantization(self._image)

    @property
    def may_hide_quantization(self) -> bool:
        """Whether the graph is out of sight, or dequantizes the image by a scale that cannot be read."""
        if hasattr(self._image, "quantization"):
            return False
        stated = self._graph_quantization
        return stated is None or stated.get(self._image.name, ()) is None

    def output_quantization(self, given: Any = None) -> dict[Key, Any]:
        """Each quantized output's (scale, zero point) by name: as given, or else as the model states."""
        given = given or {}
        outputs = [tensor for tensor in self._session.get_outputs() if tensor.name not in given]
        return {tensor.name: pair for tensor in outputs if (pair := self._quantization(tensor))} | dict(given)

    def output_rounding(self) -> dict[str, tuple[np.dtype[Any], Any]]:
        """The dtype and (scale, zero point) of each output that is quantized, or was until its last node."""
        found = {}
        for tensor in self._session.get_outputs():
            if pair := self._quantization(tensor):
                found[tensor.name] = np.dtype(self.output_dtypes[tensor.name]), pair
            elif pair := (self._graph_quantization or {}).get(tensor.name):
                found[tensor.name] = np.asarray(pair[1]).dtype, pair
        return found

    def by_name(self, field: str, entries: Any) -> Any:
        """A list of entries follows the order of the outputs."""
        if not isinstance(entries, list | tuple):
            return entries
        by_position = by_key(field, entries, range(len(self.output_names)))
        return dict(zip(self.output_names, by_position.values(), strict=True))

    @property
    def channels(self) -> int:
        length = self._image.shape[3 if self._is_channels_last else 1]
        return _fixed(length, otherwise=1 if self.metadata.entries.get("channels") == "1" else 3)

    @property
    def takes_size(self) -> bool:
        """Whether, as RT-DETR does, it scales its boxes by a size that it is fed."""
        return any(tensor.name == _SIZE_INPUT for tensor in self._others)

    def complete(self, options: Options) -> Options:
        """The options, with what the file says in place of what they leave open."""
        if options.model_size and self.fixed_size not in (None, options.model_size):
            raise checks.refusal("model_size", options.model_size, f"the model's input is {self.fixed_size}")
        described = self.metadata.options(len(self.output_names), takes_size=self.takes_size)
        described["model_size"] = self.fixed_size
        checked = checked_options(described)
        filled = {name: getattr(checked, name) for name in described if getattr(options, name) is None}
        filled |= {name: self.by_name(name, getattr(options, name)) for name in ("quantization", "roles")}
        given = filled["quantization"]
        if given is None or isinstance(given, dict):
            filled["quantization"] = self.output_quantization(given) or None
        return options.but(**filled)

    def feed(self, tensor: Array) -> dict[str, Array]:
        """All its inputs, for a batch of one image."""
        batch, sides = self._batch, tensor.shape[1:3] if self._is_channels_last else tensor.shape[2:]
        feed = {self._image.name: tensor if batch == 1 else np.repeat(tensor, batch, axis=0)}
        for other in self._others:
            if other.name == "pixel_mask":  # Hugging Face's DETR asks which pixels are not padding.
                feed[other.name] = np.ones(
                    tuple(map(_fixed, other.shape, (batch, *sides), strict=False)), np.int64
                )
            elif other.name == _SIZE_INPUT:
                dtype = _INPUT_DTYPES.get(other.type, np.int32 if other.type == "tensor(int32)" else np.int64)
                feed[other.name] = np.tile(np.array(sides[::-1], dtype), (batch, 1))
        return feed

    def run(self, tensor: Array) -> dict[Key, Array]:
        """Takes a batch of one image, in the model's dtype and layout."""
        try:
            outputs = self._session.run(None, self.feed(tensor))
        except Exception as error:
            raise BoxDecodeError("model", f"its runtime cannot run it: {error}") from error
        if self._batch > 1:
            outputs = [output[:1] for output in outputs]
        return dict(zip(self.output_names, outputs, strict=True))

    def sample_outputs(self, size: Size, white: float = 0) -> dict[Key, Array]:
        """The outputs for a disc and a square on grey, in pixels up to `white`. By default all is black."""
        width, height = size
        needed = 16 * width * height
        checks.within_byte_limit("model_size", needed, "the model's input", "give a smaller size")
        y, x = np.ogrid[0 : 1 : height * 1j, 0 : 1 : width * 1j]
        disc, square = np.hypot(x - 0.3, y - 0.35) < 0.17, np.maximum(abs(x - 0.7), abs(y - 0.7)) < 0.15
        picture = white * (0.45 + 0.5 * disc - 0.4 * square).astype(np.float32)
        picture -= 128 * (self.dtype == np.int8)
        axis = 3 if self._is_channels_last else 1
        return self.run(np.repeat(np.expand_dims(picture.astype(self.dtype), (0, axis)), self.channels, axis))
