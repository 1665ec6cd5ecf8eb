"""Setting a run up, or taking one up again."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np

from lookonce import modelfile
from lookonce.errors import TrainingError
from lookonce.model import Model
from lookonce.training.folder import Checkpoint, Folder, Progress
from lookonce.training.loop import Run, Task
from lookonce.training.machine import Machine
from lookonce.training.monitor import Monitor
from lookonce.training.request import Plan, Request

Prepare = Callable[
    [Request, Checkpoint | None, Machine, Callable[[str], None]], tuple[Model, Plan, Task]
]


class Manner(NamedTuple):
    """How a run is carried out, as opposed to what it learns."""

    resume: bool
    overwrite: bool
    device: str
    precision: str
    quiet: bool


def run(prepare: Prepare, request: Request, out: Path, began: float, how: Manner) -> Model:
    resume, overwrite, device, precision, quiet = how
    folder = Folder(out)
    folder.check_free(resume, overwrite)
    resumed = folder.load_checkpoint() if resume and folder.checkpoint.exists() else None
    if resumed and precision == "auto":
        precision = resumed.plan.precision
    with Machine(device, precision) as machine:
        monitor = Monitor(machine.leads and not quiet)
        if machine.mean(np.array([float(resumed is None)]))[0] not in (0, 1):
            raise TrainingError(f"to resume, every node needs {folder.checkpoint}")
        if resumed:
            request.check_continues(resumed.plan.request)
            if resumed.plan.processes != machine.processes:
                raise TrainingError(
                    f"resume with {resumed.plan.processes} processes, as the run began"
                )
            if resumed.progress.finished:
                monitor.say(f"This run has finished; its model is {folder.model}")
                return modelfile.load_model(folder.model)
            request = resumed.plan.request
        elif resume:
            monitor.say(f"{out} has no checkpoint, so the run starts from its beginning.")

        model, plan, task = prepare(request, resumed, machine, monitor.say)
        progress = resumed.progress if resumed else Progress()
        training = Run(model, plan, task, folder, machine, monitor, progress, began)
        if resumed:
            training.learner.restore(resumed.state)
        elif machine.leads:
            folder.begin(plan)
        length = f"{plan.epochs} epochs" if plan.epochs else f"{request.minutes:g} minutes"
        monitor.say(
            f"{f'Resuming at step {progress.step:,} of' if resumed else 'Training for'} {length} "
            f"on {task.training_images:,} images, {plan.images_per_step} a step, "
            f"in {machine.precision} on {machine.device}, recipe {request.recipe or 'tuned'}."
        )
        return training.train()
