"""The options that several commands share."""

import re
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from lookonce.errors import SettingError

Model = Annotated[
    str | None,
    Option(
        "--model",
        "-m",
        metavar="MODEL",
        help="A .weights or .safetensors file, or a published name. Default: the built-in model.",
    ),
]
Cfg = Annotated[
    Path | None, Option("--cfg", help="The cfg of a .weights file. Default: the one beside it.")
]
Names = Annotated[
    Path | None, Option("--names", help="Class names, one a line. Default: the model's own.")
]
Size = Annotated[
    str | None,
    Option("--size", metavar="N|WxH", help="The network's input size. Default: the model's own."),
]
Fit = Annotated[
    Literal["stretch", "letterbox", "rect"] | None,
    Option("--fit", help="How an image fills the input. Default: the model's own."),
]
Precision = Annotated[
    Literal["auto", "fp32", "bf16", "fp16", "int8"],
    Option("--precision", help="The number type to compute in."),
]
Device = Annotated[
    str, Option("--device", metavar="DEVICE", help="auto, cpu, cuda, cuda:N or mps.")
]
Json = Annotated[bool, Option("--json", help="Print JSON alone on standard output.")]
Data = Annotated[
    Path,
    Argument(metavar="DATA", help="A folder, data.yaml, Darknet .data file, list or COCO .json."),
]
Format = Annotated[
    Literal["voc", "coco", "yolo"] | None,
    Option("--format", help="Which labels to read, where a folder holds several kinds."),
]
Split = Annotated[str | None, Option("--split", help="A split such as train, val or test.")]
Pictures = Annotated[Path | None, Option("--out", "-o", help="Save pictures in this folder.")]
Conf = Annotated[float, Option("--conf", help="Keep scores above this.")]
Iou = Annotated[
    float, Option("--iou", help="A box removes weaker ones of its class that overlap it more.")
]
MaxDetections = Annotated[int, Option("--max-detections", help="The most boxes an image.")]
Tile = Annotated[
    int | None,
    Option("--tile", metavar="PIXELS", help="Also look at overlapping squares, for small objects."),
]
Recipe = Annotated[
    Literal["tuned", "textbook", "darknet"] | None,
    Option("--recipe", help="How truths are assigned, scored and learnt."),
]
Settings = Annotated[
    list[str] | None, Option("--set", metavar="KEY=VALUE", help="Override a recipe's setting.")
]
RunFolder = Annotated[Path, Option("--out", "-o", help="The run's folder.")]
Epochs = Annotated[int | None, Option("--epochs", help="Default: by the dataset's size.")]
Minutes = Annotated[float | None, Option("--minutes", help="Fit the whole run in this time.")]
Seed = Annotated[int | None, Option("--seed", help="Default: 0.")]
Resume = Annotated[bool, Option("--resume", help="Go on from the folder's checkpoint.")]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace what is there.")]


def parse_settings(pairs: list[str] | None) -> dict[str, str]:
    settings = {}
    for pair in pairs or ():
        key, equals, value = pair.partition("=")
        if not equals:
            raise SettingError(f"--set {pair}: expected KEY=VALUE, as in flip=false")
        settings[key.strip().replace("-", "_")] = value
    return settings


def parse_size(text: str | None) -> tuple[int, int] | None:
    """The width and height in "416" or "640x384"."""
    if text is None:
        return None
    match = re.fullmatch(r"(\d{1,9})(?:\s*[x,\N{MULTIPLICATION SIGN}]\s*(\d{1,9}))?", text.lower())
    if not match:
        raise SettingError(f"--size {text}: give one side, as in 416, or both, as in 640x384")
    return int(match[1]), int(match[2] or match[1])
