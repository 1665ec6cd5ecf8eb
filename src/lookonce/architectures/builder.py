"""Writing a network down one layer at a time."""

from collections.abc import Sequence

from lookonce.layers import Activation, Conv, Head, Layer, MaxPool, Notes, Route, Shortcut
from lookonce.spec import Spec


def notes(**keys: object) -> Notes:
    """Cfg keys that change no result, such as Darknet's training schedule."""
    return tuple((key, str(value)) for key, value in keys.items())


class Builder:
    """Collects layers. Each method returns the index of the last layer that it added."""

    def __init__(self, layers: Sequence[Layer] = ()) -> None:
        self.layers = list(layers)

    @property
    def last(self) -> int:
        return len(self.layers) - 1

    def add(self, *layers: Layer) -> int:
        self.layers += layers
        return self.last

    def conv(
        self,
        filters: int,
        size: int = 1,
        stride: int = 1,
        *,
        groups: int = 1,
        batch_norm: bool = True,
        activation: Activation = "leaky",
    ) -> int:
        """A convolution padded to keep its input's size."""
        return self.add(Conv(filters, size, stride, size // 2, groups, 1, batch_norm, activation))

    def alternate(self, first: tuple[int, int], second: tuple[int, int], count: int) -> int:
        """`count` convolutions that take turns between two (filters, size) pairs."""
        for turn in range(count):
            self.conv(*(second if turn % 2 else first))
        return self.last

    def pool(self, size: int = 2, stride: int = 2) -> int:
        return self.add(MaxPool(size, stride, padding=size - 1))

    def route(self, *sources: int) -> int:
        return self.add(Route(sources))

    def shortcut(self, source: int, activation: Activation = "linear") -> int:
        return self.add(Shortcut((source,), activation))

    def predict(self, head: Head) -> int:
        """A v2 or v3 head, with the linear convolution that feeds it."""
        return self.add(Conv(head.needs), head)

    def spec(self, side: int, notes: Notes = ()) -> Spec:
        return Spec(side, side, tuple(self.layers), notes=notes)
