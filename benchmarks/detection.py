"""From file to boxes, beside the scripts that a user would write.

usage: python benchmarks/detection.py [CASE...]
"""

import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
import timeit
from functools import cache
from pathlib import Path

import numpy as np
from harness import ROOT, SHARED, TINY, race, report, run_chosen, venv
from PIL import Image

import lookonce
from lookonce import architectures
from lookonce.fitting import place
from lookonce.loading import load_model
from lookonce.model import Model, numbered
from lookonce.training.transfer import fresh_arrays

PEERS, DATA = ROOT / "benchmarks/peers", SHARED / "data"
WORK = Path((_work := tempfile.TemporaryDirectory()).name)
os.environ["LOOKONCE_CACHE"] = str(WORK / "cache")


def photos(count=120):
    """Evenly drawn from three public datasets. BENCHMARK_PHOTOS names a folder to use instead."""
    pool = [*DATA.glob("coco-sample/val2017/*"), *DATA.glob("voc2007-sample/JPEGImages/*")]
    pool += DATA.glob("aquarium/test/images/*")
    pool = sorted(
        Path(os.environ["BENCHMARK_PHOTOS"]).iterdir() if "BENCHMARK_PHOTOS" in os.environ else pool
    )
    (folder := WORK / f"photos{count}").mkdir(exist_ok=True)
    for index in np.linspace(0, len(pool) - 1, count).astype(int):
        shutil.copy(pool[index], folder)
    return folder


def resized(name, sizes):
    """With a little noise, so that an enlarged JPEG is as heavy as a camera's."""
    (folder := WORK / name).mkdir()
    random, pool = np.random.default_rng(0), sorted(photos().iterdir())
    for number, size in enumerate(sizes):
        pixels = np.array(Image.open(pool[number % len(pool)]).convert("RGB").resize(size))
        noisy = pixels.clip(0, 247) + random.integers(0, 8, (*pixels.shape[:2], 1), np.uint8)
        Image.fromarray(noisy).save(folder / f"{number}.jpg", quality=90)
    return folder


@cache
def model(name):
    """The model in every format, with its input's side."""
    if name == "yolov3":
        spec = architectures.build(name).resized(416, 416)
        loaded = Model(spec, fresh_arrays(spec, 0), numbered(80), "rect")
    else:
        loaded = load_model(next((SHARED / "models" / name).glob("*.weights")))
    for suffix in ("weights", "onnx"):
        lookonce.export(loaded, WORK / f"{name}.{suffix}")
    return WORK / f"{name}.weights", loaded.spec.width


def peer(runtime, name, source):
    weights, side = model(name)
    python = venv("opencv4", "opencv-python-headless<5") if runtime == "opencv4" else sys.executable
    file = weights if runtime in ("opencv4", "torch") else weights.with_suffix(".onnx")
    return [python, PEERS / "scripts.py", runtime, file, side, source]


def ours(file, source, mode="stream", device="cpu"):
    return [sys.executable, PEERS / "ours.py", mode, file, source, device]


def versus(
    title, source, name="yolov3-tiny", peers=("openvino",), file=None, environment=None, **how
):
    commands = {"lookonce": ours(file or model(name)[0], source, **how)}
    commands |= {runtime: peer(runtime, name, source) for runtime in peers}
    report(title, race(commands, environment=environment))


def int8():
    for name, count in (("yolov3-tiny", 120), ("yolov3", 20)):
        file = WORK / f"{name}-int8.safetensors"
        lookonce.export(lookonce.quantize(load_model(model(name)[0]), DATA / "photos"), file)
        versus(f"{name}, int8", photos(count), name, file=file)


def whole_commands(title, commands, rounds, cold=False):
    measured = {name: [] for name in commands}
    for _ in range(rounds + 1):
        for name, command in commands.items():
            if cold:
                shutil.rmtree(WORK / "cache/compiled", ignore_errors=True)
            began = time.perf_counter()
            subprocess.run(list(map(str, command)), stdout=subprocess.DEVNULL, check=True)
            measured[name].append(time.perf_counter() - began)
    ours, theirs = (statistics.median(own[1:]) for own in measured.values())
    print(f"{title}: lookonce {ours:.2f} s | peer {theirs:.2f} s, {theirs / ours:.2f}x", flush=True)


