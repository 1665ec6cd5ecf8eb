"""A model: a network with its parameters, class names and fit."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np

from lookonce.errors import ModelError
from lookonce.layers import BATCH_NORM_EPSILON, Connected, Conv
from lookonce.spec import Spec

Fit = Literal["stretch", "letterbox", "rect"]

# Float32 parameters under "LAYER.NAME", such as "0.weight", shaped as `Spec.tensors` says.
Arrays = dict[str, np.ndarray]


@dataclass(frozen=True, eq=False)
class Model:
    spec: Spec
    arrays: Arrays = field(repr=False)
    names: tuple[str, ...]
    fit: Fit = "stretch"
    seen: int = 0  # Images trained on.
    # For int8: the least and greatest output of some layers, measured with these arrays.
    ranges: dict[int, tuple[float, float]] = field(default_factory=dict, repr=False)

    def __post_init__(self) -> None:
        if len(self.names) != self.spec.classes:
            raise ModelError(f"{len(self.names)} names do not fit {self.spec.classes} classes")
        for index, name, shape in self.spec.tensors():
            array = self.arrays.get(f"{index}.{name}")
            if array is None or array.shape != shape:
                raise ModelError(f"layer {index} needs a {name} of shape {shape}")

    def tensors(self, index: int) -> Arrays:
        """One layer's parameters, by name."""
        names = self.spec.layers[index].tensors(self.spec.shape(index - 1))
        return {name: self.arrays[f"{index}.{name}"] for name in names}

    def without_norm(self) -> "Model":
        """The same function, with every batch norm folded into its layer."""
        layers, arrays = list(self.spec.layers), {}
        for index, layer in enumerate(layers):
            if tensors := self.tensors(index):
                arrays[f"{index}.weight"], arrays[f"{index}.bias"] = folded(tensors)
            if isinstance(layer, Conv | Connected):
                layers[index] = replace(layer, batch_norm=False)
        return replace(self, spec=replace(self.spec, layers=tuple(layers)), arrays=arrays)


def folded(tensors: Mapping[str, Any]) -> tuple[Any, Any]:
    """The weight and bias that do the work of a layer and its batch norm, in NumPy or PyTorch."""
    weight, bias = tensors["weight"], tensors["bias"]
    if "scale" not in tensors:
        return weight, bias
    gain = tensors["scale"] / (tensors["variance"] + BATCH_NORM_EPSILON) ** 0.5
    return weight * gain.reshape(-1, *[1] * (weight.ndim - 1)), bias - tensors["mean"] * gain


def numbered(classes: int) -> tuple[str, ...]:
    """The labels of a model that has no names."""
    return tuple(map(str, range(classes)))
