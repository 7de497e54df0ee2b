"""Skipping cells by a bound writes the very bytes that the full scan does."""

import itertools
import warnings
from dataclasses import replace
from functools import partial

import numpy as np
import pytest

import boxdecode as bd
from boxdecode.abi.job import AUDIT_PERIOD
from tests.support.exports import sigmoid
from tests.support.interrupts import is_interrupted
from tests.support.small import plan_for, refused
from tests.support.storage import DTYPES, LAYOUTS, encode, store

SIZE = (256, 256)
HEADS = [bd.Head(0, 1, bound_input=2), bd.Head(3, 4, bound_input=5)]
PARAMS = bd.Params(
    profile="yolo26_v1",
    mode="general",
    model_input_size=SIZE,
    original_image_size=SIZE,
    num_classes=20,
    heads=HEADS,
    score_activation="identity",
    nms_iou_threshold=None,
    skip_cells=True,
)


def scene(rng, kind="sum", grids=((24, 24), (24, 24)), classes=20, objects=6, near=0.5):
    """Boxes, scores and a bound for each level. Many of the objects score about `near`."""
    tensors = []
    for grid in grids:
        logits = rng.normal(-9, 1, (*grid, classes))
        for _ in range(objects):
            cell, labels = tuple(rng.integers(grid)), rng.integers(classes, size=rng.integers(1, 3))
            centre = np.log(near + 1e-9) - np.log(1 - near + 1e-9)
            logits[cell][labels] = rng.normal(centre, rng.choice([0.001, 0.05, 1.5]), len(labels))
        scores = np.float32(logits) if kind == "logits" else sigmoid(logits)
        bound = scores.sum(2, keepdims=True).clip(0, 1) if kind == "sum" else scores.max(2, keepdims=True)
        tensors += [np.float32(rng.uniform(1, 3, (*grid, 4))), scores, bound]
    return tensors


class Pair:
    """A context that skips cells, and one that does not."""

    def __init__(self, specs, params):
        plans = [bd.check_inference(specs, None, replace(params, skip_cells=one)) for one in (True, False)]
        self.contexts = [bd.ExecutionContext(plan) for plan in plans]
        self.job = self.contexts[0]._engine.job

    def agree(self, tensors):
        results = []
        for context in self.contexts:
            outputs = context.plan.allocate_outputs()
            context.execute(tensors, outputs)
            results.append([output.tobytes() for output in outputs])
        return results[0] == results[1]


def float_pair(**changes):
    specs = [bd.TensorSpec.of(tensor) for tensor in scene(np.random.default_rng(0))]
    return Pair(specs, replace(PARAMS, **changes))


def proved_pair(rng, kind="sum"):
    pair = float_pair(score_activation="sigmoid" if kind == "logits" else "identity")
    assert pair.agree(scene(rng, kind)) and not pair.job.skipped
    assert pair.agree(scene(rng, kind)) and pair.job.skipped > 1000
    return pair


def _limits(rng, kind):
    """Often too narrow at either end, as after a careless calibration."""
    lows, highs = ([-30, -14, -5], [20, 4, 0.5]) if kind == "logits" else ([0, 0, -0.3], [1, 1, 2, 0.4])
    return rng.choice(lows), rng.choice(highs)


def _spoil(rng, tensors):
    """With NaN and infinities, as they would spread to the bound."""
    for scores, bound in zip(tensors[1::3], tensors[2::3], strict=True):
        for cell in map(tuple, np.argwhere(scores.max(axis=2) > np.quantile(scores.max(axis=2), 0.99))[::2]):
            scores[cell][rng.integers(scores.shape[2])] = bound[cell] = rng.choice([np.nan, -np.nan, np.inf])


