"""Read users' files within limits, and write results whole or not at all."""

import uuid
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from PIL import Image, ImageOps, UnidentifiedImageError

from boxdecode.errors import BoxDecodeError
from boxdecode.images import as_rgb

TEXT_LIMIT = 2**23


def read_bytes(path: Path, limit: int) -> bytes:
    is_too_long = path.stat().st_size > limit
    with path.open("rb") as file:
        data = b"" if is_too_long else file.read(limit + 1)  # A pipe has no size to look at.
    if is_too_long or len(data) > limit:
        raise BoxDecodeError(
            str(path), f"it is longer than the limit of {limit:,} bytes; check that it is the right file"
        )
    return data


def read_text(path: Path) -> str:
    try:
        text = read_bytes(path, TEXT_LIMIT).decode("utf-8-sig")
    except UnicodeDecodeError:
        text = "\0"
    if "\0" in text:
        raise BoxDecodeError(str(path), "it is not UTF-8 text; save it as UTF-8")
    return text.replace("\r\n", "\n").replace("\r", "\n")


def read_labels(path: Path) -> list[str]:
    names = [line.strip() for line in read_text(path).rstrip().split("\n")]
    if not all(names):
        raise BoxDecodeError(
            str(path), f"line {names.index('') + 1} is empty; give one class name on each line"
        )
    return names


def read_photo(path: Path) -> Image.Image:
    """Upright, and in RGB. Pillow refuses more than 179 million pixels."""
    try:
        with warnings.catch_warnings(action="ignore"), Image.open(path) as photo:
            return as_rgb(ImageOps.exif_transpose(photo))
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        reason = "it is no known image format" if isinstance(error, UnidentifiedImageError) else error
        raise BoxDecodeError(
            str(path), f"cannot read this photo: {getattr(reason, 'strerror', None) or reason}"
        ) from error


def file_identity(path: Path) -> object:
    """Equal for two names of one file, whether or not it exists yet."""
    return (path.stat().st_dev, path.stat().st_ino) if path.exists() else path.resolve()


def check_targets(targets: Iterable[Path | None], inputs: Iterable[Path | None]) -> None:
    taken = {file_identity(path) for path in inputs if path}
    for target in filter(None, targets):
        if file_identity(target) in taken:
            raise BoxDecodeError(str(target), "it is an input, or another output; choose a new name")
        if not target.parent.is_dir():
            raise BoxDecodeError(str(target), "its folder does not exist")
        taken.add(file_identity(target))


@contextmanager
def replacing(path: Path) -> Iterator[IO[bytes]]:
    """The file gets its new content only once all of it is written."""
    is_stream = path.exists() and not path.is_file()
    draft = path if is_stream else path.resolve().with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        with draft.open("wb") as file:
            if path.is_file():
                draft.chmod(path.stat().st_mode)
            yield file
        if not is_stream:
            draft.replace(path.resolve())
    except OSError as error:
        raise BoxDecodeError(str(path), f"cannot write it: {error.strerror or error}") from error
    finally:
        if not is_stream:
            draft.unlink(missing_ok=True)


def save_picture(picture: Image.Image, path: Path) -> None:
    kind = Image.registered_extensions().get(path.suffix.lower())
    if kind not in Image.SAVE:
        raise BoxDecodeError(str(path), "its ending is no image format; end it in .png or .jpg")
    with replacing(path) as file:
        picture.save(file, kind, quality=92, compress_level=3)
