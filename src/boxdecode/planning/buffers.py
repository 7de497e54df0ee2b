"""The buffers that `execute` writes."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from boxdecode import checks
from boxdecode.families.recipe import Recipe
from boxdecode.params import Mode, Params, Task
from boxdecode.tensors.dtypes import checked_dtype
from boxdecode.tensors.layouts import dense_strides
from boxdecode.tensors.port import Port
from boxdecode.tensors.spec import TensorSpec, checked_shape, checked_strides

_NAMES = ("boxes", "scores", "class ids", "count", "fifth output")


def _spec(dtype: str, *shape: int) -> TensorSpec:
    return TensorSpec(shape, np.dtype(dtype))


def output_specs(params: Params, recipe: Recipe, basis: Port | None) -> tuple[TensorSpec, ...]:
    capacity = params.max_detections
    is_rounded = params.mode == Mode.DEVICE and not params.rcnn_per_level_topk
    boxes = _spec("int32" if is_rounded else "float32", capacity, 4)
    specs = [boxes, _spec("float32", capacity), _spec("int32", capacity), _spec("int32", 1)]
    if params.task == Task.POSE:
        specs.append(_spec("float32", capacity, params.keypoints, 3))
    elif basis is not None:
        specs.append(_spec("uint8", capacity, *basis.grid))
    elif recipe.level_areas is not None:
        specs.append(_spec("int32", capacity))
    return tuple(specs)


def _is_dense(field: str, spec: TensorSpec, shape: tuple[int, ...], itemsize: int) -> bool:
    strides, dense = checked_strides(field, spec, shape, itemsize), dense_strides(shape, itemsize)
    axes = zip(shape, strides, dense, strict=True)
    return spec.layout is None and all(length == 1 or step == needed for length, step, needed in axes)


def check_outputs(outputs: Any, needed: Sequence[TensorSpec]) -> None:
    given = checks.items("outputs", outputs, f"specs for {', '.join(_NAMES[: len(needed)])}", len(needed))
    for index, (spec, wanted) in enumerate(zip(given, needed, strict=True)):
        field = f"outputs[{index}]"
        if (shape := checked_shape(field, spec)) != wanted.shape:
            raise checks.refusal(f"{field}.shape", shape, f"give {wanted.shape} for the {_NAMES[index]}")
        dtype = checked_dtype(f"{field}.dtype", spec.dtype, [wanted.dtype.name])
        if not _is_dense(field, spec, shape, dtype.itemsize):
            raise checks.refusal(field, spec.layout or spec.strides, "an output must be dense and contiguous")
