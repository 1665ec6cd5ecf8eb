"""Any of the three heads on any backbone, with a few light layers between."""

from collections.abc import Callable

from lookonce.architectures import yolo
from lookonce.architectures.builder import Builder, notes
from lookonce.errors import ModelError
from lookonce.layers import (
    AvgPool,
    Connected,
    Conv,
    Dropout,
    Head,
    Layer,
    Local,
    Reorg,
    Softmax,
    V2Head,
)
from lookonce.spec import Spec


def body_layers(spec: Spec) -> tuple[Layer, ...]:
    """The layers that extract features: those before a classifier's end or the first head."""
    ends = AvgPool | Connected | Local | Softmax | Head
    end = next((n for n, layer in enumerate(spec.layers) if isinstance(layer, ends)), None)
    layers = list(spec.layers[:end])
    while end and layers[1:] and (isinstance(layers[-1], Dropout) or _predicts(layers[-1])):
        layers.pop()
    return tuple(layers)


def _predicts(layer: Layer) -> bool:
    return isinstance(layer, Conv) and layer.activation == "linear" and not layer.batch_norm


def _features(body: Spec, stride: int) -> int:
    """The deepest layer at this stride."""
    found = [index for index, step in body.reductions.items() if step == stride]
    if not found:
        raise ModelError(f"this head needs a backbone with layers at stride {stride}")
    return found[-1]


def _v1(net: Builder, body: Spec, classes: int) -> int:
    net.conv(256, 3, stride=2 if body.stride == 32 else 1)
    net.conv(256, 3)
    yolo.v1_head(net, classes, slots=2)
    return 448


def _v2(net: Builder, body: Spec, classes: int, passthrough: bool = True) -> int:
    coarse = net.conv(256, 3)
    if passthrough:
        net.route(_features(body, 16))
        net.conv(32)
        net.route(net.add(Reorg()), coarse)
    net.conv(256, 3)
    net.predict(V2Head(classes, yolo.V2_ANCHORS, notes=notes(jitter=0.3, random=1)))
    return 416


def _v3(net: Builder, body: Spec, classes: int) -> int:
    neck = yolo.v3_head(net, 256, classes, yolo.V3_ANCHORS, scale=2, scale_xy=2.0)
    for scale, stride, filters in ((1, 16, 128), (0, 8, 64)):
        yolo.merge(net, neck, _features(body, stride), filters)
        net.conv(filters)
        if scale:
            net.conv(filters, 3)
        neck = yolo.v3_head(net, filters, classes, yolo.V3_ANCHORS, scale, scale_xy=2.0)
    return 416


HEADS: dict[str, Callable[[Builder, Spec, int], int]] = {
    "v1": _v1,
    "v2-plain": lambda net, body, classes: _v2(net, body, classes, passthrough=False),
    "v2": _v2,
    "v3": _v3,
}


def attach(body: Spec, head: str, classes: int) -> Spec:
    """A detector whose leading layers are the backbone's."""
    if body.reductions[len(body.layers) - 1] not in ((32, 64) if head == "v1" else (32,)):
        raise ModelError("this head needs a backbone that ends at a stride of 32 pixels")
    net = Builder(body.layers)
    net.conv(256)
    return net.spec(HEADS[head](net, body, classes))
