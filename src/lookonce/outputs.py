"""Saving results: annotated images and videos, JSON lines, YOLO labels and crops."""

import json
import os
from collections.abc import Collection, Iterable, Iterator
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from PIL import Image

from lookonce import boxes
from lookonce.darknet.names import format_names
from lookonce.detector import Result
from lookonce.files import safe_names
from lookonce.outfolder import OutFolder
from lookonce.pipeline import in_order

if TYPE_CHECKING:
    from lookonce.video.writing import VideoWriter

KINDS = ("images", "json", "labels", "crops")

_JPEG_QUALITY = 92
_LONGEST_STEM_BYTES = 200
_LOSSLESS = (".png", ".bmp", ".gif", ".tif", ".tiff")


class Saver:
    def __init__(self, folder: OutFolder, kinds: Collection[str], names: tuple[str, ...]) -> None:
        self._folder, self._kinds, self._names = folder, kinds, names
        self._class_folders = safe_names(names)
        self._video: VideoWriter | None = None
        self._video_stack = ExitStack()
        self._source_stem = ""

    def saving(self, results: Iterable[Result]) -> Iterator[Result]:
        """Pass the results on, each once it is saved."""
        with ExitStack() as stack:
            stack.enter_context(self._video_stack)
            if "json" in self._kinds:
                path = self._folder.file("detections", ".jsonl")
                lines = path.open("w", encoding="utf-8")
                stack.callback(self._folder.record, path)
                stack.enter_context(lines)
            if "labels" in self._kinds:
                text = format_names(self._names)
                self._folder.save("labels/classes", ".txt", lambda p: p.write_text(text, "utf-8"))
            tasks = map(self._claim, results)
            workers = min(os.cpu_count() or 1, 8)
            for result, drawn in in_order(
                self._save, tasks, workers, lambda t: t[0].frame is not None
            ):
                if "json" in self._kinds:
                    print(json.dumps(result.record()), file=lines, flush=True)
                if drawn:
                    self._add_frame(result, drawn)
                yield result

    def _claim(self, result: Result) -> tuple[Result, str]:
        """One stem for all of a result's files, so that an image and its labels still pair."""
        if not result.frame:
            stem = (
                Path(result.source).stem
                if Path(result.source).is_file()
                else safe_names([result.source])[0]
            )
            self._source_stem = os.fsdecode(os.fsencode(stem)[:_LONGEST_STEM_BYTES])
        stem = self._source_stem
        if result.frame is not None:
            stem += f"_{result.frame:06}"
        return result, self._folder.claim(stem, lambda stem: [*self._files(result, stem).values()])

    def _files(self, result: Result, stem: str) -> dict[str | int, str]:
        """A result's files, under their kind or, for a crop, its detection's number."""
        files: dict[str | int, str] = {}
        if "images" in self._kinds and result.frame is None:
            files["images"] = stem + (
                ".png" if result.source.lower().endswith(_LOSSLESS) else ".jpg"
            )
        if "labels" in self._kinds:
            files["labels"] = f"labels/{stem}.txt"
        for n, class_id in enumerate(result.detections.class_ids if "crops" in self._kinds else ()):
            files[n] = f"crops/{self._class_folders[class_id]}/{stem}_{n}.jpg"
        return files

    def _save(self, task: tuple[Result, str]) -> tuple[Result, Image.Image | None]:
        result, stem = task
        xyxy = result.detections.xyxy
        pixels = result.image if {"images", "crops"} & set(self._kinds) else np.zeros((1, 1, 3))
        drawn = result.detections.draw(pixels) if "images" in self._kinds else None
        for kind, name in self._files(result, stem).items():
            path = self._folder.path / name
            if kind == "labels":
                self._folder.write(path, partial(Path.write_text, data=yolo_lines(result)))
            elif picture := _crop(pixels, xyxy[kind]) if isinstance(kind, int) else drawn:
                self._folder.write(path, partial(picture.save, quality=_JPEG_QUALITY))
        return result, None if result.frame is None else drawn

    def _add_frame(self, result: Result, drawn: Image.Image) -> None:
        from lookonce.video.writing import VideoWriter

        if result.frame == 0 or self._video is None:
            self._video_stack.close()
            path, original = self._folder.file(self._source_stem, ".mp4"), Path(result.source)
            self._video = VideoWriter(path, drawn.size, original if original.is_file() else None)
            self._video_stack.callback(self._folder.record, path)
            self._video_stack.callback(self._video.close)
        self._video.write(np.asarray(drawn), result.time)


def yolo_lines(result: Result) -> str:
    shares = result.detections.xyxy / ((result.width, result.height) * 2)
    rows = zip(result.detections.class_ids, boxes.centres(shares), boxes.sizes(shares), strict=True)
    return "".join("{} {:.6f} {:.6f} {:.6f} {:.6f}\n".format(n, *xy, *wh) for n, xy, wh in rows)


def _crop(pixels: np.ndarray, box: np.ndarray) -> Image.Image:
    left, top = np.minimum(box[:2].astype(int), np.subtract(pixels.shape[1::-1], 1))
    right, bottom = np.maximum(np.ceil(box[2:]).astype(int), (left + 1, top + 1))
    return Image.fromarray(pixels[top:bottom, left:right])
