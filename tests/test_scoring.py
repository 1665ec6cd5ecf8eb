import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
from support import SMALL, cli, cli_json

import lookonce
from lookonce import DatasetError
from lookonce.classnames import match_names
from lookonce.data.dataset import Dataset, Sample, objects_of
from lookonce.metrics import voc
from lookonce.metrics.report import score
from lookonce.metrics.results import Results


def dataset_of(*images, names=("a", "b")):
    samples = [Sample(Path(f"{n}.jpg"), None, n, None, own) for n, own in enumerate(images)]
    return Dataset(names, samples, "voc")


def results_of(*rows):
    table = np.array(rows, float)
    return Results(table[:, 0].astype(int), table[:, 1].astype(int), table[:, 2:6], table[:, 6])


A, B, C, AWAY = [0, 0, 10, 10], [20, 0, 30, 10], [40, 0, 50, 10], [90, 90, 99, 99]
WORKED = dataset_of(
    objects_of([A, B, C], [0, 0, 0], difficult=[0, 0, 1]), objects_of([A, B], [0, 1])
)
FOUND = results_of(
    (0, 0, *A, 0.9),  # Right.
    (0, 0, *C, 0.8),  # On a difficult object: not counted.
    (0, 0, *A, 0.7),  # A second find of the first.
    (1, 0, *B, 0.6),  # The wrong class.
    (0, 0, 20, 0, 30, 5, 0.5),  # Right, at an IoU of exactly 0.5.
    (1, 0, *AWAY, 0.1),
)


def test_voc_worked_example():
    # Class a reaches recall 1/3 at precision 1, and 2/3 at 1/2. Class b is never found.
    assert score(WORKED, FOUND, "voc").per_class == pytest.approx({"a": 1 / 3 + 1 / 6, "b": 0})
    assert score(WORKED, FOUND, "voc07").map == pytest.approx((4 + 3 / 2) / 11 / 2)


def test_best_f1_and_confusion():
    report = score(WORKED, FOUND, "voc")
    assert report.best_f1.f1 == pytest.approx(4 / 7 / 2)  # Two right, two wrong, one missed.
    assert 0.1 <= report.best_f1.conf < 0.5
    assert report.confusion.tolist() == [[2, 0, 1], [1, 0, 0], [1, 0, 0]]


def test_the_published_voc_case(shared):
    def rows(file):
        values = np.array(
            [line.split()[1:] for line in file.read_text().splitlines() if line], float
        )
        return values[:, :-4], np.hstack([values[:, -4:-2] - 1, values[:, -4:-2] + values[:, -2:]])

    case = shared / "data/metrics/voc-case"
    truths = [rows(file)[1] for file in sorted(case.glob("gts/*"))]
    dataset = dataset_of(*(objects_of(own, [0] * len(own)) for own in truths))
    found = [zip(*rows(file), strict=True) for file in sorted(case.glob("dets/*"))]
    results = results_of(*((n, 0, *box, *s) for n, own in enumerate(found) for s, box in own))
    for iou, expected in {
        0.3: (0.2456866804, 0.2683982683),
        0.5: (0.0222222222, 0.0303030303),
    }.items():
        curve = voc.curves(dataset, results, iou)[0]
        assert (voc.ap_all_points(curve), voc.ap_11_points(curve)) == pytest.approx(
            expected, abs=1e-6
        )


def test_the_published_coco_case_needs_no_model_or_image(shared):
    case = shared / "data/metrics/coco-case"
    record = cli_json("eval", case / "truth.json", "--results", case / "results.json")
    expected = [0.503647, 0.696973, 0.571667, 0.593252, 0.557991, 0.489363]
    expected += [0.386813, 0.593680, 0.595353, 0.654764, 0.603130, 0.553744]
    assert list(record["figures"].values()) == pytest.approx(expected, abs=1e-6)
    assert [record["map"], record["map50"]] == pytest.approx(expected[:2], abs=1e-6)


