"""The flags that several commands share. Most are made from the decoder's options, and become those."""

import json
import re
from collections.abc import Callable, Mapping
from functools import reduce
from pathlib import Path
from typing import Any

import click

from boxdecode.conventions import ANCHORS_BY_NAME, PIXELS
from boxdecode.declaring import Option
from boxdecode.options import COCO, OPTIONS, id_or_name

FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
NEW_FILE = click.Path(dir_okay=False, path_type=Path)
FOLDER = click.Path(file_okay=False, path_type=Path)


def size(text: str) -> tuple[int, int]:
    match = re.fullmatch(r"(\d+)(?:[x,](\d+))?", text)
    if not match:
        raise click.BadParameter(f"got {text!r}; give WIDTHxHEIGHT, such as 640x384")
    return int(match[1]), int(match[2] or match[1])


def _assignment(text: str, syntax: str = "TENSOR=VALUE") -> tuple[str, str]:
    name, _, value = text.rpartition("=")
    if not name:
        raise click.BadParameter(f"got {text!r}; give {syntax}")
    return name, value


def _quantization(text: str) -> tuple[str, tuple[float, int]]:
    name, value = _assignment(text)
    scale, _, zero_point = value.partition(",")
    return name, (float(scale), int(zero_point))


def _class_confidence(text: str) -> tuple[int | str, float]:
    label, value = _assignment(text, "CLASS=SCORE")
    return id_or_name(label), float(value)


def _labels(text: str) -> Any:
    return text if text == COCO and not Path(text).is_file() else FILE.convert(text, None, None)


def _anchors(text: str) -> Any:
    """Levels that differ in length fit in no NPY file."""
    if text.startswith("["):
        return json.loads(text)
    return text if text in ANCHORS_BY_NAME else FILE.convert(text, None, None)


_SYNTAXES: dict[str, Any] = {
    "NAME": str,
    "WxH": size,
    "IOU|none": lambda text: text if text in ("auto", "none") else float(text),
    "CLASS,CLASS": lambda text: [id_or_name(part.strip()) for part in text.split(",")],
    "NUMBER,NUMBER": lambda text: [float(part) for part in text.split(",")],
    "CLASS=SCORE": _class_confidence,
    "FILE|coco": _labels,
    "NPY": FILE,
    "NAME|JSON|NPY": _anchors,
    "TENSOR=ROLE": _assignment,
    "TENSOR=SCALE,ZERO": _quantization,
}


def _flag(name: str, option: Option) -> Any:
    flag, syntax = f"--{(option.flag or name).replace('_', '-')}", option.syntax
    if syntax:
        is_repeated = "=" in syntax
        return click.option(
            flag, name, type=_SYNTAXES[syntax], multiple=is_repeated, metavar=syntax, help=option.help
        )
    if bool in option.kinds:
        return click.option(f"{flag}/--no-{flag[2:]}", name, default=None, help=option.help)
    kind = click.Choice(list(map(str, option.choices))) if option.choices else option.kinds[0]
    return click.option(flag, name, type=kind, help=option.help)


def all_of[Command: Callable[..., Any]](*flags: Any) -> Callable[[Command], Command]:
    return lambda command: reduce(lambda decorated, flag: flag(decorated), reversed(flags), command)


def decoder_flags_but[Command: Callable[..., Any]](*taken: str) -> Callable[[Command], Command]:
    return all_of(*(_flag(name, option) for name, option in OPTIONS.items() if name not in taken))


decoder_flags = decoder_flags_but()
decoder_file_flag = click.option("--decoder", "decoder_file", type=FILE, help="A saved decoder's TOML file.")
capture_flags = all_of(
    click.argument("files", nargs=-1, required=True, type=FILE),
    click.option("--only", multiple=True, metavar="PATTERN", help="Read only the tensors with such names."),
    click.option("--image", type=FILE, help="The original photo."),
    decoder_file_flag,
    click.option("--save-decoder", type=NEW_FILE, help="Save the decoder as a TOML file."),
    click.option("--layout", type=FILE, help="A TOML file that describes raw device buffers."),
    click.option("--manifest", type=FILE, help="SiMa.ai's *_mpk.json or boxdecode_*.json, for raw buffers."),
    click.option("--decode-type", metavar="NAME", help="With --manifest: the vendor's name for the model."),
)
pixels_flag = click.option("--pixels", type=click.Choice(PIXELS), help="The values that the model is fed.")


def files_named(flags: Mapping[str, Any]) -> list[Path]:
    return [value for value in flags.values() if isinstance(value, Path)]


def decoder_options(flags: Mapping[str, Any]) -> dict[str, Any]:
    """From the flags' values to the decoder's keywords, with the files that they name read."""
    from boxdecode.sources.captures import read_setting
    from boxdecode.sources.files import read_labels

    options = {name: value for name, value in flags.items() if value not in (None, ())}
    for name, value in options.items():
        if isinstance(value, Path):
            options[name] = read_labels(value) if name == "names" else read_setting(value, name)
        elif "=" in str(OPTIONS[name].syntax):
            options[name] = dict(value)
    return options | ({"iou": None} if flags["iou"] == "none" else {})
