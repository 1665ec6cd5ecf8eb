"""YOLOv3: v2's boxes at several scales, with every class a yes or no of its own.

`scale_xy` and `new_coords` are YOLOv4's and v7's variations. By default they change nothing.
"""

import numpy as np

from lookonce import boxes
from lookonce.boxes import Array, array_namespace
from lookonce.layers import V3Head
from lookonce.recipes import Recipe
from lookonce.versions import anchored, assignment
from lookonce.versions.assignment import Assignment, Pairs, Terms, Truths
from lookonce.versions.functions import (
    binary_cross_entropy,
    bounded_exp,
    like,
    logit,
    sigmoid,
    squared_error,
)
from lookonce.versions.grid import Decoded, Grid, Priors

to_rows = anchored.to_rows


def decode(head: V3Head, rows: Array, priors: Priors) -> Decoded:
    squashed = rows if head.new_coords else sigmoid(rows)
    offset = head.scale_xy * squashed[..., 0:2] - (head.scale_xy - 1) / 2
    centre = (priors.cell + offset) * priors.cell_size
    growth = 4 * rows[..., 2:4] * rows[..., 2:4] if head.new_coords else bounded_exp(rows[..., 2:4])
    size = priors.anchor * growth
    return Decoded(boxes.corners(centre, size), squashed[..., 4], squashed[..., 5:])


def cutoff(head: V3Head, conf: float) -> float:
    """A row whose t_o is under this has no score above `conf`."""
    return conf if head.new_coords else anchored.cutoff(conf)


def encode(head: V3Head, truth: np.ndarray, priors: Priors) -> np.ndarray:
    """The targets of sigmoid(t_x), sigmoid(t_y), t_w and t_h."""
    offset = boxes.centres(truth) / priors.cell_size - priors.cell
    squashed = (offset + (head.scale_xy - 1) / 2) / head.scale_xy
    growth = boxes.sizes(truth) / priors.anchor
    size = logit(np.sqrt(growth / 4)) if head.new_coords else np.log(growth)
    return np.concatenate([squashed, size], axis=-1)


def assign(
    head: V3Head, grid: Grid, rows: np.ndarray, truths: Truths, recipe: Recipe
) -> Assignment:
    """Each truth picks the anchor of the nearest shape among all scales', and so its scale."""
    predicted = decode(head, rows[..., :5], grid.priors()).boxes
    best = assignment.anchor_ious(head, truths).argmax(axis=1)[:, None] == head.mask

    claims = [
        assignment.extra_claims(head, grid, truths, best, recipe),
        assignment.in_own_cell(best, grid, truths),
    ]
    if recipe.loss == "darknet" and head.truth_thresh < 1:  # Good predictions count as well.
        ious, nearest = assignment.nearest_truths(predicted, truths)
        image, row = np.nonzero(ious > head.truth_thresh)
        claims.insert(0, Pairs(nearest[image, row], row))
    return assignment.settle(
        claims,
        truths,
        predicted,
        assignment.ignored_rows(head, grid, predicted, truths, recipe),
        head.classes,
        rescore=assignment.learns_iou(recipe, cfg_says=False),
        unite_classes=recipe.loss == "darknet",
    )


def loss(
    head: V3Head, grid: Grid, rows: Array, assigned: Assignment, recipe: Recipe, seen: int
) -> Terms:
    """Binary cross-entropy for objectness and classes, and one of three losses for boxes."""
    xp = array_namespace(rows)
    logits = logit(rows) if head.new_coords else rows
    chosen, one_hot = logits[assigned.image, assigned.row], like(assigned.classes, rows)
    target = like(encode(head, assigned.boxes, grid.priors(assigned.row)), rows)
    objectness = binary_cross_entropy(logits[..., 4], like(assigned.objectness, rows))
    classes = xp.sum(binary_cross_entropy(chosen[:, 5:], one_hot), axis=-1)

    if recipe.loss == "giou":
        priors = anchored.priors(grid, assigned, rows)
        box = anchored.giou_loss(decode(head, rows[assigned.image, assigned.row], priors), assigned)
    elif recipe.loss == "darknet":
        # Darknet leaves the sigmoid's slope out of its gradient, which makes this cross-entropy.
        centre = xp.sum(binary_cross_entropy(chosen[:, 0:2], target[:, 0:2]), axis=-1)
        size = squared_error(chosen[:, 2:4], target[:, 2:4]) / 2
        box = (centre + size) * like(anchored.small_box_weight(grid, assigned), rows)
    else:
        box = anchored.box_error(chosen, target)
    return anchored.terms(assigned, box, objectness, classes)
