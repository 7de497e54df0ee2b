"""A description says all that a decoder has to know. A saved decoder and a layout file each hold one."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from math import prod
from typing import Any

from boxdecode import checks
from boxdecode.conventions import checked_pixels
from boxdecode.enums import Mode
from boxdecode.errors import BoxDecodeError
from boxdecode.exports.declared_outputs import VARYING, Declared, RuntimePorts
from boxdecode.exports.excerpts import Excerpt
from boxdecode.exports.forms.form import Export
from boxdecode.options import OPTIONS, id_or_name
from boxdecode.params import Head, Params
from boxdecode.planning.inputs import PORT_LIMIT
from boxdecode.sources.files import TEXT_LIMIT, text_of
from boxdecode.sources.layout_files import DevicePorts, device_ports, quantization_keys
from boxdecode.sources.toml_tables import keys_of, parsed_toml, table
from boxdecode.tensors.dtypes import DTYPES, ID_DTYPES, checked_dtype
from boxdecode.tensors.quantization import checked_quantization
from boxdecode.tensors.spec import AXIS_LIMIT
from boxdecode.transform import Transform

VERSION = 1
NONE = "none"  # TOML has no None.
OUTPUT_DTYPES = (*DTYPES, *ID_DTYPES, "float64")
_OWN_KEYS = ("version", "export", "names", "pixels", "fill", "image_pixels")
_RUNTIME_KEYS = ("outputs", "outputs_in_order", "lists_by_class")
_MOST_AXES = 8


@dataclass(frozen=True)
class Description:
    """Its `params` are judged when they are planned."""

    params: Params
    ports: DevicePorts | RuntimePorts
    export: str = "own"  # only a label
    names: Any = None
    image_pixels: bool = False
    pixels: Any = None
    fill: int = Export.fill

    def fed(self, pixels: Any) -> Description:
        """With what the model is fed, if that is given."""
        return self if pixels is None else replace(self, pixels=checked_pixels(pixels))


def _output_shape(field: str, value: Any) -> tuple[int, ...]:
    shape = tuple(checks.whole(field, n, VARYING, AXIS_LIMIT) for n in checks.items(field, value, "a list"))
    is_list = VARYING in shape
    if len(shape) > _MOST_AXES or (is_list and (shape.count(VARYING) > 1 or 0 in shape)):
        raise checks.refusal(
            field, value, f"give up to {_MOST_AXES} lengths; one may be -1, for rows that vary"
        )
    if is_list and prod(shape[: shape.index(VARYING)]) != 1:
        raise checks.refusal(field, value, "only axes of length 1 may come before rows that vary")
    return shape


def _output(index: int, value: Any) -> Declared:
    field = f"outputs[{index}]"
    if isinstance(value, dict) and value.get("ignore") is True:
        given = table(field, value, ["ignore"], ["name"])
    else:
        required = ["shape", "dtype", *quantization_keys(value)]
        given = table(field, value, required, ["name", "is_count", "image_column"])
    key = given.get("name", index)
    if type(key) not in (str, int):
        raise checks.refusal(f"{field}.name", key, "give text")
    if "ignore" in given:
        return Declared(key)
    shape = _output_shape(f"{field}.shape", given["shape"])
    dtype = checked_dtype(f"{field}.dtype", given["dtype"], OUTPUT_DTYPES)
    entry, column = (given.get("scale"), given.get("zero_point")), given.get("image_column")
    declared = Declared(
        key, shape, dtype, is_count=checks.flag(f"{field}.is_count", given.get("is_count", False))
    )
    if declared.is_count and set(shape) - {1}:
        raise checks.refusal(f"{field}.shape", shape, "a count is one number")
    if column is not None:
        if len(shape) < 2 or set(shape[:-2]) - {1}:
            raise checks.refusal(f"{field}.shape", shape, "an image_column needs (rows, columns)")
        declared = replace(
            declared, image_column=checks.whole(f"{field}.image_column", column, 0, shape[-1] - 1)
        )
    return (
        replace(declared, quantization=checked_quantization(field, entry, dtype))
        if "scale" in given
        else declared
    )


def _excerpt(field: str, value: Any, keys: Sequence[Any]) -> Excerpt | None:
    if value == {"classes_by_plane": True}:
        return None
    given = table(field, value, *keys_of(Excerpt))
    if given["output"] not in keys:
        raise checks.refusal(f"{field}.output", given["output"], f"the outputs are {list(keys)}")
    return Excerpt(**given | {"output": keys.index(given["output"])})


def _tables(field: str, value: Any) -> tuple[Any, ...]:
    tables = checks.items(field, value, f"[[{field}]] tables")
    if not 0 < len(tables) <= PORT_LIMIT:
        raise BoxDecodeError(field, f"got {len(tables)} tensors; give 1 to {PORT_LIMIT}")
    return tables


def _runtime_ports(document: Mapping[str, Any]) -> RuntimePorts:
    outputs = [_output(*pair) for pair in enumerate(_tables("outputs", document["outputs"]))]
    keys = [output.key for output in outputs]
    if len(set(keys)) < len(keys):
        raise checks.refusal("outputs", keys, "give each its own name")
    inputs = enumerate(_tables("inputs", document["inputs"]))
    return RuntimePorts(
        outputs,
        [_excerpt(f"inputs[{index}]", value, keys) for index, value in inputs],
        checks.flag("outputs_in_order", document.get("outputs_in_order", True)),
        checks.flag("lists_by_class", document.get("lists_by_class", False)),
    )


def _with_ids(value: Any) -> Any:
    """TOML's keys are text."""
    return {id_or_name(str(key)): one for key, one in value.items()} if isinstance(value, dict) else value


