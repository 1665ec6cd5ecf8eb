"""Finding a font that can write a label."""

import os
from collections.abc import Iterator
from functools import cache, lru_cache
from pathlib import Path

from PIL import ImageFont

FOLDERS = (
    "/usr/share/fonts",
    "/usr/local/share/fonts",
    "~/.local/share/fonts",
    "~/.fonts",
    "/System/Library/Fonts",
    "/Library/Fonts",
    "~/Library/Fonts",
    "$WINDIR/Fonts",
    "$LOCALAPPDATA/Microsoft/Windows/Fonts",
)
_STYLED = ("bold", "italic", "oblique", "light", "thin", "black", "condensed", "mono", "serif")


def font_for(text: str, size: int) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    """Pillow's own font for ASCII, else the system font that has the most of these characters."""
    path = file_for(text)
    return ImageFont.truetype(path, size) if path else ImageFont.load_default(size)


def file_for(text: str) -> Path | None:
    return None if text.isascii() else _best_file(frozenset(map(ord, text)))


@lru_cache(maxsize=4096)
def _best_file(characters: frozenset[int]) -> Path | None:
    best, most = None, 0
    for path in _files():
        known = len(characters & _characters(path))
        if known == len(characters):
            return path
        if known > most:
            best, most = path, known
    return best


@cache
def _files() -> list[Path]:
    """The system's fonts, plain sans-serif ones first."""

    def rank(path: Path) -> tuple[int, bool, str]:
        name = path.stem.lower()
        return sum(style in name for style in _STYLED), "sans" not in name, name

    def walk() -> Iterator[Path]:
        for folder in FOLDERS:
            yield from Path(os.path.expandvars(folder)).expanduser().rglob("*.[oOtT][tT][fFcC]")

    # macOS's LastResort claims every character, and draws a box for each.
    return sorted((path for path in walk() if path.stem != "LastResort"), key=rank)


@cache
def _characters(path: Path) -> frozenset[int]:
    from fontTools.ttLib import TTFont, TTLibError

    try:
        with TTFont(path, fontNumber=0, lazy=True) as font:
            scalable = any(table in font for table in ("glyf", "CFF ", "CFF2"))
            return frozenset(font.getBestCmap() or ()) if scalable else frozenset()
    except (OSError, KeyError, TTLibError):
        return frozenset()
