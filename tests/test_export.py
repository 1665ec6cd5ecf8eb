import json
import os
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import onnx
import onnxruntime
import pytest
from support import EVERYTHING, SMALL, assert_same, cli, photo, seeded_model, toy_cfg, toy_spec

import lookonce
from lookonce import ModelError, architectures
from lookonce.images import read_image
from lookonce.loading import load_model


def blob(*images):
    return np.stack(images).transpose(0, 3, 1, 2) / np.float32(255)


def in_onnxruntime(path, images):
    return onnxruntime.InferenceSession(path).run(["boxes", "scores"], {"images": images})


def in_opencv(path, images):
    net = cv2.dnn.readNetFromONNX(str(path))
    net.setInput(np.ascontiguousarray(images))
    return net.forward(["boxes", "scores"])


@pytest.mark.parametrize("runtime", [in_onnxruntime, in_opencv])
@pytest.mark.parametrize("name", ["v1", "v2", "v3", "v4"])
def test_onnx_matches_darknet_at_any_batch_size(tmp_path, name, runtime):
    cli("export", SMALL / f"{name}.weights", tmp_path / "a.onnx")
    onnx.checker.check_model(tmp_path / "a.onnx", full_check=True)
    image, darknet = read_image(SMALL / f"{name}.png"), np.load(SMALL / f"{name}.npz")
    for batch in ([image], [image[::-1], image * 0, image]):
        boxes, scores = runtime(tmp_path / "a.onnx", blob(*batch))
        gaps = np.abs(darknet["boxes"][:, None] - boxes[-1]).max(axis=-1)
        assert gaps.min(axis=1).max() < 0.25
        assert (
            np.abs(scores[-1, gaps.argmin(axis=1)].clip(0) - darknet["scores"].clip(0)).max() < 1e-4
        )


def test_onnx_metadata_shape_and_suppression(tmp_path, small):
    model = replace(load_model(small.model, size=(64, 160)), fit="rect")
    lookonce.export(model, tmp_path / "a.onnx", nms=True, conf=0.1)
    session = onnxruntime.InferenceSession(tmp_path / "a.onnx")
    metadata = session.get_modelmeta().custom_metadata_map
    assert (json.loads(metadata["names"]), metadata["fit"]) == (list(model.names), "letterbox")
    assert session.get_inputs()[0].shape == ["N", 3, 160, 64]

    images = [photo(64, 160, seed) for seed in range(2)]
    (rows,) = session.run(["detections"], {"images": blob(*images)})
    own = rows[rows[:, 0] == 1]
    found = lookonce.Detections(
        own[:, 1:5].clip(0, (64, 160) * 2), own[:, 5], own[:, 6], model.names
    )
    assert_same(found, lookonce.load(model, precision="fp32")(images[1], conf=0.1), 0.01, 1e-4)


@pytest.mark.parametrize("suffix", [".weights", ".safetensors"])
@pytest.mark.parametrize("version", [1, 2, 3])
def test_exports_load_again_with_their_names_and_fit(tmp_path, version, suffix):
    model = seeded_model(
        toy_spec(version), names=("猫", "b c"), fit="letterbox" if version == 1 else "rect"
    )
    path, *_ = lookonce.export(model, tmp_path / f"a{suffix}")
    again = lookonce.load(path, precision="fp32")
    assert (again.names, again.fit) == (model.names, model.fit)
    assert_same(
        again(photo(), **EVERYTHING), lookonce.load(model, precision="fp32")(photo(), **EVERYTHING)
    )


def test_export_overwrites_nothing_unasked(tmp_path, small):
    (tmp_path / "a.cfg").write_text("mine")
    with pytest.raises(ModelError, match=r"a\.cfg exists"):
        lookonce.export(small, tmp_path / "a.weights")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]
    assert (
        "the suffix picks"
        in cli("export", SMALL / "v3.weights", tmp_path / "a.pt", status=1).stderr
    )


OPENCV_4 = """
import sys, cv2, numpy as np
net = cv2.dnn.readNetFromDarknet(sys.argv[1] + "/a.cfg", sys.argv[1] + "/a.weights")
net.setInput(np.load(sys.argv[1] + "/in.npy"))
np.save(sys.argv[1] + "/out.npy", np.concatenate(net.forward(net.getUnconnectedOutLayersNames())))
"""


@pytest.mark.parametrize("name", ["yolov2-tiny", "yolov2", "yolov3-tiny", "yolov3-spp"])
def test_darknet_files_give_the_same_boxes_in_opencv_4(tmp_path, name):
    if not (opencv4 := Path(sys.prefix) / "opencv4").is_dir():
        pytest.skip("needs the OpenCV 4 that scripts/check installs")
    model, image = seeded_model(architectures.build(name, 2).resized(160, 96)), photo(160, 96)
    for index in model.spec.heads:  # Some scores must pass OpenCV's own threshold.
        model.arrays[f"{index - 1}.bias"][4::7] = model.arrays[f"{index - 1}.bias"][5::7] = 2
    lookonce.export(model, tmp_path / "a.weights")
    np.save(tmp_path / "in.npy", np.ascontiguousarray(blob(image)))
    subprocess.run(
        [sys.executable, "-c", OPENCV_4, tmp_path],
        check=True,
        env=os.environ | {"PYTHONPATH": str(opencv4)},
    )
    rows = np.load(tmp_path / "out.npy")
    boxes = np.hstack([rows[:, :2] - rows[:, 2:4] / 2, rows[:, :2] + rows[:, 2:4] / 2]).clip(0, 1)
    found = lookonce.load(model, precision="fp32")(image, **EVERYTHING)
    assert len(found) == 2 * len(rows)
    # OpenCV zeroes the scores that its own threshold and suppression remove.
    row, class_id = np.nonzero(rows[:, 5:])
    assert len(row) > 3
    for box, own, score in zip(
        boxes[row] * (160, 96, 160, 96), class_id, rows[row, 5 + class_id], strict=True
    ):
        near = (np.abs(found.xyxy - box).max(axis=1) < 0.25) & (found.class_ids == own)
        assert (np.abs(found.scores[near] - score) < 1e-3).any()


def test_int8_is_saved_with_the_model_and_its_cost_is_measured(shapes, tmp_path):
    lookonce.train(shapes, toy_cfg(tmp_path, 3), init="random", epochs=60, out=tmp_path / "run")
    arguments = tmp_path / "run/model.safetensors", tmp_path / "int8.safetensors"
    assert (
        "mAP50: fp32 " in cli("quantize", *arguments, "--images", shapes, "--split", "train").stdout
    )
    int8, full = lookonce.load(arguments[1]), lookonce.load(arguments[1], precision="fp32")
    assert int8.precision == "int8"
    reports = [lookonce.evaluate(detector, shapes) for detector in (int8, full)]
    assert reports[0].map50 == pytest.approx(reports[1].map50, abs=0.05)
    assert reports[0].map50 > 0.7
    assert reports[0].results.scores[0] != reports[1].results.scores[0]

    unlabelled = str(shapes.parent / "val/images/*.png")
    assert "no labels" in cli("quantize", *arguments, "--images", unlabelled, "--overwrite").stderr
