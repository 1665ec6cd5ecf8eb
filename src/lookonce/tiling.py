"""Detecting small objects in a large image, one overlapping tile at a time."""

import math

import numpy as np

from lookonce import boxes, nms
from lookonce.boxes import Size
from lookonce.errors import SettingError
from lookonce.selection import Scored, joined

MIN_TILE = 32
MAX_TILES = 10_000
OVERLAP = 0.25

Window = tuple[int, int, int, int]  # Left, top, right, bottom.

_SEAM = 0.02  # A box that ends within this share of a tile from its inner edge may be cut.
_COVERED = 0.7


def windows(size: Size, tile: int) -> list[Window]:
    """Squares of `tile` pixels that cover the image, then the whole image for large objects."""

    def spans(length: int) -> list[tuple[int, int]]:
        count = max(0, math.ceil((length - tile) / (tile * (1 - OVERLAP)))) + 1
        starts = np.linspace(0, max(0, length - tile), count).round().astype(int).tolist()
        return [(start, min(length, start + tile)) for start in starts]

    across, down = spans(size[0]), spans(size[1])
    if (count := len(across) * len(down)) > MAX_TILES:
        raise SettingError(f"tile={tile} makes {count:,} tiles, past the limit of {MAX_TILES:,}")
    tiles = [(left, top, right, bottom) for top, bottom in down for left, right in across]
    return list(dict.fromkeys([*tiles, (0, 0, *size)]))


def merge(parts: list[tuple[Window, Scored]], size: Size, iou: float) -> Scored:
    """Join the windows' pairs, which are in the image's pixels, leaving out pieces of objects.

    A piece is a box that a seam cuts and that lies within a larger one of its class.
    """
    kept, cut = [], []
    for window, (xyxy, scores, class_ids) in parts:
        best = nms.suppress(xyxy, scores, class_ids, iou, nms.MAX_CANDIDATES)
        kept.append((xyxy[best], scores[best], class_ids[best]))
        inner = np.array(window) != (0, 0, *size)
        inset = (xyxy[best] - window) * (1, 1, -1, -1)
        cut.append((inner & (inset < _SEAM * (window[2] - window[0]))).any(axis=1))
    (xyxy, scores, class_ids), is_cut = joined(kept), np.concatenate(cut)

    areas = boxes.area(boxes.sizes(xyxy))
    whole = np.ones(len(scores), bool)
    for piece in np.flatnonzero(is_cut)[np.argsort(-areas[is_cut])]:
        covers = boxes.intersection(xyxy, xyxy[piece]) > _COVERED * areas[piece]
        covers &= whole & (class_ids == class_ids[piece]) & (~is_cut | (areas > areas[piece]))
        whole[piece] = not (covers & (scores > scores[piece] / 2)).any()
    return xyxy[whole], scores[whole], class_ids[whole]
