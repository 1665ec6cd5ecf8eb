"""The whole loss of a batch: every head's terms, weighted and scaled as a recipe says."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from lookonce.boxes import Array
from lookonce.recipes import Recipe
from lookonce.spec import Spec
from lookonce.versions import version_of
from lookonce.versions.assignment import Assignment, Terms, Truths
from lookonce.versions.emphasis import emphasise
from lookonce.versions.functions import like
from lookonce.versions.grid import Grid, grid_of


class HeadLoss(NamedTuple):
    grid: Grid
    assigned: Assignment
    terms: Terms


def head_losses(
    spec: Spec,
    rows: Sequence[Array],
    truths: Truths,
    recipe: Recipe,
    seen: int,
    class_counts: np.ndarray | None = None,
    pool: Callable[[np.ndarray], np.ndarray] = lambda counts: counts,
) -> list[HeadLoss]:
    """Assign and score each head's rows. All the terms add up to the loss.

    `class_counts` are the dataset's objects of each class; without them, classes count alike.
    Where a batch is shared among processes, `pool` gives the mean of their counts.
    """
    heads = [(head, grid_of(spec, index)) for index, head in spec.heads.items()]
    assignments = [
        version_of(head).assign(head, grid, _in_numpy(own), truths, recipe)
        for (head, grid), own in zip(heads, rows, strict=True)
    ]
    commonness = np.ones(spec.classes) if class_counts is None else np.maximum(class_counts, 1)
    emphasised = emphasise(assignments, truths, commonness, recipe)

    positives = sum(len(weights) for _, weights in emphasised)
    total = sum(weights.sum() for _, weights in emphasised)
    counted = sum((~assigned.ignored).sum() for assigned in assignments)
    images, positives, total, counted = pool(
        np.array([len(rows[0]), positives, total, counted], np.float64)
    ).tolist()

    losses = []
    for (head, grid), own, (assigned, weights) in zip(heads, rows, emphasised, strict=True):
        emphasis = np.ones(assigned.ignored.shape)  # Over the positives, its mean is 1.
        emphasis[assigned.image, assigned.row] = weights * positives / (total or 1)
        terms = version_of(head).loss(head, grid, own, assigned, recipe, seen)
        for name, term in terms.items():
            weight = _weight(name, recipe, images, positives, counted)
            terms[name] = term * like(weight * emphasis, own)
        losses.append(HeadLoss(grid, assigned, terms))
    return losses


def _in_numpy(rows: Array) -> np.ndarray:
    return rows if isinstance(rows, np.ndarray) else rows.detach().cpu().numpy()


def totals(heads: Sequence[HeadLoss]) -> dict[str, Array]:
    return {name: sum(head.terms[name].sum() for head in heads) for name in heads[0].terms}


def _weight(term: str, recipe: Recipe, images: float, positives: float, counted: float) -> float:
    is_objectness = term in ("object", "no object")
    weight = recipe.class_weight if term == "class" else recipe.box_weight
    if is_objectness:
        weight = recipe.object_weight
    if recipe.scale == "sum":
        return weight / images
    if recipe.scale == "mean":
        return weight / ((counted if is_objectness else positives) or 1)
    return weight / max(positives, images)
