"""Sets of weights: the answer to "for which preferences?", and a range to solve for."""

from __future__ import annotations  # `inspect.signature` must not evaluate lazy imports.

from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from html import escape
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from hullrl._arrays import Flags, Floats, as_count, as_floats, frozen
from hullrl.errors import InputError
from hullrl.geometry.cells import EDGE, Cell, allowed_cell, compute_optimal_cell
from hullrl.model.objectives import MOST_OBJECTIVES, Objectives, Weight
from hullrl.model.on_demand import OnDemand

if TYPE_CHECKING:
    from shapely import Geometry

Intervals = list[tuple[float, float]]


class WeightRegion:
    """A closed set of weights, convex or not. It may be a segment, a point or empty.

    Only a weight's direction matters. `a & b` intersects regions and `a | b` unites them. Name an
    objective by its name or its position.

    Attributes
    ----------
    objectives : tuple of str
        Their names, which are `w0`, `w1`, ... if none were given.

    Examples
    --------
    >>> region = WeightRegion.from_vertices([[1, 1], [1, 3]], objectives=["cost", "effect"])
    >>> region
    <WeightRegion, 25% of all weights: cost 0.25 to 0.5; effect 0.5 to 0.75; effect per cost 1 to 3>
    >>> region.contains({"cost": 10, "effect": 20})
    True
    """

    def __init__(self, cells: Iterable[Cell | None], objectives: Sequence[str] | int) -> None:
        """Gather `cells` that share only edges. `objectives` are names, or just a count."""
        self._named = not isinstance(objectives, int)
        self._criteria = _criteria(objectives)
        self.objectives = self._criteria.names
        self.cells = _tidied([cell for cell in cells if cell is not None])

    @classmethod
    def from_vertices(
        cls, rows: ArrayLike | Sequence[Weight], *, objectives: Sequence[str] | None = None
    ) -> WeightRegion:
        """Return all mixtures of some weights, `[n, d]` or mappings by name."""
        named = [r for r in rows if isinstance(r, Mapping)] if isinstance(rows, Sequence) else []
        if named:
            names = objectives or list(dict.fromkeys(name for row in named for name in row))
            rows, objectives = _criteria(names).weights(rows), names
        array, layout = _table(rows, "a region's vertices", objectives)
        if not len(array):
            return cls([], layout)
        weights = np.array([_criteria(layout).weight(row) for row in array])
        return cls([Cell.spanned(weights)], layout)

    @classmethod
    def from_inequalities(
        cls, rows: ArrayLike, limits: ArrayLike = 0, *, objectives: Sequence[str] | None = None
    ) -> WeightRegion:
        """Return the weights that sum to 1 and have `rows @ w <= limits`, `[m, d]` and `[m]`."""
        array, layout = _table(rows, "a region's inequalities", objectives)
        bounds = as_floats(limits, "limits")
        if bounds.shape not in ((), (len(array),)):
            raise InputError(f"limits must be one number, or one for each of {len(array)} rows")
        d = array.shape[1]
        return cls([Cell.simplex(d).within(array - bounds.reshape(-1, 1), np.zeros(d))], layout)

    @property
    def is_empty(self) -> bool:
        return not self.cells

    @property
    def dimension(self) -> int:
        """-1 if empty, 0 for points, 1 for segments, and at most one less than the objectives."""
        return max((cell.dimension for cell in self.cells), default=-1)

    @cached_property
    def volume(self) -> float:
        """The share of all weights that sum to 1. It depends on the objectives' units."""
        full = self.dimension == len(self.objectives) - 1
        return min(1.0, float(self._tiles[1].sum())) if full else 0.0

    @property
    def center(self) -> Floats:
        """`[d]`: a weight inside the region, which sums to 1."""
        self._require_weights("center")
        cells = [cell for cell in self.cells if cell.dimension == self.dimension]
        if len(cells) == 1 or len(self.objectives) > 4:  # There, measuring costs too much.
            return max(cells, key=lambda cell: len(cell.corners)).center
        sizes = np.array([cell.simplices[1].sum() for cell in cells]) + 1e-300
        mean = sizes / sizes.sum() @ [cell.center for cell in cells]
        return np.asarray(mean) if self.contains(mean) else cells[sizes.argmax()].center

    @property
    def pieces(self) -> list[Floats]:
        """The corners, `[k, d]`, of each convex piece."""
        return [frozen(cell.corners, np.float64) for cell in self.cells]

    @property
    def ranges(self) -> dict[str, Intervals]:
        """For each objective, the `(low, high)` intervals of its share of the weight."""
        return {
            name: _merged(corners[:, at] for corners in self.pieces)
            for at, name in enumerate(self.objectives)
        }

    @cached_property
    def polygon(self) -> Geometry:
        """With three objectives, the region as a shapely geometry of the first two weights."""
        from hullrl.geometry.planar import outline

        if len(self.objectives) != 3:
            raise InputError(
                f"a polygon needs three objectives, not {len(self.objectives)}; "
                "use `ranges`, `ratio` or `pieces`"
            )
        return outline(self.cells)

    def contains(self, w: Weight) -> bool:
        """Return whether a weight lies in the region or on its edge."""
        weight = self._criteria.weight(w)
        return bool(self.holds(weight[None] / weight.max())[0])

    def holds(self, weights: Floats, objectives: Sequence[str] | None = None) -> Flags:
        """Return `contains` for each of `weights`, `[n, d]`, whose columns are `objectives`."""
        if objectives is not None:
            weights = weights[:, np.argsort(self.positions(objectives))]
        inside = np.zeros(len(weights), dtype=np.bool_)
        for cell in self.cells:
            inside |= cell.holds(weights)
        return inside

    __contains__ = contains

    def ratio(self, a: str | int, per: str | int) -> Intervals:
        """Return the `(low, high)` intervals of `w[a] / w[per]`, rising. `high` may be `inf`."""
        pair = [self._position(a), self._position(per)]
        columns = (corners[:, pair][corners[:, pair].any(axis=1)].T for corners in self.pieces)
        with np.errstate(divide="ignore", over="ignore"):
            return _merged([above / below for above, below in columns if len(above)])

    def sample(self, count: int, *, seed: int | np.random.Generator | None = None) -> Floats:
        """Return `[count, d]` weights that sum to 1, drawn uniformly from the region."""
        self._require_weights("samples")
        random, (tiles, sizes) = np.random.default_rng(seed), self._tiles
        sizes = sizes + 1e-300
        drawn = tiles[random.choice(len(tiles), as_count(count, "count"), p=sizes / sizes.sum())]
        shares = random.dirichlet(np.ones(tiles.shape[1]), len(drawn))
        return np.asarray(np.einsum("nk,nkd->nd", shares, drawn))

    def walls(self, objectives: Sequence[str]) -> Floats:
        """Return `[m, d]`: the region's convex hull is the weights with `walls @ w <= 0`."""
        self._require_weights("weights to solve for")
        order = self.positions(objectives, partly=True)
        corners = np.pad(np.vstack(self.pieces), ((0, 0), (0, 1)))[:, order]
        walls = Cell.spanned(corners).walls
        return np.asarray(walls[(walls > 0).any(axis=1)])

    def __and__(self, other: WeightRegion) -> WeightRegion:
        if not isinstance(other, WeightRegion):
            return NotImplemented
        theirs, layout = self._aligned(other)
        return WeightRegion(
            (a.within(b.walls, b.doubts) for a in self.cells for b in theirs), layout
        )

    def __or__(self, other: WeightRegion) -> WeightRegion:
        if not isinstance(other, WeightRegion):
            return NotImplemented
        added, layout = self._aligned(other)
        for cell in self.cells:
            added = [part for piece in added for part in piece.without(cell)]
        return WeightRegion([*self.cells, *added], layout)

    def __bool__(self) -> bool:
        return not self.is_empty

    def __repr__(self) -> str:
        extent, *facts = self.describe()
        return f"<WeightRegion, {extent}{': ' * bool(facts)}{'; '.join(facts)}>"

    def _repr_html_(self) -> str:
        extent, *facts = map(escape, self.describe())
        return f"<p>Weight region, {extent}</p><ul>{''.join(f'<li>{f}</li>' for f in facts)}</ul>"

    def summary(self) -> dict[str, Any]:
        """Return the region as plain data for JSON. A ratio without an upper end has None."""
        first, *others = self.objectives
        ratios = {
            f"{name} per {first}": [
                [end if end < np.inf else None for end in ends] for ends in self.ratio(name, first)
            ]
            for name in others
        }
        return {
            "is_empty": self.is_empty,
            "volume": self.volume,
            "center": None if self.is_empty else self.center.tolist(),
            "ranges": self.ranges,
            "ratios": ratios,
            "pieces": [corners.tolist() for corners in self.pieces],
        }

    def describe(self) -> list[str]:
        """Return lines for people: the size, each weight's range, and its ratio to the first."""
        if self.is_empty:
            return ["empty"]
        first, *others = self.objectives
        if self.dimension < len(others):
            extent = f"flat, of dimension {self.dimension}"
            if self.dimension == 0:
                extent = "a single weight" if len(self.cells) == 1 else "separate weights"
        else:
            extent = f"{100 * self.volume:.4g}% of all weights"
        spans = [
            *self.ranges.items(),
            *((f"{a} per {first}", self.ratio(a, first)) for a in others),
        ]
        return [extent, *(f"{name} {_in_words(parts)}" for name, parts in spans if parts)]

    @cached_property
    def _tiles(self) -> tuple[Floats, Floats]:
        """The corners and sizes of simplices that tile the pieces of the highest dimension."""
        dimension = self.dimension
        cells = [cell for cell in self.cells if cell.dimension == dimension]
        return (
            np.concatenate([cell.corners[cell.simplices[0]] for cell in cells]),
            np.concatenate([cell.simplices[1] for cell in cells]),
        )

    def _position(self, objective: str | int) -> int:
        if isinstance(objective, int | np.integer) and 0 <= objective < len(self.objectives):
            return int(objective)
        return self._criteria.index(objective)  # type: ignore[arg-type]

    def positions(self, names: Sequence[str], partly: bool = False) -> list[int]:
        """Return the column of each of `names`; if `partly`, -1 for one that has no weight."""
        own = self.objectives
        if not self._named and len(own) == len(names):
            return list(range(len(own)))
        if self._named and set(own) <= set(names) and (partly or len(own) == len(names)):
            return [own.index(name) if name in own else -1 for name in names]
        held = ", ".join(own) if self._named else f"{len(own)} objectives"
        raise InputError(f"the region holds weights of {held}, not of {', '.join(names)}")

    def _aligned(self, other: WeightRegion) -> tuple[list[Cell], Sequence[str] | int]:
        """Return the other's cells in this one's order of objectives, and the result's names."""
        if not self._named:
            self.positions(other.objectives)
            return list(other.cells), other.objectives if other._named else len(self.objectives)
        at = other.positions(self.objectives)
        return [
            Cell(cell.walls[:, at], cell.doubts[:, at], cell.corners[:, at], cell.touches)
            for cell in other.cells
        ], self.objectives

    def _require_weights(self, what: str) -> None:
        if self.is_empty:
            raise InputError(f"the region is empty, so it has no {what}")


