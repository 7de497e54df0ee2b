"""Masks: each box's coefficients times a basis that all share."""

import math
from collections.abc import Sequence
from ctypes import addressof
from dataclasses import replace
from functools import partial

import numpy as np

from boxdecode import checks
from boxdecode.abi.scanning import Field, Walk
from boxdecode.abi.spans import blank_span, span
from boxdecode.abi.stages import (
    BAND_PIXELS,
    BYTE_LANES,
    CHUNK,
    CROP_FIELDS,
    PARTS,
    PLANE_PIXELS,
    Basis,
    Product,
)
from boxdecode.checks import Array
from boxdecode.enums import Task
from boxdecode.families.recipe import refuse_on_device
from boxdecode.kernel_table import load_kernel
from boxdecode.params import Params
from boxdecode.results.mask_crops import MaskLogits, samplings
from boxdecode.tasks.base import Collector, Mount, Stage, TaskPlan
from boxdecode.tensors.fields import new_field, round_up
from boxdecode.tensors.layouts import Strided, Tiled
from boxdecode.tensors.port import Channels, Port
from boxdecode.tensors.spec import TensorSpec
from boxdecode.tensors.tables import least_passing_value
from boxdecode.transform import Transform

_EXACT_CHANNELS = 256  # Up to here, a sum of 8-bit products fits a float32 exactly.
_DEVICE_MODEL, _DEVICE_BASIS = (640, 640), (160, 160, 32)


def _basis_walk(port: Port) -> Walk:
    layout = port.layout
    if layout.pitch == layout.itemsize and port.grid[1] >= PLANE_PIXELS:
        return Walk.PLANES
    depth = min(layout.tile[2], port.channels) if isinstance(layout, Tiled) else port.channels
    channels_adjoin = layout.channel_stride == port.storage.lane_stride
    return Walk.ROWS if channels_adjoin and port.channels % CHUNK == depth % CHUNK == 0 else Walk.SCALAR


class Masks(TaskPlan):
    """`execute` gives bytes on the basis's grid. A `Decoder` keeps the logits under each box instead."""

    name, role, options = "masks", "coefficients", ("mask_basis_input", "mask_threshold")

    def __init__(self, params: Params, ports: Sequence[Port]) -> None:
        super().__init__(params, ports)
        self._basis = ports[checks.whole("mask_basis_input", params.mask_basis_input, 0, len(ports) - 1)]
        self.ports = [self._basis]
        size = params.model_input_size
        if params.task == Task.SEGMENTATION and size != _DEVICE_MODEL:
            reason = f"got {size}; segmentation on the device needs {_DEVICE_MODEL}"
            refuse_on_device(params, "model_input_size", reason)
        if size[0] % 32 or size[1] % 32:
            refuse_on_device(params, "model_input_size", f"got {size}; the device needs multiples of 32")
        if self._basis.layout.shape != _DEVICE_BASIS:
            reason = f"got a basis of {self._basis.layout.shape}; the device needs {_DEVICE_BASIS}"
            refuse_on_device(params, "mask_basis_input", reason)

    def with_rules(self, params: Params) -> Params:
        return replace(params, mask_threshold=params.mask_threshold or 0.5)

    def width(self, own_port: Port | None) -> int:
        return self._basis.channels

    @property
    def output(self) -> TensorSpec:
        return self.spec("uint8", *self._basis.grid)

    @property
    def buffer(self) -> TensorSpec:
        return self.spec("int64", CROP_FIELDS)

    def _product(self, coefficients: Field, port: Port) -> Product:
        basis, fill = self._basis, partial(load_kernel, "fill", self._basis.storage)
        if basis.dtype.itemsize == port.dtype.itemsize == 1 and basis.channels <= _EXACT_CHANNELS:
            coefficients.scale = 1
            return Product(
                coefficients,
                fill(True),
                True,
                1,
                min(port.quantization.scale * basis.quantization.scale, 3e38),
            )
        return Product(coefficients, fill(False), False, basis.quantization.scale, 1)

    def _state(self, mount: Mount) -> Basis:
        port, ports = self._basis, [level.channels["coefficients"].port for level in mount.recipe.levels]
        (height, width), depth = port.grid, round_up(port.channels, CHUNK)
        return Basis(
            output=mount.output,
            field=new_field(mount.binding, Channels(port, 0, port.channels), 1),
            width=width,
            height=height,
            x_scale=width / self.params.model_input_size[0],
            y_scale=height / self.params.model_input_size[1],
            walk=_basis_walk(port),
            run_width=width if isinstance(port.layout, Strided) else port.layout.run_width,
            pitch=port.layout.pitch,
            band_rows=max(BAND_PIXELS // width, 1),
            products=span(list(map(self._product, mount.fields("coefficients"), ports, strict=True))),
            coefficients=blank_span(np.float32, depth),
            weights=blank_span(np.uint8, 4 * depth),
            offsets=blank_span(np.int64, depth // CHUNK),
            partials=blank_span(np.float32, PARTS * width + CHUNK),
            pixel=blank_span(np.float32, depth),
            band_logits=blank_span(np.float32, max(width, BAND_PIXELS) + BYTE_LANES),
            band_bytes=blank_span(np.uint8, max(width, BAND_PIXELS) + BYTE_LANES),
            saturation=least_passing_value(1, True),
        )

    def mount(self, mount: Mount) -> Stage:
        mount.state = self._state(mount)
        return mount.kernel("publish_masks")

    def collector(self, mount: Mount, buffer: Array) -> Collector:
        mount.state, sizes = self._state(mount), (self.params.model_input_size, self._basis.grid[::-1])
        measure, fill = mount.kernel("measure_crops"), mount.kernel("fill_crops")
        threshold = self.params.mask_threshold
        assert threshold
        shift = np.float32(math.log(threshold / (1 - threshold)))  # A mask is where its logits pass zero.

        def collect(count: int, transform: Transform) -> MaskLogits:
            columns, rows = samplings(transform, *sizes)
            total = measure(addressof(columns), addressof(rows))
            checks.within_byte_limit("max_detections", 4 * total, "this frame's mask logits", "lower it")
            logits = np.empty(total, np.float32)
            fill(id(logits), total)
            if shift:
                logits -= shift
            return MaskLogits(buffer[:count].copy(), logits, transform, *sizes)

        return collect
