"""The functions that the formulas use, for NumPy, PyTorch and ONNX arrays alike."""

import numpy as np

from lookonce.boxes import Array, array_namespace

# exp(80) is finite in float32, and nothing that is cut there could be told from 0 or 1.
_LARGEST_EXPONENT = 80.0
# No box is 22,000 times its anchor, and the area of one that size is still finite.
_LARGEST_LOG_SIZE = 10.0


def _at_most(x: Array, limit: float) -> Array:
    xp = array_namespace(x)
    return xp.minimum(x, xp.asarray(limit, dtype=x.dtype, device=x.device))


def sigmoid(x: Array) -> Array:
    return 1 / (1 + array_namespace(x).exp(_at_most(-x, _LARGEST_EXPONENT)))


def logit(p: Array) -> Array:
    xp = array_namespace(p)
    p = xp.clip(p, 1e-6, 1 - 1e-6)
    return xp.log(p / (1 - p))


def bounded_exp(x: Array) -> Array:
    return array_namespace(x).exp(_at_most(x, _LARGEST_LOG_SIZE))


def softmax(x: Array) -> Array:
    xp = array_namespace(x)
    powers = xp.exp(x - xp.max(x, axis=-1, keepdims=True))
    return powers / xp.sum(powers, axis=-1, keepdims=True)


def squared_error(values: Array, targets: Array) -> Array:
    """Summed over the last axis."""
    return array_namespace(values).sum((values - targets) ** 2, axis=-1)


def binary_cross_entropy(logits: Array, targets: Array) -> Array:
    """-t ln(p) - (1 - t) ln(1 - p) for p = sigmoid(logit), value by value."""
    xp = array_namespace(logits)
    return xp.logaddexp(xp.zeros_like(logits), logits) - targets * logits


def cross_entropy(logits: Array, targets: Array) -> Array:
    """-sum(t ln(p)) for p = softmax(logits)."""
    xp = array_namespace(logits)
    shifted = logits - xp.max(logits, axis=-1, keepdims=True)
    log_total = xp.log(xp.sum(xp.exp(shifted), axis=-1, keepdims=True))
    return xp.sum(targets * (log_total - shifted), axis=-1)


def like(values: np.ndarray, other: Array) -> Array:
    """NumPy values as an array of the same kind, type and device as `other`."""
    return array_namespace(other).asarray(values, dtype=other.dtype, device=other.device)
