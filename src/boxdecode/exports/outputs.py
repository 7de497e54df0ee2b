"""A runtime's outputs, each with its name, its quantization and the role that the user gave it."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from boxdecode import checks
from boxdecode.checks import Array
from boxdecode.errors import BoxDecodeError
from boxdecode.options import Key, Options, named_by_key
from boxdecode.planning.inputs import PORT_LIMIT
from boxdecode.records import record
from boxdecode.samples import distinct, median
from boxdecode.tasks import TASK_ROLES
from boxdecode.tensors.dtypes import DTYPES, ID_DTYPES, checked_dtype
from boxdecode.tensors.quantization import UNQUANTIZED, Quantization, checked_quantization, dequantize

IGNORE = "ignore"
ROLES = ("boxes", "scores", "objectness", "class_ids", "count", *TASK_ROLES, "basis", IGNORE)
_ELEMENT_LIMIT = 2**30
_MOST_VALUES = 2**24  # of one tensor that are looked at


@record
class Output:
    """One tensor of a frame."""

    index: int
    key: Key
    array: Array
    quantization: Quantization = UNQUANTIZED  # Integers that have none can only be class ids or a count.
    role: str | None = None

    @property
    def field(self) -> str:
        return output_field(self.key)

    @property
    def is_whole(self) -> bool:
        """Whether it holds plain integers, and no quantized values."""
        return self.array.dtype.kind in "iu" and self.quantization is UNQUANTIZED

    def real_values(self, view: Array) -> Array:
        """Of some of its elements, with zero for whatever is not finite. A huge view is thinned out."""
        while view.size > _MOST_VALUES:
            view = view[(slice(None),) * int(np.argmax(view.shape)) + (slice(None, None, 2),)]
        numbers = dequantize(view, self.quantization)
        numbers[~np.isfinite(numbers)] = 0
        return numbers

    @cached_property
    def is_constant(self) -> bool:
        values = self.array if self.array.dtype.kind in "iu" else self.real_values(self.array)
        return bool(not values.size or values.min() == values.max())

    @cached_property
    def lattice_step(self) -> float:
        """The scale of the 8-bit tensor that these floats came from, or 0 if they show none."""
        values = self.real_values(self.array)
        used = values[values != 0]
        codes = distinct(np.append(used[:: len(used) // 2**14 + 1], np.float32(0)))
        if len(used) < 100 or not 8 <= len(codes) <= 256:
            return 0
        gaps = np.diff(codes)
        step = float(median(gaps[gaps < 1.5 * gaps.min()]))  # FP16 has rounded them again.
        # Whole numbers lie on a lattice of their own.
        return step if step != 1 and np.ptp(codes) < 260 * step else 0

    def may_be(self, *roles: str) -> bool:
        return self.role is None or self.role in roles


def output_field(key: Key) -> str:
    return f"outputs[{key!r}]"


def keyed(outputs: Any) -> dict[Key, Any]:
    if hasattr(outputs, "shape"):
        return {0: outputs}
    if isinstance(outputs, Mapping):
        tensors = named_by_key(outputs)
    else:
        tensors = dict(enumerate(checks.items("outputs", outputs, "a list or a dict of arrays")))
    # Hailo wraps its list of classes in a dict of outputs, and that in a list of frames.
    if len(tensors) == 1 and isinstance(only := next(iter(tensors.values())), list):
        is_nested = only and (isinstance(only[0], list) or getattr(only[0], "shape", ())[1:] == (5,))
        return keyed(only) if is_nested else tensors
    return tensors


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
    dtype = checked_dtype(output_field(key), array.dtype, (*DTYPES, *ID_DTYPES, "float64"))
    if isinstance(entry, Mapping):
        entry = _litert_entry(entry)
    if entry is None or _is_zero_pair(entry):
        return UNQUANTIZED
    return checked_quantization(f"quantization[{key!r}]", entry, dtype)


def checked_roles(options: Options, keys: Sequence[Key]) -> dict[Key, str]:
    roles = by_key("roles", options.roles, keys)
    return {key: checks.choice("roles", role, ROLES) for key, role in roles.items() if role is not None}


def checked_outputs(arrays: Mapping[Key, Array | None], options: Options) -> list[Output | None]:
    """With None for those that are to be ignored."""
    keys, entries = list(arrays), options.quantization
    if not 0 < len(keys) <= PORT_LIMIT:
        raise BoxDecodeError("outputs", f"got {len(keys)} tensors; give 1 to {PORT_LIMIT}")
    if _is_litert(entries) and isinstance(keys[0], str):
        entries = {entry.get("name"): entry for entry in entries}
    quantizations, roles = by_key("quantization", entries, keys), checked_roles(options, keys)
    outputs: list[Output | None] = [None] * len(keys)
    for index, (key, array) in enumerate(arrays.items()):
        if array is None:
            continue
        if array.size > _ELEMENT_LIMIT:
            raise checks.refusal(output_field(key), array.shape, f"give up to {_ELEMENT_LIMIT:,} elements")
        quantization = _quantization(key, quantizations.get(key), array)
        outputs[index] = Output(index, key, array, quantization, roles.get(key))
    if not any(outputs):
        raise BoxDecodeError("roles", "every output is to be ignored; leave some to decode")
    return outputs
