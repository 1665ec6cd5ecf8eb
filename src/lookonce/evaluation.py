"""Scoring a detector, or another detector's results file, on a dataset."""

import os
from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path

import numpy as np

from lookonce.classnames import match_names
from lookonce.data.check import size_problem
from lookonce.data.dataset import Dataset, raise_errors
from lookonce.data.reading import choose, find_splits
from lookonce.detector import Detector, Result
from lookonce.errors import DatasetError, ImageError
from lookonce.files import PathLike
from lookonce.metrics.report import Report, check_scorable, score
from lookonce.metrics.results import Results, read_coco_results
from lookonce.model import numbered

# Darknet's settings for scoring. A threshold fit for display would cut the curves short.
CONF = 0.005
IOU = 0.45
MAX_DETECTIONS = 300


def evaluate(
    detector: Detector | PathLike,
    dataset: Dataset | PathLike,
    metric: str = "coco",
    *,
    conf: float = CONF,
    iou: float = IOU,
    max_detections: int = MAX_DETECTIONS,
    tile: int | None = None,
    watch: Callable[[Iterable[Result]], Iterable[Result]] = iter,
) -> Report:
    """Score a detector, or a COCO results file in its place. `watch` can show progress."""
    if not isinstance(dataset, Dataset):
        dataset = split_to_score(dataset)
    check_scorable(dataset, metric)
    if isinstance(detector, str | os.PathLike):
        return score(dataset, read_coco_results(Path(detector), dataset), metric)

    theirs = model_classes(detector.names, dataset.names)
    ours = np.full(len(detector.names), -1)
    for class_id, index in enumerate(theirs):
        if index is not None:
            ours[index] = class_id
    errors: list[ImageError] = []
    stream = detector.stream(
        [sample.path for sample in dataset],
        on_error=errors.append,
        conf=conf,
        iou=iou,
        classes=np.flatnonzero(ours >= 0).tolist() if (ours < 0).any() else None,
        max_detections=max_detections,
        tile=tile,
    )
    # Results come in the dataset's order, without the images that cannot be read.
    waiting = ((index, str(sample.path.expanduser())) for index, sample in enumerate(dataset))
    parts = []
    for result in watch(stream):
        index = next(index for index, source in waiting if source == result.source)
        found = result.detections
        raise_errors(size_problem(dataset[index], (result.width, result.height)))
        parts.append((np.full(len(found), index), ours[found.class_ids], found.xyxy, found.scores))
    if not parts:
        raise DatasetError(f"none of the {len(dataset):,} images can be read: {errors[0]}")

    image, class_ids, boxes, scores = map(np.concatenate, zip(*parts, strict=True))
    report = score(
        dataset, Results(image, class_ids, boxes.astype(float), scores.astype(float)), metric
    )
    lacked = (name for name, index in zip(dataset.names, theirs, strict=True) if index is None)
    missing = tuple(name for name in lacked if name in report.per_class)
    return replace(report, missing_classes=missing, unreadable=tuple(map(str, errors)))


def split_to_score(path: PathLike, split: str | None = None, format: str | None = None) -> Dataset:
    """The named split; by default the validation split, else the only one."""
    splits = find_splits(path, format)
    dataset = splits[choose(splits, split, path)]()
    raise_errors(dataset.problems)
    return dataset


def model_classes(model: tuple[str, ...], dataset: tuple[str, ...]) -> list[int | None]:
    """For each of the dataset's classes, the model's class of that name."""
    if dataset == numbered(len(dataset)):  # Labels with no names use the model's numbers.
        return [index if index < len(model) else None for index in range(len(dataset))]
    matched = match_names(dataset, model)
    if all(index is None for index in matched):
        raise DatasetError(
            f"the model has none of the dataset's classes ({', '.join(dataset[:5])}, ...); "
            f"its own are {', '.join(model[:5])}, ... Give it the right names with --names"
        )
    return matched
