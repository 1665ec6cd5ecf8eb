"""From images to detections."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache, partial
from numbers import Integral
from typing import TYPE_CHECKING, Any, TypedDict, Unpack, overload

import numpy as np

from lookonce import sources, tiling
from lookonce.boxes import Size
from lookonce.detections import Detections
from lookonce.engines import Engine, open_engine
from lookonce.errors import ImageError, ModelError, SettingError
from lookonce.files import PathLike
from lookonce.fitting import Placement, fit_image, for_channels, place
from lookonce.images import ImageLike, read_image, read_reduced
from lookonce.loading import Names, load_model
from lookonce.model import Fit, Model
from lookonce.pipeline import in_order
from lookonce.selection import Classes, Scored, Selection, class_ids_of
from lookonce.sources import Frame, OnError

if TYPE_CHECKING:
    from PIL import Image


class Options(TypedDict, total=False):
    """The keywords of a detector's call and of `stream`."""

    conf: float  # Scores must be above this. Default 0.25.
    iou: float  # A box removes weaker ones of its class that overlap it more. Default 0.45.
    classes: Classes  # Names or numbers. Default: all.
    max_detections: int  # Default 300.
    one_label: bool  # Suppress across classes, so that an object keeps its best label only.
    best_per_cell: bool  # For v1: only each cell's most confident box.
    tile: int | None  # Also look at overlapping squares of this many pixels.
    bgr: bool  # Arrays are in OpenCV's channel order.


@dataclass(frozen=True, eq=False)
class Result:
    """The detections in one image or video frame."""

    source: str
    frame: int | None  # From 0; None for a still image.
    width: int
    height: int
    detections: Detections
    time: float | None = None  # Seconds from the start of a video.
    _original: Any = field(default=None, repr=False)

    @property
    def image(self) -> np.ndarray:
        """The upright RGB pixels. A file is read again, so that results stay small."""
        return read_image(self._original)

    def draw(self, *, scores: bool = True) -> Image.Image:
        return self.detections.draw(self._original, scores=scores)

    def record(self) -> dict[str, Any]:
        """Plain values, as `detect --json` prints them."""
        where = {"source": self.source, "frame": self.frame}
        size = {"width": self.width, "height": self.height}
        return {**where, **size, "detections": self.detections.records()}

    def _repr_jpeg_(self) -> bytes | None:
        return self.draw()._repr_jpeg_()


@dataclass(frozen=True)
class _Job:
    selection: Selection
    tile: int | None
    bgr: bool
    busy: bool = False


