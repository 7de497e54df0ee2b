"""How a model is fed, at what size and with which values, and what decodes its outputs."""

from typing import Any

import numpy as np

from boxdecode import checks
from boxdecode.decoder.decoder import Decoder
from boxdecode.errors import BoxDecodeError
from boxdecode.images.levels import SAY_PIXELS, checked_levels
from boxdecode.sources.model_files import ModelFile


def fed_options(model: ModelFile, options: dict[str, Any]) -> dict[str, Any]:
    """The decoder's options, with the size that the model will be fed at."""
    size = options.get("model_size")
    if size is None and (size := model.fixed_size or model.metadata.export_size) is None:
        raise BoxDecodeError("model_size", "the model's input size is dynamic; give one, such as 640 by 640")
    # A model that scales its boxes by a size is fed its own.
    return options | {"model_size": size} | ({"image_pixels": False} if model.takes_size else {})


def _ready_decoder(model: ModelFile, decoder: Decoder, options: dict[str, Any]) -> Decoder:
    from boxdecode.decoder.described import BufferDecoder

    for name, value in options.items():
        if value is not None or name == "iou":
            raise BoxDecodeError(name, "a Decoder's options are fixed; give it this when you build it")
    if isinstance(decoder, BufferDecoder):
        raise BoxDecodeError("decoder", "it reads a device's buffers; give one of a model's outputs")
    if model.fixed_size not in (None, size := decoder.plan.params.model_input_size):
        raise BoxDecodeError("decoder", f"it is for a model_size of {size}, not {model.fixed_size}")
    return decoder


def decoder_of(model: ModelFile, given: Any, options: dict[str, Any]) -> Decoder:
    """`given` is a `Decoder`, the path of a saved one, or None for what the model shows."""
    if given is None:
        return Decoder.from_onnx(model, **(options if model.description else fed_options(model, options)))
    if isinstance(given, Decoder):
        decoder = _ready_decoder(model, given, options)
    else:
        from boxdecode.decoder.embedded import model_decoder
        from boxdecode.sources.descriptions import read_description

        decoder = model_decoder(model, read_description(checks.path("decoder", given)), options)
    if model.takes_size and decoder._first_case().pool.setup.is_in_image_pixels:
        reason = "it takes boxes in the image's pixels, but the model is fed its own size here"
        raise BoxDecodeError("decoder", f"{reason}; give one with image_pixels=False")
    return decoder


def usual_pixels(model: ModelFile, published: Any, quantization: Any) -> Any:
    """What to feed when the user does not say. `published` is the decoder's convention, if it has one."""
    if model.dtype == np.uint8 and quantization is None:
        if model.may_hide_quantization:
            reason = "this uint8 input may be quantized, and its scale cannot be read"
            raise BoxDecodeError("input_quantization", f"{reason}; give it, or for plain bytes pixels='raw'")
        return "bgr" if published and "bgr" in published else "raw"
    if published is None:
        raise BoxDecodeError("pixels", SAY_PIXELS)
    if quantization is not None:
        checked_levels(published, model.dtype, quantization, model.channels).check_suited(published)
    return published
