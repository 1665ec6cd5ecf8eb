"""Faster forms of two PyTorch operations, with the same results."""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F
from torch.nn import grad


class InPlaceRelu6(torch.autograd.Function):
    """PyTorch's own copies its input for the backward pass, although the output would do."""

    @staticmethod
    def forward(ctx: Any, x: Tensor) -> Tensor:
        ctx.mark_dirty(x.clamp_(0, 6))
        ctx.save_for_backward(x)
        return x

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> Tensor:
        return torch.ops.aten.hardtanh_backward(gradient, *ctx.saved_tensors, 0, 6)


class StridedDepthwise(torch.autograd.Function):
    """On a CPU, the input gradient of a strided depthwise convolution has no fast kernel.
    That of an unstrided one has, and gives the same if the gradient is spread out with zeros."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, stride: int) -> Tensor:
        ctx.save_for_backward(x, weight)
        ctx.stride = stride
        return F.conv2d(x, weight, None, stride, weight.shape[-1] // 2, groups=len(weight))

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor, None]:
        (x, weight), stride = ctx.saved_tensors, ctx.stride
        padding, groups = weight.shape[-1] // 2, len(weight)
        spread = torch.zeros_like(x)
        spread[..., ::stride, ::stride] = gradient
        to_input = F.conv2d(spread, weight.flip(2, 3), None, 1, padding, groups=groups)
        to_weight = grad.conv2d_weight(x, weight.shape, gradient, stride, padding, groups=groups)
        return to_input, to_weight, None
