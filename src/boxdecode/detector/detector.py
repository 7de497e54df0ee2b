"""`Detector`: from an image to `Detections`, in one call."""

import os
from functools import partial
from typing import Any, Literal, Unpack

import numpy as np

from boxdecode import checks
from boxdecode.checks import Array, Size
from boxdecode.decoder.decoder import Decoder
from boxdecode.detector.feeding import decoder_of, usual_pixels
from boxdecode.detector.tiles import tile_corners
from boxdecode.images.pictures import as_pixels, checked_color_order
from boxdecode.images.preprocessor import Preprocessor
from boxdecode.options import Key, Keywords
from boxdecode.results.detections import Detections
from boxdecode.results.merging import merge
from boxdecode.sources.model_files import ModelFile
from boxdecode.tensors.quantization import checked_quantization
from boxdecode.transform import Transform


class Detector:
    """Prepares an image, runs a model on it, and decodes the outputs.

    The input's size, dtype, layout and channels, and every tensor's quantization, come from the model.
    Threads may share a detector, and one that was made from a path can be pickled.

    Args:
        model: the path of an .onnx or .tflite file; or your own ONNX Runtime session or LiteRT interpreter.
        decoder: a `Decoder`, which is used as it is; or the path of a saved one, which takes the options and
            the model's dtypes and scales. By default the model shows how it is decoded.
        color_order: "rgb" or "bgr": the order of the arrays that you give. Paths and Pillow images need none.
        pixels: the values that the model takes, as for `Preprocessor`. The default is its publisher's.
        input_quantization: the input's (scale, zero_point), for a model that does not state it.
        model_size: the input's (width, height), if the model leaves it open.
        options: those of `Decoder`, such as `confidence` and `classes`; see docs/exports.md#options.

    Attributes:
        decoder: the `Decoder` of the model's outputs.
        pixels: the values that the model is fed.

    Example:
        detector = bd.Detector("model.onnx", color_order="rgb", confidence=0.4)
        found = detector(frame)
    """

    def __init__(
        self,
        model: str | os.PathLike[str] | Any,
        *,
        decoder: Decoder | str | os.PathLike[str] | None = None,
        color_order: str | None = None,
        pixels: Any = None,
        input_quantization: Any = None,
        model_size: Size | None = None,
        **options: Unpack[Keywords],
    ) -> None:
        self._color_order, self._pixels = checked_color_order(color_order), pixels
        self._model = model if isinstance(model, ModelFile) else ModelFile(model)
        self._quantization = (
            self._model.input_quantization if input_quantization is None else input_quantization
        )
        if self._quantization is not None or self._model.dtype == np.int8:
            checked_quantization("input_quantization", self._quantization, self._model.dtype)
        self.decoder = decoder_of(self._model, decoder, {**options, "model_size": model_size})
        self._goes_by_position = isinstance(self.decoder._keys[0], int)
        self._feeding: tuple[Any, Preprocessor] = self._reading, self._new_preprocessor()
        self._idle: list[Array] = []  # input tensors
        own = {"color_order": color_order, "pixels": pixels, "input_quantization": input_quantization}
        self._again = partial(Detector, model, decoder=decoder, model_size=model_size, **own, **options)

    def __reduce__(self) -> tuple[Any, ...]:
        return self._again, ()

    def __repr__(self) -> str:
        return f"Detector({self.decoder!r})"

    @property
    def _reading(self) -> tuple[str, Any]:
        """What the feeding depends on. A blank sample may leave it open until the first real frame."""
        return self.decoder.export, self.decoder.plan.params.resize

    def _new_preprocessor(self) -> Preprocessor:
        model, params, pixels = self._model, self.decoder.plan.params, self._pixels
        if pixels is None:
            pixels = usual_pixels(model, self.decoder.pixels, self._quantization)
        elif model.dtype == np.uint8 and self._quantization is None and str(pixels) not in ("raw", "bgr"):
            raise checks.refusal("pixels", pixels, "this model takes plain bytes; give raw or bgr")
        self.pixels = self.decoder._fed = pixels
        return Preprocessor(
            params.model_input_size,
            dtype=model.dtype,
            axis_order=model.axis_order,
            pixels=pixels,
            quantization=self._quantization,
            color_order="rgb",
            resize=str(params.resize),
            fill=self.decoder.fill,
            channels=model.channels,
        )

    def _as_rgb(self, image: Any) -> Array:
        """A view, which the preprocessor reads as quickly as the array itself."""
        pixels, is_bgr = as_pixels(image, self._color_order)
        return pixels[..., 2::-1] if is_bgr and pixels.ndim == 3 else pixels

    def _run(self, rgb: Array, prepare: Preprocessor) -> tuple[dict[Key, Array], Transform]:
        try:
            tensor = self._idle.pop()
        except IndexError:
            tensor = None
        tensor, transform = prepare(rgb, out=tensor)
        outputs = self._model.run(tensor)
        self._idle.append(tensor)
        return dict(enumerate(outputs.values())) if self._goes_by_position else outputs, transform

    def _trace(self, rgb: Array) -> tuple[Detections, dict[Key, Array]]:
        reading, prepare = self._feeding
        outputs, transform = self._run(rgb, prepare)
        found = self.decoder(outputs, transform=transform)
        if self._reading == reading:
            return found, outputs
        self._feeding = self._reading, self._new_preprocessor()
        return self._trace(rgb)

    def _detect(self, rgb: Array) -> Detections:
        return self._trace(rgb)[0]

    def __call__(self, image: Any) -> Detections:
        """The objects in one image, in its own pixels. SuperPoint gives `Features` instead.

        Args:
            image: a uint8 array of (H, W) or (H, W, C), a Pillow image, or the path of a photo.

        Example:
            boxes = detector("photo.jpg").xyxy  # (N, 4)
        """
        return self._detect(self._as_rgb(image))

    def with_outputs(self, image: Any) -> tuple[Detections, dict[Key, Array]]:
        """What a call gives, and the raw outputs by name that it was decoded from.

        Args:
            image: as for a call.

        Example:
            found, outputs = detector.with_outputs("photo.jpg")
        """
        return self._trace(self._as_rgb(image))

    def input(self, image: Any) -> dict[str, Array]:
        """What the model is fed for an image, by name: as a session's `run` and a quantizer take it.

        Args:
            image: as for a call. It becomes (B, C, H, W) or (B, H, W, C), in the model's dtype and batch.

        Example:
            outputs = session.run(None, detector.input("photo.jpg"))
        """
        return self._model.feed(self._feeding[1](self._as_rgb(image))[0])

    def outputs(self, image: Any) -> tuple[dict[Key, Array], Transform]:
        """The model's raw outputs by name, and the transform that `decoder` needs with them.

        Args:
            image: as for a call. Each output has the model's shape, for a batch of this one image.

        Example:
            outputs, transform = detector.outputs("photo.jpg")
            found = detector.decoder(outputs, transform=transform)
        """
        return self._run(self._as_rgb(image), self._feeding[1])

    def tiled(
        self,
        image: Any,
        tile_size: Size | None = None,
        overlap: float = 0.2,
        *,
        metric: Literal["ios", "iou"] = "ios",
        threshold: float = 0.5,
        class_agnostic: bool | None = None,
    ) -> Detections:
        """The objects in a large image, found a tile at a time and then merged.

        Args:
            image: as for a call.
            tile_size: a tile's (width, height) in the image's pixels. The default is the model's size.
            overlap: the least share of a side that neighbouring tiles have in common, from 0 to 0.9.
            metric: as for `merge`.
            threshold: as for `merge`.
            class_agnostic: as for `merge`. The default is the decoder's.

        Example:
            found = detector.tiled("photo.jpg", tile_size=(320, 320), overlap=0.2)
        """
        rgb, params = self._as_rgb(image), self.decoder.plan.params
        width, height = params.model_input_size if tile_size is None else checks.size("tile_size", tile_size)
        size = rgb.shape[1], rgb.shape[0]
        corners = tile_corners(size, (width, height), overlap)
        is_agnostic = bool(params.class_agnostic) if class_agnostic is None else class_agnostic
        joined = partial(
            merge, image_size=size, metric=metric, threshold=threshold, class_agnostic=is_agnostic
        )
        first = self._detect(rgb[:height, :width])
        joined([first], corners[:1])  # A bad option is refused before the other tiles are run.
        return joined(
            [first, *(self._detect(rgb[y : y + height, x : x + width]) for x, y in corners[1:])], corners
        )
