"""A model: a network with its parameters, class names and fit."""

from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from lookonce.errors import ModelError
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
    # For int8: the least and greatest input of each convolution, measured with these arrays.
    ranges: dict[int, tuple[float, float]] = field(default_factory=dict, repr=False)

    def __post_init__(self) -> None:
        if len(self.names) != self.spec.classes:
            raise ModelError(f"{len(self.names)} names do not fit {self.spec.classes} classes")
        for index, name, shape in self.spec.tensors():
            array = self.arrays.get(f"{index}.{name}")
            if array is None or array.shape != shape:
                raise ModelError(f"layer {index} needs a {name} of shape {shape}")


def numbered(classes: int) -> tuple[str, ...]:
    """The labels of a model that has no names."""
    return tuple(map(str, range(classes)))
