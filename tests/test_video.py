import json
import os
import shutil
import subprocess
import sys
import threading

import av
import numpy as np
import pytest
from support import SMALL, cli, film

from lookonce import ImageError, sources
from lookonce.video import reading

MODEL = ("--model", SMALL / "v3.weights", "--conf", "0.999")


def test_frames_come_in_order_from_zero(small, tmp_path):
    results = list(small.stream(film(tmp_path / "a.mp4"), bgr=True))
    assert [result.frame for result in results] == list(range(30))
    assert [round(result.image[40, 40, 0] / 8) for result in results] == list(range(30))
    assert results[29].time == pytest.approx(29 * 1001 / 30000)


@pytest.mark.parametrize(
    ("name", "how", "size"),
    [
        ("a.mp4", {"sound": "aac"}, (96, 64)),
        ("a.mkv", {"sound": "flac", "size": (95, 63)}, (96, 64)),
        ("a.mov", {"rotation": 90}, (64, 96)),
        ("a.avi", {"codec": "mpeg4"}, (96, 64)),
    ],
)
def test_an_annotated_video_keeps_frames_rate_rotation_and_sound(tmp_path, name, how, size):
    lines = cli(
        "detect", film(tmp_path / name, **how), *MODEL, "--out", tmp_path / "out", "--json"
    ).stdout
    assert [json.loads(line)["frame"] for line in lines.splitlines()] == list(range(30))
    with av.open(tmp_path / "out/a.mp4") as file:
        video = file.streams.video[0]
        codec = video.codec_context
        assert (codec.name, codec.pix_fmt, codec.width, codec.height) == ("h264", "yuv420p", *size)
        assert float(video.average_rate) == pytest.approx(29.97, abs=0.05)
        frames = [frame.to_ndarray(format="rgb24") for frame in file.decode(video)]
    assert [frame[40, 40, 1] / 8 for frame in frames] == pytest.approx(range(30), abs=0.7)
    assert frames[0][-5 if "rotation" in how else 5, 5, 0] > 240  # A quarter turn to the left.
    if "sound" in how:
        with av.open(tmp_path / "out/a.mp4") as file:
            sound = np.hstack([frame.to_ndarray()[0] for frame in file.decode(audio=0)])
        assert len(sound) == pytest.approx(48000, rel=0.06)
        assert sound.std() > 0.2
    data = (tmp_path / "out/a.mp4").read_bytes()
    assert data.index(b"moov") < data.index(b"mdat")


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv"])
def test_a_cut_video_gives_its_frames_and_a_message(tmp_path, name):
    path = film(tmp_path / name, frames=200)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3])
    result = cli("detect", path, *MODEL, "--json", "--out", tmp_path / "out", status=1)
    count = result.stdout.count("\n")
    assert 50 < count < 200
    assert f"{name}: cut off or damaged; {count} frames" in result.stderr
    assert reading.frame_count(tmp_path / "out/a.mp4") == count


def test_what_is_no_video_is_named(small, tmp_path):
    (tmp_path / "a.mp4").write_text("no video")
    with pytest.raises(ImageError, match=r"a\.mp4: not a video"):
        list(small.stream(tmp_path / "a.mp4"))
    assert sources.name_of("rtsp://me:secret@camera/1?key=2") == "rtsp://camera/1"


def test_a_live_source_drops_old_frames(small, monkeypatch):
    more, sent = threading.Event(), threading.Event()

    class Camera:
        """Sends one frame, then 49 at once when it is told to."""

        count = 0

        def read(self):
            if self.count == 1:
                more.wait(30)
            if self.count == 50:
                sent.set()
            self.count += 1
            return self.count <= 50, np.full((32, 32, 3), (self.count, 0, 0), np.uint8)

        isOpened = release = lambda self: True

    monkeypatch.setattr("cv2.VideoCapture", lambda index: Camera())
    stream = small.stream(0)
    assert next(stream).image[0, 0].tolist() == [0, 0, 1]
    more.set()
    sent.wait(30)
    assert next(stream).image[0, 0].tolist() == [0, 0, 50]
    with pytest.raises(ImageError, match="camera 0: it stopped"):
        next(stream)


def test_a_stream_address(small, tmp_path, monkeypatch):
    from functools import partial
    from http.server import HTTPServer, SimpleHTTPRequestHandler

    film(tmp_path / "a.mp4")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with HTTPServer(
        ("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)
    ) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        results = list(small.stream(f"http://127.0.0.1:{server.server_port}/a.mp4"))
        server.shutdown()
    assert len(results) == 30


def test_show(tmp_path):
    command = [
        sys.executable,
        "-m",
        "lookonce",
        "detect",
        film(tmp_path / "a.mp4"),
        *MODEL,
        "--show",
    ]
    if sys.platform == "linux":
        blind = subprocess.run(
            command, env=os.environ | {"DISPLAY": ""}, capture_output=True, text=True
        )
        assert (blind.returncode, blind.stderr[:19]) == (1, "error: --show needs")
    pytest.importorskip("tkinter")
    if not shutil.which("xvfb-run"):
        pytest.skip("needs xvfb-run")
    assert subprocess.run(["xvfb-run", "-a", *command], timeout=60).returncode == 0
