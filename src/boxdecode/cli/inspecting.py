"""`boxdecode inspect`."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from boxdecode.checks import BYTE_LIMIT, Array
from boxdecode.cli.captures import decoder_options, read_capture
from boxdecode.cli.feeding import feeder, open_model
from boxdecode.cli.files import read_photo
from boxdecode.cli.report import print_table
from boxdecode.cli.text import printable
from boxdecode.decoder import Decoder
from boxdecode.errors import BoxDecodeError
from boxdecode.planning.admission import CAPACITY_LIMIT
from boxdecode.tensors.dtypes import DTYPES, is_quantized
from boxdecode.tensors.quantization import UNQUANTIZED, checked_quantization, dequantize

NOT_READABLE = 1


def _describe(name: object, array: Array, entry: Any) -> tuple[list[object], list[str]]:
    """A row of the table, and what looks wrong."""
    if array.dtype.name not in DTYPES or not array.size:
        return [name, array.dtype, array.shape, "", "", ""], []
    has_scale = entry is not None and is_quantized(array.dtype)
    quantization = (
        checked_quantization(f"quantization[{name!r}]", entry, array.dtype) if has_scale else UNQUANTIZED
    )
    values = dequantize(array, quantization)
    finite = values[np.isfinite(values)]
    low, high = (finite.min(), finite.max()) if finite.size else (np.nan, np.nan)
    mistakes = []
    if finite.size < values.size:
        mistakes.append(
            f"{name!r} has {values.size - finite.size} values that are not finite: did FP16 overflow?"
        )
    if low == high:
        mistakes.append(f"{name!r} is constant: was it saved before the model ran?")
    elif has_scale and (share := (array == np.iinfo(array.dtype).max).mean()) > 0.05:
        mistakes.append(
            f"{share:.0%} of {name!r} is at its highest code: the calibration range is too narrow."
        )
    scale = f"{quantization.scale:.4g}, {quantization.zero_point}" if has_scale else ""
    return [name, array.dtype, array.shape, scale, f"{low:.4g}", f"{high:.4g}"], mistakes


def _count(build: Callable[..., Decoder], tensors: Mapping[Any, Array]) -> tuple[str, list[str]]:
    decoder = build()
    plan, size = decoder.plan, decoder.plan.params.model_input_size
    anchors = sum(level.anchor_count for level in plan.recipe.levels)
    threshold = plan.params.detection_threshold
    room = min(CAPACITY_LIMIT, BYTE_LIMIT // 8 // int(np.prod(plan.outputs[-1].shape[1:])))
    unlimited = partial(build, iou=None, rcnn_per_level_topk=0, max_detections=room)
    kept, passed = decoder(tensors, image_size=size), len(unlimited()(tensors, image_size=size))
    best = unlimited(confidence=0, max_detections=1)(tensors, image_size=size).confidence.max(initial=0)
    mistakes = []
    if passed > anchors / 4 > 250:
        mistakes.append(
            "Over a quarter of the anchors pass: is the sigmoid applied twice, or a zero point wrong?"
        )
    if not passed:
        mistakes.append(
            "Nothing passes. If the photo has objects, check the input's colour order and value range."
        )
    if len(kept) and (kept.xyxy[:, 2:] == kept.xyxy[:, :2]).any(axis=1).mean() > 0.25:
        mistakes.append(
            "Many boxes lie outside the model's input: check model_size, which is (width, height)."
        )
    counts = f"{passed}{' or more' * (passed == room)} of {anchors} anchors at {threshold:g}"
    return f"{counts}; {len(kept)} kept; the best score is {best:.3f}", mistakes


def inspect_files(
    files: Sequence[Path], only: Sequence[str], image: Path | None, pixels: str | None, **flags: Any
) -> int:
    tensors: Mapping[Any, Array]
    reading: list[str] = []
    mistakes: list[str] = []
    is_model = len(files) == 1 and files[0].suffix.lower() == ".onnx"
    if is_model:
        model, options = open_model(files[0], decoder_options(flags))
        tensors = model.sample_outputs(options["model_size"])
        build = partial(Decoder.from_onnx, model, **options)
    else:
        capture = read_capture(files, only, flags)
        tensors, options = capture.tensors, capture.options
        build = partial(Decoder.from_outputs, tensors, **options)
    photo, is_blank = read_photo(image) if image else None, is_model and not image
    try:
        reading.append(f"Reading: {build()!r}")
        if is_model and photo:
            tensors = feeder(model, build(), pixels)(photo)[0]
        counts, mistakes = _count(build, tensors)
        reading.append(f"Candidates: {counts}{' (on a black frame; give --image for a photo)' * is_blank}")
        status = 0
    except BoxDecodeError as error:
        reading.append(f"Cannot decode: {error}")
        status = NOT_READABLE
    described = [
        _describe(name, array, options.get("quantization", {}).get(name)) for name, array in tensors.items()
    ]
    print_table(
        ("tensor", "dtype", "shape", "scale, zero point", "least", "greatest"),
        [row for row, _ in described],
        3,
    )
    mistakes = [] if is_blank else [mistake for _, own in described for mistake in own] + mistakes
    print("", *map(printable, reading + [f"Check: {mistake}" for mistake in mistakes]), sep="\n")
    return status
