"""The command line: arguments and printing only. Each command imports its work lazily."""

import io
import sys
from importlib import import_module
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from lookonce.cli.console import complain, show
from lookonce.errors import Error

COMMANDS = (
    "demo",
    "detect",
    "info",
    "check",
    "anchors",
    "eval",
    "train",
    "pretrain",
    "export",
    "quantize",
    "explain",
)


class _Commands(TyperGroup):
    """Ends a fault that the user can mend with one message instead of a traceback."""

    def invoke(self, ctx: Any) -> Any:
        try:
            result = super().invoke(ctx)
            sys.stdout.flush()
        except BrokenPipeError:
            raise  # Typer ends this quietly, as it does Ctrl-C.
        except (Error, OSError) as error:
            complain(error)
            raise typer.Exit(1) from None
        return result


app = typer.Typer(
    cls=_Commands,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)


def _show_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        show(f"lookonce {version('lookonce')}")
        raise typer.Exit


@app.callback()
def _lookonce(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """YOLOv1, v2 and v3 object detection: run, train, score, export and explain."""


for _name in COMMANDS:
    app.command(_name)(import_module(f"{__name__}.{_name}").command)


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A name that the terminal cannot encode must not end a run.
        sys.stdout.reconfigure(errors="backslashreplace")
    app(prog_name="lookonce")
