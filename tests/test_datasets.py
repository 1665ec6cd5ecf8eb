import json
import shutil

import numpy as np
import pytest
from PIL import Image
from support import cli, cli_json, photo

from lookonce import DatasetError, read_dataset
from lookonce.data.anchors import fit_anchors, mean_iou

BOX = [20, 10, 60, 40]  # In an image of 100 x 50.
LINE = "0 0.4 0.5 0.4 0.6"


def put(root, files):
    """Write a tree. None stands for an image, each with pixels of its own."""
    for seed, (name, content) in enumerate(files.items()):
        (path := root / name).parent.mkdir(parents=True, exist_ok=True)
        if content is None:
            Image.fromarray(photo(100, 50, seed)).save(path)
        else:
            path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return root


def xml(corners=(21, 11, 60, 40), name="cat", size=(100, 50), extra=""):
    box = "".join(
        f"<{k}>{v}</{k}>" for k, v in zip(("xmin", "ymin", "xmax", "ymax"), corners, strict=True)
    )
    return (
        f"<annotation><size><width>{size[0]}</width><height>{size[1]}</height></size>\n"
        f"<object>{extra}<name>{name}</name><bndbox>{box}</bndbox></object></annotation>"
    )


def coco(file_name="a.jpg", **changes):
    annotation = {"id": 5, "image_id": 42, "category_id": 7, "bbox": [20, 10, 40, 30]} | changes
    images = [{"id": 42, "file_name": file_name, "width": 100, "height": 50}]
    categories = [{"id": 90, "name": "dog"}, {"id": 7, "name": "cat"}]
    return json.dumps({"images": images, "annotations": [annotation], "categories": categories})


YOLO = {"train/images/a.jpg": None, "train/labels/a.txt": LINE}
LISTED = {"data/img/a.jpg": None, "data/img/a.txt": LINE, "data/obj.names": "cat\r\n"}
LAYOUTS = {
    "devkit": (
        "",
        {
            "VOC2007/JPEGImages/a.jpg": None,
            "VOC2007/SegmentationClass/a.png": None,
            "VOC2007/Annotations/a.xml": xml(),
            "VOC2007/ImageSets/Main/val.txt": "\ufeffa \r\n\r\n",
            "VOC2007/ImageSets/Main/cat_val.txt": "a  1\n",
        },
    ),
    "voc in one folder": ("", {"a.JPG": None, "a.XML": "\ufeff" + xml((21.0, "11.0", " 60 ", 40))}),
    "voc in siblings": ("", {"pics/a.png": None, "marks/a.xml": xml(size=(0, 0))}),
    "voc with parts": (
        "",
        {
            "a.jpg": None,
            "a.xml": xml(extra="<part><name>head</name><bndbox><xmin>1</xmin></bndbox></part>"),
        },
    ),
    "voc and equal yolo": (
        "",
        {"a.jpg": None, "a.xml": xml(), "a.txt": LINE, "classes.txt": "cat"},
    ),
    "coco": ("", {"val2017/a.jpg": None, "annotations/instances_val2017.json": "\ufeff" + coco()}),
    "coco beside images": (
        "x/_a.json",
        {"x/a.jpg": None, "x/_a.json": coco("C:\\me\\a.jpg", image_id="42")},
    ),
    "yaml": ("data.yaml", YOLO | {"data.yaml": "train: train/images\nnames:\n  0: cat"}),
    "yaml with ../": (
        "",
        YOLO | {"data.yaml": "\ufefftrain: ../train/images\r\nnc: 1\r\nnames: ['cat']"},
    ),
    "yaml from a notebook": (
        "",
        YOLO | {"data.yaml": "path: /content/set\ntrain: /content/set/train/images\nnames: [cat]"},
    ),
    "darknet": (
        "data/obj.data",
        LISTED
        | {
            "data/obj.data": "classes= 1\ntrain = data/t.txt\nnames = data/obj.names",
            "data/t.txt": "data/img/a.jpg \r\n\r\n",
        },
    ),
    "list": ("data/t.txt", LISTED | {"data/t.txt": "\ufeffD:\\yolo\\data\\img\\a.jpg\n"}),
    "bare": (
        "",
        {
            "images/my_raw_images.jpg.b.jpg": None,
            "labels/my_raw_images.jpg.b.TXT": LINE,
            "classes.txt": "cat",
        },
    ),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_gives_the_same_box(tmp_path, layout):
    entry, files = LAYOUTS[layout]
    dataset = read_dataset(put(tmp_path, files) / entry)
    (sample,) = dataset
    assert sample.path.is_file()
    assert sample.path.parent.name != "SegmentationClass"
    np.testing.assert_allclose(sample.boxes, [BOX])
    assert dataset.names[sample.class_ids[0]] == "cat"
    assert sum(path.is_file() for path in tmp_path.rglob("*")) == len(files)


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff0\t0.4\t0.5\t0.4\t0.6 \r\n\r\n",
        "0.0 4e-1 .5 0.4 0.6",
        "0 0,4 0,5 0,4 0,6",
        "0,0.4,0.5,0.4,0.6",
        "0 0.2 0.2 0.6 0.3 0.5 0.8",
    ],
)
def test_label_files_as_people_save_them(tmp_path, text):
    np.testing.assert_allclose(
        read_dataset(put(tmp_path, {"a.jpg": None, "a.txt": text}))[0].boxes, [BOX]
    )