def regions_of(
    gains: Floats, objectives: Sequence[str], walls: Floats | None, ties: Floats
) -> Sequence[WeightRegion]:
    """Return for each vertex, `[n, d]`, the weights for which it is best, made on demand.

    `ties` holds the tie margins, `[d]` or `[n, d]`.
    """
    allowed = allowed_cell(len(objectives), walls)

    def build_region(index: int) -> WeightRegion:
        return WeightRegion([compute_optimal_cell(allowed, gains, index, ties)], objectives)

    return OnDemand(len(gains), build_region)


def _criteria(layout: Sequence[str] | int) -> Objectives:
    return Objectives.checked(
        [f"w{k}" for k in range(layout)] if isinstance(layout, int) else layout
    )


def _table(rows: Any, what: str, names: Sequence[str] | None) -> tuple[Floats, Sequence[str] | int]:
    """Return a user's rows, and their columns' names or count."""
    array = as_floats(rows, what)
    width = None if names is None else len(_criteria(names))
    if array.ndim != 2 or array.shape[1] not in (
        [width] if width else range(1, MOST_OBJECTIVES + 1)
    ):
        raise InputError(
            f"{what} must have shape [n, {width or 'objectives'}], not {list(array.shape)}"
        )
    return array, array.shape[1] if names is None else names


