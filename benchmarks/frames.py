"""Frames in each dtype and layout, and the calls that decode them with boxdecode."""

from functools import partial

import numpy as np

import boxdecode as bd
from benchmarks import command
from benchmarks.numpy_peer import Tensor
from benchmarks.one_read import one_read
from tests.support.storage import encode


class Frame:
    """Named H, W, C tensors, stored as a runtime would return them."""

    def __init__(self, tensors, dtype, layout="nhwc", limits=None):
        self.layout, self.arrays, self.quantization = layout, {}, {}
        for name, values in tensors.items():
            array, self.quantization[name] = encode(values, dtype, (limits or {}).get(name))
            if layout == "nchw":
                self.arrays[name] = np.moveaxis(np.moveaxis(array, 2, 0).copy(), 0, 2)
            else:
                self.arrays[name] = np.ascontiguousarray(array)

    def named(self, prefix):
        return [name for name in self.arrays if name.startswith(prefix)]

    def pairs(self, prefix):
        return [(self.arrays[name], self.quantization[name]) for name in self.named(prefix)]

    def rows(self, prefix, channels=slice(None)):
        return [Tensor(a.reshape(-1, a.shape[2])[:, channels], q) for a, q in self.pairs(prefix)]

    def anchor_rows(self, prefix, width, channels=slice(None)):
        """For a peer. Where no view has a row for each anchor, it gets a copy for nothing."""
        return [Tensor(array.reshape(-1, width)[:, channels], q) for array, q in self.pairs(prefix)]

    def grids(self, prefix):
        return [array.shape[:2] for array, _ in self.pairs(prefix)]

    def basis(self):
        return Tensor(*self.pairs("proto")[0]) if "proto" in self.arrays else None

    def stored(self, array):
        if self.layout == "blocked":
            tile = bd.MlaCBlocked((1, *array.shape[1:]))
            return bd.pack(array, tile), bd.TensorSpec(array.shape, array.dtype, layout=tile)
        if self.layout == "padded":
            lanes = 16 // array.itemsize
            array = np.pad(array, ((0, 0), (0, 0), (0, -array.shape[2] % lanes)))[..., : array.shape[2]]
        return array, bd.TensorSpec.of(array)

    def _marked(self, array, regions):
        marks = np.zeros_like(array, f"i{array.itemsize}")
        for region in regions:
            marks[region] = -1
        return self.stored(array)[0], self.stored(marks)[0]

    def reader(self, prefix, region=..., boxes=()):
        """One read of that region of these tensors, and of a 640-pixel model's mask basis under the boxes."""
        pairs = [self._marked(array, [region]) for array, _ in self.pairs(prefix)]
        if "proto" in self.arrays:
            crops = np.ceil(np.divide(boxes, 4)).astype(int)
            regions = [np.s_[top:bottom, left:right] for left, top, right, bottom in crops]
            pairs.append(self._marked(self.arrays["proto"], regions))
        return one_read(pairs)

    def _as_output(self, array):
        """With a batch axis. A list of anchors has that in place of its height."""
        if len(array) == 1 < array.shape[1]:
            return array
        return np.moveaxis(array, 2, 0)[None] if self.layout == "nchw" else array[None]

    def outputs(self):
        return [self._as_output(self.stored(array)[0]) for array in self.arrays.values()]

    def decoder(self, model_size, **options):
        quantization = list(self.quantization.values())
        options = {"iou": 0.45, **options}  # as the peers have it
        return bd.Decoder.from_outputs(self.outputs(), model_size, quantization=quantization, **options)

    def contenders(self, heads, options, **params):
        """A call for each interface that takes this frame, and what `execute` found.

        `heads` gives a tensor's name, less its level, for each field of `Head`. `options` tell `Decoder`
        what `params` tell the lifecycle.
        """
        ports, size = list(self.arrays), params["model_input_size"]
        tensors, specs = zip(*map(self.stored, self.arrays.values()), strict=True)
        levels = [
            bd.Head(*(name and ports.index(f"{name}{level}") for name in heads))
            for level in range(len(self.named(heads[0])))
        ]
        params = {"mode": "general", **params}
        if "proto" in ports:
            params["mask_basis_input"] = ports.index("proto")
        quantization = {port: q for port, q in enumerate(self.quantization.values()) if q}
        request = bd.Params(heads=levels, quantization=quantization, original_image_size=size, **params)
        plan = bd.check_inference(specs, None, request)
        context, results = bd.ExecutionContext(plan), plan.allocate_outputs()

        def execute(tensors=tensors):
            return context.execute(tensors, results)

        calls, count = {"execute": execute}, execute()
        save = partial(command.raw_buffers, plan, tensors, params)
        if self.layout != "blocked":
            rules = {"iou": plan.params.nms_iou_threshold or "auto", "multi_label": request.multi_label}
            options = {"confidence": request.detection_threshold, **rules, **options}
            options["class_agnostic"] = request.class_agnostic
            options["max_detections"] = request.max_detections
            decoder, outputs = self.decoder(size, **options), self.outputs()
            calls["Decoder"] = lambda: decoder(outputs, image_size=size)
            if len(calls["Decoder"]()) != count:
                raise SystemExit(f"{decoder} did not find the {count} objects that execute found")
            if self.layout != "padded":
                save = partial(command.capture, outputs, self.quantization.values(), size, options)
        calls["command"] = command.decode_command(save)
        corners, sizes = results[0][:count, :2], results[0][:count, 2:]
        return calls, (np.hstack([corners, corners + sizes]), results[1][:count], results[2][:count])
