"""One HTML file with its figures inside it. They are also saved beside it."""

import base64
from functools import partial
from pathlib import Path
from typing import NamedTuple

from jinja2 import Environment, PackageLoader, StrictUndefined

from lookonce import plots
from lookonce.explaining import decoding, figures, tables
from lookonce.explaining.lesson import Lesson
from lookonce.outfolder import OutFolder


class About(NamedTuple):
    image: str
    recipe: str
    settings: dict[str, object]
    note: str


def write(lesson: Lesson, about: About, truth: int | None, out: Path) -> Path:
    followed = tables.focus(lesson, truth)
    drawn = {
        "grid": figures.grids(lesson),
        "vector": figures.vector(lesson, followed.scale, followed.row),
        "roles": figures.roles(lesson),
        "matching": figures.matching(lesson),
        "loss": figures.losses(lesson),
        "classes": figures.class_map(lesson),
        "filtering": figures.filtering(lesson),
    }
    folder = OutFolder(out)
    files = {
        name: folder.save(name, ".png", partial(plots.save, made)) for name, made in drawn.items()
    }
    headings, truths = tables.overlaps(lesson)
    terms = {
        name: [float(s.terms[name].sum()) for s in lesson.scales] for name in lesson.scales[0].terms
    }

    templates = Environment(
        loader=PackageLoader("lookonce.explaining", "."), autoescape=True, undefined=StrictUndefined
    )
    text = templates.get_template("page.html").render(
        lesson=lesson,
        about=about,
        version=lesson.spec.version,
        recipe=lesson.recipe,
        figures={
            name: base64.b64encode(path.read_bytes()).decode() for name, path in files.items()
        },
        followed=followed,
        cell=followed.scale.grid.priors(slice(followed.row, followed.row + 1)).cell[0].astype(int),
        steps=decoding.steps(followed.scale, followed.row, lesson.names),
        target=tables.target(lesson, followed),
        headings=headings,
        truths=truths,
        terms=terms,
        ssd_iou=figures.SSD_IOU,
    )
    return folder.save("index", ".html", lambda path: path.write_text(text, "utf-8", "replace"))
