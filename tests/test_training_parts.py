"""Augmentation, schedules and starting weights."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from support import seeded_model, toy_cfg, toy_spec

from lookonce import ModelError, architectures, modelfile
from lookonce.architectures import backbones, necks
from lookonce.darknet.weights import write_weights
from lookonce.data.dataset import Dataset, Sample, objects_of
from lookonce.engines.network import Network
from lookonce.model import Model, numbered
from lookonce.recipes import Recipe, recipe_for
from lookonce.training import schedule
from lookonce.training.augment import Picture, augment
from lookonce.training.batches import Batches, Turn
from lookonce.training.machine import Machine
from lookonce.training.planning import settled
from lookonce.training.request import Request
from lookonce.training.start import size_is_open, starting_model
from lookonce.training.suiting import suited
from lookonce.training.tied import TiedCells
from lookonce.training.transfer import transfer

PLAIN = Recipe(jitter=0, zoom=1, mosaic=0, flip=False, hue=0, saturation=1, exposure=1)


def white_box():
    pixels = np.zeros((60, 90, 3), np.uint8)
    pixels[10:40, 10:40] = 255
    return Picture(pixels, np.array([[10.0, 10, 40, 40]]), np.array([3]))


@given(st.integers(0, 10**6), st.sampled_from([0.0, 1.0]))
def test_boxes_follow_their_pixels(seed, mosaic):
    recipe = replace(PLAIN, jitter=0.3, zoom=1.5, flip=True, mosaic=mosaic)
    made = augment(white_box(), white_box, (96, 64), 1.0, recipe, np.random.default_rng(seed))
    white = made.pixels[..., 0] > 160
    for left, top, right, bottom in made.boxes:
        assert white[int(top + 2) : int(bottom - 1), int(left + 2) : int(right - 1)].all()
        white[int(top) : int(bottom) + 1, int(left) : int(right) + 1] = False
    assert mosaic or not len(made.boxes) or not white.any()


def test_flipping_is_a_setting():
    def lefts(recipe):
        made = (
            augment(white_box(), white_box, (90, 60), 1, recipe, np.random.default_rng(n))
            for n in range(20)
        )
        return {picture.boxes[0, 0] for picture in made}

    assert lefts(PLAIN) == {10}
    assert lefts(replace(PLAIN, flip=True)) == {10, 50}


def test_multi_scale_redraws_every_ten_batches():
    spec = architectures.build("yolov3-tiny")
    batches = Batches(None, spec, False, recipe_for("darknet", spec), 0, 8)
    sides = np.array([batches.size(batches.scale(Turn(range(0), n, 0)))[0] for n in range(2000)])
    assert set(sides) == set(range(320, 609, 32))
    assert (sides.reshape(-1, 10) == sides[::10, None]).all()


def boxes_of(sides, class_ids):
    """One image of 1,000 x 1,000 pixels, with squares of these sides."""
    objects = objects_of([[0, 0, side, side] for side in sides], class_ids)
    return Dataset(("a", "b"), [Sample(Path("a.jpg"), None, 0, (1000, 1000), objects)], "yolo")


@pytest.mark.parametrize(
    ("sides", "class_ids", "side"),
    [
        ([75] * 4, [0] * 4, 480),  # 36 pixels at 480.
        ([10] * 4, [0] * 4, 640),
        ([600] * 4, [0] * 4, 320),
        ([600] * 99 + [75], [0] * 99 + [1], 480),  # A rare class has its say,
        ([600] * 99 + [75], [0] * 100, 320),  # and a rare size has none.
    ],
)
def test_the_input_size_follows_the_boxes(sides, class_ids, side):
    model, dataset = seeded_model(toy_spec(3)), boxes_of(sides, class_ids)
    assert suited(model, dataset, Recipe(), True, 0, print).spec.size == (side, side)
    assert suited(model, dataset, Recipe(), False, 0, print).spec.size == model.spec.size


def test_only_our_own_networks_are_resized():
    ours = [Request(), Request("yolov3-tiny", init="a.weights"), Request(backbone="resnet18")]
    theirs = [Request("a.cfg"), Request("a.safetensors"), Request(init="a.weights")]
    assert all(map(size_is_open, ours))
    assert not any(map(size_is_open, [*theirs, Request(size=416), Request(cfg="a.cfg")]))


@pytest.mark.parametrize(
    ("name", "side", "objects", "expected"),
    [
        ("yolov3-tiny", 416, 30, (2, 0.1, 0)),
        ("yolov3-tiny", 512, 750, (2, 0.25, 0.75)),
        ("yolov3", 416, 10**6, (37, 0.5, 0)),  # Layer 37 goes down to stride 16.
    ],
)
def test_automatic_settings(name, side, objects, expected):
    spec = architectures.build(name).resized(side, side)
    pretrained = list(range(len(spec.layers)))
    recipe = settled(Recipe(), Request(), spec, pretrained, 100, objects, Machine("cpu"))
    assert (recipe.freeze, recipe.pretrained_rate, recipe.grow) == expected


def test_the_input_grows():
    spec = architectures.build("yolov3-tiny").resized(640, 640)
    batches = Batches(None, spec, False, Recipe(grow=0.5), 0, 8)
    turns = (Turn(range(0), 1, progress) for progress in (0.1, 0.3, 0.6))
    assert [batches.size(batches.scale(turn))[0] for turn in turns] == [384, 512, 640]


def test_darknets_schedule():
    spec = architectures.build("yolov3")
    recipe = recipe_for("darknet", spec)
    rates = [
        schedule.rate(recipe, spec, n, n / 500_200) for n in (500, 1000, 399_999, 400_001, 450_001)
    ]
    assert rates == pytest.approx([0.5**4, 1, 1, 0.1, 0.01])
    assert (recipe.learning_rate, recipe.jitter, recipe.decay) == (0.001, 0.3, 0.0005)


def test_tied_cells_equal_the_connected_layer_that_they_become():
    model = seeded_model(toy_spec(1))
    network, images = Network(model).eval(), torch.rand(2, 3, 64, 64)
    network.weighted["5"] = TiedCells(model, 5)
    dense = Network(replace(model, arrays=network.arrays())).eval()
    torch.testing.assert_close(network(images), dense(images))


def test_heads_keep_their_box_rows_and_shared_classes():
    source = seeded_model(toy_spec(3, 3), 1, names=("cat", "tv", "dog"))
    target = seeded_model(toy_spec(3, 2), 2, names=("yeti", "tvmonitor"))
    model, kept = transfer(source, target)
    old, new = source.arrays["5.bias"].reshape(2, 8), model.arrays["5.bias"].reshape(2, 7)
    assert np.array_equal(new[:, [0, 1, 2, 3, 4, 6]], old[:, [0, 1, 2, 3, 4, 6]])
    assert np.array_equal(new[:, 5], target.arrays["5.bias"].reshape(2, 7)[:, 5])
    assert kept == [0, 1, 2, 3, 4, 5, 10, 11]


@pytest.mark.parametrize("name", ["yolov1-tiny", "yolov2-tiny"])
def test_the_tiny_networks_share_their_leading_layers(name):
    source, target = (seeded_model(architectures.build(one, 1)) for one in ("yolov3-tiny", name))
    assert transfer(source, target)[1] == [0, 2, 4, 6, 8, 10, 12]


def test_init_takes_a_partial_file_and_reports_what_it_kept(tmp_path):
    part = seeded_model(replace(toy_spec(3), layers=toy_spec(3).layers[:3]))
    write_weights(part, tmp_path / "toy.conv.3")
    said, request = [], Request(str(toy_cfg(tmp_path, 3)), init=str(tmp_path / "toy.conv.3"))
    model, kept = starting_model(request, ("a",), said.append)
    assert kept == [0, 1, 2]
    assert "kept 3 of 8 layers with weights (0-2)" in said[0]
    assert np.array_equal(model.arrays["2.weight"], part.arrays["2.weight"])

    modelfile.save_model(
        seeded_model(architectures.build("yolov2-tiny")), tmp_path / "a.safetensors"
    )
    with pytest.raises(ModelError, match="nothing can be kept"):
        starting_model(replace(request, init=str(tmp_path / "a.safetensors")), ("a",), print)


@pytest.mark.parametrize("head", necks.HEADS)
@pytest.mark.parametrize(
    ("name", "parameters"), [("resnet18", 11_176_512), ("mobilenetv2", 2_223_872)]
)
def test_backbones_have_the_published_size_and_take_any_head(name, parameters, head):
    backbones.BACKBONES[name].describe(net := backbones._Body())
    body = net.spec(224)
    assert (
        sum(np.prod(s) for _, key, s in body.tensors() if key not in ("mean", "variance"))
        == parameters
    )
    assert necks.attach(body, head, 4).version == int(head[1])


@pytest.mark.parametrize("name", backbones.BACKBONES)
def test_a_downloaded_backbone_recognises_a_photo(name):
    import cv2
    from safetensors.numpy import load_file

    from lookonce.images import read_image
    from lookonce.zoo import ASSETS

    try:
        stored = load_file(backbones._download(backbones.BACKBONES[name].repository))
    except ModelError as error:
        pytest.skip(f"needs a download: {error}")
    body = backbones.from_timm(name, stored)
    pixels = (
        torch.tensor(cv2.resize(read_image(ASSETS / "demo.jpg")[:, 375:], (288, 224))).permute(
            2, 0, 1
        )
        / 255
    )
    (features,) = Network(Model(body.spec, body.arrays, numbered(body.spec.classes))).eval()(
        pixels[None]
    )
    key = "fc" if name == "resnet18" else "classifier"
    logits = (
        stored[f"{key}.weight"] @ features.mean((0, 2, 3)).detach().numpy() + stored[f"{key}.bias"]
    )
    assert logits.argmax() in range(281, 286)  # ImageNet's domestic cats.
