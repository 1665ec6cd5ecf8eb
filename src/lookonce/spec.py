"""The one description of a network: its layers at one input size."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from fractions import Fraction
from functools import cached_property

from lookonce.errors import ModelError
from lookonce.layers import (
    Connected,
    Conv,
    Crop,
    Head,
    Layer,
    Local,
    MaxPool,
    Notes,
    Shape,
    V1Head,
    V2Head,
    require,
    scale_anchors,
)

MAX_SIDE = 8192
MAX_LAYERS = 2000
MAX_PARAMETERS = 1_000_000_000
MAX_LAYER_VALUES = 1 << 30


class LayerError(ModelError):
    """A layer does not fit its input. `index` and `key` let a cfg reader name the line."""

    def __init__(self, index: int, reason: str, key: str | None = None) -> None:
        super().__init__(index, reason, key)
        self.index, self.reason, self.key = index, reason, key

    def __str__(self) -> str:
        return f"layer {self.index}: {self.reason}"


@dataclass(frozen=True)
class Spec:
    """A network at one input size. Making one checks that its layers fit together."""

    width: int
    height: int
    layers: tuple[Layer, ...]
    channels: int = 3
    letterbox: bool = False
    notes: Notes = field(default=(), compare=False, repr=False)

    def __post_init__(self) -> None:
        if not (0 < self.width <= MAX_SIDE and 0 < self.height <= MAX_SIDE):
            raise ModelError(f"input size {self.width}x{self.height} is outside 1 to {MAX_SIDE}")
        if self.channels not in (1, 3):
            raise ModelError(f"channels={self.channels} is not supported; use 1 or 3")
        if not 0 < len(self.layers) <= MAX_LAYERS:
            raise ModelError(f"a network has 1 to {MAX_LAYERS} layers, not {len(self.layers)}")
        if self.parameters > MAX_PARAMETERS:
            raise ModelError(f"{self.parameters:,} parameters pass the limit of {MAX_PARAMETERS:,}")
        for index, head in self.heads.items():
            self._check_head(index, head)

    def _check_head(self, index: int, head: Head) -> None:
        if (head.version, head.classes) != (self.version, self.classes):
            reason = f"every head must be a v{self.version} head with classes={self.classes}"
            raise LayerError(index, reason, "classes")
        source = self.shape(index - 1)
        has = source.values if isinstance(head, V1Head) else source.channels
        if has != head.needs:
            key = "output" if isinstance(self.layers[index - 1], Connected) else "filters"
            reason = (
                f"{key}={has} does not fit the head after it: "
                f"{head.classes} classes and {head.slots} boxes a cell need {key}={head.needs}"
            )
            raise LayerError(max(index - 1, 0), reason, key)

    @property
    def size(self) -> tuple[int, int]:
        return self.width, self.height

    @cached_property
    def _shapes(self) -> dict[int, Shape]:
        shapes = {-1: Shape(self.channels, self.height, self.width)}
        for index, layer in enumerate(self.layers):
            try:
                sources = layer.inputs(index)
                require(all(s in shapes for s in sources), "it must refer to earlier layers")
                shape = layer.output(*(shapes[s] for s in sources))
                require(min(shape) > 0, "its input is too small")
                require(
                    shape.values <= MAX_LAYER_VALUES,
                    f"its output of {shape} passes the limit of {MAX_LAYER_VALUES:,} values",
                )
            except ValueError as error:
                raise LayerError(index, str(error)) from None
            shapes[index] = shape
        return shapes

    def shape(self, index: int) -> Shape:
        """The output of a layer; -1 is the image."""
        return self._shapes[index]

    def tensors(self) -> Iterator[tuple[int, str, tuple[int, ...]]]:
        """Each parameter's layer, name and shape, in the order of a .weights file."""
        for index, layer in enumerate(self.layers):
            for name, shape in layer.tensors(self.shape(index - 1)).items():
                yield index, name, shape

    @cached_property
    def parameters(self) -> int:
        return sum(math.prod(shape) for _, _, shape in self.tensors())

    def flops(self, index: int) -> int:
        """A layer's multiplications and additions for one image."""
        layer, (_, height, width) = self.layers[index], self.shape(index)
        weights = math.prod(layer.tensors(self.shape(index - 1)).get("weight", (0,)))
        return 2 * weights * (height * width if isinstance(layer, Conv) else 1)

    @cached_property
    def heads(self) -> dict[int, Head]:
        return {i: layer for i, layer in enumerate(self.layers) if isinstance(layer, Head)}

    @cached_property
    def outputs(self) -> tuple[int, ...]:
        """The heads or, in a network with none, the last layer."""
        return tuple(self.heads) or (len(self.layers) - 1,)

    @cached_property
    def readers(self) -> dict[int, list[int]]:
        """For each layer, the later ones that read it."""
        readers: dict[int, list[int]] = {index: [] for index in range(-1, len(self.layers))}
        for index, layer in enumerate(self.layers):
            for source in layer.inputs(index):
                readers[source].append(index)
        return readers

    def pools_first(self, index: int) -> bool:
        """Whether a convolution's activation may follow the max pool after it, where there are
        fewer values: it must keep their order, and nothing else may read them."""
        return (
            self.readers[index] == [index + 1]
            and isinstance(self.layers[index + 1], MaxPool)
            and index >= 0
            and isinstance(layer := self.layers[index], Conv)
            and layer.activation not in ("mish", "swish")
        )

    @property
    def version(self) -> int:
        """1, 2 or 3; 0 for a network with no head."""
        return next((head.version for head in self.heads.values()), 0)

    @property
    def classes(self) -> int:
        classifier = self.shape(len(self.layers) - 1).channels
        return next((head.classes for head in self.heads.values()), classifier)

    def grid(self, index: int) -> tuple[int, int]:
        """The columns and rows of a head's grid."""
        head, shape = self.heads[index], self.shape(index)
        return (head.side, head.side) if isinstance(head, V1Head) else (shape.width, shape.height)

    def cell_size(self, index: int) -> tuple[float, float]:
        """The width and height of a head's cell, in input pixels."""
        columns, rows = self.grid(index)
        return self.width / columns, self.height / rows

    @cached_property
    def reductions(self) -> dict[int, Fraction]:
        """For each layer, the input pixels that one of its pixels steps over."""
        steps = {-1: Fraction(1)}
        for index, layer in enumerate(self.layers):
            steps[index] = steps[layer.inputs(index)[0]] * layer.reduction
        return steps

    @property
    def stride(self) -> int:
        """Input sides that are multiples of this fit every layer."""
        return math.lcm(*(step.numerator for step in self.reductions.values()))

    @property
    def resizable(self) -> bool:
        """Whether the same weights work at another input size."""
        return not any(
            isinstance(layer, Local | Connected | Crop | V1Head) for layer in self.layers
        )

    def resized(self, width: int, height: int) -> Spec:
        if (width, height) == self.size:
            return self
        if not self.resizable:
            raise ModelError(f"this network has one input size, {self.width}x{self.height}")
        try:
            resized = replace(self, width=width, height=height)
        except LayerError as error:
            advice = f"use sides that are multiples of {self.stride}"
            raise ModelError(f"size {width}x{height} does not fit {error}; {advice}") from None
        # Darknet keeps v2's anchors in cells, which change where the stride does not divide a side.
        layers = list(self.layers)
        for index, head in self.heads.items():
            (old_x, old_y), (x, y) = self.cell_size(index), resized.cell_size(index)
            if isinstance(head, V2Head):
                anchors = scale_anchors(head.anchors, x / old_x, y / old_y)
                layers[index] = replace(head, anchors=anchors)
        return replace(resized, layers=tuple(layers))

    def with_classes(self, classes: int) -> Spec:
        """The same network with its heads, and the layers that feed them, sized for `classes`."""
        layers = list(self.layers)
        for index, head in self.heads.items():
            layers[index] = sized = replace(head, classes=classes)
            feeder = layers[index - 1]
            if isinstance(feeder, Conv):
                layers[index - 1] = replace(feeder, filters=sized.needs)
            elif isinstance(feeder, Connected):
                layers[index - 1] = replace(feeder, outputs=sized.needs)
        return replace(self, layers=tuple(layers))
