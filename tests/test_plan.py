"""Planning refuses every mistake that does not depend on a frame."""

import copy
import dataclasses
import pickle

import numpy as np
import pytest

import boxdecode as bd
from tests.support.small import refused

Spec, Head = bd.TensorSpec, bd.Head
BOX, SCORE = Spec((8, 8, 64), "bfloat16"), Spec((8, 8, 3), "bfloat16")
INT8 = [Spec((8, 8, 64), "int8"), Spec((8, 8, 3), "int8")]
POSE = {"task": "pose", "heads": [Head(0, 1, auxiliary_input=2)]}
MASKS = POSE | {"task": "segmentation", "mask_basis_input": 3}
MASK_PORTS = [BOX, SCORE, Spec((8, 8, 32), "bfloat16"), Spec((160, 160, 32), "bfloat16")]


def plan(inputs=(BOX, SCORE), outputs=None, **changes):
    usual = {
        "profile": "yolo_dfl_v1",
        "model_input_size": (640, 640),
        "num_classes": 3,
        "heads": [Head(0, 1)],
    }
    return bd.check_inference(inputs, outputs, bd.Params(**usual | {"max_detections": 4} | changes))


def specs(dtype, grid, *channels):
    return [Spec((*grid, count), dtype) for count in channels]


def each(name, *values):
    """A case for each bad value of one setting."""
    return [(name, {name: value}) for value in values]


def with_scores(field, *bad_specs):
    return [(field, {"inputs": [BOX, spec]}) for spec in bad_specs]


def ids(case):
    return case if isinstance(case, str) else ""


@pytest.mark.parametrize(
    ("field", "changes"),
    [
        ("profile", {"profile": "yolo"}),
        ("mode", {"mode": 1}),
        ("task", {"profile": "yolox_v1", "task": "pose"}),
        ("task", {"heads": POSE["heads"], "inputs": MASK_PORTS[:3]}),
        ("score_activation", {"score_activation": "softmax"}),
        *each("detection_threshold", -0.1, 1.1, np.nan, "0.5", None, True),
        ("nms_iou_threshold", {"nms_iou_threshold": np.inf}),
        *each("model_input_size", 640, (640,), (0, 1), (1.5, 2), (2**70, 1)),
        ("original_image_size", {"original_image_size": (640, 480, 3)}),
        ("original_image_size", {"original_image_size": (9, 9), "transform": bd.Transform((8, 8))}),
        ("model_input_size", {"model_input_size": (320, 640), "inputs": specs("float32", (4, 8), 64, 3)}),
        *each("max_detections", 0, 65537, 1.0),
        ("max_detections", MASKS | {"inputs": MASK_PORTS, "max_detections": 65536}),
        ("classes", {"classes": [3]}),
        ("multi_label", {"multi_label": "yes"}),
        ("rcnn_per_level_topk", {"rcnn_per_level_topk": 1}),
        ("anchors", {"anchors": [[(1, 1)]]}),
        ("heads", {"heads": []}),
        ("heads", {"heads": [Head(0, 1, 2)], "inputs": [BOX, SCORE, Spec((8, 8, 1), "bfloat16")]}),
        ("heads[0]", {"heads": [(0, 1)]}),
        ("heads[0].scores_input", {"heads": [Head(0, 2)]}),
        ("heads[0].boxes_input", {"heads": [Head(-1, 1)]}),
        ("heads[1]", {"heads": [Head(0, 1), Head(0, 1)]}),
        ("inputs", {"inputs": []}),
        ("inputs", {"inputs": specs("bfloat16", (30000, 30000), 64, 3)}),
        ("inputs[2]", {"inputs": [BOX, SCORE, SCORE]}),
        ("inputs[1]", {"num_classes": 80}),
        *with_scores("inputs[1]", Spec((8, 4, 3), "bfloat16"), np.zeros((8, 8, 3))),
        *with_scores("inputs[1].shape", *(Spec(bad, "int8") for bad in ((8, 3), (2, 8, 8, 3), (8, 0, 3)))),
        *with_scores("inputs[1].dtype", *(Spec((8, 8, 3), bad) for bad in ("float64", ">f4", "x", None))),
        *with_scores("inputs[1].strides", Spec((8, 8, 3), "int8", (3, 1))),
        *with_scores("inputs[1]", Spec((8, 8, 3), "int8", (2**61, 3, 1))),
        *with_scores("inputs[1].layout", Spec((8, 8, 3), "int8", layout=bd.MlaCBlocked((0, 8, 3)))),
        ("quantization[1]", {"inputs": INT8, "quantization": {0: (1, 0)}}),
        ("quantization[0]", {"quantization": {0: bd.Quantization(1, 0)}}),
        ("quantization", {"quantization": {2: (1, 0)}}),
        *[
            ("quantization[0].scale", {"inputs": INT8, "quantization": {0: (bad, 0)}})
            for bad in (0, -1, np.nan, 1e-60)
        ],
        ("quantization[0].zero_point", {"inputs": INT8, "quantization": {0: (1, 128)}}),
        ("inputs[2]", POSE | {"inputs": MASK_PORTS[:3]}),
        ("inputs[2]", POSE | {"inputs": [BOX, SCORE, Spec((4, 4, 51), "bfloat16")]}),
        ("keypoints", POSE | {"keypoints": 0}),
        ("mask_basis_input", {"mask_basis_input": 1}),
        ("mask_basis_input", MASKS | {"inputs": MASK_PORTS[:3], "mask_basis_input": None}),
        (
            "heads[0]",
            MASKS | {"inputs": MASK_PORTS, "heads": [Head(3, 3, auxiliary_input=3)], "mode": "general"},
        ),
    ],
    ids=ids,
)
def test_refusals_name_the_culprit(field, changes):
    with refused(field):
        plan(**changes)


