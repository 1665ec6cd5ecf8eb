"""Published weights, our own model file, and the real models."""

import hashlib
import threading
from dataclasses import replace
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest
from safetensors.numpy import save_file
from support import REFERENCE, SMALL, assert_same, cli, seeded_model, toy_spec

import lookonce
from lookonce import ModelError, modelfile, zoo
from lookonce.darknet.cfg_writer import format_cfg
from lookonce.darknet.weights import write_weights
from lookonce.loading import load_model


@pytest.fixture
def published(tmp_path, monkeypatch):
    """Seeded weights that pass for yolov3-tiny's, on a loopback server."""
    (site := tmp_path / "site").mkdir()
    real, file = zoo.PUBLISHED["yolov3-tiny"], site / "yolov3-tiny.weights"
    write_weights(seeded_model(real.spec), file)
    server = ThreadingHTTPServer(
        ("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=site)
    )
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    digest, address = (
        hashlib.sha256(file.read_bytes()).hexdigest(),
        f"http://127.0.0.1:{server.server_port}",
    )
    monkeypatch.setitem(zoo.PUBLISHED, real.name, replace(real, sha256=digest, sites=(address,)))
    monkeypatch.setenv("LOOKONCE_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    yield file, server
    server.shutdown()
    server.server_close()


def test_a_name_is_downloaded_once(published):
    assert load_model("yolov3-tiny").names[16] == "dog"
    published[0].unlink()
    assert load_model("yolov3-tiny").fit == "rect"


@pytest.mark.parametrize("fault", ["page", "absent", "offline"])
def test_a_failed_download_leaves_nothing_and_says_what_to_do(published, tmp_path, fault):
    file, server = published
    file.write_text("<html>") if fault == "page" else file.unlink()
    if fault == "offline":
        server.shutdown()
        server.server_close()
    with pytest.raises(ModelError, match=r"Get yolov3-tiny.weights .* save it as .*cache"):
        load_model("yolov3-tiny")
    assert not list(tmp_path.glob("cache/weights/*"))


def test_a_known_hash_brings_its_mask_even_with_the_official_cfg(published, tmp_path):
    file = published[0].rename(tmp_path / "renamed.weights")
    assert load_model(file).spec.layers[-1].mask == (1, 2, 3)
    (tmp_path / "renamed.cfg").write_text(format_cfg(lookonce.architectures.build("yolov3-tiny")))
    assert load_model(file).spec.layers[-1].mask == (1, 2, 3)
    file.write_bytes(file.read_bytes()[:-4] + bytes(4))
    other = load_model(file)
    assert (other.spec.layers[-1].mask, other.fit, other.names[16]) == ((0, 1, 2), "stretch", "16")


@pytest.mark.parametrize("fit", ["stretch", "letterbox", "rect"])
def test_a_model_file_keeps_everything(tmp_path, fit):
    model = seeded_model(toy_spec(3), names=("猫", 'a "b"\n'), fit=fit, seen=7)
    modelfile.save_model(model, tmp_path / "a.safetensors")
    again = load_model(tmp_path / "a.safetensors")
    assert (again.spec, again.names, again.fit, again.seen) == (model.spec, model.names, fit, 7)
    assert all(np.array_equal(again.arrays[key], array) for key, array in model.arrays.items())


def test_a_stored_file_of_format_1_opens(small):
    stored = lookonce.load(REFERENCE / "stored" / "model-1.safetensors", precision="fp32")
    assert_same(stored(SMALL / "v3.png", conf=0.1), small(SMALL / "v3.png", conf=0.1))


@pytest.mark.parametrize(
    ("metadata", "message"),
    [({}, "not a lookonce model"), ({"lookonce": "2"}, "upgrade"), ({"lookonce": "1"}, "damaged")],
)
def test_other_safetensors_files_are_refused(tmp_path, metadata, message):
    save_file({"x": np.zeros(1)}, tmp_path / "a.safetensors", metadata)
    with pytest.raises(ModelError, match=message):
        load_model(tmp_path / "a.safetensors")


def test_info():
    assert "yolov3-spp" in cli("info").stdout
    shown = cli("info", "yolov3-tiny").stdout
    for fact in ("8,858,734 parameters", "5.56 GFLOPs", "255x26x26", "23x27 37x58 81x82", "dog"):
        assert fact in shown


def test_official_tiny_finds_the_dog_the_bicycle_and_the_car(shared):
    detector = lookonce.load(shared / "models/yolov3-tiny/yolov3-tiny.weights")
    assert {"dog", "bicycle", "car"} <= set(detector(shared / "data/photos/dog.jpg").labels)


@pytest.mark.parametrize(
    ("folder", "opencv"),
    [("yolov3-tiny", 63.33), ("yolo-fastest-voc", 63.75), ("yolo-lite", 40.06)],
)
def test_real_models_score_as_in_opencv(shared, folder, opencv):
    (weights,) = (shared / "models" / folder).glob("*.weights")
    names = next(weights.parent.glob("*.names"), None)
    detector = lookonce.load(weights, names=names, fit="stretch")
    report = lookonce.evaluate(detector, shared / "data/voc2007-sample", "voc07")
    assert 100 * report.map == pytest.approx(opencv, abs=1.0)
