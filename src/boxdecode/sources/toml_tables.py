"""TOML, to and from plain values."""

import json
import re
import tomllib
from collections.abc import Mapping, Sequence
from dataclasses import MISSING, fields, is_dataclass
from typing import Any

import numpy as np

from boxdecode import checks
from boxdecode.errors import BoxDecodeError

_LINE = 110


def parsed_toml(name: str, text: str) -> dict[str, Any]:
    try:
        return tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        raise BoxDecodeError(name, f"it is not valid TOML: {str(error)[:200]}") from None


def table(name: str, value: Any, required: Sequence[str], optional: Sequence[str]) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise checks.refusal(name, value, "give a TOML table")
    for key in required:
        if key not in value:
            raise BoxDecodeError(name, f"it has no {key}; add it")
    for key in value:
        if key not in (*required, *optional):
            raise checks.refusal(name, key, f"the keys are {', '.join((*required, *optional))}")
    return dict(value)


def keys_of(record: type) -> tuple[list[str], list[str]]:
    """A dataclass's required fields, and those with a plain default."""
    given = [field for field in fields(record) if field.default_factory is MISSING]
    required = [field.name for field in given if field.default is MISSING]
    return required, [field.name for field in given if field.name not in required]


def _quoted(text: str) -> str:
    if re.search("[\ud800-\udfff]", text):
        raise checks.refusal("names", text, "UTF-8 cannot hold this text")
    return json.dumps(str(text), ensure_ascii=False).replace("\x7f", "\\u007f")


def _key(key: Any) -> str:
    return str(key) if re.fullmatch(r"[\w-]+", str(key), re.ASCII) else _quoted(key)


def _inline(value: Any) -> str:
    if isinstance(value, str):
        return _quoted(value)
    if isinstance(value, bool | np.bool_):
        return str(value).lower()
    if isinstance(value, int | float | np.number):
        return str(value)  # the fewest digits that give the number back, for a float32 too
    if isinstance(value, Mapping) or is_dataclass(value):
        pairs = (value if isinstance(value, Mapping) else vars(value)).items()
        return f"{{ {', '.join(f'{_key(key)} = {_inline(one)}' for key, one in pairs if one is not None)} }}"
    return f"[{', '.join(map(_inline, value))}]"


def _rows(items: Sequence[str]) -> list[str]:
    """Tables get a line each. Other items fill the lines."""
    rows: list[str] = []
    for item in items:
        if rows and not item.startswith("{") and len(rows[-1]) + len(item) + 4 <= _LINE:
            rows[-1] += f" {item},"
        else:
            rows.append(f"{item},")
    return rows


def _assignment(key: str, value: Any) -> str:
    line = f"{key} = {_inline(value)}"
    if len(line) <= _LINE or isinstance(value, str) or is_dataclass(value):
        return line
    if isinstance(value, Mapping):  # An inline table cannot span lines.
        return "\n".join(f"{key}.{_key(name)} = {_inline(one)}" for name, one in value.items())
    return "\n  ".join([f"{key} = [", *_rows(list(map(_inline, value)))]) + "\n]"


def toml_text(*sections: Mapping[str, Any]) -> str:
    """With a blank line between sections. What is None is left out."""
    return "\n".join(
        "".join(f"{_assignment(key, value)}\n" for key, value in section.items() if value is not None)
        for section in sections
    )
