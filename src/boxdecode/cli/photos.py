"""Find the photos and videos of a run, and name what is made from each."""

import itertools
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from boxdecode.errors import BoxDecodeError
from boxdecode.sources.files import file_identity

_PHOTO_FORMATS = "avif bmp gif heic jfif jpeg jpg pgm png ppm tif tiff webp"
_VIDEO_FORMATS = (
    "264 265 3gp asf avi flv h264 h265 hevc m2ts m4v mjpeg mkv mov mp4 mpeg mpg mts mxf ogv ts webm wmv y4m"
)
_PICTURE_ENDING, _VIDEO_ENDING = ".detections.png", ".detections.mp4"
_DEEPEST = 64  # parts of a path that tell it from another


def has_photo_ending(path: Path) -> bool:
    return path.suffix.lower().removeprefix(".") in _PHOTO_FORMATS.split()


def has_video_ending(path: Path) -> bool:
    return path.suffix.lower().removeprefix(".") in _VIDEO_FORMATS.split()


def _is_photo(path: Path, folder: Path) -> bool:
    is_hidden = any(part.startswith(".") for part in path.relative_to(folder).parts)
    is_earlier_picture = path.name.endswith(_PICTURE_ENDING)
    return has_photo_ending(path) and not (is_hidden or is_earlier_picture or path.is_dir())


def _photos_at(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    photos = [inner for inner in sorted(path.rglob("*")) if _is_photo(inner, path)]
    if not photos:
        raise BoxDecodeError(str(path), "this folder holds no photos; a video must be named itself")
    return photos


def find_photos(paths: Iterable[Path]) -> list[Path]:
    return list(dict.fromkeys(photo for path in paths for photo in _photos_at(path)))


def _endings(name: str) -> list[tuple[str, ...]]:
    """Of a path, the longest first, however the system that wrote it spells paths and accents."""
    parts = unicodedata.normalize("NFC", name).replace("\\", "/").split("/")
    parts = [part for part in parts if part not in ("", ".")][-_DEEPEST:]
    return [tuple(parts[start:]) for start in range(len(parts))]


class NameIndex:
    """What the file at `path` lists for each photo, under names that may come from another machine."""

    def __init__(self, path: Path, entries: Iterable[tuple[str, Any]]) -> None:
        self._path, self._by_ending = path, defaultdict(list)
        for name, entry in entries:
            for ending in _endings(name):
                self._by_ending[ending].append(entry)

    def _entry_of(self, photo: Path) -> Any:
        """That of the one entry with which the photo's path shares the longest ending."""
        best = next(filter(None, map(self._by_ending.get, _endings(str(photo.absolute())))), [])
        if len(best) != 1:
            raise BoxDecodeError(str(photo), f"{self._path} lists {len(best) or 'no'} images of this name")
        return best[0]

    def entries(self, photos: Sequence[Path]) -> dict[Path, Any]:
        owners: dict[Any, Path] = {}
        for photo in photos:
            if (other := owners.setdefault(self._entry_of(photo), photo)) != photo:
                raise BoxDecodeError(
                    str(photo), f"it and {other} are one image in {self._path}; give one of them"
                )
        return {photo: entry for entry, photo in owners.items()}


def _possible_names(photo: Path) -> Iterator[str]:
    ending = _VIDEO_ENDING if has_video_ending(photo) else _PICTURE_ENDING
    yield f"{photo.stem}{ending}"
    for number in itertools.count(2):
        yield f"{photo.stem}-{number}{ending}"


def picture_paths(photos: Sequence[Path], folder: Path, protected: Iterable[Path]) -> dict[Path, Path]:
    """A name for each photo's picture, free even where file names ignore case."""
    identities = set(map(file_identity, protected))
    pictures, taken, untried = {}, set(), dict[str, Iterator[str]]()
    for photo in photos:
        for name in untried.setdefault(photo.name, _possible_names(photo)):
            if name.casefold() not in taken and file_identity(folder / name) not in identities:
                pictures[photo] = folder / name
                taken.add(name.casefold())
                break
    return pictures
