"""The two-way map between users' labels and the indices that kernels work on."""

import operator
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from hullrl._arrays import Indices
from hullrl.errors import InputError, near_miss


def as_label(value: Any) -> Hashable:
    """Return a hashable twin of `value`: arrays and lists become tuples, dicts sorted pairs."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, list | tuple):
        return tuple(as_label(part) for part in value)
    if isinstance(value, Mapping):
        return tuple((key, as_label(value[key])) for key in sorted(value))
    return value  # type: ignore[no-any-return]


def require_present(labels: Iterable[Hashable], kind: str) -> None:
    """Refuse the labels that stand for a missing value, since nothing could look them up."""
    for label in labels:
        if label is None and kind == "state":
            raise InputError("a state cannot be None, which stands for the start; call it 'end'")
        if isinstance(label, float) and label != label:
            raise InputError(f"one of the {kind}s is NaN, as a blank cell gives; give it a label")


class Labels:
    """Distinct labels in order. A `range` stands for a model that has none of its own."""

    def __init__(self, values: Sequence[Hashable], kind: str = "state") -> None:
        self.values = values
        self.kind = kind

    def __len__(self) -> int:
        return len(self.values)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.values, self.kind)

    @cached_property
    def positions(self) -> Mapping[Any, int]:
        """Each label's index."""
        return {label: index for index, label in enumerate(self.values)}

    def finder(self) -> Callable[[Any], int]:
        """Return the quickest function from a label to its index. It raises for anything else."""
        if isinstance(self.values, range):
            return lambda label: self.values.index(operator.index(label))
        return self.positions.__getitem__

    def find(self, label: Any) -> int | None:
        """Return the index of `label`, or None."""
        if isinstance(self.values, range) and isinstance(label, int | np.integer):
            return int(label) if 0 <= label < len(self.values) else None
        try:
            return self.positions.get(label)
        except TypeError:  # An environment's raw observation, such as an array.
            twin = as_label(label)
            return self.positions.get(twin) if isinstance(twin, Hashable) else None

    def index(self, label: Any) -> int:
        """Return the index of `label`, or raise an error that suggests the nearest one."""
        index = self.find(label)
        if index is not None:
            return index
        if isinstance(self.values, range):
            hint = f"; its {self.kind}s are the integers 0 to {len(self.values) - 1}"
        else:
            hint = near_miss(label, self.values)
        raise InputError(f"the model has no {self.kind} {label!r}{hint}")

    def indices(self, labels: Iterable[Any]) -> Indices:
        """Return the index of each label."""
        if isinstance(labels, str) or not np.iterable(labels):
            raise InputError(f"a batch needs a list of {self.kind}s, not {labels!r}")
        if not isinstance(labels, Sequence | np.ndarray):
            labels = list(labels)
        if isinstance(self.values, range):
            array = np.asarray(labels)
            numbered = array.ndim == 1 and array.dtype.kind in "iu" and array.size > 0
            if numbered and array.min() >= 0 and array.max() < len(self.values):
                return array.astype(np.int64)
        try:
            return np.fromiter(map(self.positions.__getitem__, labels), np.int64, len(labels))
        except KeyError, TypeError:
            return np.array([self.index(label) for label in labels], dtype=np.int64)
