import struct
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from networks import networks
from support import SMALL, assert_same, seeded_model, toy_spec

import lookonce
from lookonce import ModelError, architectures, layers
from lookonce.darknet.cfg import parse_cfg, read_cfg
from lookonce.darknet.cfg_writer import format_cfg
from lookonce.darknet.weights import read_weights, write_weights
from lookonce.loading import load_model

NET = "[net]\nwidth=64\nheight=32\nchannels=3\n"
V3_CFG = (SMALL / "v3.cfg").read_text()


@given(networks())
def test_cfg_round_trip(spec):
    assert parse_cfg(format_cfg(spec)) == spec


@given(networks(), st.integers(0, 2**40))
def test_weights_round_trip(tmp_path_factory, spec, seen):
    model, path = seeded_model(spec, seen=seen), tmp_path_factory.mktemp("w") / "a.weights"
    write_weights(model, path)
    arrays, read_seen = read_weights(path, spec)
    assert read_seen == seen
    assert path.stat().st_size == 20 + 4 * spec.parameters
    assert all(np.array_equal(arrays[key], array) for key, array in model.arrays.items())


def test_official_cfgs_round_trip_with_their_training_keys(shared):
    for path in [*shared.glob("darknet/*.cfg"), *shared.glob("models/*/*.cfg")]:
        again = parse_cfg(format_cfg(spec := read_cfg(path)))
        assert again == spec
        assert again.notes == spec.notes
        assert [layer.notes for layer in again.layers] == [layer.notes for layer in spec.layers]


@pytest.mark.parametrize("name", sorted(set(architectures.NAMES) - {"yolov1-paper"}))
def test_architecture_equals_its_official_cfg(shared, name):
    assert architectures.build(name) == read_cfg(shared / "darknet" / f"{name}.cfg")


@pytest.mark.parametrize(
    ("name", "floats"),
    {
        "yolov1": 197_328_243,
        "yolov1-paper": 271_703_550,
        "yolov1-tiny": 27_099_950,
        "yolov2": 50_983_561,
        "yolov2-tiny": 11_237_145,
        "yolov3": 62_001_757,
        "yolov3-tiny": 8_858_734,
        "yolov3-spp": 63_052_381,
    }.items(),
)
def test_architecture_has_as_many_floats_as_darknet(name, floats):
    assert architectures.build(name).parameters == floats
    assert architectures.build(name, 3).classes == 3


def test_the_papers_network_has_the_shapes_of_its_figure():
    spec = architectures.build("yolov1-paper")
    kinds = [type(layer) for layer in spec.layers]
    assert (kinds.count(layers.Conv), kinds.count(layers.Connected)) == (24, 2)
    pooled = [spec.shape(n) for n, kind in enumerate(kinds) if kind is layers.MaxPool]
    assert pooled == [(64, 112, 112), (192, 56, 56), (512, 28, 28), (1024, 14, 14)]
    assert spec.shape(kinds.index(layers.Connected) - 1) == (1024, 7, 7)
    assert spec.shape(len(kinds) - 1).values == 7 * 7 * 30


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[sam]\nfrom=-1", r"line 5: \[sam\] is not a supported layer"),
        ("[conv]\nactivation=gelu", "line 6: .*activation=gelu"),
        ("[conv]\nsize=3\nxnor=1", "line 7: .*xnor=1 is not supported"),
        ("[conv]\nstride_x=2", "line 6: .*strides"),
        ("[conv]\nfilters=many", "line 6: .*not a number"),
        ("[conv]\nfilters=1.5", "line 6: .*whole"),
        ("[conv]\n[route]\nlayers=-3", "line 7: .*layers before"),
        ("[conv]\n[shortcut]\nfrom=-1\nweights_type=per_feature", "line 8: .*not supported"),
        ("[conv]\n[region]\ntree=9k.tree", "line 7: .*tree"),
        ("[conv]\nfilters=900000000\nsize=3", "limit"),
        ("[upsample]\nstride=100000", "limit"),
        ("[conv]\nfilters=255\n[yolo]\nanchors=1,2\nclasses=2", "line 6: .*need filters=7"),
    ],
)
def test_cfg_fault_names_its_line(text, message):
    with pytest.raises(ModelError, match=message):
        parse_cfg(NET + text)


def test_limits_on_cfg_and_input_size(tmp_path):
    (tmp_path / "a.cfg").write_text(NET + "#" * 2**20)
    with pytest.raises(ModelError, match="limit"):
        read_cfg(tmp_path / "a.cfg")
    with pytest.raises(ModelError, match="8192"):
        parse_cfg(NET.replace("64", "100000") + "[conv]")


