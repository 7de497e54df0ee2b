"""Seeded sets of boxes, and ONNX Runtime's NMS."""

import numpy as np


def _boxes(rng, centres, sizes):
    boxes = np.hstack([centres - sizes / 2, centres + sizes / 2]).astype(np.float32)
    return boxes, rng.uniform(0.01, 1, len(boxes)).astype(np.float32)


def sparse(rng, count):
    return _boxes(rng, rng.uniform(0, 100 * count**0.5, (count, 2)), rng.uniform(10, 100, (count, 2)))


def crowded(rng, count):
    """About twenty boxes on each object, and objects that touch."""
    objects = rng.integers(0, count // 20 + 1, count)
    centres = rng.uniform(0, 12 * count**0.5, (count, 2))[objects]
    sizes = rng.uniform(20, 120, (count, 2))[objects]
    return _boxes(
        rng, centres + sizes * rng.normal(0, 0.1, (count, 2)), sizes * rng.lognormal(0, 0.15, (count, 2))
    )


def packed(rng, count):
    """Boxes of 10 to 300 pixels in a square of 900, however many they are."""
    return _boxes(rng, rng.uniform(0, 900, (count, 2)), rng.uniform(10, 300, (count, 2)))


def equal_scores(rng, count):
    return sparse(rng, count)[0], np.full(count, 0.5, np.float32)


def identical(rng, count):
    return _boxes(rng, np.full((count, 2), 50.0), np.full((count, 2), 30.0))


def huge_and_tiny(rng, count):
    sizes = np.where(rng.random((count, 1)) < 0.1, 3000, 3) * rng.lognormal(0, 0.5, (count, 2))
    return _boxes(rng, rng.uniform(0, 5000, (count, 2)), sizes)


def any_shape(rng, count):
    return _boxes(rng, rng.uniform(-500, 500, (count, 2)), 10 ** rng.uniform(-1, 3, (count, 2)))


def far_apart(rng, count):
    """Sizes over six orders of magnitude, and few overlaps."""
    return _boxes(rng, rng.uniform(0, 300 * count**0.5, (count, 2)), 10 ** rng.uniform(-2, 4, (count, 2)))


def many_scales(rng, count):
    """Each size has a region of its own, and the smallest are far below a pixel."""
    units = 10.0 ** rng.choice([-20, -9, -2, 0, 2], (count, 1))
    centres = units * rng.uniform(1, 2, (count, 2)) * count**0.5
    return _boxes(rng, centres, units * rng.uniform(0.2, 1, (count, 2)))


def whole_pixels(rng, count):
    """Many IoUs here are exactly a round number."""
    corners = rng.integers(0, 3 * count**0.5 + 2, (count, 2))
    boxes = np.hstack([corners, corners + rng.integers(1, 11, (count, 2))])
    return boxes.astype(np.float32), sparse(rng, count)[1]


BOX_SETS = {
    make.__name__.replace("_", " "): make
    for make in (
        sparse,
        crowded,
        equal_scores,
        identical,
        huge_and_tiny,
        any_shape,
        far_apart,
        many_scales,
        whole_pixels,
    )
}


def onnx_runtime_nms(boxes, scores, iou, capacity=None, threshold=-1.0):
    """A call that returns the kept indices."""
    import onnxruntime
    from onnx import helper

    feed = {
        "boxes": boxes[None],
        "scores": scores[None, None],
        "capacity": np.array([capacity or len(scores)]),
        "iou": np.float32([iou]),
        "threshold": np.float32([threshold]),
    }
    inputs = [
        helper.make_tensor_value_info(n, helper.np_dtype_to_tensor_dtype(a.dtype), a.shape)
        for n, a in feed.items()
    ]
    node = helper.make_node("NonMaxSuppression", list(feed), ["kept"])
    graph = helper.make_graph([node], "nms", inputs, [helper.make_empty_tensor_value_info("kept")])
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)], ir_version=8)
    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(model.SerializeToString(), settings)
    return lambda: session.run(None, feed)[0][:, 2]
