"""Random networks that between them use every layer and option."""

from typing import get_args

from hypothesis import strategies as st

from lookonce import layers
from lookonce.spec import Spec


@st.composite
def networks(draw):
    width, height = draw(st.sampled_from([(32, 32), (64, 32), (32, 64)]))
    channels = draw(st.sampled_from([1, 3]))
    activations = st.sampled_from(get_args(layers.Activation))
    stack = [layers.Crop(width // 2, height // 2, draw(st.booleans()))] * draw(st.booleans())
    stack.append(layers.Conv(8, 3, 1, 1, batch_norm=True, activation=draw(activations)))
    for _ in range(draw(st.integers(1, 6))):
        spec, last = Spec(width, height, tuple(stack), channels), len(stack) - 1
        shape = spec.shape(last)
        alike = [n for n in range(len(stack)) if spec.shape(n)[1:] == shape[1:]]
        peer, size = draw(st.sampled_from(alike)), draw(st.sampled_from([1, 3]))
        dilation = draw(st.sampled_from([1, 2])) if size > 1 else 1
        stride = draw(st.sampled_from([1, 2])) if min(shape[1:]) >= 8 else 1
        groups = draw(st.sampled_from([g for g in (1, 2, 8) if shape.channels % g == 0]))
        conv = (8, size, stride, size // 2 * dilation, groups, dilation, draw(st.booleans()))
        choices = [
            layers.Conv(*conv, draw(activations)),
            layers.MaxPool(size + 1, stride, size),
            layers.Route((last, peer)),
            layers.Shortcut((peer,), draw(activations)),
            layers.Dropout(0.25),
        ]
        if shape.channels % 2 == 0 and spec.shape(last).channels > 4:
            choices.append(layers.Route((last,), 2, 1))
        if stride == 2 and shape.channels % 4 == 0:
            choices.append(layers.Reorg(2, draw(st.booleans())))
        if max(shape[1:]) <= 16:
            choices += [layers.Upsample(2, 0.5), layers.Local(4, 3, 1, 1, draw(activations))]
        stack.append(draw(st.sampled_from(choices)))

    classes, anchors = draw(st.integers(1, 3)), ((8.0, 12.0), (20.0, 16.0), (4.0, 4.0))
    head = draw(
        st.sampled_from(
            [
                layers.V1Head(classes, 2, 2, softmax=draw(st.booleans()), sqrt=draw(st.booleans())),
                layers.V2Head(classes, anchors, softmax=draw(st.booleans())),
                layers.V3Head(classes, anchors, (2, 0), scale_xy=draw(st.sampled_from([1, 1.1]))),
            ]
        )
    )
    is_v1 = isinstance(head, layers.V1Head)
    feeder = layers.Connected(head.needs, draw(st.booleans())) if is_v1 else layers.Conv(head.needs)
    return Spec(width, height, (*stack, feeder, head), channels, draw(st.booleans()))
