"""The training loop, for detectors and classifiers alike."""

import math
import signal
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Protocol

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from lookonce import modelfile, plots
from lookonce.errors import TrainingError
from lookonce.model import Model
from lookonce.training import schedule
from lookonce.training.batches import Batch, Turn
from lookonce.training.clock import Clock
from lookonce.training.folder import Checkpoint, Folder, Progress
from lookonce.training.learner import Learner
from lookonce.training.machine import Machine
from lookonce.training.monitor import Monitor
from lookonce.training.request import Plan

# Images trained on between validations, for each one validated: this holds their cost near 3%.
_TRAINED_PER_VALIDATED = 20
_MOST_VALIDATIONS = 30


class Task(Protocol):
    """What differs between training a detector and a classifier."""

    training_images: int
    validation_images: int

    def batch(self, turn: Turn) -> Batch: ...

    def loss(self, outputs: list[Tensor], batch: Batch, seen: int) -> dict[str, Tensor]: ...

    def validate(self, model: Model) -> dict[str, float]:
        """Scores by name. The model with the highest sum of them is kept."""

    def illustrate(self, model: Model) -> Image.Image:
        """Some validation images with the model's predictions."""


@dataclass
class Run:
    model: Model
    plan: Plan
    task: Task
    folder: Folder
    machine: Machine
    monitor: Monitor
    progress: Progress
    began: float  # When this command began, by `time.monotonic`.

    def __post_init__(self) -> None:
        self.learner = Learner(self.model, self.plan, self.machine)
        self._terms: list[dict[str, float]] = []

    def train(self) -> Model:
        """Train to the end, and return the model that validated best."""
        with _stop_requests() as stop, ThreadPoolExecutor(1) as ahead:
            self._clock = Clock(self.began, self.progress.seconds, self.plan.request.minutes)
            done, upcoming = self._done(), None
            while done < 1:
                batches = upcoming.result() if upcoming else self._batches(self.progress.step, done)
                if self.machine.device.type != "cpu":  # There, the cores are busy already.
                    upcoming = ahead.submit(self._batches, self.progress.step + 1, done)
                losses = self._step(batches, done)
                # All processes must agree on when to stop.
                state = np.array([self._done(), stop.is_set(), sum(losses.values())])
                done, stopping, loss = self.machine.mean(state).tolist()
                if not math.isfinite(loss):
                    raise self._diverged()
                if self.machine.leads:
                    self._keep_records(losses, min(done, 1), stopping > 0)
                if stopping and done < 1:
                    self.monitor.say(
                        f"Stopped and saved in {self.folder.path}; go on with --resume."
                    )
                    raise KeyboardInterrupt
        self.machine.mean(np.zeros(1))  # Wait for the files.
        if not self.machine.leads:
            return self.learner.model(self._seen)
        best = modelfile.load_model(self.folder.model)
        with self.folder.writing(self.folder.samples) as scratch:
            self.task.illustrate(best).save(scratch, "JPEG", quality=90)
        self.monitor.say(f"The best model on validation is {self.folder.model}")
        return best

    @property
    def _seen(self) -> int:
        return self.progress.step * self.plan.images_per_step

    def _done(self) -> float:
        if self.progress.finished:
            return 1.0
        if self.plan.epochs:
            return self._seen / (self.plan.epochs * self.task.training_images)
        return self._clock.share(self._seen, self.task.validation_images)

    def _batches(self, step: int, done: float) -> list[Batch]:
        size, passes = self.plan.recipe.batch, self.plan.recipe.accumulate
        first = step * self.plan.images_per_step + self.machine.rank * size * passes
        starts = range(first, first + size * passes, size)
        return [self.task.batch(Turn(range(start, start + size), step, done)) for start in starts]

    def _step(self, batches: list[Batch], done: float) -> dict[str, float]:
        self.progress.step += 1
        step = self.progress.step
        seeds = np.random.SeedSequence([self.plan.seed, step, self.machine.rank])
        torch.default_generator.manual_seed(int(seeds.generate_state(1)[0]))  # For dropout.
        with np.errstate(all="ignore"):  # A loss that is not finite gets its own message.
            losses = self.learner.backward(batches, lambda o, b: self.task.loss(o, b, self._seen))
        self._rate = schedule.rate(self.plan.recipe, self.model.spec, step, done)
        self.learner.update(step, self._rate)
        return losses

    def _keep_records(self, losses: dict[str, float], done: float, stopping: bool) -> None:
        progress, images = self.progress, self.task.training_images
        self._terms.append(losses)
        recent = self._terms[-20:]
        means = {name: sum(terms[name] for terms in recent) / len(recent) for name in losses}
        self.monitor.status(done, self._seen / images, means, self._clock.left(done))

        before = self._seen - self.plan.images_per_step
        epoch_ends = before // images < self._seen // images
        since = (progress.step - progress.validated_step) * self.plan.images_per_step
        due = since >= _TRAINED_PER_VALIDATED * self.task.validation_images
        due = due and since / self._seen * done >= 1 / _MOST_VALIDATIONS and done < 0.95
        progress.finished = done >= 1
        if due or epoch_ends or progress.finished:
            self._log(self._validate(done) if due or progress.finished else {})
        first_epoch_ends = epoch_ends and before < images
        first_model = due and not self.folder.checkpoint.exists()
        milestone = stopping or progress.finished or first_epoch_ends or first_model
        if milestone or self._clock.checkpoint_due():
            self._save(with_model=stopping and not self.folder.model.exists())

    def _log(self, scores: dict[str, float]) -> None:
        means = {name: float(np.mean([t[name] for t in self._terms])) for name in self._terms[0]}
        where = {"epoch": self._seen / self.task.training_images, "step": self.progress.step}
        rate = self._rate * self.plan.recipe.learning_rate
        self.progress.log.append(
            {**where, "seconds": self._clock.seconds(), "rate": rate, **means, **scores}
        )
        self._terms = []
        if scores:
            self.folder.save_log(self.progress.log)

    def _validate(self, done: float) -> dict[str, float]:
        began, model = time.monotonic(), self._sound_model()
        scores = self.task.validate(model)
        self.progress.validated_step = self.progress.step
        if best := sum(scores.values()) >= self.progress.best:
            self.progress.best = sum(scores.values())
            modelfile.save_model(model, self.folder.model)
        self._clock.validation_seconds = time.monotonic() - began
        figures = "  ".join(f"{name} {value:.3f}" for name, value in scores.items())
        epoch = self._seen / self.task.training_images
        self.monitor.say(f"{done:4.0%}  epoch {epoch:.1f}  validation {figures}{'  (best)' * best}")
        return scores

    def _sound_model(self) -> Model:
        if not all(
            tensor.isfinite().all() for tensor in self.learner.network.state_dict().values()
        ):
            raise self._diverged()
        return self.learner.model(self._seen)

    def _save(self, with_model: bool) -> None:
        model = self._sound_model()
        if with_model:
            modelfile.save_model(model, self.folder.model)
        self.progress.seconds = self._clock.seconds()
        self.folder.save_checkpoint(
            Checkpoint(self.plan, model, self.progress, self.learner.state())
        )
        self._clock.saved = time.monotonic()
        if self.progress.log:
            self.folder.save_log(self.progress.log)
        if len(self.progress.log) > 1 or self.progress.finished:
            with self.folder.writing(self.folder.curves) as scratch:
                plots.save(plots.training_curves(self.progress.log), scratch)

    def _diverged(self) -> TrainingError:
        kept = (
            f"{self.folder.checkpoint} is from before that. "
            if self.folder.checkpoint.exists()
            else ""
        )
        lower = self.plan.recipe.learning_rate / 5
        return TrainingError(
            f"the loss stopped being finite at step {self.progress.step}. {kept}"
            f"Start again with --set learning_rate={lower:g}, or with --precision fp32"
        )


@contextmanager
def _stop_requests() -> Iterator[threading.Event]:
    """Ctrl-C and SIGTERM only set a flag, so that the run stops between two steps."""
    stop, previous = threading.Event(), {}
    if threading.current_thread() is threading.main_thread():
        for number in (signal.SIGINT, signal.SIGTERM):
            previous[number] = signal.signal(number, lambda *_: stop.set())
    try:
        yield stop
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
