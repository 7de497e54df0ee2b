"""Out of cache, with a tensor that bounds each cell's scores."""

import time
from functools import partial

import numpy as np

import boxdecode as bd
from benchmarks import edgefirst_peer
from benchmarks.frames import Frame
from benchmarks.heads import MODEL, checked
from benchmarks.numpy_peer import Peer, logit
from benchmarks.race import ROUNDS, Race
from boxdecode.abi.job import AUDIT_PERIOD
from tests.support.exports import with_probabilities
from tests.support.shared import capture, heads_of

THRESHOLD = 0.25
LAP = AUDIT_PERIOD  # frames, so that the audit counts
_FLUSHED_BYTES = 2**28  # several times any last-level cache


def _microseconds_after_a_flush(laps):
    """In a ring of frames, the few lines that skipping reads of each would all stay in the cache."""
    junk, samples = np.zeros(_FLUSHED_BYTES // 8, np.int64), {name: [] for name in laps}
    for _ in range(ROUNDS):
        for name, calls in laps.items():
            junk += 1
            calls[-1]()  # Its code and scratch come back into the cache, but none of the other frames.
            start = time.perf_counter()
            for call in calls[:-1]:
                call()
            samples[name].append((time.perf_counter() - start) / (len(calls) - 1) * 1e6)
    return {name: float(np.median(times)) for name, times in samples.items()}


def _scenes(is_sum):
    """Three photos' heads, and each tensor's range over them."""
    scenes = []
    for photo in ("coffee", "bus", "astronaut"):
        heads = heads_of(capture(f"yolov8n__{photo}"))
        heads = with_probabilities(heads) if is_sum else heads
        for level in range(3):
            scores = heads[f"cls{level}"].astype(np.float32)
            heads[f"bound{level}"] = (scores.sum(2).clip(0, 1) if is_sum else scores.max(2))[..., None]
        scenes.append(heads)
    limits = {}
    for name in scenes[0]:
        low, high = min(one[name].min() for one in scenes), max(one[name].max() for one in scenes)
        # Up to a certain object, or a level that has none in these photos would never be scanned.
        scores = (0, 1) if is_sum else (float(low), 4)
        limits[name] = (float(low), float(high)) if name.startswith("box") else scores
    return scenes, limits


def _peers(frame, is_sum, cells):
    """NumPy takes the bound on trust, with the least margin. edgefirst has no use for it."""
    tensors = (frame.rows("box"), frame.rows("cls"), frame.grids("box"))
    peer, shortcuts = Peer(None, THRESHOLD, MODEL, *tensors, has_logits=not is_sum), {}
    for scores, bound in zip(peer.scores, frame.rows("bound"), strict=True):
        margin = bound.quantization.scale if bound.quantization else 0
        least = bound.raw_cutoff((THRESHOLD if is_sum else logit(THRESHOLD)) - margin)
        shortcuts[id(scores.rows)] = bound.rows[:, 0], least

    def search(rows, _cutoff):
        bound, least = shortcuts[id(rows)]
        return (bound >= least).nonzero()[0]  # OpenCV's NMS drops those whose classes fail.

    peer.cells = cells.setdefault("shared", peer.cells)  # One script would keep one table in the cache.
    peer.search, peers = search, {"numpy with the bound": peer.distances}
    if frame.arrays["cls0"].dtype.name in edgefirst_peer.DTYPES:
        roles = [frame.pairs("box"), frame.pairs("cls")]
        peers["edgefirst"] = edgefirst_peer.split(roles, None, MODEL, THRESHOLD, 300, has_logits=not is_sum)
    return peers


def _executes(frames, is_sum, skip_cells):
    """A call for each frame, and the buffers that they write."""
    ports, quantization = list(frames[0].arrays), frames[0].quantization.values()
    params = bd.Params(
        profile="yolo_dfl_v1",
        mode="general",
        model_input_size=MODEL,
        original_image_size=MODEL,
        num_classes=80,
        heads=[
            bd.Head(ports.index(f"box{n}"), ports.index(f"cls{n}"), bound_input=ports.index(f"bound{n}"))
            for n in range(3)
        ],
        quantization={port: one for port, one in enumerate(quantization) if one},
        score_activation="identity" if is_sum else "sigmoid",
        detection_threshold=THRESHOLD,
        nms_iou_threshold=0.45,
        skip_cells=skip_cells,
    )
    stored = [[*zip(*map(frame.stored, frame.arrays.values()), strict=True)] for frame in frames]
    plan = bd.check_inference(stored[0][1], None, params)
    context, results = bd.ExecutionContext(plan), plan.allocate_outputs()
    return [partial(context.execute, tensors, results) for tensors, _ in stored], results


def _races(is_sum, dtype, layout):
    scenes, limits = _scenes(is_sum)
    frames = [Frame(scenes[n % len(scenes)], dtype, layout, limits) for n in range(LAP + 1)]
    name = f"out of cache, {'Rockchip sums' if is_sum else 'best scores'}, {dtype} {layout}"
    (skipping, ours), (scanning, full) = (_executes(frames, is_sum, one) for one in (True, False))
    cells = {}
    peers = [_peers(frame, is_sum, cells) for frame in frames]
    for skip, scan, others in zip(skipping, scanning, peers, strict=True):
        count = skip()
        if count != scan() or not all(map(np.array_equal, ours, full, strict=True)):
            raise SystemExit(f"{name}: skipping cells changed the results")
        corners, sizes = ours[0][:count, :2], ours[0][:count, 2:]
        found = np.hstack([corners, corners + sizes]), ours[1][:count], ours[2][:count]
        checked(name, found, others, MODEL)
    calls, race = {"execute": skipping}, partial(Race, timer=_microseconds_after_a_flush)
    yield race(f"{name}, against our own", calls, {"full scan": scanning}, 2)
    if is_sum:
        decoder = frames[0].decoder(MODEL, export="rknn", skip_cells=True)
        calls = calls | {"Decoder": [partial(decoder, one.outputs(), image_size=MODEL) for one in frames]}
    yield race(name, calls, {peer: [one[peer] for one in peers] for peer in peers[0]}, 10)


def skipping():
    for dtype, layout in [("int8", "nchw"), ("int8", "nhwc"), ("float32", "nchw")]:
        yield from _races(True, dtype, layout)
    for dtype, layout in [("int8", "nhwc"), ("int8", "blocked"), ("bfloat16", "nhwc"), ("float32", "nhwc")]:
        yield from _races(False, dtype, layout)
