"""Training detectors and backbones. PyTorch is imported only once a run begins."""

import os
import time
from collections.abc import Mapping
from functools import partial
from pathlib import Path

from lookonce.data.dataset import Dataset
from lookonce.engines import require_torch
from lookonce.files import PathLike
from lookonce.model import Fit, Model
from lookonce.training.request import Request


def train(
    data: Dataset | PathLike,
    model: PathLike | None = None,
    *,
    out: PathLike = "run",
    epochs: int | None = None,
    minutes: float | None = None,
    recipe: str | None = None,
    settings: Mapping[str, object] | None = None,
    seed: int | None = None,
    cfg: PathLike | None = None,
    names: PathLike | None = None,
    backbone: PathLike | None = None,
    init: PathLike | None = None,
    init_cfg: PathLike | None = None,
    size: int | tuple[int, int] | None = None,
    fit: Fit | None = None,
    split: str | None = None,
    format: str | None = None,
    resume: bool = False,
    overwrite: bool = False,
    device: str = "auto",
    precision: str = "auto",
    quiet: bool = False,
) -> Model:
    """Train a detector, and return the model that validated best, which `load` and `export` take.

    `model` is an architecture's name, a cfg or a model file; by default, the built-in model.
    """
    began = time.monotonic()
    request = Request(
        model=_text(model),
        cfg=_text(cfg),
        names=_text(names),
        backbone=_text(backbone),
        init=_text(init),
        init_cfg=_text(init_cfg),
        size=size,
        fit=fit,
        recipe=recipe,
        settings=_texts(settings),
        epochs=epochs,
        minutes=minutes,
        seed=seed,
        split=split,
        format=format,
    )
    _before_torch()
    from lookonce.training import detection, launch

    prepare = partial(detection.prepare, data)
    how = launch.Manner(resume, overwrite, device, precision, quiet)
    return launch.run(prepare, request, Path(out).expanduser(), began, how)


def pretrain(
    folder: PathLike,
    model: PathLike = "darknet19",
    *,
    out: PathLike = "backbone",
    epochs: int | None = None,
    minutes: float | None = None,
    settings: Mapping[str, object] | None = None,
    seed: int | None = None,
    size: int | None = None,
    resume: bool = False,
    overwrite: bool = False,
    device: str = "auto",
    precision: str = "auto",
    quiet: bool = False,
) -> Model:
    """Train an architecture's body as a classifier on a folder of class folders.

    It trains at `size` (224), and at twice that for the last tenth of the run.
    """
    began = time.monotonic()
    request = Request(
        _text(model),
        size=size,
        settings=_texts(settings),
        epochs=epochs,
        minutes=minutes,
        seed=seed,
    )
    _before_torch()
    from lookonce.training import classification, launch

    prepare = partial(classification.prepare, Path(folder).expanduser())
    how = launch.Manner(resume, overwrite, device, precision, quiet)
    return launch.run(prepare, request, Path(out).expanduser(), began, how)


def _before_torch() -> None:
    require_torch("training")
    # GNU OpenMP's idle threads spin 300,000 times, which starves the working ones if another
    # program holds a core. It reads this once, as PyTorch is imported.
    if "OMP_WAIT_POLICY" not in os.environ:
        os.environ.setdefault("GOMP_SPINCOUNT", "1000")


def _text(path: PathLike | None) -> str | None:
    return None if path is None else os.fspath(path)


def _texts(settings: Mapping[str, object] | None) -> dict[str, str]:
    return {key: str(value) for key, value in (settings or {}).items()}
