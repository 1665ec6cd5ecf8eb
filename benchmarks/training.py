"""Training speed and the scores that default settings reach. Test splits are scored once.

usage: [SPEED=S] python benchmarks/training.py [CASE...]

Time budgets are set for a machine on which PyTorch-YOLOv3 trains at 4.3 images a second. SPEED,
which the `peer` case prints, divides them for this one.
"""

import csv
import os
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from harness import ROOT, SHARED, TINY, run_chosen, venv

import lookonce
from lookonce import architectures, boxes
from lookonce.darknet.cfg_writer import format_cfg
from lookonce.darknet.weights import write_weights
from lookonce.loading import load_model
from lookonce.model import Model, numbered

SPEED, REFERENCE_RATE = float(os.getenv("SPEED", 1)), 4.3
BCCD, AQUARIUM = SHARED / "data/bccd", SHARED / "data/aquarium"
WORK = Path((_work := tempfile.TemporaryDirectory()).name)
FROM_TINY = ("--init", TINY, "--model")


def train(data, *arguments, environment=None):
    """The whole command's seconds and peak megabytes, and its log."""
    command = [
        sys.executable,
        "-m",
        "lookonce",
        "train",
        data,
        "--out",
        WORK / "run",
        "--overwrite",
    ]
    began = time.perf_counter()
    how = {"env": os.environ | (environment or {}), "stderr": subprocess.DEVNULL}
    process = subprocess.Popen(list(map(str, [*command, *arguments])), **how)
    _, status, usage = os.wait4(process.pid, 0)
    seconds = time.perf_counter() - began
    log = (
        list(csv.DictReader((WORK / "run/log.csv").read_text().splitlines()))
        if not status
        else None
    )
    return seconds, usage.ru_maxrss / 1024, log


def score(data, model, split="test", **how):
    return lookonce.evaluate(lookonce.load(model, **how), lookonce.read_dataset(data, split))


def reach(title, data, minutes, *arguments, split="test"):
    seconds, megabytes, log = train(data, "--minutes", minutes / SPEED, *arguments)
    if log is None:
        print(f"{title}: the run failed", flush=True)
        return
    report = score(data, WORK / "run/model.safetensors", split)
    cost = f"{seconds:.0f} s, {float(log[-1]['epoch']):.1f} epochs, {megabytes:.0f} MB"
    cost += f", last validation {float(log[-1]['AP50']):.3f} and {float(log[-1]['AP']):.3f}"
    print(f"{title}: {split} AP50 {report.map50:.3f}, AP {report.map:.3f} ({cost})", flush=True)


def peer_inputs(count):
    """BCCD's training images as a Darknet dataset, a cfg, and the official leading layers."""
    dataset, home = lookonce.read_dataset(BCCD, "train")[:count], WORK / f"peer{count}"
    for folder in ("images", "labels"):
        (home / folder).mkdir(parents=True)
    for sample in dataset:
        (home / "images" / sample.path.name).symlink_to(sample.path)
        shares = sample.boxes / (sample.size * 2)
        rows = np.column_stack([sample.class_ids, boxes.centres(shares), boxes.sizes(shares)])
        np.savetxt(home / "labels" / f"{sample.path.stem}.txt", rows[(rows[:, 3:] > 0).all(axis=1)])
    (home / "list.txt").write_text("".join(f"{path}\n" for path in home.glob("images/*")))
    (home / "classes.txt").write_text("\n".join(dataset.names) + "\n")
    (home / "peer.data").write_text(
        "classes=3\ntrain=list.txt\nvalid=list.txt\nnames=classes.txt\n"
    )
    cfg = format_cfg(architectures.build("yolov3-tiny", 3))
    cfg = cfg.replace("batch=64\nsubdivisions=16", "batch=8\nsubdivisions=1")
    (home / "peer.cfg").write_text(cfg)
    official = load_model(TINY)
    body = replace(official.spec, layers=official.spec.layers[:15])
    write_weights(Model(body, official.arrays, numbered(body.classes)), home / "tiny.conv.15")
    return home


