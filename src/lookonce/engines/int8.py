"""A graph whose convolutions multiply 8-bit integers, in ONNX's quantise-dequantise form."""

import numpy as np

from lookonce.engines.graph import Graph
from lookonce.layers import Conv
from lookonce.model import Model


class Int8Graph(Graph):
    def __init__(self, model: Model, wide: bool) -> None:
        super().__init__(model)
        # Without VNNI, x86 adds pairs of products in 16 bits, which 8-bit weights would overflow.
        self._levels = 127 if wide else 63

    def finish(self, index: int, output: str) -> str:
        """Round an output to 256 levels across its measured range."""
        takes_bytes = index < 0 and isinstance(self.spec.layers[0], Conv)
        if not takes_bytes and index not in self.model.ranges:
            return output
        low, high = (0, 255) if takes_bytes else self.model.ranges[index]
        step = max(max(high, 0) - min(low, 0), 1e-6) / 255
        zero = np.uint8(round(-min(low, 0) / step))
        return self.node(
            "DequantizeLinear", self.node("QuantizeLinear", output, step, zero), step, zero
        )

    def kernels(self, weight: np.ndarray) -> str:
        """Each filter gets its own step."""
        steps = np.maximum(np.abs(weight).max(axis=(1, 2, 3)), 1e-12) / self._levels
        whole = np.rint(weight / steps[:, None, None, None]).astype(np.int8)
        return self.node("DequantizeLinear", whole, steps, np.zeros(len(steps), np.int8), axis=0)
