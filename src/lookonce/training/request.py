"""What a user asked of a run, and the plan that was made from it."""

import math
from dataclasses import asdict, dataclass, field, fields
from typing import Any

from lookonce.errors import SettingError
from lookonce.model import Fit
from lookonce.recipes import Recipe


@dataclass(frozen=True)
class Request:
    """None leaves the choice to lookonce or, on resuming, to the checkpoint."""

    model: str | None = None
    cfg: str | None = None
    names: str | None = None
    backbone: str | None = None
    init: str | None = None
    init_cfg: str | None = None
    size: int | tuple[int, int] | None = None
    fit: Fit | None = None
    recipe: str | None = None
    settings: dict[str, str] = field(default_factory=dict)
    epochs: int | None = None
    minutes: float | None = None
    seed: int | None = None
    split: str | None = None
    format: str | None = None

    def __post_init__(self) -> None:
        if self.epochs is not None and self.minutes is not None:
            raise SettingError("give epochs or minutes, not both")
        for name, length in (("epochs", self.epochs), ("minutes", self.minutes)):
            if length is not None and not 0 < length < math.inf:
                raise SettingError(f"{name} must be above 0, not {length}")
        if not 0 <= (self.seed or 0) < 2**32:
            raise SettingError(f"seed must be from 0 to {2**32 - 1}, not {self.seed}")
        if isinstance(self.size, list):  # As JSON gives it back.
            object.__setattr__(self, "size", tuple(self.size))

    def check_continues(self, first: "Request") -> None:
        for name in (one.name for one in fields(self)):
            now, then = getattr(self, name), getattr(first, name)
            if now not in (None, {}, then):
                raise SettingError(
                    f"the run began with {name}={then}, so it cannot resume with {now}. "
                    "To go on in another way, start a new run with --model RUN/model.safetensors"
                )


@dataclass(frozen=True)
class Plan:
    """Every choice made, as `settings.json` records it."""

    request: Request
    recipe: Recipe
    epochs: int | None  # None where `request.minutes` sets the length.
    pretrained: list[int]  # Layers.
    processes: int
    precision: str
    data: str  # A digest of the training labels.

    @property
    def seed(self) -> int:
        return self.request.seed or 0

    @property
    def images_per_step(self) -> int:
        return self.recipe.batch * self.recipe.accumulate * self.processes

    def record(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def of(cls, record: dict[str, Any]) -> "Plan":
        request, recipe = Request(**record.pop("request")), Recipe(**record.pop("recipe"))
        return cls(request, recipe, **record)
