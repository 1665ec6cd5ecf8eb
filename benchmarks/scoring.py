"""The speed of reading and scoring, and scores on all of VOC2007 test.

usage: [VOC2007=FOLDER] python benchmarks/scoring.py [CASE...]
"""

import contextlib
import io
import json
import os
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
from harness import SHARED, TINY, run_chosen
from PIL import Image

import lookonce
from lookonce.loading import load_model

WORK = Path((_work := tempfile.TemporaryDirectory()).name)


def in_turns(jobs, rounds):
    seconds = [[] for _ in jobs]
    for _ in range(rounds):
        for own, job in zip(seconds, jobs, strict=True):
            began = time.perf_counter()
            job()
            own.append(time.perf_counter() - began)
    return np.median(seconds, axis=1)


def overhead():
    detector, dataset = lookonce.load(TINY), lookonce.read_dataset(SHARED / "data/voc2007-sample")
    paths = [sample.path for sample in dataset]
    jobs = [lambda: lookonce.evaluate(detector, dataset), lambda: list(detector.stream(paths))]
    scoring, detecting = in_turns(jobs, 3)
    print(
        f"Evaluation {scoring:.2f} s, detection alone {detecting:.2f} s: {scoring / detecting:.2f}x"
    )


def write_coco(path, images):
    """7.5 boxes an image, each with an outline of 24 points, as in COCO."""
    random, count = np.random.default_rng(0), images * 15 // 2
    boxes, outline = random.uniform(5, 200, (count, 4)).round(2).tolist(), [[123.45] * 48]
    annotations = [
        {"id": n + 1, "image_id": n % images, "category_id": n * 7 % 79 + 1, "bbox": box}
        | {"area": box[2] * box[3], "iscrowd": 0, "segmentation": outline}
        for n, box in enumerate(boxes)
    ]
    content = {
        "info": {},
        "images": [
            {"id": n, "file_name": f"{n}.jpg", "width": 640, "height": 480} for n in range(images)
        ],
        "categories": [{"id": n + 1, "name": f"c{n}"} for n in range(80)],
        "annotations": annotations,
    }
    path.write_text(json.dumps(content))
    return annotations


def coco():
    from pycocotools.coco import COCO
    from pycocotools.cocoeval import COCOeval

    truth, found, random = WORK / "truth.json", WORK / "found.json", np.random.default_rng(1)
    results = [
        {key: one[key] for key in ("image_id", "category_id")}
        | {
            "bbox": (one["bbox"] * random.uniform(0.8, 1.2, 4)).round(2).tolist(),
            "score": random.random(),
        }
        for one in write_coco(truth, 1000) * 10
    ]
    found.write_text(json.dumps(results))

    def theirs():
        with contextlib.redirect_stdout(io.StringIO()):
            evaluator = COCOeval(labels := COCO(truth), labels.loadRes(str(found)), "bbox")
            evaluator.evaluate(), evaluator.accumulate(), evaluator.summarize()

    ours, peer = in_turns([lambda: lookonce.evaluate(found, truth), theirs], 1)
    print(f"COCO scoring from files: {ours:.2f} s, pycocotools {peer:.2f} s: {peer / ours:.1f}x")


def write_files(folder, images, format):
    folder.mkdir()
    Image.new("RGB", (64, 48)).save(picture := io.BytesIO(), "JPEG")
    corners = "<xmin>5</xmin><ymin>5</ymin><xmax>20</xmax><ymax>30</ymax>"
    for n in range(images):
        count = 7 + n % 2
        (folder / f"{n}.jpg").write_bytes(picture.getvalue())
        if format == "yolo":
            (folder / f"{n}.txt").write_text("3 0.512345 0.512345 0.212345 0.312345\n" * count)
        else:
            objects = f"<object><name>c{n % 80}</name><bndbox>{corners}</bndbox></object>" * count
            (folder / f"{n}.xml").write_text(f"<annotation>{objects}</annotation>")


READ = """
import sys, time, harness
from lookonce import read_dataset
began = time.perf_counter()
dataset = read_dataset(sys.argv[1])
print(time.perf_counter() - began, harness.peak_mb(), len(dataset))
"""


def reading(*formats):
    for format in formats:
        measured = []
        for images in (12_000, 120_000):
            path = WORK / f"{format}{images}{'.json' * (format == 'coco')}"
            write_coco(path, images) if format == "coco" else write_files(path, images, format)
            for file in path.glob("*"):  # So that both sizes are read from memory, not the disk.
                file.read_bytes()
            output = subprocess.check_output([sys.executable, "-c", READ, path])
            measured.append(list(map(float, output.split())))
        (tenth, _, _), (whole, megabytes, count) = measured
        cost = f"{whole:.1f} s, {whole / tenth:.1f}x a tenth, {megabytes:.0f} MB"
        print(f"Reading {count:,.0f} images, {format}: {cost}", flush=True)


def voc_test():
    if "VOC2007" not in os.environ:
        sys.exit("set VOC2007 to the folder that holds VOC2007's test split")
    return lookonce.read_dataset(os.environ["VOC2007"], "test")


def show_map(title, model, dataset, **how):
    report = lookonce.evaluate(detector := lookonce.load(model, **how), dataset, "voc07")
    print(f"{title}, {detector.precision}, {detector.fit}: {100 * report.map:.2f} mAP", flush=True)


def precision():
    dataset = voc_test()
    for name in ("yolo-fastest-voc", "yolo-lite", "yolov3-tiny"):
        folder = SHARED / "models" / name
        model = load_model(next(folder.glob("*.weights")), names=next(folder.glob("*.names"), None))
        show_map(name, model, dataset, precision="fp32", fit=model.fit.replace("rect", "letterbox"))
        show_map(name, model, dataset)


def int8():
    model = lookonce.quantize(load_model(TINY), SHARED / "data/coco-sample/val2017")
    show_map("yolov3-tiny", model, voc_test())


run_chosen(
    {
        "overhead": overhead,
        "coco": coco,
        **{f"read-{format}": partial(reading, format) for format in ("coco", "yolo", "voc")},
        "precision": precision,
        "int8": int8,
    }
)
