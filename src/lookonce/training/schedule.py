"""The learning rate over a run, as a share of the recipe's."""

import math

from lookonce.darknet.sections import Section
from lookonce.recipes import Recipe
from lookonce.spec import Spec

_USUAL_STEPS = 1000
_BOLDEST = 1.6
_LAST_RATE = 0.02
_LEAST_WARMUP_STEPS = 20


def rate(recipe: Recipe, spec: Spec, step: int, progress: float) -> float:
    """For update number `step`, from 1, which comes `progress` of the way through the run."""
    if recipe.schedule == "darknet":
        return _darknet_rate(recipe, Section("cfg", "net", 1, dict(spec.notes)), step, progress)
    warm = (
        min(1, (progress + 1e-3) / recipe.warmup, step / _LEAST_WARMUP_STEPS)
        if recipe.warmup
        else 1
    )
    # A short run must take bold steps; in a long one they would wash out what was pretrained.
    steps = step / max(progress, 1e-3)
    return (
        warm * min((_USUAL_STEPS / steps) ** (1 / 3), _BOLDEST) * (1 - (1 - _LAST_RATE) * progress)
    )


def _darknet_rate(recipe: Recipe, net: Section, step: int, progress: float) -> float:
    """The cfg's policy, with its `max_batches` stretched or shrunk to this run's length."""
    power = net.number("power", 4)
    # The burn-in is counted in updates, but never takes more of a short run than `warmup`.
    burnt = (
        max(step / (net.number("burn_in", 0) or 1000), progress / recipe.warmup)
        if recipe.warmup
        else 1
    )
    if burnt < 1:
        return burnt**power
    length = net.number("max_batches", 0) or 1
    at = progress * length
    match net.text("policy", "steps"):
        case "steps":
            steps = net.numbers("steps") or [0.8 * length, 0.9 * length]
            scales = net.numbers("scales") or [0.1, 0.1]
            return math.prod(
                scale for first, scale in zip(steps, scales, strict=False) if first <= at
            )
        case "step":
            return net.number("scale", 1) ** (at // net.integer("step", 1))
        case "exp":
            return net.number("gamma", 1) ** at
        case "poly":
            return (1 - progress) ** power
    return 1.0
