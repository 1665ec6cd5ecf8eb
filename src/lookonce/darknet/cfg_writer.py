"""From a spec to a cfg that Darknet and OpenCV 4 read."""

from collections.abc import Iterable

from lookonce import layers
from lookonce.layers import Anchors, Notes
from lookonce.spec import Spec

Keys = dict[str, object]


def format_cfg(spec: Spec) -> str:
    net: Keys = {"width": spec.width, "height": spec.height, "channels": spec.channels}
    sections = [_section("net", net | _unless(False, letter_box=spec.letterbox), spec.notes)]
    sections += [
        _section(*_describe(spec, index), layer.notes) for index, layer in enumerate(spec.layers)
    ]
    return "\n".join(sections)


def format_anchors(anchors: Anchors) -> str:
    return ", ".join(map(_list, anchors))


def _section(name: str, keys: Keys, notes: Notes) -> str:
    keys = keys | {key: value for key, value in notes if key not in keys}
    return f"[{name}]\n" + "".join(f"{key}={_value(value)}\n" for key, value in keys.items())


def _value(value: object) -> str:
    return repr(float(value)).removesuffix(".0") if isinstance(value, int | float) else str(value)


def _list(values: Iterable[object]) -> str:
    return ",".join(map(_value, values))


def _unless(default: object, **keys: object) -> Keys:
    """Keys that older readers lack are written only where they matter."""
    return {key: value for key, value in keys.items() if value != default}


def _fields(layer: object, *names: str) -> Keys:
    return {name: getattr(layer, name) for name in names}


def _describe(spec: Spec, index: int) -> tuple[str, Keys]:
    scales = ("coord_scale", "object_scale", "noobject_scale", "class_scale")
    match layer := spec.layers[index]:
        case layers.Conv():
            same = layer.padding == layer.size // 2 * layer.dilation
            return "convolutional", {
                **_unless(False, batch_normalize=layer.batch_norm),
                **_fields(layer, "filters", "size", "stride"),
                **({"pad": 1} if same else {"padding": layer.padding}),
                **_unless(1, groups=layer.groups, dilation=layer.dilation),
                "activation": layer.activation,
            }
        case layers.Local():
            keys = _fields(layer, "filters", "size", "stride", "activation")
            return "local", keys | {"pad": layer.padding}
        case layers.Connected():
            keys = {"output": layer.outputs, "activation": layer.activation}
            return "connected", _unless(False, batch_normalize=layer.batch_norm) | keys
        case layers.MaxPool():
            padding = _unless(layer.size - 1, padding=layer.padding)
            return "maxpool", _fields(layer, "size", "stride") | padding
        case layers.AvgPool():
            return "avgpool", {}
        case layers.Upsample():
            return "upsample", _fields(layer, "stride") | _unless(1, scale=layer.scale)
        case layers.Route():
            groups = _fields(layer, "groups", "group_id") if layer.groups > 1 else {}
            return "route", {"layers": _list(s - index for s in layer.sources), **groups}
        case layers.Shortcut():
            sources = _list(source - index for source in layer.sources)
            return "shortcut", {"from": sources, "activation": layer.activation}
        case layers.Reorg():
            return "reorg3d" if layer.space_to_depth else "reorg", _fields(layer, "stride")
        case layers.Dropout():
            return "dropout", _fields(layer, "probability")
        case layers.Crop():
            keys = {"crop_width": layer.width, "crop_height": layer.height}
            return "crop", keys | _unless(False, noadjust=not layer.adjust)
        case layers.Softmax():
            return "softmax", {"groups": 1}
        case layers.V1Head():
            keys = _fields(layer, "classes", "side", "softmax", "sqrt", "rescore", *scales)
            return "detection", keys | {"num": layer.slots, "coords": 4}
        case layers.V2Head():
            width, height = spec.cell_size(index)
            cells = tuple((w / width, h / height) for w, h in layer.anchors)
            return "region", {
                "anchors": format_anchors(cells),
                "num": layer.slots,
                "coords": 4,
                **_fields(layer, "classes", "softmax", "bias_match", "rescore", *scales),
                "thresh": layer.ignore_thresh,
            }
        case layers.V3Head():
            return "yolo", {
                "mask": _list(layer.mask),
                "anchors": format_anchors(layer.anchors),
                "num": len(layer.anchors),
                **_fields(layer, "classes", "ignore_thresh", "truth_thresh"),
                **_unless(1, scale_x_y=layer.scale_xy),
                **_unless(False, new_coords=layer.new_coords),
            }
    raise TypeError(f"no cfg section for {layer}")
