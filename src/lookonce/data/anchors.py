"""Anchors by k-means, with 1 - IoU as the distance."""

import numpy as np

from lookonce import boxes
from lookonce.boxes import Size
from lookonce.data.dataset import Dataset
from lookonce.errors import DatasetError, ImageError, SettingError
from lookonce.fitting import place
from lookonce.images import image_size

MAX_ANCHORS = 100
_MOST_BOXES = 10_000  # A seeded sample of this many gives the same anchors to within a pixel or so.
_RESTARTS = 4
_ROUNDS = 60


def box_sizes(dataset: Dataset, network_size: Size, fit: str) -> tuple[np.ndarray, np.ndarray]:
    """The objects' widths and heights as the network sees them, in pixels, and their classes."""
    scales = np.zeros((len(dataset), 2))
    for index, sample in enumerate(dataset):
        try:
            size = sample.size or image_size(sample.path)
        except ImageError:
            continue
        scales[index] = np.divide(place(size, network_size, fit).scaled, size)
    objects, owners = dataset.objects()
    sizes = boxes.sizes(objects["box"]) * scales[owners]
    usable = (sizes > 0).all(axis=1) & ~objects["crowd"]
    return sizes[usable], objects["class_id"][usable]


def mean_iou(sizes: np.ndarray, anchors: np.ndarray) -> float:
    """The mean, over the boxes, of each one's best shape IoU with an anchor."""
    return float(boxes.shape_iou(sizes[:, None], anchors).max(axis=1).mean())


def fit_anchors(sizes: np.ndarray, count: int, seed: int = 0) -> np.ndarray:
    """`count` widths and heights, by rising area."""
    if not 1 <= count <= MAX_ANCHORS:
        raise SettingError(f"the number of anchors must be from 1 to {MAX_ANCHORS}, not {count}")
    if not len(sizes):
        raise DatasetError("there are no boxes to fit anchors to")
    random = np.random.default_rng(seed)
    sizes = random.permutation(sizes)[:_MOST_BOXES].astype(np.float32)
    tries = [_refine(sizes, _spread_out(sizes, count, random)) for _ in range(_RESTARTS)]
    best = max(tries, key=lambda anchors: mean_iou(sizes, anchors))
    return best[np.argsort(boxes.area(best), kind="stable")]


def _spread_out(sizes: np.ndarray, count: int, random: np.random.Generator) -> np.ndarray:
    """k-means++: each new start is likelier the less the others cover it."""
    starts = sizes[[random.integers(len(sizes))]]
    while len(starts) < count:
        distance = 1 - boxes.shape_iou(sizes[:, None], starts).max(axis=1).astype(np.float64)
        odds = distance**2 + 1e-12
        starts = np.vstack([starts, random.choice(sizes, p=odds / odds.sum())])
    return starts


def _refine(sizes: np.ndarray, anchors: np.ndarray) -> np.ndarray:
    for _ in range(_ROUNDS):
        nearest = boxes.shape_iou(sizes[:, None], anchors).argmax(axis=1)
        moved = anchors.copy()
        for cluster in np.unique(nearest):
            moved[cluster] = np.median(sizes[nearest == cluster], axis=0)
        if np.array_equal(moved, anchors):
            break
        anchors = moved
    return anchors
