"""The one description of a network: its layers, their shapes and their parameters.

References between layers are absolute indexes, and anchors are in input pixels.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from fractions import Fraction
from functools import cached_property
from typing import ClassVar, Literal, NamedTuple

from lookonce.errors import ModelError

MAX_SIDE = 8192
MAX_LAYERS = 2000
MAX_PARAMETERS = 1_000_000_000
MAX_LAYER_VALUES = 1 << 30

BATCH_NORM_EPSILON = 1e-5
LEAKY_SLOPE = 0.1

Activation = Literal["linear", "logistic", "relu", "relu6", "leaky", "mish", "swish"]
Anchors = tuple[tuple[float, float], ...]
Notes = tuple[tuple[str, str], ...]
Tensors = dict[str, tuple[int, ...]]


class Shape(NamedTuple):
    channels: int
    height: int
    width: int

    @property
    def values(self) -> int:
        return self.channels * self.height * self.width

    def __str__(self) -> str:
        return f"{self.channels}x{self.height}x{self.width}"


class LayerError(ModelError):
    """A layer does not fit its input. `index` and `key` let a cfg reader name the line."""

    def __init__(self, index: int, reason: str, key: str | None = None) -> None:
        super().__init__(index, reason, key)
        self.index, self.reason, self.key = index, reason, key

    def __str__(self) -> str:
        return f"layer {self.index}: {self.reason}"


def _require(condition: bool, reason: str) -> None:
    if not condition:
        raise ValueError(reason)


def _norm_tensors(channels: int, batch_norm: bool) -> Tensors:
    return dict.fromkeys(("scale", "mean", "variance") if batch_norm else (), (channels,))


@dataclass(frozen=True)
class Layer:
    """A layer that passes its input on. `notes` keeps cfg keys that change no result."""

    notes: Notes = field(default=(), compare=False, repr=False, kw_only=True)

    def inputs(self, index: int) -> tuple[int, ...]:
        """The layers that this one reads when it stands at `index`; -1 is the image."""
        return (index - 1,)

    def output(self, *inputs: Shape) -> Shape:
        return inputs[0]

    def tensors(self, source: Shape) -> Tensors:
        """The shapes of the parameters, in the order of a .weights file."""
        return {}

    @property
    def reduction(self) -> Fraction:
        """How many input pixels one output pixel steps over."""
        return Fraction(getattr(self, "stride", 1))


@dataclass(frozen=True)
class Conv(Layer):
    filters: int
    size: int = 1
    stride: int = 1
    padding: int = 0  # Pixels on each side.
    groups: int = 1
    dilation: int = 1
    batch_norm: bool = False
    activation: Activation = "linear"

    def output(self, *inputs: Shape) -> Shape:
        channels, *sides = inputs[0]
        _require(
            channels % self.groups == 0 and self.filters % self.groups == 0,
            f"groups={self.groups} must divide its {channels} inputs and {self.filters} filters",
        )
        reach = self.dilation * (self.size - 1) + 1
        height, width = ((n + 2 * self.padding - reach) // self.stride + 1 for n in sides)
        return Shape(self.filters, height, width)

    def tensors(self, source: Shape) -> Tensors:
        kernel = (self.filters, source.channels // self.groups, self.size, self.size)
        norm = _norm_tensors(self.filters, self.batch_norm)
        return {"bias": (self.filters,), **norm, "weight": kernel}


@dataclass(frozen=True)
class Local(Layer):
    """A convolution with its own kernel at each output position."""

    filters: int
    size: int = 1
    stride: int = 1
    padding: int = 0
    activation: Activation = "linear"

    def output(self, *inputs: Shape) -> Shape:
        return Conv(self.filters, self.size, self.stride, self.padding).output(*inputs)

    def tensors(self, source: Shape) -> Tensors:
        _, height, width = self.output(source)
        kernels = (height * width, self.filters, source.channels, self.size, self.size)
        return {"bias": (self.filters, height, width), "weight": kernels}


@dataclass(frozen=True)
class Connected(Layer):
    outputs: int
    batch_norm: bool = False
    activation: Activation = "linear"

    def output(self, *inputs: Shape) -> Shape:
        return Shape(self.outputs, 1, 1)

    def tensors(self, source: Shape) -> Tensors:
        norm = _norm_tensors(self.outputs, self.batch_norm)
        return {"bias": (self.outputs,), "weight": (self.outputs, source.values), **norm}


@dataclass(frozen=True)
class MaxPool(Layer):
    size: int
    stride: int
    padding: int  # Both sides together. Padded cells count as minus infinity.

    @property
    def pads(self) -> tuple[int, int]:
        """Cells before and after, along each axis."""
        return self.padding // 2, self.padding - self.padding // 2

    def output(self, *inputs: Shape) -> Shape:
        channels, *sides = inputs[0]
        _require(self.pads[1] < self.size, "its padding leaves windows with no pixel")
        height, width = ((n + self.padding - self.size) // self.stride + 1 for n in sides)
        return Shape(channels, height, width)


@dataclass(frozen=True)
class AvgPool(Layer):
    """The mean of each whole channel."""

    def output(self, *inputs: Shape) -> Shape:
        return Shape(inputs[0].channels, 1, 1)


@dataclass(frozen=True)
class Upsample(Layer):
    stride: int = 2
    scale: float = 1.0

    def output(self, *inputs: Shape) -> Shape:
        channels, height, width = inputs[0]
        return Shape(channels, height * self.stride, width * self.stride)

    @property
    def reduction(self) -> Fraction:
        return Fraction(1, self.stride)


@dataclass(frozen=True)
class Route(Layer):
    """Joins channels: block `group_id` of `groups` from each source."""

    sources: tuple[int, ...]
    groups: int = 1
    group_id: int = 0

    def inputs(self, index: int) -> tuple[int, ...]:
        return self.sources

    def output(self, *inputs: Shape) -> Shape:
        _require_one_grid(inputs)
        _require(
            self.group_id < self.groups and all(s.channels % self.groups == 0 for s in inputs),
            f"groups={self.groups} must divide each source's channels and exceed group_id",
        )
        return inputs[0]._replace(channels=sum(s.channels for s in inputs) // self.groups)


@dataclass(frozen=True)
class Shortcut(Layer):
    """Adds each source to the previous layer, over the channels that both have."""

    sources: tuple[int, ...]
    activation: Activation = "linear"

    def inputs(self, index: int) -> tuple[int, ...]:
        return (index - 1, *self.sources)

    def output(self, *inputs: Shape) -> Shape:
        _require_one_grid(inputs)
        return inputs[0]


def _require_one_grid(inputs: tuple[Shape, ...]) -> None:
    _require(
        len({shape[1:] for shape in inputs}) == 1,
        f"it joins layers of different sizes ({', '.join(map(str, inputs))})",
    )


@dataclass(frozen=True)
class Reorg(Layer):
    """Trades resolution for channels: Darknet's own permutation, or true space-to-depth."""

    stride: int = 2
    space_to_depth: bool = False

    def output(self, *inputs: Shape) -> Shape:
        (channels, height, width), s = inputs[0], self.stride
        _require(
            height % s == 0 and width % s == 0 and (self.space_to_depth or channels % s**2 == 0),
            f"stride={s} does not divide its input of {inputs[0]}",
        )
        return Shape(channels * s * s, height // s, width // s)

    def permutation(self, source: Shape) -> tuple[tuple[int, ...], tuple[int, ...]]:
        """The view of one image, and the order of its axes, that reshape to the output."""
        (channels, height, width), s = source, self.stride
        if self.space_to_depth:
            return (channels, height // s, s, width // s, s), (2, 4, 0, 1, 3)
        return (channels // s**2, height, s, width, s), (2, 4, 0, 1, 3)


@dataclass(frozen=True)
class Dropout(Layer):
    probability: float = 0.5


@dataclass(frozen=True)
class Crop(Layer):
    """The centre of the input, then 2x - 1 if `adjust`."""

    width: int
    height: int
    adjust: bool = True

    def output(self, *inputs: Shape) -> Shape:
        channels, height, width = inputs[0]
        _require(self.width <= width and self.height <= height, "it is larger than its input")
        return Shape(channels, self.height, self.width)

    def window(self, source: Shape) -> tuple[slice, slice]:
        """The rows and columns that are kept."""
        top, left = (source.height - self.height) // 2, (source.width - self.width) // 2
        return slice(top, top + self.height), slice(left, left + self.width)


@dataclass(frozen=True)
class Softmax(Layer):
    """The end of a classifier."""


@dataclass(frozen=True)
class V1Head(Layer):
    """Darknet's [detection]. The fields after `sqrt` matter in training only."""

    version: ClassVar[int] = 1
    classes: int
    side: int = 7
    slots: int = 2
    softmax: bool = False
    sqrt: bool = True
    rescore: bool = True
    coord_scale: float = 5.0
    object_scale: float = 1.0
    noobject_scale: float = 0.5
    class_scale: float = 1.0

    @property
    def needs(self) -> int:
        """The outputs that the layer before must have."""
        return self.side**2 * (5 * self.slots + self.classes)


@dataclass(frozen=True)
class V2Head(Layer):
    """Darknet's [region]. The fields after `softmax` matter in training only."""

    version: ClassVar[int] = 2
    classes: int
    anchors: Anchors
    softmax: bool = True
    bias_match: bool = True
    rescore: bool = True
    ignore_thresh: float = 0.6
    coord_scale: float = 1.0
    object_scale: float = 5.0
    noobject_scale: float = 1.0
    class_scale: float = 1.0

    @property
    def mask(self) -> tuple[int, ...]:
        return tuple(range(len(self.anchors)))

    @property
    def slots(self) -> int:
        return len(self.anchors)

    @property
    def needs(self) -> int:
        return self.slots * (5 + self.classes)


@dataclass(frozen=True)
class V3Head(Layer):
    """Darknet's [yolo]. `anchors` lists every scale's, and `mask` picks this scale's."""

    version: ClassVar[int] = 3
    classes: int
    anchors: Anchors
    mask: tuple[int, ...]
    scale_xy: float = 1.0
    new_coords: bool = False
    ignore_thresh: float = 0.7
    truth_thresh: float = 1.0

    @property
    def slots(self) -> int:
        return len(self.mask)

    @property
    def needs(self) -> int:
        return self.slots * (5 + self.classes)


Head = V1Head | V2Head | V3Head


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
                _require(all(s in shapes for s in sources), "it must refer to earlier layers")
                shape = layer.output(*(shapes[s] for s in sources))
                _require(min(shape) > 0, "its input is too small")
                _require(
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


def scale_anchors(anchors: Anchors, x: float, y: float) -> Anchors:
    return tuple((width * x, height * y) for width, height in anchors)
