"""Charts, made with no window and no global state. Matplotlib is imported on first use."""

from __future__ import annotations

import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

import numpy as np

from lookonce.draw import colour
from lookonce.fonts import file_for
from lookonce.metrics.report import Report
from lookonce.metrics.voc import envelope

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MOST_CLASSES = 40
_MOST_POINTS = 20_000
_PLACES = ("epoch", "step", "seconds", "rate")
_SCORES = ("AP50", "AP", "accuracy")


def figure(
    columns: int = 1, size: tuple[float, float] = (5.5, 4.2), rows: int = 1
) -> tuple[Figure, Any]:
    """A figure of panels, each of `size` inches, and their axes in a flat array."""
    from matplotlib.figure import Figure

    made = Figure((columns * size[0], rows * size[1]), layout="constrained")
    panels = made.subplots(rows, columns, squeeze=False).ravel()
    for panel in panels:
        panel.spines[["top", "right"]].set_visible(False)
    return made, panels


def save(made: Figure, file: Path | IO[bytes]) -> None:
    """Write a PNG. Class names stay text, never formulas, in a font that has their characters."""
    from matplotlib.text import Text

    for text in made.findobj(Text):
        text.set_parse_math(False)
        if font := file_for(text.get_text()):
            text.get_fontproperties().set_file(font)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")
        made.savefig(file, format="png", dpi=110, bbox_inches="tight")


def class_colour(class_id: int) -> tuple[float, ...]:
    return tuple(channel / 255 for channel in colour(class_id))


def short(name: str) -> str:
    return name if len(name) <= 24 else name[:22] + "..."


def training_curves(log: Sequence[Mapping[str, float]]) -> Figure:
    made, (losses, scores) = figure(2)
    columns = dict.fromkeys(key for row in log for key in row if key not in _PLACES)
    for name in columns:
        is_score = name in _SCORES
        # A loss of 0 has no place on a logarithmic axis.
        rows = [row for row in log if name in row and (is_score or row[name] > 0)]
        if rows:
            panel, style = (scores, "o-") if is_score else (losses, "-" if rows[1:] else "o")
            epochs, values = [row["epoch"] for row in rows], [row[name] for row in rows]
            panel.plot(epochs, values, style, label=name, markersize=4)
    losses.set(title="Training loss", xlabel="epoch", yscale="log")
    losses.yaxis.set_major_formatter("{x:g}")
    losses.yaxis.set_minor_formatter("")
    scores.set(title="Validation", xlabel="epoch", ylim=(0, 1), xlim=losses.get_xlim())
    for panel in (losses, scores):
        panel.grid(alpha=0.3, which="both")
        if panel.lines:
            panel.legend(frameon=False)
    return made


def class_counts(counts: Mapping[str, Mapping[str, int]]) -> Figure:
    """Boxes of each class, stacked by split."""
    names = list(next(iter(counts.values())))
    names = sorted(names, key=lambda name: -sum(split[name] for split in counts.values()))
    shown = names[:_MOST_CLASSES]
    made, (panel,) = figure(size=(7, 1.4 + 0.26 * len(shown)))
    start = np.zeros(len(shown))
    for split, own in counts.items():
        widths = [own[name] for name in shown]
        panel.barh(range(len(shown)), widths, left=start, label=split)
        start += widths
    panel.set_yticks(range(len(shown)), map(short, shown))
    panel.set(xlabel="boxes", ylim=(len(shown) - 0.4, -0.6))
    panel.set_title("Boxes by class" + f" (the {len(shown)} commonest)" * (shown != names))
    panel.legend(frameon=False, loc="lower right")
    return made


def _scatter_sizes(panel: Any, sizes: np.ndarray, colours: Any, unit: str) -> None:
    step = len(sizes) // _MOST_POINTS + 1
    panel.scatter(*sizes[::step].T, s=6, c=colours[::step], alpha=0.45, linewidths=0)
    panel.set(xlabel=f"width, {unit}", ylabel=f"height, {unit}", xlim=0, ylim=0)


def box_sizes(sizes: np.ndarray, class_ids: np.ndarray, names: Sequence[str]) -> Figure:
    """`sizes` are shares of the image."""
    made, (panel,) = figure(size=(6.5, 5))
    palette = np.array([class_colour(class_id) for class_id in range(len(names))]).reshape(-1, 3)
    _scatter_sizes(panel, sizes, palette[class_ids], "share of the image")
    panel.set_title("Box sizes")
    if 0 < len(names) <= 20:
        marks = [panel.plot([], [], "o", color=shade)[0] for shade in palette]
        made.legend(marks, map(short, names), frameon=False, loc="outside right upper")
    return made


def anchors(
    sizes: np.ndarray, fitted: np.ndarray, nearest: np.ndarray, ious: Mapping[int, float]
) -> Figure:
    made, (clusters, curve) = figure(2)
    _scatter_sizes(
        clusters, sizes, np.array([class_colour(n) for n in range(len(fitted))])[nearest], "pixels"
    )
    clusters.scatter(*fitted.T, marker="x", c="black")
    clusters.set_title(f"Boxes at the network's size, and {len(fitted)} anchors")
    curve.plot(list(ious), list(ious.values()), "o-")
    curve.set(title="Mean best IoU", xlabel="anchors", ylim=(0, 1), xticks=list(ious))
    curve.grid(alpha=0.3)
    return made


def precision_recall(report: Report) -> Figure:
    made, (panel,) = figure(size=(8, 5))
    ranked = sorted(report.curves, key=lambda name: -report.per_class50.get(name, 0))
    lines = []
    for name in ranked:
        curve, shade = report.curves[name], class_colour(report.dataset.names.index(name))
        recall, precision = np.r_[0, curve.recall, curve.recall[-1:]], envelope(curve)
        lines += panel.step(recall, np.r_[precision[:1], precision, 0], color=shade, linewidth=1.3)
    panel.set(xlabel="recall", ylabel="precision", xlim=(0, 1), ylim=(0, 1.02))
    panel.set_title(f"Precision and recall at IoU 0.5 (mean AP {report.map50:.3f})")
    if len(ranked) <= 20:
        labels = [f"{short(name)}  {report.per_class50.get(name, 0):.2f}" for name in ranked]
        made.legend(lines, labels, frameon=False, loc="outside right upper", fontsize=9)
    return made


def confusion(report: Report) -> Figure:
    table = report.confusion
    counts = (table.sum(axis=0) + table.sum(axis=1))[:-1]
    busiest = np.argsort(-counts, kind="stable")[:_MOST_CLASSES]
    shown = [*sorted(n for n in busiest if counts[n]), len(table) - 1]
    table = table[np.ix_(shown, shown)]
    labels = [short(report.dataset.names[n]) for n in shown[:-1]] + ["nothing"]
    made, (panel,) = figure(size=(3.6 + 0.34 * len(shown), 3 + 0.34 * len(shown)))
    shares = table / np.maximum(table.sum(axis=1, keepdims=True), 1)
    panel.imshow(shares, cmap="Blues", vmin=0, vmax=1)
    for row, column in zip(*np.nonzero(table), strict=True):
        ink = "white" if shares[row, column] > 0.55 else "black"
        panel.text(column, row, table[row, column], ha="center", va="center", color=ink, size=8)
    panel.set_xticks(range(len(shown)), labels, rotation=45, ha="right", rotation_mode="anchor")
    panel.set_yticks(range(len(shown)), labels)
    panel.set(
        xlabel="found as", ylabel="truth", title=f"Confusion at conf {report.best_f1.conf:.2f}"
    )
    return made
