"""`Decoder`: hand over what a runtime returned, and get `Detections`."""

import os
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np

from boxdecode import checks
from boxdecode.checks import Array, Size
from boxdecode.decoder.case import Case, pixels_of, read_case
from boxdecode.decoder.pool import WorkerPool
from boxdecode.decoder.second_stage import PROPOSALS, with_proposals, with_stand_in
from boxdecode.enums import Profile
from boxdecode.errors import BoxDecodeError
from boxdecode.exports.catalog import published_fill
from boxdecode.exports.matching.choose import Progress
from boxdecode.exports.outputs import IGNORE, checked_outputs, checked_roles, keyed, output_field
from boxdecode.exports.reading import Request
from boxdecode.images import size_of
from boxdecode.options import COCO, Key, Keywords, Options, checked_options
from boxdecode.planning.plan import Plan
from boxdecode.results.detections import Detections
from boxdecode.results.names import frozen_names
from boxdecode.tensors.arrays import as_array
from boxdecode.transform import Transform, checked_transform

if TYPE_CHECKING:  # Files and their libraries load only when one is read or written.
    from boxdecode.sources.descriptions import Description

_REMEMBERED_CASES = 32
_ONE_EACH = "one for each frame"
_NO_SIZE = "it is not known; give the (width, height) of the tensor that the model is fed"


def _frame_size(image_size: Size | None, transform: Transform | None) -> Size | None:
    if transform is not None:
        return checked_transform("transform", transform).image_size
    return None if image_size is None else checks.size("image_size", image_size)


