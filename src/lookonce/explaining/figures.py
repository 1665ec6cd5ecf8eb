"""The page's figures."""

from typing import Any

import numpy as np
from matplotlib.collections import PolyCollection
from matplotlib.colors import to_rgba
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from lookonce import plots
from lookonce.explaining.lesson import Lesson, Scale
from lookonce.versions import version_of
from lookonce.versions.assignment import nearest_truths

SSD_IOU = 0.5

_GREEN, _AMBER, _RED, _BLUE = "#0a9f4f", "#ffb000", "#e0162b", "#1565d8"
_MOST_NUMBERS = 60
_MOST_BOXES = 1500


def _panels(lesson: Lesson, columns: int, rows: int = 1, fade: float = 0.0) -> tuple[Figure, Any]:
    """Panels that each show the image."""
    width, height = lesson.spec.size
    inches = min(7.0, 12.5 / columns, 7.0 * width / height)
    made, panels = plots.figure(columns, (inches, inches * height / width + 0.55), rows)
    for panel in panels:
        panel.imshow(lesson.pixels, extent=(0, width, height, 0), alpha=1 - fade)
        panel.set(xlim=(0, width), ylim=(height, 0))
        panel.set_axis_off()
    return made, panels


def _outline(panel: Any, corners: np.ndarray, colour: Any, **style: Any) -> None:
    points = corners.reshape(-1, 4)[:, [[0, 1], [2, 1], [2, 3], [0, 3]]]
    style = {"facecolors": "none", "linewidths": 1.3, **style}
    panel.add_collection(PolyCollection(list(points), edgecolors=colour, **style), autolim=False)


def _lines(panel: Any, scale: Scale) -> None:
    (width, height), style = scale.grid.size, {"colors": "#222", "linewidths": 0.4, "alpha": 0.45}
    panel.vlines(np.linspace(0, width, scale.grid.columns + 1), 0, height, **style)
    panel.hlines(np.linspace(0, height, scale.grid.rows + 1), 0, width, **style)
    panel.set_title(scale.title)


def _paint(panel: Any, scale: Scale, values: np.ndarray, **style: Any) -> Any:
    width, height = scale.grid.size
    return panel.imshow(values, extent=(0, width, height, 0), interpolation="nearest", **style)


def _legend(made: Figure, *entries: tuple[str, Any]) -> None:
    """Each entry is a label and its colour."""
    labels, colours = zip(*entries, strict=True)
    marks = [Patch(color=colour) for colour in colours]
    made.legend(marks, labels, loc="outside lower center", ncols=len(marks), frameon=False)


def grids(lesson: Lesson) -> Figure:
    made, panels = _panels(lesson, len(lesson.scales), fade=0.15)
    truths = lesson.truths
    colours = np.where(np.isin(np.arange(len(truths.boxes)), lesson.lost), _RED, _GREEN).tolist()
    for panel, scale in zip(panels, lesson.scales, strict=True):
        _lines(panel, scale)
        starts = scale.grid.cell_of(truths.centres) * scale.grid.cell_size
        cells = np.unique(np.column_stack([starts, starts + scale.grid.cell_size]), axis=0)
        _outline(panel, cells, "none", facecolors=_BLUE, alpha=0.35)
        _outline(panel, truths.boxes, colours)
        panel.scatter(
            *truths.centres.T, c=colours, s=16, edgecolors="white", linewidths=0.6, zorder=3
        )
        for number, corner in enumerate(truths.boxes[:_MOST_NUMBERS, :2]):
            tag = {"boxstyle": "square,pad=0.12", "color": colours[number]}
            panel.text(*corner + 1, number, color="white", size=8, va="top", bbox=tag)
    lost = [("truth that nothing learns", _RED)] if len(lesson.lost) else []
    _legend(made, ("truth", _GREEN), *lost, ("cell that holds a centre", (_BLUE, 0.35)))
    return made


def vector(lesson: Lesson, scale: Scale, row: int) -> Figure:
    """A v1 cell's whole vector, or the row of one anchor."""
    first = row - row % scale.grid.slots
    rows = range(first, first + scale.grid.slots) if lesson.spec.version == 1 else [row]
    parts = (
        ("x", "y", "w", "h", "conf") if lesson.spec.version == 1 else ("tx", "ty", "tw", "th", "to")
    )
    shown = np.sort(np.argsort(-scale.rows[row, 5:], kind="stable")[:20])
    labels = [f"{part} {n - first}" if len(rows) > 1 else part for n in rows for part in parts]
    labels += [plots.short(lesson.names[class_id]) for class_id in shown]
    values = np.concatenate([scale.rows[rows, :5].ravel(), scale.rows[row, 5 + shown]])
    colours = [_BLUE, _BLUE, _BLUE, _BLUE, _AMBER] * len(rows) + [_GREEN] * len(shown)

    made, (panel,) = plots.figure(size=(max(6, 0.42 * len(values)), 3.4))
    panel.bar_label(panel.bar(range(len(values)), values, color=colours), fmt="%.2f", size=8)
    panel.set_xticks(range(len(values)), labels, rotation=45, ha="right", rotation_mode="anchor")
    panel.axhline(0, color="black", linewidth=0.6)
    panel.margins(x=0.01, y=0.15)
    classes = "classes" if len(shown) == len(lesson.names) else f"the {len(shown)} highest classes"
    _legend(made, ("box", _BLUE), ("objectness", _AMBER), (classes, _GREEN))
    return made


