"""Read users' files within limits, and write results whole or not at all."""

import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

from boxdecode import checks
from boxdecode.errors import BoxDecodeError

if TYPE_CHECKING:
    from PIL.Image import Image as Picture

TEXT_LIMIT = 2**23


def read_bytes(path: Path, limit: int) -> bytes:
    if path.stat().st_size <= limit:
        with path.open("rb") as file:
            data = file.read(limit + 1)  # A pipe has no size to look at.
        if len(data) <= limit:
            return data
    reason = f"it is longer than the limit of {limit:,} bytes"
    raise BoxDecodeError(str(path), f"{reason}; check that it is the right file")


def read_text(path: Path) -> str:
    with suppress(UnicodeDecodeError):
        text = read_bytes(path, TEXT_LIMIT).decode("utf-8-sig")
        if "\0" not in text:  # UTF-16 without a byte order mark decodes, but is full of these.
            return text.replace("\r\n", "\n").replace("\r", "\n")
    raise BoxDecodeError(str(path), "it is not UTF-8 text; save it as UTF-8")


def text_of(path: Any) -> str:
    try:
        return read_text(checks.path("path", path))
    except OSError as error:
        raise BoxDecodeError(str(path), f"cannot read it: {error.strerror or error}") from error


def read_labels(path: Path) -> list[str]:
    names = [line.strip() for line in read_text(path).rstrip().split("\n")]
    if not all(names):
        reason = f"line {names.index('') + 1} is empty; give one class name on each line"
        raise BoxDecodeError(str(path), reason)
    return names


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
def _draft_of(path: Path) -> Iterator[IO[bytes]]:
    draft = path.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        with draft.open("wb") as file:
            if path.is_file():
                draft.chmod(path.stat().st_mode)
            yield file
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


@contextmanager
def replacing(path: Path) -> Iterator[IO[bytes]]:
    """The file gets its new content only once all of it is written."""
    is_stream = path.exists() and not path.is_file()
    try:
        with path.open("wb") if is_stream else _draft_of(path.resolve()) as file:
            yield file
    except OSError as error:
        raise BoxDecodeError(str(path), f"cannot write it: {error.strerror or error}") from error


def save_picture(picture: Picture, path: Path) -> None:
    from PIL import Image

    kind = Image.registered_extensions().get(path.suffix.lower())
    if kind not in Image.SAVE:
        raise BoxDecodeError(str(path), "its ending is no image format; end it in .png or .jpg")
    with replacing(path) as file:
        picture.save(file, kind, quality=92, compress_level=3)
