"""Grey images of more than 8 bits are read by their stated range, or refused."""

import struct

import numpy as np
import pytest
from PIL import Image

import boxdecode as bd
from boxdecode.images.pictures import read_photo
from tests.support.small import refused

GREYS = np.arange(256).reshape(16, 16)


def write_tiff(path, data, bits, photometric=1, sample_format=1):
    """16 x 16 pixels, in forms that Pillow reads but does not write."""
    tags = {256: 16, 257: 16, 258: bits, 262: photometric, 273: 8, 279: len(data), 339: sample_format}
    entries = b"".join(struct.pack("<HHII", tag, 3, 1, value) for tag, value in tags.items())
    header = struct.pack("<2sHI", b"II", 42, 8 + len(data))
    path.write_bytes(header + data + struct.pack("<H", len(tags)) + entries + bytes(4))


def assert_reads_as_greys(path, tolerance=0):
    with Image.open(path) as image:
        for pixels in (bd.letterbox(image, (16, 16))[0], np.asarray(read_photo(path))):
            np.testing.assert_allclose(pixels, np.dstack([GREYS] * 3), atol=tolerance)


@pytest.mark.parametrize(
    ("name", "dtype"), [("a.png", "<u2"), ("a.tif", "<u2"), ("a.tif", ">u2"), ("a.pgm", "<u2")]
)
def test_sixteen_bits(tmp_path, name, dtype):
    Image.fromarray((GREYS * 257).astype(dtype)).save(tmp_path / name)
    assert_reads_as_greys(tmp_path / name)


def test_a_pgm_of_ten_bits(tmp_path):
    (tmp_path / "a.pgm").write_bytes(b"P5 16 16 1020\n" + (GREYS * 4).astype(">u2").tobytes())
    assert_reads_as_greys(tmp_path / "a.pgm")


def test_a_tiff_of_twelve_bits(tmp_path):
    digits = "".join(f"{grey * 4095 // 255:03x}" for grey in GREYS.ravel())
    write_tiff(tmp_path / "a.tif", bytes.fromhex(digits), bits=12)
    assert_reads_as_greys(tmp_path / "a.tif", tolerance=1)


def test_a_tiff_whose_zero_is_white(tmp_path):
    write_tiff(tmp_path / "a.tif", (65535 - GREYS * 257).astype("<u2").tobytes(), bits=16, photometric=0)
    assert_reads_as_greys(tmp_path / "a.tif")


@pytest.mark.parametrize(("dtype", "sample_format"), [("<i4", 2), ("<u4", 1), ("<i2", 2), ("<f4", 3)])
@pytest.mark.parametrize("gain", [1, 100])
def test_a_file_that_states_no_range_is_refused(tmp_path, dtype, sample_format, gain):
    path, pixels = tmp_path / "a.tif", (GREYS * gain).astype(dtype)
    write_tiff(path, pixels.tobytes(), 8 * pixels.itemsize, sample_format=sample_format)
    with refused(str(path), "range is unknown"):
        read_photo(path)


def test_in_memory_only_sixteen_bits_have_a_range():
    canvas, _ = bd.letterbox(Image.fromarray(np.uint16(GREYS * 257)), (16, 16))
    np.testing.assert_array_equal(canvas[..., 0], GREYS)
    with refused("image", "range is unknown"):
        bd.letterbox(Image.fromarray(np.int32(GREYS)), (16, 16))
