"""The parts that v2 and v3 have in common."""

import numpy as np

from lookonce import boxes
from lookonce.boxes import Array, array_namespace
from lookonce.layers import V2Head, V3Head
from lookonce.versions.assignment import Assignment, Terms
from lookonce.versions.functions import like, logit, sigmoid, squared_error
from lookonce.versions.grid import Decoded, Grid, Priors


def to_rows(head: V2Head | V3Head, output: Array) -> Array:
    """The output is (images, slots * (5 + classes), grid rows, grid columns)."""
    xp, (_, _, rows, columns) = array_namespace(output), output.shape
    by_cell = xp.permute_dims(output, (0, 2, 3, 1))
    return xp.reshape(by_cell, (-1, rows * columns * head.slots, 5 + head.classes))


def cutoff(conf: float) -> float:
    """A little under the t_o whose sigmoid is `conf`."""
    return float(logit(np.array(conf))) - 1e-3 if conf > 1e-6 else -np.inf


def priors(grid: Grid, assigned: Assignment, rows: Array) -> Priors:
    """The positives' priors, as arrays like `rows`."""
    return Priors.of(like(grid.table[assigned.row], rows))


def box_error(rows: Array, target: Array) -> Array:
    """The squared error of sigmoid(t_x), sigmoid(t_y), t_w and t_h."""
    centre = squared_error(sigmoid(rows[:, 0:2]), target[:, 0:2])
    return centre + squared_error(rows[:, 2:4], target[:, 2:4])


def giou_loss(decoded: Decoded, assigned: Assignment) -> Array:
    return 1 - boxes.giou(decoded.boxes, like(assigned.boxes, decoded.boxes))


def small_box_weight(grid: Grid, assigned: Assignment) -> np.ndarray:
    """Darknet's 2 - wh, with the truth's sides as shares of the image."""
    return 2 - boxes.area(boxes.sizes(assigned.boxes) / grid.size)


def terms(assigned: Assignment, box: Array, objectness: Array, classes: Array) -> Terms:
    """Boxes and classes count for the positives; objectness for all but the ignored."""
    return {
        "box": assigned.spread(box),
        "object": objectness * like(assigned.positive, objectness),
        "no object": objectness * like(assigned.negative, objectness),
        "class": assigned.spread(classes),
    }
