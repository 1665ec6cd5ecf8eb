"""What is in a dataset and what is wrong with it, images included."""

import hashlib
import os
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import combinations
from typing import Any

from lookonce.data.dataset import Dataset, Problem, Sample, join, with_same_names
from lookonce.data.reading import choose, find_splits
from lookonce.errors import ImageError
from lookonce.files import PathLike
from lookonce.images import lacks_its_end, read_reduced
from lookonce.pipeline import in_order

# Splits that are made of others on purpose.
_UNIONS = {"trainval": {"train", "val"}}


@dataclass(frozen=True)
class Findings:
    dataset: Dataset  # Every image once.
    splits: dict[str, Dataset]
    problems: list[Problem]

    def record(self) -> dict[str, Any]:
        """Plain values, as `check --json` prints them."""
        problems = [
            {
                "file": str(p.file),
                "line": p.line,
                "kind": p.kind,
                "message": p.message,
                "error": p.is_error,
            }
            for p in self.problems
        ]
        splits = {name: counts(split) for name, split in self.splits.items()}
        whole = {"format": self.dataset.format, **counts(self.dataset)}
        return {**whole, "splits": splits, "problems": problems}


def counts(dataset: Dataset) -> dict[str, Any]:
    objects, _ = dataset.objects()
    per_class: Counter[str] = Counter(dict.fromkeys(dataset.names, 0))
    for name, count in zip(dataset.names, dataset.class_counts().tolist(), strict=True):
        per_class[name] += count
    return {
        "images": len(dataset),
        "boxes": len(objects) + sum(p.kind == "unknown_class" for p in dataset.problems),
        "difficult": int(objects["difficult"].sum()),
        "crowd": int(objects["crowd"].sum()),
        "classes": dict(per_class),
    }


def check(
    path: PathLike,
    split: str | None = None,
    format: str | None = None,
    watch: Callable[[Iterable[Any], int], Iterable[Any]] = lambda items, total: items,
) -> Findings:
    readers = find_splits(path, format)
    names = [choose(readers, split, path)] if split else sorted(readers, key=_usual_order)
    splits = dict(zip(names, with_same_names([readers[name]() for name in names]), strict=True))
    whole = join(list(splits.values()))

    problems, digests = list(whole.problems), {}
    inspected = watch(in_order(_inspect, whole, os.cpu_count() or 1), len(whole))
    for sample, (found, digest) in zip(whole, inspected, strict=True):
        problems += found
        digests[sample.path] = digest
    problems += _shared_images(splits, digests)
    problems += _shared_labels(whole)
    ranked = sorted(dict.fromkeys(problems), key=lambda p: (not p.is_error, p.kind))
    return Findings(whole, splits, ranked)


def _usual_order(split: str) -> int:
    return {"train": 0, "val": 1, "test": 2}.get(split, 3)


def size_problem(sample: Sample, actual: tuple[int, int]) -> list[Problem]:
    """Labels made for an image of another size, or for one that lay on its side."""
    if sample.size is None or sample.size == actual:
        return []
    cause = "It was resized after labelling, or the size is wrong"
    if sample.size == actual[::-1]:
        cause = "The labelling tool may have ignored its EXIF rotation"
    stated, has = (f"{width}x{height}" for width, height in (sample.size, actual))
    message = f"it states {stated}, but {sample.path.name} is {has} when upright. {cause}"
    return [sample.problem("size_mismatch", message)]


def _inspect(sample: Sample) -> tuple[list[Problem], bytes | None]:
    """A sample's own problems, and a digest of its image's file."""
    problems = list(_repeated_boxes(sample))
    try:
        _, size = read_reduced(sample.path, lambda size: (1, 1))
    except ImageError as error:
        kind = "unreadable_image" if sample.path.exists() else "missing_image"
        cause = str(error).removeprefix(f"{sample.path}: ")
        return [*problems, Problem(sample.path, None, kind, cause)], None
    data = sample.path.read_bytes()
    if lacks_its_end(data):
        message = "this JPEG lacks its last bytes; the picture is whole, and is used"
        problems.append(Problem(sample.path, None, "unfinished_image", message))
    return problems + size_problem(sample, size), hashlib.sha256(data).digest()


def _repeated_boxes(sample: Sample) -> Iterator[Problem]:
    seen = set()
    for box, class_id, line in zip(
        sample.boxes.tolist(), sample.class_ids, sample.objects["line"], strict=True
    ):
        if (key := (*box, class_id)) in seen:
            yield sample.problem("duplicate_box", f"{sample.path.name} has this box twice", line)
        seen.add(key)


def _shared_images(
    splits: dict[str, Dataset], digests: dict[Any, bytes | None]
) -> Iterator[Problem]:
    files = {name: {digests[s.path]: s.path for s in split} for name, split in splits.items()}
    for one, other in combinations(splits, 2):
        if one in _UNIONS.get(other, ()) or (
            other == "trainval" and {"train", "val"} <= files.keys()
        ):
            continue
        for digest, path in files[other].items():
            if digest and (twin := files[one].get(digest)):
                copy = "" if twin == path else f" (as {twin})"
                message = f"this image is in both {other} and {one}{copy}, which flatters scores"
                yield Problem(path, None, "duplicate_image", message)


def _shared_labels(dataset: Dataset) -> Iterator[Problem]:
    owners = defaultdict(list)
    for sample in dataset if dataset.format == "yolo" else ():
        owners[sample.label_file].append(sample.path.name)
    for file, names in owners.items():
        if file and len(names) > 1:
            yield Problem(file, None, "shared_labels", f"it labels both {names[0]} and {names[1]}")
