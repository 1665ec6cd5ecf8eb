import os
import pickle
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import count, islice

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from support import EVERYTHING, SMALL, assert_same, photo, python, seeded_model, toy_spec

import lookonce
from lookonce import Detector, ImageError, ModelError, SettingError, tiling
from lookonce.engines import cache
from lookonce.engines.pytorch import TorchEngine
from lookonce.layers import Conv, MaxPool, V3Head
from lookonce.spec import Spec

IMAGE = SMALL / "v3.png"


def brightness_model(size=(64, 64), fit="stretch"):
    """Reports a 16-pixel box in the middle of each cell that holds something white."""
    spec = Spec(*size, (MaxPool(16, 16, 0), Conv(6), V3Head(1, ((16, 16),), (0,))))
    model = seeded_model(spec, fit=fit, names=("spot",))
    model.arrays["1.weight"][:] = 0
    model.arrays["1.weight"][4] = 20
    model.arrays["1.bias"][:] = 0, 0, 0, 0, -50, 9
    return model


@pytest.mark.parametrize(
    ("fit", "size", "box"),
    [
        ("stretch", (64, 64), [128, 32, 192, 64]),
        ("letterbox", (64, 64), [128, 0, 192, 64]),
        ("rect", (64, 64), [128, 0, 192, 64]),
        ("stretch", (32, 128), [128, 32, 256, 48]),
    ],
)
def test_boxes_are_in_the_images_own_pixels(fit, size, box):
    image = np.zeros((128, 256, 3), np.uint8)
    image[34:46, 140:180] = 255
    found = lookonce.load(brightness_model(size, fit))(image)
    np.testing.assert_allclose(found.xyxy, [box], atol=0.01)
    assert found.labels == ["spot"]


def test_every_kind_of_input_gives_the_same_result(small):
    expected, pixels = small(IMAGE, conf=0.1), np.array(Image.open(IMAGE))
    for image in (str(IMAGE), IMAGE.read_bytes(), Image.open(IMAGE), pixels):
        assert_same(small(image, conf=0.1), expected)
    assert_same(small(pixels[..., ::-1], conf=0.1, bgr=True), expected)
    (result,) = small.stream([pixels[..., ::-1]], conf=0.1, bgr=True)
    assert_same(result.detections, expected)
    assert np.array_equal(result.image, pixels)
    for found in small([IMAGE, pixels], conf=0.1):
        assert_same(found, expected)


def test_options(small):
    every, darknet = small(IMAGE, **EVERYTHING), np.load(SMALL / "v3.npz")["scores"]
    assert len(every) == darknet.size
    assert (np.diff(every.scores) <= 0).all()
    assert (every.xyxy >= 0).all()
    assert (every.xyxy <= small.size * 2).all()
    assert len(small(IMAGE, **EVERYTHING | {"conf": 0.2})) == (darknet > 0.2).sum()
    assert_same(small(IMAGE, **EVERYTHING | {"max_detections": 5}), every[:5])
    assert_same(small(IMAGE, **EVERYTHING, classes=[1]), every[every.class_ids == 1])
    assert len(small(IMAGE, **EVERYTHING, one_label=True)) == len(darknet)


@pytest.mark.parametrize(
    "options",
    [
        {"conf": 25},
        {"iou": -1},
        {"max_detections": 0},
        {"classes": "cat"},
        {"classes": [99]},
        {"classes": -1},
        {"tile": 2},
        {"best_per_cell": True},
    ],
)
def test_bad_options(small, options):
    with pytest.raises(SettingError):
        small(IMAGE, **options)


def test_v1_keeps_each_cells_most_confident_box_on_request():
    model = seeded_model(toy_spec(1, classes=1))
    model.arrays["5.weight"][:] = 0
    model.arrays["5.bias"][:] = np.r_[np.ones(16), np.tile([0.5, 0.8], 16), np.full(128, 0.3)]
    detector = lookonce.load(model, precision="fp32")
    assert len(detector(photo(), iou=1)) == 32
    assert detector(photo(), iou=1, best_per_cell=True).scores == pytest.approx([0.8] * 16)
    with pytest.raises(SettingError, match="rect"):
        lookonce.load(model, fit="rect")
    with pytest.raises(ModelError, match="one input size"):
        lookonce.load(model, size=128)


