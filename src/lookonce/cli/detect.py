import json
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Exit, Option

from lookonce.cli import options as o
from lookonce.cli.console import complain, progress, show
from lookonce.errors import ImageError, SettingError
from lookonce.messages import say

if TYPE_CHECKING:
    from lookonce.detector import Result


def command(
    source: Annotated[
        list[str],
        Argument(
            metavar="SOURCE...", help="Images, folders, globs, videos, cameras (0) or streams."
        ),
    ],
    model: o.Model = None,
    out: Annotated[Path | None, Option("--out", "-o", help="Save results in this folder.")] = None,
    save: Annotated[
        list[str] | None,
        Option(metavar="KINDS", help="Any of images,json,labels,crops. Default: images."),
    ] = None,
    conf: o.Conf = 0.25,
    iou: o.Iou = 0.45,
    classes: Annotated[
        list[str] | None, Option(metavar="NAMES", help="Only these, as in dog,cat or 0,16.")
    ] = None,
    max_detections: o.MaxDetections = 300,
    one_label: Annotated[bool, Option("--one-label", help="Keep one label an object.")] = False,
    best_per_cell: Annotated[
        bool, Option("--best-per-cell", help="For v1: only each cell's most confident box.")
    ] = False,
    tile: o.Tile = None,
    in_window: Annotated[bool, Option("--show", help="Show the results in a window.")] = False,
    as_json: o.Json = False,
    cfg: o.Cfg = None,
    names: o.Names = None,
    size: o.Size = None,
    fit: o.Fit = None,
    precision: o.Precision = "auto",
    device: o.Device = "auto",
) -> None:
    """Find objects in images, folders, videos and cameras."""
    from lookonce import sources
    from lookonce.detector import load
    from lookonce.model import numbered

    faults = []

    def on_error(error: ImageError) -> None:
        faults.append(error)
        complain(error)

    inputs = []
    for name in source:
        try:
            inputs += sources.inputs(name)
        except ImageError as error:
            on_error(error)
    if not inputs:
        raise Exit(1)
    if save and not out:
        raise SettingError("--save needs a folder: add --out DIR")

    detector = load(
        model,
        cfg=cfg,
        names=names,
        size=o.parse_size(size),
        fit=fit,
        precision=precision,
        device=device,
    )
    results = detector.stream(
        inputs,
        on_error=on_error,
        conf=conf,
        iou=iou,
        classes=_items(classes, whole=detector.names) or None,
        max_detections=max_detections,
        one_label=one_label,
        best_per_cell=best_per_cell,
        tile=tile,
    )
    with ExitStack() as stack:
        if in_window:
            results = stack.enter_context(closing(_shown(results)))
        if out:
            results = stack.enter_context(
                closing(_saved(results, out, _items(save), inputs, detector.names))
            )
        _print(progress(results, _total(inputs), "Detecting"), as_json)
    if names is None and detector.names == numbered(len(detector.names)):
        say("This model has no class names, so labels are numbers. Give a list with --names.")
    if out:
        say(f"Saved in {out}")
    if faults:
        say(f"{len(faults):,} of the inputs could not be read.")
        raise Exit(1)


def _items(values: list[str] | None, whole: Iterable[str] = ()) -> list[str]:
    """An option's values, split at commas unless the comma is part of a name."""
    parts = ([value] if value in whole else value.split(",") for value in values or ())
    return [item.strip() for part in parts for item in part if item.strip()]


def _total(inputs: list[Any]) -> int | None:
    from lookonce.sources import is_still

    if all(map(is_still, inputs)):
        return len(inputs)
    from lookonce.video.reading import frame_count

    counts = [1 if is_still(one) else isinstance(one, Path) and frame_count(one) for one in inputs]
    return sum(filter(None, counts)) if all(counts) else None


def _saved(
    results: Iterable["Result"],
    out: Path,
    kinds: list[str],
    inputs: list[Any],
    names: tuple[str, ...],
) -> Any:
    from lookonce.outfolder import OutFolder
    from lookonce.outputs import KINDS, Saver

    if unknown := set(kinds) - set(KINDS):
        raise SettingError(f"--save takes {', '.join(KINDS)}, not {unknown.pop()!r}")
    folder = OutFolder(out, (one for one in inputs if isinstance(one, Path)))
    return Saver(folder, kinds or ["images"], names).saving(results)


def _shown(results: Iterable["Result"]) -> Any:
    from lookonce.video.window import Window

    with closing(Window()) as window:
        for result in results:
            yield result
            window.show(result.draw(), result.source, wait=result.frame is None)
            if not window.is_open:
                return


def _print(results: Iterator["Result"], as_json: bool) -> None:
    """A line an image. In words, a video gets a line only when what is in it changes."""
    before = None
    for result in results:
        if as_json:
            print(json.dumps(result.record()), flush=True)
            continue
        counts = Counter(result.detections.labels)
        if not result.frame or counts != before:
            show(summary(result))
        before = counts


def summary(result: "Result") -> str:
    found = result.detections
    words = [
        f"{label} {score:.2f}" for label, score in zip(found.labels, found.scores, strict=True)
    ]
    if len(found) > 6:
        words = [f"{count} {label}" for label, count in Counter(found.labels).most_common()]
    frame = "" if result.frame is None else f", frame {result.frame}"
    return f"{result.source}{frame}: {', '.join(words) or 'nothing'}"
