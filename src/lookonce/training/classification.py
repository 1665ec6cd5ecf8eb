"""Training a backbone as a classifier: at one size, then briefly at twice that, as YOLOv2 did."""

import hashlib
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
from lookonce.detections import Detections
from lookonce.engines.network import Network
from lookonce.engines.pytorch import to_input
from lookonce.errors import TrainingError
from lookonce.fitting import for_channels
from lookonce.images import read_reduced
from lookonce.layers import AvgPool, Conv
from lookonce.model import Model
from lookonce.recipes import Recipe
from lookonce.spec import Spec
from lookonce.training import planning
from lookonce.training.augment import recolour
from lookonce.training.batches import THREADS, Batch, Turn, image_at
from lookonce.training.class_folders import Example, read_class_folders
from lookonce.training.folder import Checkpoint
from lookonce.training.machine import Machine
from lookonce.training.request import Plan, Request
from lookonce.training.transfer import fresh_arrays

SIZE = 224
LARGE_FROM = 0.9

_LEAST_CROP = 0.4  # Of the shorter side.
_SMOOTHING = 0.1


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
        length = (self.plan.epochs or np.inf) * len(self.train)
        last = (turn.step + 1) * self.plan.images_per_step >= length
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
    recipe = Recipe(freeze=0, average=True, learning_rate=2e-3).updated(request.settings)
    names, train, val = read_class_folders(folder, recipe.holdout, request.seed or 0, say)
    digest = hashlib.sha256(repr([(path.name, n) for path, n in train]).encode()).hexdigest()
    if resumed:
        model, plan = resumed.model, resumed.plan
        if plan.data != digest:
            raise TrainingError("the training images have changed, so the run cannot resume")
    else:
        side = 2 * (request.size if isinstance(request.size, int) else SIZE)
        spec = _classifier(request.model or "darknet19", len(names), side)
        model = Model(spec, fresh_arrays(spec, request.seed or 0), names)
        recipe = planning.settled(recipe, request, spec, [], len(train), len(train), machine)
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
