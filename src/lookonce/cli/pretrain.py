from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from lookonce.cli import options as o


def command(
    folder: Annotated[Path, Argument(help="A folder with one folder of images for each class.")],
    out: o.RunFolder = Path("backbone"),
    model: Annotated[
        str, Option("--model", "-m", metavar="MODEL", help="An architecture's name or a cfg.")
    ] = "darknet19",
    epochs: o.Epochs = None,
    minutes: o.Minutes = None,
    size: Annotated[
        int | None, Option(help="The first size; the run ends at twice this. Default: 224.")
    ] = None,
    settings: o.Settings = None,
    seed: o.Seed = None,
    resume: o.Resume = False,
    overwrite: o.Overwrite = False,
    precision: o.Precision = "auto",
    device: o.Device = "auto",
) -> None:
    """Train a backbone as a classifier, for train --backbone or --init."""
    from lookonce.training import pretrain

    pretrain(
        folder,
        model,
        out=out,
        epochs=epochs,
        minutes=minutes,
        size=size,
        settings=o.parse_settings(settings),
        seed=seed,
        resume=resume,
        overwrite=overwrite,
        precision=precision,
        device=device,
    )
