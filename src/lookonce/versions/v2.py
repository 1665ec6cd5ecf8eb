"""YOLOv2: each box is an offset from a cell and a multiple of an anchor, with its own classes."""

import numpy as np

from lookonce import boxes
from lookonce.boxes import Array, array_namespace
from lookonce.layers import V2Head
from lookonce.recipes import Recipe
from lookonce.versions import anchored, assignment
from lookonce.versions.assignment import Assignment, Terms, Truths
from lookonce.versions.functions import (
    binary_cross_entropy,
    bounded_exp,
    cross_entropy,
    like,
    sigmoid,
    softmax,
    squared_error,
)
from lookonce.versions.grid import Decoded, Grid, Priors

WARM_UP_IMAGES = 12_800
WARM_UP_WEIGHT = 0.01

to_rows = anchored.to_rows


def decode(head: V2Head, rows: Array, priors: Priors) -> Decoded:
    centre = (priors.cell + sigmoid(rows[..., 0:2])) * priors.cell_size
    size = priors.anchor * bounded_exp(rows[..., 2:4])
    classes = softmax(rows[..., 5:]) if head.softmax else sigmoid(rows[..., 5:])
    return Decoded(boxes.corners(centre, size), sigmoid(rows[..., 4]), classes)


def cutoff(head: V2Head, conf: float) -> float:
    """A row whose t_o is under this has no score above `conf`."""
    return anchored.cutoff(conf)


def encode(head: V2Head, truth: np.ndarray, priors: Priors) -> np.ndarray:
    """The targets of sigmoid(t_x), sigmoid(t_y), t_w and t_h."""
    offset = boxes.centres(truth) / priors.cell_size - priors.cell
    return np.concatenate([offset, np.log(boxes.sizes(truth) / priors.anchor)], axis=-1)


def assign(
    head: V2Head, grid: Grid, rows: np.ndarray, truths: Truths, recipe: Recipe
) -> Assignment:
    """Each truth picks, in the cell that holds its centre, the anchor of the nearest shape."""
    predicted = decode(head, rows[..., :6], grid.priors()).boxes
    ious = assignment.anchor_ious(head, truths)
    if recipe.loss == "darknet" and not head.bias_match:  # The predicted shapes compete instead.
        rivals = grid.index(grid.cell_of(truths.centres)[:, None], np.arange(head.slots))
        shapes = boxes.sizes(predicted[truths.image[:, None], rivals])
        ious = boxes.shape_iou(truths.sizes[:, None], shapes)
    best = ious.argmax(axis=1)[:, None] == head.mask

    claims = [
        assignment.extra_claims(head, grid, truths, best, recipe),
        assignment.in_own_cell(best, grid, truths),
    ]
    ignored = assignment.ignored_rows(head, grid, predicted, truths, recipe)
    rescore = assignment.learns_iou(recipe, head.rescore)
    return assignment.settle(claims, truths, predicted, ignored, head.classes, rescore=rescore)


def loss(
    head: V2Head, grid: Grid, rows: Array, assigned: Assignment, recipe: Recipe, seen: int
) -> Terms:
    """v3's loss with softmax classes or, as Darknet has it, halved squared errors."""
    xp = array_namespace(rows)
    chosen, one_hot = rows[assigned.image, assigned.row], like(assigned.classes, rows)
    target = like(encode(head, assigned.boxes, grid.priors(assigned.row)), rows)
    if head.softmax:
        classes = cross_entropy(chosen[:, 5:], one_hot)
    else:
        classes = xp.sum(binary_cross_entropy(chosen[:, 5:], one_hot), axis=-1)

    if recipe.loss == "giou":
        priors = anchored.priors(grid, assigned, rows)
        box = anchored.giou_loss(decode(head, chosen, priors), assigned)
    else:
        box = anchored.box_error(chosen, target)
    if recipe.loss != "darknet":
        objectness = binary_cross_entropy(rows[..., 4], like(assigned.objectness, rows))
        return anchored.terms(assigned, box, objectness, classes)

    box = box / 2 * like(anchored.small_box_weight(grid, assigned), rows)
    objectness = (sigmoid(rows[..., 4]) - like(assigned.objectness, rows)) ** 2 / 2
    scale = np.where(assigned.positive, head.object_scale, head.noobject_scale)
    terms = anchored.terms(
        assigned, head.coord_scale * box, like(scale, rows) * objectness, head.class_scale * classes
    )
    # Early on, every other box is drawn towards its anchor, in the middle of its cell.
    drift = squared_error(sigmoid(rows[..., 0:2]), 0.5) + squared_error(rows[..., 2:4], 0.0)
    weight = WARM_UP_WEIGHT * (seen < WARM_UP_IMAGES) * ~assigned.positive
    return terms | {"warm-up": like(weight, rows) * drift / 2}
