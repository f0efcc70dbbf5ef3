"""A model's objectives, and the weights that users put on them."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from hullrl._arrays import Floats, as_floats, frozen
from hullrl.errors import InputError, near_miss

MOST_OBJECTIVES = 8

Weight = ArrayLike | Mapping[str, float]


@dataclass(frozen=True)
class Objectives:
    """The objectives' names, which of them are costs, and the units to print beside them."""

    names: tuple[str, ...]
    minimize: tuple[str, ...] = ()
    units: tuple[tuple[str, str], ...] = ()

    @classmethod
    def checked(
        cls,
        names: str | Iterable[str],
        minimize: str | Iterable[str] | None = (),
        units: Mapping[str, str] | None = None,
    ) -> Objectives:
        """Return the objectives that a user described."""
        listed = _names(names, "objectives")
        if isinstance(names, set | frozenset) and len(listed) > 1:
            raise InputError("a set has no order; list the objectives in the order of the rewards")
        if not all(isinstance(name, str) and name for name in listed):
            raise InputError(f"objectives must be a list of names, not {names!r}")
        if not 1 <= len(listed) <= MOST_OBJECTIVES:
            raise InputError(
                f"a model has 1 to {MOST_OBJECTIVES} objectives, not {len(listed)}; "
                "add up the ones whose trade-off is already settled"
            )
        if repeated := [name for name in listed if listed.count(name) > 1]:
            raise InputError(f"two objectives are named {repeated[0]!r}; rename one")
        plain = cls(tuple(map(str, listed)))
        costs = set(map(plain.index, _names(() if minimize is None else minimize, "minimize")))
        if not isinstance(units, Mapping | None):
            raise InputError(f"units must be a mapping such as {{'cost': '$'}}, not {units!r}")
        labelled = {plain.index(name): str(unit) for name, unit in (units or {}).items()}
        return cls(
            plain.names,
            tuple(plain.names[index] for index in sorted(costs)),
            tuple((plain.names[index], labelled[index]) for index in sorted(labelled)),
        )

    def __len__(self) -> int:
        return len(self.names)

    @cached_property
    def signs(self) -> Floats:
        """`[d]`: -1 for a minimised objective, else 1. It turns rewards into gains and back."""
        return frozen([-1 if name in self.minimize else 1 for name in self.names], np.float64)

    def to_user(self, gains: Floats) -> Floats:
        """Return vectors in the user's own sign, with no negative zeros."""
        return gains * self.signs + 0.0

    def index(self, name: str) -> int:
        """Return the position of the objective called `name`."""
        if name not in self.names:
            hint = near_miss(name, self.names) or f"; there are {', '.join(map(repr, self.names))}"
            raise InputError(f"the model has no objective {name!r}{hint}")
        return self.names.index(name)

    def titles(self) -> list[str]:
        """Return each name with its unit, if it has one."""
        units = dict(self.units)
        return [f"{name} ({units[name]})" if name in units else name for name in self.names]

    def listed(self, given: Mapping[str, Any]) -> list[Any]:
        """Return the entries of a mapping by name in order, with 0 for missing names."""
        entries = [0.0] * len(self.names)
        for name, number in given.items():
            entries[self.index(name)] = number
        return entries

    def vector(self, given: Any, what: str) -> Floats:
        """Return `[d]` from a sequence, or from a mapping by name in which missing names are 0."""
        if _is_named(given):
            given = self.listed(given)
        vector = np.atleast_1d(as_floats(given, what))
        if vector.shape != (len(self),):
            raise InputError(
                f"{what} must hold one number for each of {', '.join(self.names)}, "
                f"but has shape {vector.shape}"
            )
        return vector

    def for_each(self, given: Any, what: str) -> Floats:
        """Return `[d]` from one number for all, or a sequence or mapping that leaves none out."""
        if _is_named(given):
            vector = self.vector(given, what)
            if missing := [name for name in self.names if name not in given]:
                raise InputError(f"{what} is not given for the objective {missing[0]!r}")
            return vector
        numbers = as_floats(given, what)
        return self.vector(numbers if numbers.ndim else np.full(len(self), numbers), what)

    def weight(self, given: Weight) -> Floats:
        """Return a user's weight as `[d]` non-negative numbers, not all zero."""
        weight = self.vector(given, "a weight")
        if weight.min() < 0:
            raise InputError(
                f"the weight of {self.names[weight.argmin()]!r} is {weight.min():g}, but weights "
                "are importances and cannot be negative; name a cost in `minimize` instead"
            )
        if weight.max() == 0:
            raise InputError("every weight is 0; give at least one objective a positive weight")
        return weight

    def weights(self, given: ArrayLike | Sequence[Weight]) -> Floats:
        """Return a batch of weights as `[n, d]`. Their values are checked where they are used."""
        if _is_named(given):
            return self._columns(given)
        if isinstance(given, Sequence) and any(hasattr(row, "keys") for row in given):
            return np.array([self.weight(row) for row in given])
        if isinstance(given, np.ndarray) and given.dtype == np.float64:
            batch = np.ascontiguousarray(given)
        else:
            batch = as_floats(given, "weights")
        if batch.size == 0:
            return np.empty((0, len(self)))
        if batch.ndim != 2 or batch.shape[1] != len(self):
            raise InputError(f"weights must have shape [n, {len(self)}], not {list(batch.shape)}")
        return batch

    def _columns(self, table: Any) -> Floats:
        """Return `[n, d]` from a column of weights for each name, as in a data frame."""
        columns = dict(table.items())
        numbers = as_floats(list(columns.values()), "weights")
        if numbers.ndim != 2:
            raise InputError("a batch holds one weight for each state; put them in a list")
        batch = np.zeros((numbers.shape[1], len(self)))
        batch[:, [self.index(name) for name in columns]] = numbers.T
        return batch


def _names(given: Any, what: str) -> tuple[Any, ...]:
    if not np.iterable(given):
        raise InputError(f"{what} must be a list of names, not {given!r}")
    return (given,) if isinstance(given, str) else tuple(given)


def _is_named(given: Any) -> bool:
    """Whether numbers go by name: in a mapping, or under text labels of a pandas object."""
    return hasattr(given, "keys") and (
        isinstance(given, Mapping) or any(isinstance(key, str) for key in given.keys())  # noqa: SIM118
    )
