"""Training settings. A recipe names one value for each; `--set` overrides any of them."""

from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from typing import Any, Literal, get_args, get_origin

from lookonce.errors import SettingError
from lookonce.spec import Spec


@dataclass(frozen=True)
class Recipe:
    """The defaults are the `tuned` recipe. docs/training.md describes each field.

    A -1, or a batch of 0, leaves the value to `training.planning`.
    """

    # Assignment
    responsible: Literal["iou", "iou_then_distance", "confidence"] = "iou_then_distance"
    loser: Literal["none", "zero", "iou"] = "iou"
    anchor_iou: float = 0.4
    neighbour_iou: float = 0.6
    ignore: Literal["none", "anchor", "prediction"] = "none"
    objectness: Literal["one", "iou", "cfg"] = "iou"
    focus: float = 4.0
    balance: float = 0.5

    # Loss
    loss: Literal["textbook", "darknet", "giou"] = "giou"
    scale: Literal["sum", "mean", "positives"] = "positives"
    box_weight: float = 4.0
    object_weight: float = 1.0
    class_weight: float = 1.0

    # Optimiser and schedule
    optimiser: Literal["sgd", "adamw"] = "adamw"
    learning_rate: float = 2.5e-3
    pretrained_rate: float = -1
    momentum: float = 0.9
    decay: float = 0.05
    schedule: Literal["linear", "darknet"] = "linear"
    warmup: float = 0.03
    clip: float = 10.0
    average: bool = False
    batch: int = 0
    accumulate: int = 1
    freeze: int = -1
    freeze_norm: bool = False
    tie_cells: bool = True
    fit_size: bool = True
    fit_anchors: bool = True

    # Data
    multi_scale: bool = False
    grow: float = -1
    jitter: float = 0.1
    zoom: float = 1.4
    mosaic: float = 0.5
    full_epochs: int = 40
    flip: bool = True
    hue: float = 0.02
    saturation: float = 1.4
    exposure: float = 1.4
    holdout: float = 0.1
    cache_mb: int = 2000

    def updated(self, settings: Mapping[str, object]) -> "Recipe":
        """With these settings, whose values may be given as text."""
        return replace(self, **{key: _checked(key, value) for key, value in settings.items()})


NAMES = ("tuned", "textbook", "darknet")

_LIMITS: dict[str, tuple[float, float]] = {
    **dict.fromkeys(("anchor_iou", "neighbour_iou", "warmup", "mosaic", "balance"), (0, 1)),
    "grow": (-1, 1),
    "pretrained_rate": (-1, 1e9),
    "focus": (0, 10),
    **dict.fromkeys(("zoom", "saturation", "exposure"), (0.1, 10)),
    **dict.fromkeys(("jitter", "hue", "holdout"), (0, 0.5)),
    "momentum": (0, 0.999),
    "accumulate": (1, 4096),
    "batch": (0, 65536),
    "freeze": (-1, 1e6),
}
_SWITCHES = {"true": True, "on": True, "yes": True, "1": True}
_SWITCHES |= {"false": False, "off": False, "no": False, "0": False}


def recipe_for(name: str, spec: Spec, settings: Mapping[str, object] | None = None) -> Recipe:
    """A named recipe as it applies to this network, with `settings` laid over it."""
    if name not in NAMES:
        raise SettingError(f"recipe must be one of {', '.join(NAMES)}, not {name!r}")
    recipe = {"tuned": _tuned, "textbook": _textbook, "darknet": _darknet}[name](spec)
    return recipe.updated(settings or {})


def _tuned(spec: Spec) -> Recipe:
    return Recipe(box_weight=1.0) if spec.version == 1 else Recipe()


def _textbook(spec: Spec) -> Recipe:
    """The formulas as tutorials give them. They name no optimiser, so this keeps AdamW."""
    return Recipe(
        responsible="iou",
        loser="none",
        anchor_iou=1.0,
        neighbour_iou=1.0,
        ignore="anchor",
        objectness="iou" if spec.version == 1 else "one",
        focus=0.0,
        balance=0.0,
        loss="textbook",
        scale="sum" if spec.version == 1 else "mean",
        box_weight=1.0,
        pretrained_rate=0.5,
        freeze=0,
        tie_cells=False,
        fit_size=False,
        multi_scale=spec.resizable,
        grow=0.0,
        jitter=0.2,
        zoom=1.0,
        mosaic=0.0,
        full_epochs=0,
        hue=0.1,
        saturation=1.5,
        exposure=1.5,
    )


def _darknet(spec: Spec) -> Recipe:
    """Darknet's gradients, with the optimiser and augmentation that the cfg asks for."""
    keys = dict(spec.notes) | dict(spec.layers[-1].notes)
    from_cfg = ("learning_rate", "momentum", "decay", "jitter", "hue", "saturation", "exposure")
    recipe = replace(
        _textbook(spec),
        responsible="iou_then_distance",
        loser="zero",
        ignore="prediction",
        objectness="cfg",
        loss="darknet",
        scale="sum",
        optimiser="sgd",
        pretrained_rate=1.0,
        decay=0.0005,
        schedule="darknet",
        warmup=0.1,
        clip=0.0,
    )
    return recipe.updated({key: keys[key] for key in from_cfg if key in keys})


def _checked(key: str, value: object) -> Any:
    """A setting's value, which may be given as text, in its field's type and range."""
    kinds: dict[str, Any] = {field.name: field.type for field in fields(Recipe)}
    if key not in kinds:
        raise SettingError(f"no setting is called {key!r}; these are: {', '.join(kinds)}")
    kind, text = kinds[key], str(value).strip().lower()
    if get_origin(kind) is Literal:
        if text not in get_args(kind):
            raise SettingError(f"{key} must be one of {', '.join(get_args(kind))}, not {value!r}")
        return text
    if kind is bool:
        if text not in _SWITCHES:
            raise SettingError(f"{key} must be true or false, not {value!r}")
        return _SWITCHES[text]
    low, high = _LIMITS.get(key, (0, 1e9))
    try:
        if low <= kind(text) <= high:
            return kind(text)
    except ValueError:
        pass
    wanted = "a whole number" if kind is int else "a number"
    raise SettingError(f"{key} must be {wanted} from {low:g} to {high:g}, not {value!r}")
