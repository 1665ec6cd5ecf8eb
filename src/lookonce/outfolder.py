"""A folder for results, in which nothing of the user's is ever overwritten."""

import json
import os
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from itertools import count
from pathlib import Path
from threading import Lock

_LEDGER = ".lookonce-written"


class OutFolder:
    """A file is replaced only if an earlier run wrote it, it is unchanged, and it is no input."""

    def __init__(self, path: Path, inputs: Iterable[Path] = ()) -> None:
        path.mkdir(parents=True, exist_ok=True)
        self.path, self._inputs = path, list(inputs)
        self._input_ids: set[tuple[int, int]] | None = None
        self._taken: set[str] = set()
        self._copies: dict[str, int] = {}
        self._lock = Lock()
        self._earlier: set[str] = set()
        with suppress(OSError):
            self._earlier.update((path / _LEDGER).read_text("ascii", "replace").splitlines())

    def claim(self, stem: str, names: Callable[[str], Sequence[str]]) -> str:
        """`stem`, or `stem-2` and so on: the first for which all of `names(stem)` are free."""
        for copy in count(self._copies.get(stem, 1)):
            chosen = stem if copy == 1 else f"{stem}-{copy}"
            # Some file systems do not tell upper from lower case.
            wanted = {name.casefold(): name for name in names(chosen)}
            if self._taken.isdisjoint(wanted) and all(map(self._is_free, wanted.values())):
                break
        self._taken.update(wanted)
        if copy > 1:  # Many namesakes need not each count up from the start.
            self._copies[stem] = copy + 1
        return chosen

    def file(self, stem: str, suffix: str) -> Path:
        """A free path for one file."""
        return self.path / (self.claim(stem, lambda stem: [stem + suffix]) + suffix)

    def save(self, stem: str, suffix: str, write: Callable[[Path], object]) -> Path:
        path = self.file(stem, suffix)
        self.write(path, write)
        return path

    def write(self, path: Path, write: Callable[[Path], object]) -> None:
        """Write to a path that was claimed."""
        path.parent.mkdir(parents=True, exist_ok=True)
        write(path)
        self.record(path)

    def record(self, path: Path) -> None:
        with self._lock, (self.path / _LEDGER).open("a", encoding="ascii") as ledger:
            ledger.write(self._entry(path, path.lstat()) + "\n")

    def _entry(self, path: Path, stat: os.stat_result) -> str:
        return json.dumps([path.relative_to(self.path).as_posix(), stat.st_size, stat.st_mtime_ns])

    def _is_free(self, name: str) -> bool:
        try:
            stat = (self.path / name).lstat()
        except FileNotFoundError:
            return True
        if self._input_ids is None:
            stats = (path.stat() for path in self._inputs if path.exists())
            self._input_ids = {(one.st_dev, one.st_ino) for one in stats}
        is_input = (stat.st_dev, stat.st_ino) in self._input_ids
        return not is_input and self._entry(self.path / name, stat) in self._earlier
