"""The pictures and files that `check` and `eval` save."""

import json
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image

from lookonce import boxes, draw, plots
from lookonce.data.check import Findings, counts
from lookonce.detections import Detections
from lookonce.metrics.report import Report
from lookonce.metrics.results import coco_results, voc_results
from lookonce.outfolder import OutFolder

_SAMPLES = 9


def save_findings(findings: Findings, folder: OutFolder) -> None:
    folder.save("samples", ".jpg", partial(_labelled_samples(findings).save, quality=90))

    by_split = {name: counts(split)["classes"] for name, split in findings.splits.items()}
    if {"train", "val"} <= by_split.keys():
        by_split.pop("trainval", None)
    folder.save("classes", ".png", partial(plots.save, plots.class_counts(by_split)))

    dataset = findings.dataset
    objects, owners = dataset.objects()
    shares = boxes.sizes(objects["box"]) / dataset.image_sizes(unknown=np.nan)[owners]
    chart = plots.box_sizes(shares, objects["class_id"], dataset.names)
    folder.save("sizes", ".png", partial(plots.save, chart))


def _labelled_samples(findings: Findings) -> Image.Image:
    bad = {
        problem.file
        for problem in findings.problems
        if problem.is_error or problem.kind in ("unreadable_image", "missing_image")
    }
    dataset = findings.dataset
    sound = [one for one in dataset if len(one.objects) and not {one.path, one.label_file} & bad]
    pictures = (
        (one.path, Detections(one.boxes, np.ones(len(one.objects)), one.class_ids, dataset.names))
        for one in sound[:: max(1, len(sound) // _SAMPLES)][:_SAMPLES]
    )
    return draw.sheet(pictures, scores=False)


def save_scores(report: Report, folder: OutFolder) -> None:
    def save_text(stem: str, suffix: str, text: str) -> None:
        folder.save(stem, suffix, partial(Path.write_text, data=text, encoding="utf-8"))

    folder.save("precision-recall", ".png", partial(plots.save, plots.precision_recall(report)))
    folder.save("confusion", ".png", partial(plots.save, plots.confusion(report)))
    save_text("scores", ".json", json.dumps(report.record(), indent=2))
    save_text("coco-results", ".json", coco_results(report.results, report.dataset))
    for stem, text in voc_results(report.results, report.dataset).items():
        save_text(f"voc/{stem}", ".txt", text)
