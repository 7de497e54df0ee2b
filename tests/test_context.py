"""`execute`: what it checks, and what it promises about memory and threads."""

import gc
import sys
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import boxdecode as bd
from boxdecode.kernel_table import load_kernel
from tests.support.scenarios import CASES, encoded, random_scenario, rcnn_scenario, rcnn_tensors
from tests.support.small import refused
from tests.support.storage import LAYOUTS, guarded_bytes, guarded_like, store


class Runner:
    def __init__(self, scenario):
        self.inputs, self.plan = scenario.arrays, scenario.plan()
        self.context, self.outputs = bd.ExecutionContext(self.plan), self.plan.allocate_outputs()

    def __call__(self, inputs=None, **keywords):
        self.context.execute(self.inputs if inputs is None else inputs, self.outputs, **keywords)
        return [output.tolist() for output in self.outputs]


def detection(sides=(8,), classes=4, seed=0, **params):
    rng = np.random.default_rng(seed)
    tensors = []
    for side in sides:
        tensors += [rng.uniform(0, 2, (side, side, 4)), rng.normal(-3, 2, (side, side, classes))]
    heads = [bd.Head(2 * level, 2 * level + 1) for level in range(len(sides))]
    sizes = {"model_input_size": (640, 640), "original_image_size": (640, 480), "num_classes": classes}
    return encoded(tensors, "float32", profile="yolo26_v1", heads=heads, **sizes | params)


@pytest.fixture
def run():
    return Runner(detection())


BAD_INPUTS = {
    "dtype": lambda array: array.astype(np.float64),
    "same size, other dtype": lambda array: array.view(np.int32),
    "byte-swapped": lambda array: array.astype(">f4"),
    "shape": lambda array: array[:4],
    "batch": lambda array: np.stack([array, array]),
    "negative strides": lambda array: array[::-1],
    "transposed": lambda array: array.transpose(1, 0, 2),
    "broadcast": lambda array: np.broadcast_to(np.float32(0), array.shape),
    "short bytes": lambda array: array.tobytes()[:-1],
    "strided bytes": lambda array: np.zeros(2 * array.nbytes, np.uint8)[::2],
    "broadcast bytes": lambda array: np.broadcast_to(np.uint8(0), array.nbytes),
    "flat floats": lambda array: array.ravel(),
    "scalar": lambda array: np.array(0, np.float32),
    "list": lambda array: array.tolist(),
    "none": lambda array: None,
}


@pytest.mark.parametrize("spoil", BAD_INPUTS)
def test_a_wrong_input_is_refused_and_outputs_stay_untouched(run, spoil):
    before = run()
    with refused("inputs[1]"):
        run([run.inputs[0], BAD_INPUTS[spoil](run.inputs[1])])
    assert [output.tolist() for output in run.outputs] == before == run()


def test_wrong_counts_and_shared_memory_are_refused(run):
    boxes, scores, class_ids, count = run.outputs
    read_only = np.frombuffer(bytes(scores.nbytes), np.float32)
    for field, inputs, outputs in [
        ("inputs", run.inputs[:1], run.outputs),
        ("inputs", None, run.outputs),
        ("outputs", run.inputs, run.outputs[:3]),
        ("inputs[1]", [run.inputs[0]] * 2, run.outputs),
        ("outputs[1]", run.inputs, [boxes, read_only, class_ids, count]),
        ("outputs[1]", run.inputs, [boxes, scores[:-1], class_ids, count]),
        ("outputs[2]", run.inputs, [boxes, scores, scores.view(np.int32), count]),
        ("outputs[3]", run.inputs, [boxes, scores, class_ids, class_ids[-1:]]),
        ("outputs[3]", run.inputs, [boxes, scores, class_ids, run.inputs[1].view(np.int32)[7, 7, 3:]]),
    ]:
        with refused(field):
            run.context.execute(inputs, outputs)


def test_bytes_of_any_kind_and_alignment_will_do(run):
    def misaligned(data):
        return np.frombuffer(b"x" + data + b"y", np.int8)[1:]

    expected = run()
    for convert in (bytes, bytearray, memoryview, misaligned):
        assert run([convert(array.tobytes()) for array in run.inputs]) == expected
    assert run(run.plan.split(b"".join(array.tobytes() for array in run.inputs))) == expected
    assert run([array[None, None].view(np.recarray) for array in run.inputs]) == expected


def test_a_broadcast_port_can_be_planned_for():
    scenario = detection()
    scenario.arrays[0] = np.broadcast_to(np.float32(1), (8, 8, 4))
    assert Runner(scenario)() == [output.tolist() for output in scenario.execute()]


