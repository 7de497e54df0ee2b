"""Frames in each dtype and layout, and the calls that decode them with boxdecode."""

from dataclasses import replace

import numpy as np

import boxdecode as bd
from benchmarks.numpy_peer import Tensor
from benchmarks.one_read import one_read
from tests.support.storage import encode


class Frame:
    """Named H, W, C tensors, stored as a runtime would return them."""

    def __init__(self, tensors, dtype, layout="nhwc", limits=None):
        self.layout, self.arrays, self.quantization = layout, {}, {}
        for name, values in tensors.items():
            array, self.quantization[name] = encode(values, dtype, (limits or {}).get(name))
            self.arrays[name] = (
                np.moveaxis(np.moveaxis(array, 2, 0).copy(), 0, 2) if layout == "nchw" else array
            )

    def named(self, prefix):
        return [name for name in self.arrays if name.startswith(prefix)]

    def pairs(self, prefix):
        return [(self.arrays[name], self.quantization[name]) for name in self.named(prefix)]

    def rows(self, prefix, channels=slice(None), anchors=1):
        pairs = self.pairs(prefix)
        return [Tensor(array.reshape(-1, array.shape[2] // anchors)[:, channels], q) for array, q in pairs]

    def grids(self, prefix):
        return [array.shape[:2] for array, _ in self.pairs(prefix)]

    def stored(self, array):
        if self.layout == "blocked":
            tile = bd.MlaCBlocked((1, *array.shape[1:]))
            return bd.pack(array, tile), bd.TensorSpec(array.shape, array.dtype, layout=tile)
        if self.layout == "padded":
            lanes = 16 // array.itemsize
            array = np.pad(array, ((0, 0), (0, 0), (0, -array.shape[2] % lanes)))[..., : array.shape[2]]
        return array, bd.TensorSpec.of(array)

    def reader(self, *prefixes):
        return one_read([self.stored(array)[0] for prefix in prefixes for array, _ in self.pairs(prefix)])

    def executor(self, heads, basis=None, **params):
        """`heads` gives a tensor's name, less its level, for each field of `Head`."""
        ports, (tensors, specs) = list(self.arrays), zip(*map(self.stored, self.arrays.values()), strict=True)
        levels = range(len(self.named(heads[0])))
        params = bd.Params(
            heads=[bd.Head(*(name and ports.index(f"{name}{level}") for name in heads)) for level in levels],
            mask_basis_input=basis and ports.index(basis),
            quantization={n: q for n, q in enumerate(self.quantization.values()) if q},
            **{"mode": "general", **params},
        )
        plan = bd.check_inference(specs, None, replace(params, original_image_size=params.model_input_size))
        context, outputs = bd.ExecutionContext(plan), plan.allocate_outputs()

        def execute(tensors=tensors):
            return context.execute(tensors, outputs)

        count = execute()
        boxes = np.hstack([outputs[0][:count, :2], outputs[0][:count, :2] + outputs[0][:count, 2:]])
        return execute, (boxes, *(output[:count].copy() for output in (*outputs[1:3], *outputs[4:])))

    def outputs(self):
        return [
            np.moveaxis(a, 2, 0)[None] if self.layout == "nchw" else a[None] for a in self.arrays.values()
        ]

    def decoder(self, model_size, **options):
        outputs = self.outputs()
        decoder = bd.Decoder.from_outputs(
            outputs, model_size, quantization=list(self.quantization.values()), **options
        )
        return lambda: decoder(outputs, image_size=model_size)
