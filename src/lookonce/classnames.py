"""Telling when two names mean one class."""

import re
from collections.abc import Sequence

# VOC's spellings, which Darknet's coco.names also uses, and COCO's own.
_COCO_SPELLING = {
    "aeroplane": "airplane",
    "motorbike": "motorcycle",
    "sofa": "couch",
    "tvmonitor": "tv",
}


def _plain(name: str) -> str:
    squeezed = re.sub(r"[\s_-]", "", name.casefold())
    return _COCO_SPELLING.get(squeezed, squeezed)


def match_names(wanted: Sequence[str], known: Sequence[str]) -> list[int | None]:
    """For each wanted name, its index among the known ones. An exact spelling wins."""
    exact = {name: index for index, name in reversed(list(enumerate(known)))}
    taken = set(wanted)
    loose = {_plain(name): index for name, index in exact.items() if name not in taken}
    return [exact.get(name, loose.get(_plain(name))) for name in wanted]
