"""The named networks, each for any number of classes."""

from collections.abc import Callable

from lookonce.architectures import bodies, yolo
from lookonce.errors import ModelError, SettingError
from lookonce.spec import Spec

_BUILDERS: dict[str, Callable[..., Spec]] = {
    "yolov1-paper": yolo.yolov1_paper,
    "yolov1": yolo.yolov1,
    "yolov1-tiny": yolo.yolov1_tiny,
    "yolov2": yolo.yolov2,
    "yolov2-tiny": yolo.yolov2_tiny,
    "yolov3": yolo.yolov3,
    "yolov3-tiny": yolo.yolov3_tiny,
    "yolov3-spp": yolo.yolov3_spp,
    "darknet19": bodies.darknet19,
    "darknet53": bodies.darknet53,
}
NAMES = tuple(_BUILDERS)


def build(name: str, classes: int | None = None) -> Spec:
    """A named network. Without `classes`, it has as many as its official cfg."""
    if name not in _BUILDERS:
        raise ModelError(f"{name}: no such architecture; choose from {', '.join(NAMES)}")
    if classes is None:
        return _BUILDERS[name]()
    if classes < 1:
        raise SettingError(f"a network needs at least one class, not {classes}")
    return _BUILDERS[name](classes)
