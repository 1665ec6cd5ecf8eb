"""One prediction's decode, put into words. The results are those of `versions`."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from lookonce import boxes
from lookonce.explaining.lesson import Scale
from lookonce.layers import Head, V1Head, V2Head
from lookonce.versions.functions import bounded_exp, sigmoid
from lookonce.versions.grid import Priors


class Step(NamedTuple):
    quantity: str
    formula: str
    numbers: str  # The formula with this row's values in it.
    result: str


def steps(scale: Scale, row: int, names: tuple[str, ...]) -> list[Step]:
    values, priors = scale.rows[row], scale.grid.priors(np.array(row))
    box = scale.decoded.boxes[row]
    return [
        *_centre(scale.head, values, priors, boxes.centres(box)),
        *_size(scale.head, values, priors, boxes.sizes(box)),
        *_score(scale, row, names),
    ]


def _has_sigmoids(head: Head) -> bool:
    return not (isinstance(head, V1Head) or getattr(head, "new_coords", False))


def _centre(head: Head, values: np.ndarray, priors: Priors, centre: np.ndarray) -> Iterator[Step]:
    stretch = getattr(head, "scale_xy", 1)
    offset = "{}" if stretch == 1 else f"{stretch:g} × {{}} − {(stretch - 1) / 2:g}"
    term, squashed = ("σ(t{})", sigmoid(values)) if _has_sigmoids(head) else ("t{}", values)
    for axis, (name, line) in enumerate((("x", "column"), ("y", "row"))):
        number = offset.format(f"{squashed[axis]:.3f}")
        yield Step(
            f"centre {name}",
            f"({line} + {offset.format(term.format(name))}) × cell size",
            f"({priors.cell[axis]:g} + {number}) × {priors.cell_size[axis]:g}",
            f"{centre[axis]:.1f}",
        )


def _size(head: Head, values: np.ndarray, priors: Priors, size: np.ndarray) -> Iterator[Step]:
    if isinstance(head, V1Head):
        base, growth = "input", "{}²" if head.sqrt else "{}"
    else:
        base, growth = "anchor", "exp({})" if _has_sigmoids(head) else "4 × {}²"
    for axis, name in enumerate(("width", "height")):
        value = values[2 + axis]
        number = growth.format(f"{value:.3f}")
        if _has_sigmoids(head):
            number = f"{bounded_exp(value):.3f}"
        yield Step(
            name,
            f"{base} {name} × {growth.format('t' + name[0])}",
            f"{priors.anchor[axis]:.4g} × {number}",
            f"{size[axis]:.1f}",
        )


def _score(scale: Scale, row: int, names: tuple[str, ...]) -> Iterator[Step]:
    head, values = scale.head, scale.rows[row]
    objectness, classes = scale.decoded.objectness[row], scale.decoded.classes[row]
    best, squash = int(classes.argmax()), "σ({})" if _has_sigmoids(head) else "{}"
    yield Step(
        "objectness",
        squash.format("conf" if isinstance(head, V1Head) else "to"),
        squash.format(f"{values[4]:.3f}"),
        f"{objectness:.3f}",
    )
    if isinstance(head, V1Head | V2Head) and head.softmax:
        squash = "softmax of {}"
    yield Step(
        f"class {names[best]}",
        squash.format("its output"),
        squash.format(f"{values[5 + best]:.3f}"),
        f"{classes[best]:.3f}",
    )
    numbers = f"{objectness:.3f} × {classes[best]:.3f}"
    yield Step("score", "objectness × class", numbers, f"{scale.decoded.scores[row, best]:.3f}")
