"""`Preprocessor`: from an image to a model's input, in one pass."""

import ctypes
from functools import lru_cache, partial
from typing import Any

import numpy as np

from boxdecode import checks
from boxdecode.abi.resizing import ROW_LANES, TERM_LANES, Resizing
from boxdecode.abi.spans import blank_span, span
from boxdecode.checks import Array, Size
from boxdecode.enums import Resize
from boxdecode.errors import BoxDecodeError
from boxdecode.images.levels import checked_levels
from boxdecode.images.pictures import as_pixels, checked_color_order
from boxdecode.kernel_table import load_kernel
from boxdecode.options import CHANNELS_FIRST, CHANNELS_LAST, OPTIONS
from boxdecode.tensors.dtypes import checked_dtype
from boxdecode.transform import Transform

_DTYPES = ("float32", "float16", "bfloat16", "int8", "uint8")
_fitted = lru_cache(maxsize=64)(Transform.fit)


class Preprocessor:
    """Resizes, pads, orders colours, normalises, quantizes and lays out an image, in one pass.

    Its pixels are those of OpenCV's bilinear resize. Threads may share it, and it can be pickled.

    Args:
        model_size: the (width, height) of the model's input.
        dtype: float32, float16, bfloat16, int8 or uint8.
        axis_order: "channels_first" gives (1, C, H, W), and "channels_last" (1, H, W, C).
        pixels: the values that the model takes: "unit" (0 to 1), "raw" (0 to 255), "signed" (-1 to 1) or
            "imagenet", all RGB; "bgr" (0 to 255); or `(mean, deviation)` of pixels from 0 to 1, each one
            number or three. `(mean, deviation, "bgr")` puts blue first. The default is "unit", or "raw" for
            uint8 without quantization. It is refused if the quantization leaves it fewer than 192 codes.
        quantization: the (scale, zero_point) of an int8 or uint8 input. Codes are rounded, and clipped.
        color_order: "rgb" or "bgr": the order of the arrays that you give. Paths and Pillow images need none.
        resize: "letterbox", "top_left", "pad", "stretch" or "warp"; see `Resize`.
        fill: the level of the padding, 0 to 255, before it is normalised.
        channels: 3, or 1 for a model that takes grey: BT.601's, taken after the resize.

    Attributes:
        shape: the tensor's, with its batch axis.
        dtype: the tensor's.

    Example:
        prepare = bd.Preprocessor((640, 640), dtype="uint8", axis_order="channels_last", color_order="bgr")
        assert prepare.shape == (1, 640, 640, 3)
    """

    def __init__(
        self,
        model_size: Size,
        *,
        dtype: Any = "float32",
        axis_order: str = CHANNELS_FIRST,
        pixels: Any = None,
        quantization: Any = None,
        color_order: str | None = None,
        resize: Resize | str = Resize.LETTERBOX,
        fill: int = 114,
        channels: int = 3,
    ) -> None:
        width, height = self._size = checks.size("model_size", model_size)
        self.dtype = checked_dtype("dtype", dtype, _DTYPES)
        if (channels := checks.whole("channels", channels, 1, 3)) == 2:
            raise checks.refusal("channels", channels, "give 3, or 1 for grey")
        needed = width * height * channels * self.dtype.itemsize
        checks.within_byte_limit("model_size", needed, "the model's input", "give a smaller size")
        is_last = OPTIONS["axis_order"].checked("axis_order", axis_order) == CHANNELS_LAST
        self.shape = (1, height, width, channels) if is_last else (1, channels, height, width)
        usual = "raw" if self.dtype == np.uint8 and quantization is None else "unit"
        self._levels = checked_levels(usual if pixels is None else pixels, self.dtype, quantization, channels)
        if pixels is None and quantization is not None:
            self._levels.check_suited(usual)
        self._channels, self._is_planar = channels, channels == 1 or not is_last
        self._color_order = checked_color_order(color_order)
        self._resize = checks.choice("resize", resize, Resize)
        self._fill = checks.whole("fill", fill, 0, 255)
        self._idle: list[Resizing] = []

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_idle": []}

    def _new_job(self) -> Resizing:
        (width, height), levels = self._size, self._levels
        pitch = (width // ROW_LANES + 2) * ROW_LANES
        by_run = levels.terms.T[:, :, None] if self._is_planar else levels.terms[None]
        return Resizing(
            width=width,
            height=height,
            channels=self._channels,
            is_planar=self._is_planar,
            fill=self._fill,
            encoding=levels.encoding,
            itemsize=self.dtype.itemsize,
            table=span(levels.table.view(np.uint8)),
            flip=levels.flip,
            terms=span(np.tile(by_run, TERM_LANES // by_run.shape[2]).ravel()),
            offsets=blank_span(np.int64, width),
            weights=blank_span(np.int16, 2 * width),
            pitch=pitch,
            sums=blank_span(np.int16, 6 * pitch),
            planes=blank_span(np.uint8, 3 * pitch),
            merged=blank_span(np.uint8, 3 * pitch),
        )

    def _check_out(self, out: Any, image: Array) -> None:
        if not (isinstance(out, np.ndarray) and out.shape == self.shape and out.dtype == self.dtype):
            got = f"{out.dtype} {out.shape}" if isinstance(out, np.ndarray) else type(out).__name__
            raise BoxDecodeError("out", f"got {got}; give an array of {self.dtype} {self.shape}")
        if not (out.flags.c_contiguous and out.flags.writeable):
            raise BoxDecodeError("out", "give an array that is contiguous and writeable")
        if np.may_share_memory(out, image):
            raise BoxDecodeError("out", "it shares memory with the image; give an array of its own")

    def __call__(self, image: Any, *, out: Array | None = None) -> tuple[Array, Transform]:
        """The model's input, and the transform to give the decoder.

        Args:
            image: a uint8 array of (H, W) or (H, W, C) with any strides, a Pillow image, or a photo's path.
                C is 1, 3 or 4; a fourth channel is ignored.
            out: a contiguous array of this `shape` and `dtype` to fill, such as `batch[n : n + 1]`.

        Example:
            tensor, transform = bd.Preprocessor((640, 640), color_order="rgb")(frame)
        """
        pixels, is_bgr = as_pixels(image, self._color_order)
        if out is None:
            out = np.empty(self.shape, self.dtype)
        else:
            self._check_out(out, pixels)
        transform = _fitted(pixels.shape[1::-1], self._size, self._resize)
        try:
            job = self._idle.pop()
        except IndexError:
            job = self._new_job()
        given = ctypes.addressof(job), id(pixels), id(out), int(is_bgr != self._levels.is_bgr)
        if self._resize == Resize.WARP:
            load_kernel("warp")(*given)
        else:
            load_kernel("prepare")(*given, *transform.offset, *transform.content_size)
        self._idle.append(job)
        return out, transform


_plain = lru_cache(maxsize=8)(
    partial(Preprocessor, dtype="uint8", axis_order=CHANNELS_LAST, color_order="rgb")
)


def letterbox(
    image: Any, model_size: Size, resize: Resize | str = Resize.LETTERBOX, fill: int = 114
) -> tuple[Array, Transform]:
    """The image fitted to the model, as uint8 (height, width, 3), and the transform to give the decoder.

    An array's channels keep their order. For any other dtype, layout or range, use a `Preprocessor`.

    Args:
        image: a uint8 array of (H, W) or (H, W, C), a Pillow image, or a photo's path.
        model_size: the (width, height) of the model's input.
        resize: "letterbox", "top_left", "pad", "stretch" or "warp"; see `Resize`.
        fill: the level of the padding, 0 to 255.

    Example:
        canvas, transform = bd.letterbox(frame, (640, 640))
    """
    size, fill = checks.size("model_size", model_size), checks.whole("fill", fill, 0, 255)
    tensor, transform = _plain(size, resize=checks.choice("resize", resize, Resize), fill=fill)(image)
    return tensor[0], transform
