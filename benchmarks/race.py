"""Time contenders in turns, after checking that they agree."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
from supervision import box_iou_batch

ROUNDS = 9
ROUND_SECONDS = 0.01


@dataclass
class Race:
    name: str
    ours: dict[str, Callable]  # The ratio is that of the first.
    peers: dict[str, Callable]
    target: float | None = None
    others: dict[str, Callable] = field(default_factory=dict)  # yardsticks, such as one read
    timer: Callable | None = None  # in place of `microseconds`


def _seconds(call, count):
    if hasattr(call, "seconds"):  # It runs in another process, which times it.
        return call.seconds(count)
    start = time.perf_counter()
    for _ in range(count):
        call()
    return time.perf_counter() - start


def microseconds(calls):
    """The median of several rounds. Contenders alternate, so noise falls on all alike."""
    repeats, samples = {}, {name: [] for name in calls}
    for name, call in calls.items():
        call()
        repeats[name] = ROUND_SECONDS / _seconds(call, 1)
    for turn in range(ROUNDS):
        for name, call in calls.items():
            count = max(int(repeats[name]), 1)
            if turn >= (1 if repeats[name] < 0.01 else 3) and repeats[name] < 0.1:
                continue  # It takes over a tenth of a second.
            if count > 1:
                call()  # Bring its frame back into the cache.
            samples[name].append(_seconds(call, count) / count * 1e6)
    return {name: float(np.median(times)) for name, times in samples.items()}


def check_same_objects(name, expected, found):
    """Each is (xyxy, scores, classes). Correct decoders break tied scores differently, and then keep a
    neighbour of the same box. So nine in ten must overlap one of ours, and half must be within a pixel.
    """
    ours, theirs = (np.reshape(result[0], (-1, 4)).astype(float) for result in (expected, found))
    same_class = np.ravel(expected[2])[:, None] == np.ravel(found[2])
    is_near = same_class & (np.abs(ours[:, None] - theirs).max(axis=2) < 1)
    overlaps = is_near | same_class & (box_iou_batch(ours, theirs) > 0.45)
    matched, count = min(overlaps.any(axis=0).sum(), overlaps.any(axis=1).sum()), max(len(ours), len(theirs))
    if matched < 0.9 * count or is_near.any(axis=0).sum() < 0.5 * count:
        raise SystemExit(f"{name}: found {len(theirs)} objects, and {matched} match our {len(ours)}")


def run(race):
    times = (race.timer or microseconds)(race.ours | race.peers | race.others)
    fastest, ours = min(race.peers, key=times.get, default=None), times[next(iter(race.ours))]
    ratio = fastest and times[fastest] / ours
    verdict = f"{ratio:.1f}x {fastest}" if fastest else "no peer is installed"
    if fastest and race.target is not None:
        verdict += f" (target {race.target:g}x{'' if ratio >= race.target else ', MISSED'})"
    listed = ", ".join(f"{name} {value:,.{1 if value < 100 else 0}f}" for name, value in times.items())
    print(f"{race.name}: {verdict}\n    us: {listed}", flush=True)
    return {
        "name": race.name,
        "ratio": ratio,
        "fastest": fastest,
        "target": race.target,
        "microseconds": times,
    }