def test_the_image_can_change_for_one_call(run):
    usual, wide = run(), Runner(detection(original_image_size=(1920, 1080)))()
    transform = bd.Transform((1920, 1080), 1 / 3, (0, 140))
    assert run(image_size=(1920, 1080)) == run(transform=transform) == wide != usual
    assert run() == usual
    with refused("image_size"):
        run(image_size=(640.0, 480))
    with refused("transform"):
        run(transform=(1, 0))
    with refused("image_size", "no original_image_size"):
        Runner(detection(original_image_size=None))()


def test_nothing_of_one_frame_reaches_the_next():
    for profile, task, mode in CASES:
        rng = np.random.default_rng(5)
        scenario = random_scenario(rng, profile, task, mode).with_params(detection_threshold=0.25)
        run, shuffled = Runner(scenario), [rng.permuted(array) for array in scenario.arrays]
        first = run()
        run(shuffled)
        assert run() == first


@pytest.mark.parametrize(("profile", "task", "mode"), CASES)
def test_random_bytes_as_tensors_stay_inside_their_buffers(profile, task, mode):
    rng = np.random.default_rng(7)
    for _ in range(8):
        scenario = random_scenario(rng, profile, task, mode)
        specs = [store(array, rng.choice(LAYOUTS), rng)[1] for array in scenario.arrays]
        plan = bd.check_inference(specs, None, scenario.params)
        inputs = [guarded_bytes(spec.nbytes, rng.random() < 0.5) for spec in specs]
        for memory in inputs:
            memory[:] = rng.integers(0, 256, memory.size)
        outputs = [guarded_like(spec, rng) for spec in plan.outputs]
        count = bd.ExecutionContext(plan).execute(inputs, outputs)
        assert all(np.isfinite(output).all() for output in outputs)
        assert not any(output[count:].any() for output in (*outputs[:3], *outputs[4:]))


def peak_bytes(work):
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_execute_neither_allocates_nor_loads_nor_starts_a_thread():
    def loads_and_threads():
        misses = load_kernel.cache_info().misses
        return misses, threading.active_count()

    settings = {"detection_threshold": 0, "max_detections": 4000, "rcnn_per_level_topk": 1000}
    run = Runner(rcnn_scenario(rcnn_tensors(np.random.default_rng(0)), "int8", **settings))
    before = loads_and_threads()
    assert peak_bytes(lambda: run.context.execute(run.inputs, run.outputs)) < 4096
    assert loads_and_threads() == before


def test_scratch_is_small_and_within_what_the_plan_says():
    plans = [Runner(detection((80, 40, 20), 80)).plan]
    plans += [Runner(random_scenario(np.random.default_rng(1), *case)).plan for case in CASES]
    assert plans[0].scratch_bytes < 10**6
    for plan in plans:
        assert peak_bytes(lambda plan=plan: bd.ExecutionContext(plan)) < plan.scratch_bytes


def test_memory_stays_flat_over_100_000_frames(run):
    decoder = bd.Decoder.from_outputs(run.inputs, (640, 640), export="split", roles=["boxes", "scores"])

    def blocks_after(frames):
        for frame in range(frames):
            size = (100 + frame % 1000 * (frame % 50 == 0), 100)
            run.context.execute(run.inputs, run.outputs, image_size=size)
            decoder(run.inputs, image_size=size)
        gc.collect()
        return sys.getallocatedblocks(), sys.getrefcount(run.inputs[0]), sys.getrefcount(None) // 1000

    settled, later = blocks_after(2000), blocks_after(100_000)
    assert later[0] - settled[0] < 100 and np.abs(np.subtract(later[1:], settled[1:])).max() < 100


def test_a_shared_context_is_refused_or_right_and_the_gil_is_released():
    """A refusal needs a second thread to run while the first is inside the kernel."""
    frames = [detection((80,), 80, seed, detection_threshold=0) for seed in (1, 2)]
    run, expected = Runner(frames[0]), [Runner(frame)()[1] for frame in frames]
    refusals, interval = [], sys.getswitchinterval()

    both = threading.Barrier(2)

    def work(index):
        outputs = run.plan.allocate_outputs()
        both.wait()
        for _ in range(300):
            try:
                run.context.execute(frames[index].arrays, outputs)
            except bd.BoxDecodeError as error:
                refusals.append(error.field)
                threading.Event().wait(1e-4)
            else:
                assert outputs[1].tolist() == expected[index]

    sys.setswitchinterval(100)
    try:
        with ThreadPoolExecutor(2) as pool:
            list(pool.map(work, (0, 1)))
    finally:
        sys.setswitchinterval(interval)
    assert set(refusals) == {"context"}


def test_one_buffer_for_ports_of_different_sizes_is_refused():
    run = Runner(detection(classes=3))
    with refused("inputs[1]", "very same bytes"):
        run([np.zeros(4096, np.uint8)] * 2)
