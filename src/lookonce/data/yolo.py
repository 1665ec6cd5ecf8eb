"""Pairing images with their YOLO label files."""

import os
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from lookonce.data.dataset import Dataset, Problem, Sample, objects_of
from lookonce.data.yolo_labels import read_labels
from lookonce.errors import ImageError
from lookonce.images import image_size
from lookonce.model import numbered

NAMES_FILES = ("classes.txt", "labels.txt", "_classes.txt", "_darknet.labels")
_IMAGE_FOLDERS = ("images", "jpegimages")


class LabelFinder:
    """Knows where an image's label file may lie. Each folder is listed once."""

    def __init__(self) -> None:
        self._near: dict[Path, list[dict[str, Path]]] = {}
        self.listed: dict[Path, dict[str, Path]] = {}

    def find(self, image: Path) -> list[Path]:
        if (folder := image.parent) not in self._near:
            self._near[folder] = [self._list(home) for home in _label_folders(folder)]
        return [files[image.stem] for files in self._near[folder] if image.stem in files]

    def _list(self, folder: Path) -> dict[str, Path]:
        if folder not in self.listed:
            names = os.listdir(folder)  # noqa: PTH208
            self.listed[folder] = {n[:-4]: folder / n for n in names if n[-4:].lower() == ".txt"}
        return self.listed[folder]


def _label_folders(folder: Path) -> list[Path]:
    """The image's own, `labels` in or beside it, and `labels` in place of the last `images`."""
    parts = folder.absolute().parts
    at = max((i for i, part in enumerate(parts) if part.lower() in _IMAGE_FOLDERS), default=None)
    homes = [folder]
    for name in ("labels", "Labels"):
        if at is not None:
            homes.append(Path(*parts[:at], name, *parts[at + 1 :]))
        homes += [folder / name, folder.absolute().parent / name]
    return list({home.resolve(): home for home in homes if home.is_dir()}.values())


def read_images(
    images: Sequence[Path],
    names: tuple[str, ...] | None,
    split: str,
    problems: list[Problem],
    *,
    whole_folders: bool,
    keypoints: bool = False,
) -> Dataset:
    """With `whole_folders`, a label file that no image claims is a problem."""
    finder, samples = LabelFinder(), []
    for image in dict.fromkeys(images):
        files = finder.find(image)
        readings = [read_labels(f, len(names or ()), problems, keypoints) for f in files] or [[]]
        if not files:
            problems.append(Problem(image, None, "missing_labels", "no label file: background"))
        elif any(other != readings[0] for other in readings[1:]):
            message = f"{files[0]} and {files[1]} both label it, and differ; remove one"
            problems.append(Problem(image, None, "ambiguous", message))
        try:
            size = image_size(image)
        except ImageError as error:
            cause = str(error).removeprefix(f"{image}: ")
            problems.append(Problem(image, None, "unreadable_image", cause))
            size = None
        rows = np.array(readings[0]).reshape(-1, 6)
        objects = objects_of(rows[:, :4] * ((size or (1, 1)) * 2), rows[:, 4], line=rows[:, 5])
        samples.append(Sample(image, files[0] if files else None, image.stem, size, objects))

    if whole_folders:
        claimed = {image.stem for image in images}
        problems += [
            Problem(file, None, "orphan_labels", "no image has this label file's name")
            for files in finder.listed.values()
            for stem, file in files.items()
            if stem not in claimed and file.name not in NAMES_FILES and _holds_boxes(file)
        ]
    if names is None:
        highest = (sample.class_ids.max() for sample in samples if len(sample.objects))
        names = numbered(1 + int(max(highest, default=-1)))
    return Dataset(names, samples, "yolo", split, problems)


def _holds_boxes(file: Path) -> bool:
    return bool(read_labels(file, None, []))