def test_darknets_defaults_and_first_duplicate():
    (layer,) = parse_cfg(NET + "[conv]\nfilters=4\nfilters=8\nsize=5\npad=1\npadding=9").layers
    assert layer == layers.Conv(4, 5, padding=2, activation="logistic")


def test_v2_anchors_are_cells_in_a_cfg_and_pixels_inside():
    spec = parse_cfg(NET + "[conv]\nfilters=6\nstride=16\n[region]\nclasses=1\nanchors=1.5,2")
    assert spec.layers[1].anchors == ((24, 32),)
    assert "anchors=1.5,2\n" in format_cfg(spec)


def test_files_as_windows_saves_them(tmp_path, small):
    messy = V3_CFG.replace("=", " =\t").replace("\n", "  # note\r\n")
    (tmp_path / "a.cfg").write_bytes(messy.encode("utf-8-sig"))
    names = [f"class {n}" for n in range(len(small.names))]
    (tmp_path / "a.names").write_bytes((" \r\n".join(names) + "\r\n\r\n").encode("utf-8-sig"))
    model = load_model(SMALL / "v3.weights", cfg=tmp_path / "a.cfg")
    assert (model.spec, model.names) == (small.model.spec, tuple(names))


def test_training_keys_change_no_detection(tmp_path, small):
    (tmp_path / "a.cfg").write_text(V3_CFG.replace("[net]", "[net]\nbatch=64\nsubdivisions=16"))
    detector = lookonce.load(SMALL / "v3.weights", cfg=tmp_path / "a.cfg", precision="fp32")
    assert_same(detector(SMALL / "v3.png", conf=0.1), small(SMALL / "v3.png", conf=0.1))


@pytest.fixture
def saved(tmp_path):
    model = seeded_model(toy_spec(1, classes=3))
    write_weights(model, tmp_path / "a.weights")
    return model, tmp_path / "a.weights"


def test_another_class_count_is_refused_with_the_one_that_fits(saved):
    model, path = saved
    needs = 20 + 4 * toy_spec(1, 20).parameters
    message = f"{path.stat().st_size:,} bytes, but its cfg needs {needs:,}.*classes=3 "
    with pytest.raises(ModelError, match=message):
        read_weights(path, model.spec.with_classes(20))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda data: b"<!DOCTYPE html><title>Not found</title>", "a web page"),
        (lambda data: b"version https://git-lfs.github.com/spec/v1\n", "LFS pointer"),
        (lambda data: data[: len(data) // 2 + 1], "cut short"),
        (lambda data: data + bytes(4), "another network"),
        (lambda data: b"", "too few"),
        (lambda data: data[:-4] + struct.pack("<f", float("nan")), "impossible"),
    ],
)
def test_a_damaged_file_is_named_for_what_it_is(saved, change, message):
    model, path = saved
    path.write_bytes(change(path.read_bytes()))
    with pytest.raises(ModelError, match=message):
        read_weights(path, model.spec)


def test_the_short_header_and_the_transposed_layout_of_2015(saved):
    model, path = saved
    path.write_bytes(struct.pack("<iiii", 0, 1, 0, 77) + path.read_bytes()[20:])
    arrays, seen = read_weights(path, model.spec)
    assert seen == 77
    assert np.array_equal(arrays["5.weight"], model.arrays["5.weight"])

    matrix = model.arrays["5.weight"]
    body = path.read_bytes()[16 : -matrix.nbytes] + matrix.T.tobytes()
    path.write_bytes(struct.pack("<fffi", 0.001, 0.9, 0.0005, 0) + body)
    assert np.array_equal(read_weights(path, model.spec)[0]["5.weight"], matrix)


def test_the_long_header_with_no_version_that_pytorch_ports_write(saved):
    model, path = saved
    path.write_bytes(struct.pack("<5i", 0, 0, 0, 77, 0) + path.read_bytes()[20:])
    assert np.array_equal(read_weights(path, model.spec)[0]["0.bias"], model.arrays["0.bias"])


def test_part_of_a_file_loads_only_when_asked_for(saved):
    model, path = saved
    first_two = replace(model.spec, layers=model.spec.layers[:2])
    path.write_bytes(path.read_bytes()[: 20 + 4 * first_two.parameters])
    with pytest.raises(ModelError, match="layers 0 to 1 only"):
        read_weights(path, model.spec)
    assert {key[0] for key in read_weights(path, model.spec, partial=True)[0]} == {"0", "1"}