def race_peer(count, epochs, environment=None):
    """Ours, the peer, then ours again: 416 x 416, 8 images a step, no layer frozen."""
    home = peer_inputs(count)
    packages = "torch==2.13.0 numpy<2 imgaug opencv-python<4.11 terminaltables"
    python = venv(
        "pytorchyolo",
        packages,
        "tensorboard torchsummary tqdm",
        "--no-deps pytorchyolo torchvision==0.28.0",
    )

    def ours():
        arguments = "--epochs", 4, "--fit", "letterbox", "--size", 416
        arguments += "--set", "freeze=0", "--set", "batch=8"
        _, megabytes, log = train(
            home / "list.txt", *FROM_TINY, "yolov3-tiny", *arguments, environment=environment
        )
        steps, seconds = (float(log[-2][key]) - float(log[1][key]) for key in ("step", "seconds"))
        return 8 * steps / seconds, megabytes

    first, began = ours(), time.time()
    command = [python, ROOT / "benchmarks/peers/pytorch_yolov3.py", "--model", "peer.cfg"]
    command += ["--data", "peer.data", "--pretrained_weights", "tiny.conv.15", "--n_cpu", "2"]
    command += ["--epochs", str(epochs), "--evaluation_interval", "9999", "--seed", "0"]
    subprocess.run(
        command, cwd=home, env=os.environ | (environment or {}), check=True, capture_output=True
    )
    files = [home / f"checkpoints/yolov3_ckpt_{n + 1}.pth" for n in range(epochs)]
    times = [file.stat().st_mtime - began for file in files]
    rate, megabytes = np.mean([first, ours()], axis=0)
    theirs = count / np.median(np.diff(times))
    print(
        f"lookonce {rate:.1f}/s, {megabytes:.0f} MB | peer {theirs:.1f}/s, {rate / theirs:.2f}x",
        flush=True,
    )
    return home, files, times, theirs


def peer():
    home, files, times, rate = race_peer(205, 10)
    print(f"SPEED={rate / REFERENCE_RATE:.2f}")
    how = {"cfg": home / "peer.cfg", "names": home / "classes.txt", "fit": "letterbox"}
    scores = [score(BCCD, file.with_suffix(".weights"), **how).map50 for file in files]
    best = int(np.argmax(scores))
    print(f"The peer's best test AP50 is {scores[best]:.3f}, after {times[best]:.0f} s", flush=True)
    reach("In a fifth of that", BCCD, times[best] / 5 / 60 * SPEED, *FROM_TINY, "yolov3-tiny")


def three_minutes(name):
    reach(f"BCCD, {name}, 3 minutes", BCCD, 3, *FROM_TINY, name)


LADDER = {
    "v1": ("v1", "textbook"),
    "v2's anchors": ("v2-plain", "textbook", "--set", "multi_scale=false"),
    "v2 with passthrough and multi-scale": ("v2", "textbook"),
    "v3, textbook": ("v3", "textbook"),
    "v3, darknet": ("v3", "darknet"),
    "v3, tuned": ("v3", "tuned"),
}
TUNED_HEADS = {"v1, tuned": ("v1", "tuned"), "v2, tuned": ("v2", "tuned")}


def climb(rungs):
    for title, (head, recipe, *more) in rungs.items():
        network = "--backbone", "mobilenetv2", "--model", head
        reach(title, AQUARIUM, 5, *network, "--recipe", recipe, *more)


run_chosen(
    {
        "peer": peer,
        "avx2": lambda: race_peer(
            40, 3, {"ONEDNN_MAX_CPU_ISA": "AVX2", "ATEN_CPU_CAPABILITY": "avx2"}
        ),
        **{f"v{n}": partial(three_minutes, f"yolov{n}-tiny") for n in (3, 2, 1)},
        "tiny": lambda: reach("BCCD, yolov3-tiny, 2 minutes", BCCD, 2, *FROM_TINY, "yolov3-tiny"),
        "builtin": lambda: reach("BCCD, built-in, 3 minutes", BCCD, 3),
        "aquarium": lambda: reach("Aquarium, built-in, 10 minutes", AQUARIUM, 10),
        "ladder": partial(climb, LADDER),
        "heads": partial(climb, TUNED_HEADS),
    }
)
