"""Values that no network gives, and interrupts, leave a decoder's later answers as they were."""

import itertools
from functools import partial

import numpy as np
import pytest

import boxdecode as bd
from tests.stages.frames import FRAMES, outputs_of
from tests.support.designs import SEEDED, Published, darknet_heads
from tests.support.interrupts import is_interrupted

DESIGNED = [
    *(f"{face}__mosaic" for face in ("scrfd-500m", "yunet-s", "retinaface-mnet025", "blazeface-short")),
    *("nanodet-plus-m__coffee", "picodet-layout__page-a", SEEDED),
]
EXTREMES = np.float32([np.nan, np.inf, -np.inf, 3e38, -3e38, 1e9, -1e9, 0, 1, 1e-44])


def frame_of(name, **changes):
    """Its outputs, and a call that decodes them."""
    if name in FRAMES:
        named, size = outputs_of(name)
        outputs, options = [np.float32(one) for one in named.values()], {"export": name}
    elif name == "darknet":
        size, options = (128, 96), {"export": name, "anchors": "yolov3"}
        outputs = darknet_heads(np.random.default_rng(0), size)
    else:
        frame = Published(name)
        outputs, size, options = frame.outputs, frame.size, frame.options
    return outputs, partial(
        bd.Decoder.from_outputs(outputs, size, **options | changes), image_size=(300, 200)
    )


def as_bytes(found):
    return [array.tobytes() for array in found.arrays().values()]


@pytest.mark.parametrize("options", [{}, {"confidence": 0, "max_detections": 7}])
@pytest.mark.parametrize("name", [*FRAMES, *DESIGNED, "darknet"])
def test_extreme_values(name, options):
    (outputs, decode), rng = frame_of(name, **options), np.random.default_rng(0)
    expected = as_bytes(decode(outputs))
    for value, share in itertools.product(EXTREMES, (0.01, 1)):
        spoilt = [one.copy() for one in outputs]
        for one in spoilt:
            if rng.random() < 0.6:
                one.flat[rng.integers(99) * (share < 1) :: round(1 / share) | 1] = value
        try:
            found = decode(spoilt)
        except bd.BoxDecodeError as refusal:
            assert "its scores are read as probabilities" in str(refusal)
        else:
            places = found.xy if name == "superpoint" else found.xyxy.reshape(-1, 2)
            assert ((places >= 0) & (places <= (300, 200))).all() and np.isfinite(found.confidence).all()
            assert np.isfinite(found.arrays().get("keypoints", 0)).all()
        assert as_bytes(decode(outputs)) == expected


@pytest.mark.parametrize("name", ["roi_heads", "superpoint", "blazeface-short__mosaic"])
def test_the_call_after_an_interrupt_is_right(name):
    """These have scratch or stages of their own."""
    outputs, decode = frame_of(name)
    other = [one[:300] if name == "roi_heads" else one * 0.9 for one in outputs]
    expected, _ = as_bytes(decode(outputs)), decode(other)
    for point in itertools.count():
        if not is_interrupted(lambda: decode(other), point):
            break
        assert as_bytes(decode(outputs)) == expected, point
    assert point > 100
