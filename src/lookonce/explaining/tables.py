"""The page's tables, as plain values."""

from typing import Any, NamedTuple

import numpy as np

from lookonce import boxes
from lookonce.errors import SettingError
from lookonce.explaining.lesson import Lesson, Scale
from lookonce.layers import V1Head
from lookonce.versions import version_of
from lookonce.versions.assignment import anchor_ious


class Focus(NamedTuple):
    """The prediction that the page follows."""

    scale: Scale
    row: int
    truth: int | None


def focus(lesson: Lesson, truth: int | None) -> Focus:
    """A truth's most confident positive. By default the truth is the largest that has one."""
    count = len(lesson.truths.boxes)
    if truth is not None and not 0 <= truth < count:
        raise SettingError(
            f"this image has {count} truths, counted from 0; there is no truth {truth}"
        )
    if not count:
        scale = max(lesson.scales, key=lambda scale: scale.decoded.objectness.max())
        return Focus(scale, int(scale.decoded.objectness.argmax()), None)
    if truth is None:
        areas = boxes.area(lesson.truths.sizes)
        areas[lesson.lost] = -1
        truth = int(areas.argmax())
    own = [
        Focus(s, int(row), truth)
        for s in lesson.scales
        for row in s.assigned.row[s.assigned.truth == truth]
    ]
    first = lesson.scales[0]
    its_cell = Focus(
        first, int(first.grid.index(first.grid.cell_of(lesson.truths.centres[truth]), 0)), truth
    )

    def merit(one: Focus) -> tuple[bool, float]:
        cell = one.scale.grid.cell_of(lesson.truths.centres[truth])
        in_its_cell = bool((one.scale.grid.priors(np.array(one.row)).cell == cell).all())
        return in_its_cell, one.scale.decoded.objectness[one.row]

    return max(own, key=merit, default=its_cell)


def target(lesson: Lesson, followed: Focus) -> list[float]:
    """What the followed row's four box values would be for its truth."""
    scale, row, truth = followed
    if truth is None:
        return []
    priors = scale.grid.priors(np.array(row))
    return version_of(scale.head).encode(scale.head, lesson.truths.boxes[truth], priors).tolist()


def overlaps(lesson: Lesson) -> tuple[list[str], list[dict[str, Any]]]:
    """Headings, and for each truth its IoU with every anchor; for v1, with its cell's boxes."""
    truths, first = lesson.truths, lesson.scales[0]
    cells = first.grid.cell_of(truths.centres)
    if isinstance(first.head, V1Head):
        rows = first.grid.index(cells[:, None], np.arange(first.grid.slots))
        ious = boxes.iou(first.decoded.boxes[rows], truths.boxes[:, None])
        headings = [f"box {slot}" for slot in range(first.grid.slots)]
    else:
        ious = anchor_ious(first.head, truths)
        headings = [f"{width:.0f}×{height:.0f}" for width, height in first.head.anchors]
    positives = np.zeros(ious.shape, int)
    for scale in lesson.scales:
        columns = np.array(getattr(scale.head, "mask", range(scale.grid.slots)))
        np.add.at(
            positives, (scale.assigned.truth, columns[scale.assigned.row % scale.grid.slots]), 1
        )
    taken = first.assigned.row // first.grid.slots
    winners = dict(zip(taken.tolist(), first.assigned.truth.tolist(), strict=True))
    return headings, [
        {
            "label": lesson.names[truths.class_ids[n]],
            "size": "{:.0f}×{:.0f}".format(*truths.sizes[n]),
            "cell": "{}, {}".format(*cells[n]),
            "ious": list(zip(ious[n].tolist(), positives[n].tolist(), strict=True)),
            "lost": n in lesson.lost,
            "winner": winners.get(int(first.grid.index(cells[n], 0)) // first.grid.slots),
        }
        for n in range(len(ious))
    ]
