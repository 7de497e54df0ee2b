"""Describe a mask basis to the kernels, and reserve the scratch for masks."""

import numpy as np

from boxdecode.abi.binding import Binding
from boxdecode.abi.library import load_kernel
from boxdecode.abi.scanning import Walk
from boxdecode.abi.spans import blank_span, span
from boxdecode.abi.stages import BAND_PIXELS, BYTE_LANES, CHUNK, PARTS, PLANE_PIXELS, Basis, Product
from boxdecode.families.recipe import Level
from boxdecode.planning.plan import Plan
from boxdecode.tensors import tables
from boxdecode.tensors.fields import new_field, round_up
from boxdecode.tensors.layouts import Strided, Tiled
from boxdecode.tensors.port import Channels, Port

_EXACT_CHANNELS = 256  # Up to here, a sum of 8-bit products fits a float32 exactly.


def _basis_port(plan: Plan) -> Port:
    assert plan.params.mask_basis_input is not None
    return plan.ports[plan.params.mask_basis_input]


def has_integer_masks(plan: Plan, level: Level) -> bool:
    if plan.params.mask_basis_input is None:
        return False
    basis, coefficients = _basis_port(plan), level.channels["auxiliary"].port
    return basis.dtype.itemsize == coefficients.dtype.itemsize == 1 and basis.channels <= _EXACT_CHANNELS


def _product(plan: Plan, level: Level) -> Product:
    port, is_integer = _basis_port(plan), has_integer_masks(plan, level)
    both_scales = min(level.channels["auxiliary"].port.quantization.scale * port.quantization.scale, 3e38)
    return Product(
        fill=load_kernel("fill", port.storage, is_integer),
        is_integer=is_integer,
        basis_scale=1 if is_integer else port.quantization.scale,
        logit_scale=both_scales if is_integer else 1,
    )


def _basis_walk(port: Port) -> Walk:
    layout = port.layout
    if layout.pitch == layout.itemsize and port.grid[1] >= PLANE_PIXELS:
        return Walk.PLANES
    depth = min(layout.tile[2], port.channels) if isinstance(layout, Tiled) else port.channels
    channels_adjoin = layout.channel_stride == port.storage.lane_stride
    return Walk.ROWS if channels_adjoin and port.channels % CHUNK == depth % CHUNK == 0 else Walk.SCALAR


def new_basis(plan: Plan, binding: Binding) -> Basis:
    port = _basis_port(plan)
    (height, width), depth = port.grid, round_up(port.channels, CHUNK)
    return Basis(
        field=new_field(binding, Channels(port, 0, port.channels), 1),
        width=width,
        height=height,
        x_scale=width / plan.params.model_input_size[0],
        y_scale=height / plan.params.model_input_size[1],
        walk=_basis_walk(port),
        run_width=width if isinstance(port.layout, Strided) else port.layout.tile[1],
        pitch=port.layout.pitch,
        band_rows=max(BAND_PIXELS // width, 1),
        products=span([_product(plan, level) for level in plan.recipe.levels]),
        coefficients=blank_span(np.float32, depth),
        weights=blank_span(np.uint8, 4 * depth),
        offsets=blank_span(np.int64, depth // CHUNK),
        partials=blank_span(np.float32, PARTS * width + CHUNK),
        pixel=blank_span(np.float32, depth),
        band_logits=blank_span(np.float32, max(width, BAND_PIXELS) + BYTE_LANES),
        band_bytes=blank_span(np.uint8, max(width, BAND_PIXELS) + BYTE_LANES),
        saturation=tables.least_passing_value(1, True),
    )