def test_flags_and_ids_are_kept(tmp_path):
    dataset = read_dataset(put(tmp_path / "c", {"a.json": coco(iscrowd=1, area=99.5)}))
    (sample,) = dataset
    assert (sample.id, sample.crowd[0], sample.area[0], sample.objects["id"][0]) == (
        42,
        True,
        99.5,
        5,
    )
    assert (dataset.names, dataset.category_ids) == (("cat", "dog"), (7, 90))
    assert read_dataset(put(tmp_path / "v", {"a.xml": xml(extra="<difficult>1</difficult>")}))[
        0
    ].difficult[0]


def test_there_is_no_cap_on_boxes(tmp_path):
    assert (
        len(read_dataset(put(tmp_path, {"a.jpg": None, "a.txt": f"{LINE}\n" * 500}))[0].boxes)
        == 500
    )


def test_namesakes_in_two_splits_keep_their_own_images(tmp_path):
    files = {"train/img/a.jpg": None, "train/ann/a.xml": xml(), "valid/img/a.jpg": None}
    root = put(tmp_path, files | {"valid/ann/a.xml": xml(name="ant")})
    train, val = read_dataset(root, "train"), read_dataset(root, "validation")
    assert (train[0].path, val[0].path) == (root / "train/img/a.jpg", root / "valid/img/a.jpg")
    assert train.names == val.names == ("ant", "cat")


ENTITY = '<!DOCTYPE a [<!ENTITY e SYSTEM "classes.txt">]>' + xml(name="&e;")


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"a.txt": f"{LINE}\n0 40 25 40 30"}, r"a.txt, line 2: .*look like pixels"),
        ({"a.txt": "0 1.2 0.5 0.1 0.1"}, "line 1: .*off the image"),
        ({"a.txt": "1 0.4 0.5 0.4 0.6", "classes.txt": "cat"}, "class 1 is not one of 0 to 0"),
        ({"a.txt": "cat 0.4 0.5 0.4 0.6"}, "in numbers"),
        ({"a.txt": "0 nan 0.5 0.4 0.6"}, "in numbers"),
        ({"a.txt": LINE + " 0.9"}, "confidence"),
        ({"a.txt": LINE.encode("utf-16")}, "UTF-8"),
        ({"a.txt": LINE, "labels/a.txt": "0 0.5 0.5 0.1 0.1"}, "both label it"),
        ({"a.txt": "0 0.5 0.5 0.1 0.1", "a.xml": xml()}, "--format voc or --format yolo"),
        ({"a.xml": xml((60, 11, 21, 40))}, "line 2: .*ends before it starts"),
        ({"a.xml": xml((0.2, 0.2, 0.6, 0.8))}, "fractions"),
        ({"a.xml": xml()[:-9]}, "not readable XML"),
        ({"a.xml": ENTITY}, "entities are not expanded"),
        ({"a.json": coco(category_id=8)}, "category 8"),
        ({"a.json": coco(bbox=[1, 2, 3])}, "bbox"),
        ({"a.json": coco(), "b.json": coco()}, "name one of them"),
        ({"data.yaml": "train: .\nnc: 2\nnames: [cat]"}, "nc is 2"),
        ({"data.yaml": "train: absent\nnames: [cat]"}, "absent, which does not exist"),
        ({"data.yaml": "train: !!python/object/apply:os.getcwd {}\nval: {a: b}"}, "must be a path"),
        ({}, "no labels found"),
    ],
)
def test_wrong_or_ambiguous_labels_are_refused(tmp_path, files, message):
    with pytest.raises(DatasetError, match=message):
        read_dataset(put(tmp_path, {"a.jpg": None} | files))


def test_format_chooses_between_two_readings(tmp_path):
    root = put(tmp_path, {"a.jpg": None, "a.txt": "0 0.5 0.5 1 1", "a.xml": xml()})
    assert read_dataset(root, format="yolo")[0].boxes.tolist() == [[0, 0, 100, 50]]
    assert read_dataset(root, format="voc")[0].boxes.tolist() == [BOX]


