import numpy as np
from PIL import Image
from support import cli

import lookonce
from lookonce import boxes
from lookonce.loading import BUILTIN
from lookonce.zoo import ASSETS

# Where the astronaut and the cat are in the photo, read off by eye (model-labelled).
TRUTHS = {"person": [18, 14, 345, 480], "cat": [375, 0, 885, 480]}


def test_the_builtin_model_finds_what_the_demo_photo_shows():
    found = lookonce.load()(ASSETS / "demo.jpg")
    assert sorted(found.labels) == ["cat", "person"]
    assert (boxes.iou(found.xyxy, np.array([TRUTHS[label] for label in found.labels])) > 0.7).all()
    assert BUILTIN.stat().st_size <= 8_000_000


def test_demo_saves_a_picture_and_says_where(tmp_path):
    assert f"Saved {tmp_path / 'demo.jpg'}" in cli("demo", "--out", tmp_path).stdout
    drawn, plain = (np.array(Image.open(f / "demo.jpg"), int) for f in (tmp_path, ASSETS))
    assert (np.abs(drawn - plain) > 60).mean() > 0.002


def test_training_starts_from_it_by_default(shapes, tmp_path):
    said = cli("train", shapes, "--size", 64, "--epochs", 1, "--out", tmp_path).stderr
    assert "Starting from the built-in model: kept 64 of 64 layers" in said
