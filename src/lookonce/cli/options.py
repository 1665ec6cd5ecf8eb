"""The options that several commands share."""

import re
from pathlib import Path
from typing import Annotated, Literal

from typer import Option

from lookonce.errors import SettingError

ModelOption = Annotated[
    str | None,
    Option(
        "--model",
        "-m",
        metavar="MODEL",
        help="A .weights or .safetensors file, or a published name. Default: the built-in model.",
    ),
]
CfgOption = Annotated[
    Path | None, Option("--cfg", help="The cfg of a .weights file. Default: the one beside it.")
]
NamesOption = Annotated[
    Path | None, Option("--names", help="Class names, one a line. Default: the model's own.")
]
SizeOption = Annotated[
    str | None,
    Option("--size", metavar="N|WxH", help="The network's input size. Default: the model's own."),
]
FitOption = Annotated[
    Literal["stretch", "letterbox", "rect"] | None,
    Option("--fit", help="How an image fills the input. Default: the model's own."),
]
PrecisionOption = Annotated[
    Literal["auto", "fp32", "bf16", "fp16", "int8"],
    Option("--precision", help="The number type to compute in."),
]
DeviceOption = Annotated[
    str, Option("--device", metavar="DEVICE", help="auto, cpu, cuda, cuda:N or mps.")
]
JsonOption = Annotated[bool, Option("--json", help="Print JSON alone on standard output.")]


def parse_size(text: str | None) -> tuple[int, int] | None:
    """The width and height in "416" or "640x384"."""
    if text is None:
        return None
    match = re.fullmatch(r"(\d{1,9})(?:\s*[x,\N{MULTIPLICATION SIGN}]\s*(\d{1,9}))?", text.lower())
    if not match:
        raise SettingError(f"--size {text}: give one side, as in 416, or both, as in 640x384")
    return int(match[1]), int(match[2] or match[1])
