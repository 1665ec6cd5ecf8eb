"""The GPU engine. It also runs on a CPU, for validation during training and for tests."""

import os
import threading
from collections import Counter
from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor

from lookonce.engines import Candidates, check_device, isa
from lookonce.engines.network import Network
from lookonce.errors import SettingError
from lookonce.model import Model

TYPES = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}

_MOST_GRAPHS = 32
_BATCH_PIXELS = 16 * 416 * 416


def pick_device(name: str) -> torch.device:
    check_device(name)
    if name == "auto":
        has_mps = torch.backends.mps.is_available()
        name = "cuda" if torch.cuda.is_available() else "mps" if has_mps else "cpu"
    device = torch.device(name)
    present = {
        "cpu": 1,
        "cuda": torch.cuda.device_count(),
        "mps": torch.backends.mps.is_available(),
    }
    if (device.index or 0) >= present[device.type]:
        raise SettingError(f"device {name} is not available to this build of PyTorch")
    return device


def has_bf16(device: torch.device) -> bool:
    """Whether the hardware multiplies bfloat16 itself; emulated, it is slower than float32."""
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device) >= (8, 0)
    return (
        device.type == "cpu"
        and isa.allows("BF16", "FP16")
        and torch.cpu._is_avx512_bf16_supported()
    )


def to_input(pixels: Tensor, dtype: torch.dtype) -> Tensor:
    """(n, height, width, channels) bytes as a network's input, channels-last with no copy."""
    return pixels.permute(0, 3, 1, 2).to(dtype).div_(255)


class TorchEngine:
    def __init__(self, model: Model, precision: str = "auto", device: str = "auto") -> None:
        self._device = pick_device(device)
        on_cpu = self._device.type == "cpu"
        if precision == "auto":
            precision = ("bf16" if has_bf16(self._device) else "fp32") if on_cpu else "fp16"
        if precision not in TYPES:
            raise SettingError(f"precision {precision} runs on device cpu only")
        self.device, self.precision, self._type = str(self._device), precision, TYPES[precision]
        self.batch = (
            4 if on_cpu else max(1, _BATCH_PIXELS // (model.spec.width * model.spec.height))
        )
        self.workers = 1 if on_cpu else min(os.cpu_count() or 1, 8)
        network = Network(model.without_norm()).eval().requires_grad_(False)
        self._network = network.to(self._device, self._type).channels_last()
        self._lock = threading.Lock()
        self._uses: Counter[tuple[int, ...]] = Counter()
        self._graphs: dict[tuple[int, ...], Callable[[Tensor], list[Tensor]]] = {}
        self._pool = torch.cuda.graph_pool_handle() if self._device.type == "cuda" else None

    def run(
        self, images: Sequence[np.ndarray], cutoffs: Sequence[float], busy: bool
    ) -> list[list[Candidates]]:
        pixels = torch.from_numpy(np.stack(images))
        with self._lock, torch.inference_mode():
            heads = self._forward(pixels) if self._pool is None else self._replay(pixels)
            # Only the rows that pass leave the device.
            passed = [(rows[..., 4] >= c).nonzero() for rows, c in zip(heads, cutoffs, strict=True)]
            found = [
                (rows[at[:, 0], at[:, 1]].cpu().numpy(), at.cpu().numpy())
                for rows, at in zip(heads, passed, strict=True)
            ]
        return [
            [Candidates(rows[at[:, 0] == image], at[at[:, 0] == image, 1]) for rows, at in found]
            for image in range(len(images))
        ]

    def _forward(self, pixels: Tensor) -> list[Tensor]:
        # cuDNN would otherwise round float32 products to 10 bits.
        with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
            return self._network(to_input(pixels.to(self._device), self._type))

    def _replay(self, pixels: Tensor) -> list[Tensor]:
        """A shape that keeps coming is recorded as a CUDA graph, which launches in one call."""
        count = len(pixels)
        shape = (1 << (count - 1).bit_length(), *pixels.shape[1:])  # Few batch sizes, few graphs.
        self._uses[shape] += 1
        if shape not in self._graphs:
            if self._uses[shape] < 3 or len(self._graphs) >= _MOST_GRAPHS:
                return self._forward(pixels)
            self._graphs[shape] = self._record(shape)
        return [rows[:count] for rows in self._graphs[shape](pixels)]

    def _record(self, shape: tuple[int, ...]) -> Callable[[Tensor], list[Tensor]]:
        with torch.cuda.device(self._device):
            inputs = torch.zeros(shape, dtype=torch.uint8, device=self._device)
            self._forward(inputs)  # cuDNN must choose its kernels before the recording.
            torch.cuda.synchronize()
            graph, stream = torch.cuda.CUDAGraph(), torch.cuda.Stream()
            with torch.cuda.graph(graph, self._pool, stream, capture_error_mode="thread_local"):
                outputs = self._forward(inputs)

        def replay(pixels: Tensor) -> list[Tensor]:
            inputs[: len(pixels)].copy_(pixels)
            graph.replay()
            return outputs

        return replay
