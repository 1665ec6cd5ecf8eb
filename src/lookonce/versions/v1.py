"""YOLOv1: each cell predicts a few boxes and one set of classes, all as plain numbers."""

import numpy as np

from lookonce import boxes
from lookonce.boxes import Array, array_namespace
from lookonce.layers import V1Head
from lookonce.recipes import Recipe
from lookonce.versions.assignment import Assignment, Pairs, Terms, Truths, learns_iou, settle
from lookonce.versions.functions import cross_entropy, like, softmax, squared_error
from lookonce.versions.grid import Decoded, Grid, Priors


def to_rows(head: V1Head, output: Array) -> Array:
    """The output is three blocks: classes, confidences, boxes. A cell's rows share its classes."""
    xp, cells, slots = array_namespace(output), head.side**2, head.slots
    flat = xp.reshape(output, (-1, head.needs))
    first, second = cells * head.classes, cells * (head.classes + slots)
    classes = xp.reshape(flat[:, :first], (-1, cells, 1, head.classes))
    confidence = xp.reshape(flat[:, first:second], (-1, cells, slots, 1))
    box = xp.reshape(flat[:, second:], (-1, cells, slots, 4))
    rows = xp.concat([box, confidence, xp.concat([classes] * slots, axis=2)], axis=-1)
    return xp.reshape(rows, (-1, cells * slots, 5 + head.classes))


def decode(head: V1Head, rows: Array, priors: Priors) -> Decoded:
    centre = (priors.cell + rows[..., 0:2]) * priors.cell_size
    size = priors.anchor * (rows[..., 2:4] * rows[..., 2:4] if head.sqrt else rows[..., 2:4])
    classes = softmax(rows[..., 5:]) if head.softmax else rows[..., 5:]
    return Decoded(boxes.corners(centre, size), rows[..., 4], classes)


def cutoff(head: V1Head, conf: float) -> float:
    """Class values have no bound, so no confidence is too low to give a score above `conf`."""
    return -np.inf


def encode(head: V1Head, truth: np.ndarray, priors: Priors) -> np.ndarray:
    """The centre within the cell, and the root of the size as a share of the image."""
    offset = boxes.centres(truth) / priors.cell_size - priors.cell
    size = boxes.sizes(truth) / priors.anchor
    return np.concatenate([offset, np.sqrt(size) if head.sqrt else size], axis=-1)


def assign(
    head: V1Head, grid: Grid, rows: np.ndarray, truths: Truths, recipe: Recipe
) -> Assignment:
    """A cell learns the first truth whose centre it holds, with one responsible box.

    Batches list their truths in random order, so the first is a random one.
    """
    predicted = decode(head, rows, grid.priors()).boxes
    first_row = grid.index(grid.cell_of(truths.centres), 0)
    _, truth = np.unique(truths.image * rows.shape[1] + first_row, return_index=True)
    image, rivals = truths.image[truth, None], first_row[truth, None] + np.arange(head.slots)

    target = truths.boxes[truth, None]
    merit = ious = boxes.iou(predicted[image, rivals], target)
    if recipe.responsible == "confidence":
        merit = rows[image, rivals, 4]
    elif recipe.responsible == "iou_then_distance":
        gap = predicted[image, rivals] - target
        distance = ((boxes.centres(gap) / grid.size) ** 2) + (boxes.sizes(gap) / grid.size) ** 2
        merit = np.where(ious.max(axis=1, keepdims=True) > 0, ious, -distance.sum(axis=-1))
    responsible = Pairs(truth, first_row[truth] + merit.argmax(axis=1))

    ignored = np.zeros(rows.shape[:2], bool)
    ignored[image, rivals] = recipe.loser == "none"
    rescore = learns_iou(recipe, head.rescore)
    assigned = settle([responsible], truths, predicted, ignored, head.classes, rescore=rescore)
    if recipe.loser == "iou":
        won = assigned.positive[image, rivals]
        assigned.objectness[image, rivals] = np.where(won, assigned.objectness[image, rivals], ious)
    return assigned


def loss(
    head: V1Head, grid: Grid, rows: Array, assigned: Assignment, recipe: Recipe, seen: int
) -> Terms:
    """Five squared errors. Darknet's gradients are those of half of each."""
    half = 0.5 if recipe.loss == "darknet" else 1.0
    chosen = rows[assigned.image, assigned.row]
    target = like(encode(head, assigned.boxes, grid.priors(assigned.row)), rows)
    one_hot = like(assigned.classes, rows)

    centre = half * squared_error(chosen[:, 0:2], target[:, 0:2])
    size = half * squared_error(chosen[:, 2:4], target[:, 2:4])
    confidence = half * (rows[..., 4] - like(assigned.objectness, rows)) ** 2
    if head.softmax:
        classes = cross_entropy(chosen[:, 5:], one_hot)
    else:
        classes = half * squared_error(chosen[:, 5:], one_hot)
    return {
        "centre": head.coord_scale * assigned.spread(centre),
        "size": head.coord_scale * assigned.spread(size),
        "object": head.object_scale * confidence * like(assigned.positive, rows),
        "no object": head.noobject_scale * confidence * like(assigned.negative, rows),
        "class": head.class_scale * assigned.spread(classes),
    }
