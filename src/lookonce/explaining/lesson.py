"""Running one labelled image through detection and through the training objective."""

import os
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from lookonce import architectures, loading
from lookonce.classnames import match_names
from lookonce.data.dataset import Dataset, Sample
from lookonce.detections import Detections
from lookonce.engines import Engine
from lookonce.errors import DatasetError, ModelError
from lookonce.files import PathLike
from lookonce.fitting import fit_image, for_channels, place
from lookonce.layers import Head
from lookonce.model import Model
from lookonce.recipes import Recipe
from lookonce.selection import Scored, Selection
from lookonce.spec import Spec
from lookonce.training.anchoring import with_fitted_anchors
from lookonce.training.pictures import read_picture
from lookonce.training.transfer import fresh_arrays, transfer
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


def find_sample(dataset: Dataset, image: Path) -> Sample:
    """The sample that is this file or, if the file is a copy or just a name, its one namesake."""
    namesakes = [sample for sample in dataset if sample.path.name == image.name]
    same = [sample for sample in namesakes if sample.path.resolve() == image.resolve()]
    if len(found := same[:1] or namesakes) != 1:
        cause = "several images of this name; give the full path" if found else "no such image"
        raise DatasetError(f"{image}: the dataset has {cause}")
    return found[0]


def subject(model: Model | PathLike | None, dataset: Dataset, **how: Any) -> tuple[Model, bool]:
    """The model to explain, and whether it was trained. It has a class for each of the truths."""
    name = os.fspath(model or how["cfg"] or "") if not isinstance(model, Model) else ""
    if name.lower().endswith(".cfg") or (name in architectures.NAMES and not Path(name).is_file()):
        spec, _, _ = loading.describe_model(name, size=how["size"])
        fit = loading.checked_fit(how["fit"] or ("rect" if spec.resizable else "stretch"), spec)
        loaded, trained = _untrained(spec, dataset.names, fit), False
    else:
        loaded, trained = loading.load_model(model, **how), True
    if not loaded.spec.heads:
        raise ModelError("this network has no detection head to explain")
    return loaded, trained


def set_up(model: Model, trained: bool, dataset: Dataset, recipe: Recipe) -> tuple[Model, str]:
    """A model that lacks the dataset's classes is prepared for them as `train` would do it."""
    used = {dataset.names[n] for n in np.unique(dataset.objects()[0]["class_id"])}
    if trained and None not in match_names(list(used), model.names):
        return model, "The predictions are the trained model's."
    note = "The network is untrained, so its predictions are those of the first training step."
    if trained:
        model, _ = transfer(model, _untrained(model.spec, dataset.names, model.fit))
        note = "The model lacks some of these classes, so their outputs are new and untrained."
    if recipe.fit_anchors and model.spec.version > 1 and used:
        model, _ = with_fitted_anchors(model, dataset, seed=0)
        note += " Its anchors are fitted to the dataset."
    return model, note


def _untrained(spec: Spec, names: tuple[str, ...], fit: Any) -> Model:
    spec = spec.with_classes(len(names)) if spec.heads else spec
    return Model(
        spec, fresh_arrays(spec, seed=0), names if spec.heads else ("",) * spec.classes, fit
    )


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
    losses = head_losses(spec, [rows[None] for rows, _ in heads], truths, recipe, model.seen)
    scales = [
        Scale(head, own.grid, rows, own.assigned, own.terms)
        for head, own, (rows, _) in zip(spec.heads.values(), losses, heads, strict=True)
    ]
    above = selection.pairs(spec, heads)
    kept = selection.detections(above, spec.size, model.names)
    return Lesson(spec, model.names, recipe, selection, pixels, truths, scales, above, kept)
