"""`boxdecode compare`."""

import json
from collections.abc import Iterable, Mapping, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

from PIL import Image

from boxdecode.checks import Array
from boxdecode.cli.comparison_report import print_comparison, side_by_side
from boxdecode.cli.flags import decoder_options, files_named
from boxdecode.cli.photos import find_photos, picture_paths
from boxdecode.cli.progress import tracked
from boxdecode.cli.saved_results import NO_BOXES, SavedResults
from boxdecode.comparing.pairing import Bar, Pairing, pair_up
from boxdecode.comparing.tally import counts, losses, worst_images
from boxdecode.comparing.tolerances import MEASURES
from boxdecode.comparing.watching import TensorWatch
from boxdecode.detector.detector import Detector
from boxdecode.errors import BoxDecodeError
from boxdecode.images.pictures import read_photo
from boxdecode.options import COCO, STATEMENTS, Key, checked_options
from boxdecode.params import Params
from boxdecode.results.detections import Detections
from boxdecode.results.names import frozen_names
from boxdecode.sources.files import save_picture
from boxdecode.sources.model_files import MODEL_ENDINGS, ModelFile

TOO_LOSSY = 1
_OF_THE_CANDIDATE = ("decoder", "quantization", "input_quantization")
_OF_ANY_SOURCE = ("confidence", "names")
_DESCRIBED = (*STATEMENTS, "export", "roles")


class UndecodableError(Exception):
    """The candidate's outputs are too damaged to decode. That is a loss, and no mistake of the user's."""


class ModelSource:
    """A model that is run on each photo."""

    def __init__(self, path: Path, options: Mapping[str, Any]) -> None:
        self.path, self.model = path, ModelFile(path)
        if self.model.description or options.get("decoder"):  # The flags are then for the other model.
            options = {name: value for name, value in options.items() if name not in _DESCRIBED}
        self.detector = Detector(self.model, **options)
        if self.detector.decoder.export == "superpoint":
            raise BoxDecodeError(str(path), NO_BOXES)

    def bar(self, margin: float) -> Bar:
        params = self.detector.decoder.plan.params
        return Bar(params.detection_threshold, margin, params.class_confidence or {}, params.classes)

    def result(self, _name: Path, photo: Image.Image | None) -> tuple[Detections, Mapping[Key, Array]]:
        return self.detector.with_outputs(photo)


class SavedSource:
    """Results that were saved elsewhere."""

    def __init__(self, saved: SavedResults, names: Sequence[Path], options: Mapping[str, Any]) -> None:
        self.path, self._results = saved.path, saved.for_each(names)
        self._confidence = checked_options({"confidence": options.get("confidence")}).confidence
        if labels := options.get("names"):  # Saved results do not show which of COCO's numberings they have.
            own = frozen_names(None if labels == COCO else dict(enumerate(labels)))
            for found in self._results.values():
                found.names = own  # type: ignore[misc]  # mypy misses that it is a property.

    def bar(self, margin: float) -> Bar:
        """They do not say what their threshold was, but a score below the usual one shows a lower one."""
        usual = Params.detection_threshold
        least = min(
            (float(one.confidence.min(initial=usual)) for one in self._results.values()), default=usual
        )
        return Bar(least if self._confidence is None else self._confidence, margin)

    def result(self, name: Path, photo: Image.Image | None) -> tuple[Detections, Mapping[Key, Array]]:
        found = self._results[name]
        if photo and photo.size != found.image_size:
            raise BoxDecodeError(
                str(name), f"it is {photo.size}, but {self.path} has it as {found.image_size}"
            )
        return found, {}


Source = ModelSource | SavedSource


def _as_loss(error: BoxDecodeError) -> Exception:
    return UndecodableError(error) if error.field.startswith("outputs[") else error


