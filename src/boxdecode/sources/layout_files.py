"""Raw device buffers: the tables that describe their ports, and the files that hold them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from boxdecode import checks
from boxdecode.checks import Array
from boxdecode.errors import BoxDecodeError
from boxdecode.planning.plan import Plan
from boxdecode.sources.files import read_bytes
from boxdecode.sources.toml_tables import table
from boxdecode.tensors.layouts import Strided, dense_strides
from boxdecode.tensors.packing import as_bytes, unpack
from boxdecode.tensors.quantization import UNQUANTIZED, Quantization
from boxdecode.tensors.spec import MlaCBlocked, MlaUnblocked, TensorSpec

_TILINGS: dict[str, Any] = {"mla_c_blocked": MlaCBlocked, "mla_unblocked": MlaUnblocked}
_LAYOUT_KEYS = {"dense": (), "strided": ("strides",), **dict.fromkeys(_TILINGS, ("tile",))}


@dataclass(frozen=True)
class DevicePorts:
    """A plan's inputs, as bytes from a device."""

    specs: Sequence[TensorSpec]
    offsets: Sequence[int] | None = None  # in one buffer; None if they lie back to back


def quantization_keys(value: Any) -> list[str]:
    """A table that has either needs both."""
    keys = ["scale", "zero_point"]
    return keys if isinstance(value, dict) and value.keys() & keys else []


def quantization_table(quantization: Quantization) -> dict[str, Any]:
    if quantization is UNQUANTIZED:
        return {}
    return {"scale": np.float32(quantization.scale), "zero_point": quantization.zero_point}


def _input(name: str, value: Any) -> dict[str, Any]:
    required = ["shape", "dtype", "layout"]
    if isinstance(value, dict) and "layout" in value:
        required += _LAYOUT_KEYS[checks.choice(f"{name}.layout", value["layout"], _LAYOUT_KEYS)]
    return table(name, value, required + quantization_keys(value), ["offset"])


def _spec(port: Mapping[str, Any]) -> TensorSpec:
    layout = _TILINGS[port["layout"]](port["tile"]) if "tile" in port else None
    return TensorSpec(port["shape"], port["dtype"], port.get("strides"), layout)


def device_ports(tables: Sequence[Any]) -> tuple[DevicePorts, dict[int, Any]]:
    """With their quantization."""
    ports = [_input(f"inputs[{n}]", value) for n, value in enumerate(tables)]
    quantization = {n: (port["scale"], port["zero_point"]) for n, port in enumerate(ports) if "scale" in port}
    offsets = [port["offset"] for port in ports if "offset" in port] or None
    return DevicePorts(list(map(_spec, ports)), offsets), quantization


def _storage_table(spec: TensorSpec) -> dict[str, Any]:
    if spec.layout:
        name = next(name for name, kind in _TILINGS.items() if isinstance(spec.layout, kind))
        return {"layout": name, "tile": spec.layout.tile}
    is_dense = spec.strides == dense_strides(spec.shape, spec.dtype.itemsize)
    return {"layout": "dense"} if is_dense else {"layout": "strided", "strides": spec.strides}


def port_tables(plan: Plan, offsets: Sequence[int] | None) -> list[dict[str, Any]]:
    """What `device_ports` reads."""
    return [
        {"shape": spec.shape, "dtype": spec.dtype.name, **_storage_table(spec)}
        | quantization_table(port.quantization)
        | {"offset": offsets[port.index] if offsets else None}
        for spec, port in zip(plan.inputs, plan.ports, strict=True)
    ]


def check_port_sizes(names: Sequence[str], buffers: Sequence[Array], plan: Plan) -> None:
    """A buffer of its own holds a port, with or without the padding after its last pixel."""
    for name, buffer, port, size in zip(names, buffers, plan.ports, plan.padded_sizes, strict=True):
        if buffer.size not in (port.layout.nbytes, size):
            raise BoxDecodeError(name, f"got {buffer.size:,} bytes, but {port.field} takes {size:,}")


def port_array(plan: Plan, index: int, buffer: Array) -> Array:
    """One port's bytes as H, W, C elements, to be looked at."""
    spec, layout = plan.inputs[index], plan.ports[index].layout
    if isinstance(layout, Strided):
        return np.ndarray(layout.shape, spec.dtype, buffer, layout.origin, layout.strides)
    return unpack(buffer, spec)


def read_buffers(paths: Sequence[Path]) -> list[Array]:
    return [as_bytes(str(path), read_bytes(path, checks.BYTE_LIMIT // len(paths))) for path in paths]
