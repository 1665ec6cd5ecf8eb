"""Both engines against Darknet's own outputs, and against each other."""

import json
import runpy

import numpy as np
import onnxruntime
import pytest
import torch
from hypothesis import given, settings
from networks import networks
from support import SMALL, seeded_model
from torch.nn import functional as F

from lookonce import layers
from lookonce.engines import network
from lookonce.engines.kernels import InPlaceRelu6, StridedDepthwise
from lookonce.engines.openvino import OpenVinoEngine
from lookonce.engines.pytorch import TorchEngine
from lookonce.exporting.onnx import to_onnx
from lookonce.images import read_image
from lookonce.loading import load_model
from lookonce.model import Model, numbered
from lookonce.spec import Spec
from lookonce.versions import version_of
from lookonce.versions.grid import grid_of

ENGINES = {
    "openvino": lambda model: OpenVinoEngine(model, "fp32"),
    "torch": lambda model: TorchEngine(model, "fp32", "cpu"),
}
FULL = ["yolov1-tiny", "yolov1", "yolov2-tiny-voc", "yolov2", "yolov3-spp", "yolov3-tiny"]
FULL += ["yolov3", "yolov4-tiny", "yolov4", "yolov7-tiny"]
WITH_PYRAMID_POOLS = ["yolov3-spp", "yolov4", "yolov7-tiny"]


def pool_of_avx_builds(layer, x, sound=network._max_pool):
    """The Darknet build that made the references has a fault in `forward_maxpool_layer_avx`:
    at stride 1, the first eight columns lose the left half of their window. Its GPU and plain
    builds do not, so lookonce does not either, and the fault is added here to compare."""
    pooled, half = sound(layer, x), layer.pads[0]
    if layer.stride == 1 and half and x.shape[3] > 7 + layer.size:
        pooled[..., :8] = F.max_pool2d(x[..., : 8 + half], (layer.size, half + 1), 1, (half, 0))
    return pooled


def predictions(model, engine, pixels):
    spec = model.spec.resized(*pixels.shape[1::-1])
    (heads,) = ENGINES[engine](model).run([pixels], [-np.inf] * len(spec.heads), False)
    decoded = [
        version_of(head).decode(head, rows, grid_of(spec, index).priors(places))
        for (index, head), (rows, places) in zip(spec.heads.items(), heads, strict=True)
    ]
    return np.concatenate([d.boxes for d in decoded]), np.concatenate([d.scores for d in decoded])


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("name", ["v1", "v2", "v3", "v4"])
def test_small_networks_match_darknet(name, engine):
    model, darknet = load_model(SMALL / f"{name}.weights"), np.load(SMALL / f"{name}.npz")
    boxes, scores = predictions(model, engine, read_image(SMALL / f"{name}.png"))
    assert boxes.shape == darknet["boxes"].shape
    gaps = np.abs(darknet["boxes"][:, None] - boxes).max(axis=-1)
    assert gaps.min(axis=1).max() < 0.25
    # Darknet reports a negative v1 score as 0.
    assert np.abs(scores[gaps.argmin(axis=1)].clip(0) - darknet["scores"].clip(0)).max() < 1e-4


@pytest.mark.parametrize("name", FULL)
def test_full_networks_match_darknet(shared, tmp_path, monkeypatch, name):
    seeded = runpy.run_path(shared / "reference" / "seeded_weights.py")
    case = json.loads((shared / "reference" / "forward" / f"{name}.json").read_text())
    seeded["write_weights"](case, weights := tmp_path / "seeded.weights")
    size = case["width"], case["height"]
    model = load_model(weights, cfg=shared / "darknet" / case["cfg"], size=size)
    weights.unlink()
    image = seeded["image"](case)
    found = [predictions(model, engine, image) for engine in ENGINES]
    if name in WITH_PYRAMID_POOLS:
        (boxes, scores), (torch_boxes, torch_scores) = found
        assert np.abs(boxes - torch_boxes).max() < 0.25
        assert np.abs(scores - torch_scores).max() < 1e-3
        monkeypatch.setattr(network, "_max_pool", pool_of_avx_builds)
        found = [predictions(model, "torch", image)]
    for boxes, scores in found:
        assert len(boxes) == case["predictions"]
        for pair in case["top"]:
            near = np.abs(boxes - pair["box"]).max(axis=1) < 0.25
            assert (np.abs(scores[near, pair["class_id"]] - pair["score"]) < 1e-3).any()


