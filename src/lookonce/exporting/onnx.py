"""A whole detector as an ONNX graph. The decode is traced from the one that detection runs."""

import json
import warnings

import onnx
from onnx import TensorProto, compose, helper

from lookonce.engines.graph import Graph
from lookonce.errors import ModelError
from lookonce.model import Model
from lookonce.selection import Selection
from lookonce.spec import Spec
from lookonce.versions import version_of
from lookonce.versions.grid import Priors, grid_of

with warnings.catch_warnings():
    # It would use ONNX Runtime to work out values while it traces, which the decode does not need.
    warnings.filterwarnings("ignore", "onnxruntime is not installed")
    import ndonnx as ndx

_MOST_PARAMETERS = 500_000_000  # An ONNX file holds 2 GB.


def to_onnx(model: Model, selection: Selection | None = None) -> onnx.ModelProto:
    spec, graph = model.spec, Graph(model)
    if spec.parameters > _MOST_PARAMETERS:
        raise ModelError(f"an ONNX file holds at most {_MOST_PARAMETERS:,} parameters")
    values = graph.network("images")
    if spec.heads:
        outputs = _add_decode(graph, values)
    else:
        graph.name(graph.node("Flatten", values[spec.outputs[0]]), "scores")
        outputs = {"scores": (TensorProto.FLOAT, ["N", spec.shape(spec.outputs[0]).values])}
    if selection and spec.heads:
        graph.name(_add_suppression(graph, selection), "detections")
        outputs["detections"] = (TensorProto.FLOAT, ["found", 7])

    built = graph.build({"images": (TensorProto.FLOAT, ["N", *spec.shape(-1)])}, outputs)
    built.producer_name = "lookonce"
    fit = "letterbox" if model.fit == "rect" else model.fit  # The input has one size.
    helper.set_model_props(built, {"names": json.dumps(model.names), "fit": fit})
    return built


def _add_decode(graph: Graph, values: dict[int, str]) -> dict[str, tuple[int, list[int | str]]]:
    spec = graph.spec
    traced = compose.add_prefix(_trace(spec), "decode/")
    for index in spec.heads:
        graph.name(values[index], f"decode/head{index}")
    graph.nodes += traced.graph.node
    graph.constants += traced.graph.initializer
    graph.name("decode/boxes", "boxes")
    graph.name("decode/scores", "scores")
    rows = sum(len(grid_of(spec, index).table) for index in spec.heads)
    return {
        "boxes": (TensorProto.FLOAT, ["N", rows, 4]),
        "scores": (TensorProto.FLOAT, ["N", rows, spec.classes]),
    }


def _trace(spec: Spec) -> onnx.ModelProto:
    inputs, decoded = {}, []
    for index, head in spec.heads.items():
        inputs[f"head{index}"] = output = ndx.argument(
            shape=("N", *spec.shape(index)), dtype=ndx.float32
        )
        priors = Priors(*(ndx.asarray(part[None].copy()) for part in grid_of(spec, index).priors()))
        version = version_of(head)
        decoded.append(version.decode(head, version.to_rows(head, output), priors))
    boxes = ndx.concat([one.boxes for one in decoded], axis=1)
    scores = ndx.concat([one.scores for one in decoded], axis=1)
    return ndx.build(inputs, {"boxes": boxes, "scores": scores})


def _add_suppression(graph: Graph, selection: Selection) -> str:
    """Rows of (image, x1, y1, x2, y2, score, class), with at most `max_detections` a class."""
    node = graph.node
    limits = [selection.max_detections], [float(selection.iou)], [float(selection.conf)]
    kept = node("NonMaxSuppression", "boxes", node("Transpose", "scores", perm=[0, 2, 1]), *limits)
    boxes = node("GatherND", "boxes", node("Gather", kept, [0, 2], axis=1))
    scores = node("GatherND", "scores", node("Gather", kept, [0, 2, 1], axis=1))
    image, class_id = (
        node("Cast", node("Gather", kept, [n], axis=1), to=TensorProto.FLOAT) for n in (0, 1)
    )
    return node("Concat", image, boxes, node("Unsqueeze", scores, [1]), class_id, axis=1)
