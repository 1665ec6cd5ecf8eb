import csv
import errno
import json
import os
import shutil
import signal
import socket
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from safetensors.numpy import load_file
from support import REFERENCE, cli, python, toy_cfg, write_shapes

import lookonce
from lookonce import DatasetError, SettingError, TrainingError
from lookonce.loading import load_model
from lookonce.training import clock, learner
from lookonce.training.folder import Folder

FLAT = {"multi_scale": False}


@pytest.fixture
def train(shapes, tmp_path):
    def run(version=3, data=shapes, out="run", **how):
        how = {"init": "random", "epochs": 2, "precision": "fp32"} | how
        return lookonce.train(data, toy_cfg(tmp_path, version), out=tmp_path / out, **how)

    return run


def assert_same_state(one, other, **tolerance):
    ours, theirs = (load_file(folder / "checkpoint.safetensors") for folder in (one, other))
    assert ours.keys() == theirs.keys()
    for key, array in ours.items():
        np.testing.assert_allclose(array, theirs[key], **{"rtol": 0} | tolerance, err_msg=key)


@pytest.mark.parametrize("recipe", ["tuned", "textbook", "darknet"])
@pytest.mark.parametrize("version", [1, 2, 3])
def test_each_version_learns_under_each_recipe(train, shapes, version, recipe):
    settings = FLAT | {"accumulate": 1, "learning_rate": 0.004 if recipe == "darknet" else 0.008}
    epochs = 150 if version == 1 and recipe != "tuned" else 70
    model = train(version, recipe=recipe, epochs=epochs, settings=settings)
    assert lookonce.evaluate(lookonce.load(model), lookonce.read_dataset(shapes, "val")).map50 > 0.8


def test_the_run_folder(shapes, tmp_path):
    command = (
        "train",
        shapes,
        "--model",
        toy_cfg(tmp_path, 3),
        "--init",
        "random",
        "--out",
        tmp_path / "run",
    )
    result = cli(*command, "--epochs", 6, "--set", "flip=false")
    assert "6 epochs on 48 images" in result.stderr
    assert json.loads((tmp_path / "run/settings.json").read_text())["recipe"]["flip"] is False
    log = list(csv.DictReader((tmp_path / "run/log.csv").read_text().splitlines()))
    assert [row["epoch"] for row in log] == list("123456")
    assert float(log[-1]["no object"]) > 0
    assert Image.open(tmp_path / "run/curves.png").width > 500
    assert Image.open(tmp_path / "run/samples.jpg").width > 500
    assert load_model(tmp_path / "run/model.safetensors").names == ("square", "disc")

    before = (tmp_path / "run/model.safetensors").read_bytes()
    assert "--resume" in cli(*command, status=1).stderr
    assert "has finished" in cli(*command, "--resume").stderr
    assert "began with epochs=6" in cli(*command, "--resume", "--epochs", 9, status=1).stderr
    assert (tmp_path / "run/model.safetensors").read_bytes() == before
    cli(*command, "--epochs", 1, "--overwrite")
    assert (tmp_path / "run/model.safetensors").read_bytes() != before


def test_the_best_model_on_validation_is_kept(train, monkeypatch):
    scores = iter([0.2, 0.9, 0.1])
    monkeypatch.setattr(
        "lookonce.training.detection.Detection.validate", lambda *_: {"AP": next(scores)}
    )
    assert train(epochs=15).seen == 10 * 48


def test_minutes_set_the_whole_schedule(train, tmp_path, monkeypatch):
    ticks = iter(range(10**6))
    monkeypatch.setattr("time.monotonic", lambda: next(ticks) / 5)
    train(epochs=None, minutes=1)
    log = list(csv.DictReader((tmp_path / "run/log.csv").read_text().splitlines()))
    assert 50 < float(log[-1]["seconds"]) <= 60
    assert float(log[-1]["rate"]) < max(float(row["rate"]) for row in log) / 5


@pytest.mark.parametrize(("version", "recipe"), [(3, "tuned"), (1, "tuned"), (2, "darknet")])
def test_a_killed_run_resumes_to_the_same_weights(train, shapes, tmp_path, version, recipe):
    how = {
        "recipe": recipe,
        "epochs": 4,
        "settings": FLAT | {"accumulate": 2, "average": version == 3},
    }
    train(version, out="whole", **how)
    code = f"""
import os, lookonce
from lookonce.training.learner import Learner
update = Learner.update
Learner.update = lambda self, step, rate: os._exit(0) if step == 5 else update(self, step, rate)
lookonce.train({str(shapes)!r}, {str(toy_cfg(tmp_path, version))!r}, out={str(tmp_path / "run")!r},
               init="random", precision="fp32", **{how!r})
"""
    python(code)
    assert not (tmp_path / "run/samples.jpg").exists()
    lookonce.train(shapes, out=tmp_path / "run", resume=True)
    assert_same_state(tmp_path / "whole", tmp_path / "run")


