"""ImageNet classifiers from timm, as plain layers, with their weights."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from lookonce.architectures.builder import Builder
from lookonce.errors import ModelError, SettingError
from lookonce.layers import Activation, MaxPool
from lookonce.model import Model, numbered

_IMAGENET_MEAN = np.array([0.485, 0.456, 0.406], np.float32)
_IMAGENET_DEVIATION = np.array([0.229, 0.224, 0.225], np.float32)
_NORM_NAMES = {"bias": "bias", "scale": "weight", "mean": "running_mean", "variance": "running_var"}


class _Body(Builder):
    """Remembers what timm calls each convolution and its batch norm."""

    def __init__(self) -> None:
        super().__init__()
        self.keys: dict[int, tuple[str, str]] = {}

    def named(
        self, conv: str, norm: str, activation: Activation, *shape: int, groups: int = 1
    ) -> int:
        index = self.conv(*shape, groups=groups, activation=activation)
        self.keys[index] = conv, norm
        return index


def _resnet18(net: _Body) -> None:
    net.named("conv1", "bn1", "relu", 64, 7, 2)
    net.add(MaxPool(3, 2, padding=2))
    for stage, filters in enumerate((64, 128, 256, 512), 1):
        for block in range(2):
            key, source, shrinks = f"layer{stage}.{block}", net.last, stage > 1 and block == 0
            net.named(f"{key}.conv1", f"{key}.bn1", "relu", filters, 3, 2 if shrinks else 1)
            branch = net.named(f"{key}.conv2", f"{key}.bn2", "linear", filters, 3)
            if shrinks:
                net.route(source)
                net.named(f"{key}.downsample.0", f"{key}.downsample.1", "linear", filters, 1, 2)
            net.shortcut(branch if shrinks else source, "relu")


def _mobilenetv2(net: _Body) -> None:
    net.named("conv_stem", "bn1", "relu6", 32, 3, 2)
    net.named("blocks.0.0.conv_dw", "blocks.0.0.bn1", "relu6", 32, 3, groups=32)
    net.named("blocks.0.0.conv_pw", "blocks.0.0.bn2", "linear", 16)
    channels = 16
    stages = ((24, 2, 2), (32, 3, 2), (64, 4, 2), (96, 3, 1), (160, 3, 2), (320, 1, 1))
    for stage, (filters, blocks, stride) in enumerate(stages, 1):
        for block in range(blocks):
            key, source, wide = f"blocks.{stage}.{block}", net.last, 6 * channels
            step = 1 if block else stride
            net.named(f"{key}.conv_pw", f"{key}.bn1", "relu6", wide)
            net.named(f"{key}.conv_dw", f"{key}.bn2", "relu6", wide, 3, step, groups=wide)
            net.named(f"{key}.conv_pwl", f"{key}.bn3", "linear", channels := filters)
            if block:
                net.shortcut(source)
    net.named("conv_head", "bn2", "relu6", 1280)


@dataclass(frozen=True)
class Backbone:
    repository: str
    describe: Callable[[_Body], None]


BACKBONES = {
    "mobilenetv2": Backbone("timm/mobilenetv2_100.ra_in1k", _mobilenetv2),
    "resnet18": Backbone("timm/resnet18.a1_in1k", _resnet18),
}


def load_backbone(name: str) -> Model:
    """A backbone by name, from Hugging Face or its cache."""
    from safetensors.numpy import load_file

    return from_timm(name, load_file(_download(BACKBONES[name].repository)))


def from_timm(name: str, stored: dict[str, np.ndarray]) -> Model:
    BACKBONES[name].describe(net := _Body())
    arrays = {}
    for index, (conv, norm) in net.keys.items():
        arrays[f"{index}.weight"] = stored[f"{conv}.weight"]
        arrays |= {f"{index}.{ours}": stored[f"{norm}.{its}"] for ours, its in _NORM_NAMES.items()}
    # Our networks take pixels from 0 to 1, so the first layer takes over the normalisation.
    arrays["0.weight"] = kernels = arrays["0.weight"] / _IMAGENET_DEVIATION[:, None, None]
    arrays["0.mean"] = arrays["0.mean"] + kernels.sum(axis=(2, 3)) @ _IMAGENET_MEAN
    spec = net.spec(224)
    return Model(spec, arrays, numbered(spec.classes))


def _download(repository: str) -> str:
    try:
        from huggingface_hub import hf_hub_download, try_to_load_from_cache
    except ImportError:
        raise SettingError("backbones need the extra: pip install 'lookonce[train]'") from None
    if isinstance(cached := try_to_load_from_cache(repository, "model.safetensors"), str):
        return cached
    try:
        return hf_hub_download(repository, "model.safetensors")
    except Exception as error:  # Its faults come from several HTTP libraries, with no one base.
        cause = str(error).partition("\n")[0]
        raise ModelError(f"could not download {repository} from Hugging Face: {cause}") from None
