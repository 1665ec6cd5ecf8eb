"""Class lists: one name a line."""

from collections.abc import Sequence
from pathlib import Path

from lookonce.errors import Error, ModelError
from lookonce.files import read_text

MAX_BYTES = 1 << 22


def read_names(path: Path, fault: type[Error] = ModelError) -> tuple[str, ...]:
    lines = read_text(path, fault, MAX_BYTES).split("\n")
    return tuple(name for line in lines if (name := line.strip()))


def format_names(names: Sequence[str]) -> str:
    """A name with a line break, or with nothing in it, would shift every class after it."""
    return "".join(f"{' '.join(name.split()) or index}\n" for index, name in enumerate(names))
