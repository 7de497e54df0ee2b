"""Checks of single arguments. Each returns the value in its plain form, or refuses it by name."""

import math
import os
import reprlib
from collections.abc import Iterable, Mapping
from enum import Enum
from numbers import Integral, Real
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn

from boxdecode.errors import BoxDecodeError

if TYPE_CHECKING:  # The command's help must not wait for NumPy.
    from numpy.typing import NDArray

type Array = NDArray[Any]
type Size = tuple[int, int]

BYTE_LIMIT = 2**30
SIDE_LIMIT = 2**24  # Past it, float32 cannot name every pixel.


def nearest(word: str, known: Iterable[str]) -> list[str]:
    """The two that a misspelt word is most like."""
    from difflib import get_close_matches  # Only a mistake should wait for it.

    return get_close_matches(word, known, n=2, cutoff=0)


def refusal(field: str, value: object, rule: str) -> BoxDecodeError:
    value = value.value if isinstance(value, Enum) else value
    return BoxDecodeError(field, f"got {' '.join(reprlib.repr(value).split())}; {rule}")


def whole(field: str, value: Any, least: int, most: int) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or not least <= int(value) <= most:
        raise refusal(field, value, f"give a whole number from {least} to {most}")
    return int(value)


def _plain(value: Any) -> Any:
    """Python's own number for one of NumPy's."""
    return value.item() if getattr(value, "shape", None) == () else value


def number(field: str, value: Any, least: float = -math.inf, most: float = math.inf) -> float:
    value = _plain(value)  # A float16 would compare as one.
    is_real = isinstance(value, Real) and not isinstance(value, bool)
    if not (is_real and least <= value <= most and abs(value) < 2**100):
        limits = "" if math.isinf(most) else f" from {least:g} to {most:g}"
        raise refusal(field, value, f"give a finite number{limits}")
    return float(value)


def fraction(field: str, value: Any) -> float:
    return number(field, value, 0, 1)


def flag(field: str, value: Any) -> bool:
    if not isinstance(_plain(value), bool):
        raise refusal(field, value, "give True or False")
    return bool(value)


def choice[Word: str](field: str, value: Any, options: Iterable[Word]) -> Word:
    for option in options:
        if isinstance(value, str) and value == option:
            return option
    raise refusal(field, value, f"give one of {', '.join(options)}")


def _is_listing(value: Any) -> bool:
    is_scalar = getattr(value, "shape", None) == ()
    return isinstance(value, Iterable) and not (is_scalar or isinstance(value, str | bytes | Mapping))


def items(field: str, value: Any, what: str, length: int | None = None) -> tuple[Any, ...]:
    listed = tuple(value) if type(value) in (list, tuple) or _is_listing(value) else None
    if listed is None or length not in (None, len(listed)):
        raise refusal(field, value, f"give {what}")
    return listed


def size(field: str, value: Any) -> Size:
    if type(value) is tuple and len(value) == 2:  # Every frame may bring one, so the usual kind is quick.
        width, height = value
        if type(width) is type(height) is int and 0 < width <= SIDE_LIMIT and 0 < height <= SIDE_LIMIT:
            return value
    width, height = items(field, value, "(width, height)", 2)
    return whole(field, width, 1, SIDE_LIMIT), whole(field, height, 1, SIDE_LIMIT)


def numbers(field: str, value: Any, shape: tuple[int | None, ...], what: str) -> Array:
    """A float32 copy of an array of finite numbers. `None` in `shape` stands for any length."""
    import numpy as np

    try:
        array = np.array(value, np.float32, order="C")
    except TypeError, ValueError, OverflowError:
        raise refusal(field, value, f"give {what}") from None
    fits = array.ndim == len(shape) and all(n in (None, m) for n, m in zip(shape, array.shape, strict=True))
    if not (fits and array.size and np.isfinite(array).all()):
        raise BoxDecodeError(field, f"got an array of shape {array.shape}; give {what}, all finite")
    return frozen(array)


def path(field: str, value: Any) -> Path:
    if not isinstance(value, str | os.PathLike):
        raise refusal(field, value, "give the path of a file")
    return Path(value)


def within_byte_limit(field: str, needed: int, what: str, mend: str) -> None:
    if needed > BYTE_LIMIT:
        reason = f"{what} would take {needed:,} bytes, and the limit is {BYTE_LIMIT:,}; {mend}"
        raise BoxDecodeError(field, reason)


def frozen(array: Array) -> Array:
    array.flags.writeable = False
    return array


class FrozenDict(dict[Any, Any]):
    """Read-only. Unlike a `MappingProxyType`, it can be copied, pickled and given to `asdict`."""

    def _refuse(self, *_arguments: Any, **_keywords: Any) -> NoReturn:
        raise TypeError("this dict is read-only")

    __setitem__ = __delitem__ = __ior__ = clear = pop = popitem = setdefault = update = _refuse

    def __reduce__(self) -> tuple[Any, ...]:
        return FrozenDict, (dict(self),)
