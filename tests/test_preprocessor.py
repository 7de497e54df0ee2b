"""The preprocessor gives what OpenCV and NumPy give, step by step."""

import ctypes
import mmap
import pickle
import platform
import sys
from concurrent.futures import ThreadPoolExecutor
from itertools import product

import ml_dtypes
import numpy as np
import pytest
from PIL import Image

import boxdecode as bd
from tests.support.shared import ROOT
from tests.support.small import refused

VIEWS = {
    "whole": lambda make, h, w: make(h, w, 3),
    "four channels": lambda make, h, w: make(h, w, 4),
    "grey": lambda make, h, w: make(h, w),
    "one channel": lambda make, h, w: make(h, w, 1),
    "crop": lambda make, h, w: make(h + 3, w + 5, 3)[3:, 2:-3],
    "reversed channels": lambda make, h, w: make(h, w, 3)[..., ::-1],
    "reversed four": lambda make, h, w: make(h, w, 4)[..., ::-1],
    "last three of four": lambda make, h, w: make(h, w, 4)[..., 1:],
    "green alone": lambda make, h, w: make(h, w, 3)[..., 1],
    "upside down": lambda make, h, w: make(h, w, 3)[::-1],
    "mirrored": lambda make, h, w: make(h, w, 3)[:, ::-1],
    "every other": lambda make, h, w: make(2 * h, 2 * w, 3)[::2, ::2],
    "turned": lambda make, h, w: np.rot90(make(w, h, 3)),
    "planes": lambda make, h, w: make(3, h, w).transpose(1, 2, 0),
    "one colour": lambda make, h, w: np.broadcast_to(make(3), (h, w, 3)),
    "grey thrice": lambda make, h, w: np.broadcast_to(make(h, w, 1), (h, w, 3)),
}
MEAN, DEVIATION = np.array([0.485, 0.456, 0.406]), np.array([0.229, 0.224, 0.225])
PIXELS = {
    "unit": lambda rgb: rgb / 255,
    "raw": lambda rgb: rgb,
    "bgr": lambda rgb: rgb[..., ::-1],
    "signed": lambda rgb: rgb / 127.5 - 1,
    "imagenet": lambda rgb: (rgb / 255 - MEAN) / DEVIATION,
    ((0.1, 0.2, 0.3), 0.5, "bgr"): lambda rgb: (rgb[..., ::-1] / 255 - (0.1, 0.2, 0.3)) / 0.5,
}


def noise(rng):
    return lambda *shape: rng.integers(0, 256, shape, np.uint8)


def warped(image, size, fill):
    """OpenCV 4's warp, whose samples lie on 32nds of a pixel."""
    canvas = np.broadcast_to(np.atleast_3d(image)[..., :3], (*image.shape[:2], 3)) - np.float64(fill)
    step = max(np.divide(image.shape[1::-1], size))
    for length in size[::-1]:
        places = np.rint(((np.arange(length) - length / 2) * step + len(canvas) / 2) * 32) / 32
        weights = (1 - abs(places[:, None] - np.arange(len(canvas)))).clip(0)
        canvas = np.tensordot(weights, canvas, 1).swapaxes(0, 1)
    return np.ascontiguousarray(canvas + fill + 0.5, np.uint8)


def taps(source, target, stops_at_edges):
    """For each target pixel, two source pixels and their weights in 2048ths."""
    places = np.float32((np.arange(target) + 0.5) * (1 / (target / source)) - 0.5)
    places = places.clip(0, source - 1) if stops_at_edges else places
    first = np.floor(places)
    weights = np.rint(np.stack([1 - (places - first), places - first]) * 2048).astype(np.int32)
    return np.stack([first, first + 1]).astype(int).clip(0, source - 1), weights


def resized(image, width, height):
    """The rule of OpenCV's bilinear resize on x86-64. On Arm, OpenCV rounds in other ways."""
    image = np.atleast_3d(image)
    (columns, across), (rows, down) = taps(image.shape[1], width, True), taps(len(image), height, False)
    sums = (image[:, columns] * across[..., None]).sum(axis=1, dtype=np.int32) >> 4
    return np.uint8((sums[rows] * down[..., None, None] >> 16).sum(axis=0) + 2 >> 2)


@pytest.mark.skipif(platform.machine() not in ("x86_64", "AMD64"), reason="OpenCV's pixels differ here")
def test_the_plain_resize_is_opencvs():
    cv2, rng = pytest.importorskip("cv2"), np.random.default_rng(0)
    cameras = [((1920, 1080), (640, 360)), ((1280, 720), (640, 360)), ((1013, 2777), (233, 640))]
    for source, target in [*cameras, *rng.integers(1, rng.choice([6, 40, 400], (1000, 2, 2))).tolist()]:
        image = noise(rng)(*source[::-1], rng.choice([1, 3, 4]))
        np.testing.assert_array_equal(resized(image, *target), np.atleast_3d(cv2.resize(image, target)))
    colours = noise(rng)(500, 500, 3)
    np.testing.assert_array_equal(grey_of(colours), cv2.cvtColor(colours, cv2.COLOR_RGB2GRAY))


