"""Pairing detections with truths under VOC's rules."""

from typing import NamedTuple

import numpy as np

from lookonce import boxes
from lookonce.data.dataset import Dataset
from lookonce.metrics.results import Results


class Matches(NamedTuple):
    """For each detection, by falling score. Equal scores keep their order."""

    order: np.ndarray  # Its index in the results.
    truth: np.ndarray  # The index, among the dataset's objects, of the one that it finds; else -1.
    counted: np.ndarray  # False where it lies on a difficult or crowd object.


def is_optional(objects: np.ndarray) -> np.ndarray:
    """Objects that a detector is neither asked to find nor blamed for finding."""
    return objects["difficult"] | objects["crowd"]


def match(dataset: Dataset, results: Results, iou: float, any_class: bool = False) -> Matches:
    """Each detection goes to the truth that it overlaps most; only the first there finds it."""
    objects, owners = dataset.objects()
    order = np.argsort(-results.scores, kind="stable")
    nearest = np.full(len(order), -1)
    by_image = np.argsort(results.image[order], kind="stable")
    images = np.arange(len(dataset) + 1)
    found_at = np.searchsorted(results.image[order][by_image], images).tolist()
    truths_at = np.searchsorted(owners, images).tolist()
    for image in np.intersect1d(owners, results.image).tolist():
        ranks = by_image[found_at[image] : found_at[image + 1]]
        own, found = objects[truths_at[image] : truths_at[image + 1]], order[ranks]
        ious = boxes.iou(results.boxes[found, None], own["box"])
        if not any_class:
            ious[results.class_ids[found, None] != own["class_id"]] = -1
        hit = ious.max(axis=1) >= iou - 1e-9  # `boxes.iou` is a hair low, to be safe from 0 / 0.
        nearest[ranks[hit]] = truths_at[image] + ious.argmax(axis=1)[hit]

    counted = ~np.append(is_optional(objects), False)[nearest]
    truth = np.full(len(order), -1)
    _, first = np.unique(nearest, return_index=True)
    truth[first] = nearest[first]
    return Matches(order, truth, counted)
