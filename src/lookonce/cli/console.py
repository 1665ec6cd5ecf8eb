"""Results go to standard output; messages and progress go to standard error.

Text is never read as markup, and its control characters are shown, not obeyed.
"""

import sys
import time
from collections.abc import Iterable, Iterator
from typing import Any, TypeVar

from lookonce.messages import printable, say

Item = TypeVar("Item")

_SECONDS_BETWEEN_LOG_LINES = 10


def complain(error: Exception) -> None:
    if isinstance(error, OSError) and error.filename:
        say(f"error: {error.filename}: {error.strerror}")
    else:
        say(f"error: {error}")


def show(renderable: Any) -> None:
    """Print a result on standard output: a string as it is, or anything that rich can render."""
    if isinstance(renderable, str):
        print(printable(renderable), flush=True)
        return
    from rich.console import Console

    # Only a terminal has a width; elsewhere a table must not be squeezed into 80 columns.
    width = None if sys.stdout.isatty() else 200
    Console(markup=False, highlight=False, emoji=False, width=width).print(renderable)


def table(*headings: str, words: int = 1) -> Any:
    """A plain table whose first `words` columns are text, and the rest figures."""
    from rich import box
    from rich.table import Table

    made = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for number, heading in enumerate(headings):
        made.add_column(
            printable(heading), justify="left" if number < words else "right", overflow="fold"
        )
    return made


def progress(iterable: Iterable[Item], total: int | None, description: str) -> Iterator[Item]:
    """Yield the items, with a bar on a terminal and a line now and then in a log."""
    report = _with_bar if sys.stderr.isatty() and total != 1 else _with_lines
    return report(iterable, total, description)


def _with_bar(iterable: Iterable[Item], total: int | None, description: str) -> Iterator[Item]:
    from rich import progress as bars
    from rich.console import Console

    with bars.Progress(
        bars.TextColumn("{task.description}", markup=False),
        bars.BarColumn(),
        bars.MofNCompleteColumn(),
        bars.TimeRemainingColumn(),
        console=Console(stderr=True),
        transient=True,
        refresh_per_second=4,
        redirect_stdout=sys.stdout.isatty(),  # Piped results must stay in their pipe.
    ) as bar:
        task = bar.add_task(printable(description), total=total)
        for item in iterable:
            yield item
            bar.advance(task)


def _with_lines(iterable: Iterable[Item], total: int | None, description: str) -> Iterator[Item]:
    last = time.monotonic()
    for done, item in enumerate(iterable, 1):
        yield item
        if time.monotonic() - last > _SECONDS_BETWEEN_LOG_LINES:
            last = time.monotonic()
            say(f"{description}: {done:,}" + (f" of {total:,}" if total else ""))
