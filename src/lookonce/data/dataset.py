"""Labelled images, whatever format they came in."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from lookonce.errors import DatasetError

# Problems of these kinds would give wrong boxes, so they stop training and scoring.
ERRORS = frozenset({"bad_label", "wrong_unit", "unknown_class", "ambiguous", "size_mismatch"})


@dataclass(frozen=True)
class Problem:
    file: Path
    line: int | None
    kind: str
    message: str

    @property
    def is_error(self) -> bool:
        return self.kind in ERRORS

    def __str__(self) -> str:
        return f"{self.file}{f', line {self.line}' if self.line else ''}: {self.message}"


# One record for each box. `line` and `id` are 0 where the format has none.
OBJECT = np.dtype(
    [
        ("box", np.float64, 4),
        ("class_id", np.int64),
        ("line", np.int64),
        ("difficult", bool),
        ("crowd", bool),
        ("area", np.float64),
        ("id", np.int64),
    ]
)


def objects_of(
    boxes: Sequence[Sequence[float]] | np.ndarray,
    class_ids: Sequence[int] | np.ndarray,
    **columns: object,
) -> np.ndarray:
    objects = np.zeros(len(class_ids), OBJECT)
    objects["box"] = corners = np.reshape(boxes, (-1, 4))
    objects["class_id"] = class_ids
    objects["area"] = (corners[:, 2] - corners[:, 0]) * (corners[:, 3] - corners[:, 1])
    for name, values in columns.items():
        objects[name] = values
    return objects


@dataclass(frozen=True, slots=True, eq=False)
class Sample:
    """An image and its objects. Boxes are corners in pixels of the upright image, from 0."""

    path: Path
    label_file: Path | None
    id: int | str
    size: tuple[int, int] | None  # As the labels state or assume it.
    objects: np.ndarray = field(repr=False)

    @property
    def boxes(self) -> np.ndarray:
        return self.objects["box"]

    @property
    def class_ids(self) -> np.ndarray:
        return self.objects["class_id"]

    @property
    def difficult(self) -> np.ndarray:
        return self.objects["difficult"]

    @property
    def crowd(self) -> np.ndarray:
        return self.objects["crowd"]

    @property
    def area(self) -> np.ndarray:
        return self.objects["area"]

    def problem(self, kind: str, message: str, line: int = 0) -> Problem:
        return Problem(self.label_file or self.path, int(line) or None, kind, message)


@dataclass(frozen=True, eq=False)
class Dataset(Sequence[Sample]):
    names: tuple[str, ...]
    samples: Sequence[Sample] = field(repr=False)
    format: str
    split: str = "all"
    problems: Sequence[Problem] = field(default=(), repr=False)
    category_ids: tuple[int, ...] | None = field(default=None, repr=False)  # COCO's own.
    parts: frozenset[str] = field(default=frozenset(), repr=False)  # The splits that it joins.

    def __len__(self) -> int:
        return len(self.samples)

    def __getitem__(self, index):  # type: ignore[no-untyped-def]
        if isinstance(index, slice):
            return replace(self, samples=self.samples[index])
        return self.samples[index]

    def objects(self) -> tuple[np.ndarray, np.ndarray]:
        """Every object, and the index of the sample that holds each."""
        counts = [len(sample.objects) for sample in self.samples]
        joined = b"".join(sample.objects.tobytes() for sample in self.samples)
        return np.frombuffer(joined, OBJECT), np.repeat(np.arange(len(counts)), counts)

    def class_counts(self) -> np.ndarray:
        return np.bincount(self.objects()[0]["class_id"], minlength=len(self.names))

    def image_sizes(self, unknown: float) -> np.ndarray:
        """Each sample's width and height as its labels state them, (samples, 2)."""
        return np.array([sample.size or (unknown, unknown) for sample in self]).reshape(-1, 2)

    def renamed(self, names: tuple[str, ...]) -> "Dataset":
        """The same objects, numbered by a class list that holds every name of this one."""
        if names[: len(self.names)] == self.names:
            same = self.category_ids if names == self.names else None
            return replace(self, names=names, category_ids=same)
        new_id = np.array([names.index(name) for name in self.names])
        samples = [replace(sample, objects=sample.objects.copy()) for sample in self.samples]
        for sample in samples:
            sample.class_ids[:] = new_id[sample.class_ids]
        return replace(self, names=names, samples=samples, category_ids=None)


# A dataset's splits by name. Each is read when it is called.
Splits = dict[str, Callable[[], Dataset]]


def with_same_names(parts: Sequence[Dataset]) -> list[Dataset]:
    names = parts[0].names
    for part in parts[1:]:
        known = set(names)
        names += tuple(name for name in part.names if name not in known)
    return [part.renamed(names) for part in parts]


def join(parts: Sequence[Dataset]) -> Dataset:
    """One dataset that holds each image of the parts once."""
    parts = with_same_names(parts)
    if len(parts) == 1:
        return parts[0]
    samples = {sample.path: sample for part in parts for sample in part}
    problems = dict.fromkeys(problem for part in parts for problem in part.problems)
    whole = replace(parts[0], split="all", parts=frozenset(part.split for part in parts))
    return replace(whole, samples=list(samples.values()), problems=list(problems))


def raise_errors(problems: Iterable[Problem]) -> None:
    if errors := [problem for problem in problems if problem.is_error]:
        more = f" ({len(errors) - 1} more; `lookonce check` lists them)" if errors[1:] else ""
        raise DatasetError(f"{errors[0]}{more}")
