"""Any image that a user has, as upright 8-bit RGB."""

import io
import os
import struct
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from PIL import ExifTags, Image, UnidentifiedImageError

from lookonce.boxes import Size
from lookonce.errors import ImageError

ImageLike = str | os.PathLike[str] | bytes | bytearray | memoryview | Image.Image | np.ndarray

MAX_PIXELS = 175_000_000

# Pillow knows more formats, but hands some of them to outside programs.
_FORMATS = {
    "JPEG": (".jpg", ".jpeg", ".jpe", ".jfif"),
    "PNG": (".png",),
    "BMP": (".bmp",),
    "GIF": (".gif",),
    "PPM": (".ppm", ".pgm", ".pbm", ".pnm"),
    "TIFF": (".tif", ".tiff"),
    "WEBP": (".webp",),
    "JPEG2000": (".jp2",),
    "AVIF": (".avif",),
}
SUFFIXES = frozenset(suffix for suffixes in _FORMATS.values() for suffix in suffixes)

# What sets a picture upright, by its EXIF orientation. From 5 on, the sides swap.
_TURNS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}

# Public datasets hold JPEGs that lack only their last few bytes. With this filler they decode,
# while a file that has lost more than a block or two still runs out of data.
_JPEG_FILLER = bytes(16)
_JPEG_START, _JPEG_SCAN, _JPEG_END = b"\xff\xd8", b"\xff\xda", b"\xff\xd9"

_REDUCTIONS = {
    1: 0,
    2: cv2.IMREAD_REDUCED_GRAYSCALE_2,  # The size alone; another flag adds the colour.
    4: cv2.IMREAD_REDUCED_GRAYSCALE_4,
    8: cv2.IMREAD_REDUCED_GRAYSCALE_8,
}

_DECODER_FAULTS = (OSError, ValueError, SyntaxError, EOFError, struct.error)


def read_image(image: ImageLike, *, bgr: bool = False) -> np.ndarray:
    """Upright RGB pixels, (height, width, 3) uint8. `bgr` describes arrays only."""
    return read_reduced(image, lambda size: size, bgr=bgr)[0]


def read_reduced(
    image: ImageLike, needed: Callable[[Size], Size], *, bgr: bool = False
) -> tuple[np.ndarray, Size]:
    """Upright RGB pixels and the image's full upright size.

    A JPEG is decoded at a half, a quarter or an eighth of its size, which is several times
    faster, where that leaves at least `needed(full size)`.
    """
    if isinstance(image, np.ndarray):
        pixels = _from_array(image, bgr)
        return pixels, (pixels.shape[1], pixels.shape[0])
    with _opened(image, whole=True) as picture:
        orientation = _orientation(picture)
        size = _turned(picture.size, orientation)
        if picture is not image:
            picture.draft(None, _turned(needed(size), orientation))
            if orientation == 1 and (quick := _plain_jpeg(picture)) is not None:
                return quick, size
        if orientation in _TURNS:
            picture = picture.transpose(_TURNS[orientation])
        return _from_pillow(picture), size


def _plain_jpeg(picture: Any) -> np.ndarray | None:
    """OpenCV decodes to the same pixels in three quarters of the time. It fills in what a file
    lacks, so it gets whole files only."""
    if picture.format != "JPEG" or picture.mode != "RGB":
        return None
    if not (data := picture.fp.getvalue()).endswith(_JPEG_END):
        return None
    flags = _REDUCTIONS[picture.decoderconfig[0]] | cv2.IMREAD_COLOR_RGB
    return cv2.imdecode(np.frombuffer(data, np.uint8), flags | cv2.IMREAD_IGNORE_ORIENTATION)


def image_size(path: str | os.PathLike[str]) -> Size:
    """The upright width and height, from the file's header alone."""
    with _opened(path, whole=False) as picture:
        return _turned(picture.size, _orientation(picture))


