"""The ways that a YOLO dataset names its images: data.yaml, a .data file, a list or a folder."""

from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from pathlib import Path, PurePosixPath

import yaml

from lookonce import images
from lookonce.darknet.names import read_names
from lookonce.data.dataset import Dataset, Problem, Splits
from lookonce.data.layout import Tree, relocate, split_in, split_of, typed_path, usual_name
from lookonce.data.yolo import NAMES_FILES, LabelFinder, read_images
from lookonce.errors import DatasetError
from lookonce.files import read_text

MAX_BYTES = 1 << 22
_SPLIT_KEYS = ("train", "val", "valid", "validation", "test")

Names = tuple[str, ...] | None


def from_yaml(file: Path) -> Splits:
    settings = _load_yaml(file)
    names = _yaml_names(file, settings)
    bases = [file.parent]
    if isinstance(root := settings.get("path"), str) and (
        found := relocate(typed_path(root), bases)
    ):
        bases.insert(0, found[0])
    entries = {usual_name(key): settings[key] for key in _SPLIT_KEYS if settings.get(key)}
    for split in {"train", "val", "test"} - entries.keys():  # Exports often leave `test` out.
        spellings = [key for key in _SPLIT_KEYS if usual_name(key) == split]
        for key in spellings:
            for folder in (f"{key}/images", f"images/{key}"):
                if (bases[0] / folder).is_dir():
                    entries[split] = folder
    read = partial(_read_entries, file, bases, names, "kpt_shape" in settings)
    splits = [split for split in ("train", "val", "test") if split in entries]
    if not splits:
        return from_folder(Tree(bases[0]), names)
    return {split: partial(read, split, entries[split]) for split in splits}


def describes_dataset(file: Path) -> bool:
    try:
        settings = _load_yaml(file) if file.suffix.lower() != ".data" else _load_data(file)
    except DatasetError:
        return file.stem.lower() in ("data", "dataset", "obj")
    return "names" in settings or "train" in settings


def _load_yaml(file: Path) -> dict[str, object]:
    try:
        # The base loader builds only text, lists and maps, so a class called "no" stays "no".
        settings = yaml.load(
            read_text(file, DatasetError, MAX_BYTES).expandtabs(2), yaml.BaseLoader
        )
    except (yaml.YAMLError, RecursionError) as error:
        raise DatasetError(f"{file}: not valid YAML: {' '.join(str(error).split())}") from None
    if not isinstance(settings, dict):
        raise DatasetError(f"{file}: expected keys such as train, val and names")
    return {key: value for key, value in settings.items() if value not in ("", "null", "~")}


def _yaml_names(file: Path, settings: dict[str, object]) -> Names:
    names, count = settings.get("names"), settings.get("nc")
    if isinstance(names, dict):
        if names.keys() != set(map(str, range(len(names)))):
            raise DatasetError(f"{file}: the keys of names must count from 0 with no gap")
        names = [names[str(index)] for index in range(len(names))]
    if names is None:
        return _names_near(file.parent)
    if not isinstance(names, list) or not all(isinstance(name, str) for name in names):
        raise DatasetError(f"{file}: names must be a list of class names")
    if count is not None and count not in (str(len(names)), f"{len(names)}.0"):
        shown = count if isinstance(count, str) else "not a number"
        raise DatasetError(f"{file}: nc is {shown}, but there are {len(names)} names")
    return tuple(name.strip() for name in names)


def from_data(file: Path) -> Splits:
    """Darknet reads these paths from where it runs, which is usually a folder or two up."""
    settings, bases, names = _load_data(file), _bases(file), None
    if "names" in settings:
        names = read_names(_locate(file, "names", settings["names"], bases), DatasetError)
        if settings.get("classes", str(len(names))) != str(len(names)):
            raise DatasetError(f"{file}: classes={settings['classes']}, but {len(names)} names")
    read = partial(_read_entries, file, bases, names, False)
    keys = {usual_name(key): key for key in _SPLIT_KEYS if key in settings}
    if not keys:
        raise DatasetError(f"{file}: expected a line such as train = train.txt")
    return {split: partial(read, split, settings[key]) for split, key in keys.items()}


