"""Writing a model in another format."""

from dataclasses import replace
from pathlib import Path

from lookonce import modelfile
from lookonce.darknet.cfg_writer import format_cfg
from lookonce.darknet.names import format_names
from lookonce.darknet.weights import write_weights
from lookonce.detector import Detector
from lookonce.errors import ModelError, SettingError
from lookonce.files import PathLike, replacing
from lookonce.loading import load_model
from lookonce.model import Model
from lookonce.selection import Selection

SUFFIXES = (".onnx", ".weights", ".safetensors")


def export(
    model: Detector | Model | PathLike,
    file: PathLike,
    *,
    nms: bool = False,
    conf: float = Selection.conf,
    iou: float = Selection.iou,
    max_detections: int = Selection.max_detections,
    half: bool = False,
    overwrite: bool = False,
) -> list[Path]:
    """Write the format that the suffix names, and return the files.

    `nms` puts the threshold and suppression into an ONNX graph. `half` stores the kernels of a
    .safetensors file as float16.
    """
    file = Path(file).expanduser()
    suffix = file.suffix.lower()
    if suffix not in SUFFIXES:
        raise SettingError(f"{file}: the suffix picks the format; use {', '.join(SUFFIXES)}")
    if (nms and suffix != ".onnx") or (half and suffix != ".safetensors"):
        raise SettingError("nms is for .onnx files, and fp16 for .safetensors files")
    loaded = model.model if isinstance(model, Detector) else load_model(model)
    files = [file, *(file.with_suffix(s) for s in (".cfg", ".names") if suffix == ".weights")]
    for path in files:
        if path.exists() and not overwrite:
            raise ModelError(f"{path} exists; name another file, or replace it with --overwrite")

    if suffix == ".safetensors":
        modelfile.save_model(loaded, file, half)
    elif suffix == ".weights":
        _write_darknet(loaded, *files)
    else:
        from lookonce.exporting.onnx import to_onnx

        selection = Selection(conf, iou, None, max_detections) if nms else None
        with replacing(file) as scratch:
            scratch.write_bytes(to_onnx(loaded, selection).SerializeToString())
    return files


def _write_darknet(model: Model, weights: Path, cfg: Path, names: Path) -> None:
    spec = replace(model.spec, letterbox=model.fit != "stretch")
    with replacing(weights) as first, replacing(cfg) as second, replacing(names) as third:
        write_weights(model, first)
        second.write_text(format_cfg(spec), "utf-8", newline="\n")
        third.write_text(format_names(model.names), "utf-8", newline="\n")
