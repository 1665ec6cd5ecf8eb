"""COCO: one JSON file for each split."""

import codecs
import mmap
import re
from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from lookonce.data.dataset import Dataset, Problem, Sample, Splits, objects_of
from lookonce.data.layout import Tree, split_in, typed_path, unmentioned
from lookonce.errors import DatasetError

Id = int | float | str


# Typed records skip the segmentation outlines, which are most of a file.
class _Image(msgspec.Struct, gc=False):
    id: Id
    file_name: str = ""
    width: float | None = None
    height: float | None = None


class _Annotation(msgspec.Struct, gc=False):
    image_id: Id
    category_id: int
    bbox: tuple[float, float, float, float]
    id: Id = 0
    area: float | None = None
    iscrowd: bool | float | None = False


class _Category(msgspec.Struct):
    id: int
    name: str | int


class _File(msgspec.Struct):
    images: list[_Image]
    categories: list[_Category]
    annotations: list[_Annotation] = []


def read_json(path: Path, kind: Any, called: str) -> Any:
    try:
        data = path.read_bytes().removeprefix(codecs.BOM_UTF8)
        return msgspec.json.decode(data, type=kind, strict=False)
    except OSError as error:
        raise DatasetError(f"{path}: {error.strerror}") from None
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise DatasetError(f"{path}: not {called} in UTF-8 JSON: {error}") from None


def image_key(image_id: Id) -> int | str:
    """An image's id in a form where 42, 42.0 and "000042" are equal."""
    text = str(image_id).removesuffix(".0") if isinstance(image_id, float) else str(image_id)
    return int(text) if re.fullmatch(r"-?[0-9]{1,18}", text) else text


def is_annotation(file: Path) -> bool:
    if file.name.startswith(("captions_", "person_keypoints_")) or not file.stat().st_size:
        return False
    with file.open("rb") as opened, mmap.mmap(opened.fileno(), 0, access=mmap.ACCESS_READ) as data:
        return all(data.find(key) >= 0 for key in (b'"images"', b'"categories"', b'"bbox"'))


def find_splits(files: Sequence[Path], root: Path) -> Splits:
    groups = defaultdict(list)
    for file in files:
        folders = reversed(file.relative_to(root).parts[:-1])
        groups[split_in(file.stem, *folders) or "all"].append(file)
    return {split: partial(_read_only, split, group) for split, group in groups.items()}


def _read_only(split: str, files: list[Path]) -> Dataset:
    if len(files) > 1:
        choices = ", ".join(map(str, files))
        raise DatasetError(f"several files could be the {split} split; name one of them: {choices}")
    return _read(files[0], split)


def _read(file: Path, split: str) -> Dataset:
    content: _File = read_json(file, _File, "COCO annotations")
    categories = sorted(content.categories, key=lambda category: category.id)
    class_of = {category.id: index for index, category in enumerate(categories)}
    index_of = {image_key(image.id): index for index, image in enumerate(content.images)}
    if len(class_of) < len(categories) or len(index_of) < len(content.images):
        twins = "categories" if len(class_of) < len(categories) else "images"
        raise DatasetError(f"{file}: two {twins} have one id, so their boxes cannot be told apart")

    problems, kept, owners = [], [], []
    for one in content.annotations:
        owner = index_of.get(one.image_id, index_of.get(image_key(one.image_id)))  # type: ignore[arg-type]
        if owner is None:
            message = f"annotation {one.id} is for image {one.image_id}, which is not listed"
            problems.append(Problem(file, None, "orphan_labels", message))
        elif one.category_id not in class_of:
            message = f"annotation {one.id} has category {one.category_id}, which is not listed"
            problems.append(Problem(file, None, "unknown_class", message))
        else:
            kept.append(one)
            owners.append(owner)
    objects = _objects(kept, class_of)[np.argsort(owners, kind="stable")]
    if len(objects) and objects["box"].max() <= 2 and (objects["box"] % 1).any():
        problems.append(Problem(file, None, "wrong_unit", "its boxes are fractions, not pixels"))
    ends = np.cumsum(np.bincount(np.array(owners, int), minlength=len(index_of))).tolist()

    paths = _image_paths(file, [image.file_name or f"{image.id}.jpg" for image in content.images])
    samples = [
        Sample(path, file, _id(image), _size(image), objects[start:end])
        for image, path, start, end in zip(content.images, paths, [0, *ends], ends, strict=False)
    ]
    if paths and paths[0].is_file():
        problems += unmentioned(Tree(paths[0].parent).images(), set(paths))
    names = tuple(str(category.name).strip() for category in categories)
    return Dataset(names, samples, "coco", split, problems, tuple(class_of))


def _id(image: _Image) -> int | str:
    return image.id if isinstance(image.id, str) else image_key(image.id)


def _size(image: _Image) -> tuple[int, int] | None:
    return (round(image.width), round(image.height)) if image.width and image.height else None


def _objects(annotations: list[_Annotation], class_of: dict[int, int]) -> np.ndarray:
    boxes = np.array([one.bbox for one in annotations]).reshape(-1, 4)
    boxes[:, 2:] += boxes[:, :2]
    return objects_of(
        boxes,
        [class_of[one.category_id] for one in annotations],
        crowd=[bool(one.iscrowd) for one in annotations],
        area=[one.bbox[2] * one.bbox[3] if one.area is None else one.area for one in annotations],
        id=[
            one.id if isinstance(one.id, int) and abs(one.id) < 2**63 else 0 for one in annotations
        ],
    )


def _image_paths(file: Path, names: list[str]) -> list[Path]:
    """Images lie beside the file or in a folder near it, often one named for the split."""
    written = [typed_path(name).parts for name in names]
    here, split = file.absolute().parent, split_in(file.stem)
    near = [here, here.parent]
    for _ in range(2):
        near += [path for folder in near[-50:] for path in _folders(folder)]
    homes = [
        home for home in dict.fromkeys(near) if split_in(home.name) in (None, split) or home == here
    ]
    homes.sort(key=lambda home: (home.name not in file.stem, not home.is_relative_to(here)))

    probes = written[:: max(1, len(written) // 20)]
    # The longest ending of the names that finds images: their start may be another machine's.
    for keep in range(max(map(len, probes), default=0), 0, -1):
        found = [sum(home.joinpath(*parts[-keep:]).is_file() for parts in probes) for home in homes]
        if any(found):
            home = homes[found.index(max(found))]
            return [home.joinpath(*parts[-keep:]) for parts in written]
    return [here.joinpath(*parts) for parts in written]


def _folders(folder: Path) -> list[Path]:
    try:
        return sorted(path for path in folder.iterdir() if not path.suffix and path.is_dir())
    except OSError:
        return []