def _load_data(file: Path) -> dict[str, str]:
    lines = (line.partition("=") for line in read_text(file, DatasetError, MAX_BYTES).split("\n"))
    pairs = [(key.strip().lower(), value.partition(" #")[0].strip()) for key, _, value in lines]
    return {key: value for key, value in reversed(pairs) if value}


def from_list(file: Path) -> Splits:
    split, names = split_in(file.stem) or "all", _names_near(file.parent)
    return {split: partial(_read_entries, file, _bases(file), names, False, split, file.name)}


def from_folder(tree: Tree, names: Names = None) -> Splits:
    """Nothing, unless some image has a label file."""
    pictures, finder = tree.images(), LabelFinder()
    labels = next((found for image in pictures if (found := finder.find(image))), None)
    if not labels:
        return {}
    names = names or _names_near(tree.root, labels[0].parent, *labels[0].absolute().parents[1:3])
    groups = defaultdict(list)
    for image in pictures:
        groups[split_of(image, tree.root)].append(image)
    if len(groups) > 1 and "all" in groups:
        groups["unlisted"] = groups.pop("all")

    def read(split: str) -> Dataset:
        return read_images(groups[split], names, split, [], whole_folders=True)

    return {split: partial(read, split) for split in groups}


def _names_near(*folders: Path) -> Names:
    for folder in folders:
        files = [*sorted(folder.glob("*.names")), *(folder / name for name in NAMES_FILES)]
        found = {read_names(file, DatasetError): file for file in files if file.is_file()}
        if len(found) > 1:
            choices = " and ".join(map(str, found.values()))
            raise DatasetError(f"{choices} name the classes differently; name one in a data.yaml")
        if found:
            return next(iter(found))
        for file in folder.glob("data.y*ml"):
            if "names" in (settings := _load_yaml(file)):
                return _yaml_names(file, settings)
    return None


def _bases(file: Path) -> list[Path]:
    return [file.parent, *file.absolute().parents[1:3], Path()]


def _locate(file: Path, key: str, entry: object, bases: Sequence[Path]) -> Path:
    if not isinstance(entry, str):
        raise DatasetError(f"{file}: {key} must be a path or a list of paths")
    written = typed_path(entry)
    if not (found := relocate(written, bases)):
        raise DatasetError(f"{file}: {key} is {entry}, which does not exist")
    beside = file.parent.joinpath(*written.parts[1:])
    if written.parts[:1] == ("..",) and beside.exists() and not beside.samefile(found[0]):
        raise DatasetError(f"{file}: {key} could be {found[0]} or {beside}; write the full path")
    return found[0]


def _read_entries(
    file: Path, bases: list[Path], names: Names, keypoints: bool, split: str, entries: object
) -> Dataset:
    pictures: list[Path] = []
    problems: list[Problem] = []
    paths = [
        _locate(file, split, e, bases)
        for e in (entries if isinstance(entries, list) else [entries])
    ]
    for path in paths:
        pictures += Tree(path).images() if path.is_dir() else _listed(path, bases, problems)
    folders = all(path.is_dir() for path in paths)
    return read_images(pictures, names, split, problems, whole_folders=folders, keypoints=keypoints)


def _listed(listing: Path, bases: list[Path], problems: list[Problem]) -> list[Path]:
    bases = list(dict.fromkeys([listing.parent, *bases, *_bases(listing)]))
    folders: dict[PurePosixPath, Path] = {}
    pictures = []
    for number, line in enumerate(read_text(listing, DatasetError).split("\n"), 1):
        if not (written := typed_path(line)).name or line.lstrip().startswith("#"):
            continue
        if written.suffix.lower() not in images.SUFFIXES:
            raise DatasetError(f"{listing}, line {number}: {line[:60]!r} is not an image's path")
        if written.parent not in folders and (found := relocate(written, bases)):
            folders[written.parent] = found[0].parent
            if found[1]:
                message = f"{written.parent} is not here; {found[0].parent} is read in its place"
                problems.append(Problem(listing, number, "moved_path", message))
        if (folder := folders.get(written.parent)) and (folder / written.name).is_file():
            pictures.append(folder / written.name)
        else:
            problems.append(Problem(listing, number, "missing_image", f"{written} does not exist"))
    return pictures
