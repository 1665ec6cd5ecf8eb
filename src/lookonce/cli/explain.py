from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from lookonce.cli import options as o
from lookonce.cli.console import show


def command(
    image: Annotated[Path, Argument(help="An image of the dataset.")],
    data: Annotated[Path, Option(help="The dataset that holds its labels.")],
    out: Annotated[Path, Option("--out", "-o", help="The folder for the page.")] = Path(
        "explained"
    ),
    model: Annotated[
        str | None,
        Option(
            "--model",
            "-m",
            metavar="MODEL",
            help="A model file, a cfg or an architecture's name. Default: the built-in model.",
        ),
    ] = None,
    recipe: o.Recipe = None,
    settings: o.Settings = None,
    truth: Annotated[
        int | None, Option(help="The number of the truth to follow in detail.")
    ] = None,
    conf: o.Conf = 0.25,
    iou: o.Iou = 0.45,
    format: o.Format = None,
    cfg: o.Cfg = None,
    names: o.Names = None,
    size: o.Size = None,
    fit: o.Fit = None,
    precision: o.Precision = "fp32",
    device: o.Device = "cpu",
) -> None:
    """Write a page that shows how a version assigns, scores and decodes one labelled image."""
    from lookonce.explaining import explain

    page = explain(
        image,
        data,
        model,
        out=out,
        recipe=recipe or "tuned",
        settings=o.parse_settings(settings),
        truth=truth,
        conf=conf,
        iou=iou,
        format=format,
        cfg=cfg,
        names=names,
        size=o.parse_size(size),
        fit=fit,
        precision=precision,
        device=device,
    )
    show(f"Saved {page}")
