"""Labels as JSON: a tuple is a list, and a frozenset is `{"frozenset": [...]}`."""

from collections.abc import Callable, Hashable, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from hullrl.archive.container import Array, Arrays, pack_json, take, unpack_json
from hullrl.errors import InputError
from hullrl.model.labels import Labels, require_present


class StoredLabels(Labels):
    """State labels that become Python objects on first use: many questions need none of them."""

    def __init__(self, arrays: Arrays, name: str, count: int) -> None:
        self.kind = "state"
        self._packed, self._name, self._count = take(arrays, name, "u", 1), name, count

    def __len__(self) -> int:
        return self._count

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), ({self._name: self._packed}, self._name, self._count)

    def finder(self) -> Callable[[Any], int]:
        return lambda label: self.positions[label]

    @cached_property
    def values(self) -> Sequence[Hashable]:  # type: ignore[override]
        labels = unpack_labels({self._name: self._packed}, self._name)
        if len(labels) != self._count:
            raise InputError(f"the file has {len(labels)} labels for {self._count} states")
        require_present(labels, "state")
        return labels


def pack_labels(labels: Sequence[Hashable], kind: str) -> Array:
    """Return `labels` as an array, or refuse if they would not come back equal."""
    if (packed := _packed_whole(labels)) is not None:
        return packed
    odd = next((label for label in labels if _packed_whole([label]) is None), labels[0])
    raise InputError(
        f"cannot store the {kind} {odd!r}: a file keeps labels made of strings, numbers, "
        "booleans, tuples and frozensets; rename it"
    )


def unpack_labels(arrays: Arrays, name: str) -> tuple[Hashable, ...]:
    """Return the distinct labels in the array `name`."""
    try:
        labels = _as_tuple(unpack_json(arrays, name, list))
    except KeyError, TypeError, RecursionError:
        raise InputError(f"the file's {name!r} holds something that is not a label") from None
    if len(set(labels)) != len(labels):
        raise InputError(f"the file's {name!r} holds a label twice")
    return labels


def as_plain(value: Any) -> Any:
    """Return a twin of `value` that JSON can hold: the `default` of `json.dumps`."""
    if isinstance(value, np.generic | np.ndarray) and value.dtype.kind in "biufU":
        return value.tolist()
    if isinstance(value, frozenset):
        return {"frozenset": sorted(value, key=repr)}
    raise TypeError(f"JSON cannot hold a {type(value).__name__}")


def from_plain(value: Any) -> Hashable:
    """Return the label that `json.loads` gave as `value`."""
    if isinstance(value, list):
        return _as_tuple(value)
    if isinstance(value, dict):
        return frozenset(_as_tuple(value["frozenset"]))
    return value  # type: ignore[no-any-return]


def _packed_whole(labels: Sequence[Hashable]) -> Array | None:
    try:
        packed = pack_json(list(labels), as_plain)
        return packed if unpack_labels({"labels": packed}, "labels") == tuple(labels) else None
    except TypeError, ValueError, RecursionError:
        return None


def _as_tuple(parts: list[Any]) -> tuple[Hashable, ...]:
    whole = tuple(parts)
    try:
        hash(whole)  # The quickest way to learn that nothing is nested.
    except TypeError:
        return tuple(map(from_plain, parts))
    return whole