def kinds(record):
    return sorted((p["kind"], p["file"].rpartition("/")[2], p["line"]) for p in record["problems"])


def test_check_reports_every_problem_of_a_yolo_dataset(tmp_path):
    lines = [LINE, LINE, "0 0.5 0.5 0 0.2", "0 0.9 0.5 0.4 0.2", "0 40 25 40 30"]
    files = {f"train/images/{name}.jpg": None for name in "abcde"}
    files |= {f"train/labels/{name}.txt": LINE for name in "dez"}
    files |= {
        "train/labels/a.txt": "\n".join(lines),
        "train/labels/b.txt": "",
        "val/labels/x.txt": LINE,
    }
    images = put(tmp_path, files) / "train/images"
    (images / "d.jpg").write_bytes((images / "d.jpg").read_bytes()[:800])
    (images / "e.jpg").write_bytes((images / "e.jpg").read_bytes()[:-2])
    (tmp_path / "val/images").mkdir()
    shutil.copy(images / "a.jpg", tmp_path / "val/images/x.jpg")
    record = cli_json("check", tmp_path, status=1)
    assert (record["images"], record["boxes"], record["splits"]["val"]["boxes"]) == (6, 8, 1)
    assert kinds(record) == [
        ("duplicate_box", "a.txt", 2),
        ("duplicate_image", "x.jpg", None),
        ("empty_labels", "b.txt", None),
        ("missing_labels", "c.jpg", None),
        ("no_size", "a.txt", 3),
        ("orphan_labels", "z.txt", None),
        ("past_edge", "a.txt", 4),
        ("unfinished_image", "e.jpg", None),
        ("unreadable_image", "d.jpg", None),
        ("wrong_unit", "a.txt", 5),
    ]


def test_check_compares_stated_sizes_with_upright_images(tmp_path):
    put(tmp_path, {"a.xml": xml(), "b.xml": xml(), "c.jpg": None})
    (exif := Image.Exif())[0x0112] = 6
    Image.fromarray(photo(100, 50)).save(tmp_path / "a.jpg", exif=exif)
    record = cli_json("check", tmp_path, status=1)
    assert [kind for kind, *_ in kinds(record)] == [
        "missing_image",
        "size_mismatch",
        "unlabelled_image",
    ]
    assert "EXIF" in record["problems"][0]["message"]


def test_check_and_anchors_draw(shapes, tmp_path):
    assert "No problems" in cli("check", shapes, "--out", tmp_path).stdout
    record = cli_json("anchors", shapes, "-k", 2, "--size", 64, "--out", tmp_path)
    assert all(16 <= side <= 28 for anchor in record["anchors"] for side in anchor)
    assert float(record["v2"].split(",")[0]) == pytest.approx(
        record["anchors"][0][0] / 32, abs=1e-3
    )
    assert list(record["by_count"]) == list("123456789")
    for name in ("samples.jpg", "classes.png", "sizes.png", "anchors.png"):
        assert np.array(Image.open(tmp_path / name)).std() > 5


def test_anchors_find_planted_clusters():
    planted = np.array([[10, 12], [60, 20], [30, 90], [200, 180]])
    sizes = planted.repeat(200, axis=0) * np.random.default_rng(0).uniform(0.9, 1.1, (800, 2))
    np.testing.assert_allclose(fit_anchors(sizes, 4), planted, rtol=0.03)
    assert np.array_equal(fit_anchors(sizes, 7, seed=1), fit_anchors(sizes, 7, seed=1))
    assert mean_iou(np.array([[10.0, 10], [20, 20]]), np.array([[10.0, 20]])) == pytest.approx(0.5)
    assert fit_anchors(np.array([[5.0, 5]]), 3).tolist() == [[5, 5]] * 3


@pytest.mark.parametrize(
    ("name", "images", "boxes", "more"),
    [
        ("bccd", 364, 4888, {"no_size": 2}),
        ("aquarium", 448 + 127 + 63, 3324 + 909 + 584, {"no_size": 2}),
        ("voc2007-sample", 300, 924, {"difficult": 215}),
        ("coco-sample", 80, 815, {"crowd": 11}),
        ("yolo-mark", 10, 35, {"missing_image": 1}),
    ],
)
def test_public_datasets_read_as_they_lie(shared, name, images, boxes, more):
    record = cli_json("check", shared / "data" / name)
    assert (record["images"], record["boxes"]) == (images, boxes)
    for key, count in more.items():
        assert record.get(key, [kind for kind, *_ in kinds(record)].count(key)) == count
