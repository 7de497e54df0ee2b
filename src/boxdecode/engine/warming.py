"""Compile ahead of time, so that no later process has to."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

from boxdecode.jit.compiler import entry, routine
from boxdecode.kernels import (
    bind,
    box_list,
    boxes,
    keypoints,
    mask_logits,
    masks,
    mathematics,
    nms,
    read,
    scan,
    scores,
    select,
    upsample,
)
from boxdecode.kernels.storage import Storage
from boxdecode.tensors.dtypes import ID_DTYPES

_ENTRIES: tuple[Callable[..., Any], ...] = (
    mathematics.apply_in_place,
    select.select,
    keypoints.publish_keypoints,
    masks.publish_masks,
    masks.measure_crops,
    masks.fill_crops,
    upsample.paint,
    box_list.finish,
)
_WITH_GIL: tuple[Callable[..., Any], ...] = (bind.bind, box_list.begin)
_ROUTINES: tuple[Callable[..., Any], ...] = (nms.admit, box_list.suppress, scores.rescore, scores.next_label)


def _box_formulas() -> list[Callable[..., Any]]:
    return [
        member
        for name, member in vars(boxes).items()
        if not name.startswith("_") and hasattr(member, "py_func") and member.__module__ == boxes.__name__
    ]


def compile_steps(dtypes: Iterable[str]) -> list[Callable[[], Any]]:
    """One step for each kernel that any plan on these dtypes could need."""
    steps: list[Callable[[], Any]] = [partial(entry, kernel, release_gil=False) for kernel in _WITH_GIL]
    steps += [partial(entry, kernel) for kernel in _ENTRIES]
    steps += [partial(routine, kernel) for kernel in (*_ROUTINES, *_box_formulas())]
    steps += [partial(routine, read.read, Storage(dtype)) for dtype in ID_DTYPES]
    for dtype in dtypes:
        size = Storage(dtype).size
        for storage in {Storage(dtype), Storage(dtype, byte_planes=size == 2)}:
            steps += [partial(routine, kernel, storage) for kernel in (read.read, scan.scan)]
            for is_integer in {False, size == 1}:
                steps.append(partial(routine, mask_logits.fill, storage, is_integer))
    return steps
