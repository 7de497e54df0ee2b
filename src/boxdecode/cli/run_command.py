"""`boxdecode run`."""

import json
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, nullcontext
from functools import partial
from pathlib import Path
from typing import Any

from boxdecode.checks import Size
from boxdecode.cli.coco_files import Annotations, as_dataset, as_results
from boxdecode.cli.detecting import Run, Sighting
from boxdecode.cli.flags import decoder_options, files_named
from boxdecode.cli.photos import find_photos, has_photo_ending, has_video_ending, picture_paths
from boxdecode.cli.report import as_record
from boxdecode.detector.detector import Detector
from boxdecode.errors import BoxDecodeError
from boxdecode.results.detections import Detections
from boxdecode.sources.files import check_targets, replacing
from boxdecode.sources.videos import pyav

SOME_UNREADABLE = 1


def _as_json_lines(sightings: Iterable[Sighting], pictures: Mapping[Path, Path]) -> Iterator[str]:
    for path, origin, found in sightings:
        picture = {"picture": str(pictures[path])} if path in pictures else {}
        yield f"{json.dumps(origin | picture | as_record(found))}\n"


def _write(pieces: Iterable[str], out: Path | None) -> None:
    with replacing(out) if out else nullcontext(sys.stdout.buffer) as file:
        for piece in pieces:
            file.write(piece.encode())
            file.flush()


def _detect(detector: Detector, tile: Size | None, overlap: float | None) -> Callable[[Any], Detections]:
    if tile is None:
        return detector
    return partial(detector.tiled, tile_size=tile, overlap=0.2 if overlap is None else overlap)


def run_model(
    model: Path,
    inputs: Sequence[Path],
    draw: Path | None,
    out: Path | None,
    form: str,
    annotations: Path | None,
    tile: Size | None,
    overlap: float | None,
    pixels: str | None,
    input_quantization: Any,
    decoder_file: Path | None,
    **flags: Any,
) -> int:
    paths = find_photos(inputs)
    if annotations and form != "coco":
        raise BoxDecodeError("--annotations", "it gives the ids of COCO results, so it needs --format coco")
    if overlap is not None and tile is None:
        raise BoxDecodeError("--overlap", "it is that of tiles, so it needs --tile")
    if any(map(has_video_ending, paths)):
        if form != "jsonl":
            raise BoxDecodeError("--format", f"{form} is for photos; a video's results are jsonl")
        pyav()  # If it is missing, say so before any work.
    options = decoder_options(flags)
    feeding = {"color_order": "rgb", "pixels": pixels, "input_quantization": input_quantization}
    detector = Detector(model, decoder=decoder_file, **feeding, **options)
    if form != "jsonl" and detector.decoder.export == "superpoint":
        raise BoxDecodeError("--format", f"{form} is for boxes; points are jsonl")
    if draw:
        draw.mkdir(parents=True, exist_ok=True)
    protected = [model, *paths, *files_named(flags), *filter(None, [annotations, decoder_file])]
    check_targets([out], protected)
    if out and (has_photo_ending(out) or has_video_ending(out)):
        reason = f"got {out}, the name of a photo or a video"
        raise BoxDecodeError("--out", f"{reason}; give one that ends in .json or .jsonl")
    pictures = picture_paths(paths, draw, [*protected, out] if out else protected) if draw else {}

    run = Run(_detect(detector, tile, overlap), pictures)
    # Closing ends the progress bar before any error is printed.
    with closing(run.sightings(paths)) as sightings:
        results = ((path, found) for path, _, found in sightings)
        if form == "coco":
            _write(as_results(results, paths, Annotations(annotations) if annotations else None), out)
        else:
            _write(
                _as_json_lines(sightings, pictures) if form == "jsonl" else as_dataset(results, paths), out
            )
    return SOME_UNREADABLE if run.unreadable else 0
