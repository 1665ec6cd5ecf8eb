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
# A shallow network has too few others to do without them, so it freezes only its first.
_FROZEN_STRIDE, _SHALLOW_LAYERS = 8, 20
# Few objects cannot replace what pretraining taught, so they get to change it less.
_PRETRAINED_RATES, _ENOUGH_OBJECTS = (0.1, 0.5), 3000
# Starting small saves most on a large input, and costs accuracy on a small one.
_GROWING_SHARE, _GROWS_FROM_SIDE = 0.75, 480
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
    objects: int,
    machine: Machine,
) -> Recipe:
    """The recipe with each automatic setting given its value."""
    if recipe.multi_scale and not spec.resizable:
        raise SettingError("this network has one input size, so multi_scale must be false")
    if recipe.freeze < 0:
        recipe = replace(recipe, freeze=_first_to_learn(spec, pretrained))
    if recipe.pretrained_rate < 0:
        least, most = _PRETRAINED_RATES
        rate = float(np.clip(most * (objects / _ENOUGH_OBJECTS) ** 0.5, least, most))
        recipe = replace(recipe, pretrained_rate=round(rate, 2))
    if recipe.grow < 0:
        grows = spec.resizable and max(spec.size) >= _GROWS_FROM_SIDE
        recipe = replace(recipe, grow=_GROWING_SHARE if grows else 0.0)
    if all(index < recipe.freeze for index, _, _ in spec.tensors()):
        raise SettingError(f"freeze={recipe.freeze} leaves no layer to train")
    if not recipe.batch:
        scale = largest_scale(spec, recipe) ** 2
        recipe = replace(recipe, batch=machine.batch_size(spec, scale, images, bool(pretrained)))
    if request.recipe == "darknet" and "accumulate" not in request.settings:
        asked = dict(spec.notes).get("batch", "")  # A cfg that is set for testing says 1.
        batch = int(asked) if asked.isdecimal() and int(asked) > 1 else _DARKNET_BATCH
        recipe = replace(recipe, accumulate=max(1, batch // (recipe.batch * machine.processes)))
    return replace(
        recipe, tie_cells=recipe.tie_cells and tiable_layer(spec) not in (None, *pretrained)
    )


def _first_to_learn(spec: Spec, pretrained: list[int]) -> int:
    weighted = sorted({index for index, _, _ in spec.tensors()})
    stride = _FROZEN_STRIDE if len(weighted) >= _SHALLOW_LAYERS else 1
    learning = (n for n in weighted if n not in pretrained or spec.reductions[n] > stride)
    return next(learning, weighted[-1])


def digest(dataset: Dataset) -> str:
    objects, owners = dataset.objects()
    parts = (
        repr([dataset.names, [sample.path.name for sample in dataset]]).encode(),
        owners.tobytes(),
    )
    return hashlib.sha256(
        b"".join([*parts, objects["box"].tobytes(), objects["class_id"].tobytes()])
    ).hexdigest()