def _params(document: Mapping[str, Any]) -> Params:
    settings = {field.name: document[field.name] for field in fields(Params) if field.name in document}
    settings = {name: None if isinstance(one, str) and one == NONE else one for name, one in settings.items()}
    heads = checks.items("heads", settings["heads"], "[[heads]] tables")
    settings["heads"] = [Head(**table(f"heads[{n}]", head, *keys_of(Head))) for n, head in enumerate(heads)]
    if settings.get("transform") is not None:
        arguments = table("transform", settings["transform"], ["image_size"], ["scale", "offset"])
        settings["transform"] = Transform(**arguments)
    return Params(**settings)


def _with_bound_inputs(document: dict[str, Any]) -> dict[str, Any]:
    """A file may name its bounds with `has_best_score`: each head's extra channel is then the bound."""
    if checks.flag("has_best_score", document.pop("has_best_score", False)):
        for head in checks.items("heads", document.get("heads", ()), "[[heads]] tables"):
            if isinstance(head, dict):
                head["bound_input"] = head.pop("extra_input", head.get("scores_input"))
    return document


def _check_version(name: str, document: Mapping[str, Any]) -> None:
    """Layout files have done without one."""
    if "version" not in document and "outputs" in document:
        raise BoxDecodeError(name, f"it has no version; add version = {VERSION}")
    if (version := checks.whole("version", document.get("version", VERSION), 1, 2**31)) > VERSION:
        reason = f"it is of version {version}, and this boxdecode reads up to {VERSION}"
        raise BoxDecodeError(name, f"{reason}; upgrade boxdecode")


def _checked_names(names: Any) -> Any:
    listed = names.values() if isinstance(names, dict) else names if isinstance(names, list) else ()
    if not all(isinstance(name, str) for name in listed):
        raise checks.refusal("names", names, "give each name as text")
    return None if names is None else OPTIONS["names"].checked("names", _with_ids(names))


def parsed_description(name: str, text: Any, settings: Mapping[str, Any] | None = None) -> Description:
    """`settings` are keys that take precedence over the text's."""
    if not isinstance(text, str) or len(text) > TEXT_LIMIT:
        raise checks.refusal(name, text, f"give the TOML as a string of up to {TEXT_LIMIT:,} characters")
    document = parsed_toml(name, text.removeprefix("\ufeff"))
    _check_version(name, document)
    document = _with_bound_inputs(document)
    if "class_confidence" in document:
        document["class_confidence"] = _with_ids(document["class_confidence"])
    required, optional = keys_of(Params)
    optional += [*_OWN_KEYS, *(_RUNTIME_KEYS if "outputs" in document else ())]
    document = table(name, {**document, **(settings or {})}, [*required, "inputs"], optional)
    ports: DevicePorts | RuntimePorts
    if "outputs" in document:
        ports, params = _runtime_ports(document), _params({"mode": Mode.GENERAL} | document)
    else:
        ports, quantization = device_ports(_tables("inputs", document["inputs"]))
        params = replace(_params(document), quantization=quantization)
    if not isinstance(export := document.get("export", Description.export), str):
        raise checks.refusal("export", export, "give text")
    image_pixels = checks.flag("image_pixels", document.get("image_pixels", False))
    names, fill = _checked_names(document.get("names")), document.get("fill", Description.fill)
    description = Description(
        params, ports, export, names, image_pixels, fill=checks.whole("fill", fill, 0, 255)
    )
    return description.fed(document.get("pixels"))


def read_description(path: Any, settings: Mapping[str, Any] | None = None) -> Description:
    return parsed_description(str(path), text_of(path), settings)
