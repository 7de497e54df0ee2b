import io
import pickle

import numpy as np
import pytest
from PIL import Image, ImageDraw

import boxdecode as bd
from boxdecode.results.surface import Surface
from tests.support.small import refused
from tests.support.tiles import result, scattered, turned, with_masks, with_ovals

UHD = 3840, 2160


def drawn(found, **options):
    return np.asarray(bd.draw(np.zeros((*found.image_size[::-1], 3), np.uint8), found, **options))


def under_labels(found, **options):
    return (drawn(found, **options) != drawn(found, labels=False)).any(axis=2)


@pytest.mark.parametrize("size", [(1, 1), (8, 1), (3, 3), (16, 1), (17, 9), (101, 64)])
def test_every_kind_of_image_is_copied_exactly(size):
    frame = np.random.default_rng(0).integers(0, 256, (*size[::-1], 4), np.uint8)
    rgb = frame[..., :3].copy()
    for image in rgb, frame, frame[..., :3], np.asfortranarray(rgb), Image.fromarray(rgb):
        picture = bd.draw(image, result([], size))
        assert (picture.mode, picture.size, picture.tobytes()) == ("RGB", size, rgb.tobytes())
    grey = bd.draw(frame[..., 0], result([], size))
    np.testing.assert_array_equal(grey, frame[..., [0, 0, 0]])


def test_the_picture_is_an_ordinary_one():
    frame = np.full((100, 100, 3), 50, np.uint8)
    picture = bd.draw(frame, result([20, 30, 70, 80]))
    assert (frame == 50).all() and pickle.loads(pickle.dumps(picture)) == picture == picture.copy()
    assert picture.convert("RGBA").getextrema()[3] == (255, 255)
    picture.load()[0, 0] = 1, 2, 3
    ImageDraw.Draw(picture).point((1, 0), (4, 5, 6))
    picture.save(io.BytesIO(), "JPEG")
    picture.save(file := io.BytesIO(), "PNG")
    assert np.asarray(Image.open(file))[0, :3].tolist() == [[1, 2, 3], [4, 5, 6], [50, 50, 50]]


def test_a_stroke_covers_the_pixels_within_its_radius():
    rng, centres = np.random.default_rng(0), np.arange(40) + 1j * np.arange(30)[:, None]
    for _ in range(300):
        start, radius = rng.uniform(-10, 50, 2), rng.uniform(0.3, 6)
        end = start + rng.uniform(-40, 40, 2) * (rng.random(2) < 0.7)
        surface = Surface(np.zeros((30, 40, 3), np.uint8))
        surface.stroke(start, end, radius, -1)
        way, offsets = complex(*end - start), centres - complex(*start)
        distances = abs(offsets - way * ((offsets / way).real.clip(0, 1) if way else 0))
        assert abs(distances - radius)[(surface.pixels == -1) != (distances < radius)].max(initial=0) < 1e-4


@pytest.mark.parametrize("line", [1, 2, 5])
def test_a_mask_is_tinted_inside_a_solid_outline(line):
    rng = np.random.default_rng(line)
    for _ in range(50):
        frame, mask = rng.integers(0, 256, (40, 70, 3), np.uint8), rng.random(rng.integers(0, (30, 60))) < 0.9
        surface, whole = Surface(frame), np.zeros((40, 70), bool)
        surface.tint((6, 7, mask), line, -1)
        whole[7 : 7 + mask.shape[0], 6 : 6 + mask.shape[1]] = mask
        core = np.all([whole, *(np.roll(whole, step, axis) for step in (line, -line) for axis in (0, 1))], 0)
        picture = np.asarray(surface.picture())
        assert (picture[whole & ~core] == 255).all() and (picture[~whole] == frame[~whole]).all()
        np.testing.assert_allclose(picture[core], frame[core] / 8 * 5 + 255 * 3 / 8, atol=3.1)