def test_a_grey_network_takes_colour_images():
    detector = lookonce.load(seeded_model(replace(toy_spec(3), channels=1)), precision="fp32")
    grey = Image.fromarray(photo(64, 64)).convert("L")
    assert_same(detector(photo(64, 64), **EVERYTHING), detector(grey, **EVERYTHING), 0.05, 1e-3)


def test_stream_keeps_order_and_goes_on_past_a_bad_file(small, tmp_path):
    for number in range(12):
        Image.fromarray(photo(90 + number, seed=number)).save(tmp_path / f"{number:02}.png")
    (tmp_path / "05.png").write_text("no image")
    errors = []
    results = list(small.stream(tmp_path, conf=0.1, on_error=errors.append))
    assert [result.width for result in results] == [90 + n for n in range(12) if n != 5]
    assert ["05.png" in str(error) for error in errors] == [True]
    assert_same(results[-1].detections, small(tmp_path / "11.png", conf=0.1))
    assert len(list(small.stream(str(tmp_path / "1*.png")))) == 2
    with pytest.raises(ImageError, match=r"05\.png"):
        list(small.stream(tmp_path))


def test_stream_reads_lazily_and_copes_with_a_reused_buffer(small):
    buffer, taken = photo(), []

    def frames():
        for number in count():
            taken.append(number)
            buffer[:] = photo(seed=number)
            yield buffer

    for number, result in enumerate(islice(small.stream(frames(), conf=0.1), 10)):
        assert_same(result.detections, small(photo(seed=number), conf=0.1))
    assert len(taken) < 40


def test_threads_and_pickling(small):
    images = [photo(seed=seed) for seed in range(16)]
    expected = [small(image, conf=0.1) for image in images]
    with ThreadPoolExecutor(4) as pool:
        for found, own in zip(
            pool.map(lambda x: small(x, conf=0.1), images), expected, strict=True
        ):
            assert_same(found, own)
    assert_same(pickle.loads(pickle.dumps(small))(images[0], conf=0.1), expected[0])


@pytest.mark.parametrize("device", ["cpu", "cuda", "mps"])
def test_the_pytorch_engine_gives_the_same_results_in_batches(small, device):
    if not {"cpu": True, "cuda": torch.cuda.is_available(), "mps": torch.mps.is_available()}[
        device
    ]:
        pytest.skip(f"needs a {device} device")
    model = replace(small.model, fit="rect")
    ours, theirs = (
        Detector(model, engine=TorchEngine(model, "fp32", device)),
        Detector(model, "fp32", "cpu"),
    )
    images = [photo(*[(96, 30), (64, 96)][seed % 3 > 0], seed) for seed in range(150)]
    for found, expected in zip(ours(images, conf=0.1), theirs(images, conf=0.1), strict=True):
        assert_same(found, expected, 0.05, 1e-4)


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_a_used_detector_goes_to_worker_processes(method):
    code = f"""
import lookonce, multiprocessing
detector, image = lookonce.load({str(SMALL / "v3.weights")!r}), {str(IMAGE)!r}
count = len(detector(image))
detector([image] * 4)
with multiprocessing.get_context({method!r}).Pool(2) as pool:
    one, many = pool.map_async(detector, [image, [image] * 4]).get(30)
print(count == len(one) == len(many[3]))
"""
    assert python(code) == "True\n"


def test_the_default_works_with_wide_instructions_switched_off():
    code = f"import lookonce; d = lookonce.load({str(SMALL / 'v3.weights')!r});"
    code += f"print(d.precision, len(d({str(IMAGE)!r}, conf=0.1)) > 0)"
    assert python(code, env=os.environ | {"ONEDNN_MAX_CPU_ISA": "AVX2"}) == "fp32 True\n"


def test_a_missing_device_is_refused(small):
    for device in ("cuda:63", "tpu"):
        with pytest.raises(SettingError, match=device):
            lookonce.load(small.model, device=device)


