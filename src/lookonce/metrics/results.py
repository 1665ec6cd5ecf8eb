"""Detections over a whole dataset, and the benchmarks' files for them."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import msgspec
import numpy as np

from lookonce.data.coco import Id, image_key, read_json
from lookonce.data.dataset import Dataset
from lookonce.errors import DatasetError
from lookonce.files import safe_names


class Results(NamedTuple):
    """One entry for each detection. Images and classes are indexes into the dataset's."""

    image: np.ndarray
    class_ids: np.ndarray
    boxes: np.ndarray
    scores: np.ndarray


class _Record(msgspec.Struct, gc=False):
    image_id: Id
    category_id: int | str
    bbox: tuple[float, float, float, float]
    score: float


def category_ids(dataset: Dataset) -> Sequence[int]:
    """COCO's own where the dataset has them; else the class numbers, from 0."""
    return dataset.category_ids or range(len(dataset.names))


def _image_ids(dataset: Dataset) -> list[int | str]:
    ids = [sample.id if dataset.format == "coco" else image_key(sample.id) for sample in dataset]
    if len({image_key(one) for one in ids}) < len(ids):
        raise DatasetError(
            "two images have one id or name, so a results file cannot tell them apart"
        )
    return ids


def read_coco_results(path: Path, dataset: Dataset) -> Results:
    records: list[_Record] = read_json(path, list[_Record], "a list of COCO results")
    image_of: dict[Id, int] = {image_key(one): n for n, one in enumerate(_image_ids(dataset))}
    class_of: dict[int | str, int] = {name: n for n, name in enumerate(dataset.names)}
    for index, category in enumerate(category_ids(dataset)):
        class_of[category] = class_of[str(category)] = index

    for unknown in {record.image_id for record in records} - image_of.keys():
        if (key := image_key(unknown)) not in image_of:
            raise DatasetError(f"{path}: image_id {unknown!r} is not in the {dataset.split} split")
        image_of[unknown] = image_of[key]
    for unknown in {record.category_id for record in records} - class_of.keys():
        known = ", ".join(
            f"{i} {name}" for i, name in zip(category_ids(dataset), dataset.names[:9], strict=False)
        )
        raise DatasetError(f"{path}: category_id {unknown!r} is not in the dataset ({known}, ...)")
    boxes = np.array([record.bbox for record in records]).reshape(-1, 4)
    boxes[:, 2:] += boxes[:, :2]
    return Results(
        np.array([image_of[record.image_id] for record in records], int),
        np.array([class_of[record.category_id] for record in records], int),
        boxes,
        np.array([record.score for record in records]),
    )


def coco_results(results: Results, dataset: Dataset) -> str:
    images, categories = _image_ids(dataset), category_ids(dataset)
    boxes = np.column_stack([results.boxes[:, :2], results.boxes[:, 2:] - results.boxes[:, :2]])
    columns = results.image, results.class_ids, boxes.round(4), results.scores.round(8)
    records = [
        _Record(images[image], categories[class_id], box, score)
        for image, class_id, box, score in zip(*(c.tolist() for c in columns), strict=True)
    ]
    return msgspec.json.encode(records).decode()


def voc_results(results: Results, dataset: Dataset) -> dict[str, str]:
    """Each class's file for the VOC devkit, by stem. Pixels count from 1, both ends included."""
    files = {}
    ids = [re.sub(r"\s", "_", sample.path.stem) for sample in dataset]
    for class_id, name in enumerate(safe_names(dataset.names)):
        own = results.class_ids == class_id
        columns = results.image[own], results.scores[own], results.boxes[own] + (1, 1, 0, 0)
        lines = [
            "{} {:.6f} {:.2f} {:.2f} {:.2f} {:.2f}\n".format(ids[image], score, *box)
            for image, score, box in zip(*(column.tolist() for column in columns), strict=True)
        ]
        files[f"comp4_det_{dataset.split}_{name}"] = "".join(lines)
    return files
