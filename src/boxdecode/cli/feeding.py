"""Feed photos to an ONNX model as its publisher does."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from boxdecode.checks import Array
from boxdecode.decoder.decoder import Decoder
from boxdecode.errors import BoxDecodeError
from boxdecode.exports.catalog import EXPORTS
from boxdecode.images import letterbox
from boxdecode.sources.onnx_model import OnnxModel
from boxdecode.transform import Transform

_IMAGENET_MEAN, _IMAGENET_DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
_PIXELS: dict[str, Callable[[Array], Array]] = {
    "unit": lambda rgb: rgb / np.float32(255),
    "raw": lambda rgb: rgb,
    "bgr": lambda rgb: rgb[..., ::-1],
    "signed": lambda rgb: rgb / np.float32(127.5) - 1,
    "imagenet": lambda rgb: (rgb / 255 - _IMAGENET_MEAN) / _IMAGENET_DEVIATION,
}


def open_model(path: Path, options: dict[str, Any]) -> tuple[OnnxModel, dict[str, Any]]:
    """The model, and the options with the size to feed it at."""
    model = OnnxModel(path)
    size = options.get("model_size") or model.fixed_size or model.export_size
    if size is None:
        raise BoxDecodeError("--model-size", "the model's input size is dynamic; give one, such as 640x640")
    # The feeder gives it the model's own size to scale its boxes by.
    return model, options | {"model_size": size} | ({"image_pixels": False} if model.takes_size else {})


def _pixel_convention(model: OnnxModel, export: str, stated: str | None) -> str:
    usual = EXPORTS[export].pixels
    allowed = list(_PIXELS)
    if model.dtype == np.uint8:
        allowed = ["raw", "bgr"]
        usual = usual if usual in allowed else "raw"
    pixels = stated or usual
    if pixels is None or pixels not in allowed:
        raise BoxDecodeError("--pixels", f"say what values this model takes: {', '.join(allowed)}")
    return pixels


def feeder(model: OnnxModel, decoder: Decoder, pixels: str | None) -> Callable[[Any], tuple[Any, Transform]]:
    """A function from a photo to the model's outputs and the transform."""
    convert, params = _PIXELS[_pixel_convention(model, decoder.export, pixels)], decoder.plan.params

    def feed(photo: Any) -> tuple[Any, Transform]:
        photo = photo.convert("L") if model.channels == 1 else photo
        canvas, transform = letterbox(photo, params.model_input_size, str(params.resize))
        return model.run(convert(canvas)[..., : model.channels]), transform

    return feed
