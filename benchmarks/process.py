"""What has no peer to race: the commands, threads, and growth with the input."""

import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image

import boxdecode as bd
from benchmarks.frames import Frame
from benchmarks.race import microseconds
from benchmarks.sweep import resized
from boxdecode.sources.model_files import ModelFile
from tests.support.boxes import BOX_SETS, packed
from tests.support.shared import ROOT, capture, heads_of, shared_path, shipped_label, stood_in


def _seconds(*arguments):
    start = time.perf_counter()
    subprocess.run([sys.executable, "-m", "boxdecode", *arguments], check=True, capture_output=True)
    return time.perf_counter() - start


def _photos():
    """What `run` adds to the model's own time, less start-up."""
    with tempfile.TemporaryDirectory() as folder:
        photo = Image.open(ROOT / "examples/coffee.png").convert("RGB")
        paths = [Path(folder, f"{number}.jpg") for number in range(41)]
        for path in paths:
            photo.save(path)
        for name, *flags in [("yolov8n_384x640",), ("yolo26n-seg_end2end", "--evaluation", "--format=coco")]:
            path = shared_path(f"models/{name}.onnx")
            one, many = (min(_seconds("run", path, *flags, *paths[:n]) for _ in range(3)) for n in (1, 41))
            model = ModelFile(path)
            alone = microseconds({name: partial(model.sample_outputs, model.fixed_size)})[name]
            yield f"run {name}", f"{(many - one) * 25:.0f} ms a photo; the model alone {alone / 1000:.0f} ms"


def _speed_up(calls):
    """Of two threads over one, each with its own frame."""

    def repeat(call):
        for _ in range(300):
            call()

    with ThreadPoolExecutor(2) as pool:
        times = microseconds(
            {"one": lambda: list(map(repeat, calls)), "two": lambda: list(pool.map(repeat, calls))}
        )
    return times["one"] / times["two"]


def _threads():
    frames = [Frame(heads_of(capture(f"yolov8n__{photo}")), "float32") for photo in ("bus", "coffee")]
    decoder = frames[0].decoder((640, 640), export="split")
    decodes = [
        lambda outputs=outputs: decoder(outputs, image_size=(640, 640))
        for outputs in map(Frame.outputs, frames)
    ]
    reads = [frame.reader("cls") for frame in frames]
    ours, bare = np.median([[_speed_up(decodes), _speed_up(reads)] for _ in range(5)], axis=0)
    yield "two threads, FP32", f"{ours:.2f}x one thread; bare reads {bare:.2f}x; ratio {ours / bare:.2f}"


def _growth():
    tensors = heads_of(capture("yolov8n__astronaut"))
    for threshold in (0.25, 0):
        calls, scratch = {}, []
        for side in (640, 2016):  # 9.9 times the anchors
            frame = Frame(resized(tensors, side), "int8")
            capacity = 300 if threshold else min(8400 * side**2 // 640**2, 65536)  # as good as no cap
            options = {"export": "split", "confidence": threshold, "max_detections": capacity}
            decoder = frame.decoder((side, side), **options)
            calls[side] = partial(decoder, frame.outputs(), image_size=(side, side))
            scratch.append(decoder.plan.scratch_bytes)
        small, large = microseconds(calls).values()
        yield (
            f"9.9x the anchors at {threshold}",
            f"{large / small:.1f}x the time, {scratch[1] / scratch[0]:.1f}x the scratch",
        )
    kinds = [(kind, BOX_SETS[kind], 10_000, 0.5) for kind in ("sparse", "crowded")]
    for kind, make, count, iou in [*kinds, ("packed", packed, 8400, 0.9)]:
        calls = {n: partial(bd.nms, *make(np.random.default_rng(0), n), iou) for n in (count, 10 * count)}
        small, large = microseconds(calls).values()
        yield f"nms, 10x the {kind} boxes at IoU {iou}", f"{large / small:.1f}x the time"


def report():
    for measure in (_threads, _growth, _photos):
        stood_in.clear()
        for name, figure in measure():
            print(f"{name}: {figure}{shipped_label()}", flush=True)
    return []
