"""The manual's examples run, its links lead somewhere, and its settings are the real ones."""

import re
import shlex
import shutil
from dataclasses import fields, replace
from pathlib import Path

import pytest
from PIL import Image
from support import SMALL, cli, film, photo, write_shapes

from lookonce.recipes import Recipe
from lookonce.training import launch
from lookonce.zoo import ASSETS

ROOT = Path(__file__).parents[1]
PAGES = {path.name: path for path in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")))}
# These need a download, a camera, or a dataset that is too large to keep.
NOT_RUN = re.compile(r"# (downloads|needs)|VOC2007")


def examples(page):
    for language, text in re.findall(r"```(sh|python)\n(.*?)```", page.read_text(), re.DOTALL):
        lines = text.replace("\\\n", "").replace("scripts/lookonce", "lookonce").splitlines()
        for example in [text] if language == "python" else lines:
            if language == "python" or (
                example.startswith("lookonce") and not NOT_RUN.search(example)
            ):
                yield language, example


@pytest.fixture
def desk(tmp_path, monkeypatch):
    """The files that the examples name. Training runs are cut to one small epoch."""
    monkeypatch.chdir(tmp_path)
    data = write_shapes(tmp_path, (8, 4, 4))
    data.write_text(data.read_text().replace("square, disc", "cat, dog"))
    for folder in ("photos", "classes/a", "classes/b"):
        (tmp_path / folder).mkdir(parents=True)
        for number in range(3):
            Image.fromarray(photo(seed=number)).save(f"{folder}/{number}.jpg")
    shutil.copy(ASSETS / "demo.jpg", "photo.jpg")
    shutil.copy(SMALL / "v3.cfg", "my.cfg")
    shutil.copy(SMALL / "v3.weights", "my.weights")
    classes = int(re.search(r"classes\s*=\s*(\d+)", Path("my.cfg").read_text())[1])
    Path("my.names").write_text("\n".join("abcdefgh"[:classes]))
    film(tmp_path / "film.mp4", frames=3)
    run, short = launch.run, {"epochs": 1, "minutes": None, "size": 64}
    monkeypatch.setattr(
        launch, "run", lambda how, asked, *rest: run(how, replace(asked, **short), *rest)
    )


@pytest.mark.parametrize("name", [name for name, page in PAGES.items() if any(examples(page))])
def test_examples_run(desk, name):
    names = {}
    for language, example in examples(PAGES[name]):
        if language == "python":
            exec(example, names)
        else:
            cli(*shlex.split(example, comments=True)[1:])
    if name == "detecting.md":
        assert list(names["table"]["label"]) == names["found"].labels != []
        assert (names["theirs"].xyxy == names["found"].xyxy).all()


@pytest.mark.parametrize("name", PAGES)
def test_links_lead_somewhere(name):
    for target in re.findall(r"(?:\]\(|\n\[\w+\]: )(?!http)([^)#\s]+)", PAGES[name].read_text()):
        assert (PAGES[name].parent / target).exists(), target


def test_every_setting_is_documented():
    text = PAGES["training.md"].read_text()
    assert [field.name for field in fields(Recipe) if f"`{field.name}`" not in text] == []
