"""A checked input of a plan."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from boxdecode.abi.scanning import Storage
from boxdecode.checks import Array
from boxdecode.tensors.layouts import Layout, Tiled
from boxdecode.tensors.quantization import Quantization


@dataclass(frozen=True)
class Port:
    """One input of a plan: an H, W, C tensor, and how it is stored."""

    index: int
    dtype: np.dtype[Any]
    layout: Layout
    quantization: Quantization

    @property
    def field(self) -> str:
        return f"inputs[{self.index}]"

    @property
    def grid(self) -> tuple[int, int]:
        """(height, width)"""
        return self.layout.shape[0], self.layout.shape[1]

    @property
    def channels(self) -> int:
        return self.layout.shape[2]

    @property
    def storage(self) -> Storage:
        return Storage(self.dtype.name, isinstance(self.layout, Tiled) and self.dtype.itemsize == 2)


@dataclass(frozen=True)
class Channels:
    """Some channels of a port. Value i of anchor a is channel `first + a * anchor_step + i * step`."""

    port: Port
    first: int = 0
    count: int = 0
    anchor_step: int = 0
    step: int = 1

    def numbers(self, anchors: int) -> Array:
        """By anchor and value."""
        return self.first + np.arange(anchors)[:, None] * self.anchor_step + np.arange(self.count) * self.step
