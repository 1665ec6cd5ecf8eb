"""The kinds of layer, each with its output's shape and its parameters.

References between layers are absolute indexes, and anchors are in input pixels.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from fractions import Fraction
from typing import ClassVar, Literal, NamedTuple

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


def require(condition: bool, reason: str) -> None:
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
        require(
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
        require(self.pads[1] < self.size, "its padding leaves windows with no pixel")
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
        require(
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
    require(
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
        require(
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
        require(self.width <= width and self.height <= height, "it is larger than its input")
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


def scale_anchors(anchors: Anchors, x: float, y: float) -> Anchors:
    return tuple((width * x, height * y) for width, height in anchors)
