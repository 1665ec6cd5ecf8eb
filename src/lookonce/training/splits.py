"""Choosing the images to learn from and the ones to validate on."""

from collections.abc import Callable, Mapping
from dataclasses import replace

import numpy as np

from lookonce.data.dataset import Dataset, join, raise_errors, with_same_names
from lookonce.data.reading import choose, find_splits
from lookonce.errors import DatasetError
from lookonce.files import PathLike
from lookonce.metrics.matching import is_optional
from lookonce.recipes import Recipe

MOST_VALIDATION_IMAGES = 1000


def training_splits(
    data: Dataset | PathLike,
    split: str | None,
    format: str | None,
    settings: Mapping[str, object],
    seed: int,
    say: Callable[[str], None],
) -> tuple[Dataset, Dataset]:
    """The test split is never read."""
    if isinstance(data, Dataset):
        if data.split == "all" and {"test", "val"} & data.parts:
            raise DatasetError(
                "this dataset joins all its splits; give its path, or one split of it"
            )
        parts = [data]
    else:
        splits = find_splits(data, format)
        usual = next(
            (name for name in ("train", "trainval", "all", "unlisted") if name in splits), "train"
        )
        only = next(iter(splits)) if len(splits) == 1 and "test" not in splits else usual
        name = choose(splits, split or only, data)
        parts = [splits[name](), *([splits["val"]()] if name != "val" and "val" in splits else [])]
    raise_errors(join(parts).problems)
    train, *others = with_same_names(parts)
    if not _has_objects(train):
        raise DatasetError(f"the {train.split} split has no objects to learn from")

    random, used = np.random.default_rng(seed), {sample.path for sample in train}
    unseen = [sample for part in others for sample in part if sample.path not in used]
    val = replace(train, samples=unseen, split="val", problems=())
    if not _has_objects(val):
        train, val = hold_out(train, Recipe().updated(settings).holdout, random)
        say(f"No separate validation split: holding out {len(val):,} images, drawn by the seed.")
    if len(val) > MOST_VALIDATION_IMAGES:
        say(f"Validating on {MOST_VALIDATION_IMAGES:,} of {len(val):,} images, drawn by the seed.")
        val = _part(val, random.permutation(len(val))[:MOST_VALIDATION_IMAGES])
    return train, val


def _has_objects(dataset: Dataset) -> bool:
    return not all(is_optional(sample.objects).all() for sample in dataset)


def hold_out(
    dataset: Dataset, share: float, random: np.random.Generator
) -> tuple[Dataset, Dataset]:
    order = random.permutation(len(dataset))
    labelled = [index for index in order if not is_optional(dataset[index].objects).all()]
    if len(labelled) < 2:
        raise DatasetError("training needs at least two images with objects, one to validate on")
    # Each side gets at least one image with objects.
    order = np.array([labelled[0], *(n for n in order if n not in labelled[:2]), labelled[1]])
    count = held_out(len(order), share)
    return _part(dataset, order[count:]), replace(_part(dataset, order[:count]), split="val")


def held_out(images: int, share: float) -> int:
    """How many of these images validate."""
    return int(np.clip(round(share * images), 1, MOST_VALIDATION_IMAGES))


def _part(dataset: Dataset, indexes: np.ndarray) -> Dataset:
    return replace(dataset, samples=[dataset[index] for index in np.sort(indexes).tolist()])
