"""Whatever a user points at, as one lazy sequence of frames."""

import glob
import os
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np

from lookonce import images
from lookonce.errors import ImageError

VIDEO_SUFFIXES = frozenset(
    {".3gp", ".asf", ".avi", ".flv", ".h264", ".h265", ".hevc", ".m2ts", ".m4v", ".mjpeg", ".mjpg"}
    | {".mkv", ".mov", ".mp4", ".mpeg", ".mpg", ".mts", ".mxf", ".ogv", ".ts", ".webm", ".wmv"}
)
_ADDRESS = re.compile(r"(https?|rtsps?|rtmps?|rtp|srt|tcp|udp)://", re.IGNORECASE)

OnError = Callable[[ImageError], None] | None
# A file, a camera's index or a stream's address.
Input = Path | int | str


@dataclass(frozen=True)
class Frame:
    source: str
    index: int | None  # None for a still image.
    image: Any  # A still image as it was given, not yet decoded; else an upright RGB array.
    time: float | None = None  # Seconds from the start of the video.
    live: bool = False  # The next frame does not exist yet: reading ahead would only add lag.


def frames(source: Any, on_error: OnError = None) -> Iterator[Frame]:
    """Expand a file, folder, glob, video, camera, address, image, or an iterable of these.

    What cannot be read is passed to `on_error` and skipped or, without one, raised.
    """
    return _frames(source, on_error, count())


def _frames(source: Any, on_error: OnError, numbers: Iterator[int]) -> Iterator[Frame]:
    if isinstance(source, str | os.PathLike | int):
        try:
            found = inputs(source)
        except ImageError as error:
            report(error, on_error)
            return
        for one in found:
            if is_still(one):
                yield Frame(name_of(one), None, one)
            else:
                yield from _video_frames(one, on_error)
    elif _holds_images(source):
        for item in source:
            yield from _frames(item, on_error, numbers)
    else:
        # A generator may fill the same array again while this one is still waiting its turn.
        image = source.copy() if isinstance(source, np.ndarray | bytearray) else source
        yield Frame(f"<image {next(numbers)}>", None, image)


def in_batches(frames: Iterable[Frame], size: int) -> Iterator[tuple[list[Frame], bool]]:
    """Lists of up to `size` frames, each with whether it must be done before more are read."""
    batch: list[Frame] = []
    try:
        for frame in frames:
            batch.append(frame)
            if frame.live or len(batch) == size:
                yield batch, frame.live
                batch = []
    except ImageError:
        yield batch, False
        raise
    if batch:
        yield batch, False


def _holds_images(source: Any) -> bool:
    if isinstance(source, bytes | bytearray | memoryview) or hasattr(source, "read"):
        return False
    if hasattr(source, "ndim"):
        return source.ndim == 4 or (source.ndim == 1 and source.dtype.kind in "UO")
    return isinstance(source, Iterable)


def _video_frames(source: Input, on_error: OnError) -> Iterator[Frame]:
    from lookonce.video.reading import read

    name = name_of(source)
    try:
        with closing(read(source, name)) as video:
            for index, (pixels, time, live) in enumerate(video):
                yield Frame(name, index, pixels, time, live)
    except ImageError as error:
        report(error, on_error)


def report(error: ImageError, on_error: OnError) -> None:
    if on_error is None:
        raise error
    on_error(error)


def inputs(source: str | os.PathLike[str] | int) -> list[Input]:
    """The files that a name stands for, in order; or the camera or stream that it is."""
    if isinstance(source, int) or (isinstance(source, str) and _ADDRESS.match(source)):
        return [source]
    if source == "":
        raise ImageError("the name of a source is empty")
    path = Path(source).expanduser()
    try:
        if path.is_dir():
            advice = f"; for its subfolders, use '{path / '**' / '*'}'"
            return _media(path.iterdir(), f"{path}: no images or videos in this folder{advice}")
        if path.exists():
            return [path]
    except OSError as error:
        raise ImageError(f"{path}: {error.strerror}") from None
    if isinstance(source, str) and source.isdecimal():
        return [int(source)]
    if glob.escape(str(path)) != str(path):
        matches = map(Path, glob.iglob(str(path), recursive=True))  # noqa: PTH207
        return _media(matches, f"{path}: no image or video matches this pattern")
    raise ImageError(f"{path}: no such file or folder")


def _media(paths: Iterable[Path], if_none: str) -> list[Input]:
    suffixes = {*images.SUFFIXES, *VIDEO_SUFFIXES}
    # Hidden files include macOS's "._photo.jpg", which is no image.
    named = (p for p in paths if p.suffix.lower() in suffixes and not p.name.startswith("."))
    if found := sorted(path for path in named if not path.is_dir()):
        return [*found]
    raise ImageError(if_none)


def is_still(source: Input) -> bool:
    return isinstance(source, Path) and source.suffix.lower() not in VIDEO_SUFFIXES


def name_of(source: Input) -> str:
    """What results and messages call a source. An address loses its password and its query."""
    if isinstance(source, str):
        return re.sub(r"(?<=://).*@", "", source).partition("?")[0]
    return f"camera {source}" if isinstance(source, int) else str(source)
