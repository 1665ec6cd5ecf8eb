"""The whole loss of a batch: every head's terms, weighted and scaled as a recipe says."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from lookonce.boxes import Array
from lookonce.recipes import Recipe
from lookonce.spec import Spec
from lookonce.versions import version_of
from lookonce.versions.assignment import Assignment, Terms, Truths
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
    pool: Callable[[np.ndarray], np.ndarray] = lambda counts: counts,
) -> list[HeadLoss]:
    """Assign and score each head's rows. All the terms add up to the loss.

    Where a batch is shared among processes, `pool` gives the mean of their counts.
    """
    heads = []
    for (index, head), own in zip(spec.heads.items(), rows, strict=True):
        version, grid = version_of(head), grid_of(spec, index)
        plain = own if isinstance(own, np.ndarray) else own.detach().cpu().numpy()
        assigned = version.assign(head, grid, plain, truths, recipe)
        heads.append(
            HeadLoss(grid, assigned, version.loss(head, grid, own, assigned, recipe, seen))
        )

    positives = sum(len(head.assigned.row) for head in heads)
    counted = sum(int((~head.assigned.ignored).sum()) for head in heads)
    counts = pool(np.array([len(rows[0]), positives, counted], np.float64))
    for _, _, terms in heads:
        for name, term in terms.items():
            terms[name] = term * _weight(name, recipe, *counts.tolist())
    return heads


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
