"""Boxes and labels on an image."""

import colorsys
from collections.abc import Iterable
from dataclasses import replace
from functools import lru_cache
from typing import Any

from PIL import Image, ImageDraw, ImageOps

from lookonce.detections import Detections
from lookonce.fonts import font_for
from lookonce.images import read_image

Colour = tuple[int, int, int]
Rectangle = tuple[int, int, int, int]

_CELL, _GAP = 560, 8
_LONGEST_LABEL = 48
_GOLDEN_RATIO = 0.618033988749895


def colour(class_id: int) -> Colour:
    """A class's colour. Steps of the golden ratio keep the hues of near classes far apart."""
    hue = (0.58 + class_id * _GOLDEN_RATIO) % 1
    red, green, blue = colorsys.hsv_to_rgb(hue, (0.85, 0.68, 0.95)[class_id % 3], 0.96)
    return round(255 * red), round(255 * green), round(255 * blue)


def draw(image: Any, detections: Detections, *, scores: bool = True) -> Image.Image:
    """Return an upright RGB copy of the image with the detections on it."""
    canvas = Image.fromarray(read_image(image))
    pen = ImageDraw.Draw(canvas)
    side = (canvas.width * canvas.height) ** 0.5
    line, text_size = max(1, round(side / 260)), max(11, round(side / 42))

    boxes = detections.xyxy.round().astype(int).tolist()
    fills = [colour(class_id) for class_id in detections.class_ids.tolist()]
    tags: list[tuple[Rectangle, Image.Image]] = []
    for box, fill, label, score in zip(
        boxes, fills, detections.labels, detections.scores, strict=True
    ):
        words = (label, f"{score:.2f}") if scores else (label,)
        tag = _tag(words, fill, text_size)
        tags.append((_place(tag.size, box, canvas.size, [place for place, _ in tags]), tag))

    # The surest detections come first, so they are drawn last, and every tag lies over every box.
    for (left, top, right, bottom), fill in zip(boxes[::-1], fills[::-1], strict=True):
        corners = left, top, max(left, right - 1), max(top, bottom - 1)
        pen.rectangle(corners, outline=fill, width=line)
    for place, tag in reversed(tags):
        canvas.paste(tag, place)
    return canvas


def sheet(pictures: Iterable[tuple[Any, Detections]], *, scores: bool = True) -> Image.Image:
    """Several images with their detections, three to a row. Labels are drawn at the final size."""
    cells = []
    for image, found in pictures:
        whole = Image.fromarray(read_image(image))
        small = ImageOps.contain(whole, (_CELL, _CELL))
        moved = replace(found, xyxy=found.xyxy * (small.width / whole.width))
        cells.append(draw(small, moved, scores=scores))
    width = max((cell.width for cell in cells), default=0) + _GAP
    height = max((cell.height for cell in cells), default=0) + _GAP
    columns, rows = min(3, len(cells)), -(-len(cells) // 3)
    page = Image.new("RGB", (columns * width + _GAP, rows * height + _GAP), "white")
    for number, cell in enumerate(cells):
        page.paste(cell, (_GAP + number % 3 * width, _GAP + number // 3 * height))
    return page


def _place(
    size: tuple[int, int], box: list[int], canvas: tuple[int, int], taken: list[Rectangle]
) -> Rectangle:
    """The first free place for a tag: over the box, inside its top or bottom, or under it."""
    width, height = size
    left = max(0, min(box[0], canvas[0] - width))
    tops = (box[1] - height, box[1], box[3] - height, box[3])
    inside = [top for top in tops if 0 <= top <= canvas[1] - height] or [0]
    places = [(left, top, left + width, top + height) for top in inside]
    return next((p for p in places if not any(_overlap(p, other) for other in taken)), places[0])


def _overlap(a: Rectangle, b: Rectangle) -> bool:
    return a[0] < b[2] and b[0] < a[2] and a[1] < b[3] and b[1] < a[3]


def _tag(words: tuple[str, ...], fill: Colour, size: int) -> Image.Image:
    masks, gap = [_lettering(word, size) for word in words], round(size / 3)
    tag = Image.new("RGB", (gap + sum(mask.width + gap for mask in masks), masks[0].height), fill)
    is_light = 0.299 * fill[0] + 0.587 * fill[1] + 0.114 * fill[2] > 140
    left = gap
    for mask in masks:
        tag.paste("black" if is_light else "white", (left, 0), mask)
        left += mask.width + gap
    return tag


@lru_cache(maxsize=1024)
def _lettering(text: str, size: int) -> Image.Image:
    """A text's mask. Label and score are set apart, as each has its own font and direction."""
    text = " ".join(text.split())
    if len(text) > _LONGEST_LABEL:
        text = text[:_LONGEST_LABEL] + "..."
    font = font_for(text, size)
    mask = Image.new("L", (round(font.getlength(text)) + 1, round(1.4 * size)))
    ImageDraw.Draw(mask).text((0, round(1.04 * size)), text, 255, font, anchor="ls")
    return mask
