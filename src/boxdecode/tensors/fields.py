"""Describe a port's channels to the reader."""

from typing import Any
from weakref import WeakValueDictionary

import numpy as np

from boxdecode.abi.binding import Binding, View
from boxdecode.abi.scanning import Field
from boxdecode.abi.spans import part_of, span
from boxdecode.checks import Array
from boxdecode.kernel_table import load_kernel
from boxdecode.tensors.layouts import Tiled
from boxdecode.tensors.port import Channels


def round_up(count: int, step: int) -> int:
    return -(-count // step) * step


_CELL_TERMS: WeakValueDictionary[Tiled, Array] = WeakValueDictionary()


def _cell_terms(layout: Tiled) -> Array:
    """One table for all the fields and contexts that have this layout."""
    terms = _CELL_TERMS.get(layout)
    if terms is None:
        terms = np.empty((*layout.shape[:2], 3), np.int32)
        for rows in layout.row_bands():
            terms[rows] = np.stack(layout.cell_terms(rows[:, None], np.arange(layout.shape[1])), axis=-1)
        _CELL_TERMS[layout] = terms
    return terms


def _tile_terms(layout: Tiled, channels: Channels, anchors: int) -> dict[str, Any]:
    numbers = channels.numbers(anchors)
    # Channels adjoin up to the end of their block, their slice or the field.
    is_last = np.ones(numbers.shape, bool)
    is_last[:, :-1] = (layout.lane(numbers[:, 1:]) == 0) | (channels.step != 1)
    ends, positions = np.flatnonzero(is_last), np.arange(numbers.size)
    runs = ends[np.searchsorted(ends, positions)] + 1 - positions
    terms = np.stack([*layout.channel_terms(numbers.ravel()), runs], axis=-1)
    return {
        "width": layout.shape[1],
        "channel_stride": 1,
        "cell_terms": span(_cell_terms(layout)),
        "channel_terms": span(terms),
    }


def new_field(binding: Binding, channels: Channels, anchors: int) -> Field:
    port, layout = channels.port, channels.port.layout
    if isinstance(layout, Tiled):
        addressing = _tile_terms(layout, channels, anchors)
    else:
        addressing = {
            "origin": int(layout.offsets(0, 0, channels.first)),
            "row_stride": layout.strides[0],
            "column_stride": layout.strides[1],
            "anchor_stride": channels.anchor_step * layout.channel_stride,
            "channel_stride": channels.step * layout.channel_stride,
        }
    return Field(
        source=part_of(binding.views, View, port.index),
        read=load_kernel("read", port.storage),
        count=channels.count,
        zero_point=port.quantization.zero_point,
        scale=port.quantization.scale,
        **addressing,
    )