class Decoder:
    """Turns the outputs of one model into `Detections`, frame after frame.

    Build one with `from_outputs`, `from_onnx`, `from_manifest` or `load`. Its options are then fixed; for
    others, build another. Threads may share it, and it can be pickled.

    Example:
        decoder = bd.Decoder.from_outputs(outputs, (640, 640))
        print(decoder)  # every choice that it made
        found = decoder(outputs, image=frame)
    """

    __slots__ = (
        "__weakref__",
        "_cases",
        "_fed",
        "_fields",
        "_first",
        "_has_one_size",
        "_keys",
        "_latest",
        "_options",
        "_takes_lists",
    )

    def __init__(self, options: Options, keys: Sequence[Key], sample: Any, *, takes_lists: bool) -> None:
        """Use `from_outputs`, `from_onnx`, `from_manifest` or `load`."""
        self._options, self._keys, self._takes_lists = options, tuple(keys), takes_lists
        roles = checked_roles(options, self._keys)
        # How refusals name each output; None for one that the user said to ignore.
        self._fields = [None if roles.get(key) == IGNORE else output_field(key) for key in keys]
        self._cases: dict[Hashable, Case] = {}
        self._first: Case | None = None  # Every other case is read as this one was.
        self._latest: dict[Size | None, WorkerPool | Case] = {}  # what to try first, by a call's `model_size`
        self._has_one_size = False
        self._fed: Any = None  # the pixels that a `Detector` feeds
        if sample is not None:
            self._learn(self._as_arrays(list(sample.values())), None, None, None)

    @classmethod
    def from_outputs(
        cls, outputs: Any, model_size: Size | None = None, **options: Unpack[Keywords]
    ) -> Decoder:
        """Learn from one frame's outputs.

        Args:
            outputs: a list or a dict of tensors, in the shapes and dtypes that the runtime gave them.
            model_size: the (width, height) of the tensor that the model is fed.
            options: what to keep, and what the tensors mean; see docs/exports.md#options.

        Example:
            decoder = bd.Decoder.from_outputs(outputs, (640, 640), export="ultralytics", confidence=0.4)
        """
        checked, tensors = checked_options({**options, "model_size": model_size}), keyed(outputs)
        if checked.export == "roi_heads":
            tensors, checked = with_stand_in(tensors, checked)
        return cls(checked, list(tensors), tensors, takes_lists=list(tensors) == list(range(len(tensors))))

    @classmethod
    def from_onnx(
        cls,
        model: str | os.PathLike[str] | Any,
        *,
        model_size: Size | None = None,
        **options: Unpack[Keywords],
    ) -> Decoder:
        """Learn from an ONNX file or an ONNX Runtime session, which it runs.

        Args:
            model: the file's path, or the session.
            model_size: the input's (width, height), if the model leaves it open.
            options: as for `from_outputs`. They take precedence over the model's metadata.

        Example:
            found = bd.Decoder.from_onnx("model.onnx")(outputs, image=frame)
        """
        from boxdecode.sources.model_files import ModelFile

        onnx = model if isinstance(model, ModelFile) else ModelFile(model)
        if onnx.description is not None:  # `cut` has proved it, so there is nothing to learn.
            from boxdecode.decoder.embedded import embedded_decoder

            return embedded_decoder(onnx, {**options, "model_size": model_size})
        checked = onnx.complete(checked_options({**options, "model_size": model_size}))
        refusals = []
        for white in (0, 1, 255):  # Black may prove nothing, and the range of the pixels is not known.
            sample = checked.model_size and onnx.sample_outputs(checked.model_size, white)
            try:
                decoder = cls(checked, onnx.output_names, sample, takes_lists=True)
            except BoxDecodeError as refusal:
                refusals.append(refusal)
            else:
                decoder._has_one_size = onnx.fixed_size is not None
                return decoder
        raise refusals[0]

    @staticmethod
    def from_manifest(
        path: str | os.PathLike[str], *, decode_type: str | None = None, **options: Unpack[Keywords]
    ) -> Decoder:
        """Decode the device buffers that a SiMa.ai manifest describes: one of all ports, or one for each.

        Args:
            path: the compiler's `*_mpk.json`, or a `boxdecode_*.json` config.
            decode_type: the vendor's name for the model, such as "yolo26-pose", if the file does not show it.
            options: as for `from_outputs`. They take precedence over a config's settings.

        Example:
            found = bd.Decoder.from_manifest("boxdecode_yolov8n.json")(device_buffer, image_size=(1280, 720))
        """
        from boxdecode.decoder.manifested import ManifestDecoder

        return ManifestDecoder(path, decode_type, options)

    @staticmethod
    def load(path: str | os.PathLike[str], *, dtypes: Any = None, **options: Unpack[Keywords]) -> Decoder:
        """The decoder that `save` wrote, or that a person did. It infers nothing.

        Args:
            path: the TOML file.
            dtypes: by output, where they are no longer the file's. Integers need `quantization` too.
            options: what to keep, `names` and `quantization`. They take precedence over the file.

        Example:
            found = bd.Decoder.load("model.toml", confidence=0.4)(outputs, image=frame)
        """
        from boxdecode.decoder.described import described_decoder
        from boxdecode.sources.descriptions import read_description

        return described_decoder(read_description(path), dtypes, options)

    @staticmethod
    def from_toml(text: str, *, dtypes: Any = None, **options: Unpack[Keywords]) -> Decoder:
        """As `load`, from the text that `to_toml` returns.

        Args:
            text: the TOML.
            dtypes: as for `load`.
            options: as for `load`.

        Example:
            strict = bd.Decoder.from_toml(decoder.to_toml(), confidence=0.8)
        """
        from boxdecode.decoder.described import described_decoder
        from boxdecode.sources.descriptions import parsed_description

        return described_decoder(parsed_description("text", text), dtypes, options)

    def to_toml(self, *, pixels: Any = None) -> str:
        """Every choice that the decoder has made, as the text that `save` writes.

        Args:
            pixels: as for `save`.

        Example:
            print(decoder.to_toml())
        """
        from boxdecode.sources.description_text import as_toml

        case = self._first_case()
        return as_toml(self._description().fed(self._fed).fed(pixels), case.pool.plan, case.pool.setup.names)

    def save(self, path: str | os.PathLike[str], *, pixels: Any = None) -> None:
        """Write a TOML file for `load`. It is refused while the frames so far leave several readings.

        Args:
            path: the file. It is replaced only once the new one is whole.
            pixels: what the model is fed, if that is not what `decoder.pixels` says.

        Example:
            decoder.save("model.toml")
        """
        from boxdecode.sources.files import replacing

        text = self.to_toml(pixels=pixels)
        with replacing(checks.path("path", path)) as file:
            file.write(text.encode())

    def _description(self) -> Description:
        from boxdecode.decoder.describing import describe

        return describe(
            self._first_case(), self._options, self._keys, self.fill, takes_lists=self._takes_lists
        )

    def __call__(
        self,
        outputs: Any,
        *,
        image: Any = None,
        image_size: Size | None = None,
        transform: Transform | None = None,
        model_size: Size | None = None,
        proposals: Any = None,
    ) -> Detections:
        """Decode one frame. To place the boxes it needs the `image`, its `image_size`, or a `transform`.

        SuperPoint gives `Features` instead.

        Args:
            outputs: a list or a dict of NumPy arrays, or of CPU tensors that support DLPack, such as
                PyTorch's (BF16 too). They are read in place. A list keeps the order of the first frame's.
            image: the original, as an (H, W) or (H, W, C) array or a Pillow image. Only its size is read.
            image_size: the original's (width, height).
            transform: how the original was fitted to the model, as a `Preprocessor` returns it. Without
                one, it is taken to be fitted by the decoder's `resize`.
            model_size: the (width, height) that a dynamic model was fed this time.
            proposals: for `roi_heads`, the (rows, 4) corners that it was run on, in the model's pixels.

        Example:
            found = decoder(outputs, image_size=(1280, 720))
        """
        if proposals is not None:
            if not self._is_second_stage:
                raise BoxDecodeError(PROPOSALS, 'they are for export="roi_heads", so leave them out')
            outputs = with_proposals(outputs, proposals, self._keys)
        if image is not None:
            if image_size is not None:
                raise BoxDecodeError("image_size", "got an image as well; give only one of them")
            image_size = size_of(image)
        elif image_size is None and transform is None:
            mend = "give image, image_size or transform; for model pixels, give the model's size"
            raise BoxDecodeError("image", mend)
        is_list = self._takes_lists and type(outputs) in (list, tuple) and len(outputs) == len(self._keys)
        tensors = tuple(outputs) if is_list else self._in_order(outputs)
        latest = self._latest.get(None if model_size is None else checks.size("model_size", model_size))
        found = latest.run(tensors, image_size, transform) if latest else None
        if found is None:  # These are not NumPy's tensors, or not stored as the last were.
            tensors = self._as_arrays(
                self._in_order(outputs) if tensors and type(tensors[0]) is list else tensors
            )
            found = latest.run(tensors, image_size, transform) if latest else None
        if found is None:
            found = self._learn(tensors, model_size, image_size, transform).pool.run(
                tensors, image_size, transform
            )
        if found is None:
            shapes = [array.shape for array in tensors if array is not None]
            raise checks.refusal("outputs", shapes, "for several frames at once, call decoder.batch()")
        return found

    def batch(
        self,
        outputs: Any,
        *,
        images: Sequence[Any] | None = None,
        image_sizes: Sequence[Size] | None = None,
        transforms: Sequence[Transform] | None = None,
        model_size: Size | None = None,
    ) -> list[Detections]:
        """Decode several frames. Give `images`, `image_sizes` or `transforms`, with one for each frame.

        Args:
            outputs: as for a call, with the frames on the first axis of every tensor.
            images: the originals.
            image_sizes: each original's (width, height).
            transforms: how each was fitted to the model.
            model_size: as for a call.

        Example:
            pair = [np.concatenate([tensor, tensor]) for tensor in outputs]
            first, second = decoder.batch(pair, image_sizes=[(1280, 720), (640, 480)])
        """
        if (images is None) + (image_sizes is None) + (transforms is None) != 2:
            raise BoxDecodeError("images", "give exactly one of images, image_sizes and transforms")
        if self._first and self._first.pool.setup.rows_vary:
            raise BoxDecodeError(
                "outputs", "their rows vary, so no axis is the frame; decode one frame at a time"
            )
        frames: list[Any]
        if images is not None:
            name, frames = "images", [size_of(image) for image in checks.items("images", images, _ONE_EACH)]
        else:
            name, given = ("transforms", transforms) if image_sizes is None else ("image_sizes", image_sizes)
            frames = list(checks.items(name, given, _ONE_EACH))
        latest = self._latest.get(None if model_size is None else checks.size("model_size", model_size))
        results = []
        # The frames run out first, which spares each array the costly error that ends its iteration.
        for frame, tensors in zip(frames, self._by_frame(outputs, name, len(frames)), strict=False):
            size, transform = (frame, None) if transforms is None else (None, frame)
            found = latest.run(tensors, size, transform) if latest and frame is not None else None
            if found is None:
                own = tensors if self._takes_lists else dict(zip(self._keys, tensors, strict=True))
                found = self(own, image_size=size, transform=transform, model_size=model_size)
            results.append(found)
        return results

    def _by_frame(self, outputs: Any, name: str, count: int) -> Iterable[tuple[Any, ...]]:
        """Each frame's tensors, as views with the batch axis. `name` is the argument that counts them."""
        is_list = self._takes_lists and type(outputs) in (list, tuple)
        tensors = outputs if is_list else self._in_order(outputs)
        for tensor in tensors or [None]:
            if type(tensor) is not np.ndarray or not tensor.ndim or len(tensor) != count:
                tensors = self._as_batches(tensors, name, count)
                break
        return [tuple(tensors)] if count == 1 else zip(*[array[:, None] for array in tensors], strict=False)

    def _as_batches(self, tensors: Sequence[Any], name: str, count: int) -> list[Array]:
        arrays = [np.empty(count) if array is None else array for array in self._as_arrays(tensors)]
        for field, array in zip(self._fields, arrays, strict=True):
            if array.shape[:1] != (count,):
                reason = f"got {count}, but {field} is {array.shape}"
                raise BoxDecodeError(name, f"{reason}; give one for each frame")
        return arrays

    @property
    def plan(self) -> Plan:
        """The lifecycle's plan for the outputs that the decoder was built from."""
        return self._first_case().pool.plan

    @property
    def export(self) -> str:
        """The name of the export that the outputs are read as."""
        return self._first_case().export

    @property
    def model_size(self) -> Size | None:
        """The (width, height) of the model's input. None while a dynamic model has been given none."""
        return self._first.pool.plan.params.model_input_size if self._first else None

    @property
    def names(self) -> Mapping[int, str] | None:
        """The class names by id, read-only. None if there are none."""
        names = self._options.names
        if self._first or names == COCO:
            names = self._first_case().pool.setup.names
        return frozen_names(names)

    @property
    def pixels(self) -> Any:
        """The values and colour order that the model is fed, such as "unit" or "bgr"; None if unknown."""
        return pixels_of(self._first_case(), self._options.export) if self._fed is None else self._fed

    @property
    def fill(self) -> int:
        """The level, 0 to 255, with which the model's images are padded, as `Preprocessor` takes it."""
        return published_fill(self.export, self._options.export)

    def _first_case(self) -> Case:
        if self._first is None:
            raise BoxDecodeError("model_size", _NO_SIZE)
        return self._first

    def __repr__(self) -> str:
        return f"Decoder({self._first.summary if self._first else 'waiting for a model_size'})"

    def _size(self, model_size: Size | None) -> Size:
        size = self._options.model_size if model_size is None else checks.size("model_size", model_size)
        if size is None:
            raise BoxDecodeError("model_size", _NO_SIZE)
        if self._has_one_size and size != self._options.model_size:
            raise checks.refusal("model_size", size, f"the model's input is {self._options.model_size}")
        return size

    @property
    def _is_second_stage(self) -> bool:
        return self._first is not None and self._first.pool.plan.params.profile == Profile.ROI_HEADS_V1

    def _check_for_proposals(self, count: int) -> None:
        """For a call with that many tensors, which are not the decoder's."""
        if self._is_second_stage and count == len(self._keys) - 1:
            raise BoxDecodeError(
                PROPOSALS, "give those that the second stage was run on, in the model's pixels"
            )

    def _in_order(self, outputs: Any) -> tuple[Any, ...]:
        is_mapping = type(outputs) is dict or isinstance(outputs, Mapping)
        if is_mapping:
            try:
                return tuple([outputs[key] for key in self._keys])
            except KeyError:
                pass
        tensors = keyed(outputs)
        if self._takes_lists and not is_mapping:
            return tuple(tensors.values())
        if not tensors.keys() >= set(self._keys):
            self._check_for_proposals(len(tensors))
            raise checks.refusal("outputs", list(tensors), f"give the outputs {list(self._keys)}")
        return tuple([tensors[key] for key in self._keys])

    def _as_arrays(self, tensors: Sequence[Any]) -> tuple[Any, ...]:
        if len(tensors) != len(self._keys):
            self._check_for_proposals(len(tensors))
            raise BoxDecodeError("outputs", f"got {len(tensors)} tensors; give the model's {len(self._keys)}")
        pairs = zip(self._fields, tensors, strict=True)
        return tuple([as_array(field, tensor) if field else None for field, tensor in pairs])

    def _read(
        self,
        arrays: tuple[Any, ...],
        model_size: Size,
        image_size: Size | None,
        first: Case | None,
        earlier: Case | None,
    ) -> Case:
        given = checked_outputs(dict(zip(self._keys, arrays, strict=True)), self._options)
        return read_case(Request(given, self._options, model_size, image_size), first, earlier)

    def _learn(
        self,
        arrays: tuple[Any, ...],
        model_size: Size | None,
        image_size: Size | None,
        transform: Transform | None,
    ) -> Case:
        """The case for these arrays, judged if they can show more. Threads that race only repeat the work."""
        first, size = self._first, self._size(model_size)
        key = (size, *((a.shape, a.dtype, a.strides) for a in arrays if a is not None))
        case = earlier = self._cases.get(key)
        if case is None or (
            case.progress != Progress.SETTLED and case.run(arrays, image_size, transform) is None
        ):
            case = self._read(arrays, size, _frame_size(image_size, transform), first, earlier)
            if first is None or first is earlier or len(case.pools) < len(first.pools):
                self._first, self._cases, self._latest = case, {}, {}
            if len(self._cases) >= _REMEMBERED_CASES:
                self._cases, self._latest = {}, {}
            self._cases = self._cases | {key: case}
        latest = case.pool if case.progress == Progress.SETTLED else case
        self._latest = self._latest | {None if model_size is None else size: latest}
        return case
