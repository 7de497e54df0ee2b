"""Calling a `Decoder`: its inputs, options and threads."""

import ctypes
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from PIL import Image

import boxdecode as bd
from tests.support.small import refused
from tests.support.storage import BFLOAT16

SIZE = (128, 128)
capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def frame(seed=0):
    rng = np.random.default_rng(seed)
    return [
        values.astype(np.float32)
        for n in (16, 8)
        for values in (rng.uniform(1, 3, (1, n, n, 4)), rng.normal(-5, 2, (1, n, n, 7)))
    ]


def make(outputs=None, **options):
    return bd.Decoder.from_outputs(
        frame() if outputs is None else outputs, SIZE, **{"export": "split"} | options
    )


def rows(found):
    return np.column_stack([found.xyxy, found.confidence, found.class_id]).tolist()


class Foreign:
    """A tensor that speaks only DLPack. It labels 16-bit integers as BF16."""

    def __init__(self, array, device=1):
        self.array, self.device = array, device

    def __dlpack__(self):
        capsule = self.array.__dlpack__()
        tensor = capsule_pointer(capsule, b"dltensor")
        ctypes.c_int32.from_address(tensor + 8).value = self.device
        if self.array.dtype == np.uint16:
            ctypes.c_uint8.from_address(tensor + 20).value = 4
        return capsule


def test_results_have_the_documented_types_and_own_their_memory():
    decoder, outputs = make(), frame()
    found = decoder(outputs, image_size=SIZE)
    before = rows(found)
    decoder(frame(1), image_size=SIZE)
    assert rows(found) == before != []
    assert found.xyxy.dtype == found.confidence.dtype == np.float32
    assert found.class_id.dtype == np.int32
    assert found.keypoints is found.mask is found.level is None


def test_the_same_values_in_any_container_or_storage():
    decoder, outputs = make(), frame()
    expected = rows(decoder(outputs, image_size=SIZE))
    for convert in (
        Foreign,
        np.asfortranarray,
        lambda a: a.astype(">f4"),
        lambda a: a[0],
        lambda a: a[:, ::-1].copy()[:, ::-1],
        np.asarray,
    ):
        assert rows(decoder(tuple(map(convert, outputs)), image_size=SIZE)) == expected
    named = dict(zip("abcd", outputs, strict=True))
    assert rows(make(named)(dict(reversed(named.items())), image_size=SIZE)) == expected
    ignoring = make([*outputs, "anything"], roles=[None] * 4 + ["ignore"])
    assert rows(ignoring([*outputs, None], image_size=SIZE)) == expected


def test_bf16_by_dlpack():
    outputs = [array.astype(BFLOAT16) for array in frame()]
    foreign = [Foreign(array.view(np.uint16)) for array in outputs]
    assert rows(make(foreign)(foreign, image_size=SIZE)) == rows(make(outputs)(outputs, image_size=SIZE))


def test_pytorch_tensors():
    torch = pytest.importorskip("torch")
    tensors = [torch.tensor(array, requires_grad=True).bfloat16().permute(0, 3, 1, 2) for array in frame()]
    outputs = [array.astype(BFLOAT16) for array in frame()]
    assert rows(make(tensors)(tensors, image_size=SIZE)) == rows(make(outputs)(outputs, image_size=SIZE))


def test_nms_takes_foreign_tensors_too():
    boxes, scores = np.float32([[0, 0, 2, 2], [0, 0, 2, 2]]), np.float32([1, 2]).astype(BFLOAT16)
    assert bd.nms(Foreign(boxes), Foreign(scores.view(np.uint16))).tolist() == [1]


def test_every_way_to_give_the_image():
    decoder, photo = make(), np.zeros((90, 160, 3), np.uint8)
    ways = [
        {"image": photo},
        {"image": photo[..., 0]},
        {"image": Image.fromarray(photo)},
        {"transform": bd.letterbox(photo, SIZE)[1]},
    ]
    for way in ways:
        assert rows(decoder(frame(), **way)) == rows(decoder(frame(), image_size=(160, 90)))


@pytest.mark.parametrize(
    ("field", "words", "outputs", "keywords"),
    [
        ("image", "image_size", frame(), {"image_size": None}),
        ("image", "H, W, C", frame(), {"image_size": None, "image": np.zeros((3, 90, 160))}),
        ("image_size", "only one", frame(), {"image": np.zeros((9, 9))}),
        ("transform", "", frame(), {"transform": bd.Transform((9, 9))}),
        ("outputs", "4", frame()[:3], {}),
        ("outputs", "", None, {}),
        ("outputs[0]", "", frame()[::-1], {}),
        ("outputs[0]", "float16", [a.astype(np.float16) for a in frame()], {}),
        ("outputs[0]", "batch()", [np.concatenate([a, a]) for a in frame()], {}),
        ("outputs[0]", "cpu()", [Foreign(a, device=2) for a in frame()], {}),
    ],
)
def test_refused_calls(field, words, outputs, keywords):
    with refused(field, words):
        make()(outputs, **{"image_size": SIZE} | keywords)