def test_the_compiled_cache_is_used_bounded_and_mended(tmp_path, monkeypatch):
    monkeypatch.setenv("LOOKONCE_CACHE", str(tmp_path))

    def detect(seed=0):
        detector = lookonce.load(seeded_model(toy_spec(3), seed), precision="fp32")
        found = detector(photo(), **EVERYTHING)
        for thread in threading.enumerate():
            if thread.name == "lookonce-cache":
                thread.join()
        return found

    first = detect()
    (blob,) = tmp_path.glob("compiled/*")
    with monkeypatch.context() as patch:
        patch.setattr("lookonce.engines.cpu_graph.cpu_graph", None)
        assert_same(detect(), first)
    blob.write_bytes(blob.read_bytes()[:100])
    assert_same(detect(), first)

    monkeypatch.setattr(cache, "MAX_BYTES", 2.5 * blob.stat().st_size)
    others = [detect(seed) for seed in (1, 2, 3)]
    assert len(list(tmp_path.glob("compiled/*"))) == 2
    assert not np.allclose(others[0].scores, first.scores)


def test_detection_needs_no_pytorch_and_opens_no_connection(tmp_path):
    code = f"""
import sys
events = []
sys.addaudithook(lambda name, _: name.startswith(("socket.", "urllib.")) and events.append(name))
import lookonce
print("openvino" in sys.modules or "numpy" in sys.modules)
found = lookonce.load({str(SMALL / "v3.weights")!r})({str(IMAGE)!r}, conf=0.1)
print(len(found) > 0, "torch" in sys.modules, events)
"""
    environment = {k: v for k, v in os.environ.items() if "TELEMETRY" not in k and k != "CI"}
    environment |= {"HOME": str(tmp_path), "LOOKONCE_CACHE": str(tmp_path / "cache")}
    assert python(code, env=environment).split("\n")[:2] == ["False", "True False []"]
    assert os.listdir(tmp_path) == ["cache"]  # noqa: PTH208


def test_detections_index_draw_and_become_records():
    found = lookonce.Detections([[10, 20, 50, 60], [0, 0, 5, 5]], [0.9, 0.3], [1, 0], ("a", "b"))
    assert found[found.scores > 0.5].records() == [
        {"label": "b", "class_id": 1, "score": 0.9, "box": [10, 20, 50, 60]}
    ]
    drawn = np.array(found[:1].draw(np.zeros((100, 100, 3), np.uint8)))
    assert drawn[59, 30].any()
    assert not drawn[40, 30].any()


def test_a_result_shows_in_a_notebook(small):
    (result,) = small.stream(IMAGE)
    assert result._repr_jpeg_().startswith(b"\xff\xd8")


def test_tiles_find_what_the_whole_image_is_too_coarse_for():
    image = np.zeros((400, 640, 3), np.uint8)
    spots = [(8, 8), (300, 200), (631, 391)]
    for x, y in spots:
        image[y - 1 : y + 1, x - 1 : x + 1] = 255
    detector = lookonce.load(brightness_model())
    assert len(detector(image)) == 0
    found = detector(image, tile=64)
    centres = (found.xyxy[:, :2] + found.xyxy[:, 2:]) / 2
    gaps = np.abs(centres[:, None] - spots).max(axis=-1)
    assert (gaps.min(axis=0) <= 10).all()
    assert (gaps.min(axis=1) <= 10).all()


def test_pieces_at_a_seam_give_way_to_the_whole_object():
    def pairs(*boxes):
        return np.array(boxes, float), np.full(len(boxes), 0.9), np.zeros(len(boxes), int)

    whole, small_one = [90, 10, 130, 50], [105, 20, 115, 30]
    parts = [
        ((0, 0, 100, 100), pairs([90, 10, 100, 50])),
        ((75, 0, 175, 100), pairs(whole, small_one)),
    ]
    assert tiling.merge(parts, (175, 100), 0.45)[0].tolist() == [whole, small_one]


@given(st.integers(1, 900), st.integers(1, 900), st.integers(32, 500))
def test_tiles_cover_the_image(width, height, tile):
    *tiles, whole = tiling.windows((width, height), tile)
    covered = np.zeros((height, width), bool)
    for left, top, right, bottom in tiles or [whole]:
        assert max(right - left, bottom - top) <= tile
        covered[top:bottom, left:right] = True
    assert covered.all()
