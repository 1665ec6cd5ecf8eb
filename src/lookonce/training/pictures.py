"""A dataset's images at the size that the network sees them, kept in bounded memory."""

import os
from collections.abc import Callable
from dataclasses import replace

import cv2
import numpy as np

from lookonce import boxes
from lookonce.boxes import Size
from lookonce.data.check import size_problem
from lookonce.data.dataset import Dataset, Sample, raise_errors
from lookonce.errors import DatasetError, ImageError
from lookonce.images import read_reduced
from lookonce.pipeline import in_order
from lookonce.training.augment import Picture


class Pictures:
    """Reads every image once, to find the bad ones before they can stop a run."""

    def __init__(
        self,
        dataset: Dataset,
        scaled: Callable[[Size], Size],
        cache_bytes: int,
        say: Callable[[str], None],
    ) -> None:
        self._scaled = scaled
        self._cache: dict[int, Picture] = {}
        samples: list[Sample] = []
        sizes, errors, skipped = [], [], 0
        outcomes = in_order(self._try, dataset, os.cpu_count() or 1)
        for sample, outcome in zip(dataset, outcomes, strict=True):
            if isinstance(outcome, ImageError):
                errors.append(outcome)
                continue
            if (cache_bytes := cache_bytes - outcome.pixels.nbytes) >= 0:
                self._cache[len(samples)] = outcome
            samples.append(sample)
            sizes.append(outcome.pixels.shape[1::-1])
            skipped += (~sample.crowd).sum() - len(outcome.boxes)
        if not samples:
            raise DatasetError(f"no image of the {dataset.split} split can be read: {errors[0]}")
        if errors:
            say(f"Skipped {len(errors):,} unreadable {dataset.split} image(s), such as {errors[0]}")
        if skipped:
            say(f"Skipped {skipped:,} {dataset.split} box(es) of no size.")
        self.dataset = replace(dataset, samples=samples)
        self.mean_size: np.ndarray = np.mean(sizes, axis=0)

    def __len__(self) -> int:
        return len(self.dataset)

    def __getitem__(self, index: int) -> Picture:
        return self._cache.get(index) or read_picture(self.dataset[index], self._scaled)

    def _try(self, sample: Sample) -> Picture | ImageError:
        try:
            return read_picture(sample, self._scaled)
        except ImageError as error:
            return error


def read_picture(sample: Sample, scaled: Callable[[Size], Size]) -> Picture:
    """The image at `scaled(its size)`, with the boxes that can be learnt, clipped to it."""
    pixels, size = read_reduced(sample.path, scaled)
    raise_errors(size_problem(sample, size))
    corners = np.clip(sample.boxes, 0, size * 2) * np.tile(np.divide(scaled(size), size), 2)
    usable = (boxes.sizes(corners) > 0).all(axis=1) & ~sample.crowd
    return Picture(cv2.resize(pixels, scaled(size)), corners[usable], sample.class_ids[usable])
