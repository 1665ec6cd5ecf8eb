from dataclasses import replace
from pathlib import Path
from typing import Annotated

from typer import Option

from lookonce.cli.console import show
from lookonce.cli.detect import summary


def command(
    out: Annotated[Path, Option("--out", "-o", help="Where to save the picture.")] = Path("out"),
) -> None:
    """Run the built-in model on a built-in photo."""
    from lookonce.detector import load
    from lookonce.outfolder import OutFolder
    from lookonce.zoo import ASSETS

    (result,) = load().stream(ASSETS / "demo.jpg")
    path = OutFolder(out).save("demo", ".jpg", lambda path: result.draw().save(path, quality=92))
    show(summary(replace(result, source="The demo photo")))
    show(f"Saved {path}")
