"""The detectors of the three papers, and their tiny relatives."""

from functools import partial

from lookonce.architectures.bodies import darknet19_body, darknet53_body, tiny_body
from lookonce.architectures.builder import Builder, notes
from lookonce.layers import (
    Anchors,
    Connected,
    Dropout,
    Local,
    Notes,
    Reorg,
    Upsample,
    V1Head,
    V2Head,
    V3Head,
    scale_anchors,
)
from lookonce.spec import Spec

# Clustered on COCO. v2's were published in cells of 32 pixels.
_V2_CELLS = (
    (0.57273, 0.677385),
    (1.87446, 2.06253),
    (3.33843, 5.47434),
    (7.88282, 3.52778),
    (9.77052, 9.16828),
)
V2_ANCHORS = scale_anchors(_V2_CELLS, 32, 32)
V3_ANCHORS: Anchors = (
    *((10, 13), (16, 30), (33, 23)),
    *((30, 61), (62, 45), (59, 119)),
    *((116, 90), (156, 198), (373, 326)),
)
V3_TINY_ANCHORS: Anchors = ((10, 14), (23, 27), (37, 58), (81, 82), (135, 169), (344, 319))


def _training(colour: float, **schedule: object) -> Notes:
    """Darknet's settings for training a detector."""
    return notes(
        batch=64,
        subdivisions=16,
        momentum=0.9,
        decay=0.0005,
        hue=0.1,
        saturation=colour,
        exposure=colour,
        policy="steps",
        **schedule,
    )


_voc_training = partial(_training, learning_rate=0.0005, max_batches=40000)
_V1_TRAINING = _voc_training(1.5, steps="200,400,600,20000,30000", scales="2.5,2,2,.1,.1")
_V1_TINY_TRAINING = _voc_training(
    0.75, steps="200,400,600,800,20000,30000", scales="2.5,2,2,2,.1,.1"
)
_COCO_TRAINING = _training(
    1.5,
    angle=0,
    learning_rate=0.001,
    burn_in=1000,
    max_batches=500200,
    steps="400000,450000",
    scales=".1,.1",
)


def _v1_body(batch_norm: bool) -> Builder:
    """The paper's 24 convolutions."""
    net = Builder()
    conv = partial(net.conv, batch_norm=batch_norm)
    conv(64, 7, stride=2)
    net.pool()
    conv(192, 3)
    for stage in ([256, 512], [512] * 4 + [1024], [1024] * 2):
        net.pool()
        for filters in stage:
            conv(filters // 2)
            conv(filters, 3)
    for stride in (1, 2, 1, 1):
        conv(1024, 3, stride)
    return net


def v1_head(net: Builder, classes: int, slots: int) -> None:
    head = V1Head(classes, slots=slots, notes=notes(jitter=0.2))
    net.add(Connected(head.needs), head)


def yolov1_paper(classes: int = 20) -> Spec:
    net = _v1_body(batch_norm=False)
    net.add(Connected(4096, activation="leaky"), Dropout())
    v1_head(net, classes, slots=2)
    return net.spec(448, _V1_TRAINING)


def yolov1(classes: int = 20) -> Spec:
    """Darknet's variant: batch norm, a locally connected layer and three boxes a cell."""
    net = _v1_body(batch_norm=True)
    net.add(Local(256, 3, padding=1, activation="leaky"), Dropout())
    v1_head(net, classes, slots=3)
    return net.spec(448, _V1_TRAINING)


def yolov1_tiny(classes: int = 20) -> Spec:
    net = Builder()
    tiny_body(net, last_pool_stride=2)
    net.conv(256, 3)
    v1_head(net, classes, slots=2)
    return net.spec(448, _V1_TINY_TRAINING)


def yolov2(classes: int = 80) -> Spec:
    net = Builder()
    fine = darknet19_body(net)
    net.conv(1024, 3)
    coarse = net.conv(1024, 3)
    # The passthrough: fine features are folded into channels and join the coarse ones.
    net.route(fine)
    net.conv(64)
    net.route(net.add(Reorg()), coarse)
    net.conv(1024, 3)
    net.predict(V2Head(classes, V2_ANCHORS, notes=notes(jitter=0.3, random=1)))
    return net.spec(608, _COCO_TRAINING)


def yolov2_tiny(classes: int = 80) -> Spec:
    net = Builder()
    tiny_body(net, last_pool_stride=1)
    net.conv(512, 3)
    net.predict(V2Head(classes, V2_ANCHORS, rescore=False, notes=notes(jitter=0.2, random=1)))
    return net.spec(416, _COCO_TRAINING)


def v3_head(
    net: Builder, filters: int, classes: int, anchors: Anchors, scale: int, scale_xy: float = 1.0
) -> int:
    """Predict with the three anchors of one scale; 0 is the finest. Returns the last features."""
    features = net.conv(filters, 3)
    mask = tuple(range(3 * scale, 3 * scale + 3))
    net.predict(V3Head(classes, anchors, mask, scale_xy, notes=notes(jitter=0.3, random=1)))
    return features


def merge(net: Builder, coarse: int, fine: int, filters: int) -> None:
    """Bring coarse features up to the next finer grid, and join that grid's own."""
    net.route(coarse)
    net.conv(filters)
    net.route(net.add(Upsample()), fine)


def _pyramid_pool(net: Builder) -> None:
    """Join the features with their maxima over three window sizes."""
    source = net.last
    small = net.pool(5, stride=1)
    net.route(source)
    medium = net.pool(9, stride=1)
    net.route(source)
    net.route(net.pool(13, stride=1), medium, small, source)


def yolov3(classes: int = 80, *, spp: bool = False) -> Spec:
    net = Builder()
    features = darknet53_body(net)
    if spp:
        net.alternate((512, 1), (1024, 3), 3)
        _pyramid_pool(net)
    neck = net.alternate((512, 1), (1024, 3), 3 if spp else 5)
    v3_head(net, 1024, classes, V3_ANCHORS, scale=2)
    for scale, filters in ((1, 256), (0, 128)):
        merge(net, neck, features[scale], filters)
        neck = net.alternate((filters, 1), (2 * filters, 3), 5)
        v3_head(net, 2 * filters, classes, V3_ANCHORS, scale)
    return net.spec(608, _COCO_TRAINING)


def yolov3_spp(classes: int = 80) -> Spec:
    return yolov3(classes, spp=True)


def yolov3_tiny(classes: int = 80) -> Spec:
    net = Builder()
    fine = tiny_body(net, last_pool_stride=1)
    neck = net.conv(256)
    v3_head(net, 512, classes, V3_TINY_ANCHORS, scale=1)
    merge(net, neck, fine, 128)
    v3_head(net, 256, classes, V3_TINY_ANCHORS, scale=0)
    return net.spec(416, _COCO_TRAINING)
