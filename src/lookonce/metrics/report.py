"""A model's scores on a dataset."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from lookonce.data.dataset import Dataset
from lookonce.errors import DatasetError, SettingError
from lookonce.metrics import voc
from lookonce.metrics.coco import coco_scores
from lookonce.metrics.matching import is_optional
from lookonce.metrics.results import Results

METRICS = {
    "coco": "COCO: 101 points, IoU 0.50 to 0.95, 100 detections an image and class",
    "voc07": "VOC2007: 11 points, IoU 0.5",
    "voc": "VOC2010 and later: all points, IoU 0.5",
}


@dataclass(frozen=True, eq=False)
class Report:
    """Scores run from 0 to 1. Means are over the classes that have objects to find."""

    metric: str
    map: float
    map50: float
    per_class: dict[str, float] = field(repr=False)
    per_class50: dict[str, float] = field(repr=False)
    figures: dict[str, float | None] = field(repr=False)  # COCO's twelve.
    dataset: Dataset = field(repr=False)
    results: Results = field(repr=False)
    missing_classes: tuple[str, ...] = ()  # The model lacks them, so they score 0.
    unreadable: tuple[str, ...] = ()  # Messages. These images' objects count as missed.

    @cached_property
    def curves(self) -> dict[str, voc.Curve]:
        """Precision and recall at IoU 0.5."""
        return {self.dataset.names[n]: curve for n, curve in self._curves.items()}

    @cached_property
    def best_f1(self) -> voc.BestF1:
        return voc.best_f1(self._curves)

    @cached_property
    def confusion(self) -> np.ndarray:
        """At the threshold of best F1: true classes by found ones, each with "nothing" last."""
        return voc.confusion(self.dataset, self.results, self.best_f1.conf)

    @cached_property
    def _curves(self) -> dict[int, voc.Curve]:
        return voc.curves(self.dataset, self.results)

    def record(self) -> dict[str, Any]:
        """Plain values, as `eval --json` prints them."""
        return {
            "metric": self.metric,
            "map": self.map,
            "map50": self.map50,
            "per_class": self.per_class,
            "figures": self.figures,
            "split": self.dataset.split,
            "images": len(self.dataset),
            "best_f1": self.best_f1._asdict(),
            "missing_classes": list(self.missing_classes),
            "unreadable": list(self.unreadable),
        }


def check_scorable(dataset: Dataset, metric: str) -> None:
    if metric not in METRICS:
        raise SettingError(f"metric must be one of {', '.join(METRICS)}, not {metric!r}")
    if all(is_optional(sample.objects).all() for sample in dataset):
        raise DatasetError(f"the {dataset.split} split has no objects to find, so it has no score")


def score(dataset: Dataset, results: Results, metric: str = "coco") -> Report:
    check_scorable(dataset, metric)
    figures: dict[str, float | None] = {}
    if metric == "coco":
        figures, ap, ap50 = coco_scores(dataset, results)
    else:
        area = voc.ap_11_points if metric == "voc07" else voc.ap_all_points
        ap = ap50 = {n: area(curve) for n, curve in voc.curves(dataset, results).items()}
    means = [float(np.mean(list(values.values()))) for values in (ap, ap50)]
    named = [{dataset.names[n]: value for n, value in values.items()} for values in (ap, ap50)]
    return Report(metric, means[0], means[1], named[0], named[1], figures, dataset, results)
