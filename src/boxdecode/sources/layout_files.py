"""Raw device buffers, and the TOML file that describes them."""

import tomllib
from collections.abc import Mapping, Sequence
from dataclasses import MISSING, fields
from pathlib import Path
from typing import Any

from boxdecode import checks
from boxdecode.checks import Array
from boxdecode.errors import BoxDecodeError
from boxdecode.params import TWINS, Head, Params
from boxdecode.planning.plan import Plan, check_inference
from boxdecode.sources.files import read_bytes, read_text
from boxdecode.tensors.packing import as_bytes
from boxdecode.tensors.spec import MlaCBlocked, TensorSpec
from boxdecode.transform import Transform

_LAYOUT_KEYS = {"dense": (), "strided": ("strides",), "mla_c_blocked": ("tile",)}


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
    """A dataclass's required and optional fields. Quantization goes with the inputs instead."""
    required, optional = [], []
    for field in fields(record):
        if field.default is MISSING and field.default_factory is MISSING:
            required.append(field.name)
        elif field.name != "quantization":
            optional.append(field.name)
    return required, optional


def _input(name: str, value: Any) -> dict[str, Any]:
    required = ["shape", "dtype", "layout"]
    given = value if isinstance(value, dict) else {}
    if "layout" in given:
        required += _LAYOUT_KEYS[checks.choice(f"{name}.layout", given["layout"], _LAYOUT_KEYS)]
    if "scale" in given or "zero_point" in given:
        required += ["scale", "zero_point"]
    return _table(name, value, required, ["offset"])


def _spec(port: Mapping[str, Any]) -> TensorSpec:
    layout = MlaCBlocked(port["tile"]) if "tile" in port else None
    return TensorSpec(port["shape"], port["dtype"], port.get("strides"), layout)


def _read_settings(path: Path, options: Mapping[str, Any]) -> dict[str, Any]:
    try:
        document = tomllib.loads(read_text(path))
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise BoxDecodeError(str(path), f"it is not valid TOML: {error}") from None
    required, optional = _keys(Params)
    for name, value in options.items():
        if TWINS.get(name) not in (*required, *optional):
            flag = f"--{name.replace('_', '-')}"
            raise BoxDecodeError(flag, "with --layout, the TOML file says this; leave it out")
        document[TWINS[name]] = value
    return _table(str(path), document, [*required, "inputs"], optional)


def _params(settings: dict[str, Any], ports: Sequence[Mapping[str, Any]]) -> Params:
    heads = checks.items("heads", settings["heads"], "[[heads]] tables")
    settings["heads"] = [Head(**_table(f"heads[{n}]", head, *_keys(Head))) for n, head in enumerate(heads)]
    if "transform" in settings:
        arguments = _table("transform", settings["transform"], ["image_size"], ["scale", "offset"])
        settings["transform"] = Transform(**arguments)
    if settings.get("nms_iou_threshold") == "none":
        settings["nms_iou_threshold"] = None
    quantization = {n: (port["scale"], port["zero_point"]) for n, port in enumerate(ports) if "scale" in port}
    return Params(quantization=quantization, **settings)


def read_layout(path: Path, options: Mapping[str, Any]) -> tuple[Plan, list[int] | None]:
    """The plan, and the ports' offsets if the file gives them. Options take precedence over the file."""
    settings = _read_settings(path, options)
    tables = checks.items("inputs", settings.pop("inputs"), "[[inputs]] tables")
    ports = [_input(f"inputs[{n}]", table) for n, table in enumerate(tables)]
    plan = check_inference([_spec(port) for port in ports], None, _params(settings, ports))
    return plan, [port["offset"] for port in ports if "offset" in port] or None


def read_buffers(paths: Sequence[Path], plan: Plan, offsets: Sequence[int] | None) -> tuple[Array, ...]:
    """From one file with all the ports, or from one file for each."""
    if len(paths) == 1:
        return plan.split(read_bytes(paths[0], checks.BYTE_LIMIT), offsets)
    if len(paths) != len(plan.ports) or offsets:
        rule = f"give one, or without offsets one for each of {len(plan.ports)} inputs"
        raise checks.refusal("FILES", len(paths), rule)
    buffers = tuple(as_bytes(str(path), read_bytes(path, checks.BYTE_LIMIT // len(paths))) for path in paths)
    for path, buffer, port, size in zip(paths, buffers, plan.ports, plan.padded_sizes, strict=True):
        if buffer.size not in (port.layout.nbytes, size):
            raise BoxDecodeError(str(path), f"got {buffer.size:,} bytes, but {port.field} takes {size:,}")
    return buffers
