"""A runtime's outputs, each with its name, its quantization and the role that the user gave it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from boxdecode import checks
from boxdecode.checks import Array
from boxdecode.errors import BoxDecodeError
from boxdecode.exports.options import Options
from boxdecode.planning.ports import PORT_LIMIT
from boxdecode.tensors.dtypes import checked_dtype, is_quantized
from boxdecode.tensors.quantization import Quantization, checked_quantization, dequantize

Key = int | str
IGNORE = "ignore"
ROLES = ("boxes", "scores", "objectness", "keypoints", "coefficients", "basis", IGNORE)
_ELEMENT_LIMIT = 2**30


@dataclass(frozen=True, eq=False)
class Output:
    index: int
    key: Key
    array: Array
    quantization: Quantization
    role: str | None

    @property
    def field(self) -> str:
        return output_field(self.key)

    @cached_property
    def values(self) -> Array:
        """The sample's real values, with zero for whatever is not finite."""
        numbers = dequantize(self.array, self.quantization)
        return checks.frozen(np.nan_to_num(numbers, copy=False, nan=0, posinf=0, neginf=0))

    def may_be(self, role: str) -> bool:
        return self.role in (None, role)


def output_field(key: Key) -> str:
    return f"outputs[{key!r}]"


def keyed(outputs: Any) -> dict[Key, Any]:
    if isinstance(outputs, Mapping):
        return dict(outputs)
    if hasattr(outputs, "shape"):
        return {0: outputs}
    return dict(enumerate(checks.items("outputs", outputs, "a list or a dict of arrays")))


def by_key(field: str, entries: Any, keys: Sequence[Key]) -> Mapping[Any, Any]:
    if entries is None:
        return {}
    if not isinstance(entries, Mapping):
        if list(keys) != list(range(len(keys))):
            raise checks.refusal(field, entries, "the outputs have names, so give a dict with those names")
        what = f"one entry for each of the {len(keys)} outputs"
        return dict(enumerate(checks.items(field, entries, what, len(keys))))
    if unknown := [key for key in entries if key not in keys]:
        raise checks.refusal(field, unknown, f"the outputs are {', '.join(map(repr, keys))}")
    return entries


def _is_litert(entries: Any) -> bool:
    """Whether they are what LiteRT's `get_output_details()` returns."""
    return isinstance(entries, Sequence) and all(isinstance(entry, Mapping) for entry in entries)


def _litert_entry(details: Mapping[str, Any]) -> Any:
    parameters = details.get("quantization_parameters", {})
    if len(parameters.get("scales", ())) > 0:
        return parameters["scales"], parameters["zero_points"]
    return details.get("quantization", details)


def _is_zero_pair(entry: Any) -> bool:
    """That is how LiteRT says that a tensor is not quantized."""
    return isinstance(entry, tuple | list) and [str(part) for part in entry] in (["0.0", "0"], ["0", "0"])


def _quantization(key: Key, entry: Any, array: Array) -> Quantization:
    dtype = checked_dtype(output_field(key), array.dtype)
    if isinstance(entry, Mapping):
        entry = _litert_entry(entry)
    if _is_zero_pair(entry) and not is_quantized(dtype):
        entry = None
    return checked_quantization(f"quantization[{key!r}]", entry, dtype)


def checked_roles(options: Options, keys: Sequence[Key]) -> dict[Key, str]:
    roles = by_key("roles", options.roles, keys)
    return {key: checks.choice("roles", role, ROLES) for key, role in roles.items() if role is not None}


def checked_outputs(arrays: Mapping[Key, Array | None], options: Options) -> list[Output]:
    """The outputs that are not to be ignored."""
    keys, entries = list(arrays), options.quantization
    if not 0 < len(keys) <= PORT_LIMIT:
        raise BoxDecodeError("outputs", f"got {len(keys)} tensors; give 1 to {PORT_LIMIT}")
    if _is_litert(entries) and isinstance(keys[0], str):
        entries = {entry.get("name"): entry for entry in entries}
    quantizations, roles = by_key("quantization", entries, keys), checked_roles(options, keys)
    outputs = []
    for index, (key, array) in enumerate(arrays.items()):
        if array is None:
            continue
        if not 0 < array.size <= _ELEMENT_LIMIT:
            raise checks.refusal(output_field(key), array.shape, f"give 1 to {_ELEMENT_LIMIT:,} elements")
        quantization = _quantization(key, quantizations.get(key), array)
        outputs.append(Output(index, key, array, quantization, roles.get(key)))
    if not outputs:
        raise BoxDecodeError("roles", "every output is to be ignored; leave some to decode")
    return outputs
