"""Training a backbone as a classifier: at one size, then briefly at twice that, as YOLOv2 did."""

import hashlib
import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torch.nn import functional as F

from lookonce import architectures, draw
from lookonce.architectures.necks import body_layers
from lookonce.darknet.cfg import read_cfg
from lookonce.data.layout import Tree, split_in
from lookonce.detections import Detections
from lookonce.engines.network import Network
from lookonce.engines.pytorch import to_input
from lookonce.errors import DatasetError, ImageError, TrainingError
from lookonce.fitting import for_channels
from lookonce.images import read_reduced
from lookonce.layers import AvgPool, Conv
from lookonce.model import Model
from lookonce.pipeline import in_order
from lookonce.recipes import Recipe
from lookonce.spec import Spec
from lookonce.training import planning
from lookonce.training.augment import recolour
from lookonce.training.batches import THREADS, Batch, Turn, image_at
from lookonce.training.folder import Checkpoint
from lookonce.training.machine import Machine
from lookonce.training.request import Plan, Request
from lookonce.training.splits import MOST_VALIDATION_IMAGES
from lookonce.training.transfer import fresh_arrays

SIZE = 224
LARGE_FROM = 0.9

_LEAST_CROP = 0.4  # Of the shorter side.
_SMOOTHING = 0.1

Example = tuple[Path, int]


