"""The feature extractors that the named networks share, and their classifiers."""

from lookonce.architectures.builder import Builder, notes
from lookonce.layers import AvgPool, Conv, Softmax
from lookonce.spec import Spec

# Darknet's settings for training on ImageNet.
_TRAINING = notes(
    batch=128,
    subdivisions=1,
    momentum=0.9,
    decay=0.0005,
    learning_rate=0.1,
    burn_in=1000,
    policy="poly",
    power=4,
    max_batches=800000,
    min_crop=128,
    max_crop=448,
    angle=7,
    aspect=0.75,
    hue=0.1,
    saturation=0.75,
    exposure=0.75,
)


def tiny_body(net: Builder, last_pool_stride: int) -> int:
    """Seven convolutions with pools between. Returns the features at stride 16."""
    for filters in (16, 32, 64, 128, 256):
        stride16 = net.conv(filters, 3)
        net.pool()
    net.conv(512, 3)
    net.pool(stride=last_pool_stride)
    net.conv(1024, 3)
    return stride16


def darknet19_body(net: Builder) -> int:
    """Returns the features at stride 16."""
    for filters, count in ((32, 1), (64, 1), (128, 3), (256, 3), (512, 5)):
        stride16 = net.alternate((filters, 3), (filters // 2, 1), count)
        net.pool()
    net.alternate((1024, 3), (512, 1), 5)
    return stride16


def darknet53_body(net: Builder) -> list[int]:
    """Returns the features at strides 8, 16 and 32."""
    net.conv(32, 3)
    stages = []
    for filters, blocks in ((64, 1), (128, 2), (256, 8), (512, 8), (1024, 4)):
        block = net.conv(filters, 3, stride=2)
        for _ in range(blocks):
            net.conv(filters // 2)
            net.conv(filters, 3)
            block = net.shortcut(block)
        stages.append(block)
    return stages[-3:]


def darknet19(classes: int = 1000) -> Spec:
    net = Builder()
    darknet19_body(net)
    net.add(Conv(classes), AvgPool(), Softmax())
    return net.spec(256, _TRAINING)


def darknet53(classes: int = 1000) -> Spec:
    net = Builder()
    darknet53_body(net)
    net.add(AvgPool(), Conv(classes), Softmax())
    return net.spec(256, _TRAINING)
