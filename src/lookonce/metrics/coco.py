"""COCO's twelve figures, from hotcoco."""

from typing import NamedTuple

import numpy as np

from lookonce import boxes
from lookonce.data.dataset import Dataset
from lookonce.metrics.matching import is_optional
from lookonce.metrics.results import Results

FIGURES = (
    *("AP", "AP50", "AP75", "AP small", "AP medium", "AP large"),
    *("AR1", "AR10", "AR100", "AR small", "AR medium", "AR large"),
)


class CocoScores(NamedTuple):
    figures: dict[str, float | None]  # None where the dataset has no object of that size.
    ap: dict[int, float]  # For each class that has objects to find.
    ap50: dict[int, float]


def coco_scores(dataset: Dataset, results: Results) -> CocoScores:
    """VOC's difficult objects are treated as crowds, the only kind that COCO can ignore."""
    from hotcoco import COCO, COCOeval

    # Equal scores are ranked by image id, so the ids must keep their order.
    ids = [sample.id for sample in dataset]
    sortable = dataset.format == "coco" and len(set(map(type, ids))) == 1
    numbers = 1 + (np.argsort(np.argsort(ids, kind="stable")) if sortable else np.arange(len(ids)))
    objects, owners = dataset.objects()
    truth = COCO.from_arrays(
        images=[{"id": number, "width": 1, "height": 1} for number in numbers.tolist()],
        categories=[{"id": n + 1, "name": str(n)} for n in range(len(dataset.names))],
        image_ids=numbers[owners],
        category_ids=objects["class_id"] + 1,
        boxes=_xywh(objects["box"]),
        area=np.ascontiguousarray(objects["area"]),
        iscrowd=is_optional(objects),
    )
    columns = numbers[results.image], _xywh(results.boxes), results.scores, results.class_ids + 1
    evaluator = COCOeval(truth, truth.load_res(np.column_stack(columns)), "bbox")
    evaluator.evaluate()
    evaluator.accumulate()
    evaluator.summary_lines()

    figures = {
        n: None if v < 0 else float(v) for n, v in zip(FIGURES, evaluator.stats, strict=True)
    }
    # IoUs by recalls by classes, for objects of any size and the most detections.
    precision = np.asarray((evaluator.eval or {})["precision"])[..., 0, -1]
    present = np.flatnonzero(precision[0, 0] >= 0).tolist()
    return CocoScores(
        figures,
        {class_id: float(precision[..., class_id].mean()) for class_id in present},
        {class_id: float(precision[0, :, class_id].mean()) for class_id in present},
    )


def _xywh(corners: np.ndarray) -> np.ndarray:
    # Rounding takes back the error of left + width - left, which can tip an IoU of exactly 0.5.
    return np.column_stack([corners[:, :2], boxes.sizes(corners).round(9)])
