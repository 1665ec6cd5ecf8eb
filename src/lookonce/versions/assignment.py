"""Which prediction learns which truth. Assignment has no gradient, so it is plain NumPy."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from lookonce import boxes
from lookonce.boxes import Array, array_namespace
from lookonce.layers import V2Head, V3Head
from lookonce.recipes import Recipe
from lookonce.versions.grid import Grid

# A loss term's value at each prediction, (images, predictions), under its name.
Terms = dict[str, Array]

TEXTBOOK_IGNORE_IOU = 0.5


class Truths(NamedTuple):
    """The labelled objects of a batch."""

    image: np.ndarray  # (n,) index in the batch.
    class_ids: np.ndarray  # (n,)
    boxes: np.ndarray  # (n, 4) corners in input pixels.

    @property
    def centres(self) -> np.ndarray:
        return boxes.centres(self.boxes)

    @property
    def sizes(self) -> np.ndarray:
        return boxes.sizes(self.boxes)


class Pairs(NamedTuple):
    """Truths, each with a row of one head in that truth's image."""

    truth: np.ndarray
    row: np.ndarray


@dataclass(frozen=True)
class Assignment:
    """What one head should have predicted. A row is positive, ignored or else negative."""

    # One entry for each positive:
    image: np.ndarray
    row: np.ndarray
    truth: np.ndarray
    boxes: np.ndarray  # The truth's corners.
    classes: np.ndarray  # One-hot.
    ious: np.ndarray  # Of the predicted box with the truth.
    # (images, predictions):
    objectness: np.ndarray
    ignored: np.ndarray

    @property
    def positive(self) -> np.ndarray:
        positive = np.zeros_like(self.ignored)
        positive[self.image, self.row] = True
        return positive

    @property
    def negative(self) -> np.ndarray:
        return ~self.positive & ~self.ignored

    def spread(self, values: Array) -> Array:
        """The positives' values at their places among all predictions, with 0 elsewhere."""
        xp = array_namespace(values)
        everywhere = xp.zeros(self.ignored.shape, dtype=values.dtype, device=values.device)
        everywhere[self.image, self.row] = values
        return everywhere


def settle(
    claims: list[Pairs],
    truths: Truths,
    predicted: np.ndarray,
    ignored: np.ndarray,
    classes: int,
    *,
    rescore: bool,
    unite_classes: bool = False,
) -> Assignment:
    """Give each claimed row to its last claim. With `rescore`, objectness learns the IoU."""
    claimant, claimed = (np.concatenate(parts) for parts in zip(*claims, strict=True))
    places = truths.image[claimant] * ignored.shape[1] + claimed
    _, from_end, positive_of = np.unique(places[::-1], return_index=True, return_inverse=True)
    truth, row = claimant[::-1][from_end], claimed[::-1][from_end]
    image = truths.image[truth]

    one_hot = np.zeros((len(row), classes), np.float32)
    one_hot[np.arange(len(row)), truths.class_ids[truth]] = 1
    if unite_classes:
        one_hot[positive_of, truths.class_ids[claimant[::-1]]] = 1
    objectness = np.zeros(ignored.shape, np.float32)
    ious = boxes.iou(predicted[image, row], truths.boxes[truth])
    objectness[image, row] = ious if rescore else 1
    ignored = ignored.copy()
    ignored[image, row] = False
    return Assignment(image, row, truth, truths.boxes[truth], one_hot, ious, objectness, ignored)


def anchor_ious(head: V2Head | V3Head, truths: Truths) -> np.ndarray:
    """The shape IoU of each truth with each anchor of every scale, (truths, anchors)."""
    return boxes.shape_iou(truths.sizes[:, None], np.array(head.anchors, np.float32))


def in_own_cell(chosen: np.ndarray, grid: Grid, truths: Truths) -> Pairs:
    """The rows of the slots that a (truths, slots) table picks, in each truth's cell."""
    truth, slot = np.nonzero(chosen)
    return Pairs(truth, grid.index(grid.cell_of(truths.centres[truth]), slot))


def extra_claims(
    head: V2Head | V3Head, grid: Grid, truths: Truths, best: np.ndarray, recipe: Recipe
) -> Pairs:
    """More positives for each truth, weakest first: every anchor above `anchor_iou`, in its own
    cell and in the two nearest if a box from there can reach `neighbour_iou`."""
    ious = anchor_ious(head, truths)[:, head.mask]
    truth, slot = np.nonzero(best | (ious > recipe.anchor_iou))
    centre = truths.centres[truth] / grid.cell_size
    own = grid.cell_of(truths.centres[truth])
    towards = np.where(centre - own < 0.5, -1, 1)
    cells = own + towards * np.array([[0, 0], [1, 0], [0, 1]])[:, None]

    reach = getattr(head, "scale_xy", 1.0) / 2
    nearest = np.clip(centre, cells + 0.5 - reach, cells + 0.5 + reach) * grid.cell_size
    reachable = boxes.iou(boxes.corners(nearest, truths.sizes[truth]), truths.boxes[truth])
    usable = (reachable > recipe.neighbour_iou) & (recipe.neighbour_iou < 1)
    usable &= ((cells >= 0) & (cells < (grid.columns, grid.rows))).all(axis=-1)
    usable[0] = True

    strength = ious[truth, slot] - np.abs(centre - cells - 0.5).sum(axis=-1)
    order = np.argsort(strength[usable], kind="stable")
    claimant = np.broadcast_to(truth, usable.shape)
    return Pairs(claimant[usable][order], grid.index(cells, slot)[usable][order])


def nearest_truths(predicted: np.ndarray, truths: Truths) -> tuple[np.ndarray, np.ndarray]:
    """For each predicted box, its best IoU with a truth in its image, and that truth."""
    best, which = np.zeros(predicted.shape[:2], np.float32), np.zeros(predicted.shape[:2], int)
    for image in np.unique(truths.image):  # One table an image keeps crowded batches small.
        (own,) = np.nonzero(truths.image == image)
        ious = boxes.iou(truths.boxes[own, None], predicted[image])
        best[image], which[image] = ious.max(axis=0), own[ious.argmax(axis=0)]
    return best, which


def ignored_rows(
    head: V2Head | V3Head, grid: Grid, predicted: np.ndarray, truths: Truths, recipe: Recipe
) -> np.ndarray:
    """The rows that are too near a truth to be taught as background."""
    if recipe.ignore == "prediction":
        return nearest_truths(predicted, truths)[0] > head.ignore_thresh
    ignored = np.zeros(predicted.shape[:2], bool)
    if recipe.ignore == "anchor":
        near = anchor_ious(head, truths)[:, head.mask] > TEXTBOOK_IGNORE_IOU
        truth, row = in_own_cell(near, grid, truths)
        ignored[truths.image[truth], row] = True
    return ignored


def learns_iou(recipe: Recipe, cfg_says: bool) -> bool:
    """Whether a positive's objectness target is its IoU, not 1."""
    return cfg_says if recipe.objectness == "cfg" else recipe.objectness == "iou"
