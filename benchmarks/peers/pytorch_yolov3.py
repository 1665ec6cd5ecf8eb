"""PyTorch-YOLOv3's own training command, then its checkpoints as Darknet weights."""

import sys
from contextlib import suppress
from pathlib import Path

import torch

# Beside a CPU-only PyTorch, torchvision's compiled operators do not load and its import fails.
# Only evaluation calls them, and that is switched off, so declaring them is enough.
if torch.__version__.endswith("+cpu"):
    with suppress(RuntimeError):
        for name in ("nms", "qnms"):
            torch.library.define(f"torchvision::{name}", "(Tensor a, Tensor b, float c) -> Tensor")

from pytorchyolo import models, train

train.print_environment_info = lambda: None  # It runs git and poetry.
train.run()
for checkpoint in Path("checkpoints").glob("*.pth"):
    model = models.load_model(sys.argv[sys.argv.index("--model") + 1], str(checkpoint))
    model.save_darknet_weights(str(checkpoint.with_suffix(".weights")))
