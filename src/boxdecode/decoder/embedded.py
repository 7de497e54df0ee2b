"""A description, applied to the model that it is of. A quantizer may have been over that model since."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from boxdecode import checks
from boxdecode.decoder.decoder import Decoder
from boxdecode.decoder.described import described_decoder
from boxdecode.decoder.holdings import output_roles
from boxdecode.enums import ScoreActivation
from boxdecode.errors import BoxDecodeError
from boxdecode.exports.declared_outputs import RuntimePorts
from boxdecode.options import Key, checked_options
from boxdecode.sources.descriptions import Description, parsed_description
from boxdecode.sources.model_files import ModelFile

# ONNX Runtime's quantizer calls a tensor's codes so. They become outputs once the last nodes are taken off.
_ENDINGS = ("", "_QuantizeLinear_Output", "_quantized")
_STALE = "if the model was changed, cut or describe it again"


def _name_in(model: ModelFile, key: Key) -> str | None:
    if isinstance(key, int):
        return model.output_names[key] if 0 <= key < len(model.output_names) else None
    return next((key + ending for ending in _ENDINGS if key + ending in model.output_names), None)


def _as_the_model_has_them(ports: RuntimePorts, model: ModelFile) -> RuntimePorts:
    """With the model's names and in its order, so that its list of outputs is read rightly too."""
    names = [_name_in(model, output.key) for output in ports.outputs]
    if sorted(map(str, names)) != sorted(model.output_names):
        reason = f"it describes the outputs {[output.key for output in ports.outputs]}"
        raise BoxDecodeError("decoder", f"{reason}, but the model has {model.output_names}")
    outputs = [replace(ports.outputs[names.index(name)], key=name) for name in model.output_names]
    places = [model.output_names.index(str(name)) for name in names]
    excerpts = [excerpt and replace(excerpt, output=places[excerpt.output]) for excerpt in ports.excerpts]
    return replace(ports, outputs=outputs, excerpts=excerpts, takes_lists=True)


def _check_fit(model: ModelFile, decoder: Decoder) -> None:
    """A toolchain may have changed the outputs, and kept their names and the description."""
    size = decoder.plan.params.model_input_size
    outputs = model.sample_outputs(size)
    try:
        decoder(outputs, image_size=size)
    except BoxDecodeError as error:
        raise BoxDecodeError("decoder", f"it does not fit the model ({error}); {_STALE}") from None
    if decoder.plan.params.score_activation == ScoreActivation.SIGMOID:
        scores = [outputs[key] for key, roles in output_roles(decoder).items() if "scores" in roles]
        # As logits, these would be objects everywhere in a black frame.
        if scores and all(
            one.dtype.kind == "f" and one.size and 0 <= one.min() <= one.max() <= 1 for one in scores
        ):
            reason = "it takes the scores as logits, but the model's are all from 0 to 1"
            raise BoxDecodeError("decoder", f"{reason}; {_STALE}")


def model_decoder(model: ModelFile, description: Description, options: Mapping[str, Any]) -> Decoder:
    """The outputs' dtypes and scales are the model's, and all else is the description's."""
    if not isinstance(description.ports, RuntimePorts):
        raise BoxDecodeError("decoder", "it describes a device's buffers; give one of a model's outputs")
    ports = _as_the_model_has_them(description.ports, model)
    scales = model.output_quantization(model.by_name("quantization", checked_options(options).quantization))
    decoder = described_decoder(
        replace(description, ports=ports), model.output_dtypes, {**options, "quantization": scales or None}
    )
    if model.fixed_size not in (None, decoder.model_size):
        raise checks.refusal("model_size", decoder.model_size, f"the model's input is {model.fixed_size}")
    _check_fit(model, decoder)
    return decoder


def embedded_decoder(model: ModelFile, options: Mapping[str, Any]) -> Decoder:
    """By the description in the model's metadata."""
    return model_decoder(model, parsed_description("the model's description", model.description), options)
