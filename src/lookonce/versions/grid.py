"""Where a head's predictions sit, and what they mean once decoded.

A head's output is handled as rows of (t_x, t_y, t_w, t_h, t_o, classes...), one for each
prediction, in the order: cell row, cell column, slot.
"""

from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np

from lookonce.boxes import Array
from lookonce.layers import Anchors, V1Head
from lookonce.spec import Spec


class Priors(NamedTuple):
    """For some rows, what their numbers are relative to. Each field is (..., 2)."""

    cell: Array  # Column and row.
    cell_size: Array  # In input pixels.
    anchor: Array  # In input pixels. For v1, the whole input.

    @classmethod
    def of(cls, table: Array) -> "Priors":
        return cls(table[..., 0:2], table[..., 2:4], table[..., 4:6])


class Decoded(NamedTuple):
    boxes: Array  # (..., 4) corners in input pixels.
    objectness: Array  # (...)
    classes: Array  # (..., classes)

    @property
    def scores(self) -> Array:
        return self.objectness[..., None] * self.classes


@dataclass(frozen=True)
class Grid:
    columns: int
    rows: int
    size: tuple[int, int]  # The input's width and height.
    anchors: Anchors  # One for each slot.

    @property
    def slots(self) -> int:
        return len(self.anchors)

    @property
    def cell_size(self) -> np.ndarray:
        return np.array([self.size[0] / self.columns, self.size[1] / self.rows], np.float32)

    @cached_property
    def table(self) -> np.ndarray:
        """The priors of every row, (predictions, 6)."""
        row, column, slot = np.indices((self.rows, self.columns, self.slots)).reshape(3, -1)
        cell_sizes = np.broadcast_to(self.cell_size, (len(slot), 2))
        anchors = np.array(self.anchors)[slot]
        return np.column_stack([column, row, cell_sizes, anchors]).astype(np.float32)

    def priors(self, rows: np.ndarray | slice = slice(None)) -> Priors:
        return Priors.of(self.table[rows])

    def cell_of(self, points: np.ndarray) -> np.ndarray:
        """The column and row that hold each point."""
        last = (self.columns - 1, self.rows - 1)
        return np.clip(points // self.cell_size, 0, last).astype(np.int64)

    def index(self, cell: np.ndarray, slot: np.ndarray | int) -> np.ndarray:
        """The row of a cell's slot."""
        return (cell[..., 1] * self.columns + cell[..., 0]) * self.slots + slot


def grid_of(spec: Spec, index: int) -> Grid:
    """The grid of the head that is layer `index`."""
    head = spec.heads[index]
    if isinstance(head, V1Head):
        return _grid(*spec.grid(index), spec.size, (spec.size,) * head.slots)
    return _grid(*spec.grid(index), spec.size, tuple(head.anchors[n] for n in head.mask))


_grid = lru_cache(maxsize=256)(Grid)
