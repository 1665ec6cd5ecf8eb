"""From what a user names, to a model with the right cfg, class names and fit."""

import os
from collections.abc import Sequence
from dataclasses import replace
from numbers import Integral
from pathlib import Path
from typing import get_args

from lookonce import architectures, zoo
from lookonce.boxes import Size
from lookonce.darknet.cfg import read_cfg
from lookonce.darknet.names import read_names
from lookonce.darknet.weights import read_weights
from lookonce.errors import ModelError, SettingError
from lookonce.files import PathLike
from lookonce.model import Arrays, Fit, Model, numbered
from lookonce.spec import Spec

BUILTIN = zoo.ASSETS / "builtin.safetensors"

Names = PathLike | Sequence[str]
SizeLike = int | Size

_OTHER_FORMATS = {".onnx", ".pt", ".pth", ".ckpt", ".h5", ".pb", ".tflite", ".engine", ".xml"}


def load_model(
    model: Model | PathLike | None = None,
    *,
    cfg: PathLike | None = None,
    names: Names | None = None,
    size: SizeLike | None = None,
    fit: Fit | None = None,
    partial: bool = False,
) -> Model:
    """Read a file, a published model by its name, or (with no `model`) the built-in one.

    With `partial`, Darknet weights may hold the leading layers only, and so does the result.
    """
    if isinstance(model, Model):
        loaded = model
    elif (path := locate(model)).suffix.lower() != ".safetensors":
        loaded = _read_darknet(path, cfg, find_names=names is None, partial=partial)
    elif cfg is not None:
        raise SettingError(f"{cfg}: a cfg goes with a .weights file; name that as the model")
    else:
        from lookonce import modelfile

        loaded = modelfile.load_model(path)
    if names is not None:
        loaded = replace(loaded, names=class_names(names, loaded.spec))
    if size is not None:
        loaded = replace(loaded, spec=loaded.spec.resized(*sides(size)))
    if fit is not None:
        loaded = replace(loaded, fit=checked_fit(fit, loaded.spec))
    return loaded


def describe_model(
    model: PathLike,
    *,
    cfg: PathLike | None = None,
    names: Names | None = None,
    size: SizeLike | None = None,
    fit: Fit | None = None,
) -> tuple[Spec, tuple[str, ...], Fit]:
    """The network, names (if any) and fit of a model, a cfg or an architecture. No download."""
    name, path = os.fspath(model), Path(model).expanduser()
    if path.suffix.lower() == ".cfg":
        spec = read_cfg(path)
        own_fit, names = default_fit(spec), names or beside(path, ".names")
    elif name in zoo.PUBLISHED and not path.is_file():
        published = zoo.PUBLISHED[name]
        spec, own_fit, names = published.spec, published.fit, names or published.names_file
    elif name in architectures.NAMES and not path.is_file():
        spec, own_fit = architectures.build(name), "stretch"
    else:
        loaded = load_model(model, cfg=cfg, names=names)
        spec, own_fit, names = loaded.spec, loaded.fit, loaded.names
    if size is not None:
        spec = spec.resized(*sides(size))
    return spec, class_names(names, spec) if names else (), checked_fit(fit or own_fit, spec)


def locate(model: PathLike | None) -> Path:
    """The file that holds a model. A published one is downloaded if need be."""
    if model is None:
        return BUILTIN
    path, name = Path(model).expanduser(), os.fspath(model)
    if path.is_file():
        return path
    if name == "builtin":
        return BUILTIN
    if name in zoo.PUBLISHED:
        return zoo.fetch(name)
    if path.is_dir():
        raise ModelError(f"{path}: a folder; name the .safetensors or .weights file in it")
    cause = "this architecture has no published weights"
    if name not in architectures.NAMES:
        cause = "no such file"
    raise ModelError(f"{name}: {cause}. The published models are {', '.join(zoo.PUBLISHED)}")


def recognise(path: Path) -> zoo.Published | None:
    """The published model that this file is, whatever it is called."""
    return next((known for known in zoo.PUBLISHED.values() if zoo.matches(path, known)), None)


def beside(path: Path, suffix: str) -> Path | None:
    """The file of the same name with another suffix, if there is one."""
    sibling = path.with_suffix(suffix)
    return sibling if sibling.is_file() else None


def class_names(names: Names, spec: Spec) -> tuple[str, ...]:
    """Names from a file or a list, checked against the network's class count."""
    if isinstance(names, str | os.PathLike):
        origin, found = os.fspath(names), read_names(Path(names).expanduser())
    else:
        origin, found = "names", tuple(map(str, names))
    if len(found) != spec.classes:
        raise ModelError(f"{origin}: {len(found)} names, but the model has {spec.classes} classes")
    return found


def default_fit(spec: Spec) -> Fit:
    """The fit that a cfg asks for."""
    if not spec.letterbox:
        return "stretch"
    return "rect" if spec.resizable else "letterbox"


def _read_darknet(path: Path, cfg: PathLike | None, find_names: bool, partial: bool) -> Model:
    suffix = path.suffix.lower()
    if suffix == ".cfg":
        raise ModelError(f"{path}: a cfg holds no weights; name the .weights file as the model")
    if suffix in _OTHER_FORMATS:
        raise ModelError(f"{path}: {suffix} files are not read; use .weights or .safetensors")

    published = recognise(path)
    if cfg := cfg or beside(path, ".cfg"):
        spec = read_cfg(Path(cfg).expanduser())
        spec = published.as_trained(spec) if published else spec
    elif published:
        spec = published.spec
    else:
        raise ModelError(_why_unknown(path))

    arrays, seen = read_weights(path, spec, partial=partial)
    whole, spec = spec, held_layers(spec, arrays)

    names = numbered(spec.classes)
    if find_names and spec == whole:
        file = beside(path, ".names") or (cfg and beside(Path(cfg), ".names"))
        if file := file or (published.names_file if published else None):
            names = class_names(file, spec)
    return Model(spec, arrays, names, published.fit if published else default_fit(spec), seen)


def held_layers(spec: Spec, arrays: Arrays) -> Spec:
    """The leading layers whose parameters are all in `arrays`."""
    missing = [index for index, name, _ in spec.tensors() if f"{index}.{name}" not in arrays]
    return replace(spec, layers=spec.layers[: missing[0]]) if missing else spec


def _why_unknown(path: Path) -> str:
    advice = f"name its cfg with --cfg, or put {path.with_suffix('.cfg').name} beside it"
    if namesake := zoo.PUBLISHED.get(path.stem):
        size = path.stat().st_size
        differs = f"it has {size:,} bytes, not {namesake.size:,}"
        if size == namesake.size:
            differs = "its hash differs"
        return (
            f"{path}: not the published {namesake.name} ({differs}). "
            f"Download it again or, if these are other weights, {advice}"
        )
    return f"{path}: Darknet weights do not describe their network; {advice}"


def sides(size: SizeLike) -> Size:
    match size:
        case Integral():
            return int(size), int(size)
        case (Integral() as width, Integral() as height):
            return int(width), int(height)
    raise SettingError(f"size must be a whole number or (width, height), not {size!r}")


def checked_fit(fit: Fit, spec: Spec) -> Fit:
    if fit not in get_args(Fit):
        raise SettingError(f"fit must be one of {', '.join(get_args(Fit))}, not {fit!r}")
    if fit == "rect" and not spec.resizable:
        raise SettingError("this network has one input size, so fit cannot be rect; use letterbox")
    return fit
