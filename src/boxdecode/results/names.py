"""Class names. They are read-only, because results share them with each other and with their decoder."""

from collections.abc import Mapping
from numbers import Integral
from typing import Any, NoReturn

import numpy as np

from boxdecode import checks
from boxdecode.checks import FrozenDict


def frozen_names(names: Any) -> FrozenDict | None:
    """A read-only copy of a dict from class id to name."""
    if names is None or type(names) is FrozenDict:
        return names
    is_mapping = isinstance(names, Mapping)
    if not (
        is_mapping and all(isinstance(n, Integral) and isinstance(name, str) for n, name in names.items())
    ):
        raise checks.refusal("names", names, "give a dict from class id to name")
    return FrozenDict(names)


class ClassNames(list[str]):
    """A read-only list of names. Compared with one name, it gives a bool (N,) array, as NumPy would.

    >>> ClassNames(["cat", "dog"]) == "dog"
    array([False,  True])
    """

    def __eq__(self, other: object) -> Any:
        if isinstance(other, str):
            return np.array([name == other for name in self], bool)
        return super().__eq__(other)

    def __ne__(self, other: object) -> Any:
        return ~(self == other) if isinstance(other, str) else super().__ne__(other)

    def __getitem__(self, index: Any) -> Any:
        picked = super().__getitem__(index)
        return ClassNames(picked) if isinstance(index, slice) else picked

    def _refuse(self, *_arguments: Any, **_keywords: Any) -> NoReturn:
        raise TypeError("class_name is read-only; change class_id or names, or edit list(class_name)")

    __setitem__ = __delitem__ = __iadd__ = __imul__ = _refuse
    append = clear = extend = insert = pop = remove = reverse = sort = _refuse

    def __reduce__(self) -> tuple[Any, ...]:
        return ClassNames, (list(self),)
