"""Reading text and writing files whole."""

import os
import re
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path

from lookonce.errors import Error

PathLike = str | os.PathLike[str]

_RESERVED = re.compile(r"con|prn|aux|nul|(com|lpt)\d", re.IGNORECASE)  # Windows's devices.


def read_text(path: Path, fault: type[Error], max_bytes: int | None = None) -> str:
    """Return a UTF-8 file's text, or raise `fault` with the cause."""
    try:
        if max_bytes is not None and path.stat().st_size > max_bytes:
            raise fault(f"{path}: larger than the limit of {max_bytes:,} bytes for such a file")
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise fault(f"{path}: not UTF-8 text; save it as UTF-8") from None
    except OSError as error:
        raise fault(f"{path}: {error.strerror}") from None


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a scratch path that replaces `path` in one step, if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        yield scratch
        with scratch.open("rb+") as file:
            os.fsync(file.fileno())
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


def safe_names(texts: Iterable[str]) -> list[str]:
    """For each text, a different name that is one plain file name on any system."""
    names: dict[str, str] = {}
    for text in texts:
        name = stem = re.sub(r"[^\w\-]+", "_", text)[:60].strip("_-") or "_"
        for copy in count(2):
            if name.casefold() not in names and not _RESERVED.fullmatch(name):
                break
            name = f"{stem}-{copy}"
        names[name.casefold()] = name
    return list(names.values())
