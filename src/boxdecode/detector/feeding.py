"""How a model is fed: at what size, and with which values."""

from typing import Any

import numpy as np

from boxdecode.conventions import PIXELS
from boxdecode.errors import BoxDecodeError
from boxdecode.images.levels import checked_levels
from boxdecode.sources.onnx_model import OnnxModel

_FEWEST_CODES = 192  # of 256. Calibration on the right pixels leaves nearly every level a code of its own.


def fed_options(model: OnnxModel, options: dict[str, Any]) -> dict[str, Any]:
    """The decoder's options, with the size that the model will be fed at."""
    size = options.get("model_size")
    if size is None and (size := model.fixed_size or model.export_size) is None:
        raise BoxDecodeError("model_size", "the model's input size is dynamic; give one, such as 640 by 640")
    # A model that scales its boxes by a size is fed its own.
    return options | {"model_size": size} | ({"image_pixels": False} if model.takes_size else {})


def usual_pixels(model: OnnxModel, published: Any, quantization: Any) -> Any:
    """What to feed when the user does not say. `published` is the export's convention, if it has one."""
    if model.dtype == np.uint8 and quantization is None:
        return "bgr" if published and "bgr" in published else "raw"
    advice = f"say what values this model takes: {', '.join(PIXELS)}, or (mean, deviation)"
    if published is None:
        raise BoxDecodeError("pixels", advice)
    if quantization is not None:
        table = checked_levels(published, model.dtype, quantization, model.channels).table
        if len(np.unique(table)) < _FEWEST_CODES:
            raise BoxDecodeError(
                "pixels", f"the input's quantization does not suit {published!r} pixels; {advice}"
            )
    return published
