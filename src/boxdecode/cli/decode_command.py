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
from boxdecode.cli.saved_frames import SavedFrame, open_frame
from boxdecode.decoder.described import BufferDecoder
from boxdecode.engine.context import ExecutionContext
from boxdecode.enums import Profile
from boxdecode.errors import BoxDecodeError
from boxdecode.planning.plan import Plan
from boxdecode.results.drawing import draw as draw_detections
from boxdecode.sources.files import check_targets, read_photo, replacing, save_picture

_OUTPUT_NAMES = ("boxes", "scores", "class_ids", "count", "fifth", "sixth")
_FEATURE_NAMES = ("xy", "scores", "descriptors", "count")


def _payload(plan: Plan, outputs: Sequence[Array]) -> bytes:
    if plan.params.profile == Profile.SUPERPOINT_V1:
        return wire_format.encode_features(outputs)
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
        names = _FEATURE_NAMES if plan.params.profile == Profile.SUPERPOINT_V1 else _OUTPUT_NAMES
        named: dict[str, Any] = dict(zip(names, outputs, strict=False))
        with replacing(save) as file:
            np.savez_compressed(file, **named)


def _save_outputs(
    decoder: BufferDecoder, buffers: Sequence[Array], size: Size, save: Path | None, wire: Path | None
) -> None:
    plan = decoder.plan
    outputs, transform = plan.allocate_outputs(), plan.params.transform
    ports = decoder.port_bytes(buffers)
    ExecutionContext(plan).execute(
        ports, outputs, image_size=None if transform else size, transform=transform
    )
    _write_outputs(plan, outputs, save, wire)


def _frame_size(frame: SavedFrame, size: Size | None, *, is_size_stated: bool) -> Size:
    if size and not (is_size_stated or frame.is_raw) and frame.image_size not in (None, size):
        reason = f"it is {size}, but the capture is of an image of {frame.image_size}"
        mend = "if it is the right photo, give its size with --image-size too"
        raise BoxDecodeError("--image", f"{reason}; {mend}")
    size = size or frame.image_size
    if size is None:
        raise BoxDecodeError("--image", "give the original photo, or its size with --image-size")
    return size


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
    decoder_file: Path | None,
    manifest: Path | None,
    decode_type: str | None,
    save_decoder: Path | None,
    **flags: Any,
) -> None:
    if draw and not image:
        raise BoxDecodeError("--draw", "it needs the photo; give --image too")
    inputs = [*files, image, layout, decoder_file, manifest, *files_named(flags)]
    check_targets([draw, save, wire, save_decoder], inputs)
    photo = read_photo(image) if image else None
    if photo and image_size not in (None, photo.size):
        raise BoxDecodeError("--image-size", f"got {image_size}, but the photo is {photo.size}; leave it out")
    size = photo.size if photo else image_size
    if wire and manifest:  # The vendor's payloads hold the device's rounding.
        flags["mode"] = flags["mode"] or "device"
    frame = open_frame(files, only, decoder_options(flags), layout, decoder_file, manifest, decode_type)
    if (save or wire) and not frame.is_raw:
        reason = "it writes the lifecycle's outputs, so it needs raw buffers, with --layout or --manifest"
        raise BoxDecodeError("--save" if save else "--wire", reason)
    size = _frame_size(frame, size, is_size_stated=bool(image_size))
    decoder = frame.build()
    found = decoder(frame.outputs, image_size=size)
    if save_decoder:
        decoder.save(save_decoder)
    if (save or wire) and isinstance(decoder, BufferDecoder):
        _save_outputs(decoder, frame.outputs, size, save, wire)
    if draw:
        save_picture(draw_detections(photo, found), draw)
    if as_json:
        print(json.dumps(as_record(found)))
    else:
        print_detections(found)
