"""A convex hull of value vectors, with the operations of the hull recurrence."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from hullrl._arrays import Flags, Floats, as_floats, frozen
from hullrl._memory import require_memory
from hullrl.errors import InputError
from hullrl.geometry.pruning import vertices
from hullrl.geometry.scaling import zero_residues

_EQUALITY_RTOL = 1e-9
_RESIDUE_TOLERANCE = 1e-12


class Hull:
    """The vectors, of those given, that are best for some non-negative weight.

    `a + b` holds the best sums of a point from each, `vector + a` and `p * a` move and scale it,
    and `a | b` is the hull of both. So the recurrence reads as it does on paper:

        Q[s, a] = sum(p * (r + discount * V[t]) for t, p, r in outcomes(s, a))
        V[s] = Hull.union(Q[s, a] for a in actions(s))

    Parameters
    ----------
    points : [n, d]
        Value vectors, in any order.
    minimize : [d] of bool, optional
        The objectives of which less is better.

    Examples
    --------
    >>> Hull([[1, 0], [0.4, 0.4]]) | Hull([[0, 1]])
    Hull([[0.0, 1.0], [1.0, 0.0]])
    >>> [10, 0] + 0.5 * Hull([[1, 0], [0, 1]])
    Hull([[10.0, 0.5], [10.5, 0.0]])
    """

    __slots__ = ("_points", "_signs")
    __array_ufunc__ = None  # Makes numpy leave `vector + hull` to this class.

    def __init__(self, points: ArrayLike, *, minimize: ArrayLike = False) -> None:
        array = as_floats(points, "a hull's points")
        if array.ndim != 2 or array.size == 0:
            raise InputError(f"a hull's points must have shape [n, d], not {list(array.shape)}")
        if np.shape(minimize) not in ((), array.shape[1:]) or np.asarray(minimize).dtype != bool:
            raise InputError(
                f"`minimize` must be True or False for each of {array.shape[1]} objectives"
            )
        signs = np.where(minimize, -1.0, np.ones(array.shape[1]))
        self._set(array[vertices(array * signs)], signs)

    @classmethod
    def of_vertices(cls, points: Floats, signs: Floats) -> Hull:
        """Return the hull of points known to be its vertices; `signs` is -1 where minimised."""
        hull = cls.__new__(cls)
        hull._set(points, signs)
        return hull

    @staticmethod
    def union(hulls: Iterable[Hull]) -> Hull:
        """Return the hull of all the points of `hulls`."""
        listed = list(hulls)
        if not listed or not all(isinstance(hull, Hull) for hull in listed):
            raise InputError("a union needs one or more hulls; `Hull(points)` makes one")
        for hull in listed[1:]:
            listed[0]._require_like(hull)
        return Hull(np.vstack([hull.points for hull in listed]), minimize=listed[0].minimize)

    def _set(self, points: Floats, signs: Floats) -> None:
        self._points = frozen(points[np.lexsort(points.T[::-1])] + 0.0, np.float64)
        self._signs = signs

    @property
    def points(self) -> Floats:
        """`[n, d]`: the vertices, in rising order of the first objective."""
        return self._points

    @property
    def minimize(self) -> Flags:
        """`[d]`: whether less is better in each objective."""
        return self._signs < 0

    def value(self, weight: ArrayLike) -> float:
        """Return the best weighted sum of a vertex. A minimised objective counts against it."""
        vector = self._vector(weight, "a weight")
        if vector.min() < 0:
            raise InputError(f"a hull answers only for weights of 0 or more, not {vector.min():g}")
        return float((self.points @ (vector * self._signs)).max())

    def __reduce__(self) -> tuple[Any, ...]:
        return Hull.of_vertices, (self.points, self._signs)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Floats:
        return np.array(self.points, dtype=dtype, copy=copy)

    def __len__(self) -> int:
        return len(self.points)

    def __iter__(self) -> Iterator[Floats]:
        return iter(self.points)

    def __repr__(self) -> str:
        if len(self) > 12:
            return f"<Hull of {len(self):,} points in {len(self._signs)} objectives>"
        direction = f", minimize={self.minimize.tolist()}" if self.minimize.any() else ""
        return f"Hull({self.points.tolist()}{direction})"

    def __eq__(self, other: object) -> bool:
        """Whether the vertices are the same, to nine significant digits of each coordinate."""
        if not isinstance(other, Hull):
            return NotImplemented
        if self.points.shape != other.points.shape or (self._signs != other._signs).any():
            return False
        stacked = zero_residues(np.vstack([self.points, other.points]), _RESIDUE_TOLERANCE)
        own_points, other_points = np.split(stacked, 2)
        return _contains_all(own_points, other_points) and _contains_all(other_points, own_points)

    __hash__ = None  # type: ignore[assignment]

    def __add__(self, other: Hull | ArrayLike) -> Hull:
        if not isinstance(other, Hull):
            return Hull.of_vertices(self.points + self._vector(other, "a vector"), self._signs)
        self._require_like(other)
        if min(len(self), len(other)) == 1:
            return Hull.of_vertices(self.points + other.points, self._signs)
        if len(self._signs) == 2:
            return Hull(self._merged(other), minimize=self.minimize)
        require_memory(
            100 * self.points.size * len(other), "this sum of hulls", "solve more loosely"
        )
        sums = (self.points[:, None] + other.points).reshape(-1, len(self._signs))
        return Hull(sums, minimize=self.minimize)

    __radd__ = __add__

    def __mul__(self, factor: ArrayLike) -> Hull:
        factors = self._vector(factor, "a factor")
        if factors.min() < 0:
            raise InputError(f"a hull can only be scaled by 0 or more, not by {factors.min():g}")
        if factors.min() == 0:
            return Hull(self.points * factors, minimize=self.minimize)
        return Hull.of_vertices(self.points * factors, self._signs)

    __rmul__ = __mul__

    def __or__(self, other: Hull) -> Hull:
        return Hull.union([self, other]) if isinstance(other, Hull) else NotImplemented

    def _merged(self, other: Hull) -> Floats:
        """Return the sums that can be vertices in two objectives: edges join in order of slope."""
        runs, rises = np.abs(np.vstack([np.diff(hull.points, axis=0) for hull in (self, other)])).T
        # Unlike angles, slopes keep their relative precision beside an extreme edge.
        with np.errstate(divide="ignore", over="ignore", invalid="ignore"):
            flatter_first = np.argsort(self._signs[0] * rises / runs, kind="stable")
        own = np.append(0, np.cumsum(flatter_first < len(self) - 1))
        return np.asarray(self.points[own] + other.points[np.arange(len(own)) - own])

    def _vector(self, given: Any, what: str) -> Floats:
        vector = as_floats(given, what)
        if vector.shape not in ((), self._signs.shape):
            raise InputError(
                f"{what} for this hull holds {len(self._signs)} numbers, not {given!r}"
            )
        return vector * np.ones(len(self._signs))

    def _require_like(self, other: Hull) -> None:
        if not np.array_equal(self._signs, other._signs):
            raise InputError("hulls combine only if they have the same objectives and directions")


def _contains_all(points: Floats, queries: Floats) -> bool:
    """Return whether each row of `queries` is within `_EQUALITY_RTOL` of a row of `points`."""
    return all(
        (np.abs(points - query) <= _EQUALITY_RTOL * np.abs(query)).all(axis=1).any()
        for query in queries
    )
