"""A new network's first parameters: what an old one can give, and random ones for the rest."""

import math
from dataclasses import replace
from itertools import groupby

import numpy as np

from lookonce.classnames import match_names
from lookonce.errors import ModelError
from lookonce.layers import Connected, Conv, Head, Layer, Local, Shortcut, V1Head
from lookonce.loading import checked_fit
from lookonce.model import Arrays, Fit, Model, folded
from lookonce.spec import Spec
from lookonce.versions import v1

_OBJECT_PRIOR = 0.01
_RESIDUAL_SCALE = 0.2  # Keeps the values in a deep stack of shortcuts from growing.


def fresh_arrays(spec: Spec, seed: int) -> Arrays:
    """He's initialisation. Heads start near "nothing here", which is what most rows will learn."""
    random, arrays = np.random.default_rng(seed), {}
    shortcuts = {index for index, layer in enumerate(spec.layers) if isinstance(layer, Shortcut)}
    for index, name, shape in spec.tensors():
        array = np.full(shape, name in ("scale", "variance"), np.float32)
        if name == "weight":
            fan_in = math.prod(shape[2:] if isinstance(spec.layers[index], Local) else shape[1:])
            gain = 0.1 if index + 1 in spec.heads else 1.0
            array = random.standard_normal(shape, np.float32) * (gain * math.sqrt(2 / fan_in))
        elif name == "scale" and index + 1 in shortcuts:
            array *= _RESIDUAL_SCALE
        elif name == "bias" and index + 1 in spec.heads:
            array = _head_bias(spec.heads[index + 1]).reshape(shape)
        arrays[f"{index}.{name}"] = array
    return arrays


def untrained(spec: Spec, names: tuple[str, ...], fit: Fit | None, seed: int) -> Model:
    """A detector for these classes, with random parameters."""
    if not spec.heads:
        raise ModelError("this network has no detection head; it is a classifier or a backbone")
    fit = checked_fit(fit or ("rect" if spec.resizable else "stretch"), spec)
    spec = replace(spec.with_classes(len(names)), letterbox=fit != "stretch")
    return Model(spec, fresh_arrays(spec, seed), names, fit)


def _head_bias(head: Head) -> np.ndarray:
    bias, places = np.zeros(head.needs, np.float32), _places(head)
    if isinstance(head, V1Head):
        bias[places[:, :2]], bias[places[:, 2:4]] = 0.5, 0.4
    else:
        bias[places[:, 4]] = math.log(_OBJECT_PRIOR / (1 - _OBJECT_PRIOR))
        bias[places[:, 5:]] = -math.log(max(head.classes - 1, 0.1))
    return bias


def transfer(source: Model, target: Model) -> tuple[Model, list[int]]:
    """`target` with the parameters of the layers that it shares with `source`, and those layers.

    A layer is shared if it and everything that leads to it are alike in both networks.
    """
    arrays, kept, alike = dict(target.arrays), [], {-1}
    pairs = zip(source.spec.layers, target.spec.layers, strict=False)
    for index, (old, new) in enumerate(pairs):
        inputs = new.inputs(index)
        if (
            old.inputs(index) != inputs
            or not alike.issuperset(inputs)
            or type(old) is not type(new)
        ):
            continue
        theirs, ours = source.tensors(index), target.tensors(index)
        if not ours:
            alike.add(index)
        elif given := _given(source, target, index, theirs, ours):
            arrays |= {f"{index}.{name}": array for name, array in given.items()}
            alike.add(index)
            kept.append(index)
    return replace(target, arrays=arrays), kept


def _given(source: Model, target: Model, index: int, theirs: Arrays, ours: Arrays) -> Arrays | None:
    old_head, head = source.spec.heads.get(index + 1), target.spec.heads.get(index + 1)
    if old_head or head:
        return _head_rows(source, target, index, theirs, ours) if old_head and head else None
    if _shape(source.spec.layers[index]) != _shape(target.spec.layers[index]):
        return None
    if "scale" not in ours:
        theirs = dict(zip(("weight", "bias"), folded(theirs), strict=True))
    if index == 0 and source.spec.channels > target.spec.channels:  # Grey is equal R, G and B.
        theirs = theirs | {"weight": theirs["weight"].sum(axis=1, keepdims=True)}
    return theirs if theirs["weight"].shape == ours["weight"].shape else None


def _shape(layer: Layer) -> Layer:
    return replace(layer, batch_norm=False) if isinstance(layer, Conv | Connected) else layer


def _head_rows(
    source: Model, target: Model, index: int, theirs: Arrays, ours: Arrays
) -> Arrays | None:
    """The box and objectness outputs, and those of the classes that both models have."""
    old, new = source.spec.heads[index + 1], target.spec.heads[index + 1]
    same_input = theirs["weight"].shape[1:] == ours["weight"].shape[1:]
    if not same_input or theirs.keys() != ours.keys() or old.version != new.version:
        return None
    old_places, places = _places(old), _places(new)
    if len(old_places) != len(places) or isinstance(target.spec.layers[index], Local):
        return None
    known = match_names(target.names, source.names)
    columns = [(n, n) for n in range(5)] + [
        (5 + n, 5 + k) for n, k in enumerate(known) if k is not None
    ]
    to, origin = map(list, zip(*columns, strict=True))
    given = {name: array.copy() for name, array in ours.items()}
    for name, array in given.items():
        array[places[:, to]] = theirs[name][old_places[:, origin]]
    return given


def _places(head: Head) -> np.ndarray:
    """For each row of a cell (for v1, of the grid), the outputs that its values come from."""
    outputs = np.arange(head.needs)
    if isinstance(head, V1Head):
        return v1.to_rows(head, outputs)[0]
    return outputs.reshape(head.slots, -1)


def describe(kept: list[int], spec: Spec) -> str:
    """Such as "11 of 13 layers with weights (0-14, 18-21)"."""
    weighted = sorted({index for index, _, _ in spec.tensors()})
    runs = [list(run) for is_kept, run in groupby(weighted, kept.__contains__) if is_kept]
    spans = ", ".join(f"{run[0]}-{run[-1]}" if run[1:] else str(run[0]) for run in runs)
    return f"{len(kept)} of {len(weighted)} layers with weights ({spans})"