@pytest.mark.parametrize(("number", "focus"), [(1, 0), (2, 4)])
def test_a_stored_checkpoint_resumes_with_the_recipe_that_it_began_with(
    shapes, tmp_path, number, focus
):
    stored = REFERENCE / f"stored/checkpoint-{number}.safetensors"
    shutil.copy(stored, tmp_path / "checkpoint.safetensors")
    assert lookonce.train(shapes, out=tmp_path, resume=True).seen == 2 * 48
    resumed = Folder(tmp_path).load_checkpoint()
    assert resumed.plan.recipe.focus == focus
    assert resumed.state.keys() == load_file(stored).keys()


def at_step(monkeypatch, number, act):
    update = learner.Learner.update

    def hooked(self, step, rate):
        update(self, step, rate)
        if step == number:
            act(self)

    monkeypatch.setattr(learner.Learner, "update", hooked)


def test_ctrl_c_saves(train, tmp_path, monkeypatch):
    train(out="whole")
    at_step(monkeypatch, 3, lambda _: signal.raise_signal(signal.SIGINT))
    with pytest.raises(KeyboardInterrupt):
        train()
    assert load_model(tmp_path / "run/model.safetensors").seen == 3 * 8
    train(resume=True)
    assert_same_state(tmp_path / "whole", tmp_path / "run")


def test_a_loss_that_overflows_stops_the_run_and_spares_the_checkpoint(
    train, tmp_path, monkeypatch
):
    at_step(monkeypatch, 8, lambda self: next(self.network.parameters()).data.fill_(np.inf))
    with pytest.raises(TrainingError, match=r"step 9.*learning_rate"):
        train()
    assert all(
        np.isfinite(a).all() for a in load_file(tmp_path / "run/checkpoint.safetensors").values()
    )


def test_a_full_disk_leaves_the_last_checkpoint_whole(train, tmp_path, monkeypatch):
    def half_written(path, data):
        path.write_text("half")
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    train(out="whole")
    with monkeypatch.context() as patch:
        patch.setattr(clock, "CHECKPOINT_SECONDS", 0)
        at_step(patch, 4, lambda _: patch.setattr(Path, "write_bytes", half_written))
        with pytest.raises(TrainingError, match="No space left"):
            train()
    assert not list(tmp_path.glob("run/.*"))
    train(resume=True)
    assert_same_state(tmp_path / "whole", tmp_path / "run")


