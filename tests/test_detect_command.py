import json
import shutil

import numpy as np
import pytest
from PIL import Image
from support import SMALL, cli, photo, python

from lookonce import fonts

MODEL = ("--model", SMALL / "v3.weights", "--precision", "fp32", "--conf", "0.1")


@pytest.fixture
def folder(tmp_path):
    (folder := tmp_path / "照片").mkdir()
    for name in ("a.jpg", "b.PNG"):
        Image.fromarray(photo()).save(folder / name)
    return folder


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_json_lines(folder, small):
    first, second = map(json.loads, cli("detect", folder, *MODEL, "--json").stdout.splitlines())
    assert list(first) == ["source", "frame", "width", "height", "detections"]
    assert (first["source"], first["frame"], first["width"]) == (str(folder / "a.jpg"), None, 96)
    scores = [one["score"] for one in second["detections"]]
    assert scores == pytest.approx(small(folder / "b.PNG", conf=0.1).scores, abs=1e-5)


def test_a_bad_image_is_named_and_the_rest_are_done(folder):
    (folder / "a.jpg").write_bytes((folder / "a.jpg").read_bytes()[:700])
    before = contents(folder)
    result = cli("detect", folder, folder / "absent.jpg", *MODEL, status=1)
    assert "a.jpg: damaged" in result.stderr
    assert "absent.jpg: no such" in result.stderr
    assert result.stdout.count("\n") == 1
    assert contents(folder) == before


def test_every_kind_of_output(folder, tmp_path, small):
    names, out = ["../../up", "CON", "بلی", "a/b"][: len(small.names)], tmp_path / "deep" / "out"
    (tmp_path / "a.names").write_text("\n".join(names), "utf-8")
    saving = "--names", tmp_path / "a.names", "--out", out, "--save", "images,json,labels,crops"
    cli("detect", folder / "b.PNG", *MODEL, *saving)
    found = small(folder / "b.PNG", conf=0.1)
    assert Image.open(out / "b.png").size == (96, 64)
    assert len(json.loads((out / "detections.jsonl").read_text())["detections"]) == len(found)
    labels = np.loadtxt(out / "labels" / "b.txt")
    np.testing.assert_allclose(labels[:, 3] * 96, found.xyxy[:, 2] - found.xyxy[:, 0], atol=0.01)
    assert len(list(out.glob("crops/*/*.jpg"))) == len(found)
    assert list((tmp_path / "deep").iterdir()) == [out]


def test_namesakes_both_survive_and_a_second_run_replaces_the_first(folder, tmp_path):
    shutil.copytree(folder, tmp_path / "other")
    for _ in range(2):
        cli("detect", folder, tmp_path / "other", *MODEL, "--out", tmp_path / "out")
        names = sorted(path.name for path in (tmp_path / "out").glob("[!.]*"))
        assert names == ["a-2.jpg", "a.jpg", "b-2.png", "b.png"]


def test_no_output_lands_on_an_input_or_on_the_users_labels(folder):
    (folder / "labels").mkdir()
    (folder / "labels" / "b.txt").write_text("0 0.5 0.5 0.1 0.1\n")
    for _ in range(2):
        before = {
            p: data
            for p, data in contents(folder).items()
            if p.suffix.lower() in (".jpg", ".png") or p.name == "b.txt"
        }
        cli("detect", folder, *MODEL, "--out", folder, "--save", "images,labels")
        assert before.items() <= contents(folder).items()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--model", "absent.weights"], "absent.weights: no such file"),
        (["--model", SMALL / "v3.cfg"], "holds no weights"),
        ([*MODEL, "--cfg", SMALL / "v2.cfg"], "its cfg needs"),
        ([*MODEL, "--size", "big"], "--size big"),
        ([*MODEL, "--size", "100000"], "8192"),
        ([*MODEL, "--classes", "unicorn"], "no class 'unicorn'"),
        ([*MODEL, "--precision", "int8"], "lookonce quantize"),
    ],
)
def test_a_fault_ends_with_one_message(folder, arguments, message):
    result = cli("detect", folder, *arguments, status=1)
    assert message in result.stderr
    assert (result.stdout, result.stderr.count("\n")) == ("", 1)


def test_help_loads_no_engine_and_offers_completion():
    code = "import sys, lookonce.cli as c; c.app(['--help'], standalone_mode=False);"
    shown = python(code + "print(sys.modules.keys() & {'numpy', 'openvino', 'torch', 'cv2'})")
    assert shown.endswith("set()\n")
    assert "--install-completion" in shown


def test_labels_beyond_ascii_get_a_font_that_has_them(monkeypatch):
    import matplotlib

    monkeypatch.setattr(fonts, "FOLDERS", (matplotlib.get_data_path(),))
    fonts._files.cache_clear()
    fonts._best_file.cache_clear()
    font = fonts.font_for("كلب", 20)
    assert len({bytes(font.getmask(letter)) for letter in "كلب"}) == 3
