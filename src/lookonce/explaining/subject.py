"""The image and the model that a page is about."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np

from lookonce import architectures, loading
from lookonce.classnames import match_names
from lookonce.data.dataset import Dataset, Sample
from lookonce.errors import DatasetError
from lookonce.files import PathLike
from lookonce.model import Fit, Model
from lookonce.recipes import Recipe, recipe_for
from lookonce.training.request import Request
from lookonce.training.start import size_is_open
from lookonce.training.suiting import suited
from lookonce.training.transfer import transfer, untrained


class Subject(NamedTuple):
    model: Model  # It has a class for each of the truths.
    recipe: Recipe
    note: str  # What its predictions are worth.


def find_sample(dataset: Dataset, image: Path) -> Sample:
    """The sample that is this file or, if the file is a copy or just a name, its one namesake."""
    namesakes = [sample for sample in dataset if sample.path.name == image.name]
    same = [sample for sample in namesakes if sample.path.resolve() == image.resolve()]
    if len(found := same[:1] or namesakes) != 1:
        cause = "several images of this name; give the full path" if found else "no such image"
        raise DatasetError(f"{image}: the dataset has {cause}")
    return found[0]


def prepare(
    model: Model | PathLike | None,
    dataset: Dataset,
    recipe: str,
    settings: Mapping[str, object] | None,
    cfg: PathLike | None,
    names: loading.Names | None,
    size: loading.SizeLike | None,
    fit: Fit | None,
) -> Subject:
    """A model that lacks the dataset's classes is set up for them as `train` would do it."""
    name = "a loaded model" if isinstance(model, Model) else os.fspath(model or cfg or "builtin")
    used = [dataset.names[class_id] for class_id in np.flatnonzero(dataset.class_counts())]
    if name.lower().endswith(".cfg") or (name in architectures.NAMES and not Path(name).is_file()):
        ready = untrained(loading.describe_model(name, size=size)[0], dataset.names, fit, seed=0)
        note = "The network is untrained, so its predictions are those of the first training step."
    else:
        loaded = loading.load_model(model, cfg=cfg, names=names, size=size, fit=fit)
        if loaded.spec.heads and None not in match_names(used, loaded.names):
            chosen = recipe_for(recipe, loaded.spec, settings)
            return Subject(loaded, chosen, "The predictions are the trained model's.")
        ready, _ = transfer(loaded, untrained(loaded.spec, dataset.names, loaded.fit, seed=0))
        note = "The model lacks some of these classes, so their outputs are new and untrained."

    chosen, notes = recipe_for(recipe, ready.spec, settings), [note]
    if used:
        open_size = size_is_open(Request(name, size=size))
        ready = suited(ready, dataset, chosen, open_size, 0, notes.append)
    return Subject(ready, chosen, " ".join(notes))
