"""From what a user names, to the network and the parameters that a run starts with."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

from lookonce import architectures, loading, zoo
from lookonce.architectures import backbones, necks
from lookonce.darknet.cfg import read_cfg
from lookonce.darknet.weights import read_weights
from lookonce.errors import ModelError, SettingError
from lookonce.model import Model, numbered
from lookonce.spec import Spec
from lookonce.training.request import Request
from lookonce.training.transfer import describe, transfer, untrained

RANDOM = "random"

# Architectures with no published weights, and the relative whose leading layers they share.
_RELATIVES = {"yolov1-tiny": "yolov3-tiny", "yolov1-paper": "yolov1"}
_BUILTIN = "the built-in model"


class _Default(NamedTuple):
    """A network, and the weights that it starts from unless `init` names others."""

    spec: Spec
    origin: str
    load: Callable[[], Model]


def starting_model(
    request: Request, names: tuple[str, ...], say: Callable[[str], None]
) -> tuple[Model, list[int]]:
    """The model to train, and its layers that hold pretrained parameters."""
    spec, origin, load = _default(request, len(names))
    if request.size:
        spec = spec.resized(*loading.sides(request.size))
    model = untrained(spec, names, request.fit, request.seed or 0)
    spec = model.spec

    if request.init == RANDOM:
        say("Starting from random weights, as asked.")
        return model, []
    origin, source = (request.init, _init(request, spec)) if request.init else (origin, load())
    model, kept = transfer(source, model)
    if kept:
        say(f"Starting from {origin}: kept {describe(kept, spec)}.")
    elif request.init:
        raise ModelError(
            f"{origin}: its first layer differs from this network's, so nothing can be kept"
        )
    else:
        say("Starting from RANDOM weights, which learn slowly. Name better ones with --init.")
    return model, kept


def size_is_open(request: Request) -> bool:
    """A size that the user gave stands, and so does that of their own cfg or model file."""
    if request.size or request.cfg:
        return False
    if request.model is None and not request.backbone:
        return request.init in (None, RANDOM)
    return request.model in (None, "builtin", *architectures.NAMES, *necks.HEADS)


def _default(request: Request, classes: int) -> _Default:
    name = request.model
    if request.backbone or name in necks.HEADS:
        label = request.backbone or "mobilenetv2"
        if name is None or name in necks.HEADS:
            head = name or "v3"
        elif name in architectures.NAMES and (version := architectures.build(name).version):
            head = f"v{version}"
        else:
            raise SettingError(f"with a backbone, the model is one of {', '.join(necks.HEADS)}")
        body = _backbone(label)
        return _Default(
            necks.attach(body.spec, head, classes), f"the {label} backbone", lambda: body
        )
    if name in architectures.NAMES and not request.cfg:
        relative = _RELATIVES.get(name, name)
        published = partial(loading.load_model, relative)
        return _Default(architectures.build(name), f"the published {relative}", published)
    if (cfg := name or request.cfg) and cfg.lower().endswith(".cfg"):
        weights = loading.beside(Path(cfg), ".weights")
        own = partial(loading.load_model, weights, cfg=cfg if weights else None)
        return _Default(read_cfg(cfg), str(weights or _BUILTIN), own)
    if name is None and request.init not in (None, RANDOM):
        model = _init(request, None)
    else:
        model = loading.load_model(name, cfg=request.cfg, names=request.names)
    return _Default(model.spec, name or _BUILTIN, lambda: model)


def _backbone(name: str) -> Model:
    if name in backbones.BACKBONES:
        return backbones.load_backbone(name)
    if not Path(name).is_file():
        raise ModelError(
            f"{name}: no such file. The named backbones are {', '.join(backbones.BACKBONES)}"
        )
    model = loading.load_model(name, partial=True)
    spec = replace(model.spec, layers=necks.body_layers(model.spec))
    return Model(spec, model.arrays, numbered(spec.classes))


def _init(request: Request, spec: Spec | None) -> Model:
    """The file that `init` names. With no cfg of its own, it holds leading layers of `spec`."""
    path = Path(request.init or "").expanduser()
    if not path.is_file():
        cached = zoo.PUBLISHED.get(request.init or "")
        if not (cached and cached.path.is_file()):
            raise ModelError(f"{path}: no such file; --init takes a file, or {RANDOM}")
        path = cached.path
    described = (
        request.init_cfg or path.suffix.lower() == ".safetensors" or loading.beside(path, ".cfg")
    )
    if described or spec is None or loading.recognise(path):
        return loading.load_model(path, cfg=request.init_cfg, names=request.names, partial=True)
    try:
        arrays, _ = read_weights(path, spec, partial=True)
    except ModelError as error:
        raise ModelError(f"{error}. Name the file's own cfg with --init-cfg") from None
    held = loading.held_layers(spec, arrays)
    return Model(held, arrays, numbered(held.classes))
