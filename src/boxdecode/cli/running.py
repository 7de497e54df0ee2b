"""`boxdecode run`."""

import itertools
import json
import sys
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Any

from boxdecode.cli.captures import decoder_options
from boxdecode.cli.feeding import feeder, open_model
from boxdecode.cli.files import check_targets, file_identity, read_photo, replacing, save_picture
from boxdecode.cli.report import as_record, with_progress
from boxdecode.cli.text import complain
from boxdecode.decoder import Decoder
from boxdecode.errors import BoxDecodeError
from boxdecode.results.drawing import draw as draw_detections

_PHOTO_ENDINGS = {
    ".avif",
    ".bmp",
    ".gif",
    ".heic",
    ".jfif",
    ".jpeg",
    ".jpg",
    ".pgm",
    ".png",
    ".ppm",
    ".tif",
    ".tiff",
    ".webp",
}
_PICTURE_ENDING = ".detections.png"
SOME_UNREADABLE = 1


def _photos_in(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    found = [
        photo
        for photo in sorted(path.rglob("*"))
        if photo.suffix.lower() in _PHOTO_ENDINGS
        and not photo.name.endswith(_PICTURE_ENDING)
        and not photo.is_dir()
        if not any(part.startswith(".") for part in photo.relative_to(path).parts)
    ]
    if not found:
        raise BoxDecodeError(str(path), "this folder holds no photos")
    return found


def _pictures(photos: Sequence[Path], folder: Path, protected: Sequence[Path]) -> Iterator[Path]:
    """A name for each photo's picture, free even where file names ignore case."""
    taken, identities = set(), set(map(file_identity, protected))
    for photo in photos:
        for number in itertools.count(1):
            picture = folder / f"{photo.stem}{f'-{number}' if number > 1 else ''}{_PICTURE_ENDING}"
            if picture.name.casefold() not in taken and file_identity(picture) not in identities:
                taken.add(picture.name.casefold())
                yield picture
                break


def _image_ids(photos: Sequence[Path]) -> Sequence[int | str]:
    """COCO names its photos by their ids. Others go by their paths."""
    numbers = [int(photo.stem) for photo in photos if photo.stem.isdecimal()]
    return numbers if len(set(numbers)) == len(photos) else [str(photo) for photo in photos]


def run_model(
    model: Path,
    photos: Sequence[Path],
    draw: Path | None,
    out: Path | None,
    form: str,
    pixels: str | None,
    **flags: Any,
) -> int:
    paths = list(dict.fromkeys(photo for path in photos for photo in _photos_in(path)))
    inputs = [path for path in (model, *paths, flags["labels"], flags["anchors"], flags["priors"]) if path]
    onnx, options = open_model(model, decoder_options(flags))
    decoder = Decoder.from_onnx(onnx, **options)
    feed, unreadable, separator = feeder(onnx, decoder, pixels), 0, "["
    if draw:
        draw.mkdir(parents=True, exist_ok=True)
    check_targets([out], inputs)
    if out and out.suffix.lower() in _PHOTO_ENDINGS:
        raise BoxDecodeError(
            "--out", f"got {out}, the name of a photo; give one that ends in .json or .jsonl"
        )
    pictures = _pictures(paths, draw, [*inputs, out] if out else inputs) if draw else itertools.repeat(None)
    with replacing(out) if out else nullcontext(sys.stdout.buffer) as results:
        for path, image_id, picture in with_progress(
            list(zip(paths, _image_ids(paths), pictures, strict=False)), "Decoding"
        ):
            try:
                photo = read_photo(path)
            except BoxDecodeError as error:
                complain(str(error))
                unreadable += 1
                continue
            outputs, transform = feed(photo)
            found = decoder(outputs, transform=transform)
            if picture:
                save_picture(draw_detections(photo, found), picture)
            if form == "jsonl":
                record = (
                    {"image": str(path)} | ({"picture": str(picture)} if picture else {}) | as_record(found)
                )
                results.write(f"{json.dumps(record)}\n".encode())
            for record in found.to_coco(image_id) if form == "coco" else ():
                results.write(f"{separator}\n{json.dumps(record)}".encode())
                separator = ","
            results.flush()
        if unreadable == len(paths):  # Earlier results stay as they are.
            raise BoxDecodeError("PHOTOS", "none could be read")
        if form == "coco":
            results.write(b"[]\n" if separator == "[" else b"\n]\n")
    return SOME_UNREADABLE if unreadable else 0
