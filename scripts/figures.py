"""Remake the pictures in docs/images. The demo photo's labels are the built-in model's own."""

import shutil
import tempfile
from pathlib import Path

from PIL import Image

import lookonce
from lookonce.darknet.names import format_names
from lookonce.outputs import yolo_lines
from lookonce.zoo import ASSETS

IMAGES = Path(__file__).resolve().parents[1] / "docs" / "images"
PAGES = {
    "v1": ("yolov1-tiny", ("grid.jpg", "vector.png", "loss.jpg")),
    "v3": ("builtin", ("roles.jpg", "matching.jpg", "classes.jpg", "filtering.jpg")),
}

with tempfile.TemporaryDirectory() as folder:
    data, detector = Path(folder), lookonce.load()
    (result,) = detector.stream(shutil.copy(ASSETS / "demo.jpg", data))
    result.draw().save(IMAGES / "demo.jpg", quality=85)
    (data / "demo.txt").write_text(yolo_lines(result))
    (data / "classes.txt").write_text(format_names(detector.names))
    dataset = lookonce.read_dataset(data)
    for version, (model, files) in PAGES.items():
        page = lookonce.explain("demo.jpg", dataset, model, out=data / version, recipe="textbook")
        for file in files:
            figure = Image.open(page.with_name(file).with_suffix(".png")).convert("RGB")
            figure.thumbnail((1200, 520))
            figure.save(IMAGES / f"{version}-{file}", quality=85)
