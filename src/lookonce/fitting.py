"""Fitting an image to a network's input, and mapping boxes both ways."""

from dataclasses import dataclass

import cv2
import numpy as np

from lookonce.boxes import Size

PADDING = 128  # Darknet pads with 0.5.


@dataclass(frozen=True)
class Placement:
    """An image of `image_size`, scaled to `scaled` and laid at `offset` in an input of `size`."""

    image_size: Size
    size: Size
    scaled: Size
    offset: tuple[int, int]

    def to_input(self, boxes: np.ndarray) -> np.ndarray:
        """Corners in the image's pixels, moved to the input's."""
        return boxes * self._scale() + np.array(self.offset * 2, np.float32)

    def to_image(self, boxes: np.ndarray) -> np.ndarray:
        """Corners in the input's pixels, moved to the image's. They are not clipped."""
        return (boxes - np.array(self.offset * 2, np.float32)) / self._scale()

    def _scale(self) -> np.ndarray:
        x, y = self.scaled[0] / self.image_size[0], self.scaled[1] / self.image_size[1]
        return np.array([x, y, x, y], np.float32)


def place(image_size: Size, network_size: Size, fit: str, stride: int = 32) -> Placement:
    """Where an image goes under `stretch`, `letterbox`, or `rect`: the least letterbox that
    has sides in multiples of `stride`."""
    if fit == "stretch":
        return Placement(image_size, network_size, network_size, (0, 0))
    (image_width, image_height), (width, height) = image_size, network_size
    if width * image_height < height * image_width:
        scaled = width, max(1, image_height * width // image_width)
    else:
        scaled = max(1, image_width * height // image_height), height
    if fit == "rect":
        width = min(width, -(-scaled[0] // stride) * stride)
        height = min(height, -(-scaled[1] // stride) * stride)
    offset = (width - scaled[0]) // 2, (height - scaled[1]) // 2
    return Placement(image_size, (width, height), scaled, offset)


def fit_image(pixels: np.ndarray, placement: Placement) -> np.ndarray:
    """The network's input, (height, width, 3) uint8. `pixels` may be a reduced copy."""
    # Plain bilinear sampling, because that is what Darknet's networks were trained on.
    scaled = cv2.resize(pixels, placement.scaled, interpolation=cv2.INTER_LINEAR)
    if placement.scaled == placement.size:
        return scaled
    (left, top), (width, height) = placement.offset, placement.scaled
    canvas = np.full((placement.size[1], placement.size[0], 3), PADDING, np.uint8)
    canvas[top : top + height, left : left + width] = scaled
    return canvas


def for_channels(pixels: np.ndarray, channels: int) -> np.ndarray:
    """RGB pixels as a network of 3 channels or of 1 takes them."""
    return pixels if channels == 3 else cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY)[..., None]
