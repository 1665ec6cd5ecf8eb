"""Wide 3x3 convolutions by Winograd's F(2x2, 3x3): 16 products a tile where 36 are usual.

The transforms cost more than they save unless multiplying is slow, as it is with AVX2 alone.
"""

from typing import Any

import numpy as np

from lookonce.engines.graph import Graph

_LEAST_CHANNELS = 256
_KERNEL_TRANSFORM = np.array([[1, 0, 0], [0.5, 0.5, 0.5], [0.5, -0.5, 0.5], [0, 0, 1]], np.float32)
# Along an axis, a tile's four inputs become d0 - d2, d1 + d2, d2 - d1 and d1 - d3.
# Each is a convolution of stride 2: its two taps, its dilation, and its pads.
_INPUT_TRANSFORM = (((1, -1), 2, 1, 1), ((1, 1), 1, 0, 1), ((-1, 1), 1, 0, 1), ((1, -1), 2, 0, 2))
_PLAIN = {"pads": [1] * 4, "group": 1, "strides": [1, 1], "dilations": [1, 1]}


class WinogradGraph(Graph):
    def convolve(self, x: str, weight: np.ndarray, bias: np.ndarray, **attributes: Any) -> str:
        _, channels, size, _ = weight.shape
        if size != 3 or channels < _LEAST_CHANNELS or attributes != _PLAIN:
            return super().convolve(x, weight, bias, **attributes)
        kernels = (_KERNEL_TRANSFORM @ weight @ _KERNEL_TRANSFORM.T)[..., None, None]

        def product(row: int, column: int) -> str:
            taps, dilations, before, after = zip(
                _INPUT_TRANSFORM[row], _INPUT_TRANSFORM[column], strict=True
            )
            mix = np.tile(np.outer(*np.array(taps, np.float32)), (channels, 1, 1, 1))
            how = {"strides": [2, 2], "dilations": dilations, "pads": before + after}
            tiles = self.node("Conv", x, mix, group=channels, **how)
            # Product (1, 1) is added into all four outputs, so it can carry the bias.
            return self.node(
                "Conv", tiles, kernels[:, :, row, column], *[bias] * (row == column == 1)
            )

        across = [self._outputs([product(row, column) for column in range(4)]) for row in range(4)]
        left, right = (self._outputs(list(column)) for column in zip(*across, strict=True))
        tiles = self.node("Concat", left[0], right[0], left[1], right[1], axis=1)
        whole = self.node("DepthToSpace", tiles, blocksize=2)
        sides = self.node("Slice", self.node("Shape", x), [2], [4])
        return self.node("Slice", whole, [0, 0], sides, [2, 3])  # An odd side has a spare pixel.

    def _outputs(self, m: list[str]) -> tuple[str, str]:
        """m0 + m1 + m2 and m1 - m2 - m3."""
        node = self.node
        return node("Add", node("Add", m[0], m[1]), m[2]), node(
            "Sub", node("Sub", m[1], m[2]), m[3]
        )