def test_outlines_follow_the_boxes():
    upright = drawn(result([20, 30, 40, 50]), labels=False).any(axis=2)
    assert upright[[30, 50], 21:40].all() and upright[31:50, [20, 40]].all() and upright.sum() <= 80
    diamond = drawn(turned([50, 50, 42, 42, np.pi / 4]), labels=False).any(axis=2)
    y, x = np.nonzero(diamond)
    assert (
        len(x) > 120 and abs(abs(x - 49.5) + abs(y - 49.5) - 29.7).max() < 2**0.5
    )  # The line's radius is 1.


def test_touching_masks_of_one_class_differ_in_colour():
    squares = [[x, y, x + 40, y + 40] for y in (0, 40, 80) for x in (0, 40, 80)]
    found = with_masks(result(squares, (120, 120)), lambda _, x, y: np.ones_like(x))
    middles = drawn(found, labels=False)[20::40, 20::40].astype(int)
    for axis in 0, 1:
        assert abs(np.diff(middles, axis=axis)).sum(axis=2).min() > 30
    apart = drawn(with_ovals(result([[0, 0, 30, 30], [60, 60, 90, 90]])), labels=False)
    assert apart[15, 15].tolist() == apart[75, 75].tolist() != [0, 0, 0]


@pytest.mark.parametrize("size", [(640, 480), UHD])
def test_labels_hide_no_small_object(size):
    boxes = scattered(np.random.default_rng(0), 150, (640, 480), (6, 30))
    is_hidden = under_labels(result(boxes, size))
    assert is_hidden.sum() > 20_000
    assert not any(is_hidden[top:bottom, left:right].any() for left, top, right, bottom in boxes.astype(int))


def test_a_label_grows_with_its_object():
    def height(side):
        return under_labels(result([500, 500, 500 + side, 500 + side], UHD)).any(axis=1).sum()

    assert 14 <= height(20) <= 22 and height(1000) >= 40


def test_labels_of_ones_own():
    found = result([[10, 30, 90, 90], [110, 30, 190, 90]], (200, 100))
    np.testing.assert_array_equal(drawn(found, labels=np.array(["0 0.90", "0\n0.50"])), drawn(found))
    np.testing.assert_array_equal(drawn(found, labels=None), drawn(found))
    is_hidden = under_labels(found, labels=["", "#7"])
    assert is_hidden[:, 100:].any() and not is_hidden[:, :100].any()
    assert under_labels(found, labels=["猫 \0 é\u0301 🐈" * 1000, "\ud800"]).any()


@pytest.mark.parametrize("labels", ["ab", ["one"], [1, 2], 3, {0: "a", 1: "b"}], ids=repr)
def test_labels_that_do_not_fit_are_refused(labels):
    with refused("labels"):
        drawn(result([[0, 0, 9, 9]] * 2), labels=labels)


def test_wild_coordinates():
    found = result(
        [[-1e30, -5, np.inf, 20], [90, 90, 60, 60], [300, 300, 400, 400]], classes=[-1, 2**31 - 1, 0]
    )
    found.keypoints = np.random.default_rng(0).choice([np.nan, np.inf, -1e30, 1e30, 50, 1], (3, 17, 3))
    assert drawn(found)[75, 60].any()
    assert drawn(turned([50, 50, 1e9, 4, 0]))[48].any(axis=1).all()
    with refused("xyxy"):
        drawn(result([0, 0, np.nan, 9]))


def test_a_path_is_drawn_upright_as_a_detector_sees_it(tmp_path):
    photo, exif = Image.effect_noise((60, 40), 50), Image.Exif()
    exif[274] = 6
    photo.save(tmp_path / "turned.png", exif=exif)
    found = result([[5, 5, 30, 50]], (40, 60))
    assert bd.draw(tmp_path / "turned.png", found) == bd.draw(photo.rotate(-90, expand=True), found)
    with refused("found"):
        bd.draw(photo, [found])


def test_results_from_other_decoders():
    own = result([[5, 5, 30, 50]], classes=[3])
    other = bd.Detections(own.xyxy, own.confidence, np.float32([3]), [100, 100])
    assert (drawn(other, labels=False) == drawn(own, labels=False)).all()
