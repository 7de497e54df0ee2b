"""Loaded decoders, device buffers and thresholds by class, against a plain decoder of the same frame."""

from functools import partial
from pathlib import Path

import numpy as np

import boxdecode as bd
from benchmarks.race import Race, check_same_objects, run
from boxdecode.sources.description_text import as_toml
from boxdecode.sources.descriptions import Description
from boxdecode.sources.layout_files import DevicePorts
from boxdecode.tensors.spec import MlaUnblocked

_FRAME = Path(__file__).parents[1] / "examples/coffee_yolov8n_int8.npz"


def _in_tiles(plan, arrays, kind):
    specs = [bd.TensorSpec(one.shape, one.dtype, layout=kind((1, *one.shape[1:]))) for one in arrays]
    plan = bd.check_inference(specs, None, plan.params)
    buffer = b"".join(bd.pack(array, spec.layout) for array, spec in zip(arrays, specs, strict=True))
    return bd.Decoder.from_toml(as_toml(Description(plan.params, DevicePorts(specs)), plan, None)), buffer


def races():
    saved, names = np.load(_FRAME), [f"{role}{level}" for level in range(3) for role in ("box", "cls")]
    arrays, scales = [saved[name] for name in names], [saved[f"{name}_quant"] for name in names]
    for confidence in (0.25, 0.001):
        build = partial(
            bd.Decoder.from_outputs, arrays, (640, 640), quantization=scales, confidence=confidence
        )
        plain = build()
        pairs = {
            "loaded": (bd.Decoder.from_toml(plain.to_toml()), arrays),
            "class_confidence": (build(class_confidence={41: confidence}), arrays),
            "blocked buffer": _in_tiles(plain.plan, arrays, bd.MlaCBlocked),
            "unblocked buffer": _in_tiles(plain.plan, arrays, MlaUnblocked),
            "plain": (plain, arrays),
        }
        calls = {name: partial(*pair, image_size=(600, 400)) for name, pair in pairs.items()}
        results = {name: ((one := call()).xyxy, one.confidence, one.class_id) for name, call in calls.items()}
        for name, result in results.items():
            check_same_objects(name, results["plain"], result)
        peers = {"plain": calls.pop("plain")}
        yield Race(f"described decoders at {confidence}", calls, peers)


if __name__ == "__main__":
    for race in races():
        run(race)