class Detector:
    """A model on a device. It may be called from several threads, and it pickles."""

    def __init__(
        self,
        model: Model,
        precision: str = "auto",
        device: str = "auto",
        engine: Engine | None = None,
    ) -> None:
        if not model.spec.heads:
            raise ModelError("this network has no detection head; it is a classifier or a backbone")
        self.model, self._asked = model, (precision, device)
        self.engine = engine or open_engine(model, precision, device)
        self._spec_at = lru_cache(maxsize=256)(model.spec.resized)

    def __reduce__(self) -> tuple[Any, ...]:
        return Detector, (self.model, *self._asked)

    def __repr__(self) -> str:
        return f"<Detector: {self.summary}>"

    @property
    def summary(self) -> str:
        return (
            f"YOLOv{self.model.spec.version}, {len(self.names)} classes, "
            f"{self.size[0]}x{self.size[1]} {self.fit}, {self.precision} on {self.device}"
        )

    @property
    def names(self) -> tuple[str, ...]:
        return self.model.names

    @property
    def size(self) -> Size:
        return self.model.spec.size

    @property
    def fit(self) -> Fit:
        return self.model.fit

    @property
    def precision(self) -> str:
        return self.engine.precision

    @property
    def device(self) -> str:
        return self.engine.device

    @overload
    def __call__(self, image: ImageLike, **options: Unpack[Options]) -> Detections: ...
    @overload
    def __call__(self, image: list[ImageLike], **options: Unpack[Options]) -> list[Detections]: ...
    def __call__(self, image: Any, **options: Unpack[Options]) -> Any:
        """The objects in an image or, for a list of images, a list of them."""
        job = self._job(**options)
        if isinstance(image, list | tuple):
            frames = (Frame("", None, one) for one in image)
            return [result.detections for result in self._results(frames, job, None)]
        (outcome,) = self._detect(job, [Frame("", None, image)])
        if isinstance(outcome, ImageError):
            raise outcome
        return outcome.detections

    def stream(
        self, source: Any, *, on_error: OnError = None, **options: Unpack[Options]
    ) -> Iterator[Result]:
        """Results, in order, for a file, folder, glob, video, camera, or an iterable of these
        or of images. What cannot be read is passed to `on_error` or, without one, raised."""
        return self._results(sources.frames(source, on_error), self._job(**options), on_error)

    def _job(
        self, classes: Classes = None, tile: int | None = None, bgr: bool = False, **rest: Any
    ) -> _Job:
        selection = Selection(class_ids=class_ids_of(classes, self.names), **rest)
        if selection.best_per_cell and self.model.spec.version != 1:
            raise SettingError("best_per_cell is for YOLOv1, where a cell's boxes share one class")
        if tile is not None and not (isinstance(tile, Integral) and tile >= tiling.MIN_TILE):
            raise SettingError(f"tile must be at least {tiling.MIN_TILE} pixels, not {tile!r}")
        return _Job(selection, tile, bgr)

    def _results(self, frames: Iterable[Frame], job: _Job, on_error: OnError) -> Iterator[Result]:
        def work(task: tuple[list[Frame], bool]) -> list[Result | ImageError]:
            return self._detect(replace(job, busy=not task[1]), task[0])

        tasks = sources.in_batches(frames, self.engine.batch)
        for outcomes in in_order(work, tasks, self.engine.workers, urgent=lambda task: task[1]):
            for outcome in outcomes:
                if isinstance(outcome, Result):
                    yield outcome
                else:
                    sources.report(outcome, on_error)

    def _detect(self, job: _Job, frames: Sequence[Frame]) -> list[Result | ImageError]:
        outcomes: dict[int, Result | ImageError] = {}
        read: dict[int, tuple[np.ndarray, Size]] = {}
        needed = (lambda size: size) if job.tile else lambda size: self._place(size).scaled
        for number, frame in enumerate(frames):
            try:
                read[number] = read_reduced(
                    frame.image, needed, bgr=job.bgr and frame.index is None
                )
            except ImageError as error:
                outcomes[number] = error
        if job.tile:
            pairs = [self._tiled_pairs(job, job.tile, *image) for image in read.values()]
        else:
            pairs = self._pairs(job, list(read.values()))
        for (number, (pixels, size)), found in zip(read.items(), pairs, strict=True):
            frame = frames[number]
            detections = job.selection.detections(found, size, self.names)
            original = pixels if isinstance(frame.image, np.ndarray) else frame.image
            outcomes[number] = Result(
                frame.source, frame.index, *size, detections, frame.time, original
            )
        return [outcomes[number] for number in range(len(frames))]

    @cached_property
    def _place(self) -> partial[Placement]:
        return partial(place, network_size=self.size, fit=self.fit, stride=self.model.spec.stride)

    def _pairs(self, job: _Job, images: Sequence[tuple[np.ndarray, Size]]) -> list[Scored]:
        """Each image's (box, class) pairs above the threshold, in its own pixels."""
        placements = [self._place(size) for _, size in images]
        by_size = defaultdict(list)
        for number, placement in enumerate(placements):
            by_size[placement.size].append(number)
        pairs = {}
        for size, numbers in by_size.items():
            spec = self._spec_at(*size)
            inputs = [
                for_channels(fit_image(images[n][0], placements[n]), spec.channels) for n in numbers
            ]
            outputs = self.engine.run(inputs, job.selection.cutoffs(spec), job.busy)
            for number, heads in zip(numbers, outputs, strict=True):
                xyxy, scores, class_ids = job.selection.pairs(spec, heads)
                pairs[number] = placements[number].to_image(xyxy), scores, class_ids
        return [pairs[number] for number in range(len(images))]

    def _tiled_pairs(self, job: _Job, tile: int, pixels: np.ndarray, size: Size) -> Scored:
        windows, parts = tiling.windows(size, tile), []
        for start in range(0, len(windows), self.engine.batch):
            some = windows[start : start + self.engine.batch]
            crops = [(pixels[t:b, left:r], (r - left, b - t)) for left, t, r, b in some]
            for window, (xyxy, scores, class_ids) in zip(
                some, self._pairs(job, crops), strict=True
            ):
                parts.append((window, (xyxy + window[:2] * 2, scores, class_ids)))
        return tiling.merge(parts, size, job.selection.iou)


def load(
    model: Model | PathLike | None = None,
    *,
    cfg: PathLike | None = None,
    names: Names | None = None,
    size: int | Size | None = None,
    fit: Fit | None = None,
    precision: str = "auto",
    device: str = "auto",
) -> Detector:
    """A detector for a model file, a published model's name or, by default, the built-in model."""
    return Detector(load_model(model, cfg=cfg, names=names, size=size, fit=fit), precision, device)