@pytest.mark.parametrize(
    ("field", "changes"),
    [
        ("num_classes", {"num_classes": 337, "inputs": [BOX, Spec((8, 8, 337), "bfloat16")]}),
        ("inputs[0].dtype", {"inputs": specs("float16", (8, 8), 64, 3)}),
        ("inputs[1]", {"inputs": [BOX, Spec((8, 8, 3), "float32")]}),
        ("inputs[2]", POSE | {"inputs": [BOX, SCORE, Spec((8, 8, 51), "float32")]}),
        ("inputs[0].shape", {"inputs": specs("bfloat16", (1, 40000), 64, 3)}),
        ("keypoints", POSE | {"keypoints": 21, "inputs": [BOX, SCORE, Spec((8, 8, 63), "bfloat16")]}),
        ("inputs[2]", POSE | {"inputs": [BOX, SCORE, Spec((8, 8, 34), "bfloat16")]}),
        ("heads", {"task": "pose", "inputs": [BOX, Spec((8, 8, 54), "bfloat16")]}),
        ("model_input_size", MASKS | {"inputs": MASK_PORTS, "model_input_size": (320, 320)}),
        ("mask_basis_input", MASKS | {"inputs": [*MASK_PORTS[:3], Spec((80, 80, 32), "bfloat16")]}),
        (
            "heads",
            {
                "profile": "yolo26_v1",
                "task": "pose",
                "inputs": specs("bfloat16", (8, 8), 4, 3, 51) * 4,
                "heads": [Head(n, n + 1, auxiliary_input=n + 2) for n in range(0, 12, 3)],
            },
        ),
    ],
    ids=ids,
)
def test_device_bounds_say_that_general_mode_lifts_them(field, changes):
    with refused(field, 'mode="general"'):
        plan(**changes)
    assert plan(**changes, mode="general").outputs[0].dtype == np.float32