@pytest.mark.parametrize(
    ("field", "options"),
    [
        ("export", {"export": "yolo"}),
        ("iou", {"iou": 0}),
        ("conf", {"conf": 0.3}),
        ("confidence", {"confidence": 25}),
        ("max_detections", {"max_detections": 0}),
        ("classes", {"classes": [7]}),
        ("names", {"names": ["a", "b"]}),
        ("task", {"task": "pose"}),
        ("normalized", {"normalized": True}),
        ("ssd_recipe", {"ssd_recipe": "mobilnet300"}),
        ("anchors", {"anchors": [[(1, 1)]]}),
        ("quantization", {"quantization": [None]}),
        ("quantization[0]", {"quantization": [(0.1, 0)] * 4}),
        ("roles", {"roles": ["box"] * 4}),
    ],
)
def test_refused_options(field, options):
    with refused(field):
        make(**options)


def test_options():
    def count(**options):
        return len(
            make(**{"iou": "auto" if "end2end" in options else 0.45} | options)(frame(), image_size=SIZE)
        )

    assert (
        count(iou=None, multi_label=True)
        == count(end2end=True)
        > count(iou=None)
        > count()
        > count(class_agnostic=True)
    )
    assert count(end2end=True, iou=0.45) == count(multi_label=True)
    assert count() > count(classes=[1, 2]) > count(max_detections=1) == 1
    assert count(quantization=[(0.0, 0)] * 4) == count()
    assert "confidence=0.001, iou=0.7, max_detections=300, multi_label=True" in repr(make(evaluation=True))


def test_a_batch_has_an_image_for_each_frame():
    frames, sizes = [frame(seed) for seed in range(3)], [(100, 50), (64, 64), (30, 90)]
    batch = [np.concatenate(arrays) for arrays in zip(*frames, strict=True)]
    expected = [rows(make()(outputs, image_size=size)) for outputs, size in zip(frames, sizes, strict=True)]
    assert list(map(rows, make(batch).batch(batch, image_sizes=sizes))) == expected
    with refused("image_sizes"):
        make().batch(batch, image_sizes=sizes[:2])


def test_calls_may_alternate_between_input_sizes():
    decoder, small = make(), [array[:, : array.shape[1] // 2] for array in frame()]
    expected = rows(bd.Decoder.from_outputs(small, (128, 64), export="split")(small, image_size=SIZE))
    for _ in range(3):
        assert rows(decoder(small, image_size=SIZE, model_size=(128, 64))) == expected
        assert rows(decoder(frame(), image_size=SIZE)) == rows(make()(frame(), image_size=SIZE))
        with refused("outputs[0]", "model_size"):
            decoder(small, image_size=SIZE)


def test_threads_share_one_decoder():
    decoder, frames = make(confidence=0.01), [(frame(seed), (100 + seed, 200)) for seed in range(8)] * 100

    def decode(case):
        return rows(decoder(case[0], image_size=case[1]))

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(decode, frames)) == list(map(decode, frames[:8])) * 100


def test_a_decoder_pickles():
    decoder = make(names=list("abcdefg"), classes=range(5))
    copy = pickle.loads(pickle.dumps(decoder))
    assert repr(copy) == repr(decoder)
    assert rows(copy(list(map(np.asfortranarray, frame())), image_size=SIZE)) == rows(
        decoder(frame(), image_size=SIZE)
    )
    assert pickle.loads(pickle.dumps(bd.BoxDecodeError("iou", "no"))).field == "iou"


def test_options_cannot_be_set_later():
    with pytest.raises(AttributeError):
        make().confidence = 0.9


class Port:
    """OpenVINO's results are keyed by these, which do not pickle."""

    __reduce__ = None

    def __init__(self, name):
        self.any_name = name


def test_outputs_keyed_by_ports():
    outputs = dict(zip(map(Port, "abcd"), frame(), strict=True))
    decoder = pickle.loads(pickle.dumps(make(outputs, roles={"a": "boxes"})))
    assert rows(decoder(outputs, image_size=SIZE)) == rows(make()(frame(), image_size=SIZE))
