"""The one table of kernels. Python reaches them only by these names."""

from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from typing import Any

from boxdecode.abi.scanning import Storage

Constants = tuple[Any, ...]


def _storages(dtypes: Iterable[str]) -> Iterator[Constants]:
    for dtype in dtypes:
        yield from {(Storage(dtype),), (Storage(dtype, byte_planes=Storage(dtype).size == 2),)}


def _storages_and_ids(dtypes: Iterable[str]) -> Iterator[Constants]:
    return _storages([*dtypes, "int32", "int64", "uint32", "uint64"])


def _storages_and_sums(dtypes: Iterable[str]) -> Iterator[Constants]:
    """With whether the sums are integers."""
    for (storage,) in _storages(dtypes):
        yield from {(storage, False), (storage, storage.size == 1)}


@dataclass(frozen=True)
class Kernel:
    """A function in `boxdecode.kernels`: an entry, which Python calls, or a routine, which kernels do."""

    module: str
    is_entry: bool = False
    holds_gil: bool = False  # because it reads Python's objects
    # The constants that it is compiled for, given the dtypes of the ports.
    variants: Callable[[Iterable[str]], Iterable[Constants]] = lambda _dtypes: [()]


_FORMULAS = """distributions distributions_of_any_length distances anchor_multiples deltas
centre_and_size corners corner_and_size centre_and_size_logits"""
KERNELS = {
    "bind": Kernel("bind", is_entry=True, holds_gil=True),
    "select": Kernel("select", is_entry=True),
    "scan": Kernel("scan", variants=_storages),
    "read": Kernel("read", variants=_storages_and_ids),
    **dict.fromkeys(["rescore", "next_label"], Kernel("scores")),
    **dict.fromkeys(_FORMULAS.split(), Kernel("boxes")),
    "admit": Kernel("nms"),
    "sigmoid_in_place": Kernel("mathematics", is_entry=True),
    "orient": Kernel("rotations"),
    "fit_level": Kernel("quotas"),
    "publish_keypoints": Kernel("keypoints", is_entry=True),
    **dict.fromkeys(["publish_masks", "measure_crops", "fill_crops"], Kernel("masks", is_entry=True)),
    "fill": Kernel("mask_logits", variants=_storages_and_sums),
    "paint": Kernel("upsample", is_entry=True),
    "begin": Kernel("box_list", is_entry=True, holds_gil=True),
    "finish": Kernel("box_list", is_entry=True),
    "suppress": Kernel("box_list"),
}


@cache
def load_kernel(name: str, *constants: Hashable) -> Any:
    """An entry as a function that takes each struct by its address; or a routine's address, for a struct."""
    from boxdecode.jit.compiler import compiled  # Only now is Numba loaded.

    kernel = KERNELS[name]
    function = getattr(import_module(f"boxdecode.kernels.{kernel.module}"), name)
    return compiled(function, constants, is_entry=kernel.is_entry, holds_gil=kernel.holds_gil)


def kernel_variants(dtypes: Iterable[str]) -> list[tuple[Any, ...]]:
    """The arguments of `load_kernel` for each kernel that any plan on these dtypes could need."""
    return [(name, *constants) for name, kernel in KERNELS.items() for constants in kernel.variants(dtypes)]
