"""Frames from video files, cameras and streams."""

import threading
from collections.abc import Generator, Iterator
from pathlib import Path
from time import monotonic

import av
import numpy as np
from av.container import InputContainer

from lookonce.errors import ImageError
from lookonce.images import MAX_PIXELS

Timed = tuple[np.ndarray, float | None]  # Upright RGB pixels, and seconds from the start.

_TIMEOUT_SECONDS = 15.0


def read(source: Path | int | str, name: str) -> Generator[tuple[np.ndarray, float | None, bool]]:
    """Each frame, its time, and whether the source is live. A live one drops what is not taken."""
    if isinstance(source, int):
        frames, live = _camera(source, name), True
    else:
        container = open_video(source, name)
        frames, live = _decode(container, name), isinstance(source, str) and not container.duration
    for pixels, time in _latest(frames) if live else frames:
        yield pixels, time, live


def open_video(source: Path | str, name: str) -> InputContainer:
    try:
        if isinstance(source, Path):  # A file can be a playlist, which must not reach a network.
            container = av.open(str(source.absolute()), options={"protocol_whitelist": "file"})
        else:
            container = av.open(source, timeout=_TIMEOUT_SECONDS)
    except av.InvalidDataError:
        raise ImageError(f"{name}: not a video, or cut off before its index was written") from None
    except (av.FFmpegError, OSError) as error:
        raise ImageError(f"{name}: {error.strerror}") from None
    if not container.streams.video or container.streams.video[0].codec_context is None:
        container.close()
        raise ImageError(f"{name}: it holds no video that can be decoded")
    return container


def start_of(container: InputContainer) -> float:
    return (container.start_time or 0) / av.time_base


def frame_count(path: Path) -> int | None:
    """As the file's header states it."""
    try:
        with open_video(path, path.name) as container:
            return container.streams.video[0].frames or None
    except ImageError:
        return None


def _decode(container: InputContainer, name: str) -> Generator[Timed]:
    with container:
        video, start = container.streams.video[0], start_of(container)
        codec = video.codec_context
        if codec.width * codec.height > MAX_PIXELS:
            raise ImageError(f"{name}: larger than the limit of {MAX_PIXELS:,} pixels")
        codec.thread_type = "AUTO"
        colours = av.video.reformatter.VideoReformatter()
        frames, packets, damaged, end = 0, 0, False, start
        for packet in _packets(container):
            if packet is not None and packet.pts is not None and packet.time_base:
                end = max(end, float((packet.pts + (packet.duration or 0)) * packet.time_base))
            if packet is not None and (packet.stream is not video or not packet.size):
                continue
            packets += packet is not None
            try:
                decoded = video.decode(packet)
            except av.FFmpegError:
                damaged = True
                continue
            for frame in decoded:
                pixels = colours.reformat(frame, format="rgb24").to_ndarray()
                frames += 1
                time = None if frame.time is None else frame.time - start
                yield np.rot90(pixels, round(frame.rotation / 90)), time
        # Not every format counts its frames, and a count may include repeats that are not stored.
        early = end - start < (container.duration or 0) / av.time_base - (
            0.02 if video.frames else 1
        )
        if damaged or not frames or (early and not 0 < video.frames <= packets):
            raise ImageError(f"{name}: cut off or damaged; {frames:,} frames could be read")


def _packets(container: InputContainer) -> Iterator[av.Packet | None]:
    """Every packet that can be read, then None, which makes a decoder give up its last frames."""
    try:
        yield from container.demux()
    except av.FFmpegError:
        yield av.Packet(1)  # Not decodable, and so reported as damage.
    yield None


def _camera(index: int, name: str) -> Generator[Timed]:
    import cv2

    camera = cv2.VideoCapture(index if 0 <= index < 100 else 99)
    try:
        if not camera.isOpened():
            raise ImageError(f"{name}: not found, or in use by another program")
        start = monotonic()
        while (frame := camera.read())[0]:
            yield cv2.cvtColor(frame[1], cv2.COLOR_BGR2RGB), monotonic() - start
        raise ImageError(f"{name}: it stopped sending frames")
    finally:
        camera.release()


def _latest(frames: Generator[Timed]) -> Iterator[Timed]:
    """Read on a thread at the source's own pace, and hand over only the newest frame."""
    changed, stop = threading.Condition(), threading.Event()
    newest: list[Timed] = []
    ended: list[Exception | None] = []

    def pump() -> None:
        fault = None
        try:
            for frame in frames:
                if stop.is_set():
                    break
                with changed:
                    newest[:] = [frame]
                    changed.notify()
        except Exception as error:
            fault = error
        frames.close()
        with changed:
            ended.append(fault)
            changed.notify()

    thread = threading.Thread(target=pump, name="lookonce-live", daemon=True)
    thread.start()
    try:
        while True:
            with changed:
                changed.wait_for(lambda: newest or ended)
                if not newest:
                    break
                frame = newest.pop()
            yield frame
        if ended[0]:
            raise ended[0]
    finally:
        stop.set()
        thread.join(2)
