"""Raw device buffers, and the TOML file that describes them."""

import tomllib
from collections.abc import Mapping, Sequence
from dataclasses import MISSING, fields
from pathlib import Path
from typing import Any

from boxdecode import checks, wire
from boxdecode.checks import Array
from boxdecode.cli.files import read_bytes, read_text
from boxdecode.errors import BoxDecodeError
from boxdecode.params import Head, Params, Task
from boxdecode.plan import Plan, check_inference
from boxdecode.tensors.packing import as_bytes
from boxdecode.tensors.spec import MlaCBlocked, TensorSpec
from boxdecode.transform import Transform

_LAYOUT_KEYS = {"dense": (), "strided": ("strides",), "mla_c_blocked": ("tile",)}
_FLAG_FIELDS = {
    "confidence": "detection_threshold",
    "iou": "nms_iou_threshold",
    "model_size": "model_input_size",
}


def _table(name: str, value: Any, required: Sequence[str], optional: Sequence[str]) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise checks.refusal(name, value, "give a TOML table")
    for key in required:
        if key not in value:
            raise BoxDecodeError(name, f"it has no {key}; add it")
    for key in value:
        if key not in (*required, *optional):
            raise checks.refusal(name, key, f"the keys are {', '.join((*required, *optional))}")
    return dict(value)


def _keys(record: type) -> tuple[list[str], list[str]]:
    """A dataclass's required and optional fields."""
    required = [
        field.name
        for field in fields(record)
        if field.default is MISSING and field.default_factory is MISSING
    ]
    return required, [field.name for field in fields(record) if field.name not in (*required, "quantization")]


def _input(name: str, value: Any) -> dict[str, Any]:
    own: tuple[str, ...] = ()
    if isinstance(value, dict) and "layout" in value:
        own = _LAYOUT_KEYS[checks.choice(f"{name}.layout", value["layout"], _LAYOUT_KEYS)]
    is_quantized = isinstance(value, dict) and ("scale" in value or "zero_point" in value)
    return _table(
        name, value, ("shape", "dtype", "layout", *own, *("scale", "zero_point") * is_quantized), ("offset",)
    )


def read_layout(path: Path, flags: Mapping[str, Any]) -> tuple[Plan, list[int] | None]:
    """The plan, and the ports' offsets if the file gives them. Flags take precedence over the file."""
    try:
        document = tomllib.loads(read_text(path))
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise BoxDecodeError(str(path), f"it is not valid TOML: {error}") from None
    required, optional = _keys(Params)
    for flag, value in flags.items():
        if _FLAG_FIELDS.get(flag, flag) not in (*required, *optional):
            raise BoxDecodeError(
                f"--{flag.replace('_', '-')}", "with --layout, the TOML file says this; leave it out"
            )
        document[_FLAG_FIELDS.get(flag, flag)] = value
    settings = _table(str(path), document, [*required, "inputs"], optional)
    ports = [
        _input(f"inputs[{n}]", port)
        for n, port in enumerate(checks.items("inputs", settings.pop("inputs"), "[[inputs]] tables"))
    ]
    heads = checks.items("heads", settings["heads"], "[[heads]] tables")
    settings["heads"] = [Head(**_table(f"heads[{n}]", head, *_keys(Head))) for n, head in enumerate(heads)]
    if "transform" in settings:
        settings["transform"] = Transform(
            **_table("transform", settings["transform"], ("image_size",), ("scale", "offset"))
        )
    if settings.get("nms_iou_threshold") == "none":
        settings["nms_iou_threshold"] = None
    quantization = {n: (port["scale"], port["zero_point"]) for n, port in enumerate(ports) if "scale" in port}
    specs = [
        TensorSpec(
            port["shape"],
            port["dtype"],
            port.get("strides"),
            MlaCBlocked(port["tile"]) if "tile" in port else None,
        )
        for port in ports
    ]
    offsets = [port["offset"] for port in ports if "offset" in port]
    return check_inference(specs, None, Params(quantization=quantization, **settings)), offsets or None


def read_buffers(paths: Sequence[Path], plan: Plan, offsets: Sequence[int] | None) -> tuple[Array, ...]:
    """From one file with all the ports, or from one file for each."""
    if len(paths) != 1 and (len(paths) != len(plan.ports) or offsets):
        raise BoxDecodeError(
            "FILES",
            f"got {len(paths)}; give one, or without offsets one for each of {len(plan.ports)} inputs",
        )
    if len(paths) == 1:
        return plan.split(read_bytes(paths[0], checks.BYTE_LIMIT), offsets)
    buffers = tuple(as_bytes(str(path), read_bytes(path, checks.BYTE_LIMIT // len(paths))) for path in paths)
    for path, buffer, port, size in zip(paths, buffers, plan.ports, plan.padded_sizes, strict=True):
        if buffer.size not in (port.layout.nbytes, size):
            raise BoxDecodeError(str(path), f"got {buffer.size:,} bytes, but {port.field} takes {size:,}")
    return buffers


def payload(plan: Plan, outputs: Sequence[Array]) -> bytes:
    params = plan.params
    if plan.recipe.level_areas is not None:
        return wire.encode_rcnn(outputs, params.rcnn_per_level_topk or params.max_detections)
    encoders = {
        Task.DETECTION: wire.encode_boxes,
        Task.POSE: wire.encode_pose,
        Task.SEGMENTATION: wire.encode_masks,
    }
    return encoders[Task(params.task)](outputs)
