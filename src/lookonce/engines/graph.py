"""A model's layers as ONNX nodes, with batch norm folded in."""

from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from lookonce import layers
from lookonce.layers import LEAKY_SLOPE, Shape
from lookonce.model import Model, folded

OPSET = 21


class Graph:
    """Values are known by name. The number of images is left open."""

    def __init__(self, model: Model) -> None:
        self.model, self.spec = model, model.spec
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[onnx.TensorProto] = []

    def node(self, operator: str, *inputs: Any, **attributes: Any) -> str:
        """Add a node. An input that is not a name becomes a constant."""
        names = [value if isinstance(value, str) else self._constant(value) for value in inputs]
        output = f"{operator}_{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, names, [output], output, **attributes))
        return output

    def name(self, value: str, name: str) -> None:
        self.nodes.append(helper.make_node("Identity", [value], [name], f"name_{len(self.nodes)}"))

    def _constant(self, value: Any) -> str:
        array = np.asarray(value)
        if array.itemsize > 1:
            array = array.astype(np.float32 if array.dtype.kind == "f" else np.int64, copy=False)
        self.constants.append(numpy_helper.from_array(array, f"constant_{len(self.constants)}"))
        return self.constants[-1].name

    def build(self, inputs: dict[str, Any], outputs: dict[str, Any]) -> onnx.ModelProto:
        """`inputs` and `outputs` give each name's element type and shape."""
        ends = [
            [helper.make_tensor_value_info(n, *kind) for n, kind in d.items()]
            for d in (inputs, outputs)
        ]
        graph = helper.make_graph(self.nodes, "lookonce", ends[0], ends[1])
        model = helper.make_model_gen_version(graph, opset_imports=[helper.make_opsetid("", OPSET)])
        while self.constants:  # One at a time, so that the weights are never held twice.
            model.graph.initializer.append(self.constants.pop())
        return model

    def network(self, images: str) -> dict[int, str]:
        """Add every layer, and return each one's output. A head's is what it is given."""
        values = {-1: self.finish(-1, images)}
        for index, layer in enumerate(self.spec.layers):
            output = self.layer(index, [values[source] for source in layer.inputs(index)])
            values[index] = self.finish(
                index, self.activate(output, getattr(layer, "activation", "linear"))
            )
        return values

    def finish(self, index: int, output: str) -> str:
        """A hook for each layer's output; -1 is the image."""
        return output

    def activate(self, x: str, activation: str) -> str:
        match activation:
            case "logistic":
                return self.node("Sigmoid", x)
            case "relu":
                return self.node("Relu", x)
            case "relu6":
                return self.node("Clip", x, 0.0, 6.0)
            case "leaky":
                return self.node("LeakyRelu", x, alpha=LEAKY_SLOPE)
            case "mish":
                return self.node("Mish", x)
            case "swish":
                return self.node("Mul", x, self.node("Sigmoid", x))
        return x

    def convolve(self, x: str, weight: np.ndarray, bias: np.ndarray, **attributes: Any) -> str:
        return self.node(
            "Conv", x, self.kernels(weight), bias, kernel_shape=weight.shape[2:], **attributes
        )

    def kernels(self, weight: np.ndarray) -> np.ndarray | str:
        """A hook for each convolution's weights."""
        return weight

    def layer(self, index: int, inputs: list[str]) -> str:
        x, source, shape = inputs[0], self.spec.shape(index - 1), self.spec.shape(index)
        match layer := self.spec.layers[index]:
            case layers.Conv():
                steps = {"strides": [layer.stride] * 2, "dilations": [layer.dilation] * 2}
                weight, bias = folded(self.model.tensors(index))
                return self.convolve(
                    x, weight, bias, pads=[layer.padding] * 4, group=layer.groups, **steps
                )
            case layers.Local():
                return self._local(layer, x, source, shape, *folded(self.model.tensors(index)))
            case layers.Connected():
                flat = self.node("Reshape", x, [-1, source.values])
                product = self.node("Gemm", flat, *folded(self.model.tensors(index)), transB=1)
                return self.node("Reshape", product, [-1, *shape])
            case layers.MaxPool():
                window = {"kernel_shape": [layer.size] * 2, "strides": [layer.stride] * 2}
                return self.node("MaxPool", x, pads=np.repeat(layer.pads, 2).tolist(), **window)
            case layers.AvgPool():
                return self.node("GlobalAveragePool", x)
            case layers.Upsample():
                how = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
                x = self.node(
                    "Resize", x, "", [1.0, 1, layer.stride, layer.stride], mode="nearest", **how
                )
                return x if layer.scale == 1 else self.node("Mul", x, float(layer.scale))
            case layers.Route():
                for number, origin in enumerate(layer.sources if layer.groups > 1 else ()):
                    block = self.spec.shape(origin).channels // layer.groups
                    inputs[number] = self._channels(inputs[number], layer.group_id * block, block)
                return inputs[0] if len(inputs) == 1 else self.node("Concat", *inputs, axis=1)
            case layers.Shortcut():
                for other, origin in zip(inputs[1:], layer.sources, strict=True):
                    if (missing := shape.channels - self.spec.shape(origin).channels) > 0:
                        other = self.node("Pad", other, [0, 0, 0, 0, 0, missing, 0, 0])
                    x = self.node(
                        "Add", x, self._channels(other, 0, shape.channels) if missing < 0 else other
                    )
            case layers.Reorg(stride=step) if layer.space_to_depth:
                return self.node("SpaceToDepth", x, blocksize=step)
            case layers.Reorg(stride=step):
                (groups, *_), order = layer.permutation(source)
                sides = self.node("Mul", self.node("Shape", x), [1, step * step, 1, 1])
                x = self.node("Reshape", x, [0, groups, 0, step, -1, step])  # 0 keeps a side.
                x = self.node("Transpose", x, perm=[0, *(axis + 1 for axis in order)])
                return self.node("Reshape", x, self.node("Div", sides, [1, 1, step, step]))
            case layers.Crop():
                rows, columns = layer.window(source)
                x = self.node(
                    "Slice", x, [rows.start, columns.start], [rows.stop, columns.stop], [2, 3]
                )
                return self.node("Sub", self.node("Mul", x, 2.0), 1.0) if layer.adjust else x
            case layers.Softmax():
                flat = self.node("Softmax", self.node("Reshape", x, [-1, shape.values]), axis=1)
                return self.node("Reshape", flat, [-1, *shape])
        return x

    def _channels(self, x: str, first: int, count: int) -> str:
        return self.node("Slice", x, [first], [first + count], [1])

    def _local(
        self,
        layer: layers.Local,
        x: str,
        source: Shape,
        shape: Shape,
        weight: np.ndarray,
        bias: np.ndarray,
    ) -> str:
        """Gather each position's patch, and multiply it by that position's own kernels."""
        pad, positions = layer.padding, shape.height * shape.width
        sides = source.height + 2 * pad, source.width + 2 * pad
        cells = np.arange(sides[0] * sides[1]).reshape(sides)
        patches = np.lib.stride_tricks.sliding_window_view(cells, (layer.size, layer.size))
        patches = patches[:: layer.stride, :: layer.stride].reshape(positions, -1)

        x = self.node("Pad", x, [0, 0, pad, pad] * 2)
        x = self.node(
            "Gather", self.node("Reshape", x, [-1, source.channels, cells.size]), patches, axis=2
        )
        x = self.node("Transpose", x, perm=[2, 0, 1, 3])
        x = self.node("Reshape", x, [positions, -1, weight[0, 0].size])
        x = self.node("MatMul", x, weight.reshape(positions, layer.filters, -1).transpose(0, 2, 1))
        x = self.node("Reshape", self.node("Transpose", x, perm=[1, 2, 0]), [-1, *shape])
        return self.node("Add", x, bias)
