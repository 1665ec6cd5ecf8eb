"""The plain scripts that a user would write: default settings, square input, one image at a time.

usage: scripts.py openvino|onnxruntime|opencv4|torch MODEL SIZE SOURCE [once]
"""

import os
import sys
from pathlib import Path

import cv2
import numpy as np

runtime, model, side, source = sys.argv[1], sys.argv[2], int(sys.argv[3]), Path(sys.argv[4])

if runtime == "openvino":
    import openvino

    core = openvino.Core()
    graph = core.read_model(model)
    graph.reshape([1, 3, side, side])
    # Under this limit OpenVINO still picks bf16, and then fails to compile.
    limited = {"INFERENCE_PRECISION_HINT": "f32"} if "ONEDNN_MAX_CPU_ISA" in os.environ else {}
    compiled = core.compile_model(graph, "CPU", limited)

    def forward(blob):
        boxes, scores = compiled(blob).to_tuple()
        return boxes[0], scores[0]

elif runtime == "onnxruntime":
    import onnxruntime

    session = onnxruntime.InferenceSession(model)

    def forward(blob):
        boxes, scores = session.run(None, {"images": blob})
        return boxes[0], scores[0]

elif runtime == "torch":
    import torch

    from lookonce.engines.network import Network
    from lookonce.loading import load_model
    from lookonce.versions import version_of
    from lookonce.versions.grid import Priors, grid_of

    loaded = load_model(model)
    network, heads = Network(loaded.without_norm()).eval().cuda().half(), loaded.spec.heads
    priors = [Priors.of(torch.tensor(grid_of(loaded.spec, n).table).cuda()) for n in heads]

    @torch.inference_mode()
    def forward(blob):
        parts = zip(
            heads.values(), network(torch.from_numpy(blob).cuda().half()), priors, strict=True
        )
        decoded = [version_of(head).decode(head, rows[0], own) for head, rows, own in parts]
        return [
            torch.cat([getattr(d, n) for d in decoded]).cpu().numpy() for n in ("boxes", "scores")
        ]

else:
    net = cv2.dnn.readNetFromDarknet(str(Path(model).with_suffix(".cfg")), model)

    def forward(blob):
        net.setInput(blob)
        rows = np.concatenate(net.forward(net.getUnconnectedOutLayersNames()))
        centre, size = rows[:, :2] * side, rows[:, 2:4] * side
        return np.hstack([centre - size / 2, centre + size / 2]), rows[:, 5:]


def detect(image):
    boxes, scores = forward(cv2.dnn.blobFromImage(image, 1 / 255, (side, side), swapRB=True))
    row, class_ids = np.nonzero(scores > 0.25)
    boxes = boxes[row] * np.tile(image.shape[1::-1], 2) / side
    sized = np.hstack([boxes[:, :2], boxes[:, 2:] - boxes[:, :2]])
    return boxes[
        list(cv2.dnn.NMSBoxesBatched(sized, scores[row, class_ids], class_ids, 0.25, 0.45))
    ]


def images():
    if source.suffix == ".mp4":
        video = cv2.VideoCapture(str(source))
        while (frame := video.read())[0]:
            yield frame[1]
    else:
        yield from (
            cv2.imread(str(path))
            for path in (sorted(source.iterdir()) if source.is_dir() else [source])
        )


def job():
    return len([detect(image) for image in images()])


if sys.argv[5:]:
    job()
else:
    from harness import serve

    serve(job)
