"""Pascal VOC: one XML file for each image."""

import math
from collections import defaultdict
from dataclasses import dataclass, field, replace
from functools import cache, partial
from pathlib import Path

from lxml import etree

from lookonce.data.dataset import Dataset, Problem, Sample, Splits, objects_of
from lookonce.data.layout import Tree, split_of, typed_path, unmentioned, usual_name
from lookonce.errors import DatasetError
from lookonce.files import read_text

_CORNERS = ("xmin", "ymin", "xmax", "ymax")
_PARSER = etree.XMLParser(resolve_entities=False, no_network=True, remove_comments=True)


@dataclass
class _Annotation:
    file: Path
    image_name: str = ""
    size: tuple[int, int] | None = None
    names: list[str] = field(default_factory=list)
    boxes: list[list[float]] = field(default_factory=list)
    difficult: list[bool] = field(default_factory=list)
    lines: list[int] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)

    def report(self, line: int | None, kind: str, message: str) -> None:
        self.problems.append(Problem(self.file, line, kind, message))


def find_splits(tree: Tree) -> Splits:
    files = tree.files(".xml")
    lists = [path for path in tree.files(".txt") if path.parent.parts[-2:] == ("ImageSets", "Main")]
    if len(homes := sorted({str(path.parents[2]) for path in lists})) > 1:
        raise DatasetError(f"{tree.root} holds several datasets; name one: {', '.join(homes)}")
    groups: dict[str, list[Path]] = defaultdict(list)
    absent: dict[str, list[Problem]] = defaultdict(list)
    by_stem = {file.stem: file for file in files}
    for listing in lists:
        for number, line in enumerate(read_text(listing, DatasetError).splitlines(), 1):
            if line.split()[-1:] in (["1"], ["-1"], ["0"]) and line.split()[1:]:
                break  # A list for one class, such as cat_train.txt.
            name, split = typed_path(line), usual_name(listing.stem)
            if file := by_stem.get(name.name) or by_stem.get(name.stem):
                groups[split].append(file)
            elif name.name:
                message = f"{name} has no XML file, so it is left out"
                absent[split].append(Problem(listing, number, "missing_labels", message))
    listed = {file for group in groups.values() for file in group}
    for file in files:
        if file not in listed:
            groups["unlisted" if listed else split_of(file, tree.root)].append(file)

    everything = cache(partial(_read_all, tree, files))

    def read(split: str) -> Dataset:
        whole, problems = everything()
        members = dict.fromkeys(groups[split])
        samples = [sample for sample in whole if sample.label_file in members]
        own = [problem for file in members for problem in problems.get(file, ())]
        stray = whole.problems if split == next(iter(groups)) else ()
        return replace(whole, samples=samples, split=split, problems=[*absent[split], *own, *stray])

    return {split: partial(read, split) for split in groups}


def is_annotation(file: Path) -> bool:
    return _parse(file) is not None


def _read_all(tree: Tree, files: list[Path]) -> tuple[Dataset, dict[Path, list[Problem]]]:
    """Every file is read, so that each split numbers the classes alike."""
    annotations = [annotation for file in files if (annotation := _parse(file))]
    names = tuple(sorted({name for annotation in annotations for name in annotation.names}))
    class_id = {name: index for index, name in enumerate(names)}
    pictures = [path for path in tree.images() if not path.parent.name.startswith("Segmentation")]
    by_stem = defaultdict(list)
    for path in pictures:
        by_stem[path.stem].append(path)

    samples = []
    for one in annotations:
        class_ids = [class_id[name] for name in one.names]
        objects = objects_of(one.boxes, class_ids, difficult=one.difficult, line=one.lines)
        image = _image_of(one, by_stem[one.file.stem])
        samples.append(Sample(image, one.file, one.file.stem, one.size, objects))
    stray = unmentioned(pictures, {sample.path for sample in samples})
    problems = {annotation.file: annotation.problems for annotation in annotations}
    return Dataset(names, samples, "voc", problems=stray), problems


def _image_of(annotation: _Annotation, namesakes: list[Path]) -> Path:
    """The image with the XML file's stem; of several, the one in the most alike folder."""
    if len(namesakes) < 2:
        return namesakes[0] if namesakes else annotation.file.with_suffix(".jpg")
    folders = set(annotation.file.parts[:-1])

    def nearness(path: Path) -> tuple[int, bool, bool]:
        shared = len(folders.intersection(path.parts))
        return shared, path.parent == annotation.file.parent, path.name == annotation.image_name

    first, second, *_ = sorted(namesakes, key=nearness, reverse=True)
    if nearness(first) == nearness(second):
        annotation.report(None, "ambiguous", f"it could describe {first} or {second}; move one")
    return first


def _parse(file: Path) -> _Annotation | None:
    """None for XML of another kind."""
    annotation = _Annotation(file)
    try:
        data = file.read_bytes().lstrip()
        if not data:
            annotation.report(None, "empty_labels", "it is empty, so its image is background")
            return annotation
        root = etree.fromstring(data, _PARSER)
    except (OSError, etree.XMLSyntaxError) as error:
        annotation.report(getattr(error, "lineno", None), "bad_label", f"not readable XML: {error}")
        return annotation
    if etree.QName(root).localname.lower() != "annotation":
        return None
    if (entity := next(root.iter(etree.Entity), None)) is not None:
        annotation.report(entity.sourceline, "bad_label", "XML entities are not expanded")
        return annotation
    annotation.image_name = typed_path(root.findtext("{*}filename") or "").name
    width, height = (_number(root.findtext(f"{{*}}size/{{*}}{n}")) for n in ("width", "height"))
    if width >= 1 and height >= 1:  # Some tools write 0 for a size that they do not know.
        annotation.size = round(width), round(height)
    for element in root.iter("{*}object"):
        _add_object(annotation, element)
    return annotation


def _add_object(annotation: _Annotation, element: etree._Element) -> None:
    name, line = (element.findtext("{*}name") or "").strip(), element.sourceline
    corners = [_number(element.findtext(f"{{*}}bndbox/{{*}}{corner}")) for corner in _CORNERS]
    if not name or math.isnan(sum(corners)):
        needs = f"a <name> and a <bndbox> with numbers in {', '.join(_CORNERS)}"
        annotation.report(line, "bad_label", f"an <object> needs {needs}")
        return
    if element.find("{*}part") is not None:
        annotation.report(line, "part", f"this {name}'s <part> boxes are not objects: left out")
    left, top, right, bottom = corners
    if max(corners) <= 1 and right > left and not all(side.is_integer() for side in corners):
        annotation.report(line, "wrong_unit", "its corners are fractions, and VOC's are pixels")
    # VOC counts pixels from 1 and includes both ends. A box with equal ends is a stray click.
    annotation.boxes.append([_start(left, right), _start(top, bottom), right, bottom])
    annotation.names.append(name)
    difficult = (element.findtext("{*}difficult") or "").strip().lower()
    annotation.difficult.append(difficult in ("1", "1.0", "true", "yes"))
    annotation.lines.append(line or 0)


def _start(first: float, last: float) -> float:
    return first if first >= last or first < 0 else max(first - 1, 0)


def _number(text: str | None) -> float:
    try:
        number = float(text or "")
    except ValueError:
        return math.nan
    return number if abs(number) < 1e9 else math.nan
