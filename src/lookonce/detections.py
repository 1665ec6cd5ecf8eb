"""The objects found in one image."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from PIL import Image

    from lookonce.images import ImageLike


@dataclass(frozen=True, eq=False, repr=False)
class Detections:
    """Boxes with a score and a class each. A mask, slice or index list selects some of them."""

    xyxy: np.ndarray  # (n, 4) float32 corners, in pixels of the upright image.
    scores: np.ndarray  # (n,) float32.
    class_ids: np.ndarray  # (n,) int64 indexes into `names`.
    names: tuple[str, ...]

    def __post_init__(self) -> None:
        object.__setattr__(self, "xyxy", np.asarray(self.xyxy, np.float32).reshape(-1, 4))
        object.__setattr__(self, "scores", np.asarray(self.scores, np.float32).reshape(-1))
        object.__setattr__(self, "class_ids", np.asarray(self.class_ids, np.int64).reshape(-1))
        object.__setattr__(self, "names", tuple(self.names))
        if not len(self.xyxy) == len(self.scores) == len(self.class_ids):
            raise ValueError("xyxy, scores and class_ids must have one length")

    @property
    def labels(self) -> list[str]:
        return [self.names[class_id] for class_id in self.class_ids]

    def __len__(self) -> int:
        return len(self.scores)

    def __getitem__(self, index: Any) -> Detections:
        return Detections(self.xyxy[index], self.scores[index], self.class_ids[index], self.names)

    def __iter__(self) -> Iterator[Detections]:
        return (self[index] for index in range(len(self)))

    def __repr__(self) -> str:
        counts = ", ".join(f"{n} {label}" for label, n in Counter(self.labels).most_common())
        return f"<Detections: {counts or 'none'}>"

    def records(self) -> list[dict[str, Any]]:
        """One plain dictionary for each box, ready for JSON or a data frame."""
        columns = self.class_ids.tolist(), self.scores.tolist(), self.xyxy.tolist()
        return [
            {
                "label": self.names[class_id],
                "class_id": class_id,
                "score": round(score, 6),
                "box": [round(side, 2) for side in box],
            }
            for class_id, score, box in zip(*columns, strict=True)
        ]

    def draw(self, image: ImageLike, *, scores: bool = True, bgr: bool = False) -> Image.Image:
        """A copy of `image` with the boxes and labels on it."""
        from lookonce.draw import draw
        from lookonce.images import read_image

        return draw(read_image(image, bgr=bgr), self, scores=scores)
