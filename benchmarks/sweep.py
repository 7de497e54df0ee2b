"""Look for slow corners, on frames that the kernels were not tuned to."""

import itertools
from functools import partial

import numpy as np

from benchmarks.families import Form, family_races, variant_races
from benchmarks.frames import Frame
from benchmarks.heads import split_race
from benchmarks.race import Race
from benchmarks.skipping import skipping
from benchmarks.suppression import rcnn_race
from tests.support.shared import capture, heads_of
from tests.support.storage import DTYPES

MAIN_FORMS = [
    ("int8", "nhwc"),
    ("int8", "nchw"),
    ("int8", "blocked"),
    ("float32", "nhwc"),
    ("float32", "nchw"),
]
RING_BYTES = 2**28  # several times any last-level cache
_SPLIT_MODELS = [
    ("yolov8n__coffee", "detection"),
    ("yolo11n-pose__astronaut", "pose"),
    ("yolov8n-seg__astronaut", "segmentation"),
    ("yolo26n-o2m__astronaut", "detection"),
    ("yolo26n-pose__astronaut", "pose"),
    ("yolo26n-seg__astronaut", "segmentation"),
]


def resized(tensors, side):
    """The frame repeated, or its middle, for a model of another size."""
    result = {}
    for name, values in tensors.items():
        cells = len(values) * side // 640
        picks = (np.arange(cells) + max(len(values) - cells, 0) // 2) % len(values)
        result[name] = values[np.ix_(picks, picks)]
    return result


def with_classes(tensors, count):
    """Classes past the real ones repeat the quietest."""
    quiet = np.argsort(tensors["cls2"].max(axis=(0, 1)))[:40]
    picks = [*range(80), *np.resize(quiet, max(count - 80, 0))][:count]
    return {
        name: values[..., picks].copy() if name.startswith("cls") else values
        for name, values in tensors.items()
    }


def storage():
    """Every profile and task, in every dtype and layout."""
    for dtype, layout in itertools.product(DTYPES, ("nhwc", "padded", "nchw", "blocked")):
        if (dtype, layout) == ("float32", "blocked"):
            continue
        for model, task in _SPLIT_MODELS:
            frame = Frame(heads_of(capture(model)), dtype, layout)
            yield split_race(f"{model.split('_')[0]} {dtype} {layout}", frame, 0.25, task=task)
        form = Form(dtype, layout, "astronaut")
        yield from itertools.chain(family_races(form), variant_races(form))
        yield rcnn_race(dtype, layout, seed=1)


def shapes():
    tensors = heads_of(capture("yolov8n__astronaut"))
    scores = {name: values.astype(np.float32) for name, values in tensors.items() if name.startswith("cls")}
    noise = {name: np.random.default_rng(0).normal(0, 1, values.shape) for name, values in scores.items()}
    for dtype, layout in MAIN_FORMS:

        def race(name, values, threshold=0.25, side=640, form=(dtype, layout), **more):
            name, frame = f"{name}, {' '.join(form)}", Frame(values, *form)
            return split_race(name, frame, threshold, model_size=(side, side), **more)

        yield from (race(f"{side} px", resized(tensors, side), side=side) for side in (320, 1280, 2560))
        yield from (race(f"{count} classes", with_classes(tensors, count)) for count in (1, 3, 20, 365, 1203))
        yield from (race(f"threshold {threshold}", tensors, threshold) for threshold in (0, 0.001, 0.9))
        yield race("multi-label at 0.001", tensors, 0.001, multi_label=True)
        yield race("empty", tensors | {name: values.clip(max=-4) for name, values in scores.items()})
        yield race("crowded", tensors | {name: values + 6 + noise[name] for name, values in scores.items()})


def _in_turn(calls, start=0):
    ring = itertools.islice(itertools.cycle(calls), start, None)
    return lambda: next(ring)()


def cold():
    """Each call gets a frame that has left the cache, as one that an accelerator has just written has."""
    tensors = heads_of(capture("yolov8n__coffee"))
    for dtype, layout in [*MAIN_FORMS, ("bfloat16", "nhwc"), ("bfloat16", "blocked")]:
        count = RING_BYTES // (8400 * 144 * np.dtype(dtype).itemsize)
        frames = [Frame(tensors, dtype, layout) for _ in range(count)]
        races = [split_race("cold", frame, 0.25) for frame in frames]
        stored = [[frame.stored(array)[0] for array in frame.arrays.values()] for frame in frames]
        ours = {"execute": _in_turn([partial(races[0].ours["execute"], arrays) for arrays in stored])}
        peers = {
            name: _in_turn([race.peers[name] for race in races], len(races) // 3) for name in races[0].peers
        }
        read = _in_turn([race.others["one read"] for race in races], len(races) // 2)
        yield Race(f"out of cache, {dtype} {layout}", ours, peers, others={"one read": read})
    yield from skipping()
