"""Box geometry for NumPy, PyTorch and ONNX arrays alike. Boxes are (..., 4) corners."""

from typing import Any

import numpy as np

Array = Any
Size = tuple[int, int]  # Width, height.

_TINY = 1e-9


def array_namespace(*arrays: Array) -> Any:
    """These arrays' library. NumPy needs no wrapper, and importing one would slow the start."""
    if isinstance(arrays[0], np.ndarray | np.generic):
        return np
    import array_api_compat

    return array_api_compat.array_namespace(*arrays)


def corners(centres: Array, sizes: Array) -> Array:
    return array_namespace(centres).concat([centres - sizes / 2, centres + sizes / 2], axis=-1)


def centres(boxes: Array) -> Array:
    return (boxes[..., :2] + boxes[..., 2:]) / 2


def sizes(boxes: Array) -> Array:
    return boxes[..., 2:] - boxes[..., :2]


def area(sizes: Array) -> Array:
    return sizes[..., 0] * sizes[..., 1]


def intersection(a: Array, b: Array) -> Array:
    xp = array_namespace(a, b)
    width = xp.minimum(a[..., 2], b[..., 2]) - xp.maximum(a[..., 0], b[..., 0])
    height = xp.minimum(a[..., 3], b[..., 3]) - xp.maximum(a[..., 1], b[..., 1])
    zero = xp.zeros_like(width)
    return xp.maximum(width, zero) * xp.maximum(height, zero)


def iou(a: Array, b: Array) -> Array:
    """Intersection over union, broadcast: `iou(a[:, None], b[None])` gives every pair."""
    shared = intersection(a, b)
    return shared / (area(sizes(a)) + area(sizes(b)) - shared + _TINY)


def giou(a: Array, b: Array) -> Array:
    """IoU less the empty share of the enclosing box, so boxes that miss still have a gradient."""
    xp = array_namespace(a, b)
    shared = intersection(a, b)
    union = area(sizes(a)) + area(sizes(b)) - shared + _TINY
    hull = area(xp.maximum(a[..., 2:], b[..., 2:]) - xp.minimum(a[..., :2], b[..., :2])) + _TINY
    return shared / union - (hull - union) / hull


def shape_iou(a: Array, b: Array) -> Array:
    """The IoU of (..., 2) sizes laid on one centre, broadcast."""
    shared = area(array_namespace(a, b).minimum(a, b))
    return shared / (area(a) + area(b) - shared + _TINY)
