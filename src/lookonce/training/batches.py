"""Training batches. Each follows from the seed and its number alone, so a run can resume."""

import os
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from lookonce.boxes import Size
from lookonce.fitting import for_channels
from lookonce.recipes import Recipe
from lookonce.spec import Spec
from lookonce.training.augment import Picture, augment
from lookonce.training.pictures import Pictures
from lookonce.versions.assignment import Truths

MULTI_SCALE_SIDES = range(320, 609, 32)
MULTI_SCALE_EVERY = 10
MOSAIC_ENDS = 0.85  # The end of a run sees whole images, as detection will.

_GROWTH = (0.6, 0.8)
THREADS = ThreadPoolExecutor(min(os.cpu_count() or 1, 16), "lookonce-batches")


class Turn(NamedTuple):
    """Which images a pass takes, and when."""

    positions: range  # In the endless, reshuffled sequence of the training images.
    step: int
    progress: float


class Batch(NamedTuple):
    pixels: np.ndarray  # (n, height, width, channels) uint8.
    targets: Truths | np.ndarray


def image_at(position: int, count: int, seed: int) -> int:
    return int(_shuffled(count, seed, position // count)[position % count])


@lru_cache(maxsize=4)
def _shuffled(count: int, seed: int, epoch: int) -> np.ndarray:
    return np.random.default_rng([seed, 0, epoch]).permutation(count)


def largest_scale(spec: Spec, recipe: Recipe) -> float:
    """The most that any batch is larger than the network's own size."""
    return MULTI_SCALE_SIDES[-1] / max(spec.size) if recipe.multi_scale else 1.0


@dataclass(frozen=True)
class Batches:
    pictures: Pictures  # At `largest_scale`.
    spec: Spec
    rectangular: bool
    recipe: Recipe
    seed: int
    images_per_step: int

    def __call__(self, turn: Turn) -> Batch:
        scale, recipe = self.scale(turn), self._augmentation(turn)
        size, shrink = self.size(scale), scale / largest_scale(self.spec, recipe)

        def make(position: int) -> Picture:
            random, count = np.random.default_rng([self.seed, 1, position]), len(self.pictures)
            first = self.pictures[image_at(position, count, self.seed)]
            return augment(
                first,
                lambda: self.pictures[int(random.integers(count))],
                size,
                shrink,
                recipe,
                random,
            )

        made = list(THREADS.map(make, turn.positions))
        truths = Truths(
            np.repeat(np.arange(len(made)), [len(picture.boxes) for picture in made]),
            np.concatenate([picture.class_ids for picture in made]),
            np.concatenate([picture.boxes for picture in made], dtype=np.float32),
        )
        return Batch(np.stack([for_channels(p.pixels, self.spec.channels) for p in made]), truths)

    def _augmentation(self, turn: Turn) -> Recipe:
        """A run of few epochs cannot learn its images by heart, so it gets them plainer."""
        recipe = self.recipe
        epochs = turn.step * self.images_per_step / len(self.pictures) / max(turn.progress, 1e-9)
        strength = min(1, epochs / recipe.full_epochs) if recipe.full_epochs else 1
        mosaic = recipe.mosaic * strength * (turn.progress < MOSAIC_ENDS)
        return replace(
            recipe, mosaic=mosaic, zoom=recipe.zoom**strength, jitter=recipe.jitter * strength
        )

    def scale(self, turn: Turn) -> float:
        if self.recipe.multi_scale:
            random = np.random.default_rng([self.seed, 2, turn.step // MULTI_SCALE_EVERY])
            return int(random.choice(MULTI_SCALE_SIDES)) / max(self.spec.size)
        if turn.progress < self.recipe.grow and self.spec.resizable:
            return _GROWTH[int(turn.progress / self.recipe.grow * len(_GROWTH))]
        return 1.0

    def size(self, scale: float) -> Size:
        """With `rect` it is the average image's shape, so that no work goes into padding."""
        if not self.spec.resizable:
            return self.spec.size
        sides = np.array(self.spec.size)
        if self.rectangular:
            sides = self.pictures.mean_size / largest_scale(self.spec, self.recipe)
        cells = np.maximum(1, (sides * scale / self.spec.stride).round()).astype(int)
        return int(cells[0]) * self.spec.stride, int(cells[1]) * self.spec.stride
