"""Reading text and writing files whole."""

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from lookonce.errors import Error

PathLike = str | os.PathLike[str]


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
