from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from lookonce.cli import options as o
from lookonce.cli.console import show


def command(
    model: Annotated[str, Argument(help="A model file, a published name, or builtin.")],
    file: Annotated[Path, Argument(help="Ends in .onnx, .weights or .safetensors.")],
    nms: Annotated[bool, Option("--nms", help="ONNX: add the threshold and suppression.")] = False,
    conf: o.Conf = 0.25,
    iou: o.Iou = 0.45,
    max_detections: o.MaxDetections = 300,
    precision: Annotated[
        Literal["auto", "fp32", "fp16"], Option(help="fp16 halves a .safetensors file.")
    ] = "auto",
    overwrite: o.Overwrite = False,
    cfg: o.Cfg = None,
    names: o.Names = None,
    size: o.Size = None,
    fit: o.Fit = None,
) -> None:
    """Write a model as ONNX, as Darknet files, or as one .safetensors file."""
    from lookonce.exporting import export
    from lookonce.loading import load_model

    loaded = load_model(model, cfg=cfg, names=names, size=o.parse_size(size), fit=fit)
    for path in export(
        loaded,
        file,
        nms=nms,
        conf=conf,
        iou=iou,
        max_detections=max_detections,
        half=precision == "fp16",
        overwrite=overwrite,
    ):
        show(f"Saved {path}")
