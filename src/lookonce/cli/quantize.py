from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from lookonce.cli import options as o
from lookonce.cli.console import complain, progress, show
from lookonce.errors import DatasetError, ModelError, SettingError
from lookonce.messages import say

if TYPE_CHECKING:
    from lookonce.data import Dataset
    from lookonce.model import Model


def command(
    model: Annotated[str, Argument(help="A model file, a published name, or builtin.")],
    file: Annotated[Path, Argument(help="The .safetensors file to write.")],
    images: Annotated[
        str, Option(metavar="SOURCE|DATA", help="Typical images: a folder, glob, video or dataset.")
    ],
    split: o.Split = None,
    overwrite: o.Overwrite = False,
    format: o.Format = None,
    cfg: o.Cfg = None,
    names: o.Names = None,
    size: o.Size = None,
    fit: o.Fit = None,
) -> None:
    """Calibrate a model for int8 and, if the images have labels, measure what that costs."""
    from lookonce.data import read_dataset
    from lookonce.errors import NoLabelsError
    from lookonce.exporting import export
    from lookonce.loading import load_model
    from lookonce.quantizing import MOST_IMAGES, quantize

    if file.suffix.lower() != ".safetensors":
        raise SettingError(f"{file}: an int8 model is saved as .safetensors")
    if file.exists() and not overwrite:
        raise ModelError(f"{file} exists; name another file, or replace it with --overwrite")
    loaded = load_model(model, cfg=cfg, names=names, size=o.parse_size(size), fit=fit)
    dataset = None
    with suppress(NoLabelsError):
        dataset = read_dataset(images, split, format=format) if Path(images).exists() else None
    source = [s.path for s in dataset[:: -(-len(dataset) // MOST_IMAGES)]] if dataset else images
    calibrated = quantize(loaded, source, complain)
    export(calibrated, file, overwrite=overwrite)
    show(f"Saved {file}")
    if not dataset:
        say("These images have no labels, so the change in mAP is not measured.")
        return
    try:
        _show_cost(calibrated, dataset)
    except DatasetError as error:
        say(f"The change in mAP is not measured: {error}")


def _show_cost(model: "Model", dataset: "Dataset") -> None:
    from lookonce.detector import Detector
    from lookonce.evaluation import evaluate

    watch = partial(progress, total=len(dataset), description="Scoring")
    full, int8 = (
        evaluate(Detector(model, kind, "cpu"), dataset, watch=watch) for kind in ("fp32", "int8")
    )
    for name, before, after in (("mAP50", full.map50, int8.map50), ("mAP", full.map, int8.map)):
        show(f"{name}: fp32 {before:.4f}, int8 {after:.4f} ({after - before:+.4f})")
