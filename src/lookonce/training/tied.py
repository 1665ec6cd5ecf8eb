"""Training v1's connected layer as one small layer that every cell shares.

A free connected layer must learn each cell by itself, which takes far more images than most
users have. The result is written out as an ordinary connected layer.
"""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from lookonce.engines.network import Weighted
from lookonce.layers import Connected, V1Head
from lookonce.model import Model
from lookonce.spec import Spec
from lookonce.versions import v1


def tiable_layer(spec: Spec) -> int | None:
    """The connected layer before a v1 head, if its input has that head's grid."""
    for index, head in spec.heads.items():
        layer = spec.layers[index - 1]
        plain = isinstance(layer, Connected) and not layer.batch_norm
        if isinstance(head, V1Head) and plain and spec.shape(index - 2)[1:] == spec.grid(index):
            return index - 1
    return None


class TiedCells(Weighted):
    places: Tensor

    def __init__(self, model: Model, index: int) -> None:
        head, dense = model.spec.heads[index + 1], model.tensors(index)
        assert isinstance(head, V1Head)
        cells = head.side**2
        by_cell = v1.to_rows(head, np.arange(head.needs)).reshape(cells, -1)
        places = np.array([np.unique(outputs) for outputs in by_cell])  # (cells, outputs a cell)
        first = {"weight": dense["weight"][places[0], ::cells], "bias": dense["bias"][places[0]]}
        super().__init__(model.spec.layers[index], first)
        self.register_buffer("places", torch.tensor(places), persistent=False)

    def forward(self, x: Tensor) -> Tensor:
        own = super().tensors()
        by_cell = F.linear(x.flatten(2).transpose(1, 2), own["weight"], own["bias"])
        return by_cell.flatten(1)[:, self.places.flatten().argsort(), None, None]

    def tensors(self) -> dict[str, Tensor]:
        own, (cells, outputs) = super().tensors(), self.places.shape
        weight = own["weight"].new_zeros(cells * outputs, own["weight"].shape[1], cells)
        bias = own["bias"].new_zeros(cells * outputs)
        for cell, places in enumerate(self.places):
            weight[places, :, cell], bias[places] = own["weight"].detach(), own["bias"].detach()
        return {"weight": weight.flatten(1), "bias": bias}