@contextmanager
def _opened(image: ImageLike, whole: bool) -> Iterator[Image.Image]:
    """Open an image, and turn every fault in reading it into an ImageError that names it."""
    is_path = isinstance(image, str | os.PathLike)
    name = str(image) if is_path else getattr(image, "filename", "") or "image"
    try:
        if isinstance(image, Image.Image):
            _check_size(image.size, name)
            yield image
            return
        with Image.open(_source(image, whole), formats=tuple(_FORMATS)) as picture:
            _check_size(picture.size, name)
            yield picture
    except UnidentifiedImageError:
        raise ImageError(f"{name}: not an image in a known format") from None
    except Image.DecompressionBombError:
        raise ImageError(f"{name}: larger than the limit of {MAX_PIXELS:,} pixels") from None
    except _DECODER_FAULTS as error:
        cause = getattr(error, "strerror", None) or f"damaged or cut short ({error})"
        raise ImageError(f"{name}: {cause}") from None


def _source(image: object, whole: bool) -> Path | io.BytesIO:
    if isinstance(image, str | os.PathLike):
        if not whole:
            return Path(image)
        with Path(image).open("rb") as file:
            if file.peek(2)[:2] != _JPEG_START:
                return Path(image)
            data = file.read()
    elif isinstance(image, bytes | bytearray | memoryview):
        data = bytes(image)
    else:
        kinds = "a path, encoded bytes, a Pillow image or a NumPy array"
        raise ImageError(f"an image is {kinds}, not {type(image).__name__}")
    return io.BytesIO(data + _JPEG_FILLER if lacks_its_end(data) else data)


def lacks_its_end(data: bytes) -> bool:
    """Whether this is a JPEG with no end marker. Cameras may add more bytes after that marker."""
    if not data.startswith(_JPEG_START) or data.endswith(_JPEG_END):
        return False
    return data.rfind(_JPEG_END) < data.rfind(_JPEG_SCAN)


def _check_size(size: Size, name: str) -> None:
    if min(size) == 0:
        raise ImageError(f"{name}: it has no pixels")
    if size[0] * size[1] > MAX_PIXELS:
        raise ImageError(f"{name}: larger than the limit of {MAX_PIXELS:,} pixels")


def _orientation(picture: Image.Image) -> int:
    if picture.format == "TIFF":  # Pillow sets these upright itself.
        return 1
    try:
        # The base method reads the header alone; PNG's own would decode the picture.
        orientation = Image.Image.getexif(picture).get(ExifTags.Base.Orientation)
    except _DECODER_FAULTS:  # Viewers show a picture with damaged EXIF as it is stored.
        return 1
    return orientation if orientation in _TURNS else 1


def _turned(size: Size, orientation: int) -> Size:
    return (size[1], size[0]) if orientation >= 5 else size


def _from_pillow(picture: Image.Image) -> np.ndarray:
    if picture.mode.startswith("I") or picture.mode == "F":  # `convert` would clip these at 255.
        return _from_array(np.asarray(picture), bgr=False)
    if picture.mode == "P":  # Pillow warns unless a palette's transparency goes this way.
        picture = picture.convert("RGBA")
    return np.asarray(picture if picture.mode == "RGB" else picture.convert("RGB"))


def _from_array(array: np.ndarray, bgr: bool) -> np.ndarray:
    if array.ndim not in (2, 3) or (array.ndim == 3 and not 1 <= array.shape[2] <= 4):
        raise ImageError(
            f"an image array is (height, width) or (height, width, 1 to 4 channels), "
            f"not {array.shape}"
        )
    _check_size((array.shape[1], array.shape[0]), "image array")
    array = np.atleast_3d(array)
    if array.shape[2] < 3:
        return _to_bytes(array[..., :1]).repeat(3, axis=2)
    pixels = np.ascontiguousarray(_to_bytes(array[..., :3]))
    return cv2.cvtColor(pixels, cv2.COLOR_BGR2RGB) if bgr else pixels


def _to_bytes(values: np.ndarray) -> np.ndarray:
    """Scale to 0..255 from the least usual range that holds the values: 1, 255 or 65535."""
    if values.dtype == np.uint8:
        return values
    if values.dtype.kind not in "biuf":
        raise ImageError(f"an image array holds numbers, not {values.dtype}")
    low, high = float(values.min()), float(values.max())
    fractions = values.dtype.kind in "bf"
    # Resampling leaves fractions a little outside their range.
    if fractions and low >= -0.25 and high <= 1.5:
        top = 1
    elif low >= 0 and high <= 65535:
        top = 255 if high < 256 else 65535
    else:
        raise ImageError(f"pixel values from {low:g} to {high:g} fit neither 0 to 1 nor 0 to 255")
    return np.rint(values * np.float32(255 / top)).clip(0, 255).astype(np.uint8)
