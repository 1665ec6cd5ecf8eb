"""What the terminal shows of a run, on standard error."""

import sys
import time

from lookonce.messages import say

_SECONDS_BETWEEN_LOG_LINES = 15
_SECONDS_BETWEEN_REDRAWS = 0.25


class Monitor:
    """One line that redraws itself on a terminal; a line now and then in a log."""

    def __init__(self, shown: bool) -> None:
        self._shown, self._live = shown, sys.stderr.isatty()
        self._drawn, self._last = False, time.monotonic()

    def say(self, text: str) -> None:
        if self._shown:
            self._erase()
            say(text)

    def status(self, progress: float, epoch: float, terms: dict[str, float], left: float) -> None:
        pause = _SECONDS_BETWEEN_REDRAWS if self._live else _SECONDS_BETWEEN_LOG_LINES
        if not self._shown or time.monotonic() - self._last < pause:
            return
        self._last, filled = time.monotonic(), round(10 * progress)
        minutes, seconds = divmod(round(left), 60)
        losses = "  ".join(f"{name} {value:.3g}" for name, value in terms.items())
        line = f"{progress:4.0%}  {minutes}:{seconds:02} left  epoch {epoch:.1f}  {losses}"
        if not self._live:
            say(line)
            return
        self._erase()
        self._drawn = True
        # Wrapping is off meanwhile, as a wrapped line cannot be erased.
        print(f"\x1b[?7l[{'#' * filled:10}]{line}\x1b[?7h", end="", file=sys.stderr, flush=True)

    def _erase(self) -> None:
        if self._drawn:
            print("\r\x1b[K", end="", file=sys.stderr, flush=True)
            self._drawn = False
