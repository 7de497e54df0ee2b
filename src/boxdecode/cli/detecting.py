"""Take each photo and each frame of a run through a detector, and save the pictures on the way."""

from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from boxdecode.cli.photos import has_video_ending
from boxdecode.cli.progress import tracked
from boxdecode.cli.text import complain
from boxdecode.errors import BoxDecodeError
from boxdecode.images.pictures import read_photo
from boxdecode.results.detections import Detections
from boxdecode.results.drawing import draw
from boxdecode.sources.files import save_picture
from boxdecode.sources.videos import VideoFrame, VideoReader, VideoWriter, reading_video


class Sighting(NamedTuple):
    """One result, with the fields that say where it is from."""

    path: Path
    origin: dict[str, Any]
    found: Detections


@dataclass
class Run:
    """An input that cannot be read is reported and added to `unreadable`, and the run goes on."""

    detect: Callable[[Any], Detections]
    pictures: Mapping[Path, Path]
    unreadable: list[Path] = field(default_factory=list)

    def _report(self, path: Path, error: BoxDecodeError) -> None:
        complain(str(error))
        self.unreadable.append(path)

    def _photos(self, paths: Sequence[Path]) -> Iterator[Sighting]:
        for path in tracked(paths, len(paths), "Decoding"):
            try:
                photo = read_photo(path)
            except BoxDecodeError as error:
                self._report(path, error)
                continue
            found = self.detect(photo)
            if path in self.pictures:
                save_picture(draw(photo, found), self.pictures[path])
            yield Sighting(path, {"image": str(path)}, found)

    def _frames(self, path: Path) -> Generator[tuple[VideoReader, VideoFrame]]:
        try:
            with reading_video(path) as video:
                yield from ((video, frame) for frame in tracked(video, video.expected_frames, path.name))
        except BoxDecodeError as error:
            self._report(path, error)

    def _video(self, path: Path) -> Iterator[Sighting]:
        with ExitStack() as stack:
            writer = None
            for video, frame in stack.enter_context(closing(self._frames(path))):
                found = self.detect(frame.pixels)
                if path in self.pictures:
                    writer = writer or VideoWriter(self.pictures[path], video, stack)
                    writer.add(np.asarray(draw(frame.pixels, found)), frame.seconds)
                origin = {"video": str(path), "frame": frame.number, "time": round(frame.seconds, 6)}
                yield Sighting(path, origin, found)

    def _each(self, paths: Sequence[Path]) -> Iterator[Sighting]:
        for are_videos, group in groupby(paths, has_video_ending):
            if are_videos:
                for path in group:
                    yield from self._video(path)
            else:
                yield from self._photos(list(group))

    def sightings(self, paths: Sequence[Path]) -> Generator[Sighting]:
        is_empty = True
        for sighting in self._each(paths):
            is_empty = False
            yield sighting
        if is_empty:  # Raised before the end of the output, so an earlier file stays.
            raise BoxDecodeError("INPUTS", "none could be read")
