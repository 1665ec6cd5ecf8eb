"""How much each positive counts, where a truth has several and the classes are uneven."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from lookonce.recipes import Recipe
from lookonce.versions.assignment import Assignment, Truths

_LEAST_IOU = 1e-3  # Positives that all miss their truth stand level.


def emphasise(
    heads: Sequence[Assignment], truths: Truths, class_counts: np.ndarray, recipe: Recipe
) -> list[tuple[Assignment, np.ndarray]]:
    """Each head's assignment, and its positives' weights.

    A positive's standing is its IoU against the best for its truth, to the power `focus`. It
    scales the objectness target, so that the best box is the one that suppression keeps.
    `balance` evens out the truths, whatever their positives, and the classes, however common.
    """
    truth = np.concatenate([head.truth for head in heads])
    ious = np.maximum(np.concatenate([head.ious for head in heads]), _LEAST_IOU)
    best = np.zeros(len(truths.boxes))
    np.maximum.at(best, truth, ious)
    standing = (ious / best[truth]) ** recipe.focus
    rivals = np.bincount(truth, standing)[truth] * class_counts[truths.class_ids[truth]]
    weights = standing / rivals**recipe.balance

    ends = np.cumsum([len(head.truth) for head in heads])[:-1]
    rescaled = map(_with_targets_scaled, heads, np.split(standing, ends))
    return list(zip(rescaled, np.split(weights, ends), strict=True))


def _with_targets_scaled(assigned: Assignment, standing: np.ndarray) -> Assignment:
    objectness = assigned.objectness.copy()
    objectness[assigned.image, assigned.row] *= standing
    return replace(assigned, objectness=objectness)