@pytest.mark.filterwarnings("error", "ignore::ResourceWarning")  # Other tests' files may be collected here.
@pytest.mark.parametrize("kind", ["sum", "best", "logits"])
@pytest.mark.parametrize("dtype", DTYPES)
def test_a_true_bound_changes_nothing(dtype, kind):
    skipping = 0
    for seed in range(20):
        rng = np.random.default_rng([seed, DTYPES.index(dtype), len(kind)])
        threshold, classes = rng.choice([0, 0.001, 0.02, 0.25, 0.25, 0.5, 0.9, 1]), rng.choice([1, 2, 17, 80])
        grids, layouts = rng.integers(1, 40, (2, 2)), rng.choice(LAYOUTS, 6)
        dtypes = ["float32", rng.choice([dtype, rng.choice(DTYPES)]), dtype] * 2
        limits = [_limits(rng, kind) for _ in dtypes]
        params = replace(
            PARAMS,
            num_classes=int(classes),
            score_activation="sigmoid" if kind == "logits" else "identity",
            detection_threshold=threshold,
            class_confidence={0: threshold / 3} if rng.random() < 0.3 else None,
            classes=[0] if rng.random() < 0.1 else None,
            multi_label=rng.random() < 0.4,
            nms_iou_threshold=rng.choice([None, 0.5]),
        )
        pair = None
        for frame in range(5):
            tensors = scene(rng, kind, grids, classes, rng.choice([0, 5, 20, 200]), threshold)
            if frame > 2 and all("float" in one for one in dtypes):
                _spoil(rng, tensors)
            arrays, scales = zip(*map(encode, tensors, dtypes, limits, strict=True), strict=True)
            same_places = np.random.default_rng(seed)
            stored = [store(*both, same_places) for both in zip(arrays, layouts, strict=True)]
            quantization = {port: scale for port, scale in enumerate(scales) if scale}
            pair = pair or Pair([spec for _, spec in stored], replace(params, quantization=quantization))
            assert pair.agree([tensor for tensor, _ in stored]), (seed, frame)
            skipping += pair.job.skipped > 0
    assert skipping > 5


@pytest.mark.filterwarnings("error", "ignore::ResourceWarning")  # Other tests' files may be collected here.
@pytest.mark.parametrize("kind", ["best", "logits"])
def test_the_margin_holds_when_the_two_round_apart(kind):
    """The classes are rounded up and the bound down, on scales that nobody has stated."""
    rng, steps = np.random.default_rng(0), np.array([1, 0.9]) * (0.25 if kind == "logits" else 1 / 255)
    pair = proved_pair(rng, kind)
    for _ in range(20):
        tensors = scene(rng, kind, objects=30, near=0.25)
        for port in (1, 4):
            tensors[port] = np.float32(np.ceil(tensors[port] / steps[0]) * steps[0])
            tensors[port + 1] = np.float32(np.floor(tensors[port + 1] / steps[1]) * steps[1])
        assert pair.agree(tensors) and pair.job.skipped


def test_a_cell_of_several_anchors_has_a_bound_for_each():
    rng, params = np.random.default_rng(0), replace(PARAMS, profile="decoded_v1")
    params = replace(params, heads=[bd.Head(0, 1, sizes_input=3, bound_input=2)])
    frames = [[one.reshape(24, 8, -1) for one in scene(rng)[:3]] for _ in range(3)]
    frames = [[boxes[..., :6] * 40, *rest, boxes[..., 6:] * 9] for boxes, *rest in frames]
    pair = Pair([bd.TensorSpec.of(one) for one in frames[0]], params)
    assert all(map(pair.agree, frames)) and pair.job.skipped > 500


FAULTS = {
    "swapped levels": lambda rng, kind, bounds: bounds[::-1],
    "zeros": lambda rng, kind, bounds: [0 * bound for bound in bounds],
    "zeros in one level": lambda rng, kind, bounds: [0 * bounds[0], bounds[1]],
    "all NaN": lambda rng, kind, bounds: [np.nan * bound for bound in bounds],
    "stale": lambda rng, kind, bounds: scene(rng, kind)[2::3],
    "stale from an empty scene": lambda rng, kind, bounds: scene(rng, kind, objects=0)[2::3],
    "one level scaled down": lambda rng, kind, bounds: [bounds[0] / 10 - 3 * (kind == "logits"), bounds[1]],
    "transposed": lambda rng, kind, bounds: [bound.transpose(1, 0, 2).copy() for bound in bounds],
    "faint noise": lambda rng, kind, bounds: [np.float32(rng.random(one.shape) / 99) for one in bounds],
    "noise": lambda rng, kind, bounds: [np.float32(rng.random(one.shape)) for one in bounds],
}


