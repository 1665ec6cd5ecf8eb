"""Finding files in a dataset's folders, and telling splits by their names."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path, PurePosixPath

from lookonce import images
from lookonce.data.dataset import Problem
from lookonce.errors import DatasetError

MAX_FILES = 10_000_000

_SPLIT = re.compile(
    r"(?<![a-z])(trainval|train(?:ing)?|val(?:id(?:ation)?)?|test(?:ing)?)(?![a-z])", re.IGNORECASE
)
_USUAL = {"training": "train", "valid": "val", "validation": "val", "testing": "test"}


def usual_name(split: str) -> str:
    return _USUAL.get(split.lower(), split.lower())


def split_in(*names: str) -> str | None:
    """The split that the first such name speaks of, as "val2017" and "obj_train_data" do."""
    matches = (_SPLIT.search(name) for name in names)
    return next((usual_name(match[1]) for match in matches if match), None)


def split_of(path: Path, root: Path) -> str:
    """The split that a file's folders below `root` put it in; else "all"."""
    return split_in(*reversed(path.parts[len(root.parts) : -1])) or "all"


class Tree:
    """The files below a folder, by lower-case suffix. Hidden ones are left out."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self._files: dict[str, list[Path]] = defaultdict(list)
        count = 0
        for folder, folders, names in os.walk(root, followlinks=True):
            here = Path(folder)
            if here.is_symlink() and here.resolve() in (up.resolve() for up in here.parents):
                folders.clear()  # A link to a folder above would never end.
                continue
            folders[:] = sorted(name for name in folders if not name.startswith((".", "__")))
            if (count := count + len(names)) > MAX_FILES:
                raise DatasetError(f"{root}: more than the limit of {MAX_FILES:,} files")
            for name in sorted(names):
                if not name.startswith("."):
                    self._files[name[name.rfind(".") :].lower()].append(here / name)

    def files(self, *suffixes: str, depth: int = 1000) -> list[Path]:
        found = (path for suffix in suffixes for path in self._files[suffix])
        return [path for path in found if len(path.parts) - len(self.root.parts) <= depth]

    def images(self) -> list[Path]:
        return sorted(self.files(*images.SUFFIXES), key=str)


def typed_path(text: str) -> PurePosixPath:
    """A path as it may stand in a list or a setting: padded, quoted, or with backslashes."""
    return PurePosixPath(text.strip().strip("\"'").replace("\\", "/"))


def relocate(written: PurePosixPath, bases: Sequence[Path]) -> tuple[Path, bool] | None:
    """What a path means here, and whether its start had to go because it is another machine's.

    The longest ending that exists below a base is taken.
    """
    for start in range(len(written.parts)):
        # An ending that has lost its split's name could be another split's file.
        if start and split_in(*written.parts[-3:-1]) and not split_in(*written.parts[start:]):
            return None
        for base in bases:
            if os.path.exists(path := base.joinpath(*written.parts[start:])):  # noqa: PTH110
                return Path(os.path.normpath(path)), start > 0
    return (bases[0], False) if not written.parts else None


def unmentioned(candidates: Iterable[Path], mentioned: set[Path]) -> list[Problem]:
    """Images that lie among labelled ones, and that no annotation speaks of."""
    folders = {path.parent for path in mentioned}
    return [
        Problem(path, None, "unlabelled_image", "no annotation mentions it, so it is left out")
        for path in candidates
        if path not in mentioned and path.parent in folders
    ]
