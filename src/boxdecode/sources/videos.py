"""Read and write videos a frame at a time, through PyAV."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path
from typing import Any

import numpy as np

from boxdecode.checks import Array
from boxdecode.errors import BoxDecodeError
from boxdecode.sources.files import replacing

_USUAL_RATE = 25
_TICKS = 90_000  # in a second of an annotated video
_SLACK_FRAMES, _SLACK_SECONDS = 2, 0.15  # by which a whole video may end before its stated length
_LOCAL_ONLY = {"protocol_whitelist": "none"}  # A playlist under a video's name must open nothing else.


def pyav() -> Any:
    try:
        import av
    except ImportError:
        raise BoxDecodeError("video", "reading one needs PyAV: pip install 'boxdecode[video]'") from None
    return av


@dataclass(frozen=True)
class VideoFrame:
    number: int  # from 0
    seconds: float  # since the first frame
    pixels: Array  # upright, in RGB


class VideoReader:
    """A video's frames. Damage ends them with a `BoxDecodeError` that says where."""

    def __init__(self, path: Path, container: Any) -> None:
        self._path, self._container = path, container
        self._stream = container.streams.best("video")
        if self._stream is None or self._stream.codec_context is None:
            raise BoxDecodeError(str(path), "cannot read this video: it has no pictures in a known format")
        self.rate = Fraction(self._stream.guessed_rate or self._stream.average_rate or _USUAL_RATE)
        self.pixel_shape = self._stream.sample_aspect_ratio  # of the frames that were last given
        self._length = (container.duration or 0) / 1e6
        if (
            container.format.name == "avi"
        ):  # Its duration is cut to the size of the file, but its count is not.
            self._length = float(self._stream.frames * self._stream.time_base)
        self.expected_frames: int | None = self._stream.frames or round(self._length * self.rate) or None

    def _decoded(self) -> Iterator[Any]:
        """Raises `EOFError` for damage that FFmpeg passes over."""
        end, has_started = 0.0, False
        for packet in self._container.demux():
            if (stamp := packet.dts if packet.pts is None else packet.pts) is not None:
                end = max(end, float((stamp + (packet.duration or 0)) * packet.time_base))
            if packet.stream is not self._stream:
                continue
            has_started |= packet.is_keyframe  # A recording of a broadcast may begin between two.
            for frame in packet.decode() if has_started else ():
                if frame.is_corrupt:
                    raise EOFError("a frame is damaged")
                yield frame
        # Some formats count their length from the first frame, and some from zero.
        if end and end < self._length - _SLACK_SECONDS - _SLACK_FRAMES / self.rate:
            raise EOFError(f"the file ends early, since it states a length of {self._length:.2f} s")

    def __iter__(self) -> Iterator[VideoFrame]:
        av, count, seconds, first = pyav(), 0, 0.0, None
        converter = av.video.reformatter.VideoReformatter()
        try:
            for frame in self._decoded():
                time = float(count / self.rate) if frame.time is None else frame.time
                first = time if first is None else first
                seconds, turns = time - first, round(frame.rotation / 90)
                if turns % 2 and self._stream.sample_aspect_ratio:
                    self.pixel_shape = 1 / self._stream.sample_aspect_ratio
                pixels = converter.reformat(frame, format="rgb24").to_ndarray()
                yield VideoFrame(count, seconds, np.rot90(pixels, turns))
                count += 1
            if not count:
                raise EOFError("it has no frames")
        except (av.FFmpegError, EOFError, OSError) as error:
            place = f"stopped after {count} frames, at {seconds:.2f} s" if count else "cannot read this video"
            raise BoxDecodeError(
                str(self._path), f"{place}: {getattr(error, 'strerror', None) or error}"
            ) from error


@contextmanager
def reading_video(path: Path) -> Iterator[VideoReader]:
    av = pyav()
    with ExitStack() as stack:
        try:
            file = stack.enter_context(path.open("rb"))
            container = stack.enter_context(av.open(file, container_options=_LOCAL_ONLY))
        except (av.FFmpegError, OSError) as error:
            raise BoxDecodeError(str(path), f"cannot read this video: {error.strerror}") from error
        yield VideoReader(path, container)


class VideoWriter:
    """H.264 in MP4, with the times of the source's frames. Nothing is written until the first is added."""

    def __init__(self, path: Path, source: VideoReader, stack: ExitStack) -> None:
        self._path, self._source, self._stack = path, source, stack
        self._stream: Any = None
        self._tick = -1

    def _start(self, width: int, height: int) -> None:
        file = self._stack.enter_context(replacing(self._path))
        container = self._stack.enter_context(pyav().open(file, "w", format="mp4"))
        stream = container.add_stream("h264", self._source.rate, {"preset": "veryfast", "crf": "20"})
        codec = stream.codec_context
        codec.width, codec.height, codec.pix_fmt = width, height, "yuv420p"
        codec.time_base = Fraction(1, _TICKS)
        codec.colorspace = 6  # BT.601, as the conversion is. Players would guess by the size.
        if self._source.pixel_shape:
            codec.sample_aspect_ratio = self._source.pixel_shape
        self._stream = stream
        self._stack.callback(self._encode, None)  # The encoder holds some frames back.

    def _encode(self, frame: Any) -> None:
        try:
            self._stream.container.mux(self._stream.encode(frame))
        except pyav().FFmpegError as error:
            raise BoxDecodeError(str(self._path), f"cannot write it: {error.strerror}") from error

    def add(self, rgb: Array, seconds: float) -> None:
        height, width = rgb.shape[:2]
        if width % 2 or height % 2:  # Colour is stored for blocks of two by two.
            rgb = np.pad(rgb, [(0, height % 2), (0, width % 2), (0, 0)], "edge")
        if self._stream is None:
            self._start(rgb.shape[1], rgb.shape[0])
        frame = pyav().VideoFrame.from_ndarray(rgb, "rgb24")
        self._tick = max(round(seconds * _TICKS), self._tick + 1)
        frame.pts, frame.time_base = self._tick, Fraction(1, _TICKS)
        self._encode(frame)