@settings(max_examples=30)
@given(networks())
def test_three_runtimes_agree_on_any_network(spec):
    model = seeded_model(spec)
    pixels = np.random.default_rng(0).integers(0, 256, (*spec.size[::-1], spec.channels), np.uint8)
    session = onnxruntime.InferenceSession(to_onnx(model).SerializeToString())
    exported = session.run(None, {"images": pixels.transpose(2, 0, 1)[None] / np.float32(255)})
    for engine in ENGINES:
        boxes, scores = predictions(model, engine, pixels)
        np.testing.assert_allclose(boxes, exported[0][0], atol=0.02, rtol=1e-3)
        np.testing.assert_allclose(scores, exported[1][0], atol=1e-4, rtol=1e-3)


@pytest.mark.parametrize("name", ["v2", "v3", "v4"])
@pytest.mark.parametrize("size", [(32, 160), (192, 64)])
def test_one_compiled_network_serves_other_shapes(name, size):
    model = load_model(SMALL / f"{name}.weights")
    pixels = np.random.default_rng(0).integers(0, 256, (size[1], size[0], 3), np.uint8)
    for ours, theirs in zip(*(predictions(model, e, pixels) for e in ENGINES), strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-4, rtol=1e-3)


@pytest.mark.parametrize("size", [(4, 6), (5, 3)])
def test_winograd_convolutions_equal_plain_ones(monkeypatch, size):
    head = layers.V3Head(1, ((4, 4),), (0,))
    model = seeded_model(Spec(*size, (layers.Conv(256), layers.Conv(6, 3, 1, 1), head)))
    pixels = np.random.default_rng(0).integers(0, 256, (size[1], size[0], 3), np.uint8)
    monkeypatch.setattr("lookonce.engines.openvino.graph_form", lambda precision: "winograd")
    for ours, theirs in zip(*(predictions(model, e, pixels) for e in ENGINES), strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-4, rtol=1e-4)


def run_layer(layer, values):
    """One layer on an array that a first convolution writes through its bias."""
    channels, height, width = values.shape
    source = layers.Local(channels)
    spec = Spec(width, height, (source, layer), 1)
    arrays = {"0.bias": values, "0.weight": np.zeros((height * width, channels, 1, 1, 1), "f")}
    engine = OpenVinoEngine(Model(spec, arrays, numbered(spec.classes)), "fp32")
    with engine.outputs(np.zeros((height, width, 1), np.uint8)) as (output,):
        return output[0].copy()


def test_reorg_is_darknets_permutation_and_reorg3d_is_space_to_depth():
    values = np.arange(16, dtype="f").reshape(4, 2, 2)
    darknet = [0, 2, 8, 10, 1, 3, 9, 11, 4, 6, 12, 14, 5, 7, 13, 15]
    assert run_layer(layers.Reorg(2), values).ravel().tolist() == darknet
    by_position = [0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15]
    assert run_layer(layers.Reorg(2, True), values).ravel().tolist() == by_position


def test_max_pool_pads_right_and_bottom_with_minus_infinity():
    values = -np.array([[[1, 2], [3, 4]]], "f")
    assert np.array_equal(run_layer(layers.MaxPool(2, 1, 1), values), values)


def test_crop_takes_the_centre_and_adjusts():
    values = np.arange(12, dtype="f").reshape(1, 3, 4)
    assert run_layer(layers.Crop(2, 1), values).tolist() == [[[9, 11]]]


@pytest.mark.parametrize("size", [(8, 8), (7, 10)])
def test_fast_kernels_have_pytorchs_gradients(size):
    torch.manual_seed(0)
    x, weight = torch.randn(2, 4, *size, requires_grad=True), torch.randn(4, 1, 3, 3) * 2
    weight.requires_grad_()
    ours = InPlaceRelu6.apply(StridedDepthwise.apply(x, weight, 2))
    theirs = F.relu6(F.conv2d(x, weight, None, 2, 1, groups=4))
    gradients = [torch.autograd.grad(y.square().sum(), (x, weight)) for y in (ours, theirs)]
    torch.testing.assert_close(*gradients)
