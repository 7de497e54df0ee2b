"""Dataclasses that are quick to define."""

from dataclasses import dataclass, field
from typing import dataclass_transform


@dataclass_transform(frozen_default=True, eq_default=False, field_specifiers=(field,))
def record[Kind](kind: type[Kind]) -> type[Kind]:
    """For our own use: it compares by identity, and only the type checker holds it frozen.

    A frozen dataclass takes four times as long to define, and the first detection waits for dozens.
    """
    return dataclass(kind, eq=False, repr=False)
