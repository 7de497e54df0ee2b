"""An option is declared once, as `Annotated[type, Option(...)]`. Its check, its flag and its help follow."""

from collections.abc import Callable
from dataclasses import replace
from enum import StrEnum
from functools import cache, cached_property
from typing import Annotated, Any, Literal, Union, get_args, get_origin, get_type_hints

from boxdecode import checks
from boxdecode.records import record

CLASS_LIMIT = 65535


@record
class Option:
    """A bool, an int, a fraction and a choice among strings go by their type. Others need `check`."""

    help: str = ""
    check: Callable[[str, Any], Any] | None = None
    least: int = 1
    most: int = CLASS_LIMIT
    param: str | None = None  # its name in `Params`, if that differs
    is_statement: bool = False  # It says what the tensors mean, so a reading must agree with it.
    flag: str | None = None  # its name on the command line, if that differs
    syntax: str | None = None  # of the flag's value, where the type does not say
    kinds: tuple[Any, ...] = ()  # the members of its type

    @cached_property
    def choices(self) -> list[str]:
        enums = [tuple(kind) for kind in self.kinds if isinstance(kind, type) and issubclass(kind, StrEnum)]
        literals = [get_args(kind) for kind in self.kinds if get_origin(kind) is Literal]
        return [choice for choices in (*enums, *literals) for choice in choices]

    def checked(self, name: str, value: Any) -> Any:
        if self.check:
            return self.check(name, value)
        if self.choices:
            return checks.choice(name, value, self.choices)
        if int in self.kinds:
            return checks.whole(name, value, self.least, self.most)
        check = checks.flag if bool in self.kinds else checks.fraction if float in self.kinds else None
        return check(name, value) if check else value


@cache
def declared(owner: type) -> dict[str, Option]:
    """The options among a class's annotations, in order."""
    options = {}
    for name, hint in get_type_hints(owner, include_extras=True).items():
        if get_origin(hint) is Annotated:
            kind, option = get_args(hint)
            options[name] = replace(option, kinds=get_args(kind) if get_origin(kind) is Union else (kind,))
    return options
