"""A run's results as COCO JSON: a list of results, or a data set. Its own ids are whole numbers."""

import hashlib
import json
import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from boxdecode.checks import BYTE_LIMIT
from boxdecode.cli.photos import NameIndex
from boxdecode.cli.text import complain
from boxdecode.errors import BoxDecodeError
from boxdecode.results import coco
from boxdecode.results.detections import VISIBLE, Detections
from boxdecode.sources.files import read_bytes

Results = Iterable[tuple[Path, Detections]]
_ID_BYTES = 6  # Readers that hold numbers as doubles keep these whole.


def _own_ids(photos: Sequence[Path]) -> dict[Path, int] | None:
    """COCO names its photos by their ids."""
    ids = {photo: int(photo.stem) for photo in photos if photo.stem.isdecimal() and int(photo.stem) < 2**53}
    return ids if len(set(ids.values())) == len(photos) else None


def _hashed_id(photo: Path) -> int:
    """Unlike a count, it is the same in every run, and will not pass for another photo's id in a data set."""
    return int.from_bytes(hashlib.blake2b(os.fsencode(photo.as_posix()), digest_size=_ID_BYTES).digest())


def _id(entry: Mapping[str, Any]) -> Any:
    """Results must spell it as the data set does, and some have text."""
    if type(entry["id"]) not in (int, float, str):
        raise ValueError(f"an id is {entry['id']!r:.40}")
    return entry["id"]


def _categories(dataset: Mapping[str, Any]) -> dict[str, set[Any]]:
    """The ids of each name. A supercategory may have its class's name, but has no annotations."""
    ids = defaultdict[str, set[Any]](set)
    for one in dataset["categories"]:
        ids[one["name"].casefold()].add(_id(one))
    used = {one.get("category_id") for one in dataset.get("annotations") or ()}
    return {name: own & used or own for name, own in ids.items()}


class Annotations:
    """The ids that a data set gives to its photos and categories."""

    def __init__(self, path: Path) -> None:
        self._path = path
        try:
            dataset = json.loads(read_bytes(path, BYTE_LIMIT))
            self.images = NameIndex(path, [(one["file_name"], _id(one)) for one in dataset["images"]])
            self._categories = _categories(dataset)
        except BoxDecodeError:
            raise
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
            fault = f"it lacks {error}" if isinstance(error, KeyError) else str(error)[:200]
            mend = "give JSON with images (id, file_name) and categories (id, name)"
            raise BoxDecodeError(str(path), f"it is no COCO data set ({fault}); {mend}") from error

    def _category_id(self, name: str) -> Any:
        first, *others = self._categories[name.casefold()]
        if others:
            reason = f"{len(others) + 1} categories are named {name!r}"
            raise BoxDecodeError(str(self._path), f"{reason}; give each its own name")
        return first

    def category_ids(self, found: Detections) -> dict[int, int]:
        """By name, for those of the model's classes that the data set has."""
        names = _class_names(found)
        if not names:
            raise BoxDecodeError(
                "--labels", f"the model has no class names to look up in {self._path}; give them"
            )
        ids = {
            label: self._category_id(name)
            for label, name in names.items()
            if name.casefold() in self._categories
        }
        if not ids:
            raise BoxDecodeError(
                "--labels", f"{self._path} has none of the model's classes; give them its names"
            )
        if others := [name for label, name in names.items() if label not in ids]:
            complain(f"left out, since {self._path} has no such category: {', '.join(others)}")
        return ids


def _class_names(found: Detections) -> Mapping[int, str]:
    return found.names or (dict(enumerate(coco.NAMES)) if found.num_classes == len(coco.NAMES) else {})


def _as_list(groups: Iterable[list[dict[str, Any]]]) -> Iterator[str]:
    is_empty = True
    for records in filter(None, groups):
        yield ("[\n" if is_empty else ",\n") + ",\n".join(map(json.dumps, records))
        is_empty = False
    yield "[]\n" if is_empty else "\n]\n"


def as_results(results: Results, photos: Sequence[Path], annotations: Annotations | None) -> Iterator[str]:
    """What `COCO.loadRes` takes."""
    ids = annotations.images.entries(photos) if annotations else _own_ids(photos)

    def groups() -> Iterator[list[dict[str, Any]]]:
        categories = None
        for path, found in results:
            if annotations:
                categories = categories or annotations.category_ids(found)
                found = found[[n for n, label in enumerate(found.class_id.tolist()) if label in categories]]
            if ids:
                yield found.to_coco(ids[path], categories)
            else:
                yield [record | {"file_name": str(path)} for record in found.to_coco(_hashed_id(path))]

    return _as_list(groups())


def _areas(found: Detections) -> list[float]:
    """COCO's small, medium and large go by the segmentation's area."""
    sides = found.xyxy[:, 2:] - found.xyxy[:, :2] if found.xywhr is None else abs(found.xywhr[:, 2:4])
    return [int(crop.pixels.sum()) for crop in found.mask_crops()] or list(map(float, sides.prod(axis=1)))


def _as_annotation(record: dict[str, Any], area: float, number: int) -> dict[str, Any]:
    record |= {"id": number, "area": area, "iscrowd": 0}
    if points := record.get("keypoints"):  # A data set has flags where results have probabilities.
        points[2::3] = [2 * (visibility >= VISIBLE) for visibility in points[2::3]]
        record["num_keypoints"] = sum(points[2::3]) // 2
    return record


def as_dataset(results: Results, photos: Sequence[Path]) -> Iterator[str]:
    """What `COCO(path)` takes: the same records, with their images and categories."""
    ids, images, categories = _own_ids(photos), [], {}

    def groups() -> Iterator[list[dict[str, Any]]]:
        count = 1
        for path, found in results:
            number, (width, height) = ids[path] if ids else _hashed_id(path), found.image_size
            images.append({"id": number, "file_name": str(path), "width": width, "height": height})
            records, names = found.to_coco(number), _class_names(found)
            for record, label in zip(records, found.class_id.tolist(), strict=True):
                categories[record["category_id"]] = names.get(label, str(label))
            yield [
                _as_annotation(*pair, n)
                for n, pair in enumerate(zip(records, _areas(found), strict=True), count)
            ]
            count += len(records)

    yield '{"info": {}, "annotations": '
    yield from _as_list(groups())
    listed = [{"id": number, "name": name} for number, name in sorted(categories.items())]
    yield f', "images": {json.dumps(images)},\n"categories": {json.dumps(listed)}}}\n'
