from itertools import product

import numpy as np
import pytest

import boxdecode as bd
from boxdecode.families.ssd_recipes import SSD_RECIPES
from tests.support.exports import nchw
from tests.support.shared import capture, shared_path
from tests.support.small import decode, detect, refused
from tests.support.storage import encode


def test_mobilenet_priors_are_the_trained_models():
    """The model stores them in 8 bits, so they are good to half of a step of 0.00645."""
    stored = capture("ssd-mobilenet-v1__bus")["anchors"][:, [1, 0, 3, 2]]
    np.testing.assert_allclose(SSD_RECIPES["mobilenet300"].priors(flat=True), stored, atol=0.00323)


@pytest.mark.parametrize(
    ("name", "total", "index", "prior"),
    [
        ("ssd300", 8732, 1, (12 / 300, 4 / 300, 0.07, 0.07)),
        ("ssd300", 8732, 38 * 38, (4 / 300, 4 / 300, 0.10247, 0.10247)),
        ("ssd300", 8732, -1, (0.5, 0.5, 0.61518, 1)),
        ("ssd300", 8732, 4 * 38**2 + 6 * 19**2 + 9, (1, 16 / 300, 0.33, 0.33)),
        ("torchvision300", 8732, 1, (4 / 300, 4 / 300, 0.10247, 0.10247)),
        ("torchvision300", 8732, 4 * 38**2 + 6 * 19**2 + 6 * 9, (304 / 300, 16 / 300, 0.33, 0.33)),
        ("mobilenet320", 2034, 4, (0.075, 0.025, 0.28284, 0.14142)),
        ("torchvision_lite320", 3234, 1, (0.025, 0.025, 0.26458, 0.26458)),
        ("torchvision_lite320", 3234, -1, (0.5, 0.5, 0.54848, 1)),
    ],
)
def test_priors_worked_by_hand(name, total, index, prior):
    priors = SSD_RECIPES[name].priors(flat=True)
    assert len(priors) == total
    np.testing.assert_allclose(priors[index], prior, atol=1e-5)


def as_level(values, name):
    """From (rows, columns, anchors, values) to the publisher's NCHW."""
    channels = values.swapaxes(2, 3) if name == "ssd300" else values
    return nchw(channels.reshape(*values.shape[:2], -1))


def as_flat(levels, name):
    if name == "ssd300":
        levels = [np.moveaxis(level, 2, 0) for level in levels]
    rows = np.concatenate([level.reshape(-1, level.shape[3]) for level in levels])
    return rows.T[None] if name == "ssd300" else rows[None]


@pytest.mark.parametrize("dtype", ["int8", "float32"])
@pytest.mark.parametrize("name", SSD_RECIPES)
def test_levels_in_each_recipes_channel_order_equal_its_flat_list(name, dtype):
    rng, recipe = np.random.default_rng(0), SSD_RECIPES[name]
    tensors = []
    for shape in recipe.shapes:
        deltas, logits = rng.normal(size=(*shape, 4)), rng.normal(-6, 2, (*shape, 21))
        logits[..., 0] += 6
        tensors += [deltas, logits]
    tensors, quantization = zip(*(encode(values, dtype, (-16, 8)) for values in tensors), strict=True)
    levels = [as_level(values, name) for values in tensors]
    flat = [as_flat(tensors[0::2], name), as_flat(tensors[1::2], name)]
    options = {"export": "ssd", "iou": None, "confidence": 0.6, "max_detections": 5000}
    size, results = (recipe.side, recipe.side), []
    for outputs in (levels, flat):
        decoder = bd.Decoder.from_outputs(outputs, size, quantization=quantization[: len(outputs)], **options)
        found = decoder(outputs, image_size=(900, 500))
        assert f"ssd_recipe='{name}'" in repr(decoder)
        results.append(sorted(np.column_stack([found.class_id, found.confidence, found.xyxy]).tolist()))
    assert results[0] == results[1]
    assert len(results[0]) > 10 and results[0][0][0] > 0


def test_own_priors():
    outputs = [np.float32([[[1, 0, 0, np.log(2) / 0.2]]]), np.float32([[[-9, -9, 9]]])]
    options = {"export": "ssd", "priors": [[0.5, 0.5, 0.2, 0.2]], "axis_order": "nhwc"}
    found = detect(outputs, (100, 100), (100, 200), box_format="cxcywh", activation="softmax", **options)
    np.testing.assert_allclose(found.xyxy, [[42, 60, 62, 140]], atol=1e-4)
    assert found.class_id.tolist() == [2]
    with refused("priors", "box_format"):
        bd.Decoder.from_outputs(outputs, (100, 100), **options)


def test_unknown_shapes_need_priors():
    with refused("ssd_recipe", "your own priors"):
        decode([np.zeros((1, 7, 4)), np.zeros((1, 7, 3))], profile="ssd_v1", model_input_size=(300, 300))


def test_landmarks_on_priors_are_retinafaces():
    saved = np.load(shared_path("families/retinaface-mnet025__mosaic.npz"))
    width, height = size = tuple(saved["model_size"].tolist())
    priors = [
        ((x + 0.5) * stride / width, (y + 0.5) * stride / height, side / width, side / height)
        for stride, sides in zip((8, 16, 32), saved["min_sizes"], strict=True)
        for y, x, side in product(range(-(-height // stride)), range(-(-width // stride)), sides)
    ]
    params = {"profile": "ssd_v1", "task": "pose", "mode": "general", "heads": [bd.Head(0, 1, None, 2)]}
    params |= {"priors": priors, "box_format": "cxcywh", "score_activation": "identity", "keypoints": 5}
    params |= {"model_input_size": size, "detection_threshold": 0.6, "nms_iou_threshold": 0.4}
    _, scores, _, points = decode([saved[f"out{n}"] for n in range(3)], **params)
    np.testing.assert_array_equal(scores, saved["ref_scores"])
    np.testing.assert_allclose(points[..., :2], saved["ref_keypoints"].clip(0, size), atol=0.01)


def test_variances_and_clamp():
    params = {"profile": "ssd_v1", "mode": "general", "box_format": "cxcywh", "score_activation": "identity"}
    params |= {"priors": [(0.5, 0.5, 0.1, 0.1)], "variances": (0.5, 2), "clamp": np.log(3)}
    boxes = decode([[[[1, -1, np.log(2) / 2, 9]]], [[[0, 1]]]], **params)[0]
    np.testing.assert_allclose(boxes, [[352 - 64, 288 - 96, 128, 192]], atol=1e-3)
