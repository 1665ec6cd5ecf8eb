"""Giving a network the input size and the anchors that suit a dataset."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from lookonce import boxes
from lookonce.data.anchors import box_sizes, fit_anchors, mean_iou
from lookonce.data.dataset import Dataset
from lookonce.layers import V2Head, V3Head
from lookonce.model import Model
from lookonce.recipes import Recipe

SIDES = range(320, 641, 32)

# The input is sized so that only this share of the objects are under this many pixels across.
_SMALL_SHARE, _SMALL_PIXELS = 0.25, 36


def suited(
    model: Model,
    dataset: Dataset,
    recipe: Recipe,
    size_is_open: bool,
    seed: int,
    say: Callable[[str], None],
) -> Model:
    if recipe.fit_size and size_is_open and model.spec.resizable:
        side = _side_for(model, dataset)
        model = replace(model, spec=model.spec.resized(side, side))
        say(f"Fitted the input to the boxes: {side} pixels (--size picks another).")
    if recipe.fit_anchors and model.spec.version > 1:
        model, iou = _with_fitted_anchors(model, dataset, seed)
        say(f"Fitted anchors to the boxes: mean IoU {iou:.2f}.")
    return model


def _side_for(model: Model, dataset: Dataset) -> int:
    """Each class has an equal say, as it has in mAP."""
    sizes, class_ids = box_sizes(dataset, (1000, 1000), model.fit)
    if not len(sizes):
        return model.spec.width
    shares, votes = np.sqrt(boxes.area(sizes)) / 1000, 1 / np.bincount(class_ids)[class_ids]
    small = np.quantile(shares, _SMALL_SHARE, weights=votes, method="inverted_cdf")
    return min(SIDES, key=lambda side: abs(side * small - _SMALL_PIXELS))


def _with_fitted_anchors(model: Model, dataset: Dataset, seed: int) -> tuple[Model, float]:
    """The model with anchors clustered on the dataset, and their mean IoU with its boxes."""
    spec = model.spec
    heads = {n: head for n, head in spec.heads.items() if isinstance(head, V2Head | V3Head)}
    used = sorted({anchor for head in heads.values() for anchor in head.mask})
    sizes, _ = box_sizes(dataset, spec.size, model.fit)
    fitted = np.maximum(fit_anchors(sizes, len(used), seed).round(), 1)  # Darknet reads them whole.
    anchors, layers = tuple((width, height) for width, height in fitted.tolist()), list(spec.layers)
    for index, head in heads.items():
        if isinstance(head, V3Head):
            head = replace(head, mask=tuple(map(used.index, head.mask)))
        layers[index] = replace(head, anchors=anchors)
    return replace(model, spec=replace(spec, layers=tuple(layers))), mean_iou(sizes, fitted)
