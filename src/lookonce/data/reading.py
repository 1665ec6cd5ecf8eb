"""Recognising a dataset's format, and reading the splits that are asked for."""

from collections.abc import Callable
from functools import cache
from pathlib import Path

import numpy as np

from lookonce.data import coco, voc, yolo_sets
from lookonce.data.box_problems import with_box_problems
from lookonce.data.dataset import Dataset, Splits, join, raise_errors
from lookonce.data.layout import Tree, usual_name
from lookonce.errors import DatasetError, NoLabelsError, SettingError
from lookonce.files import PathLike

FORMATS = ("coco", "voc", "yolo")

_DESCRIPTIONS: dict[str, Callable[[Path], Splits]] = {
    ".yaml": yolo_sets.from_yaml,
    ".yml": yolo_sets.from_yaml,
    ".data": yolo_sets.from_data,
}
_AGREEMENT_PIXELS = 2.0


def read_dataset(path: PathLike, split: str | None = None, *, format: str | None = None) -> Dataset:
    """Read one split, or all of them as one. `format` chooses where a folder holds several.

    Labels that would give wrong boxes raise a DatasetError. Lesser faults are in `.problems`.
    """
    splits = find_splits(path, format)
    names = [choose(splits, split, path)] if split else splits
    dataset = join([splits[name]() for name in names])
    raise_errors(dataset.problems)
    return dataset


def find_splits(path: PathLike, format: str | None = None) -> Splits:
    if format not in (None, *FORMATS):
        raise SettingError(f"format must be one of {', '.join(FORMATS)}, not {format!r}")
    path = Path(path).expanduser()
    if not path.exists():
        raise DatasetError(f"{path}: no such file or folder")
    splits = _in_folder(path, format) if path.is_dir() else _in_file(path)

    def checked(read: Callable[[], Dataset]) -> Callable[[], Dataset]:
        return cache(lambda: with_box_problems(read()))

    return {name: checked(read) for name, read in splits.items()}


def choose(splits: Splits, wanted: str | None, path: PathLike) -> str:
    """The wanted split's name here. By default: the validation split, else the only one."""
    if wanted is None and len(splits) == 1:
        return next(iter(splits))
    if (name := usual_name(wanted or "val")) in splits:
        return name
    choices = ", ".join(splits)
    raise DatasetError(f"{path}: no {wanted or 'val'} split; choose with --split from: {choices}")


def _in_file(file: Path) -> Splits:
    suffix = file.suffix.lower()
    if suffix in _DESCRIPTIONS:
        return _DESCRIPTIONS[suffix](file)
    if suffix == ".json":
        return coco.find_splits([file], file.parent)
    if file.absolute().parent.parts[-2:] == ("ImageSets", "Main"):
        splits = voc.find_splits(Tree(file.absolute().parents[2]))
        return {(name := choose(splits, file.stem, file)): splits[name]}
    if suffix in (".txt", ".list", ".part"):
        return yolo_sets.from_list(file)
    raise NoLabelsError(f"{file}: name a folder, a data.yaml, a .data file, a list or a COCO .json")


def _in_folder(folder: Path, format: str | None) -> Splits:
    tree = Tree(folder)
    readers = {"coco": _coco_in, "voc": _voc_in, "yolo": _yolo_in}
    found = {
        name: splits
        for name, reader in readers.items()
        if format in (None, name) and (splits := reader(tree))
    }
    if not found:
        kinds = format or "VOC XML files, COCO JSON or YOLO txt"
        raise NoLabelsError(f"{folder}: no labels found; looked for {kinds}")
    first, *others = found
    for other in others:
        if cause := _difference(_whole(found[first]), _whole(found[other])):
            raise DatasetError(
                f"{folder} holds {first} and {other} labels, which differ: {cause}. "
                f"Choose with --format {first} or --format {other}"
            )
    return max(found.values(), key=len)


def _whole(splits: Splits) -> Dataset:
    return join([read() for read in splits.values()])


def _coco_in(tree: Tree) -> Splits:
    files = [file for file in tree.files(".json", depth=3) if coco.is_annotation(file)]
    return coco.find_splits(files, tree.root)


def _voc_in(tree: Tree) -> Splits:
    return voc.find_splits(tree) if any(map(voc.is_annotation, tree.files(".xml"))) else {}


def _yolo_in(tree: Tree) -> Splits:
    for depth in (1, 2):
        files = list(filter(yolo_sets.describes_dataset, tree.files(*_DESCRIPTIONS, depth=depth)))
        if len(files) > 1:
            raise DatasetError(f"{tree.root}: name one of {', '.join(map(str, files))}")
        if files:
            return _in_file(files[0])
    return yolo_sets.from_folder(tree)


def _difference(one: Dataset, other: Dataset) -> str | None:
    """The first thing on which two readings of one folder disagree."""
    twins = {sample.path.resolve(): sample for sample in other}
    if len(one) != len(other):
        return f"they have {len(one)} and {len(other)} images"
    named = not any(name.isdecimal() for name in (*one.names, *other.names))
    for sample in one:
        twin = twins.get(sample.path.resolve())
        if twin is None or len(twin.objects) != len(sample.objects):
            return f"they give {sample.path.name} different numbers of boxes"
        alike = np.abs(sample.boxes[:, None] - twin.boxes).max(axis=-1) <= _AGREEMENT_PIXELS
        if named and alike.size:
            alike &= (
                np.array(one.names)[sample.class_ids, None] == np.array(other.names)[twin.class_ids]
            )
        if not alike.any(axis=1).all():
            return f"they give {sample.path.name} different boxes or classes"
    return None
