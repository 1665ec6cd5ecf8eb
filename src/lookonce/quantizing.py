"""Measuring the ranges that int8 needs."""

from collections import defaultdict
from dataclasses import replace
from itertools import islice
from typing import Any

import numpy as np

from lookonce import sources
from lookonce.errors import ImageError
from lookonce.fitting import fit_image, for_channels, place
from lookonce.images import read_image
from lookonce.layers import Conv, Route, Shortcut
from lookonce.model import Model
from lookonce.spec import Spec

MOST_IMAGES = 300


def quantize(model: Model, images: Any, on_error: sources.OnError = None) -> Model:
    """The model with int8 ranges, measured on up to 300 images of any source that `stream` takes.

    Its float parameters stay, so every other precision still works.
    """
    from lookonce.engines.openvino import OpenVinoEngine

    spec, extremes = model.spec, []
    layers = tuple(index for index in range(len(spec.layers)) if _is_rounded(spec, index))
    engine = OpenVinoEngine(replace(model, ranges={}), "fp32", layers)
    for frame in islice(sources.frames(images, on_error), MOST_IMAGES):
        try:
            pixels = read_image(frame.image)
        except ImageError as error:
            sources.report(error, on_error)
            continue
        placement = place(pixels.shape[1::-1], spec.size, model.fit, spec.stride)
        with engine.outputs(for_channels(fit_image(pixels, placement), spec.channels)) as outputs:
            extremes.append([(output.min(), output.max()) for output in outputs])
    if not extremes:
        raise ImageError("int8 needs at least one readable image to calibrate on")
    # The mean of each image's extremes, so that one odd image does not coarsen every step.
    ranges = dict(zip(layers, np.mean(extremes, axis=0).tolist(), strict=True))
    return replace(model, ranges=_shared_across_routes(spec, ranges))


def _is_rounded(spec: Spec, index: int) -> bool:
    """Outputs that go on to a convolution. A sum takes its last input before any rounding."""
    readers = spec.readers[index]
    summed = readers == [index + 1] and isinstance(spec.layers[index + 1], Shortcut)
    feeds_head = index + 1 in spec.heads
    return isinstance(spec.layers[index], Conv | Shortcut) and not (summed or feeds_head)


def _shared_across_routes(
    spec: Spec, ranges: dict[int, list[float]]
) -> dict[int, tuple[float, float]]:
    """Layers that a route joins get one range, as the next convolution takes one step for all."""
    origins: dict[int, set[int]] = defaultdict(set)
    groups = {index: {index} for index in ranges}
    for index, layer in enumerate(spec.layers):
        if index in ranges:
            origins[index] = {index}
        elif not layer.tensors(spec.shape(index - 1)):
            origins[index] = set().union(*(origins[source] for source in layer.inputs(index)))
        if isinstance(layer, Route):
            joined = set().union(*(groups[origin] for origin in origins[index]))
            groups |= dict.fromkeys(joined, joined)
    return {
        index: (min(ranges[n][0] for n in group), max(ranges[n][1] for n in group))
        for index, group in groups.items()
    }
