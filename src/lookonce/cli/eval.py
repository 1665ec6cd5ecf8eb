import json
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Exit, Option

from lookonce.cli import options as o
from lookonce.cli.console import progress, show, table
from lookonce.errors import SettingError
from lookonce.messages import printable, say

if TYPE_CHECKING:
    from lookonce.metrics.report import Report


def command(
    data: o.Data,
    model: o.Model = None,
    split: Annotated[str | None, Option(help="Default: val, else the only one.")] = None,
    metric: Annotated[Literal["coco", "voc07", "voc"], Option(help="Whose rules.")] = "coco",
    results: Annotated[
        Path | None, Option(help="Score this COCO results file, with no model or images.")
    ] = None,
    out: Annotated[
        Path | None, Option("--out", "-o", help="Save curves and COCO and VOC result files here.")
    ] = None,
    conf: o.Conf = 0.005,
    iou: o.Iou = 0.45,
    max_detections: o.MaxDetections = 300,
    tile: o.Tile = None,
    format: o.Format = None,
    as_json: o.Json = False,
    cfg: o.Cfg = None,
    names: o.Names = None,
    size: o.Size = None,
    fit: o.Fit = None,
    precision: o.Precision = "auto",
    device: o.Device = "auto",
) -> None:
    """Score a model, or a results file from any detector."""
    from lookonce.detector import load
    from lookonce.evaluation import evaluate, split_to_score
    from lookonce.metrics.report import METRICS
    from lookonce.outfolder import OutFolder
    from lookonce.reports import save_scores

    if results and model:
        raise SettingError("--results is scored in place of a model; to write results, use --out")
    dataset = split_to_score(data, split, format)
    say(f"Scoring the {dataset.split} split, {len(dataset):,} images. {METRICS[metric]}.")
    for problem in dataset.problems:
        if problem.kind in ("missing_image", "orphan_labels"):
            say(f"Left out: {problem}")
    if results:
        report = evaluate(results, dataset, metric)
    else:
        detector = load(
            model,
            cfg=cfg,
            names=names,
            size=o.parse_size(size),
            fit=fit,
            precision=precision,
            device=device,
        )
        say(f"{detector.summary}; scores above {conf}, NMS at {iou}.")
        watch = partial(progress, total=len(dataset), description="Detecting")
        report = evaluate(
            detector,
            dataset,
            metric,
            conf=conf,
            iou=iou,
            max_detections=max_detections,
            tile=tile,
            watch=watch,
        )

    if report.missing_classes:
        say(f"The model lacks these classes, which score 0: {', '.join(report.missing_classes)}")
    if as_json:
        print(json.dumps(report.record()))
    else:
        _show(report)
    if out:
        save_scores(report, OutFolder(out, [results] if results else []))
        say(f"Saved the curves and result files in {out}")
    for message in report.unreadable:
        say(f"error: {message}; its objects count as missed")
    if report.unreadable:
        raise Exit(1)


def _show(report: "Report") -> None:
    both = report.metric == "coco"
    rows = table("class", *(["AP"] * both), "AP50")
    scores = [(name, ap, report.per_class50[name]) for name, ap in report.per_class.items()]
    for name, ap, ap50 in [*scores, ("mean", report.map, report.map50)]:
        rows.add_row(
            printable(name),
            *([f"{ap:.4f}"] * both),
            f"{ap50:.4f}",
            end_section=name == scores[-1][0],
        )
    show(rows)
    figures = [
        f"{name} {'-' if value is None else f'{value:.4f}'}"
        for name, value in report.figures.items()
    ]
    if figures:
        show(f"\n{'   '.join(figures[:6])}\n{'   '.join(figures[6:])}")
    show(f"\nBest mean F1: {report.best_f1.f1:.3f}, with --conf {report.best_f1.conf:.2f}")