def test_two_processes_get_the_gradients_of_the_joined_batch(train, shapes, tmp_path):
    # With plain SGD, equal weights after a run mean equal gradients at each of its steps.
    settings = {"freeze_norm": True, "optimiser": "sgd", "learning_rate": 0.01}
    train(out="one", settings=settings | {"batch": 8})
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    command = [sys.executable, "-m", "lookonce", "train", shapes, "--model", toy_cfg(tmp_path, 3)]
    command += ["--init", "random", "--epochs", "2", "--precision", "fp32", "--set", "batch=4"]
    command += [f"--set={key}={value}" for key, value in settings.items()]
    shared = {"WORLD_SIZE": "2", "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(port)}
    processes = [
        subprocess.Popen(
            [*command, "--out", tmp_path / f"rank{n}"], env=os.environ | shared | {"RANK": str(n)}
        )
        for n in range(2)
    ]
    assert [process.wait(120) for process in processes] == [0, 0]
    assert not (tmp_path / "rank1").exists()
    assert_same_state(tmp_path / "one", tmp_path / "rank0", atol=1e-4)


def test_accumulation_equals_a_larger_batch_and_frozen_layers_stay(train, tmp_path):
    settings = FLAT | {"freeze_norm": True, "freeze": 2, "warmup": 0}
    one = train(out="one", recipe="darknet", settings=settings | {"batch": 8, "accumulate": 1})
    train(out="two", recipe="darknet", settings=settings | {"batch": 4, "accumulate": 2})
    assert_same_state(tmp_path / "one", tmp_path / "two", atol=1e-3, rtol=1e-3)
    start = train(out="start", settings={"learning_rate": 0})
    assert np.array_equal(one.arrays["1.weight"], start.arrays["1.weight"])
    assert not np.array_equal(one.arrays["2.weight"], start.arrays["2.weight"])


def test_multi_scale_and_a_dataset_too_large_to_cache(train, tmp_path):
    train(out="cached", recipe="textbook", epochs=1)
    train(out="streamed", recipe="textbook", epochs=1, settings={"cache_mb": 0})
    assert_same_state(tmp_path / "cached", tmp_path / "streamed")


def test_fine_tuning_is_not_resuming(train, tmp_path):
    lookonce.export(replace(train(out="first"), seen=10**9), tmp_path / "old.weights")
    assert train(init=tmp_path / "old.weights", recipe="darknet", settings=FLAT).seen == 128


def test_flawed_data_is_skipped_and_counted_and_the_test_split_is_never_read(
    train, tmp_path, capsys
):
    data = write_shapes(tmp_path / "data")
    (data.parent / "train/images/train0.png").write_text("no image")
    (data.parent / "train/labels/train1.txt").write_text("")
    (data.parent / "train/labels/train2.txt").unlink()
    (data.parent / "train/labels/train3.txt").write_text("0 0.5 0.5 0 0")
    (data.parent / "test/labels/test0.txt").write_text("nonsense")
    train(data=data)
    said = capsys.readouterr().err
    for words in (
        "1 unreadable",
        "1 train box(es) of no size",
        "1 x empty",
        "1 x missing",
        "on 47 images",
    ):
        assert words in said

    (data.parent / "train/labels/train4.txt").write_text("0 20 20 10 10")
    with pytest.raises(DatasetError, match=r"train4\.txt, line 1"):
        train(data=data, out="never")
    assert not (tmp_path / "never").exists()


def test_with_no_splits_a_seeded_part_is_held_out(train, shapes, capsys):
    train(data=shapes.parent / "train")
    assert "holding out 5 images" in capsys.readouterr().err
    with pytest.raises(DatasetError, match="joins all its splits"):
        train(data=lookonce.read_dataset(shapes), out="never")


def test_a_changed_dataset_cannot_resume(train, tmp_path, monkeypatch):
    data = write_shapes(tmp_path / "data")
    at_step(monkeypatch, 1, lambda _: signal.raise_signal(signal.SIGINT))
    with pytest.raises(KeyboardInterrupt):
        train(data=data)
    (data.parent / "train/labels/train1.txt").write_text("")
    with pytest.raises(TrainingError, match="have changed"):
        train(data=data, resume=True)


def test_idle_threads_do_not_spin_for_long(shapes, tmp_path):
    how = f"{str(shapes)!r}, {str(toy_cfg(tmp_path, 3))!r}, out={str(tmp_path / 'run')!r}, epochs=1"
    code = f"import lookonce; lookonce.train({how})"
    plain = {k: v for k, v in os.environ.items() if not k.startswith(("OMP_", "GOMP_"))}
    said = subprocess.run(
        [sys.executable, "-c", code],
        env=plain | {"OMP_DISPLAY_ENV": "verbose"},
        capture_output=True,
        text=True,
        check=True,
    ).stderr
    if "GOMP_SPINCOUNT" not in said:
        pytest.skip("needs a PyTorch that uses GNU OpenMP")
    assert "GOMP_SPINCOUNT = '1000'" in said


def test_without_pytorch_the_extra_is_named(shapes, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    with pytest.raises(SettingError, match=r"lookonce\[train\]"):
        lookonce.train(shapes, out=tmp_path)


def test_pretrain_learns_at_two_sizes_and_gives_a_backbone(shapes, tmp_path, monkeypatch, capsys):
    from lookonce.architectures.builder import Builder
    from lookonce.darknet.cfg_writer import format_cfg
    from lookonce.training.classification import Classification

    random = np.random.default_rng(0)
    for number in range(60):
        (folder := tmp_path / "classes" / ("red", "blue")[number % 2]).mkdir(
            parents=True, exist_ok=True
        )
        pixels = random.integers(0, 120, (70, 90, 3), np.uint8)
        pixels[..., 2 * (number % 2)] += 100
        Image.fromarray(pixels).save(folder / f"{number}.jpg")
    net = Builder()
    for _ in range(5):
        net.conv(8, 3, stride=2)
    (tmp_path / "body.cfg").write_text(format_cfg(net.spec(64)))
    sides, loss = [], Classification.loss
    monkeypatch.setattr(
        Classification, "loss", lambda *a: sides.append(a[2].pixels.shape[1]) or loss(*a)
    )
    arguments = (
        "--model",
        tmp_path / "body.cfg",
        "--size",
        64,
        "--epochs",
        12,
        "--out",
        tmp_path / "body",
    )
    assert "accuracy 1.000" in cli("pretrain", tmp_path / "classes", *arguments).stderr
    assert sides == sorted(sides)
    assert set(sides) == {64, 128}

    backbone = tmp_path / "body/model.safetensors"
    lookonce.train(shapes, backbone=backbone, size=64, epochs=1, out=tmp_path / "run")
    assert "kept 5 of" in capsys.readouterr().err
