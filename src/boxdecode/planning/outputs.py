"""The buffers that `execute` writes."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from boxdecode import checks
from boxdecode.params import Mode, Params, Task
from boxdecode.profiles.recipe import Recipe
from boxdecode.tensors.dtypes import checked_dtype
from boxdecode.tensors.layouts import dense_strides
from boxdecode.tensors.port import Port
from boxdecode.tensors.spec import TensorSpec, checked_shape, checked_strides

_NAMES = ("boxes", "scores", "class ids", "count", "fifth output")


def output_specs(params: Params, recipe: Recipe, basis: Port | None) -> tuple[TensorSpec, ...]:
    capacity = params.max_detections
    is_rounded = params.mode == Mode.DEVICE and not params.rcnn_per_level_topk
    outputs: list[tuple[tuple[int, ...], str]] = [((capacity, 4), "int32" if is_rounded else "float32")]
    outputs += [((capacity,), "float32"), ((capacity,), "int32"), ((1,), "int32")]
    if params.task == Task.POSE:
        outputs.append(((capacity, params.keypoints, 3), "float32"))
    elif basis is not None:
        outputs.append(((capacity, *basis.grid), "uint8"))
    elif recipe.level_areas is not None:
        outputs.append(((capacity,), "int32"))
    return tuple(TensorSpec(shape, np.dtype(dtype)) for shape, dtype in outputs)


def check_outputs(outputs: Any, needed: Sequence[TensorSpec]) -> None:
    given = checks.items("outputs", outputs, f"specs for {', '.join(_NAMES[: len(needed)])}", len(needed))
    for index, (spec, wanted) in enumerate(zip(given, needed, strict=True)):
        name, size = f"outputs[{index}]", wanted.dtype.itemsize
        if (shape := checked_shape(name, spec)) != wanted.shape:
            raise checks.refusal(f"{name}.shape", shape, f"give {wanted.shape} for the {_NAMES[index]}")
        checked_dtype(f"{name}.dtype", spec.dtype, [wanted.dtype.name])
        steps = zip(shape, checked_strides(name, spec, shape, size), dense_strides(shape, size), strict=True)
        if spec.layout is not None or any(length > 1 and step != dense for length, step, dense in steps):
            raise checks.refusal(name, spec.layout or spec.strides, "an output must be dense and contiguous")