@pytest.mark.parametrize(
    ("field", "index", "spec"),
    [
        ("outputs[0].dtype", 0, Spec((4, 4), "float32")),
        ("outputs[1].shape", 1, Spec((5,), "float32")),
        ("outputs[2]", 2, Spec((4,), "int32", (8,))),
        ("outputs", 4, Spec((4,), "int32")),
    ],
)
def test_stated_outputs_are_checked(field, index, spec):
    outputs = [Spec.of(array) for array in plan().allocate_outputs()]
    assert plan(outputs=outputs).outputs == plan().outputs
    outputs[index : index + 1] = [spec]
    with refused(field):
        plan(outputs=outputs)


def test_leading_axes_of_length_one_and_enums_are_taken():
    inputs = [Spec((1, 1, 1, 8, 8, 64), "bfloat16"), SCORE]
    made = plan(inputs, profile=bd.Profile.YOLO_DFL_V1, task=bd.Task.DETECTION)
    assert made.inputs[0].shape == (8, 8, 64)


def test_a_plan_owns_what_it_was_given_and_pickles():
    heads, quantization, anchors = [Head(0, 0)], {0: (0.5, 1)}, np.ones((1, 3, 2))
    inputs = [Spec((8, 8, 24), "int8")]
    made = plan(inputs, profile="yolov5_v1", heads=heads, quantization=quantization, anchors=anchors)
    heads.clear()
    quantization.clear()
    anchors.fill(9)
    for kept in (made, pickle.loads(pickle.dumps(made))):
        assert kept.params.heads == (Head(0, 0),)
        assert (kept.params.quantization[0].scale, kept.params.anchors.max()) == (0.5, 1)
    with pytest.raises(dataclasses.FrozenInstanceError):
        made.outputs = ()
    with pytest.raises(TypeError):
        made.params.quantization[0] = None


def test_a_plans_params_can_be_copied_and_stay_read_only():
    params = plan(INT8, quantization={0: (0.5, 1), 1: (2, 0)}).params
    assert dataclasses.asdict(params)["quantization"][0] == {"scale": 0.5, "zero_point": 1}
    for kept in (params, copy.deepcopy(params), pickle.loads(pickle.dumps(params))):
        assert kept == params
        for change in (kept.quantization.clear, kept.quantization.popitem, kept.quantization.update):
            with pytest.raises(TypeError):
                change()


def test_split_cuts_one_buffer_into_ports():
    tiled = Spec((8, 8, 64), "bfloat16", layout=bd.MlaCBlocked((1, 8, 64)))
    made = plan([tiled, Spec((8, 8, 3), "bfloat16", (128, 16, 2))])
    buffer = np.zeros(8192 + 1024, np.uint8)
    places = [(port.ctypes.data - buffer.ctypes.data, port.size) for port in made.split(buffer)]
    assert places == [(0, 8192), (8192, 1024)]
    assert [port.ctypes.data - buffer.ctypes.data for port in made.split(buffer, [1024, 0])] == [1024, 0]
    for wrong in (buffer[1:], bytes(20000)):
        with refused("buffer", "9,216"):
            made.split(wrong)
    with refused("buffer", "offsets"):
        made.split(buffer, [0, 9000])
    with refused("offsets"):
        made.split(buffer, [0, -1])


def test_tiles_whose_offsets_would_overflow_are_refused():
    basis = Spec((8300, 8300, 1), "bfloat16", layout=bd.MlaCBlocked((8300, 8300, 1)))
    with refused("inputs[3]", "bytes"):
        plan([BOX, SCORE, Spec((8, 8, 1), "bfloat16"), basis], **MASKS, mode="general", max_detections=1)


def test_a_tall_list_and_numpy_scalars_are_taken():
    inputs = [Spec((400_000, 1, 84), "float32")]
    settings = {
        "normalized": np.False_,
        "rcnn_per_level_topk": np.int64(0),
        "detection_threshold": np.float16(0.5),
    }
    made = plan(inputs, profile="decoded_v1", mode="general", heads=[Head(0, 0)], num_classes=80, **settings)
    assert [spec.nbytes for spec in made.outputs] == [64, 16, 16, 4]
    with refused("quantization[0].scale"):
        plan(INT8, quantization={0: (np.float16(0), 0), 1: (1, 0)})
