"""SiMa.ai's files: the ports in a compiler's `*_mpk.json`, or in an older `boxdecode_*.json` config."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from boxdecode import checks
from boxdecode.checks import Size
from boxdecode.errors import BoxDecodeError
from boxdecode.planning.inputs import PORT_LIMIT
from boxdecode.sources.files import text_of
from boxdecode.tensors.dtypes import BOX_DTYPES, checked_dtype
from boxdecode.tensors.layouts import dense_strides
from boxdecode.tensors.spec import MlaCBlocked, MlaUnblocked, TensorSpec, checked_spec, padded_size

_DTYPES = {"bf16": "bfloat16", "fp16": "float16", "fp32": "float32"}
_DEQUANTIZE, _CAST = "dequantization_transform", "cast_transform"
_UNTILE, _SLICE, _UNPACK = "detessellation_transform", "slice_transform", "unpack_transform"
# A config's settings, and the fields of `Params` that they set
_SETTINGS = {"topk": "max_detections"} | {
    name: name for name in ("num_classes", "detection_threshold", "nms_iou_threshold")
}


@dataclass(frozen=True)
class ManifestPort:
    """One tensor that the accelerator writes."""

    name: str | None
    spec: TensorSpec
    quantization: tuple[float, int] | None


@dataclass(frozen=True)
class Manifest:
    """What a file states. Its ports are in the accelerator's order, and lie back to back."""

    ports: Sequence[ManifestPort]
    model_size: Size | None
    decode_type: str | None = None
    settings: Mapping[str, Any] = field(default_factory=dict)  # by field of `Params`
    names: Any = None


def _port(name: str | None, where: str, spec: TensorSpec, pair: Sequence[Any] | None) -> ManifestPort:
    """The vendor stores the reciprocal of a scale."""
    spec, _ = checked_spec(where, spec, BOX_DTYPES)
    if pair is None or spec.dtype.kind not in "iu":
        return ManifestPort(name, spec, None)
    reciprocal, zero_point = pair
    return ManifestPort(
        name, spec, (1 / checks.number(f"{where}.scale", reciprocal, 1e-30, 1e30), zero_point)
    )


def _dtype(where: str, name: str) -> Any:
    return checked_dtype(where, _DTYPES.get(name.lower(), name.lower()), BOX_DTYPES)


def _check_bytes(where: str, stated: Any, needed: int) -> None:
    if stated != needed:
        raise BoxDecodeError(where, f"the file states {stated} bytes, but such storage takes {needed}")


def _config(document: Mapping[str, Any]) -> Manifest:
    sides = [f"{kind}_{side}" for kind in ("input", "slice") for side in ("height", "width", "depth")]
    lists = [document[key] for key in (*sides, "data_type", "dq_scale", "dq_zp")]
    count = checks.whole("num_in_tensor", document.get("num_in_tensor", len(lists[0])), 1, PORT_LIMIT)
    if any(len(values) != count for values in lists):
        raise BoxDecodeError("num_in_tensor", f"got {count}, but not every list of the ports has that many")
    if document.get("batch_size", 1) != 1:
        raise checks.refusal("batch_size", document["batch_size"], "only the buffer of one frame can be read")
    ports = []
    for index, row in enumerate(zip(*lists, strict=True)):
        where = f"ports[{index}]"
        spec = TensorSpec(row[:3], _dtype(where, row[6]), layout=MlaCBlocked(row[3:6]))
        ports.append(_port(None, where, spec, row[7:]))
    if "buffers" in document:
        needed = sum(padded_size(port.spec) for port in ports)
        _check_bytes("buffers", document["buffers"]["input"][0]["size"], needed)
    settings = {name: document[key] for key, name in _SETTINGS.items() if key in document}
    if "original_width" in document:
        settings["original_image_size"] = document["original_width"], document["original_height"]
    size = checks.size("model_size", (document["model_width"], document["model_height"]))
    return Manifest(ports, size, document.get("decode_type"), settings, document.get("labels") or None)


def _kind(stage: Mapping[str, Any]) -> Any:
    return "MLA" if stage["processor"] == "MLA" else stage["config_params"]["kernel"]


