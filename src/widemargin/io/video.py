"""Video files through PyAV, frame by frame and upright."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np

from widemargin._runtime.files import atomic_write
from widemargin.io.images import check_size

VIDEO_SUFFIXES = frozenset([".mp4", ".m4v", ".mov", ".mkv", ".webm", ".avi", ".mpg", ".mpeg", ".mts", ".wmv", ".3gp"])
# Plain containers only. FFmpeg also knows playlists, which would make it open other files and addresses.
_CONTAINERS = {"format_whitelist": "mov,matroska,avi,mpeg,mpegts,mpegvideo,asf"}
_TICK = Fraction(1, 90_000)
_USUAL_RATE = 25


class Frame(NamedTuple):
    """The uint8 (height, width, 3) RGB ``pixels`` of a frame, and its time from the first frame."""

    pixels: np.ndarray
    seconds: float


class Video(NamedTuple):
    """Frames in order, their usual number a second, and how many the file promises, or 0."""

    frames: Iterator[Frame]
    rate: Fraction
    length: int


def _pyav() -> Any:
    try:
        import av
    except ImportError:
        raise ValueError("Video needs PyAV: install widemargin's 'video' extra") from None
    return av


@contextmanager
def _explained(path: str | os.PathLike[str], problem: str = "cannot be read as a video") -> Iterator[None]:
    try:
        yield
    except (OSError, _pyav().FFmpegError) as error:
        if error.filename and not isinstance(error, _pyav().FFmpegError):
            raise
        raise ValueError(f"{path} {problem}: {error.strerror}") from error


@contextmanager
def read_video(path: str | os.PathLike[str]) -> Iterator[Video]:
    """The first video stream of a file. Damage raises ValueError, naming the file, when it is reached."""
    with (
        _explained(path),
        open(path, "rb") as file,
        _pyav().open(file, container_options=_CONTAINERS) as container,
    ):
        if not container.streams.video:
            raise ValueError(f"{path} has no video stream")
        stream = container.streams.video[0]
        rate = stream.guessed_rate or Fraction(_USUAL_RATE)
        yield Video(_upright_frames(path, container.decode(stream), rate), rate, stream.frames)


def _upright_frames(path: str | os.PathLike[str], frames: Iterator[Any], rate: Fraction) -> Iterator[Frame]:
    # PyAV's own converter is kept for the thread, and its workers would not survive a fork.
    start, converter = None, _pyav().video.reformatter.VideoReformatter()
    with _explained(path):
        for index, frame in enumerate(frames):
            check_size(frame.width, frame.height)
            seconds = float(index / rate) if frame.time is None else frame.time
            start = seconds if start is None else start
            pixels = converter.reformat(frame, format="rgb24").to_ndarray()
            yield Frame(np.rot90(pixels, round(frame.rotation / 90)), seconds - start)
    if start is None:
        raise ValueError(f"{path} has no frames")


@contextmanager
def write_video(path: str | os.PathLike[str], rate: Fraction) -> Iterator[Callable[[Frame], None]]:
    """Give a function that appends a frame to an H.264 MP4 file, which has no sound and no metadata."""
    av, last_tick = _pyav(), -1

    def append(frame: Frame) -> None:
        nonlocal last_tick
        if last_tick < 0:  # The usual pixel format needs even sides.
            encoder.height, encoder.width = (side + side % 2 for side in frame.pixels.shape[:2])
        picture = av.VideoFrame.from_ndarray(np.ascontiguousarray(frame.pixels), format="rgb24")
        picture.pts = last_tick = max(round(frame.seconds / _TICK), last_tick + 1)
        picture.time_base = _TICK
        container.mux(stream.encode(picture))

    with (
        _explained(path, "cannot be written"),
        atomic_write(path) as file,
        av.open(file, "w", "mp4") as container,
    ):
        stream = container.add_stream("h264", rate, {"crf": "20", "preset": "veryfast"})
        encoder = stream.codec_context
        encoder.time_base = _TICK
        yield append
        container.mux(stream.encode(None))