def roles(lesson: Lesson) -> Figure:
    """Each cell is cut into one stripe for each of its predictions."""
    made, panels = _panels(lesson, len(lesson.scales), fade=0.55)
    palette = np.array([(0, 0, 0, 0), to_rgba(_AMBER), to_rgba(_GREEN)])
    for panel, scale in zip(panels, lesson.scales, strict=True):
        role = scale.assigned.ignored[0] + 2 * scale.assigned.positive[0]
        _paint(panel, scale, palette[role.reshape(scale.grid.rows, -1)])
        _lines(panel, scale)
        _outline(panel, lesson.truths.boxes, "#333", linewidths=0.7)
    _legend(made, ("positive", _GREEN), ("ignored", _AMBER), ("negative (clear)", "#e4e4e4"))
    return made


def matching(lesson: Lesson) -> Figure:
    """The same anchors, matched in both directions. v1 has none, so its predictions stand in."""
    made, panels = _panels(lesson, 2, fade=0.35)
    yolo, ssd, truths = [], [], lesson.truths
    for scale in lesson.scales:
        # An output of zeros decodes to the anchor itself, in the middle of its cell.
        rest = np.full_like(scale.rows, 0.5 if getattr(scale.head, "new_coords", False) else 0)
        rows = scale.rows if lesson.spec.version == 1 else rest
        anchors = version_of(scale.head).decode(scale.head, rows, scale.grid.priors()).boxes
        yolo.append((anchors[scale.assigned.row], scale.assigned.truth))
        (ious,), (nearest,) = nearest_truths(anchors[None], truths)
        ssd.append((anchors[ious > SSD_IOU], nearest[ious > SSD_IOU]))
    titles = (
        "YOLO, this recipe: anchors for each truth",
        "Faster R-CNN and SSD: a truth for each anchor",
    )
    for panel, title, parts in zip(panels, titles, (yolo, ssd), strict=True):
        anchors, truth = map(np.concatenate, zip(*parts, strict=True))
        _outline(
            panel,
            anchors,
            [plots.class_colour(n) for n in truth],
            linewidths=0.8 if len(truth) > 60 else 2,
        )
        _outline(panel, truths.boxes, "black", linestyles="dashed")
        covered = f"{len(anchors)} positives for {len(set(truth))} of {len(truths.boxes)} truths"
        panel.set_title(f"{title}\n{covered}", size=11)
    return made


def losses(lesson: Lesson) -> Figure:
    names = list(lesson.scales[0].terms)
    made, panels = _panels(lesson, len(names), len(lesson.scales), fade=0.6)
    for name, column in zip(names, panels.reshape(-1, len(names)).T, strict=True):
        maps = [scale.by_cell(scale.terms[name][0]).sum(axis=-1) for scale in lesson.scales]
        top = max(max(float(values.max()) for values in maps), 1e-12)
        for panel, scale, values in zip(column, lesson.scales, maps, strict=True):
            strength = np.sqrt(np.clip(values / top, 0, 1))
            _paint(
                panel, scale, values, cmap="YlOrRd", vmin=-top / 2, vmax=top, alpha=0.9 * strength
            )
            panel.set_title(f"{name}: {values.sum():.3g}\n{scale.title}", size=10)
    return made


def class_map(lesson: Lesson) -> Figure:
    made, panels = _panels(lesson, len(lesson.scales), fade=0.5)
    top = max(max(float(scale.decoded.scores.max()) for scale in lesson.scales), 1e-12)
    palette = np.array([plots.class_colour(n) for n in range(len(lesson.names))])
    strongest = np.zeros(len(lesson.names))
    for panel, scale in zip(panels, lesson.scales, strict=True):
        scores = scale.by_cell(scale.decoded.scores).max(axis=2)
        class_id, strength = scores.argmax(axis=-1), np.clip(scores.max(axis=-1) / top, 0, 1)
        _paint(panel, scale, np.dstack([palette[class_id], 0.9 * np.sqrt(strength)]))
        _lines(panel, scale)
        np.maximum.at(strongest, class_id, strength)
    shown = [n for n in np.argsort(-strongest)[:6] if strongest[n] > 0.02]
    if shown:
        _legend(made, *((plots.short(lesson.names[n]), palette[n]) for n in shown))
    return made


def filtering(lesson: Lesson) -> Figure:
    made, (every, above, kept) = _panels(lesson, 3, fade=0.2)
    corners = np.concatenate([scale.decoded.boxes for scale in lesson.scales])
    scores = np.concatenate([scale.decoded.scores.max(axis=-1) for scale in lesson.scales])
    # The weak are drawn faintly, and the strong last.
    order = np.argsort(scores)
    alpha = np.clip(scores[order], 0, 1) * 0.9 + min(0.35, 60 / len(scores))
    _outline(every, corners[order], [(0, 0, 0, min(a, 1)) for a in alpha], linewidths=0.5)
    every.set_title(f"All {len(corners):,} boxes")

    xyxy, scores, class_ids = lesson.above
    best = np.argsort(-scores)[:_MOST_BOXES]
    _outline(above, xyxy[best], [plots.class_colour(n) for n in class_ids[best]], linewidths=0.9)
    above.set_title(f"{len(scores):,} (box, class) pairs above {lesson.selection.conf}")
    found = lesson.kept
    _outline(kept, found.xyxy, [plots.class_colour(n) for n in found.class_ids], linewidths=1.6)
    for one in found[:20]:
        tag = {"boxstyle": "square,pad=0.12", "color": plots.class_colour(one.class_ids[0])}
        kept.text(
            *one.xyxy[0, :2] + 1,
            f"{plots.short(one.labels[0])} {one.scores[0]:.2f}",
            size=7,
            va="top",
            bbox=tag,
        )
    kept.set_title(f"{len(found):,} left by NMS at {lesson.selection.iou}")
    return made
