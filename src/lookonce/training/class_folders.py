"""A classifier's data: FOLDER/CLASS/..., or FOLDER/train/CLASS/... beside FOLDER/val/CLASS/..."""

import os
from collections.abc import Callable
from pathlib import Path

import numpy as np

from lookonce.data.layout import Tree, split_in
from lookonce.errors import DatasetError, ImageError
from lookonce.images import read_reduced
from lookonce.pipeline import in_order
from lookonce.training.splits import MOST_VALIDATION_IMAGES, held_out

Example = tuple[Path, int]


def read_class_folders(
    folder: Path, holdout: float, seed: int, say: Callable[[str], None]
) -> tuple[tuple[str, ...], list[Example], list[Example]]:
    """The class names, and the examples to learn from and to validate on."""
    found = [_named_images(home, say) for home in _homes(folder)]
    names = tuple(sorted({name for part in found for _, name in part}))
    if len(names) < 2:
        raise DatasetError(f"{folder}: expected a folder of images for each of two or more classes")
    class_id = {name: index for index, name in enumerate(names)}
    train, *others = ([(path, class_id[name]) for path, name in part] for part in found)

    def shuffled(examples: list[Example]) -> list[Example]:
        return [examples[n] for n in np.random.default_rng(seed).permutation(len(examples))]

    if any(others):
        return names, train, shuffled(others[0])[:MOST_VALIDATION_IMAGES]
    train, count = shuffled(train), held_out(len(train), holdout)
    return names, train[count:], train[:count]


def _homes(folder: Path) -> list[Path]:
    """The folders that hold the class folders, the training split's first."""
    if not folder.is_dir():
        raise DatasetError(f"{folder}: no such folder")
    splits = {split_in(path.name): path for path in folder.iterdir() if path.is_dir()}
    train = splits.get("train")
    # A folder called "train" that holds images itself is a class of vehicle.
    if train is None or any(path.parent == train for path in Tree(train).images()):
        return [folder]
    return [splits[name] for name in ("train", "val") if name in splits]


def _named_images(home: Path, say: Callable[[str], None]) -> list[tuple[Path, str]]:
    paths = [path for path in Tree(home).images() if path.parent != home]
    faults = list(in_order(_fault, paths, os.cpu_count() or 1))
    if errors := [error for error in faults if error]:
        say(f"Skipped {len(errors):,} unreadable image(s), such as {errors[0]}")
    sound = (path for path, error in zip(paths, faults, strict=True) if not error)
    return [(path, path.relative_to(home).parts[0]) for path in sound]


def _fault(path: Path) -> ImageError | None:
    try:
        read_reduced(path, lambda size: (1, 1))
    except ImageError as error:
        return error
    return None