def _sources(
    paths: Sequence[Path], photos: Sequence[Path], options: Mapping[str, Any]
) -> tuple[Source, Source, Sequence[Path]]:
    """The reference, the candidate, and the names of what they are compared on."""
    saved = [None if path.suffix.lower() in MODEL_ENDINGS else SavedResults(path) for path in paths]
    for name in options:
        if saved[1] and (name in _OF_THE_CANDIDATE or (saved[0] and name not in _OF_ANY_SOURCE)):
            raise BoxDecodeError(name, f"it is for a model, and {paths[1]} holds saved results; leave it out")
    if not photos and not (saved[0] and saved[1]):
        raise BoxDecodeError("PHOTOS", "a model needs photos to run on; give some, or a folder")
    names = photos or [Path(name) for name in (saved[0].results if saved[0] else ())]

    def source(index: int, own: Mapping[str, Any]) -> Source:
        results = saved[index]
        return SavedSource(results, names, own) if results else ModelSource(paths[index], own)

    reference = source(0, {name: one for name, one in options.items() if name not in _OF_THE_CANDIDATE})
    try:
        return reference, source(1, options), names
    except BoxDecodeError as error:
        raise _as_loss(error) from None


def _pairings(
    reference: Source,
    candidate: Source,
    names: Iterable[Path],
    has_photos: bool,
    pictures: Mapping[Path, Path],
    watch: TensorWatch | None,
    match_iou: float,
    bar: Bar,
) -> dict[str, Pairing]:
    pairings = {}
    for name in names:
        photo = read_photo(name) if has_photos else None
        expected, twins = reference.result(name, photo)
        try:
            found, outputs = candidate.result(name, photo)
        except BoxDecodeError as error:
            raise _as_loss(error) from None
        if expected.image_size != found.image_size:
            raise BoxDecodeError(
                str(name), f"its results are for {expected.image_size} and {found.image_size}"
            )
        expected, found = bar.passing(expected), bar.passing(found)
        pairings[str(name)] = pairing = pair_up(expected, found, match_iou, bar)
        if watch:
            watch.add(outputs, twins)
        if photo and name in pictures:
            save_picture(side_by_side(photo, expected, found, pairing), pictures[name])
    return pairings


def _compare(
    reference: Path,
    candidate: Path,
    photos: Sequence[Path],
    draw: Path | None,
    worst: int,
    match_iou: float,
    margin: float,
    decoder_file: Path | None,
    **flags: Any,
) -> dict[str, Any]:
    limits = {name: flags.pop(f"max_{name}") for name in MEASURES}
    feeding = {"decoder": decoder_file} | {name: flags.pop(name) for name in ("pixels", "input_quantization")}
    options = decoder_options(flags) | {name: value for name, value in feeding.items() if value}
    if draw and not photos:
        raise BoxDecodeError("--draw", "it needs the photos; give them after the two results")
    ours, theirs, names = _sources([reference, candidate], find_photos(photos), options)
    pictures, watch = {}, None
    if draw:
        draw.mkdir(parents=True, exist_ok=True)
        pictures = picture_paths(names, draw, [reference, candidate, *names, *files_named(flags | feeding)])
    if isinstance(theirs, ModelSource):
        watch = TensorWatch(theirs.model, theirs.detector.decoder, options.get("quantization"))
    each = tracked(names, len(names), "Comparing") if photos else (name for name in names)
    with closing(each):  # The bar ends before any error is printed.
        pairings = _pairings(ours, theirs, each, bool(photos), pictures, watch, match_iou, ours.bar(margin))
    counted, lost = counts([*pairings.values()]), losses([*pairings.values()], limits)
    if not (counted["matched"] or counted["missed"] or counted["added"]):
        raise BoxDecodeError(
            "PHOTOS", "neither side finds a clear object, which proves nothing; give other photos"
        )
    return {
        "within": all(loss["within"] for loss in lost.values()),
        "images": len(pairings),
        **counted,
        "losses": lost,
        "worst": worst_images(pairings, worst),
        "tensors": watch.faults() if watch else [],
    }


def compare_files(as_json: bool, **arguments: Any) -> int:
    try:
        comparison = _compare(**arguments)
    except UndecodableError as error:
        comparison = {"within": False, "refusal": str(error)}
    if as_json:
        print(json.dumps(comparison))
    else:
        print_comparison(comparison)
    return 0 if comparison["within"] else TOO_LOSSY