def grey_of(rgb):
    return rgb @ np.array([9798, 19235, 3735]) + 2**14 >> 15


def plain_canvas(image, size, resize="letterbox", fill=114):
    transform = bd.Transform.fit(image.shape[1::-1], size, resize)
    if resize == "warp":
        return warped(image, size, fill), transform
    (left, top), (width, height) = transform.offset, transform.content_size
    canvas = np.full((size[1], size[0], 3), fill, np.uint8)
    canvas[top : top + height, left : left + width] = resized(image, width, height)[..., :3]
    return canvas, transform


@pytest.mark.parametrize("view", VIEWS)
def test_any_view_at_any_size(view):
    rng = np.random.default_rng(list(VIEWS).index(view))
    for _ in range(150):
        size = tuple(rng.integers(1, rng.choice([6, 140], 2)).tolist())
        width, height = rng.integers(1, rng.choice([5, 40, 400], 2))
        if factor := rng.choice([0, 0, 0, 1, 2, 3]):  # Whole factors have paths of their own.
            width, height = factor * np.maximum(np.subtract(size, rng.permutation([0, rng.integers(9)])), 1)
        image, fill = VIEWS[view](noise(rng), height, width), int(rng.integers(256))
        resize, order = rng.choice(list(bd.Resize)), rng.choice(["rgb", "bgr"])
        expected, transform = plain_canvas(image, size, resize, fill)
        canvas, fitted = bd.letterbox(image, size, resize, fill)
        np.testing.assert_array_equal(canvas, expected)
        assert fitted == transform

        rgb = expected if order == "rgb" else expected[..., ::-1].copy()
        options = {"resize": resize, "fill": fill, "color_order": order}
        planes = bd.Preprocessor(size, **options)(image)[0]
        np.testing.assert_array_equal(planes[0], rgb.transpose(2, 0, 1).astype(np.float32) / 255)
        codes = bd.Preprocessor(
            size, dtype="int8", axis_order="nhwc", quantization=(1 / 255, -128), **options
        )
        np.testing.assert_array_equal(codes(image)[0][0], rgb.astype(int) - 128)
        grey = bd.Preprocessor(size, dtype="uint8", channels=1, **options)(image)[0]
        np.testing.assert_array_equal(grey[0, 0], grey_of(rgb))


@pytest.mark.parametrize(
    "size", [(320, 240), (640, 480), (1280, 720), (1920, 1080), (3840, 2160), (1013, 2777)]
)
def test_the_sizes_of_cameras(size):
    image = noise(np.random.default_rng(0))(size[1], size[0], 3)
    for model_size in ((640, 640), (416, 416), (1024, 576)):
        np.testing.assert_array_equal(bd.letterbox(image, model_size)[0], plain_canvas(image, model_size)[0])


@pytest.mark.parametrize("axis_order", ["channels_first", "channels_last"])
@pytest.mark.parametrize("pixels", PIXELS, ids=str)
@pytest.mark.parametrize("dtype", ["float32", "float16", "bfloat16", "int8", "uint8"])
def test_every_dtype_and_range(dtype, pixels, axis_order):
    quantization = (0.0173, 5) if "int" in dtype else None
    for size in ((67, 45), (5, 9), (90, 50)):
        image = noise(np.random.default_rng(1))(50, 80, 3)
        prepare = bd.Preprocessor(
            size,
            dtype=dtype,
            axis_order=axis_order,
            pixels=pixels,
            quantization=quantization,
            color_order="rgb",
        )
        tensor, expected = prepare(image)[0], PIXELS[pixels](plain_canvas(image, size)[0].astype(float))
        assert (tensor.shape, tensor.dtype.name) == (prepare.shape, dtype)
        values = (tensor[0] if axis_order == "channels_last" else tensor[0].transpose(1, 2, 0)).astype(float)
        if quantization:
            exact = np.clip(expected / 0.0173 + 5, np.iinfo(dtype).min, np.iinfo(dtype).max)
            np.testing.assert_allclose(values, exact, rtol=0, atol=0.5001)
        else:
            np.testing.assert_allclose(
                values, expected, rtol=0.501 * float(ml_dtypes.finfo(dtype).eps), atol=4e-7
            )


def test_paths_and_pillow_images_need_no_order(tmp_path):
    path, prepare = ROOT / "examples/coffee.png", bd.Preprocessor((96, 96))
    for_opencv = bd.Preprocessor((96, 96), color_order="bgr")
    expected = for_opencv(np.asarray(Image.open(path).convert("RGB"))[..., ::-1].copy())[0]
    for image in (path, str(path), Image.open(path), Image.open(path).convert("RGBA")):
        np.testing.assert_array_equal(prepare(image)[0], expected)
        np.testing.assert_array_equal(for_opencv(image)[0], expected)
    grey = Image.open(path).convert("L")
    np.testing.assert_array_equal(prepare(grey)[0], prepare(np.asarray(grey))[0])
    with refused("color_order", "bgr"):
        prepare(np.zeros((4, 4, 3), np.uint8))
    with refused(str(tmp_path / "none.jpg"), "cannot read"):
        prepare(tmp_path / "none.jpg")