def _way_back(node: str, makers: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    """Each node from a port to the accelerator, with the stage that makes it."""
    met = set()
    while True:
        stage = makers[node]
        if (kind := _kind(stage)) in met or kind not in ("MLA", _DEQUANTIZE, _CAST, _UNTILE, _SLICE, _UNPACK):
            raise BoxDecodeError(node, f"a stage of {kind!r} is not one that boxdecode can read past here")
        yield node, stage
        if kind == "MLA":
            return
        met.add(kind)
        node = stage["input_nodes"][0]["name"]


def _tiled_spec(where: str, untile: Mapping[str, Any]) -> TensorSpec:
    if not untile["align_c16"]:
        raise BoxDecodeError(where, "its tiles are not padded to 16 channels; compile with align_c16")
    layout = (MlaCBlocked if untile["cblock"] else MlaUnblocked)(untile["slice_shape"])
    return TensorSpec(untile["frame_shape"], _dtype(where, untile["frame_type"]), layout=layout)


def _stored_spec(where: str, stages: Mapping[str, Any]) -> TensorSpec:
    """`stages` are the settings of those that the port goes through, by kind."""
    if _UNTILE in stages:
        if _SLICE in stages:
            raise BoxDecodeError(where, "it is both tiled and sliced, which boxdecode cannot read")
        return _tiled_spec(where, stages[_UNTILE])
    converter = stages.get(_DEQUANTIZE) or stages.get(_CAST)
    if not converter:
        raise BoxDecodeError(where, "no stage gives its dtype; describe the ports in a decoder's file")
    dtype = _dtype(where, converter["input_data_type" if _DEQUANTIZE in stages else "in_dtype"])
    if not (cut := stages.get(_SLICE)):
        return TensorSpec(converter["input_shapes"][0], dtype)
    if any(cut["begin"]):
        raise checks.refusal(where, cut["begin"], "only a slice that begins at 0 can be read")
    padded = [checks.whole(where, length, 1, checks.SIDE_LIMIT) for length in cut["input_shape"]]
    return TensorSpec(cut["output_shape"], dtype, dense_strides(tuple(padded), dtype.itemsize))


def _followed(name: str, makers: Mapping[str, Any]) -> tuple[tuple[int, ...], ManifestPort, Any]:
    """A port, after its place among the accelerator's outputs; and that accelerator's stage."""
    way = list(_way_back(name, makers))
    stages = {_kind(stage): stage["config_params"].get("params") for _, stage in way}
    pairs = (
        {tuple(pair) for pair in stages[_DEQUANTIZE]["channel_params"]} if _DEQUANTIZE in stages else {None}
    )
    if len(pairs) != 1:
        raise BoxDecodeError(name, "it has a scale for each channel; a port takes one")
    port = _port(name.rpartition("/")[2], name, _stored_spec(name, stages), pairs.pop())
    sources = [(node, stage["output_nodes"]) for node, stage in way if _kind(stage) in ("MLA", _UNPACK)]
    place = [[one["name"] for one in nodes].index(node) for node, nodes in sources]
    _check_bytes(name, sources[0][1][place[0]]["size"], padded_size(port.spec))
    return tuple(place[::-1]), port, way[-1][1]


def _compiled(stages: Sequence[Any]) -> Manifest:
    makers = {node["name"]: stage for stage in stages for node in stage["output_nodes"]}
    if _kind(last := stages[-1]) != "pass_through" or not 0 < len(last["input_nodes"]) <= PORT_LIMIT:
        raise BoxDecodeError("plugins", "the last stage is no pass_through, which lists a detector's ports")
    found = sorted((_followed(node["name"], makers) for node in last["input_nodes"]), key=lambda one: one[0])
    places, ports, accelerators = zip(*found, strict=True)
    if len(set(places)) < len(places) or any(stage is not accelerators[0] for stage in accelerators):
        raise BoxDecodeError("plugins", "the ports are not distinct outputs of one accelerator stage")
    total = sum(node["size"] for node in accelerators[0]["output_nodes"])
    _check_bytes(accelerators[0]["name"], total, sum(padded_size(port.spec) for port in ports))
    shape = stages[0]["config_params"].get("params", {}).get("input_shapes", [()])[0]
    is_an_image = len(shape) == 4 and shape[3] <= 4
    return Manifest(ports, checks.size("model_size", shape[2:0:-1]) if is_an_image else None)


def read_manifest(path: Any) -> Manifest:
    text = text_of(path)
    try:
        document = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise BoxDecodeError(str(path), f"it is not valid JSON: {str(error)[:200]}") from None
    try:
        return _compiled(document["plugins"]) if "plugins" in document else _config(document)
    except BoxDecodeError:
        raise
    except (LookupError, TypeError, ValueError, AttributeError) as error:  # Any entry may be of any shape.
        fault = f"it has no {error}" if isinstance(error, KeyError) else f"an entry is malformed ({error})"
        raise BoxDecodeError(str(path), f"{fault}; give a whole *_mpk.json or boxdecode_*.json") from None
