"""Non-maximum suppression: greedy, by falling score, as in Darknet."""

import numpy as np

from lookonce import boxes

# An untrained network passes every (box, class) pair. Only the best are compared.
MAX_CANDIDATES = 30_000

_BLOCK = 128


def suppress(
    xyxy: np.ndarray, scores: np.ndarray, groups: np.ndarray, iou: float, limit: int
) -> np.ndarray:
    """The indexes of at most `limit` boxes to keep, by falling score.

    A kept box removes the later boxes of its group whose IoU with it is above `iou`.
    Boxes and scores that are not finite are dropped.
    """
    finite = np.flatnonzero(np.isfinite(xyxy).all(axis=1) & np.isfinite(scores))
    order = finite[best(scores[finite], max(limit, MAX_CANDIDATES))]
    if iou >= 1 or len(order) < 2:
        return order[:limit]

    def clashes(first: np.ndarray, second: np.ndarray) -> np.ndarray:
        with np.errstate(all="ignore"):  # The area of a finite box can still overflow.
            overlap = boxes.iou(xyxy[first, None], xyxy[None, second])
        return (overlap > iou) & (groups[first, None] == groups[None, second])

    # Blocks keep the tables small, and let the search end once `limit` boxes are kept.
    kept = order[:0]
    for start in range(0, len(order), _BLOCK):
        block = order[start : start + _BLOCK]
        if len(kept):
            block = block[~clashes(kept, block).any(axis=0)]
        removes = np.triu(clashes(block, block), 1)
        alive = np.ones(len(block), bool)
        for row in np.flatnonzero(removes.any(axis=1)).tolist():
            if alive[row]:
                alive[removes[row]] = False
        kept = np.concatenate([kept, block[alive]])
        if len(kept) >= limit:
            break
    return kept[:limit]


def best(scores: np.ndarray, count: int) -> np.ndarray:
    """The indexes of the `count` highest scores, highest first; equal scores keep their order."""
    if len(scores) <= count:
        return np.argsort(-scores, kind="stable")
    least = np.partition(scores, -count)[-count]
    chosen = np.flatnonzero(scores >= least)
    return chosen[np.argsort(-scores[chosen], kind="stable")[:count]]
