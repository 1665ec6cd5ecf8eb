"""Giving a network anchors that suit a dataset."""

from dataclasses import replace

import numpy as np

from lookonce.data.anchors import box_sizes, fit_anchors, mean_iou
from lookonce.data.dataset import Dataset
from lookonce.layers import V2Head, V3Head
from lookonce.model import Model


def with_fitted_anchors(model: Model, dataset: Dataset, seed: int) -> tuple[Model, float]:
    """The model with anchors clustered on the dataset, and their mean IoU with its boxes."""
    spec = model.spec
    heads = {n: head for n, head in spec.heads.items() if isinstance(head, V2Head | V3Head)}
    used = sorted({anchor for head in heads.values() for anchor in head.mask})
    sizes = box_sizes(dataset, spec.size, model.fit)
    fitted = np.maximum(fit_anchors(sizes, len(used), seed).round(), 1)  # Darknet reads them whole.
    anchors, layers = tuple((width, height) for width, height in fitted.tolist()), list(spec.layers)
    for index, head in heads.items():
        if isinstance(head, V3Head):
            head = replace(head, mask=tuple(map(used.index, head.mask)))
        layers[index] = replace(head, anchors=anchors)
    return replace(model, spec=replace(spec, layers=tuple(layers))), mean_iou(sizes, fitted)
