"""The choices that a run makes for itself, from the data and the machine."""

import hashlib
from dataclasses import replace

import numpy as np

from lookonce.data.dataset import Dataset
from lookonce.errors import SettingError
from lookonce.recipes import Recipe
from lookonce.spec import Spec
from lookonce.training.batches import largest_scale
from lookonce.training.machine import Machine
from lookonce.training.request import Request
from lookonce.training.tied import tiable_layer

# Layers this fine see edges and textures, which carry over, and are the dearest to train.
# v2 must carry small objects down to its one coarse grid, so more of it has to learn.
_FROZEN_STRIDE = {0: 8, 1: 8, 2: 2, 3: 8}
_DARKNET_BATCH = 64


def default_epochs(images: int) -> int:
    """A small dataset needs many passes, and a large one cannot afford them."""
    return int(np.clip(round(850 / images**0.5), 20, 150))


def settled(
    recipe: Recipe,
    request: Request,
    spec: Spec,
    pretrained: list[int],
    images: int,
    machine: Machine,
) -> Recipe:
    """The recipe with each automatic setting given its value."""
    if recipe.multi_scale and not spec.resizable:
        raise SettingError("this network has one input size, so multi_scale must be false")
    if recipe.freeze < 0:
        stride = _FROZEN_STRIDE[spec.version]
        weighted = sorted({index for index, _, _ in spec.tensors()})
        learning = (n for n in weighted if n not in pretrained or spec.reductions[n] > stride)
        recipe = replace(recipe, freeze=next(learning, weighted[-1]))
    if all(index < recipe.freeze for index, _, _ in spec.tensors()):
        raise SettingError(f"freeze={recipe.freeze} leaves no layer to train")
    if not recipe.batch:
        scale = largest_scale(spec, recipe) ** 2
        recipe = replace(recipe, batch=machine.batch_size(spec, scale, images))
    if request.recipe == "darknet" and "accumulate" not in request.settings:
        asked = dict(spec.notes).get("batch", "")  # A cfg that is set for testing says 1.
        batch = int(asked) if asked.isdecimal() and int(asked) > 1 else _DARKNET_BATCH
        recipe = replace(recipe, accumulate=max(1, batch // (recipe.batch * machine.processes)))
    return replace(
        recipe, tie_cells=recipe.tie_cells and tiable_layer(spec) not in (None, *pretrained)
    )


def digest(dataset: Dataset) -> str:
    objects, owners = dataset.objects()
    parts = (
        repr([dataset.names, [sample.path.name for sample in dataset]]).encode(),
        owners.tobytes(),
    )
    return hashlib.sha256(
        b"".join([*parts, objects["box"].tobytes(), objects["class_id"].tobytes()])
    ).hexdigest()
