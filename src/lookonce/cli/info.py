import math
from dataclasses import fields
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from lookonce.cli import options as o
from lookonce.cli.console import show, table

if TYPE_CHECKING:
    from lookonce.layers import Layer
    from lookonce.spec import Spec


def command(
    what: Annotated[
        str | None,
        Argument(
            metavar="[MODEL]", help="A model file, a cfg, an architecture's name, or builtin."
        ),
    ] = None,
    model: o.Model = None,
    cfg: o.Cfg = None,
    names: o.Names = None,
    size: o.Size = None,
    fit: o.Fit = None,
    precision: Annotated[str | None, Option(help="Also load it, and say how it would run.")] = None,
    device: Annotated[str | None, Option(help="Likewise.")] = None,
) -> None:
    """Show a model's layers, size, anchors and classes; with no model, the published ones."""
    from lookonce.loading import describe_model

    if not (name := what or model or cfg):
        _list_models()
        return
    spec, labels, own_fit = describe_model(
        name, cfg=cfg, names=names, size=o.parse_size(size), fit=fit
    )
    _show_layers(spec)
    kind = f"YOLOv{spec.version}" if spec.heads else "No detection head"
    show(f"\n{kind}, input {spec.width}x{spec.height}x{spec.channels}, fit {own_fit}")
    show(f"{spec.parameters:,} parameters, {_gigaflops(spec):.2f} GFLOPs an image")
    for index, head in spec.heads.items():
        anchors = [head.anchors[n] for n in head.mask] if hasattr(head, "anchors") else []  # type: ignore[union-attr]
        sizes = ", anchors in pixels: " + " ".join(f"{w:.4g}x{h:.4g}" for w, h in anchors)
        columns, rows = spec.grid(index)
        show(
            f"Layer {index}: {columns}x{rows} cells, {head.slots} boxes each{sizes * bool(anchors)}"
        )
    show(f"{spec.classes} classes" + (f": {', '.join(labels)}" if labels else ""))
    if precision or device:
        from lookonce.detector import load

        detector = load(name, cfg=cfg, precision=precision or "auto", device=device or "auto")
        show(f"Runs in {detector.precision} on {detector.device}")


def _gigaflops(spec: "Spec") -> float:
    return sum(map(spec.flops, range(len(spec.layers)))) / 1e9


def _list_models() -> None:
    from lookonce import architectures, zoo

    rows = table("name", "classes", "downloaded", "input", "MB", "GFLOPs", words=3)
    for name, one in zoo.PUBLISHED.items():
        figures = str(one.spec.width), f"{one.size / 1e6:.0f}", f"{_gigaflops(one.spec):.1f}"
        rows.add_row(name, one.dataset.upper(), "yes" if one.path.is_file() else "no", *figures)
    show(rows)
    show(f"\nDownloads are kept in {zoo.cache_dir() / 'weights'}")
    show("With no --model, commands use the built-in one: lookonce info builtin")
    show(f"Architectures: {', '.join(architectures.NAMES)}")


def _show_layers(spec: "Spec") -> None:
    rows = table("", "layer", "settings", "output", "parameters", "MFLOPs", words=3)
    for index, layer in enumerate(spec.layers):
        count = sum(map(math.prod, layer.tensors(spec.shape(index - 1)).values()))
        figures = (f"{count:,}", f"{spec.flops(index) / 1e6:,.0f}") if count else ("", "")
        rows.add_row(
            str(index), type(layer).__name__, _settings(layer), str(spec.shape(index)), *figures
        )
    show(rows)


def _settings(layer: "Layer") -> str:
    from lookonce import layers

    match layer:
        case layers.Conv() | layers.Local():
            groups = (
                f", {layer.groups} groups"
                if isinstance(layer, layers.Conv) and layer.groups > 1
                else ""
            )
            norm = " norm" * getattr(layer, "batch_norm", False)
            return f"{layer.size}x{layer.size}/{layer.stride}{groups}{norm} {layer.activation}"
        case layers.MaxPool():
            return f"{layer.size}x{layer.size}/{layer.stride}"
        case layers.Route() | layers.Shortcut():
            return "from " + ", ".join(map(str, layer.sources))
        case layers.V3Head():
            return "mask " + ",".join(map(str, layer.mask))
        case layers.V1Head() | layers.V2Head():
            return ""
    return " ".join(f"{field.name}={getattr(layer, field.name)}" for field in fields(layer)[1:])
