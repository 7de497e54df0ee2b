"""The buffers that `execute` writes."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from boxdecode import checks
from boxdecode.enums import Mode
from boxdecode.params import Params
from boxdecode.tasks.base import TaskPlan
from boxdecode.tensors.dtypes import checked_dtype
from boxdecode.tensors.layouts import dense_strides
from boxdecode.tensors.spec import TensorSpec, checked_shape, checked_strides


def output_specs(params: Params, tasks: Sequence[TaskPlan]) -> dict[str, TensorSpec]:
    capacity = params.max_detections
    is_rounded = params.mode == Mode.DEVICE and not any(task.needs_float_boxes for task in tasks)
    specs = {
        "boxes": TensorSpec((capacity, 4), np.dtype("int32" if is_rounded else "float32")),
        "scores": TensorSpec((capacity,), np.dtype("float32")),
        "class ids": TensorSpec((capacity,), np.dtype("int32")),
        "count": TensorSpec((1,), np.dtype("int32")),
    }
    for task in tasks:
        specs = task.with_output(specs)
    return specs


def _is_dense(field: str, spec: TensorSpec, shape: tuple[int, ...], itemsize: int) -> bool:
    strides, dense = checked_strides(field, spec, shape, itemsize), dense_strides(shape, itemsize)
    axes = zip(shape, strides, dense, strict=True)
    return spec.layout is None and all(length == 1 or step == needed for length, step, needed in axes)


def check_outputs(outputs: Any, needed: Mapping[str, TensorSpec]) -> None:
    given = checks.items("outputs", outputs, f"specs for {', '.join(needed)}", len(needed))
    for index, (spec, (name, wanted)) in enumerate(zip(given, needed.items(), strict=True)):
        field = f"outputs[{index}]"
        if (shape := checked_shape(field, spec)) != wanted.shape:
            raise checks.refusal(f"{field}.shape", shape, f"give {wanted.shape} for the {name}")
        dtype = checked_dtype(f"{field}.dtype", spec.dtype, [wanted.dtype.name])
        if not _is_dense(field, spec, shape, dtype.itemsize):
            raise checks.refusal(field, spec.layout or spec.strides, "an output must be dense and contiguous")
