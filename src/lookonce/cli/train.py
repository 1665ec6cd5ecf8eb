from pathlib import Path
from typing import Annotated

from typer import Option

from lookonce.cli import options as o


def command(
    data: o.Data,
    out: o.RunFolder = Path("run"),
    model: Annotated[
        str | None,
        Option(
            "--model",
            "-m",
            metavar="MODEL",
            help="An architecture's name, a cfg or a model file; with --backbone, v1, v2 or v3. "
            "Default: the built-in model.",
        ),
    ] = None,
    epochs: o.Epochs = None,
    minutes: o.Minutes = None,
    recipe: o.Recipe = None,
    settings: o.Settings = None,
    backbone: Annotated[
        str | None, Option(metavar="NAME|FILE", help="mobilenetv2, resnet18, or a pretrain result.")
    ] = None,
    init: Annotated[
        str | None, Option(metavar="FILE", help="Starting weights, whole or partial; or random.")
    ] = None,
    init_cfg: Annotated[Path | None, Option(help="The cfg of the --init file.")] = None,
    split: Annotated[str | None, Option(help="The split to learn from. Default: train.")] = None,
    seed: o.Seed = None,
    resume: o.Resume = False,
    overwrite: o.Overwrite = False,
    format: o.Format = None,
    cfg: o.Cfg = None,
    names: Annotated[Path | None, Option(help="The class names of the starting model.")] = None,
    size: o.Size = None,
    fit: o.Fit = None,
    precision: o.Precision = "auto",
    device: o.Device = "auto",
) -> None:
    """Train a detector."""
    from lookonce.training import train

    train(
        data,
        model,
        out=out,
        epochs=epochs,
        minutes=minutes,
        recipe=recipe,
        settings=o.parse_settings(settings),
        seed=seed,
        cfg=cfg,
        names=names,
        backbone=backbone,
        init=init,
        init_cfg=init_cfg,
        size=o.parse_size(size),
        fit=fit,
        split=split,
        format=format,
        resume=resume,
        overwrite=overwrite,
        device=device,
        precision=precision,
    )