@dataclass
class Classification:
    train: list[Example]
    val: list[Example]
    spec: Spec  # At the large size.
    plan: Plan
    machine: Machine

    def __post_init__(self) -> None:
        self.training_images, self.validation_images = len(self.train), len(self.val)
        self._side = self.spec.width

    def batch(self, turn: Turn) -> Batch:
        # However few its steps, a run ends at the large size.
        last = (turn.step + 1) * self.plan.images_per_step >= (self.plan.epochs or np.inf) * len(
            self.train
        )
        self._side = side = self.spec.width // (1 if turn.progress >= LARGE_FROM or last else 2)
        chosen = [self.train[image_at(n, len(self.train), self.plan.seed)] for n in turn.positions]

        def make(example: Example, position: int) -> np.ndarray:
            random, recipe = np.random.default_rng([self.plan.seed, 1, position]), self.plan.recipe
            pixels = _square(example[0], side, random.uniform(_LEAST_CROP, 1), random.random(2))
            pixels = pixels[:, ::-1] if recipe.flip and random.random() < 0.5 else pixels
            return for_channels(
                recolour(np.ascontiguousarray(pixels), recipe, random), self.spec.channels
            )

        pixels = np.stack(list(THREADS.map(make, chosen, turn.positions)))
        return Batch(pixels, np.array([class_id for _, class_id in chosen]))

    def loss(self, outputs: list[Tensor], batch: Batch, seen: int) -> dict[str, Tensor]:
        truth = torch.as_tensor(batch.targets, device=outputs[0].device)
        return {"class": F.cross_entropy(outputs[0].flatten(1), truth, label_smoothing=_SMOOTHING)}

    def validate(self, model: Model) -> dict[str, float]:
        guesses = self._classify(model, self.val).argmax(axis=1)
        return {"accuracy": float(np.mean(guesses == [class_id for _, class_id in self.val]))}

    def illustrate(self, model: Model) -> Image.Image:
        examples, side = self.val[:: max(1, len(self.val) // 6)][:6], self._side
        return draw.sheet(
            (
                _square(path, side),
                Detections(np.array([0, 0, side, side]), own.max(), own.argmax(), model.names),
            )
            for (path, _), own in zip(examples, self._classify(model, examples), strict=True)
        )

    def _classify(self, model: Model, examples: list[Example]) -> np.ndarray:
        network = Network(model).eval().to(self.machine.device).channels_last()
        size, shares = self.plan.recipe.batch, []
        for start in range(0, len(examples), size):
            squares = THREADS.map(
                lambda one: _square(one[0], self._side), examples[start : start + size]
            )
            pixels = torch.from_numpy(
                np.stack([for_channels(one, self.spec.channels) for one in squares])
            )
            with torch.inference_mode(), self.machine.autocast():
                (logits,) = network(to_input(pixels.to(self.machine.device), self.machine.type))
            shares.append(logits.flatten(1).softmax(1).cpu().numpy())
        return np.concatenate(shares)


def _square(
    path: Path, side: int, share: float = 1.0, where: np.ndarray | float = 0.5
) -> np.ndarray:
    """A square of `share` of the image's shorter side."""
    pixels, _ = read_reduced(path, lambda size: (round(side / share),) * 2)
    crop = max(1, round(share * min(pixels.shape[:2])))
    top, left = ((np.array(pixels.shape[:2]) - crop) * where).astype(int)
    return cv2.resize(pixels[top : top + crop, left : left + crop], (side, side))


def prepare(
    folder: Path,
    request: Request,
    resumed: Checkpoint | None,
    machine: Machine,
    say: Callable[[str], None],
) -> tuple[Model, Plan, Classification]:
    recipe = Recipe(freeze=0, learning_rate=2e-3).updated(request.settings)
    names, train, val = _examples(folder, recipe.holdout, request.seed or 0, say)
    digest = hashlib.sha256(repr([(path.name, n) for path, n in train]).encode()).hexdigest()
    if resumed:
        model, plan = resumed.model, resumed.plan
        if plan.data != digest:
            raise TrainingError("the training images have changed, so the run cannot resume")
    else:
        side = 2 * (request.size if isinstance(request.size, int) else SIZE)
        spec = _classifier(request.model or "darknet19", len(names), side)
        model = Model(spec, fresh_arrays(spec, request.seed or 0), names)
        recipe = planning.settled(recipe, request, spec, [], len(train), machine)
        epochs = None if request.minutes else request.epochs or planning.default_epochs(len(train))
        plan = Plan(request, recipe, epochs, [], machine.processes, machine.precision, digest)
        say(f"Starting from random weights, at {side // 2} pixels and then at {side}.")
    return model, plan, Classification(train, val, model.spec, plan, machine)


def _classifier(name: str, classes: int, side: int) -> Spec:
    """A network's body with a mean and a linear layer after it. Its outputs are logits."""
    whole = read_cfg(name) if name.lower().endswith(".cfg") else architectures.build(name)
    layers = (*body_layers(whole), AvgPool(), Conv(classes))
    spec = Spec(side, side, layers, whole.channels)
    spec.resized(side // 2, side // 2)  # Refuses a first size that does not fit.
    return spec


def _examples(
    folder: Path, holdout: float, seed: int, say: Callable[[str], None]
) -> tuple[tuple[str, ...], list[Example], list[Example]]:
    """FOLDER/CLASS/..., or FOLDER/train/CLASS/... beside FOLDER/val/CLASS/..."""
    if not folder.is_dir():
        raise DatasetError(f"{folder}: no such folder")
    splits = {split_in(path.name): path for path in folder.iterdir() if path.is_dir()}
    has_splits = "train" in splits and not any(
        p.parent == splits["train"] for p in Tree(splits["train"]).images()
    )
    homes = (
        [splits[name] for name in ("train", "val") if name in splits] if has_splits else [folder]
    )
    found = [
        [
            (path, path.relative_to(home).parts[0])
            for path in _readable(home, say)
            if path.parent != home
        ]
        for home in homes
    ]
    names = tuple(sorted({name for part in found for _, name in part}))
    if len(names) < 2:
        raise DatasetError(f"{folder}: expected a folder of images for each of two or more classes")
    class_id = {name: index for index, name in enumerate(names)}
    train, *rest = ([(path, class_id[name]) for path, name in part] for part in found)
    random = np.random.default_rng(seed)
    if rest and rest[0]:
        return (
            names,
            train,
            [rest[0][n] for n in random.permutation(len(rest[0]))[:MOST_VALIDATION_IMAGES]],
        )
    shuffled = [train[n] for n in random.permutation(len(train))]
    count = int(np.clip(round(holdout * len(train)), 1, MOST_VALIDATION_IMAGES))
    return names, shuffled[count:], shuffled[:count]


def _readable(home: Path, say: Callable[[str], None]) -> list[Path]:
    def fault(path: Path) -> ImageError | None:
        try:
            read_reduced(path, lambda size: (1, 1))
        except ImageError as error:
            return error
        return None

    paths = Tree(home).images()
    faults = list(in_order(fault, paths, os.cpu_count() or 1))
    if errors := [error for error in faults if error]:
        say(f"Skipped {len(errors):,} unreadable image(s), such as {errors[0]}")
    return [path for path, error in zip(paths, faults, strict=True) if not error]
