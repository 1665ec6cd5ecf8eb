"""Our own model file: safetensors, with the cfg, names and fit in its metadata."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import get_args

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from lookonce.darknet.cfg import parse_cfg
from lookonce.darknet.cfg_writer import format_cfg
from lookonce.errors import ModelError
from lookonce.files import PathLike, replacing
from lookonce.model import Arrays, Fit, Model
from lookonce.spec import Spec

FORMAT = 1


def describe(model: Model) -> dict[str, str]:
    """All of a model but its parameters."""
    metadata = {
        "lookonce": str(FORMAT),
        "cfg": format_cfg(model.spec),
        "names": json.dumps(model.names),
        "fit": model.fit,
        "seen": str(model.seen),
    }
    return metadata | ({"ranges": json.dumps(model.ranges)} if model.ranges else {})


def save_model(model: Model, path: PathLike, half: bool = False) -> None:
    """Write `model` in one step. `half` stores the kernels as float16, at half the size."""
    tensors = {
        key: np.ascontiguousarray(array, np.float16 if half and _halves(key, array) else np.float32)
        for key, array in model.arrays.items()
    }
    try:
        with replacing(Path(path)) as scratch:
            scratch.write_bytes(save(tensors, describe(model)))
    except OSError as error:
        raise ModelError(f"{path}: cannot be written: {error.strerror}") from None


def _halves(key: str, array: np.ndarray) -> bool:
    return key.endswith(".weight") and np.abs(array).max() <= np.finfo(np.float16).max


def load_model(path: PathLike) -> Model:
    try:
        Path(path).open("rb").close()  # safetensors does not say why a file cannot be opened.
        with safe_open(path, framework="numpy") as file:
            metadata = file.metadata() or {}
            _check_format(metadata)
            arrays = {key: file.get_tensor(key) for key in file.keys()}  # noqa: SIM118
        return from_description(metadata, lambda spec: _checked(arrays))
    except OSError as error:
        raise ModelError(f"{path}: {error.strerror or error}") from None
    except SafetensorError as error:
        raise ModelError(f"{path}: damaged, cut short or not safetensors ({error})") from None
    except ModelError as error:
        raise ModelError(f"{path}: {error}") from None
    except (KeyError, ValueError, TypeError, AttributeError) as error:
        raise ModelError(f"{path}: its metadata is damaged ({error!r})") from None


def _check_format(metadata: dict[str, str]) -> None:
    if "lookonce" not in metadata:
        raise ModelError("a safetensors file, but not a lookonce model")
    if "checkpoint" in metadata:
        raise ModelError("a checkpoint, which is for train --resume; use model.safetensors")
    if (number := int(metadata["lookonce"])) > FORMAT:
        raise ModelError(f"format {number} is newer than this lookonce reads; upgrade lookonce")


def _checked(stored: Arrays) -> Arrays:
    arrays = {key: array.astype(np.float32, copy=False) for key, array in stored.items()}
    for key, array in arrays.items():
        if not np.isfinite(array).all():
            raise ModelError(f"{key} holds values that are not finite")
    return arrays


def from_description(metadata: dict[str, str], arrays_for: Callable[[Spec], Arrays]) -> Model:
    names, fit = json.loads(metadata["names"]), metadata["fit"]
    if not isinstance(names, list) or not all(isinstance(name, str) for name in names):
        raise ModelError("its names are not a list of strings")
    known_fit = next((known for known in get_args(Fit) if known == fit), None)
    if known_fit is None:
        raise ModelError(f"its fit {fit!r} is unknown")
    ranges = {
        int(index): (float(low), float(high))
        for index, (low, high) in json.loads(metadata.get("ranges", "{}")).items()
    }
    spec = parse_cfg(metadata["cfg"], source="its cfg")
    return Model(spec, arrays_for(spec), tuple(names), known_fit, int(metadata["seen"]), ranges)
