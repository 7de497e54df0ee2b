"""From the values of the flags to the keywords of `Decoder`."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from boxdecode.sources.captures import read_arrays
from boxdecode.sources.files import read_labels

_ARRAY_FLAGS = ("anchors", "priors")


def files_named(flags: Mapping[str, Any]) -> list[Path]:
    return [flags[name] for name in ("labels", *_ARRAY_FLAGS) if isinstance(flags[name], Path)]


def decoder_options(flags: Mapping[str, Any]) -> dict[str, Any]:
    options = {name: value for name, value in flags.items() if value not in (None, ())}
    if "labels" in options:
        options["names"] = read_labels(options.pop("labels"))
    if options.get("iou") == "none":
        options["iou"] = None
    for name in ("roles", "quantization"):
        if name in options:
            options[name] = dict(options[name])
    for name in _ARRAY_FLAGS:
        if isinstance(options.get(name), Path):
            options[name] = next(iter(read_arrays(options[name]).values()), None)
    return options
