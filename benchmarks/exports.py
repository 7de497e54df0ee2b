"""`Decoder` on the forms that exporters emit, and called in each way that it can be."""

from functools import partial

import numpy as np

from benchmarks import edgefirst_peer
from benchmarks.families import PROBABILITY_RANGES
from benchmarks.frames import Frame
from benchmarks.heads import MODEL, checked, numpy_peers, split_race
from benchmarks.numpy_peer import Tensor
from benchmarks.race import Race
from benchmarks.sweep import resized
from tests.support.exports import fused_tensor, with_probabilities
from tests.support.shared import capture, heads_of


def _decoder_race(name, frame, read, peers, target, **options):
    decode = partial(frame.decoder(MODEL, **options), frame.outputs(), image_size=MODEL)
    found = decode()
    peers = checked(name, (found.xyxy, found.confidence, found.class_id), peers, MODEL)
    return Race(name, {"Decoder": decode}, peers, target, {"one read": frame.reader(*read)})


def exports():
    heads = heads_of(capture("yolov8n__bus"))
    for dtype, threshold, target in [("float32", 0.25, 2), ("float32", 0.001, 3), ("int8", 0.25, 3)]:
        frame = Frame({"fused": fused_tensor(heads, normalized=True)}, dtype)
        array, quantization = frame.pairs("fused")[0]
        tensors = ([Tensor(array[0, :4].T, quantization)], [Tensor(array[0, 4:].T, quantization)])
        peers = numpy_peers("decoded", threshold, MODEL, *tensors, has_logits=False)
        peers["edgefirst"] = edgefirst_peer.fused(array, quantization, threshold)
        name, read = f"Fused {dtype} at {threshold}", ("fused", np.s_[:, 4:])
        yield _decoder_race(name, frame, read, peers, target, export="ultralytics", confidence=threshold)
    frame = Frame(with_probabilities(heads), "int8", "nchw", PROBABILITY_RANGES)
    tensors = (frame.rows("box"), frame.rows("cls"), frame.grids("box"))
    peers = numpy_peers("distances", 0.25, MODEL, *tensors, has_logits=False)
    roles = [frame.pairs("box"), frame.pairs("cls")]
    peers["edgefirst"] = edgefirst_peer.split(roles, None, MODEL, 0.25, 300, has_logits=False)
    yield _decoder_race("Rockchip int8 nchw at 0.25", frame, ["cls"], peers, 5, export="rknn")


class _Foreign:
    """Another framework's tensor, which speaks only DLPack."""

    def __init__(self, array):
        self.__dlpack__ = array.__dlpack__


def calls():
    """On a small frame, where the call itself counts most. Peers get plain arrays."""
    tensors, size = heads_of(capture("yolov8n__coffee")), (320, 320)
    frame = Frame(resized(tensors, 320), "int8")
    peers, outputs = split_race("calls", frame, 0.25, model_size=size).peers, frame.outputs()
    decoder, photo = frame.decoder(size, export="split"), np.zeros((1080, 1920, 3), np.uint8)
    larger = Frame(tensors, "int8")
    larger.quantization = frame.quantization
    for name, call in {
        "a list": partial(decoder, outputs, image=photo),
        "a dict": partial(decoder, dict(enumerate(outputs)), image=photo),
        "DLPack": partial(decoder, list(map(_Foreign, outputs)), image=photo),
        "another model_size": partial(
            larger.decoder(MODEL, export="split"), outputs, image=photo, model_size=size
        ),
    }.items():
        yield Race(f"Decoder with {name}", {"Decoder": call}, peers)
    yield from (_batch_race(decoder, outputs, photo, count) for count in (1, 8, 32))


def _batch_race(decoder, outputs, photo, count):
    """Both start from the batched tensors that a runtime returns."""
    batched, photos = [array.repeat(count, axis=0) for array in outputs], [photo] * count

    def loop():
        return [decoder([array[n : n + 1] for array in batched], image=photo) for n in range(count)]

    ours = partial(decoder.batch, batched, images=photos)
    for found, expected in zip(ours(), loop(), strict=True):
        np.testing.assert_array_equal(found.xyxy, expected.xyxy)
    return Race(f"Decoder with batch() of {count}", {"Decoder": ours}, {"a loop of calls": loop}, 1)
