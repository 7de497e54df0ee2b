import numpy as np
import pytest

import boxdecode as bd
from tests.support import reference
from tests.support.scenarios import Scenario, encoded
from tests.support.small import decode
from tests.support.storage import BFLOAT16

CROPS = [
    *[(left, 7, left + width, 11) for width in (1, 2, 3, 4, 9) for left in (0, 77, 160 - width)],
    (0, 0, 160, 160),
    (0, 158, 160, 160),
    (157, 157, 160, 160),
    (-9, -9, 3, 2),
    (150, 150, 190, 190),
    (20, 20, 20.2, 60),  # empty once rounded
    (170, 5, 180, 9),
]
SETTINGS = {
    "profile": "yolo26_v1",
    "task": "segmentation",
    "heads": [bd.Head(0, 1, auxiliary_input=2)],
    "mask_basis_input": 3,
}


def cropped(crop, dtype):
    """Two detections with this crop, and a slot to spare. A 1 x 1 grid has its centre at basis pixel 80."""
    rng, (left, top, right, bottom) = np.random.default_rng(0), crop
    distances = np.array([[[80 - left, 80 - top, right - 80, bottom - 80]]]) / 160
    tensors = [distances, np.ones((1, 1, 2)), rng.normal(size=(1, 1, 32)), rng.normal(size=(160, 160, 32))]
    sizes = {
        "model_input_size": (640, 640),
        "original_image_size": (640, 640),
        "num_classes": 2,
        "max_detections": 3,
    }
    return encoded(
        tensors, ["float32", "float32", dtype, dtype], mode="general", multi_label=True, **SETTINGS, **sizes
    )


@pytest.mark.parametrize("dtype", ["int8", "bfloat16"])
@pytest.mark.parametrize("crop", CROPS, ids=str)
def test_narrow_wide_and_edge_crops(crop, dtype):
    assert cropped(crop, dtype).check(layouts=["dense", "nchw", "blocked"]) == 2


@pytest.mark.parametrize("crop", CROPS, ids=str)
def test_a_zero_selector_gives_127_inside_the_crop(crop):
    scenario = cropped(crop, "int8")
    scenario.arrays[2][:] = scenario.params.quantization[2].zero_point
    scenario.check()
    assert set(np.unique(scenario.execute()[4])) <= {0, 127}


def test_device_crops_round_and_general_ones_do_not():
    arrays = [
        np.array([[[80 - 10.4, 80 - 10.6, 20.4 - 80, 20.6 - 80]]]) / 160,
        np.ones((1, 1, 1)),
        np.zeros((1, 1, 32)),
        np.zeros((160, 160, 32)),
    ]
    for mode, expected in (("device", [10, 19, 11, 20]), ("general", [11, 20, 11, 20])):
        rows, columns = np.nonzero(decode(arrays, mode=mode, **SETTINGS)[3][0])
        assert [columns.min(), columns.max(), rows.min(), rows.max()] == expected


def mask_of(logits):
    """The bytes of a full crop whose dot products are these 25,600 numbers."""
    basis, selector = np.zeros((160, 160, 32), logits.dtype), np.eye(32, dtype=logits.dtype)[None, :1]
    basis[..., 0] = logits.reshape(160, 160)
    arrays = [np.ones((1, 1, 4), logits.dtype), np.ones((1, 1, 1), logits.dtype), selector, basis]
    params = bd.Params(
        model_input_size=(640, 640),
        original_image_size=(640, 640),
        num_classes=1,
        max_detections=1,
        **SETTINGS,
    )
    return Scenario(arrays, params).execute(layout="blocked")[4].ravel()


def test_bytes_are_exact_on_both_sides_of_every_step():
    steps = np.float32([*np.log(np.arange(1, 255) / np.arange(254, 0, -1)), 16.635532, 10])
    logits = (steps.view(np.int32)[:, None] + np.arange(-50, 50, dtype=np.int32)).view(np.float32).ravel()
    np.testing.assert_array_equal(
        mask_of(logits), np.nan_to_num(reference.sigmoid(logits) * np.float32(255)).astype(np.uint8)
    )


def test_every_bf16_word_is_rebuilt_from_its_planes():
    for words in np.resize(np.arange(65536, dtype=np.uint16), (3, 25600)).view(BFLOAT16):
        expected = np.nan_to_num(reference.sigmoid(words.astype(np.float32)) * np.float32(255))
        np.testing.assert_array_equal(mask_of(words), expected.astype(np.uint8))


def test_integer_sums_are_exact_at_the_extremes():
    arrays = [
        np.ones((1, 1, 4), np.int8),
        np.ones((1, 1, 1), np.int8),
        np.full((1, 1, 32), -128, np.int8),
        np.full((160, 160, 32), -128, np.int8),
    ]
    quantization = {0: (1, 0), 1: (1, 0), 2: (1 / 2048, 127), 3: (1 / 1024, 127)}
    expected = int(reference.sigmoid(32 * 255 * 255 / 2**21) * np.float32(255))
    assert (decode(arrays, quantization=quantization, **SETTINGS)[3] == expected).all()


def test_an_int8_head_keeps_its_exact_sums_beside_a_float_one():
    rng = np.random.default_rng(0)
    head = [np.full((3, 3, 4), 9), rng.normal(2, 1, (3, 3, 1)), rng.normal(0, 0.3, (3, 3, 32))]
    scenario = encoded(
        [*head, *head, rng.normal(1, 1, (160, 160, 32))],
        ["float32"] * 3 + ["int8"] * 4,
        profile="yolo26_v1",
        task="segmentation",
        heads=[bd.Head(port, port + 1, auxiliary_input=port + 2) for port in (0, 3)],
        mask_basis_input=6,
        model_input_size=(640, 640),
        original_image_size=(640, 640),
        num_classes=1,
        nms_iou_threshold=None,
        max_detections=18,
    )
    assert scenario.check(rng, ["dense", "nchw", "blocked", "sparse"]) == 18
