"""The rules for input ports that every profile shares."""

from typing import Any

from boxdecode import checks
from boxdecode.enums import Profile
from boxdecode.errors import BoxDecodeError
from boxdecode.families.recipe import refuse_on_device
from boxdecode.params import Head, Params
from boxdecode.tensors.dtypes import BOX_DTYPES, DEVICE_DTYPES, DTYPES, ID_DTYPES
from boxdecode.tensors.port import Port
from boxdecode.tensors.quantization import checked_quantization
from boxdecode.tensors.spec import TensorSpec, checked_spec

PORT_LIMIT = 1024
_DEVICE_AXIS = 32767


def _check_device_bounds(field: str, spec: TensorSpec, params: Params) -> None:
    if spec.dtype.name not in DEVICE_DTYPES:
        reason = f"got {spec.dtype}; the device takes int8, bfloat16 and float32"
        refuse_on_device(params, f"{field}.dtype", reason)
    if max(spec.shape) > _DEVICE_AXIS:
        reason = f"got {spec.shape}; the device takes axes of up to {_DEVICE_AXIS}"
        refuse_on_device(params, f"{field}.shape", reason)


def _ports_of_one_role(params: Params, name: str) -> list[int | None]:
    """Those that this field of a head names, and no other does."""
    heads = [vars(head) for head in params.heads if isinstance(head, Head)]
    return [head[name] for head in heads if list(head.values()).count(head[name]) == 1]


def id_ports(params: Params) -> list[int | None]:
    """Those that hold class ids and nothing else."""
    return _ports_of_one_role(params, "extra_input") if params.profile == Profile.SELECTED_V1 else []


def checked_ports(inputs: Any, params: Params) -> tuple[tuple[TensorSpec, ...], tuple[Port, ...]]:
    given = checks.items("inputs", inputs, "a list of TensorSpec")
    if not 0 < len(given) <= PORT_LIMIT:
        raise BoxDecodeError("inputs", f"got {len(given)} tensors; give 1 to {PORT_LIMIT}")
    for index in params.quantization:
        checks.whole("quantization", index, 0, len(given) - 1)
    specs, ports, for_ids = [], [], id_ports(params)
    for_boxes = _ports_of_one_role(params, "boxes_input") + _ports_of_one_role(params, "sizes_input")
    for index, raw_spec in enumerate(given):
        field, entry = f"inputs[{index}]", params.quantization.get(index)
        dtypes = DTYPES + ID_DTYPES if index in for_ids else BOX_DTYPES if index in for_boxes else DTYPES
        spec, layout = checked_spec(field, raw_spec, dtypes)
        _check_device_bounds(field, spec, params)
        quantization = checked_quantization(
            f"quantization[{index}]", entry, spec.dtype, holds_boxes=index in for_boxes
        )
        specs.append(spec)
        ports.append(Port(index, spec.dtype, layout, quantization))
    return tuple(specs), tuple(ports)