@pytest.mark.filterwarnings("ignore:.*contradicts its class scores")
@pytest.mark.parametrize("is_proved", [False, True])
@pytest.mark.parametrize("kind", ["sum", "logits"])
@pytest.mark.parametrize("fault", FAULTS)
def test_a_wrong_tensor_gives_the_full_scans_answer(fault, kind, is_proved):
    for seed in range(5):
        rng, activation = np.random.default_rng(seed), "sigmoid" if kind == "logits" else "identity"
        pair = proved_pair(rng, kind) if is_proved else float_pair(score_activation=activation)
        for _ in range(3):
            tensors = scene(rng, kind)
            tensors[2::3] = FAULTS[fault](rng, kind, tensors[2::3])
            assert pair.agree(tensors)


def with_one_hidden_object(rng):
    tensors = scene(rng)
    tensors[4][np.unravel_index(tensors[5].argmin(), tensors[5].shape)] = 0.99
    return tensors


def test_one_wrong_cell_prevents_the_proof_and_warns_once():
    rng, pair = np.random.default_rng(0), float_pair()
    with pytest.warns(RuntimeWarning, match=r"inputs\[5\] contradicts") as caught:
        assert pair.agree(with_one_hidden_object(rng))
        assert all(pair.agree(scene(rng)) and not pair.job.skipped for _ in range(3))
    assert [one.filename for one in caught] == [__file__]


def test_an_audit_finds_a_cell_that_turns_wrong_later():
    rng = np.random.default_rng(0)
    pair, tensors = proved_pair(rng), with_one_hidden_object(rng)
    with pytest.warns(RuntimeWarning, match="earlier frames may lack objects"):
        agreed = [pair.agree(tensors) for _ in range(2 * AUDIT_PERIOD)]
    assert agreed == sorted(agreed) and all(agreed[AUDIT_PERIOD - 1 :])


@pytest.mark.parametrize("constant", [0, 0.3])
def test_a_level_that_is_read_in_full_still_refutes_a_stale_frame(constant):
    """In an empty scene, one level's 8-bit sums may all be equal while another's are not."""
    rng = np.random.default_rng(0)
    pair, tensors = proved_pair(rng), with_one_hidden_object(rng)
    tensors[1][3, 3, 0], tensors[2][:] = 0.9, constant
    with pytest.warns(RuntimeWarning, match=r"inputs\[2\] contradicts"):
        assert pair.agree(tensors)


def test_an_interrupt_cannot_swallow_the_warning():
    rng = np.random.default_rng(0)
    tensors, plan = with_one_hidden_object(rng), float_pair().contexts[0].plan
    for point in itertools.count():
        call = partial(bd.ExecutionContext(plan).execute, tensors, plan.allocate_outputs())
        with pytest.warns(RuntimeWarning, match="contradicts"):
            was_interrupted = is_interrupted(call, point)
            call()
        if not was_interrupted:
            break


def test_a_warning_that_is_an_error_is_raised_once():
    rng, pair = np.random.default_rng(0), float_pair()
    tensors = with_one_hidden_object(rng)
    with warnings.catch_warnings(action="error"):
        with pytest.raises(RuntimeWarning):
            pair.agree(tensors)
        assert pair.agree(tensors)


def test_by_default_a_bound_hides_nothing():
    rng = np.random.default_rng(0)
    plan = plan_for(scene(rng), replace(PARAMS, skip_cells=bd.Params.skip_cells))
    context, outputs = bd.ExecutionContext(plan), plan.allocate_outputs()
    with warnings.catch_warnings(action="error"):
        for tensors in (scene(rng), scene(rng), with_one_hidden_object(rng)):
            context.execute(tensors, outputs)
    assert np.float32(0.99) in outputs[1]


def test_bounds_that_cannot_serve_are_refused():
    tensors = scene(np.random.default_rng(0))
    with refused("skip_cells", "no tensor"):
        plan_for(tensors[:2], replace(PARAMS, heads=[bd.Head(0, 1)]))
    with refused("heads", "only some"):
        plan_for(tensors[:5], replace(PARAMS, heads=[HEADS[0], bd.Head(3, 4)]))
    with refused("inputs[2]", "1 for bound"):
        plan_for([*tensors[:2], tensors[3]], replace(PARAMS, heads=HEADS[:1]))
    with refused("heads", "not the classes' alone"):
        head = bd.Head(0, 1, extra_input=3, bound_input=2)
        plan_for([*tensors[:3], tensors[5]], replace(PARAMS, profile="yolox_v1", heads=[head]))
