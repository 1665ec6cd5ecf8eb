"""A spec as a PyTorch module."""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from lookonce import layers
from lookonce.engines.kernels import InPlaceRelu6, StridedDepthwise
from lookonce.layers import BATCH_NORM_EPSILON, LEAKY_SLOPE, Layer, Shape
from lookonce.model import Arrays, Model, folded
from lookonce.spec import Spec
from lookonce.versions import version_of

_ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "linear": lambda x: x,
    "logistic": lambda x: x.float().sigmoid(),  # Half precision would round it to 0 or 1.
    "relu": F.relu_,
    "relu6": InPlaceRelu6.apply,
    "leaky": partial(F.leaky_relu_, negative_slope=LEAKY_SLOPE),
    "mish": F.mish,
    "swish": F.silu,
}
_STATISTICS = ("mean", "variance")
_NORM_MOMENTUM = 0.05


class Weighted(nn.Module):
    """A convolutional, local or connected layer, short of its activation.

    In `eval` mode its batch norm is folded into the weights, which is faster and still learns.
    """

    def __init__(self, layer: Layer, tensors: Arrays) -> None:
        super().__init__()
        self.layer, self.names = layer, tuple(tensors)
        for name, array in tensors.items():
            if name in _STATISTICS:
                self.register_buffer(name, torch.tensor(array))
            else:
                self.register_parameter(name, nn.Parameter(torch.tensor(array)))

    def tensors(self) -> dict[str, Tensor]:
        """The parameters, shaped as the spec says."""
        return {name: getattr(self, name) for name in self.names}

    def forward(self, x: Tensor) -> Tensor:
        own = self.tensors()
        if not (self.training and "scale" in own):
            return self._product(x, *folded(own))
        x = self._product(x, own["weight"], None)
        statistics = own["mean"], own["variance"], own["scale"], own["bias"]
        return F.batch_norm(x, *statistics, True, _NORM_MOMENTUM, BATCH_NORM_EPSILON)

    def _product(self, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        match layer := self.layer:
            case layers.Conv() if x.requires_grad and x.is_cpu and _strided_depthwise(layer, x):
                x = StridedDepthwise.apply(x, weight.to(x.dtype), layer.stride)
                return x if bias is None else x + bias.to(x.dtype)[:, None, None]
            case layers.Conv():
                geometry = layer.stride, layer.padding, layer.dilation, layer.groups
                return F.conv2d(x, weight, bias, *geometry)
            case layers.Local() if bias is not None:
                patches = F.unfold(x, layer.size, padding=layer.padding, stride=layer.stride)
                products = torch.einsum("ncp,pfc->nfp", patches, weight.flatten(2))
                return products.reshape(-1, *bias.shape) + bias
        return F.linear(x.flatten(1), weight, bias)[..., None, None]


def _strided_depthwise(layer: layers.Conv, x: Tensor) -> bool:
    depthwise = layer.groups == layer.filters == x.shape[1]
    return depthwise and layer.stride > layer.dilation == 1 and layer.size == 2 * layer.padding + 1


class Network(nn.Module):
    """Images, (n, channels, height, width) from 0 to 1, to each head's float32 rows.

    A network with no head gives its last layer's output.
    """

    def __init__(self, model: Model) -> None:
        super().__init__()
        self.spec = model.spec
        self.weighted = nn.ModuleDict(
            {
                str(index): Weighted(layer, tensors)
                for index, layer in enumerate(model.spec.layers)
                if (tensors := model.tensors(index))
            }
        )
        spec = model.spec
        self._steps = [
            (layer, layer.inputs(index), _activation_after(spec, index))
            for index, layer in enumerate(spec.layers)
        ]
        self._last_reader = {
            index: max(readers, default=0) for index, readers in spec.readers.items()
        }
        self._outputs = spec.outputs

    def forward(self, images: Tensor) -> list[Tensor]:
        values = {-1: images}
        for index, (layer, sources, activation) in enumerate(self._steps):
            inputs = [values[source] for source in sources]
            if str(index) in self.weighted:
                output = self.weighted[str(index)](inputs[0])
            else:
                output = _run(layer, inputs, self.training)
            values[index] = _ACTIVATIONS[activation](output)
            for source in sources:
                if self._last_reader[source] == index and source not in self._outputs:
                    values.pop(source, None)
        return [self._result(index, values[index].float()) for index in self._outputs]

    def _result(self, index: int, output: Tensor) -> Tensor:
        layer = self._steps[index][0]
        return (
            version_of(layer).to_rows(layer, output) if isinstance(layer, layers.Head) else output
        )

    def channels_last(self) -> "Network":
        """Lay the kernels out as the fastest convolutions want them."""
        for parameter in self.parameters():
            if parameter.ndim == 4:
                parameter.data = parameter.data.to(memory_format=torch.channels_last)
        return self

    def arrays(self) -> Arrays:
        return {
            f"{index}.{name}": tensor.detach().float().cpu().contiguous().numpy().copy()
            for index, module in self.weighted.items()
            for name, tensor in module.tensors().items()  # type: ignore[operator]
        }


def _activation_after(spec: Spec, index: int) -> str:
    if spec.pools_first(index):
        return "linear"
    return getattr(spec.layers[index - spec.pools_first(index - 1)], "activation", "linear")


def _run(layer: Layer, inputs: list[Tensor], training: bool) -> Tensor:
    x = inputs[0]
    match layer:
        case layers.MaxPool():
            return _max_pool(layer, x)
        case layers.AvgPool():
            return x.mean((2, 3), keepdim=True)
        case layers.Upsample():
            x = F.interpolate(x, scale_factor=layer.stride)
            return x if layer.scale == 1 else x * layer.scale
        case layers.Route():
            parts = [source.chunk(layer.groups, 1)[layer.group_id] for source in inputs]
            return parts[0] if len(parts) == 1 else torch.cat(parts, 1)
        case layers.Shortcut():
            for source in inputs[1:]:
                missing = x.shape[1] - source.shape[1]  # Padding by less than 0 cuts.
                x = x + (F.pad(source, (0, 0, 0, 0, 0, missing)) if missing else source)
        case layers.Reorg():
            shape = Shape(*x.shape[1:])
            view, order = layer.permutation(shape)
            x = x.reshape(-1, *view).permute(0, *(axis + 1 for axis in order))
            return x.reshape(-1, *layer.output(shape)).contiguous(memory_format=torch.channels_last)
        case layers.Dropout():
            return F.dropout(x, layer.probability, training)
        case layers.Crop():
            rows, columns = layer.window(Shape(*x.shape[1:]))
            return 2 * x[..., rows, columns] - 1 if layer.adjust else x[..., rows, columns]
        case layers.Softmax():
            return x.flatten(1).float().softmax(1).reshape(x.shape)
    return x


def _max_pool(layer: layers.MaxPool, x: Tensor) -> Tensor:
    before, after = layer.pads
    # PyTorch pads both ends alike. Where that gives the same windows, it saves a copy.
    alike = 2 * before <= layer.size and all(
        (n + 2 * before - layer.size) // layer.stride
        == (n + layer.padding - layer.size) // layer.stride
        for n in x.shape[2:]
    )
    if alike:
        return F.max_pool2d(x, layer.size, layer.stride, before)
    return F.max_pool2d(F.pad(x, (before, after) * 2, value=-torch.inf), layer.size, layer.stride)
