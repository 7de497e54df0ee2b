"""`boxdecode decode`. What only a flag needs is loaded for that flag, since start-up is most of its time."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from boxdecode.checks import Size
from boxdecode.cli.flags import decoder_options, files_named
from boxdecode.cli.report import as_record, print_detections
from boxdecode.cli.saved_frames import SavedFrame, open_frame
from boxdecode.errors import BoxDecodeError
from boxdecode.images.pictures import read_photo
from boxdecode.sources.files import check_targets, save_picture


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
    if save or wire:
        from boxdecode.cli.lifecycle_files import save_outputs

        save_outputs(decoder, frame.outputs, size, save, wire)
    if draw:
        from boxdecode.results.drawing import draw as draw_detections

        save_picture(draw_detections(photo, found), draw)
    if as_json:
        print(json.dumps(as_record(found)))
    else:
        print_detections(found)
