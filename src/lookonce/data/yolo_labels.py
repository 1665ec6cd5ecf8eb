"""YOLO's label files: a line of `class x y width height`, in fractions, for each object."""

import math
from pathlib import Path

from lookonce.data.dataset import Problem
from lookonce.errors import DatasetError
from lookonce.files import read_text

MAX_CLASSES = 100_000
_ROUNDING = 0.002

Row = tuple[float, float, float, float, int, int]  # Corners as fractions, class, line.


class _BadLineError(Exception):
    """Its arguments are the problem's kind and message."""


def read_labels(
    file: Path, classes: int | None, problems: list[Problem], keypoints: bool = False
) -> list[Row]:
    try:
        text = read_text(file, DatasetError)
    except DatasetError as error:
        problems.append(Problem(file, None, "bad_label", str(error).removeprefix(f"{file}: ")))
        return []
    if not text.strip():
        problems.append(Problem(file, None, "empty_labels", "empty, so its image is background"))
    rows = []
    for number, line in enumerate(text.split("\n"), 1):
        if words := line.partition("#")[0].split():
            try:
                class_id, *values = _numbers(words[:5] if keypoints else words)
                box = _box(values)
                rows.append((*_corners(*box), _class(class_id, classes), number))
                _check_unit(box)
            except _BadLineError as error:
                problems.append(Problem(file, number, *error.args))
    return rows


def _numbers(words: list[str]) -> list[float]:
    if len(words) == 1:
        words = words[0].split(",")
    try:
        # Between spaces, a comma is a decimal mark or ends its number.
        numbers = [float(word.rstrip(",").replace(",", ".")) for word in words]
        if math.isfinite(sum(numbers)):
            return numbers
    except ValueError:
        pass
    line = " ".join(words)[:60]
    raise _BadLineError("bad_label", f"{line!r} is not `class x y width height` in numbers")


def _class(value: float, classes: int | None) -> int:
    limit = classes or MAX_CLASSES
    if not value.is_integer() or not 0 <= value < limit:
        raise _BadLineError("unknown_class", f"class {value:g} is not one of 0 to {limit - 1}")
    return int(value)


def _box(values: list[float]) -> list[float]:
    """The centre and size of a box or of a polygon."""
    if len(values) < 4 or len(values) % 2:
        extra = "; is the last a confidence? Then remove it" if len(values) == 5 else ""
        message = f"{len(values) + 1} values, where a box has 5 and a polygon 7, 9, ...{extra}"
        raise _BadLineError("bad_label", message)
    if len(values) > 4:  # A polygon, whose points may pass the edge a little.
        box = min(values[0::2]), min(values[1::2]), max(values[0::2]), max(values[1::2])
        values = [(box[0] + box[2]) / 2, (box[1] + box[3]) / 2, box[2] - box[0], box[3] - box[1]]
    return values


def _check_unit(values: list[float]) -> None:
    x, y, width, height = values
    if min(values) < -_ROUNDING or max(x, y) > 1 + _ROUNDING or max(width, height) > 1.5:
        cause = "these look like pixels" if max(values) >= 2 else "this box is off the image"
        numbers = " ".join(f"{value:g}" for value in values)
        raise _BadLineError("wrong_unit", f"{numbers}: values are fractions from 0 to 1; {cause}")


def _corners(x: float, y: float, width: float, height: float) -> tuple[float, float, float, float]:
    width, height = max(width, 0), max(height, 0)
    return x - width / 2, y - height / 2, x + width / 2, y + height / 2
