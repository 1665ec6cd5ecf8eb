"""The device, number type and fellow processes that a run has."""

import ctypes
import os
import platform
from contextlib import AbstractContextManager
from datetime import timedelta

import numpy as np
import torch
from torch import distributed

from lookonce.engines.pytorch import TYPES, has_bf16, pick_device
from lookonce.errors import SettingError
from lookonce.spec import Spec

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3
_CPU_ACTIVATION_BYTES = 4 << 30


class Machine:
    """Under `torchrun`, it joins the other processes."""

    def __init__(self, device: str = "auto", precision: str = "auto") -> None:
        self.device = pick_device(device)
        self.rank, self.processes = int(os.getenv("RANK", 0)), int(os.getenv("WORLD_SIZE", 1))
        on_cuda = self.device.type == "cuda"
        if self.processes > 1 and on_cuda:
            self.device = pick_device(f"cuda:{os.getenv('LOCAL_RANK', 0)}")
            torch.cuda.set_device(self.device)
        self._owns_group = self.processes > 1 and not distributed.is_initialized()
        if self._owns_group:  # The others wait while the first validates.
            distributed.init_process_group(
                "nccl" if on_cuda else "gloo", timeout=timedelta(hours=1)
            )
        if precision == "auto":
            precision = "bf16" if has_bf16(self.device) else "fp16" if on_cuda else "fp32"
        if precision not in TYPES:
            raise SettingError(
                f"training takes precision auto, fp32, bf16 or fp16, not {precision}"
            )
        self.precision, self.type = precision, TYPES[precision]
        if self.device.type == "cpu":
            _keep_freed_memory()

    def __enter__(self) -> "Machine":
        return self

    def __exit__(self, *fault: object) -> None:
        if self._owns_group:
            distributed.destroy_process_group()

    @property
    def leads(self) -> bool:
        """Only the first process prints and writes."""
        return self.rank == 0

    def autocast(self) -> AbstractContextManager[None]:
        return torch.autocast(self.device.type, self.type, enabled=self.precision != "fp32")

    def mean(self, values: np.ndarray) -> np.ndarray:
        """The mean over the processes, each of which must ask."""
        if self.processes == 1:
            return values
        total = torch.tensor(values, device=self.device)
        distributed.all_reduce(total)
        return total.cpu().numpy() / self.processes

    def batch_size(self, spec: Spec, scale: float, images: int, pretrained: bool) -> int:
        """A CPU gains no speed past 8 images, and a brief tuning gains more from frequent steps."""
        wanted, memory = 4 if pretrained and images < 2000 else 8, _CPU_ACTIVATION_BYTES
        if self.device.type == "cuda":
            wanted = 16 if images < 4000 * self.processes else 32
            memory = torch.cuda.mem_get_info(self.device)[0] // 2
        # A layer keeps about three copies of its output for the backward pass.
        values = 3 * scale * sum(spec.shape(index).values for index in range(len(spec.layers)))
        return max(2, min(wanted, int(memory / (values * self.type.itemsize))))


def _keep_freed_memory() -> None:
    """glibc returns large blocks to the system at once, so every step would fault them in anew."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_THRESHOLD, 1 << 30)
        libc.mallopt(_M_TRIM_THRESHOLD, 1 << 30)
