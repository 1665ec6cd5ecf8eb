"""Compiled networks on disk: bounded, and safe for several processes."""

import hashlib
from contextlib import suppress
from pathlib import Path

import numpy as np

from lookonce.darknet.cfg_writer import format_cfg
from lookonce.files import replacing
from lookonce.model import Model
from lookonce.zoo import cache_dir

MAX_BYTES = 2 << 30


def fingerprint(model: Model) -> str:
    """A digest of everything in a model, and in this package, that shapes its graph."""
    digest = hashlib.sha256(f"{format_cfg(model.spec)}{model.ranges}".encode())
    here = Path(__file__).parent
    for source in (*sorted(here.glob("*.py")), here / "../layers.py", here / "../model.py"):
        digest.update(source.read_bytes())
    for index, name, _ in model.spec.tensors():
        digest.update(np.ascontiguousarray(model.arrays[f"{index}.{name}"]).data)
    return digest.hexdigest()


def entry(*key: object) -> Path:
    return cache_dir() / "compiled" / f"{hashlib.sha256(repr(key).encode()).hexdigest()[:32]}.blob"


def store(path: Path, data: memoryview) -> None:
    """Keep `data`, and drop the least recently used entries that no longer fit."""
    with suppress(OSError):  # A full or read-only cache costs time, nothing else.
        with replacing(path) as scratch:
            scratch.write_bytes(data)
        total = 0
        for file in sorted(path.parent.iterdir(), key=lambda file: -file.stat().st_mtime_ns):
            if (total := total + file.stat().st_size) > MAX_BYTES:
                file.unlink(missing_ok=True)
