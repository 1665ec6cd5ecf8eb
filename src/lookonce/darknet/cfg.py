"""From a cfg to a spec. The defaults are Darknet's."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any, get_args

from lookonce import layers
from lookonce.darknet.sections import Section, split_sections
from lookonce.errors import ModelError
from lookonce.files import PathLike, read_text
from lookonce.layers import Activation, Anchors, Layer
from lookonce.spec import LayerError, Spec

MAX_BYTES = 1 << 20

_ALIASES = {
    "network": "net",
    "conv": "convolutional",
    "conn": "connected",
    "max": "maxpool",
    "avg": "avgpool",
    "soft": "softmax",
}
_SKIPS_WEIGHTS = dict.fromkeys(("dontload", "dontloadscales", "numload"), 0)
_EXOTIC_CONVOLUTIONS = dict.fromkeys(
    (
        *("antialiasing", "binary", "xnor", "bin_output", "flipped", "cbn", "coordconv"),
        *("sway", "rotate", "stretch", "stretch_sway"),
    ),
    0,
)


def read_cfg(path: PathLike) -> Spec:
    return parse_cfg(read_text(Path(path), ModelError, MAX_BYTES), str(path))


def parse_cfg(text: str, source: str = "cfg") -> Spec:
    sections = split_sections(text, source)
    if not sections or _kind(sections[0]) != "net":
        raise ModelError(f"{source}: a cfg starts with [net]")
    net, *rest = sections
    width, height = net.integer("width", 0), net.integer("height", 0)
    channels, letterbox = net.integer("channels", 0), net.flag("letter_box")
    stack = tuple(_layer(section, index) for index, section in enumerate(rest))
    try:
        spec = Spec(width, height, stack, channels, letterbox, net.rest())
    except LayerError as error:
        raise rest[error.index].fault(error.reason, error.key) from None
    except ModelError as error:
        raise net.fault(str(error)) from None
    return replace(spec, layers=tuple(_in_pixels(spec, index) for index in range(len(stack))))


def _kind(section: Section) -> str:
    return _ALIASES.get(section.name, section.name)


def _layer(section: Section, index: int) -> Layer:
    if _kind(section) not in _READERS:
        raise section.fault(f"is not a supported layer; these are: {', '.join(_READERS)}")
    section.refuse(_SKIPS_WEIGHTS)
    return replace(_READERS[_kind(section)](section, index), notes=section.rest())


def _in_pixels(spec: Spec, index: int) -> Layer:
    layer = spec.layers[index]
    if not isinstance(layer, layers.V2Head):
        return layer
    return replace(layer, anchors=layers.scale_anchors(layer.anchors, *spec.cell_size(index)))


def _activation(section: Section, default: str = "logistic") -> Activation:
    name = section.text("activation", default).lower()
    for known in get_args(Activation):
        if name == known:
            return known
    choices = ", ".join(get_args(Activation))
    raise section.fault(f"activation={name} is not supported; these are: {choices}", "activation")


def _stride(section: Section) -> int:
    stride = section.integer("stride_x", section.integer("stride", 1))
    if section.integer("stride_y", section.integer("stride", 1)) != stride:
        key = "stride_y" if "stride_y" in section.values else "stride_x"
        raise section.fault("different strides across and down are not supported", key)
    return stride


def _sources(section: Section, key: str, index: int) -> tuple[int, ...]:
    sources = tuple(n + index if n < 0 else n for n in section.integers(key))
    if not sources or not all(0 <= source < index for source in sources):
        raise section.fault(f"needs {key}= to name layers before this one, layer {index}", key)
    return sources


def _anchors(section: Section, least: int) -> Anchors:
    sides = section.numbers("anchors")
    if len(sides) % 2 or len(sides) < 2 * least or min(sides, default=0) <= 0:
        reason = (
            f"needs anchors= with {least} pairs of positive numbers; it has {len(sides)} values"
        )
        raise section.fault(reason, "anchors")
    return tuple(zip(sides[::2], sides[1::2], strict=True))


def _scales(section: Section) -> dict[str, Any]:
    keys = ("coord_scale", "object_scale", "noobject_scale", "class_scale")
    return {key: section.number(key, 1.0) for key in keys}


def _convolutional(section: Section, index: int) -> Layer:
    section.refuse({**_EXOTIC_CONVOLUTIONS, "share_index": ""})
    size, dilation = section.integer("size", 1), section.integer("dilation", 1)
    padding = section.integer("padding", 0, least=0)
    if section.flag("pad"):
        padding = size // 2
    if size == 1:
        dilation = 1
    if dilation > 1 and 2 * padding != size - 1:  # Darknet's own shapes disagree otherwise.
        raise section.fault("dilation needs an odd size and pad=1", "dilation")
    return layers.Conv(
        section.integer("filters", 1),
        size,
        _stride(section),
        padding * dilation,
        section.integer("groups", 1),
        dilation,
        section.flag("batch_normalize"),
        _activation(section),
    )


def _local(section: Section, index: int) -> Layer:
    size, padding = section.integer("size", 1), section.integer("pad", 0, least=0)
    if padding and size != 2 * padding + 1:
        raise section.fault(f"pad={padding} needs size={2 * padding + 1}", "pad")
    filters, stride = section.integer("filters", 1), section.integer("stride", 1)
    return layers.Local(filters, size, stride, padding, _activation(section))


def _connected(section: Section, index: int) -> Layer:
    outputs = section.integer("output", 1)
    return layers.Connected(outputs, section.flag("batch_normalize"), _activation(section))


def _maxpool(section: Section, index: int) -> Layer:
    section.refuse({"maxpool_depth": 0, "antialiasing": 0})
    size = section.integer("size", section.integer("stride", 1))
    return layers.MaxPool(size, _stride(section), section.integer("padding", size - 1, least=0))


def _upsample(section: Section, index: int) -> Layer:
    return layers.Upsample(section.integer("stride", 2), section.number("scale", 1.0))


def _route(section: Section, index: int) -> Layer:
    groups, group_id = section.integer("groups", 1), section.integer("group_id", 0, least=0)
    return layers.Route(_sources(section, "layers", index), groups, group_id)


def _shortcut(section: Section, index: int) -> Layer:
    section.refuse({"weights_type": "none", "alpha": 1, "beta": 1})
    return layers.Shortcut(_sources(section, "from", index), _activation(section, "linear"))


def _reorg(section: Section, index: int) -> Layer:
    section.refuse({"reverse": 0, "flatten": 0, "extra": 0})
    return layers.Reorg(section.integer("stride", 1), space_to_depth=section.name == "reorg3d")


def _dropout(section: Section, index: int) -> Layer:
    probability = section.number("probability", 0.5)
    if not 0 <= probability < 1:
        raise section.fault("probability must be at least 0 and under 1", "probability")
    return layers.Dropout(probability)


def _crop(section: Section, index: int) -> Layer:
    width, height = section.integer("crop_width", 1), section.integer("crop_height", 1)
    return layers.Crop(width, height, adjust=not section.flag("noadjust"))


def _softmax(section: Section, index: int) -> Layer:
    section.refuse({"groups": 1, "temperature": 1, "tree": "", "spatial": 0})
    return layers.Softmax()


def _detection(section: Section, index: int) -> Layer:
    if section.integer("coords", 1) != 4:
        raise section.fault("needs coords=4", "coords")
    return layers.V1Head(
        section.integer("classes", 1),
        section.integer("side", 7),
        section.integer("num", 1),
        softmax=section.flag("softmax"),
        sqrt=section.flag("sqrt"),
        rescore=section.flag("rescore"),
        **_scales(section),
    )


def _region(section: Section, index: int) -> Layer:
    section.refuse({"coords": 4, "tree": "", "map": "", "background": 0})
    slots = section.integer("num", 1)
    return layers.V2Head(
        section.integer("classes", 20),
        _anchors(section, slots)[:slots],
        softmax=section.flag("softmax"),
        bias_match=section.flag("bias_match"),
        rescore=section.flag("rescore"),
        ignore_thresh=section.number("thresh", 0.5),
        **_scales(section),
    )


def _yolo(section: Section, index: int) -> Layer:
    section.refuse({"map": "", "embedding_layer": ""})
    count, mask = section.integer("num", 1), section.integers("mask")
    if min(mask, default=0) < 0:
        raise section.fault("mask counts anchors from 0", "mask")
    anchors = _anchors(section, max(mask) + 1 if mask else count)
    return layers.V3Head(
        section.integer("classes", 20),
        anchors,
        tuple(mask or range(count)),
        scale_xy=section.number("scale_x_y", 1.0),
        new_coords=section.flag("new_coords"),
        ignore_thresh=section.number("ignore_thresh", 0.5),
        truth_thresh=section.number("truth_thresh", 1.0),
    )


_READERS: dict[str, Callable[[Section, int], Layer]] = {
    "convolutional": _convolutional,
    "local": _local,
    "connected": _connected,
    "maxpool": _maxpool,
    "avgpool": lambda section, index: layers.AvgPool(),
    "upsample": _upsample,
    "route": _route,
    "shortcut": _shortcut,
    "reorg": _reorg,
    "reorg3d": _reorg,
    "dropout": _dropout,
    "crop": _crop,
    "softmax": _softmax,
    "detection": _detection,
    "region": _region,
    "yolo": _yolo,
}