def detect_command(source):
    return [sys.executable, "-m", "lookonce", "detect", source, "--model", TINY]


def start():
    image = DATA / "photos/dog.jpg"
    commands = {
        "lookonce": detect_command(image),
        "opencv4": [*peer("opencv4", "yolov3-tiny", image), "once"],
    }
    whole_commands("The whole command on one image, beside OpenCV 4", commands, 7)


def sizes():
    folder = resized(
        "sizes", [tuple(s) for s in np.random.default_rng(0).integers(150, 900, (200, 2))]
    )
    commands = {
        "lookonce": detect_command(folder),
        "openvino": [*peer("openvino", "yolov3-tiny", folder), "once"],
    }
    whole_commands("200 sizes, cold cache, whole command", commands, 2, cold=True)
    shutil.rmtree(WORK / "cache/compiled", ignore_errors=True)
    report("200 sizes", race({"lookonce": ours(TINY, folder)}, rounds=1))


def long_video():
    """The peak memory of annotating 1,000 frames, and 10,000."""
    import av

    for frames in (1000, 10_000):
        with av.open(path := WORK / f"{frames}.mp4", "w") as file:
            video = file.add_stream("h264", 30, {"preset": "ultrafast"})
            video.codec_context.width, video.codec_context.height = 160, 96
            for number in range(frames):
                pixels = np.full((96, 160, 3), number % 256, np.uint8)
                file.mux(video.encode(av.VideoFrame.from_ndarray(pixels)))
            file.mux(video.encode())
        arguments = ["detect", str(path), "--size", "64", "--out", str(WORK / "out")]
        code = f"import harness, lookonce.cli as c; c.app({arguments}, standalone_mode=False);"
        shown = subprocess.check_output([sys.executable, "-c", code + "print(harness.peak_mb())"])
        print(f"{frames:,} frames: {float(shown.split()[-1]):.0f} MB", flush=True)


def gpu():
    import torch

    for mode in ("calls", "stream") if torch.cuda.is_available() else ():
        versus(f"GPU, {mode}", photos(400), peers=["torch"], mode=mode, device="cuda")


def builtin():
    report(
        "Built-in model",
        race({"lookonce": ours("builtin", photos()), "yolov3-tiny": ours(TINY, photos())}),
    )


def limit():
    """The best rate of a large matrix product here, and the share of it that the folder reaches."""
    import torch

    detector = lookonce.load(TINY)
    matrix = torch.rand(2048, 2048, dtype=torch.bfloat16 if detector.precision == "bf16" else None)
    peak = 2 * 2048**3 / min(timeit.repeat(lambda: matrix @ matrix, number=1, repeat=20))
    sizes = [
        place((r.width, r.height), detector.size, "rect").size for r in detector.stream(photos())
    ]
    specs = [detector.model.spec.resized(*size) for size in sizes]
    work = sum(spec.flops(index) for spec in specs for index in range(len(spec.layers)))
    rate = work / min(timeit.repeat(lambda: list(detector.stream(photos())), number=1, repeat=3))
    print(
        f"Matrix limit {peak / 1e9:.0f} GFLOP/s; file to boxes {rate / 1e9:.0f}, {rate / peak:.0%}"
    )


def small_models():
    for name in ("yolo-fastest-voc", "yolo-lite"):
        versus(name, photos(), name, ["opencv4"])


run_chosen(
    {
        "folder": lambda: versus(
            "yolov3-tiny, mixed photos", photos(), peers=["openvino", "onnxruntime", "opencv4"]
        ),
        "calls": lambda: versus("yolov3-tiny, one call at a time", photos(), mode="calls"),
        "video": lambda: versus("yolov3-tiny, video", DATA / "video/car-detection.mp4"),
        "full": lambda: versus("yolov3 at 416", photos(20), "yolov3"),
        "int8": int8,
        "large": lambda: versus("12 megapixels", resized("large", [(4000, 3000)] * 12)),
        "small": small_models,
        "builtin": builtin,
        "start": start,
        "sizes": sizes,
        "avx2": lambda: versus("AVX2 only", photos(40), environment={"ONEDNN_MAX_CPU_ISA": "AVX2"}),
        "limit": limit,
        "long": long_video,
        "gpu": gpu,
    }
)