def _tidied(cells: list[Cell]) -> tuple[Cell, ...]:
    """Drop flat cells that others hold. With two objectives, join the cells that meet."""
    if len(cells) < 2:
        return tuple(cells)
    if (d := cells[0].corners.shape[1]) == 2:
        return _joined(cells)
    kept: list[Cell] = []
    for cell in sorted(cells, key=lambda cell: -cell.dimension):
        if cell.dimension == d - 1 or not any(other.holds(cell.corners).all() for other in kept):
            kept.append(cell)
    return tuple(kept)


def _joined(cells: list[Cell]) -> tuple[Cell, ...]:
    """Return the separate intervals of two objectives' weights that `cells` cover, in order."""

    def slope(weight: Floats) -> float:
        return float(weight[0]) / float(weight[1]) if weight[1] else np.inf

    runs: list[tuple[Floats, Floats, Cell | None]] = []
    for cell in sorted(cells, key=lambda cell: min(map(slope, cell.corners))):
        low, high = min(cell.corners, key=slope), max(cell.corners, key=slope)
        if not runs or slope(low) > slope(runs[-1][1]) * (1 + EDGE):
            runs.append((low, high, cell))
        elif slope(high) > slope(runs[-1][1]) * (1 + EDGE):
            runs[-1] = (runs[-1][0], high, None)
    return tuple(
        cell or allowed_cell(2, np.array([[-low[1], low[0]], [high[1], -high[0]]]))
        for low, high, cell in runs
    )


def _merged(groups: Iterable[Floats]) -> Intervals:
    """Return the intervals that some groups of numbers span, joined where they meet."""
    merged: Intervals = []
    for low, high in sorted((float(group.min()), float(group.max())) for group in groups):
        if merged and low <= merged[-1][1] * (1 + EDGE):
            merged[-1] = (merged[-1][0], max(high, merged[-1][1]))
        else:
            merged.append((low, high))
    return merged


def _in_words(intervals: Intervals) -> str:
    ends = ((f"{low:.6g}", f"{high:.6g}") for low, high in intervals)
    return " or ".join(low if low == high else f"{low} to {high}" for low, high in ends)
