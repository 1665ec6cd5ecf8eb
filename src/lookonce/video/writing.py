"""Annotated video: H.264 and AAC in MP4, which every browser plays."""

from collections.abc import Iterator
from contextlib import ExitStack, suppress
from fractions import Fraction
from pathlib import Path
from typing import Any

import av
import numpy as np
from av.container import InputContainer
from av.video.reformatter import ColorRange, Colorspace

from lookonce.video.reading import open_video, start_of

_LIVE_RATE, _LIVE_TICK = Fraction(30), Fraction(1, 1000)
_BT709 = 1


class VideoWriter:
    """Takes upright frames. If `original` is a file, its rate and sound carry over."""

    def __init__(self, path: Path, size: tuple[int, int], original: Path | None) -> None:
        self._stack = ExitStack()
        source = (
            self._stack.enter_context(open_video(original, original.name)) if original else None
        )
        output = av.open(str(path.absolute()), "w", "mp4", options={"movflags": "+faststart"})
        self._output = self._stack.enter_context(output)

        rate: Any = _LIVE_RATE
        self._tick: Any = _LIVE_TICK
        if source:
            theirs = source.streams.video[0]
            rate = theirs.average_rate or theirs.guessed_rate or rate
            self._tick = theirs.time_base or self._tick
        self._period, self._last = 1 / rate, -1
        self._video = output.add_stream("h264", rate, {"preset": "veryfast", "crf": "21"})
        self._video.time_base = self._tick
        self._codec = codec = self._video.codec_context
        codec.width, codec.height = (side + side % 2 for side in size)  # yuv420p needs even sides.
        codec.pix_fmt, codec.time_base, codec.colorspace = "yuv420p", self._tick, _BT709
        if source and (shape := theirs.sample_aspect_ratio):
            turned = size != (theirs.codec_context.width, theirs.codec_context.height)
            codec.sample_aspect_ratio = 1 / shape if turned else shape
        self._sound = self._carry_sound(source) if source else iter(())

    def write(self, pixels: np.ndarray, time: float | None) -> None:
        height, width, _ = pixels.shape
        even = np.pad(pixels, ((0, height % 2), (0, width % 2), (0, 0)), "edge")
        frame = av.VideoFrame.from_ndarray(even, "rgb24").reformat(
            self._codec.width,
            self._codec.height,
            "yuv420p",
            dst_colorspace=Colorspace.ITU709,
            dst_color_range=ColorRange.MPEG,
        )
        if time is None:
            time = float(self._last * self._tick + self._period) if self._last >= 0 else 0.0
        frame.pts = self._last = max(self._last + 1, round(time / self._tick))
        frame.time_base = self._tick
        self._mux_video(self._video.encode(frame))
        for packet in self._sound:  # The muxer holds packets until both streams have caught up.
            passed = packet.pts is not None and packet.pts * (packet.time_base or 0) > time
            self._output.mux(packet)
            if passed:
                break

    def close(self) -> None:
        with self._stack:
            self._mux_video(self._video.encode(None))
            for packet in self._sound:
                self._output.mux(packet)

    def _mux_video(self, packets: list[av.Packet]) -> None:
        for packet in packets:
            # Players drop a last frame that has no length.
            packet.duration = packet.duration or max(1, round(self._period / self._tick))
            self._output.mux(packet)

    def _carry_sound(self, source: InputContainer) -> Iterator[av.Packet]:
        """AAC is copied, and anything else encoded as AAC."""
        if not source.streams.audio or source.streams.audio[0].codec_context is None:
            return iter(())
        theirs = source.streams.audio[0]
        copied = theirs.codec_context.name == "aac"
        if copied:
            ours = self._output.add_stream_from_template(theirs)
        else:
            ours = self._output.add_stream("aac", 48000, layout="stereo")

        def packets() -> Iterator[av.Packet]:
            shift = round(start_of(source) / (theirs.time_base or 1))
            with suppress(av.FFmpegError):  # The reader reports a damaged source.
                for packet in source.demux(theirs):
                    if packet.pts is not None and packet.dts is not None:
                        packet.pts, packet.dts = packet.pts - shift, packet.dts - shift
                    if not copied:
                        for frame in theirs.decode(packet):
                            yield from ours.encode(frame)
                    elif packet.size:
                        packet.stream = ours
                        yield packet
            if not copied:
                yield from ours.encode(None)

        return packets()
