"""Running one labelled image through detection and through the training objective."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from lookonce.classnames import match_names
from lookonce.data.dataset import Dataset, Sample
from lookonce.detections import Detections
from lookonce.engines import Engine
from lookonce.errors import ModelError
from lookonce.fitting import fit_image, for_channels, place
from lookonce.layers import Head
from lookonce.model import Model
from lookonce.recipes import Recipe
from lookonce.selection import Scored, Selection
from lookonce.spec import Spec
from lookonce.training.pictures import read_picture
from lookonce.versions import version_of
from lookonce.versions.assignment import Assignment, Terms, Truths
from lookonce.versions.grid import Decoded, Grid
from lookonce.versions.objective import head_losses


@dataclass(frozen=True)
class Scale:
    """One head's view of the image."""

    head: Head
    grid: Grid
    rows: np.ndarray
    assigned: Assignment
    terms: Terms

    @cached_property
    def decoded(self) -> Decoded:
        return version_of(self.head).decode(self.head, self.rows, self.grid.priors())

    @property
    def title(self) -> str:
        return f"{self.grid.columns} x {self.grid.rows} cells"

    def by_cell(self, values: np.ndarray) -> np.ndarray:
        """Values for each row, as (grid rows, grid columns, slots, ...)."""
        return values.reshape(self.grid.rows, self.grid.columns, self.grid.slots, *values.shape[1:])


@dataclass(frozen=True)
class Lesson:
    """Everything is in pixels of the network's input."""

    spec: Spec
    names: tuple[str, ...]
    recipe: Recipe
    selection: Selection
    pixels: np.ndarray
    truths: Truths
    scales: list[Scale]
    above: Scored  # The (box, class) pairs that pass the threshold.
    kept: Detections

    @cached_property
    def lost(self) -> np.ndarray:
        """The truths that no prediction learns."""
        learnt = np.concatenate([scale.assigned.truth for scale in self.scales])
        return np.setdiff1d(np.arange(len(self.truths.boxes)), learnt)


def teach(
    model: Model,
    engine: Engine,
    dataset: Dataset,
    sample: Sample,
    recipe: Recipe,
    selection: Selection,
) -> Lesson:
    picture = read_picture(sample, lambda size: size)
    placement = place(picture.pixels.shape[1::-1], model.spec.size, model.fit, model.spec.stride)
    spec, pixels = model.spec.resized(*placement.size), fit_image(picture.pixels, placement)
    theirs = np.array([index or 0 for index in match_names(dataset.names, model.names)])
    corners = placement.to_input(picture.boxes).astype(np.float32)
    truths = Truths(np.zeros(len(corners), int), theirs[picture.class_ids], corners)

    (heads,) = engine.run([for_channels(pixels, spec.channels)], [-np.inf] * len(spec.heads), False)
    if any(len(rows) and not np.isfinite(rows).all() for rows, _ in heads):
        raise ModelError("the network's outputs are not finite")
    counts = np.bincount(theirs, dataset.class_counts(), minlength=spec.classes)
    batch = [rows[None] for rows, _ in heads]
    losses = head_losses(spec, batch, truths, recipe, model.seen, counts)
    scales = [
        Scale(head, own.grid, rows, own.assigned, own.terms)
        for head, own, (rows, _) in zip(spec.heads.values(), losses, heads, strict=True)
    ]
    above = selection.pairs(spec, heads)
    kept = selection.detections(above, spec.size, model.names)
    return Lesson(spec, model.names, recipe, selection, pixels, truths, scales, above, kept)
