"""Small inputs that several test files need."""

import json
import subprocess
import sys
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
from PIL import Image, ImageDraw
from typer.testing import CliRunner

from lookonce.architectures.builder import Builder
from lookonce.cli import app
from lookonce.darknet.cfg_writer import format_cfg
from lookonce.layers import Connected, Upsample, V1Head, V2Head, V3Head
from lookonce.model import Model, numbered

REFERENCE = Path(__file__).parent / "reference"
SMALL = REFERENCE / "small"
EVERYTHING = {"conf": 0, "iou": 1, "max_detections": 10**6}


def cli(*arguments, status=0):
    result = CliRunner().invoke(app, [str(one) for one in arguments], catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


def cli_json(*arguments, status=0):
    return json.loads(cli(*arguments, "--json", status=status).stdout)


def python(code, **how):
    """The output of a program that must succeed in a process of its own."""
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, **how)
    assert done.returncode == 0, done.stderr
    return done.stdout


def seeded_model(spec, seed=0, **fields):
    random, arrays = np.random.default_rng(seed), {}
    for index, name, shape in spec.tensors():
        spread = (3 / np.prod(shape[1:])) ** 0.5 if name == "weight" else 0.2
        middle = 1 if name in ("scale", "variance") else 0
        arrays[f"{index}.{name}"] = (middle + random.uniform(-spread, spread, shape)).astype("f")
    return Model(spec, arrays, **{"names": numbered(spec.classes)} | fields)


def photo(width=96, height=64, seed=0):
    """Smooth, so that resizing and JPEG change it little."""
    coarse = np.random.default_rng(seed).integers(0, 256, (4, 6, 3), np.uint8)
    return np.array(Image.fromarray(coarse).resize((width, height), Image.Resampling.BICUBIC))


def assert_same(one, other, pixels=1e-3, score=1e-5):
    assert len(one) == len(other) > 0
    for box, own, class_id in zip(one.xyxy, one.scores, one.class_ids, strict=True):
        near = (np.abs(other.xyxy - box).max(axis=1) <= pixels) & (other.class_ids == class_id)
        assert (np.abs(other.scores[near] - own) <= score).any()


def write_shapes(folder, counts=(48, 12, 6), side=64):
    """Red squares and blue discs on noise, as a YOLO dataset. Returns its data.yaml."""
    random = np.random.default_rng(0)
    for split, count in zip(("train", "val", "test"), counts, strict=True):
        for kind in ("images", "labels"):
            (folder / split / kind).mkdir(parents=True)
        for number in range(count):
            image = Image.fromarray(random.integers(90, 150, (side, side, 3), np.uint8))
            lines = []
            for half in random.permutation(2)[: random.integers(1, 3)]:
                class_id, size = random.integers(2), random.integers(side // 4, side * 7 // 16)
                left = half * side // 2 + random.integers(side // 2 - size)
                top = random.integers(side - size)
                pen, box = ImageDraw.Draw(image), (left, top, left + size - 1, top + size - 1)
                (pen.ellipse if class_id else pen.rectangle)(box, "blue" if class_id else "red")
                shares = np.array([left + size / 2, top + size / 2, size, size]) / side
                lines.append(f"{class_id} {' '.join(map(str, shares))}\n")
            image.save(folder / split / "images" / f"{split}{number}.png")
            (folder / split / "labels" / f"{split}{number}.txt").write_text("".join(lines))
    text = "train: train/images\nval: val/images\ntest: test/images\nnames: [square, disc]\n"
    (folder / "data.yaml").write_text(text)
    return folder / "data.yaml"


def toy_spec(version, classes=2):
    """A network of a few thousand parameters, for 64 pixels."""
    net = Builder()
    for filters in (8, 16, 16):
        fine = net.conv(filters, 3, stride=2)
    net.conv(32, 3, stride=2)
    coarse = net.conv(32, 3)
    if version == 1:
        head = V1Head(classes, side=4)
        net.add(Connected(head.needs), head)
    elif version == 2:
        net.predict(V2Head(classes, ((16, 16), (28, 28))))
    else:
        anchors = ((16, 16), (20, 20), (24, 24), (28, 28))
        net.predict(V3Head(classes, anchors, (2, 3)))
        net.route(coarse)
        net.route(net.add(Upsample()), fine)
        net.conv(16, 3)
        net.predict(V3Head(classes, anchors, (0, 1)))
    return net.spec(64)


def toy_cfg(folder, version):
    path = folder / f"toy{version}.cfg"
    path.write_text(format_cfg(toy_spec(version)))
    return path


def film(path, frames=30, size=(96, 64), sound=None, rotation=0, codec="h264"):
    """Frame n has brightness 8n, and its top left corner is white."""
    with av.open(
        path, "w", options={"movflags": "+faststart"} if path.suffix == ".mp4" else {}
    ) as file:
        video = file.add_stream(codec, Fraction(30000, 1001), {"g": "5", "qmax": "4"})
        video.codec_context.width, video.codec_context.height = size
        video.codec_context.pix_fmt = "yuv420p" if size[0] % 2 == 0 else "yuv444p"
        if rotation:
            video.set_display_rotation(rotation)
        audio = file.add_stream(sound, 48000, layout="mono") if sound else None
        for number in range(frames):
            pixels = np.full((size[1], size[0], 3), 8 * number % 256, np.uint8)
            pixels[:16, :16] = 255
            file.mux(video.encode(av.VideoFrame.from_ndarray(pixels)))
        file.mux(video.encode())
        if audio:
            tone = av.AudioFrame.from_ndarray(
                np.sin(np.arange(48000, dtype="f") / 9)[None] / 2, "fltp", "mono"
            )
            tone.sample_rate, tone.pts = 48000, 0
            file.mux([*audio.encode(tone), *audio.encode()])
    return path
