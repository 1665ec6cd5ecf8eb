"""Random crops, flips, mosaics and colour changes, with the boxes moved to match."""

from collections.abc import Callable
from typing import NamedTuple

import cv2
import numpy as np

from lookonce import boxes
from lookonce.boxes import Size
from lookonce.fitting import PADDING
from lookonce.recipes import Recipe

_LEAST_SIDE = 2.0
_LEAST_VISIBLE = 0.2
_MOSAIC_SCALE = 0.7  # Tiles are smaller than the canvas, so full-sized objects would all be cut.


class Picture(NamedTuple):
    pixels: np.ndarray
    boxes: np.ndarray
    class_ids: np.ndarray


def augment(
    first: Picture,
    another: Callable[[], Picture],
    size: Size,
    scale: float,
    recipe: Recipe,
    random: np.random.Generator,
) -> Picture:
    """A training image of `size`. `scale` takes the pictures to their size in it."""
    canvas = np.full((size[1], size[0], 3), PADDING, np.uint8)
    tiles, pictures = [(0, 0, *size)], [first]
    if random.random() < recipe.mosaic:
        x, y = (random.uniform(0.3, 0.7, 2) * size).astype(int).tolist()
        tiles = [(0, 0, x, y), (x, 0, size[0], y), (0, y, x, size[1]), (x, y, *size)]
        pictures += [another() for _ in range(3)]
        scale *= _MOSAIC_SCALE
    placed = [
        _paste(canvas, *pair, scale, recipe, random) for pair in zip(tiles, pictures, strict=True)
    ]
    corners, class_ids = map(np.concatenate, zip(*placed, strict=True))
    order = random.permutation(len(corners))  # v1 keeps the first truth in a cell.
    return Picture(recolour(canvas, recipe, random), corners[order], class_ids[order])


def _paste(
    canvas: np.ndarray,
    tile: tuple[int, int, int, int],
    picture: Picture,
    scale: float,
    recipe: Recipe,
    random: np.random.Generator,
) -> tuple[np.ndarray, np.ndarray]:
    """Draw a picture in a tile of the canvas. Returns the boxes and classes that show."""
    room = np.subtract(tile[2:], tile[:2])
    sides = np.array(picture.pixels.shape[1::-1])
    # As in Darknet, each edge moves by up to `jitter`, and what lies between is stretched.
    before, after = random.uniform(-recipe.jitter, recipe.jitter, (2, 2))
    size = sides * scale * recipe.zoom ** random.uniform(-1, 1)
    gain = size / sides / np.maximum(1 - before - after, 0.2)
    offset = random.random(2) * (room - size) - before * sides * gain
    if recipe.flip and random.random() < 0.5:
        gain[0], offset[0] = -gain[0], room[0] - offset[0]

    # OpenCV's coordinates are those of pixel centres, and ours of pixel edges.
    matrix = np.column_stack([np.diag(gain), offset + (gain - 1) / 2])
    canvas[tile[1] : tile[3], tile[0] : tile[2]] = cv2.warpAffine(
        picture.pixels, matrix, room.tolist(), borderValue=(PADDING,) * 3
    )
    moved = np.sort(picture.boxes.reshape(-1, 2, 2) * gain + offset, axis=1)
    shown = np.clip(moved, 0, room)
    whole, visible = moved[:, 1] - moved[:, 0], shown[:, 1] - shown[:, 0]
    kept = (visible >= np.minimum(_LEAST_SIDE, whole)).all(axis=1)
    kept &= boxes.area(visible) > _LEAST_VISIBLE * boxes.area(whole)
    return (shown[kept] + tile[:2]).reshape(-1, 4), picture.class_ids[kept]


def recolour(pixels: np.ndarray, recipe: Recipe, random: np.random.Generator) -> np.ndarray:
    """Turn the hue, and scale saturation and value up or down, as Darknet does."""
    turn = random.uniform(-recipe.hue, recipe.hue)
    gains = (1 + random.random(2) * (recipe.saturation - 1, recipe.exposure - 1)) ** random.choice(
        (-1, 1), 2
    )
    if turn == 0 and (gains == 1).all():
        return pixels
    levels = np.arange(256)
    table = np.column_stack([(levels + round(turn * 180)) % 180, levels[:, None] * gains])
    table = table.round().clip(0, 255).astype(np.uint8)
    hsv = cv2.LUT(cv2.cvtColor(pixels, cv2.COLOR_RGB2HSV), table[None])
    return cv2.cvtColor(hsv, cv2.COLOR_HSV2RGB)
