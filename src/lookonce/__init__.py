"""YOLOv1, v2 and v3 object detection: run, train, score, export and explain."""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

from lookonce.errors import DatasetError, Error, ImageError, ModelError, SettingError, TrainingError

# These libraries report usage unless told otherwise before their import.
os.environ["OPENVINO_TELEMETRY_OPTOUT"] = "1"
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"

if TYPE_CHECKING:
    from lookonce.data import Dataset, read_dataset
    from lookonce.detections import Detections
    from lookonce.detector import Detector, Result, load
    from lookonce.evaluation import evaluate
    from lookonce.explaining import explain
    from lookonce.exporting import export
    from lookonce.quantizing import quantize
    from lookonce.training import pretrain, train

# Imported on first use, so that `import lookonce` loads no engine.
_HOMES = {
    "Dataset": "data",
    "Detections": "detections",
    "Detector": "detector",
    "Result": "detector",
    "evaluate": "evaluation",
    "explain": "explaining",
    "export": "exporting",
    "load": "detector",
    "pretrain": "training",
    "quantize": "quantizing",
    "read_dataset": "data",
    "train": "training",
}

__all__ = [
    "Dataset",
    "DatasetError",
    "Detections",
    "Detector",
    "Error",
    "ImageError",
    "ModelError",
    "Result",
    "SettingError",
    "TrainingError",
    "evaluate",
    "explain",
    "export",
    "load",
    "pretrain",
    "quantize",
    "read_dataset",
    "train",
]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'lookonce' has no attribute {name!r}")
    return getattr(import_module(f"lookonce.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
