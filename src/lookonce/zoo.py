"""The published weights: what they are, how to recognise them, and where they are kept."""

import hashlib
import os
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from lookonce import architectures
from lookonce.errors import ModelError
from lookonce.layers import V1Head, V3Head
from lookonce.model import Fit
from lookonce.spec import Spec

ASSETS = Path(__file__).parent / "assets"

_DARKNET = "https://data.pjreddie.com/files"
_ARCHIVE = "https://web.archive.org/web/20170124044651id_/http://pjreddie.com/media/files"
_GGML = "https://huggingface.co/ggml-org/models/resolve/main/yolo"


@dataclass(frozen=True)
class Published:
    name: str  # Also the name of its architecture.
    size: int
    sha256: str
    dataset: str = "coco"
    fit: Fit = "rect"
    sites: tuple[str, ...] = (_DARKNET,)
    # Turns today's official cfg into the network that the file was trained as.
    as_trained: Callable[[Spec], Spec] = lambda spec: spec

    @property
    def file(self) -> str:
        return f"{self.name}.weights"

    @property
    def urls(self) -> list[str]:
        return [f"{site}/{self.file}" for site in self.sites]

    @property
    def path(self) -> Path:
        """Where the download is kept."""
        return cache_dir() / "weights" / self.file

    @property
    def names_file(self) -> Path:
        return ASSETS / f"{self.dataset}.names"

    @property
    def spec(self) -> Spec:
        return self.as_trained(architectures.build(self.name))


def _with_mask_of_2018(spec: Spec) -> Spec:
    """The cfg's mask became 0,1,2 after yolov3-tiny's release. With it, a third of mAP is lost."""
    *layers, head = spec.layers
    if isinstance(head, V3Head) and head.mask == (0, 1, 2) and len(head.anchors) == 6:
        return replace(spec, layers=(*layers, replace(head, mask=(1, 2, 3))))
    return spec


def _with_two_boxes(spec: Spec) -> Spec:
    """The cfg has three boxes a cell; the file of 2016 has two."""
    *layers, head = spec.layers
    if not isinstance(head, V1Head):
        return spec
    head = replace(head, slots=2)
    feeder = replace(layers.pop(), outputs=head.needs)  # type: ignore[call-arg]
    return replace(spec, layers=(*layers, feeder, head))


PUBLISHED = {
    published.name: published
    for published in (
        Published(
            "yolov1",
            777_018_888,
            "624895936c71a41b967fd851a8fbc0fd5c88bcb9f8346b9834ad2cf605826319",
            dataset="voc",
            fit="stretch",
            sites=(_ARCHIVE,),
            as_trained=_with_two_boxes,
        ),
        Published(
            "yolov2",
            203_934_260,
            "d9945162ed6f54ce1a901e3ec537bdba4d572ecae7873087bd730e5a7942df3f",
        ),
        Published(
            "yolov2-tiny",
            44_948_600,
            "16f4e870f1aed83f0089cb69bfda6b53cb7b2a4a01721be56eaf5c899dfac45f",
        ),
        Published(
            "yolov3",
            248_007_048,
            "523e4e69e1d015393a1b0a441cef1d9c7659e3eb2d7e15f793f060a21b32f297",
        ),
        Published(
            "yolov3-tiny",
            35_434_956,
            "dccea06f59b781ec1234ddf8d1e94b9519a97f4245748a7d4db75d5b7080a42c",
            sites=(_DARKNET, _GGML),
            as_trained=_with_mask_of_2018,
        ),
        Published(
            "yolov3-spp",
            252_209_544,
            "87a1e8c85c763316f34e428f2295e1db9ed4abcec59dd9544f8052f50de327b4",
        ),
    )
}


def cache_dir() -> Path:
    """The folder for downloads and compiled networks."""
    if folder := os.environ.get("LOOKONCE_CACHE"):
        return Path(folder).expanduser()
    from platformdirs import user_cache_path

    return user_cache_path("lookonce", appauthor=False)


def matches(path: Path, published: Published) -> bool:
    """Whether a file is the published one. An untouched file is hashed only once."""
    stat = path.stat()
    if stat.st_size != published.size:
        return False
    identity = (published.sha256, stat.st_dev, stat.st_ino, stat.st_mtime_ns, stat.st_ctime_ns)
    stamp, record = repr(identity).encode(), cache_dir() / "checked" / published.name
    with suppress(OSError):
        if record.read_bytes() == stamp:
            return True
    with path.open("rb") as file:
        if hashlib.file_digest(file, "sha256").hexdigest() != published.sha256:
            return False
    with suppress(OSError):  # A read-only cache costs time, nothing else.
        record.parent.mkdir(parents=True, exist_ok=True)
        record.write_bytes(stamp)
    return True


def fetch(name: str) -> Path:
    """The published weights of this name, downloaded unless a sound copy is in the cache."""
    if name not in PUBLISHED:
        raise ModelError(f"{name}: no published weights; choose from {', '.join(PUBLISHED)}")
    published = PUBLISHED[name]
    path = published.path
    if path.is_file() and matches(path, published):
        return path

    import pooch
    import requests

    path.parent.mkdir(parents=True, exist_ok=True)
    download = pooch.HTTPDownloader(progressbar=True, chunk_size=1 << 16)
    failures = []
    for url in published.urls:
        try:
            pooch.retrieve(url, published.sha256, path.name, path.parent, downloader=download)
        except requests.HTTPError as error:
            failures.append(f"{url} ({str(error).partition(' for url')[0]})")
        except requests.RequestException:
            failures.append(f"{url} (no connection, or a broken one)")
        except ValueError:
            failures.append(f"{url} (it sent a file with another hash)")
        else:
            return path
    raise ModelError(
        f"could not download {' or '.join(failures)}. Get {published.file} "
        f"({published.size:,} bytes, SHA-256 {published.sha256}) and save it as {path}"
    )
