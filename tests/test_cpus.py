"""Every variant of the library gives the same bytes, and a Python that it would misread is refused."""

from pathlib import Path

import numpy as np
import pytest

import boxdecode as bd
from boxdecode import library
from boxdecode.abi import interpreter
from boxdecode.kernel_table import KERNELS, load_kernel
from tests.support.boxes import BOX_SETS
from tests.support.scenarios import CASES, random_scenario, rcnn_scenario, rcnn_tensors
from tests.support.storage import DTYPES, LAYOUTS


@pytest.fixture
def on_each_variant(monkeypatch):
    def forget():
        load_kernel.cache_clear()
        library._library.cache_clear()

    def results(work):
        for name in library.runnable_variants():
            monkeypatch.setenv("BOXDECODE_CPU", name)
            forget()
            assert Path(library._library()._name).stem == name
            yield [np.asarray(array).tobytes() for array in work(np.random.default_rng(5))]

    yield results
    forget()


def lifecycle(rng):
    for case in CASES * 3:
        yield from random_scenario(rng, *case).execute(rng)
    for dtype in DTYPES:
        scenario = random_scenario(rng, "yolo_dfl_v1", "segmentation", "general", [dtype])
        yield from (output for layout in LAYOUTS for output in scenario.execute(rng, layout))
    yield from rcnn_scenario(rcnn_tensors(rng), "int8").execute(rng)


def helpers(rng):
    yield from (bd.nms(*make(rng, count)) for make in BOX_SETS.values() for count in (30, 3000))
    rows = np.concatenate([[[20, 30, 200, 150, 0.9, 1]], rng.normal(size=(1, 32))], axis=1)
    outputs = [np.float32(array) for array in (rows[None], rng.normal(size=(1, 32, 64, 64)))]
    decoder = bd.Decoder.from_outputs(outputs, (256, 256), export="ultralytics", end2end=True)
    mask = decoder(outputs, image_size=(700, 500)).mask
    assert mask.any()
    yield mask
    photo = rng.integers(0, 256, (500, 700, 3), np.uint8)
    found = decoder(outputs, image=photo)
    yield bd.draw(photo, found)
    yield bd.merge([found, found], [(0, 0), (40, 10)], (740, 510)).xyxy
    for image in (photo, photo[::-2, 3:90], photo[:96, :128], np.dstack([photo, photo[..., 0]])):
        for dtype in ("uint8", "float16", "bfloat16", "float32"):
            yield bd.Preprocessor((128, 96), dtype=dtype, pixels="raw", color_order="bgr")(image)[0]


@pytest.mark.parametrize("work", [lifecycle, helpers])
def test_all_variants_give_the_same_bytes(on_each_variant, work):
    baseline, *others = on_each_variant(work)
    assert all(other == baseline for other in others)


def test_the_library_has_every_kernel():
    assert all(load_kernel(name, *own) for name, kernel in KERNELS.items() for own in kernel.variants)


def test_a_variant_that_this_cpu_cannot_run_is_refused(monkeypatch):
    monkeypatch.setitem(library.__cpu_features__, "F16C", False)
    monkeypatch.setenv("BOXDECODE_CPU", "avx2")
    with pytest.raises(bd.BoxDecodeError, match="BOXDECODE_CPU: got 'avx2', but this CPU runs only baseline"):
        library.chosen_variant()


@pytest.mark.parametrize(
    "name",
    ["TYPE", "LENGTH", "DATA", "NDIM", "SHAPE", "STRIDES", "DESCR", "FLAGS", "SCALAR_TYPE", "BYTE_ORDER"],
)
@pytest.mark.parametrize("shift", [-8, 8])
def test_a_field_that_has_moved_is_noticed(monkeypatch, name, shift):
    monkeypatch.setattr(interpreter, name, getattr(interpreter, name) + shift)
    with pytest.raises(ImportError, match=f"cannot read the arrays of CPython .* NumPy {np.__version__}"):
        interpreter.this_interpreter()


def test_an_entry_checks_its_arguments():
    with pytest.raises(RuntimeError, match="takes 2 arguments"):
        load_kernel("sigmoid_in_place")(0)
    with pytest.raises(TypeError):
        load_kernel("sigmoid_in_place")("an address", 1)
