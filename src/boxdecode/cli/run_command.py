"""`boxdecode run`."""

import json
import sys
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, nullcontext
from pathlib import Path
from typing import Any

from boxdecode.cli.feeding import feeder, open_model
from boxdecode.cli.flags import decoder_options, files_named
from boxdecode.cli.photos import find_photos, has_photo_ending, image_ids, picture_paths
from boxdecode.cli.report import as_record, with_progress
from boxdecode.cli.text import complain
from boxdecode.decoder.decoder import Decoder
from boxdecode.errors import BoxDecodeError
from boxdecode.results.detections import Detections
from boxdecode.results.drawing import draw as draw_detections
from boxdecode.sources.files import check_targets, read_photo, replacing, save_picture

SOME_UNREADABLE = 1
Results = Iterable[tuple[Path, Detections]]


def _detector(model: Path, pixels: str | None, flags: Mapping[str, Any]) -> Callable[[Any], Detections]:
    onnx, options = open_model(model, decoder_options(flags))
    decoder = Decoder.from_onnx(onnx, **options)
    feed = feeder(onnx, decoder, pixels)

    def detect(photo: Any) -> Detections:
        outputs, transform = feed(photo)
        return decoder(outputs, transform=transform)

    return detect


def _detect_all(
    detect: Callable[[Any], Detections],
    paths: Sequence[Path],
    pictures: Mapping[Path, Path],
    unreadable: list[Path],
) -> Generator[tuple[Path, Detections], None, None]:
    """Saves each picture on the way, and adds to `unreadable`."""
    for path in with_progress(paths, "Decoding"):
        try:
            photo = read_photo(path)
        except BoxDecodeError as error:
            complain(str(error))
            unreadable.append(path)
            continue
        found = detect(photo)
        if path in pictures:
            save_picture(draw_detections(photo, found), pictures[path])
        yield path, found
    if len(unreadable) == len(paths):  # Raised before the end of the output, so an earlier file stays.
        raise BoxDecodeError("PHOTOS", "none could be read")


def _as_json_lines(results: Results, pictures: Mapping[Path, Path]) -> Iterator[str]:
    for path, found in results:
        record = {"image": str(path)}
        if path in pictures:
            record["picture"] = str(pictures[path])
        yield f"{json.dumps(record | as_record(found))}\n"


def _as_coco_list(results: Results, ids: Mapping[Path, int | str]) -> Iterator[str]:
    is_empty = True
    for path, found in results:
        if records := found.to_coco(ids[path]):
            yield ("[\n" if is_empty else ",\n") + ",\n".join(map(json.dumps, records))
            is_empty = False
    yield "[]\n" if is_empty else "\n]\n"


def _write(pieces: Iterable[str], out: Path | None) -> None:
    with replacing(out) if out else nullcontext(sys.stdout.buffer) as file:
        for piece in pieces:
            file.write(piece.encode())
            file.flush()


def run_model(
    model: Path,
    photos: Sequence[Path],
    draw: Path | None,
    out: Path | None,
    form: str,
    pixels: str | None,
    **flags: Any,
) -> int:
    paths = find_photos(photos)
    detect = _detector(model, pixels, flags)
    if draw:
        draw.mkdir(parents=True, exist_ok=True)
    inputs = [model, *paths, *files_named(flags)]
    check_targets([out], inputs)
    if out and has_photo_ending(out):
        reason = f"got {out}, the name of a photo"
        raise BoxDecodeError("--out", f"{reason}; give one that ends in .json or .jsonl")
    pictures = picture_paths(paths, draw, [*inputs, out] if out else inputs) if draw else {}

    unreadable: list[Path] = []
    # Closing ends the progress bar before any error is printed.
    with closing(_detect_all(detect, paths, pictures, unreadable)) as results:
        if form == "coco":
            _write(_as_coco_list(results, image_ids(paths)), out)
        else:
            _write(_as_json_lines(results, pictures), out)
    return SOME_UNREADABLE if unreadable else 0
