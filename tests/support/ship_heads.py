"""Write `tests/data/heads` from the float captures: `python -m tests.support.ship_heads`."""

import numpy as np

from tests.support.shared import HEADS, SHIPPED, capture, heads_of
from tests.support.storage import encode

if __name__ == "__main__":
    answers = {}
    for name, path in SHIPPED.items():
        frame = capture(name)
        answers |= {f"{name}.{key}": value for key, value in frame.items() if key.startswith("ref_")}
        arrays = {"model_size": frame["model_size"], "image_size": frame["original_size"]}
        for key, values in heads_of(frame).items():
            # A step of eight bits would move DETR's boxes by several pixels.
            arrays[key], quantization = encode(values, "int16" if "detr" in name else "int8")
            arrays[f"{key}_quant"] = [quantization.scale, quantization.zero_point]
        if path.parent == HEADS:
            np.savez_compressed(path, **arrays)
    np.savez_compressed(HEADS / "answers.npz", **answers)
