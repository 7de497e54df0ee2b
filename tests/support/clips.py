"""Short videos, of noise or of one picture."""

from fractions import Fraction

import av
import numpy as np

CODECS = {"mp4": "h264", "mkv": "h264", "avi": "mpeg4", "webm": "libvpx-vp9", "ts": "h264", "h264": "h264"}


def write_video(name, frames=40, size=(96, 64), picture=None, rotation=0, sound=0, times=None):
    """At 20 frames a second, with `sound` seconds of silence."""
    rng, ending = np.random.default_rng(0), name.rpartition(".")[2]
    with av.open(name, "w", options={"movflags": "faststart"} if ending == "mp4" else {}) as container:
        stream = container.add_stream(CODECS[ending], 20)
        stream.codec_context.width, stream.codec_context.height = size
        stream.codec_context.pix_fmt = "yuv444p" if size[0] % 2 else "yuv420p"
        if rotation:
            stream.set_display_rotation(rotation)
        audio = container.add_stream("aac", 8000, layout="mono") if sound else None
        for tick in times or range(frames):
            pixels = rng.integers(0, 256, (size[1], size[0], 3), np.uint8) if picture is None else picture
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(pixels), "rgb24")
            frame.pts, frame.time_base = tick, Fraction(1, 20)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
        if audio:
            silence = av.AudioFrame.from_ndarray(np.zeros((1, 8000 * sound), np.float32), "fltp", "mono")
            silence.sample_rate, silence.pts = 8000, 0
            container.mux(audio.encode(silence) + audio.encode())
    return name
