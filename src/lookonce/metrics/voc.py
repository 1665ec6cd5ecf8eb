"""Precision, recall and what follows from them, at one IoU threshold."""

from typing import NamedTuple

import numpy as np

from lookonce.data.dataset import Dataset
from lookonce.metrics.matching import is_optional, match
from lookonce.metrics.results import Results


class Curve(NamedTuple):
    """After each of a class's detections, by falling score."""

    scores: np.ndarray
    precision: np.ndarray
    recall: np.ndarray


class BestF1(NamedTuple):
    conf: float
    f1: float


def curves(dataset: Dataset, results: Results, iou: float = 0.5) -> dict[int, Curve]:
    """A curve for each class that has objects to find."""
    objects, _ = dataset.objects()
    totals = np.bincount(objects["class_id"][~is_optional(objects)])
    matches = match(dataset, results, iou)
    order, hit = matches.order[matches.counted], matches.truth[matches.counted] >= 0
    class_ids, found = results.class_ids[order], {}
    for class_id in np.flatnonzero(totals).tolist():
        own = class_ids == class_id
        hits = np.cumsum(hit[own])
        precision = hits / np.arange(1, len(hits) + 1)
        found[class_id] = Curve(results.scores[order[own]], precision, hits / totals[class_id])
    return found


def envelope(curve: Curve) -> np.ndarray:
    """At each point, the best precision at that recall or any higher."""
    return np.maximum.accumulate(curve.precision[::-1])[::-1]


def ap_all_points(curve: Curve) -> float:
    return float(np.diff(curve.recall, prepend=0) @ envelope(curve))


def ap_11_points(curve: Curve) -> float:
    reached = np.searchsorted(curve.recall, np.arange(11) / 10)
    return float(np.append(envelope(curve), 0)[reached].mean())


def best_f1(class_curves: dict[int, Curve]) -> BestF1:
    """The score threshold, in steps of 0.01, at which the classes' mean F1 is highest."""
    thresholds, total = np.arange(100) / 100, np.zeros(100)
    for scores, precision, recall in class_curves.values():
        f1 = 2 * precision * recall / np.maximum(precision + recall, 1e-12)
        total += np.append(0, f1)[np.searchsorted(-scores, -thresholds)]
    ties = np.flatnonzero(total == total.max())
    best = ties[len(ties) // 2]
    return BestF1(float(thresholds[best]), float(total[best] / max(1, len(class_curves))))


def confusion(dataset: Dataset, results: Results, conf: float, iou: float = 0.5) -> np.ndarray:
    """Counts by true class (rows) and found class (columns). The last of each is "nothing"."""
    objects, nothing = dataset.objects()[0], len(dataset.names)
    sure = Results(*(column[results.scores > conf] for column in results))
    order, truth, counted = match(dataset, sure, iou, any_class=True)
    true_class = np.append(objects["class_id"], nothing)[truth]
    missed = ~is_optional(objects)
    missed[truth[truth >= 0]] = False
    table = np.zeros((nothing + 1, nothing + 1), int)
    np.add.at(table, (true_class[counted], sure.class_ids[order][counted]), 1)
    np.add.at(table, (objects["class_id"][missed], nothing), 1)
    return table
