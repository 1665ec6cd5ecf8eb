"""From a network's rows to the detections in one image."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from numbers import Integral, Real

import numpy as np

from lookonce import nms
from lookonce.boxes import Size
from lookonce.classnames import match_names
from lookonce.detections import Detections
from lookonce.engines import Candidates
from lookonce.errors import SettingError
from lookonce.spec import Spec
from lookonce.versions import version_of
from lookonce.versions.grid import grid_of

Classes = int | str | Iterable[int | str] | None
Scored = tuple[np.ndarray, np.ndarray, np.ndarray]  # Corners, scores, class ids.


@dataclass(frozen=True)
class Selection:
    """Which predictions are reported."""

    conf: float = 0.25
    iou: float = 0.45
    class_ids: tuple[int, ...] | None = None
    max_detections: int = 300
    one_label: bool = False
    best_per_cell: bool = False

    def __post_init__(self) -> None:
        for name, value in (("conf", self.conf), ("iou", self.iou)):
            if not isinstance(value, Real) or not 0 <= value <= 1:
                raise SettingError(f"{name} must be from 0 to 1, not {value!r}")
        if not isinstance(self.max_detections, Integral) or self.max_detections < 1:
            raise SettingError(f"max_detections must be at least 1, not {self.max_detections!r}")

    def cutoffs(self, spec: Spec) -> list[float]:
        return [version_of(head).cutoff(head, self.conf) for head in spec.heads.values()]

    def pairs(self, spec: Spec, heads: Sequence[Candidates]) -> Scored:
        """Every (box, class) pair above the threshold, in input pixels."""
        parts = []
        for (layer, head), (rows, index) in zip(spec.heads.items(), heads, strict=True):
            if self.best_per_cell:  # v1's engines return every row.
                slot = rows[:, 4].reshape(-1, head.slots).argmax(axis=1)
                best = np.arange(len(slot)) * head.slots + slot
                rows, index = rows[best], index[best]
            with np.errstate(all="ignore"):  # Suppression drops what is not finite.
                decoded = version_of(head).decode(head, rows, grid_of(spec, layer).priors(index))
                scores = decoded.scores
            row, class_id = np.nonzero(scores > self.conf)
            scores = scores[row, class_id]
            if self.class_ids is not None:
                wanted = np.isin(class_id, self.class_ids)
                row, class_id, scores = row[wanted], class_id[wanted], scores[wanted]
            parts.append((decoded.boxes[row], scores, class_id))
        return joined(parts)

    def detections(self, pairs: Scored, size: Size, names: tuple[str, ...]) -> Detections:
        """Suppress pairs that are in the image's pixels, then clip them to it."""
        xyxy, scores, class_ids = pairs
        groups = np.zeros_like(class_ids) if self.one_label else class_ids
        # A box's second label is the same box, which even `iou=1` must then remove.
        iou = min(self.iou, 0.9999) if self.one_label else self.iou
        kept = nms.suppress(xyxy, scores, groups, iou, self.max_detections)
        clipped = np.minimum(np.maximum(xyxy[kept], 0), size * 2)
        return Detections(clipped, scores[kept], class_ids[kept], names)


def joined(parts: Sequence[Scored]) -> Scored:
    xyxy, scores, class_ids = map(np.concatenate, zip(*parts, strict=True))
    return xyxy, scores, class_ids


def class_ids_of(classes: Classes, names: Sequence[str]) -> tuple[int, ...] | None:
    """Classes given by name or by number."""
    if classes is None:
        return None
    found = []
    for wanted in (
        classes if isinstance(classes, Iterable) and not isinstance(classes, str) else [classes]
    ):
        (index,) = match_names([wanted], names) if isinstance(wanted, str) else [None]
        if index is None and str(wanted).isdecimal():
            index = int(wanted)
        if index is None or index >= len(names):
            known = ", ".join(names[:100])
            raise SettingError(f"the model has no class {wanted!r}; its classes are: {known}")
        found.append(index)
    return tuple(found)
