"""`boxdecode decode`."""

import json
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from boxdecode import wire as wire_format
from boxdecode.checks import Array, Size
from boxdecode.cli.flags import decoder_options, files_named
from boxdecode.cli.report import as_record, print_detections
from boxdecode.decoder.case import checked_names
from boxdecode.decoder.decoder import Decoder
from boxdecode.decoder.pool import WorkerPool
from boxdecode.decoder.worker import Setup
from boxdecode.engine.context import ExecutionContext
from boxdecode.engine.wiring import Wiring
from boxdecode.errors import BoxDecodeError
from boxdecode.options import ListedNames
from boxdecode.planning.plan import Plan
from boxdecode.results.detections import Detections
from boxdecode.results.drawing import draw as draw_detections
from boxdecode.sources.captures import Capture, read_capture
from boxdecode.sources.files import check_targets, read_photo, replacing, save_picture
from boxdecode.sources.layout_files import read_buffers, read_layout

_OUTPUT_NAMES = ("boxes", "scores", "class_ids", "count", "fifth", "sixth")


def _image_size(given: Size | None, saved: Size | None) -> Size:
    size = given or saved
    if size is None:
        raise BoxDecodeError("--image", "give the original photo, or its size with --image-size")
    return size


def _payload(plan: Plan, outputs: Sequence[Array]) -> bytes:
    per_level = plan.params.rcnn_per_level_topk or plan.params.max_detections
    encoders: dict[str, Callable[[Sequence[Array]], bytes]] = {
        "": wire_format.encode_boxes,
        "keypoints": wire_format.encode_pose,
        "masks": wire_format.encode_masks,
        "masks keypoints": wire_format.encode_masks_and_pose,
        "xywhr": wire_format.encode_oriented,
        "level": partial(wire_format.encode_rcnn, per_level=per_level),
    }
    return encoders[" ".join(task.name for task in plan.tasks)](outputs)


def _write_outputs(plan: Plan, outputs: Sequence[Array], save: Path | None, wire: Path | None) -> None:
    if wire:
        with replacing(wire) as file:
            file.write(_payload(plan, outputs))
    if save:
        named: dict[str, Any] = dict(zip(_OUTPUT_NAMES, outputs, strict=False))
        with replacing(save) as file:
            np.savez_compressed(file, **named)


def _decode_buffers(
    files: Sequence[Path],
    layout: Path,
    options: dict[str, Any],
    size: Size | None,
    save: Path | None,
    wire: Path | None,
) -> Detections:
    names = ListedNames(enumerate(options.pop("names", ())))
    plan, offsets = read_layout(layout, options)
    buffers, transform = read_buffers(files, plan, offsets), plan.params.transform
    if transform and size not in (None, transform.image_size):
        raise BoxDecodeError("transform", f"it is for an image of {transform.image_size}, not {size}")
    size = None if transform else _image_size(size, plan.params.original_image_size)
    found = WorkerPool(
        Setup(plan, Wiring.direct(plan), checked_names(names, plan), plan.params.num_classes)
    ).run(buffers, size, transform)
    assert found is not None
    if save or wire:
        outputs = plan.allocate_outputs()
        ExecutionContext(plan).execute(buffers, outputs, image_size=size, transform=transform)
        _write_outputs(plan, outputs, save, wire)
    return found


def _decode_capture(capture: Capture, size: Size | None, *, is_size_stated: bool) -> Detections:
    if size and not is_size_stated and capture.image_size not in (None, size):
        reason = f"it is {size}, but the capture is of an image of {capture.image_size}"
        mend = "if it is the right photo, give its size with --image-size too"
        raise BoxDecodeError("--image", f"{reason}; {mend}")
    decoder = Decoder.from_outputs(capture.tensors, **capture.options)
    return decoder(capture.tensors, image_size=_image_size(size, capture.image_size))


def decode_files(
    files: Sequence[Path],
    only: Sequence[str],
    image: Path | None,
    image_size: Size | None,
    draw: Path | None,
    as_json: bool,
    layout: Path | None,
    save: Path | None,
    wire: Path | None,
    **flags: Any,
) -> None:
    if draw and not image:
        raise BoxDecodeError("--draw", "it needs the photo; give --image too")
    if (save or wire) and not layout:
        reason = "it writes the lifecycle's outputs, so it needs --layout"
        raise BoxDecodeError("--save" if save else "--wire", reason)
    check_targets([draw, save, wire], [*files, image, layout, *files_named(flags)])
    photo = read_photo(image) if image else None
    if photo and image_size not in (None, photo.size):
        raise BoxDecodeError("--image-size", f"got {image_size}, but the photo is {photo.size}; leave it out")
    size = photo.size if photo else image_size
    options = decoder_options(flags)
    if layout:
        found = _decode_buffers(files, layout, options, size, save, wire)
    else:
        found = _decode_capture(read_capture(files, only, options), size, is_size_stated=bool(image_size))
    if draw:
        save_picture(draw_detections(photo, found), draw)
    if as_json:
        print(json.dumps(as_record(found)))
    else:
        print_detections(found)
