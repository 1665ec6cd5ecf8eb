"""The .weights format, both ways: a short header, then float32 tensors with no names."""

import math
import struct
from collections import Counter
from itertools import accumulate
from pathlib import Path

import numpy as np

from lookonce.errors import ModelError
from lookonce.layers import Connected
from lookonce.model import Arrays, Model
from lookonce.spec import Spec

_LOOKALIKES = {
    (b"<!doctype", b"<html", b"<?xml", b"<head"): "a web page",
    (b"version https://git-lfs",): "a Git LFS pointer",
    (b"pk\x03\x04",): "a zip archive or a PyTorch file",
    (b"\x1f\x8b\x08",): "a gzip archive",
    (b"[net]",): "a cfg",
}


def read_weights(path: Path, spec: Spec, *, partial: bool = False) -> tuple[Arrays, int]:
    """The parameters, and the number of images that they were trained on.

    The file must fit `spec` to the byte. With `partial` it may end after any whole layer.
    """
    try:
        with path.open("rb") as file:
            header, seen, transposed = _read_header(path, 4 * spec.parameters)
            _check_length(path, spec, header, partial)
            file.seek(header)
            values = np.fromfile(file, "<f4")
    except OSError as error:
        raise ModelError(f"{path}: {error.strerror}") from None

    arrays, start = {}, 0
    for index, name, shape in spec.tensors():
        if start == len(values):
            break
        flat = values[start : (start := start + math.prod(shape))]
        if not np.isfinite(flat).all() or (name == "variance" and flat.min() < 0):
            raise ModelError(
                f"{path}: layer {index} has an impossible {name}: "
                "the training diverged, the file is damaged, or it belongs to another cfg"
            )
        if transposed and name == "weight" and isinstance(spec.layers[index], Connected):
            flat = flat.reshape(shape[::-1]).T.copy()
        arrays[f"{index}.{name}"] = flat.reshape(shape)
    return arrays, seen


def write_weights(model: Model, path: Path) -> None:
    with path.open("wb") as file:
        file.write(struct.pack("<iiiQ", 0, 2, 0, model.seen))
        for index, name, _ in model.spec.tensors():
            file.write(np.ascontiguousarray(model.arrays[f"{index}.{name}"], "<f4").data)


def _read_header(path: Path, body_bytes: int) -> tuple[int, int, bool]:
    """The header's length, its `seen`, and whether connected layers are stored transposed."""
    with path.open("rb") as file:
        start = file.read(64)
    for marks, kind in _LOOKALIKES.items():
        if start.removeprefix(b"\xef\xbb\xbf").lstrip().lower().startswith(marks):
            raise ModelError(f"{path}: this is {kind}, not Darknet weights")
    if len(start) < 20:
        raise ModelError(f"{path}: {len(start)} bytes are too few to be Darknet weights")
    major, minor = struct.unpack_from("<ii", start)
    wide = 10 * major + minor >= 2 and max(major, minor) < 1000
    # PyTorch-YOLOv3 writes the long header under version 0.0.0, which only the size gives away.
    wide |= start[:12] + start[16:20] == bytes(16) and path.stat().st_size == 20 + body_bytes
    (seen,) = struct.unpack_from("<Q" if wide else "<I", start, 12)
    return 20 if wide else 16, seen, max(major, minor) > 1000


def _check_length(path: Path, spec: Spec, header: int, partial: bool) -> None:
    has, needs = path.stat().st_size, header + 4 * spec.parameters
    if has == needs:
        return
    sizes: Counter[int] = Counter()
    for index, _, shape in spec.tensors():
        sizes[index] += 4 * math.prod(shape)
    last_layer = dict(zip(accumulate(sizes.values()), sizes, strict=True)).get(has - header)
    if partial and last_layer is not None:
        return
    if classes := _classes_that_fit(spec, has - needs):
        cause = f"It would fit with classes={classes} in place of {spec.classes}"
    elif last_layer is not None:
        cause = f"It holds layers 0 to {last_layer} only; such a file is for train --init"
    elif has < needs:
        cause = "The download was cut short, or the cfg is another network's"
    else:
        cause = "The cfg is another network's"
    raise ModelError(f"{path}: it has {has:,} bytes, but its cfg needs {needs:,}. {cause}")


def _classes_that_fit(spec: Spec, surplus: int) -> int | None:
    try:
        per_class = 4 * (spec.with_classes(spec.classes + 1).parameters - spec.parameters)
    except ModelError:
        return None
    if not per_class or surplus % per_class:
        return None
    return max(0, spec.classes + surplus // per_class) or None
