"""The graph that the CPU engine runs: bytes in, channels last at both ends, any input size."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
from onnx import TensorProto

from lookonce.engines.graph import Graph
from lookonce.engines.int8 import Int8Graph
from lookonce.engines.winograd import WinogradGraph
from lookonce.layers import Conv
from lookonce.model import Model

_CHANNELS_LAST, _CHANNELS_FIRST = [0, 2, 3, 1], [0, 3, 1, 2]
_FORMS: dict[str, Callable[[Model], Graph]] = {
    "plain": Graph,
    "winograd": WinogradGraph,
    "int8": partial(Int8Graph, wide=True),
    "int7": partial(Int8Graph, wide=False),
}


def cpu_graph(model: Model, form: str, outputs: tuple[int, ...]) -> bytes:
    spec = model.spec
    # Bytes are exact in every number type, so the first layer takes over the division.
    takes_bytes = isinstance(spec.layers[0], Conv)
    if takes_bytes:
        kernels = model.arrays["0.weight"] / np.float32(255)
        model = replace(model, arrays=model.arrays | {"0.weight": kernels})
    graph = _FORMS[form](model)

    x = graph.node(
        "Transpose", graph.node("Cast", "images", to=TensorProto.FLOAT), perm=_CHANNELS_FIRST
    )
    values = graph.network(x if takes_bytes else graph.node("Mul", x, 1 / 255))
    ends = [graph.node("Transpose", values[index], perm=_CHANNELS_LAST) for index in outputs]
    sides = ("height", "width") if spec.resizable else (spec.height, spec.width)
    inputs = {"images": (TensorProto.UINT8, [1, *sides, spec.channels])}
    return graph.build(inputs, dict.fromkeys(ends, (TensorProto.FLOAT, None))).SerializeToString()
