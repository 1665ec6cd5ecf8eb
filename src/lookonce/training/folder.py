"""A run's folder: its settings, log, model and checkpoint."""

import csv
import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import NamedTuple

from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from lookonce import modelfile
from lookonce.errors import ModelError, TrainingError
from lookonce.files import replacing
from lookonce.model import Model
from lookonce.training.request import Plan
from lookonce.training.transfer import fresh_arrays

CHECKPOINT_FORMAT = 2

# Settings that format 1 lacks, at the values that its runs were trained with.
_FORMAT_1_RECIPE = {"focus": 0.0, "balance": 0.0, "fit_size": False}

_FILES = (
    *("model.safetensors", "checkpoint.safetensors", "settings.json"),
    *("log.csv", "curves.png", "samples.jpg"),
)


@dataclass
class Progress:
    step: int = 0
    seconds: float = 0.0
    validated_step: int = 0
    best: float = -1.0
    finished: bool = False
    log: list[dict[str, float]] = field(default_factory=list)


class Checkpoint(NamedTuple):
    plan: Plan
    model: Model  # Its parameters are in `state`.
    progress: Progress
    state: dict[str, Tensor]


class Folder:
    def __init__(self, path: Path) -> None:
        self.path = path
        files = [path / name for name in _FILES]
        self.model, self.checkpoint, self.settings, self.log, self.curves, self.samples = files

    def check_free(self, resume: bool, overwrite: bool) -> None:
        if self.path.exists() and not self.path.is_dir():
            raise TrainingError(f"{self.path}: a file, where the run needs a folder")
        held = [name for name in _FILES if (self.path / name).exists()]
        # A run that was killed before its first checkpoint has nothing to lose.
        resumable = resume and (self.checkpoint.exists() or not self.model.exists())
        if resume and not (resumable or overwrite):
            raise TrainingError(f"{self.path} has a model but no checkpoint to resume from")
        if held and not (resumable or overwrite):
            raise TrainingError(
                f"{self.path} already holds {held[0]}. "
                "Go on with --resume, replace it with --overwrite, or name another folder"
            )

    def begin(self, plan: Plan) -> None:
        for name in _FILES:
            (self.path / name).unlink(missing_ok=True)
        with self.writing(self.settings) as scratch:
            scratch.write_text(json.dumps(plan.record(), indent=2) + "\n")

    @contextmanager
    def writing(self, path: Path) -> Iterator[Path]:
        try:
            with replacing(path) as scratch:
                yield scratch
        except OSError as error:
            cause = f"{path}: cannot be written ({error.strerror})"
            raise TrainingError(f"{cause}. What was saved before is whole, for --resume") from None

    def save_log(self, log: list[dict[str, float]]) -> None:
        with self.writing(self.log) as scratch, scratch.open("w", newline="") as file:
            writer = csv.DictWriter(file, list({key: None for row in log for key in row}))
            writer.writeheader()
            writer.writerows({key: f"{value:.6g}" for key, value in row.items()} for row in log)

    def save_checkpoint(self, checkpoint: Checkpoint) -> None:
        metadata = modelfile.describe(checkpoint.model) | {
            "checkpoint": str(CHECKPOINT_FORMAT),
            "plan": json.dumps(checkpoint.plan.record()),
            "progress": json.dumps(asdict(checkpoint.progress)),
        }
        with self.writing(self.checkpoint) as scratch:
            scratch.write_bytes(save(checkpoint.state, metadata))

    def load_checkpoint(self) -> Checkpoint:
        try:
            with safe_open(self.checkpoint, framework="pt") as file:
                metadata = file.metadata() or {}
                if int(metadata["checkpoint"]) > CHECKPOINT_FORMAT:
                    raise TrainingError(f"{self.checkpoint}: a newer lookonce wrote it; upgrade")
                state = {key: file.get_tensor(key).clone() for key in file.keys()}  # noqa: SIM118
            plan = json.loads(metadata["plan"])
            if metadata["checkpoint"] == "1":
                plan["recipe"] |= _FORMAT_1_RECIPE
            return Checkpoint(
                Plan.of(plan),
                modelfile.from_description(metadata, lambda spec: fresh_arrays(spec, 0)),
                Progress(**json.loads(metadata["progress"])),
                state,
            )
        except (SafetensorError, ModelError, KeyError, ValueError, TypeError) as error:
            raise TrainingError(
                f"{self.checkpoint}: damaged, or not a checkpoint ({error})"
            ) from None
