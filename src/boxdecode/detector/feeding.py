"""How a model is fed: at what size, and with which values."""

from typing import Any

import numpy as np

from boxdecode.errors import BoxDecodeError
from boxdecode.images.levels import SAY_PIXELS, checked_levels
from boxdecode.sources.onnx_model import OnnxModel


def fed_options(model: OnnxModel, options: dict[str, Any]) -> dict[str, Any]:
    """The decoder's options, with the size that the model will be fed at."""
    size = options.get("model_size")
    if size is None and (size := model.fixed_size or model.export_size) is None:
        raise BoxDecodeError("model_size", "the model's input size is dynamic; give one, such as 640 by 640")
    # A model that scales its boxes by a size is fed its own.
    return options | {"model_size": size} | ({"image_pixels": False} if model.takes_size else {})


def usual_pixels(model: OnnxModel, published: str | None, quantization: Any) -> str:
    """What to feed when the user does not say. `published` is the export's convention, if it has one."""
    if model.dtype == np.uint8 and quantization is None:
        if model.may_hide_quantization:
            reason = "this uint8 input may be quantized, and its scale cannot be read"
            raise BoxDecodeError("input_quantization", f"{reason}; give it, or for plain bytes pixels='raw'")
        return "bgr" if published == "bgr" else "raw"
    if published is None:
        raise BoxDecodeError("pixels", SAY_PIXELS)
    if quantization is not None:
        checked_levels(published, model.dtype, quantization, model.channels).check_suited(published)
    return published