def test_out_is_filled_whole_and_nothing_else_is():
    prepare, make = bd.Preprocessor((50, 50), color_order="rgb"), noise(np.random.default_rng(2))
    batch = np.full((3, 3, 50, 50), 7, np.float32)
    for image in (make(20, 90, 3), make(90, 20, 3)):
        out = batch[1:2]
        assert prepare(image, out=out)[0] is out
        np.testing.assert_array_equal(out, prepare(image)[0])
    assert (batch[::2] == 7).all()
    frozen = np.broadcast_to(batch[:1], prepare.shape)
    for bad in (batch, batch[0], batch[:1].astype(float), batch[:1, ::-1], frozen, []):
        with refused("out"):
            prepare(image, out=bad)
    canvas = np.zeros((1, 8, 8, 3), np.uint8)
    with refused("out", "shares memory"):
        bd.Preprocessor((8, 8), dtype="uint8", axis_order="nhwc", color_order="bgr")(canvas[0], out=canvas)


@pytest.mark.parametrize(
    ("field", "options"),
    [
        ("dtype", {"dtype": "int16"}),
        ("quantization", {"dtype": "int8"}),
        ("quantization", {"dtype": "uint8", "pixels": "unit"}),
        ("quantization", {"quantization": (1, 0)}),
        ("pixels", {"pixels": "rgb"}),
        ("pixels", {"pixels": (0, 0)}),
        ("pixels", {"pixels": ((123.7, 116.3, 103.5), (58.4, 57.1, 57.4))}),
        ("pixels", {"pixels": ((0.1, 0.2), 1)}),
        ("pixels", {"pixels": "imagenet", "channels": 1}),
        ("color_order", {"color_order": "yuv"}),
        ("axis_order", {"axis_order": "chw"}),
        ("channels", {"channels": 2}),
        ("fill", {"fill": 256}),
        ("model_size", {"model_size": (2**15, 2**15)}),
    ],
)
def test_bad_options(field, options):
    with refused(field):
        bd.Preprocessor(**{"model_size": (8, 8)} | options)


@pytest.mark.parametrize("shape", [(0, 4, 3), (4,), (3, 8, 8), (4, 4, 2), (1, 4, 4, 3)])
def test_bad_images(shape):
    for image in (np.zeros(shape, np.uint8), np.zeros((4, 4, 3), np.float32), None):
        with refused("image"):
            bd.letterbox(image, (8, 8))


def test_threads_and_pickles():
    prepare, make = bd.Preprocessor((200, 200), color_order="bgr"), noise(np.random.default_rng(3))
    images = [make(300 + n, 400 - n, 3) for n in range(40)]
    expected = [prepare(image)[0] for image in images]
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(pickle.loads(pickle.dumps(prepare)), images))
    np.testing.assert_array_equal([tensor for tensor, _ in results], expected)


@pytest.mark.skipif(sys.platform != "linux", reason="it protects pages")
def test_no_byte_beyond_an_image_is_read():
    """Each image lies against a page that cannot be read, so the process would die of it."""
    page = mmap.PAGESIZE
    memory = np.frombuffer(mmap.mmap(-1, 3 * page), np.uint8)
    for guard in (0, 2 * page):
        assert ctypes.CDLL(None).mprotect(ctypes.c_void_p(memory.ctypes.data + guard), page, 0) == 0
    for width, (step, channels) in product(range(1, 100), [(1, 1), (3, 3), (4, 3), (4, 4)]):
        for start in (page, 2 * page - 2 * width * step + step - channels):
            image = np.ndarray((2, width, channels), np.uint8, memory, start, (width * step, step, 1))
            sizes = [(width, 2), (width // 2 or 1, 1), (33, 3), (150, 5)]
            for size, view, resize in product(sizes, (image, image[..., ::-1]), ("stretch", "warp")):
                assert not bd.letterbox(view, size, resize, fill=0)[0].any()


@pytest.mark.parametrize(
    ("dtype", "quantization"), [("uint8", (1, 0)), ("int8", (1, -128)), ("int8", (255, -128))]
)
def test_default_pixels_that_the_quantization_would_crush(dtype, quantization):
    with refused("pixels", "does not suit"):
        bd.Preprocessor((8, 8), dtype=dtype, quantization=quantization)
    stated = bd.Preprocessor((8, 8), dtype=dtype, quantization=quantization, pixels="unit")
    assert stated(np.zeros((8, 8), np.uint8))[0].max() == quantization[1]


@pytest.mark.parametrize("mode", ["L", "RGB"])
def test_a_pillow_image_that_cannot_be_read(tmp_path, mode):
    path = tmp_path / "photo.png"
    Image.effect_noise((64, 64), 50).convert(mode).save(path)
    with Image.open(path) as closed:
        pass
    with refused("image", "cannot read"):
        bd.letterbox(closed, (8, 8))
    path.write_bytes(path.read_bytes()[:500])
    with Image.open(path) as cut, refused("image", "truncated"):
        bd.letterbox(cut, (8, 8))
