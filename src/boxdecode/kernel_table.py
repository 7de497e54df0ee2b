"""The one table of kernels. Python reaches them only by these names."""

from collections.abc import Hashable, Sequence
from functools import cache
from typing import Any, NamedTuple

from boxdecode.abi.scanning import Storage
from boxdecode.library import builtin_function, function_address

Constants = tuple[Hashable, ...]

_STORAGES = [Storage(dtype) for dtype in ("int8", "uint8", "float32")]
_STORAGES += [
    Storage(dtype, byte_planes)
    for dtype in ("int16", "uint16", "bfloat16", "float16")
    for byte_planes in (False, True)
]
_SCANNED = [(storage,) for storage in _STORAGES]
_READ = _SCANNED + [(Storage(dtype),) for dtype in ("int32", "int64", "uint32", "uint64")]
# With whether the sums are integers.
_SUMMED: list[Constants] = [(storage, False) for storage in _STORAGES]
_SUMMED += [(storage, True) for storage in _STORAGES if storage.size == 1]


class Kernel(NamedTuple):
    """A function in `boxdecode.kernels`: an entry, which Python calls, or a routine, which kernels do."""

    module: str
    is_entry: bool = False
    holds_gil: bool = False  # because it reads Python's objects
    variants: Sequence[Constants] = ((),)  # the values of its last parameters that it is compiled for


_FORMULAS = """distributions distributions_of_any_length distances anchor_multiples deltas
centre_and_size corners corner_and_size centre_and_size_logits
prior_distances prior_distributions prior_offsets cell_fractions"""
KERNELS = {
    "bind": Kernel("bind", is_entry=True, holds_gil=True),
    "select": Kernel("select", is_entry=True),
    "scan": Kernel("scan", variants=_SCANNED),
    "skim": Kernel("skipping"),
    "read": Kernel("read", variants=_READ),
    **dict.fromkeys(["rescore", "next_label"], Kernel("scores")),
    **dict.fromkeys(_FORMULAS.split(), Kernel("boxes")),
    "admit": Kernel("nms"),
    "sigmoid_in_place": Kernel("mathematics", is_entry=True),
    "orient": Kernel("rotations"),
    "fit_level": Kernel("quotas"),
    **dict.fromkeys(["clip_proposal", "keep_peak"], Kernel("sieves")),
    **dict.fromkeys(["distances_in_pixels", "offset_and_size"], Kernel("centre_boxes")),
    "select_regions": Kernel("regions", is_entry=True),
    "select_points": Kernel("interest_points", is_entry=True),
    "publish_keypoints": Kernel("keypoints", is_entry=True),
    "blend": Kernel("blending"),
    "blend_keypoints": Kernel("blending", is_entry=True),
    **dict.fromkeys(["publish_masks", "measure_crops", "fill_crops"], Kernel("masks", is_entry=True)),
    "fill": Kernel("mask_logits", variants=_SUMMED),
    "paint": Kernel("upsample", is_entry=True),
    **dict.fromkeys(["list_edges", "write_counts"], Kernel("edges", is_entry=True)),
    "begin": Kernel("box_list", is_entry=True, holds_gil=True),
    "finish": Kernel("box_list", is_entry=True),
    "suppress": Kernel("box_list"),
    **dict.fromkeys(["list_matches", "join_matches"], Kernel("matches", is_entry=True)),
    **dict.fromkeys(["copy_photo", "draw_strokes", "draw_mask"], Kernel("pen", is_entry=True)),
    "prepare": Kernel("preparing", is_entry=True),
    "warp": Kernel("warping", is_entry=True),
}


def symbol(name: str, constants: Constants) -> str:
    return "_".join(["boxdecode", name, *map(str, constants)])


@cache
def load_kernel(name: str, *constants: Hashable) -> Any:
    """An entry as a function that takes each struct by its address; or a routine's address, for a struct."""
    load = builtin_function if KERNELS[name].is_entry else function_address
    return load(symbol(name, constants))