@given(st.integers(0, 10**6), st.sampled_from([0, 2]))
def test_coco_figures_equal_pycocotools(tmp_path_factory, seed, decimals):
    random, folder = np.random.default_rng(seed), tmp_path_factory.mktemp("coco")
    ids, categories = random.permutation(50)[:6].tolist(), [3, 17, 18, 90]
    truths, found = [], []
    for number in range(random.integers(2, 40)):
        box = np.r_[random.uniform(0, 99, 2), random.uniform(4, 150, 2)].round(decimals)
        where = {"image_id": ids[random.integers(4)], "category_id": categories[random.integers(3)]}
        flags = {"id": number + 1, "iscrowd": int(number and random.random() < 0.2)}
        truths.append(where | flags | {"bbox": box.tolist(), "area": box[2] * box[3] * 0.7})
        for _ in range(random.integers(number == 0, 4)):
            moved = np.abs(box + random.normal(0, 0.1 * box[2:].min(), 4)).round(decimals)
            elsewhere = {"image_id": ids[random.integers(6)]} if random.random() < 0.2 else {}
            found.append(
                where | elsewhere | {"bbox": moved.tolist(), "score": round(random.random(), 1)}
            )
    content = {"info": {}, "images": [{"id": n} for n in ids], "annotations": truths}
    content["categories"] = [{"id": n, "name": f"c{n}"} for n in categories]
    (folder / "truth.json").write_text(json.dumps(content))
    (folder / "found.json").write_text(json.dumps(found))

    truth = COCO(folder / "truth.json")
    reference = COCOeval(truth, truth.loadRes(found), "bbox")
    reference.evaluate(), reference.accumulate(), reference.summarize()
    figures = lookonce.evaluate(folder / "found.json", folder / "truth.json").figures
    assert [-1 if v is None else v for v in figures.values()] == pytest.approx(
        reference.stats, abs=1e-9
    )


def test_names_match_across_spellings():
    voc_names, coco_names = (
        ["tvmonitor", "Sofa", "pottedplant", "yeti"],
        ["potted plant", "couch", "tv"],
    )
    assert match_names(voc_names, coco_names) == [2, 1, 0, None]
    assert match_names(["A", "a"], ["a"]) == [None, 0]


@pytest.fixture
def own_labels(tmp_path, small):
    """A dataset labelled by the small model, with the classes in reverse and one more."""
    found, names = small(SMALL / "v3.png", conf=0.1), [f"c{n}" for n in range(len(small.names))]
    found = found[((found.xyxy[:, 2:] - found.xyxy[:, :2]) > 1).all(axis=1)]
    (tmp_path / "model.list").write_text("\n".join(names))
    (data := tmp_path / "data").mkdir()
    shutil.copy(SMALL / "v3.png", data)
    (data / "classes.txt").write_text("\n".join([*names[::-1], "yeti"]))
    shares = found.xyxy / (small.size * 2)
    table = np.column_stack(
        [
            len(names) - 1 - found.class_ids,
            (shares[:, :2] + shares[:, 2:]) / 2,
            shares[:, 2:] - shares[:, :2],
        ]
    )
    np.savetxt(data / "v3.txt", [*table, [len(names), 0.5, 0.5, 0.2, 0.2]])
    return data, (
        "--model",
        SMALL / "v3.weights",
        "--names",
        tmp_path / "model.list",
        "--precision",
        "fp32",
    )


def test_eval_matches_classes_by_name_and_its_files_score_the_same(own_labels, tmp_path):
    data, model = own_labels
    result = cli("eval", data, *model, "--out", tmp_path / "out", "--json")
    record = json.loads(result.stdout)
    assert record["per_class"].pop("yeti") == 0
    assert min(record["per_class"].values()) > 0.9
    assert "score 0: yeti" in result.stderr
    assert "IoU 0.50 to 0.95" in result.stderr
    again = cli_json("eval", data, "--results", tmp_path / "out" / "coco-results.json")
    assert again["map"] == pytest.approx(record["map"], abs=1e-6)
    lines = [line for file in tmp_path.glob("out/voc/*") for line in file.read_text().splitlines()]
    assert len(lines) == len(json.loads((tmp_path / "out" / "coco-results.json").read_text()))
    assert (tmp_path / "out" / "confusion.png").is_file()
    assert "Best mean F1" in cli("eval", data, *model, "--metric", "voc07").stdout


def test_an_unreadable_image_counts_as_missed(own_labels):
    data, model = own_labels
    (data / "bad.png").write_text("no image")
    shutil.copy(data / "v3.txt", data / "bad.txt")
    record = cli_json("eval", data, *model, status=1)
    assert record["map50"] < 0.51
    assert "bad.png" in record["unreadable"][0]


def test_eval_refuses_what_would_mislead(shapes, small, tmp_path):
    with pytest.raises(DatasetError, match="none of the dataset's classes"):
        lookonce.evaluate(small, shapes)
    (tmp_path / "r.json").write_text(
        '[{"image_id": 9, "category_id": 0, "bbox": [0,0,1,1], "score": 1}]'
    )
    with pytest.raises(DatasetError, match="image_id 9 is not in the val split"):
        lookonce.evaluate(tmp_path / "r.json", shapes)
    (tmp_path / "r.json").write_text("[]")
    assert lookonce.evaluate(tmp_path / "r.json", shapes).map == 0
    with pytest.raises(DatasetError, match="no objects"):
        score(replace(WORKED, samples=[]), FOUND)
