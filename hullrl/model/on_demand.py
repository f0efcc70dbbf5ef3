"""A sequence of things that are costly to make, such as whole policies."""

from collections.abc import Callable, Sequence
from typing import Any, overload


class OnDemand[Item](Sequence[Item]):
    """A sequence whose items are made when first asked for."""

    def __init__(self, size: int, make: Callable[[int], Item]) -> None:
        self._size, self._make = size, make
        self._made: dict[int, Item] = {}

    def __len__(self) -> int:
        return self._size

    def __repr__(self) -> str:
        return f"<{self._size:,} items, made on demand>"

    def __reduce__(self) -> tuple[Any, ...]:
        return tuple, (list(self),)

    @overload
    def __getitem__(self, index: int) -> Item: ...
    @overload
    def __getitem__(self, index: slice) -> list[Item]: ...
    def __getitem__(self, index: int | slice) -> Item | list[Item]:
        place = range(self._size)[index]
        if isinstance(place, range):
            return [self[each] for each in place]
        if place not in self._made:
            self._made[place] = self._make(place)
        return self._made[place]
