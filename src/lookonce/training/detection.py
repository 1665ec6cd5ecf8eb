"""Training a detector."""

from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache

from PIL import Image
from torch import Tensor

from lookonce import draw
from lookonce.boxes import Size
from lookonce.data.dataset import Dataset
from lookonce.detector import Detector
from lookonce.engines.pytorch import TorchEngine
from lookonce.errors import TrainingError
from lookonce.evaluation import evaluate
from lookonce.files import PathLike
from lookonce.fitting import place
from lookonce.model import Model
from lookonce.recipes import Recipe, recipe_for
from lookonce.training import planning
from lookonce.training.batches import Batch, Batches, Turn, largest_scale
from lookonce.training.folder import Checkpoint
from lookonce.training.machine import Machine
from lookonce.training.pictures import Pictures
from lookonce.training.request import Plan, Request
from lookonce.training.splits import training_splits
from lookonce.training.start import size_is_open, starting_model
from lookonce.training.suiting import suited
from lookonce.versions.assignment import Truths
from lookonce.versions.objective import head_losses, totals

Say = Callable[[str], None]

_SAMPLES = 6


class Detection:
    def __init__(self, batches: Batches, val: Dataset, machine: Machine) -> None:
        self.training_images, self.validation_images = len(batches.pictures), len(val)
        self._batches, self._val, self._machine = batches, val, machine
        self._class_counts = batches.pictures.dataset.class_counts()
        self._spec_at = lru_cache(maxsize=64)(batches.spec.resized)

    def batch(self, turn: Turn) -> Batch:
        return self._batches(turn)

    def loss(self, outputs: list[Tensor], batch: Batch, seen: int) -> dict[str, Tensor]:
        assert isinstance(batch.targets, Truths)
        spec, recipe = self._spec_at(*batch.pixels.shape[2:0:-1]), self._batches.recipe
        counts, pool = self._class_counts, self._machine.mean
        return totals(head_losses(spec, outputs, batch.targets, recipe, seen, counts, pool))

    def validate(self, model: Model) -> dict[str, float]:
        report = evaluate(self._detector(model), self._val, max_detections=100)
        return {"AP50": report.map50, "AP": report.map}

    def illustrate(self, model: Model) -> Image.Image:
        paths = [sample.path for sample in self._val[:: max(1, len(self._val) // _SAMPLES)]]
        results = self._detector(model).stream(paths[:_SAMPLES])
        return draw.sheet((result.image, result.detections) for result in results)

    def _detector(self, model: Model) -> Detector:
        return Detector(
            model, engine=TorchEngine(model, self._machine.precision, str(self._machine.device))
        )


def prepare(
    data: Dataset | PathLike,
    request: Request,
    resumed: Checkpoint | None,
    machine: Machine,
    say: Say,
) -> tuple[Model, Plan, Detection]:
    seed = request.seed or 0
    train, val = training_splits(data, request.split, request.format, request.settings, seed, say)
    for kind, count in Counter(problem.kind for problem in train.problems).items():
        if kind not in ("part", "no_size", "unreadable_image"):
            first = next(problem for problem in train.problems if problem.kind == kind)
            say(f"{count:,} x {kind.replace('_', ' ')}, such as {first}")
    if resumed:
        model, plan = resumed.model, resumed.plan
        if plan.data != planning.digest(train):
            raise TrainingError(
                "the training images or labels have changed, so the run cannot resume"
            )
    else:
        model, plan = _plan(train, request, machine, say)

    pictures = _pictures(train, model, plan.recipe, say)
    val = _pictures(val, model, replace(plan.recipe, cache_mb=0), say).dataset
    batches = Batches(
        pictures, model.spec, model.fit == "rect", plan.recipe, seed, plan.images_per_step
    )
    return model, plan, Detection(batches, val, machine)


def _plan(train: Dataset, request: Request, machine: Machine, say: Say) -> tuple[Model, Plan]:
    model, pretrained = starting_model(request, train.names, say)
    recipe = recipe_for(request.recipe or "tuned", model.spec, request.settings)
    model = suited(model, train, recipe, size_is_open(request), request.seed or 0, say)
    amounts = len(train), int(train.class_counts().sum())
    recipe = planning.settled(recipe, request, model.spec, pretrained, *amounts, machine)
    epochs = None if request.minutes else request.epochs or planning.default_epochs(len(train))
    return model, Plan(
        request,
        recipe,
        epochs,
        pretrained,
        machine.processes,
        machine.precision,
        planning.digest(train),
    )


def _pictures(dataset: Dataset, model: Model, recipe: Recipe, say: Say) -> Pictures:
    scale = largest_scale(model.spec, recipe)
    largest = round(model.spec.width * scale), round(model.spec.height * scale)

    def scaled(size: Size) -> Size:
        return place(size, largest, model.fit).scaled

    return Pictures(dataset, scaled, recipe.cache_mb << 20, say)
