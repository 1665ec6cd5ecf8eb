"""A run's time, counted over all the commands that worked on it."""

import time

CHECKPOINT_SECONDS = 120

_SECONDS_TO_FINISH = 2.5  # Saving, and drawing the curves and samples.
_VALIDATION_COST = 0.5  # Of an image, against training on one.


class Clock:
    def __init__(self, began: float, earlier: float, minutes: float | None) -> None:
        """`began` is when this command began, and `earlier` the seconds that others took."""
        self.saved = self._entered = time.monotonic()
        self._zero, self._budget = began - earlier, 60 * (minutes or 0)
        self._set_up = 0.0 if earlier else self.seconds()
        self._first_done: float | None = None
        self.validation_seconds: float | None = None

    def seconds(self) -> float:
        return time.monotonic() - self._zero

    def share(self, trained: int, to_validate: int) -> float:
        """How much is used of the time that lies between the set-up and the last validation."""
        if not trained:  # Even the shortest run takes a step.
            return 0.0
        spent = self.seconds() - self._set_up
        guess = spent / max(trained, to_validate) * to_validate * _VALIDATION_COST
        reserve = min((self.validation_seconds or guess) + _SECONDS_TO_FINISH, self._budget / 2)
        return spent / max(self._budget - reserve - self._set_up, 1e-9)

    def left(self, done: float) -> float:
        if self._budget:
            return max(0.0, self._budget - self.seconds())
        if self._first_done is None:
            self._first_done, self._entered = done, time.monotonic()
        return (time.monotonic() - self._entered) * (1 - done) / max(done - self._first_done, 1e-9)

    def checkpoint_due(self) -> bool:
        return time.monotonic() - self.saved > CHECKPOINT_SECONDS
