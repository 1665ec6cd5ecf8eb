"""What runs a network: OpenVINO on a CPU, PyTorch on a GPU."""

import re
import sys
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple, Protocol

import numpy as np

from lookonce.errors import SettingError
from lookonce.model import Model

PRECISIONS = ("auto", "fp32", "bf16", "fp16", "int8")


class Candidates(NamedTuple):
    """The rows of one head, for one image, whose objectness passed the threshold."""

    rows: np.ndarray
    places: np.ndarray  # Their indexes among all the head's rows.


class Engine(Protocol):
    device: str
    precision: str
    batch: int  # Images that `run` likes to be given together.
    workers: int  # Calls that keep it busy, with the decoding of images around them.

    def run(
        self, images: Sequence[np.ndarray], cutoffs: Sequence[float], busy: bool
    ) -> list[list[Candidates]]:
        """For each image and each head, the rows whose t_o is not under that head's cutoff.

        The images are (height, width, channels) uint8, of one size. `busy` says that other calls
        run beside this one. Any thread may call it.
        """


def open_engine(model: Model, precision: str, device: str) -> Engine:
    if precision not in PRECISIONS:
        raise SettingError(f"precision must be one of {', '.join(PRECISIONS)}, not {precision!r}")
    check_device(device)
    if device == "auto" and precision != "int8" and _may_have_gpu():
        from lookonce.engines.pytorch import pick_device

        device = str(pick_device(device))
    if device in ("auto", "cpu"):
        from lookonce.engines.openvino import OpenVinoEngine

        return OpenVinoEngine(model, precision)
    require_torch(f"device {device}")
    from lookonce.engines.pytorch import TorchEngine

    return TorchEngine(model, precision, device)


def check_device(device: str) -> None:
    if not re.fullmatch(r"auto|cpu|mps|cuda(:[0-9]{1,2})?", str(device)):
        raise SettingError(f"device must be auto, cpu, cuda, cuda:N or mps, not {device!r}")


def require_torch(purpose: str) -> None:
    if find_spec("torch") is None:
        raise SettingError(f"{purpose} needs PyTorch: pip install 'lookonce[train]'")


def _may_have_gpu() -> bool:
    """Importing PyTorch takes seconds, so first look for its GPU build and for a driver."""
    torch = find_spec("torch")
    if torch is None or torch.origin is None:
        return False
    if sys.platform == "darwin":
        import platform

        return platform.machine() == "arm64"
    libraries = Path(torch.origin).with_name("lib")
    built = any(libraries.glob("*torch_cuda*")) or any(libraries.glob("*torch_hip*"))
    drivers = ("/dev/nvidiactl", "/dev/dxg", "/dev/kfd", "C:/Windows/System32/nvcuda.dll")
    return built and any(Path(driver).exists() for driver in drivers)
