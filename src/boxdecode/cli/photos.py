"""Find the photos of a run, and name what is made from each."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from boxdecode.errors import BoxDecodeError
from boxdecode.sources.files import file_identity

_PHOTO_FORMATS = "avif bmp gif heic jfif jpeg jpg pgm png ppm tif tiff webp"
_PICTURE_ENDING = ".detections.png"


def has_photo_ending(path: Path) -> bool:
    return path.suffix.lower().removeprefix(".") in _PHOTO_FORMATS.split()


def _is_photo(path: Path, folder: Path) -> bool:
    is_hidden = any(part.startswith(".") for part in path.relative_to(folder).parts)
    is_earlier_picture = path.name.endswith(_PICTURE_ENDING)
    return has_photo_ending(path) and not (is_hidden or is_earlier_picture or path.is_dir())


def _photos_at(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    photos = [inner for inner in sorted(path.rglob("*")) if _is_photo(inner, path)]
    if not photos:
        raise BoxDecodeError(str(path), "this folder holds no photos")
    return photos


def find_photos(paths: Iterable[Path]) -> list[Path]:
    return list(dict.fromkeys(photo for path in paths for photo in _photos_at(path)))


def _possible_names(photo: Path) -> Iterator[str]:
    yield f"{photo.stem}{_PICTURE_ENDING}"
    for number in itertools.count(2):
        yield f"{photo.stem}-{number}{_PICTURE_ENDING}"


def picture_paths(photos: Sequence[Path], folder: Path, protected: Iterable[Path]) -> dict[Path, Path]:
    """A name for each photo's picture, free even where file names ignore case."""
    identities = set(map(file_identity, protected))
    pictures, taken = {}, set()
    for photo in photos:
        for name in _possible_names(photo):
            if name.casefold() not in taken and file_identity(folder / name) not in identities:
                pictures[photo] = folder / name
                taken.add(name.casefold())
                break
    return pictures


def image_ids(photos: Sequence[Path]) -> dict[Path, int | str]:
    """COCO names its photos by their ids. Others go by their paths."""
    numbers = {int(photo.stem) for photo in photos if photo.stem.isdecimal()}
    are_numbered = len(numbers) == len(photos)
    return {photo: int(photo.stem) if are_numbered else str(photo) for photo in photos}
