"""Boxes that cannot be right, whatever format they came in."""

from dataclasses import replace

import numpy as np

from lookonce.data.dataset import Dataset, Problem, Sample

_EDGE_PIXELS = 1.5


def with_box_problems(dataset: Dataset) -> Dataset:
    objects, owners = dataset.objects()
    frames = dataset.image_sizes(unknown=np.inf)[owners]
    start, end = objects["box"][:, :2], objects["box"][:, 2:]
    inverted = (end < start).any(axis=1)
    empty = ~inverted & (end == start).any(axis=1)
    sound = ~inverted & ~empty
    off = sound & ((end <= 0) | (start >= frames)).any(axis=1)
    over = sound & ~off & ((start < -_EDGE_PIXELS) | (end > frames + _EDGE_PIXELS)).any(axis=1)
    problems = list(dataset.problems)
    misread = {(problem.file, problem.line) for problem in problems if problem.kind == "wrong_unit"}
    for found, kind, cause in (
        (inverted, "bad_label", "ends before it starts"),
        (empty, "no_size", "has no size, so training skips it"),
        (off, "wrong_unit", "lies wholly off its image"),
        (over, "past_edge", "passes the image's edge, so training clips it"),
    ):
        own = (
            _box_problem(dataset[owners[n]], objects[n], kind, cause) for n in np.flatnonzero(found)
        )
        problems += [problem for problem in own if (problem.file, problem.line) not in misread]
    return replace(dataset, problems=problems)


def _box_problem(sample: Sample, record: np.void, kind: str, cause: str) -> Problem:
    corners = ", ".join(f"{side:.5g}" for side in record["box"])
    which = "" if record["line"] else f" (annotation {record['id']}, {sample.path.name})"
    return sample.problem(kind, f"the box {corners}{which} {cause}", record["line"])
