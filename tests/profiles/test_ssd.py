import numpy as np
import pytest

import boxdecode as bd
from boxdecode.profiles.ssd_recipes import SSD_RECIPES
from tests.support.shared import capture
from tests.support.small import decode, refused
from tests.support.storage import encode


def test_mobilenet_priors_are_the_trained_models():
    """The model stores them in 8 bits, so they are good to half of a step of 0.00645."""
    anchors = capture("ssd-mobilenet-v1__bus")["anchors"]
    np.testing.assert_allclose(
        SSD_RECIPES["mobilenet300"].priors(flat=True), anchors[:, [1, 0, 3, 2]], atol=0.00323
    )


@pytest.mark.parametrize(
    ("name", "total", "index", "prior"),
    [
        ("ssd300", 8732, 1, (12 / 300, 4 / 300, 0.07, 0.07)),
        ("ssd300", 8732, 38 * 38, (4 / 300, 4 / 300, 0.10247, 0.10247)),
        ("ssd300", 8732, -1, (0.5, 0.5, 0.61518, 1)),
        ("mobilenet320", 2034, 4, (0.075, 0.025, 0.28284, 0.14142)),
        ("torchvision_lite320", 3234, 1, (0.025, 0.025, 0.26458, 0.26458)),
        ("torchvision_lite320", 3234, -1, (0.5, 0.5, 0.54848, 1)),
    ],
)
def test_priors_worked_by_hand(name, total, index, prior):
    priors = SSD_RECIPES[name].priors(flat=True)
    assert len(priors) == total
    np.testing.assert_allclose(priors[index], prior, atol=1e-5)


@pytest.mark.parametrize("dtype", ["int8", "float32"])
@pytest.mark.parametrize("name", SSD_RECIPES)
def test_levels_in_each_recipes_channel_order_equal_its_flat_list(name, dtype):
    rng, recipe = np.random.default_rng(0), SSD_RECIPES[name]
    levels, flat, quantization = [], [[], []], []
    for grid, _, anchors in recipe.shapes:
        for role, values in enumerate(
            [rng.normal(size=(grid, grid, anchors, 4)), rng.normal(-6, 2, (grid, grid, anchors, 21))]
        ):
            values[..., 0] += 6 * role
            values, scale = encode(values, dtype, (-16, 8))
            channels = values.swapaxes(2, 3) if name == "ssd300" else values
            levels.append(channels.reshape(grid, grid, -1).transpose(2, 0, 1)[None].copy())
            flat[role].append(
                (np.moveaxis(values, 2, 0) if name == "ssd300" else values).reshape(-1, values.shape[3])
            )
            quantization.append(scale)
    flat = [np.concatenate(rows).T[None] if name == "ssd300" else np.concatenate(rows)[None] for rows in flat]
    results = []
    for outputs in (levels, flat):
        options = {
            "quantization": quantization[: len(outputs)],
            "iou": None,
            "confidence": 0.6,
            "max_detections": 5000,
        }
        decoder = bd.Decoder.from_outputs(outputs, (recipe.side, recipe.side), export="ssd", **options)
        found = decoder(outputs, image_size=(900, 500))
        assert f"ssd_recipe='{name}'" in repr(decoder)
        results.append(sorted(np.column_stack([found.class_id, found.confidence, found.xyxy]).tolist()))
    assert results[0] == results[1]
    assert len(results[0]) > 10 and results[0][0][0] > 0


def test_own_priors():
    outputs = [np.float32([[[1, 0, 0, np.log(2) / 0.2]]]), np.float32([[[-9, -9, 9]]])]
    options = {"export": "ssd", "priors": [[0.5, 0.5, 0.2, 0.2]], "axis_order": "nhwc"}
    decoder = bd.Decoder.from_outputs(
        outputs, (100, 100), box_format="cxcywh", activation="softmax", **options
    )
    found = decoder(outputs, image_size=(100, 200))
    np.testing.assert_allclose(found.xyxy, [[42, 60, 62, 140]], atol=1e-4)
    assert found.class_id.tolist() == [2]
    with refused("priors", "box_format"):
        bd.Decoder.from_outputs(outputs, (100, 100), **options)


def test_unknown_shapes_need_priors():
    with refused("ssd_recipe", "your own priors"):
        decode([np.zeros((1, 7, 4)), np.zeros((1, 7, 3))], profile="ssd_v1", model_input_size=(300, 300))
