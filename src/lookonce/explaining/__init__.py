"""A page that shows how a version assigns, scores and decodes one labelled image.

Every number on it comes from the code that trains and detects.
"""

from collections.abc import Mapping
from pathlib import Path

from lookonce.data import Dataset, read_dataset
from lookonce.engines import open_engine
from lookonce.explaining import lesson, page, subject
from lookonce.files import PathLike
from lookonce.loading import Names, SizeLike
from lookonce.model import Fit, Model
from lookonce.selection import Selection


def explain(
    image: PathLike,
    data: Dataset | PathLike,
    model: Model | PathLike | None = None,
    *,
    out: PathLike = "explained",
    recipe: str = "tuned",
    settings: Mapping[str, object] | None = None,
    truth: int | None = None,
    conf: float = Selection.conf,
    iou: float = Selection.iou,
    format: str | None = None,
    cfg: PathLike | None = None,
    names: Names | None = None,
    size: SizeLike | None = None,
    fit: Fit | None = None,
    precision: str = "fp32",
    device: str = "cpu",
) -> Path:
    """Write the page and its figures, and return the page's path.

    An architecture's name or a cfg gives an untrained network, as training would set it up.
    """
    dataset = data if isinstance(data, Dataset) else read_dataset(data, format=format)
    sample = subject.find_sample(dataset, Path(image))
    ready, chosen, note = subject.prepare(model, dataset, recipe, settings, cfg, names, size, fit)
    engine = open_engine(ready, precision, device)
    taught = lesson.teach(ready, engine, dataset, sample, chosen, Selection(conf, iou))
    about = page.About(sample.path.name, recipe, dict(settings or {}), note)
    return page.write(taught, about, truth, Path(out))
