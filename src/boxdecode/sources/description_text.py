"""Write a description. Its settings are the fields of `Params`, so a new field needs no code here."""

from collections.abc import Mapping
from dataclasses import fields
from typing import Any

from boxdecode.errors import BoxDecodeError
from boxdecode.exports.declared_outputs import Declared, RuntimePorts
from boxdecode.params import Params
from boxdecode.planning.admission import foreign_options, shows_classes
from boxdecode.planning.plan import Plan
from boxdecode.sources.descriptions import NONE, VERSION, Description
from boxdecode.sources.files import TEXT_LIMIT
from boxdecode.sources.layout_files import port_tables, quantization_table
from boxdecode.sources.toml_tables import toml_text


def _settings(plan: Plan) -> dict[str, Any]:
    params, settings = plan.params, {}
    left_out = foreign_options(params) | {"heads", "quantization"}
    if params.keypoints == Params.keypoints and not any(task.name == "keypoints" for task in plan.tasks):
        left_out |= {"keypoints"}
    if params.heads[0].bound_input is None:
        left_out |= {"skip_cells"}
    for field in fields(params):
        value = getattr(params, field.name)
        if value is None:
            value = NONE if field.default is not None else plan.recipe.taken.get(field.name)
        if field.name not in left_out:
            settings[field.name] = value
    if transform := params.transform:
        settings["transform"] = {name: getattr(transform, name) for name in ("image_size", "scale", "offset")}
    return settings


def _names(plan: Plan, names: Mapping[int, str] | None) -> Any:
    """A list, unless some class has no name."""
    if not names or sorted(names) != list(range(len(names))):
        return names
    is_short = shows_classes(plan.params) and len(names) < plan.params.num_classes
    return names if is_short else [names[index] for index in range(len(names))]


def _output_table(index: int, output: Declared) -> dict[str, Any]:
    name = {"name": None if output.key == index else output.key}
    if output.shape is None:
        return name | {"ignore": True}
    stored = {"shape": output.shape, "dtype": output.dtype.name, **quantization_table(output.quantization)}
    return name | stored | {"is_count": output.is_count or None, "image_column": output.image_column}


def _runtime_tables(ports: RuntimePorts) -> dict[str, Any]:
    keys = [output.key for output in ports.outputs]
    return {
        "outputs_in_order": ports.takes_lists,
        "lists_by_class": ports.lists_by_class or None,
        "outputs": [_output_table(*pair) for pair in enumerate(ports.outputs)],
        "inputs": [
            vars(excerpt) | {"output": keys[excerpt.output]} if excerpt else {"classes_by_plane": True}
            for excerpt in ports.excerpts
        ],
    }


def as_toml(description: Description, plan: Plan, names: Mapping[int, str] | None) -> str:
    """The plan has the settings, with their defaults. The inputs end the text, so that a cut one fails."""
    ports = description.ports
    tensors = (
        _runtime_tables(ports)
        if isinstance(ports, RuntimePorts)
        else {"inputs": port_tables(plan, ports.offsets)}
    )
    text = toml_text(
        {"version": VERSION} | {key: getattr(description, key) for key in ("export", "pixels", "fill")},
        _settings(plan) | {"image_pixels": description.image_pixels or None, "names": _names(plan, names)},
        {"heads": plan.params.heads} | tensors,
    )
    if (size := len(text.encode())) > TEXT_LIMIT:
        raise BoxDecodeError(
            "decoder", f"its file would take {size:,} bytes, and the limit is {TEXT_LIMIT:,}"
        )
    return text
