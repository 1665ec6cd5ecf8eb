import numpy as np
import pytest
from lxml import html
from PIL import Image
from support import cli, photo, seeded_model, toy_cfg, toy_spec

import lookonce
from lookonce import DatasetError
from lookonce.model import Model

NASTY = "<script>alert(1)</script> $\\bad{$"


@pytest.fixture
def data(tmp_path):
    """Two truths in one cell of a 4 x 4 grid, and one elsewhere."""
    (folder := tmp_path / "data").mkdir()
    Image.fromarray(photo(64, 64)).save(folder / "<b>a.png")
    (folder / "<b>a.txt").write_text("0 .375 .375 .5 .5\n1 .3 .3 .25 .25\n1 .875 .875 .25 .25")
    (folder / "classes.txt").write_text(f"{NASTY}\ndisc")
    return folder


def table(page, name):
    rows = html.parse(page).xpath(f"//table[@id='{name}']//tr")[1:]
    return [[cell.text_content().strip() for cell in row] for row in rows]


def test_v1_page_names_the_lost_truth_and_keeps_names_as_text(data, tmp_path):
    cli(
        "explain",
        data / "<b>a.png",
        "--data",
        data,
        "--model",
        toy_cfg(tmp_path, 1),
        "--out",
        tmp_path / "out",
    )
    page = tmp_path / "out/index.html"
    assert [row[-1] for row in table(page, "overlaps")] == ["", "lost: truth 0 has this cell", ""]
    assert table(page, "overlaps")[0][1] == NASTY
    tree = html.parse(page)
    assert not tree.xpath("//script | //b | //link | //*[@href]")
    assert [source[:14] for source in tree.xpath("//@src")] == ["data:image/png"] * 7
    assert len(list(page.parent.glob("*.png"))) == 7


def test_the_numbers_are_the_models_and_follow_the_settings(data, tmp_path):
    arrays = {key: np.abs(array) * 0 for key, array in seeded_model(toy_spec(2)).arrays.items()}
    arrays["5.bias"][7:] = 0, 0, np.log(2), 0, 0, np.log(3), 0
    model = Model(toy_spec(2), arrays, (NASTY, "disc"))

    def explain(**how):
        return lookonce.explain(
            "<b>a.png", data, model, out=tmp_path / "out", recipe="textbook", **how
        )

    page = explain()
    # Truth 0 is 32 pixels wide at (24, 24), so it takes the anchor of 28 in cell (1, 1).
    assert [row[-1] for row in table(page, "decoding")] == [
        "24.0",
        "24.0",
        "56.0",
        "28.0",
        "0.500",
        "0.750",
        "0.375",
    ]
    assert table(page, "overlaps")[0][3:5] == ["0.25", "0.77"]
    assert table(page, "roles") == [["4 x 4 cells", "3", "0", "29"]]
    assert dict(table(page, "loss"))["no object"] == f"{29 * np.log(2) / 32:.4f}"
    assert table(explain(settings={"anchor_iou": 0.3}), "roles")[0][1] == "4"


def test_v3_with_other_classes_and_with_no_truth(data, tmp_path, small):
    page = lookonce.explain(data / "<b>a.png", data, small.model, out=tmp_path / "out")
    assert "new and untrained" in page.read_text()
    assert len(table(page, "roles")) == len(small.model.spec.heads)
    (data / "<b>a.txt").write_text("")
    assert (
        table(
            lookonce.explain(data / "<b>a.png", data, small.model, out=tmp_path / "out"), "overlaps"
        )
        == []
    )
    with pytest.raises(DatasetError, match="no such image"):
        lookonce.explain("other.png", data, small.model)
