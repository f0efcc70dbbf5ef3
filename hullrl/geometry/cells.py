"""Convex sets of weights, kept as both walls and corners (the double description method).

Every test compares a sum with the size of its own terms, so a change of units changes nothing.
Points, segments and other flat cells need no special care.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np

from hullrl._arrays import Flags, Floats, Indices
from hullrl._memory import require_memory
from hullrl.errors import InputError

_FLUSH = 1e-11  # A corner this near a wall, as a share of the terms, is on it.
EDGE = 1e-9  # The same for a user's weight.
_ROUNDING = 2e-15  # The relative rounding error of a vertex coordinate.


@dataclass(frozen=True, eq=False)
class Cell:
    """The weights with `walls @ w <= 0`, which are the mixtures of `corners`. Never empty.

    Attributes
    ----------
    walls, doubts : [m, d]
        The half-spaces, and how far rounding may have moved each entry.
    corners : [k, d]
        Each sums to 1.
    touches : [k, m]
        Which corner lies on which wall.
    """

    walls: Floats
    doubts: Floats
    corners: Floats
    touches: Flags

    @staticmethod
    def simplex(d: int) -> Cell:
        """Return the cell of all weights."""
        return Cell(-np.eye(d), np.zeros((d, d)), np.eye(d), ~np.eye(d, dtype=np.bool_))

    @staticmethod
    def spanned(weights: Floats) -> Cell:
        """Return the convex hull of `weights`, `[n, d]`."""
        cell, (walls, doubt) = Cell.simplex(weights.shape[1]), _walls_around(weights)
        for wall in walls:
            cell = cell.cut(wall, doubt) or cell
        return cell

    @property
    def center(self) -> Floats:
        return np.asarray(self.corners.sum(axis=0) / len(self.corners))

    @cached_property
    def probes(self) -> Floats:
        """The corners, and last the centre."""
        return np.vstack([self.corners, self.center])

    def flush(self, walls: Floats) -> Floats:
        """Return the height over each of `walls` below which each corner counts as on it."""
        return _FLUSH * np.abs(walls) @ self.corners.T

    def holds(self, weights: Floats) -> Flags:
        """Return which of `weights`, `[n, d]`, lie in the cell or on its edge."""
        loose = self.walls - self.doubts - EDGE * np.abs(self.walls)
        return np.asarray((weights @ loose.T <= 0).all(axis=1))

    def sides(self, wall: Floats, doubt: Floats) -> tuple[Floats, Flags, Flags]:
        """Return each corner's height over a wall, and which are clearly inside and outside."""
        heights, band = self.corners @ wall, self.corners @ (doubt + _FLUSH * np.abs(wall))
        return heights, heights < -band, heights > band

    def cut(self, wall: Floats, doubt: Floats) -> Cell | None:
        """Return the part with `wall @ w <= 0`, or None. `doubt` is the rounding in `wall`."""
        wall = np.where(np.abs(wall) <= doubt, 0.0, wall)
        heights, inside, outside = self.sides(wall, doubt)
        if not outside.any():
            return self
        if outside.all():
            return None
        near, far, shared = self._edges(inside.nonzero()[0], outside.nonzero()[0])
        made = heights[far, None] * self.corners[near] - heights[near, None] * self.corners[far]
        corners = np.concatenate([self.corners[~outside], made / made.sum(axis=1, keepdims=True)])
        touches = np.ones((len(corners), len(self.walls) + 1), dtype=np.bool_)
        touches[:, :-1] = np.concatenate([self.touches[~outside], shared])
        touches[: len(corners) - len(made), -1] = ~inside[~outside]
        used = np.asarray(touches.any(axis=0))
        used[-1] = True
        walls, doubts = (
            np.concatenate([old, new[None]])[used]
            for old, new in ((self.walls, wall), (self.doubts, doubt))
        )
        return Cell(walls, doubts, corners, touches[:, used])

    def within(self, walls: Floats, doubts: Floats) -> Cell | None:
        """Return the part inside all of `walls`, `[m, d]`, of which most may be redundant."""
        cell: Cell | None = self
        doubts = np.broadcast_to(doubts, walls.shape)
        while cell is not None and len(walls):
            sizes = (np.abs(walls) + doubts / _FLUSH) @ cell.corners.T + 1e-300
            excess = (walls @ cell.corners.T / sizes).max(axis=1)
            worst, open_ = excess.argmax(), excess > _FLUSH
            cell, open_[worst] = cell.cut(walls[worst], doubts[worst]), False
            walls, doubts = walls[open_], doubts[open_]
        return cell

    def halves(self, points: Floats, doubt: Floats) -> list[Cell]:
        """Split where two of `points`, the best at each of `probes`, tie; or return no cells."""
        values = points @ self.probes.T
        leads = values.diagonal() - values
        first, second = divmod(int(np.minimum(leads, leads.T).argmax()), len(points))
        if min(leads[first, second], leads[second, first]) <= doubt @ self.center:
            first, second = -1, int(leads[-1].argmax())
        wall = points[first] - points[second]
        parts = [self.cut(wall, doubt), self.cut(-wall, doubt)]
        return [] if self in parts else [part for part in parts if part]

    def faces(self) -> Iterator[Cell]:
        """Yield the part that lies on each wall, unless that is all or nothing."""
        for wall, doubt, on in zip(self.walls, self.doubts, self.touches.T, strict=True):
            if on.any() and not on.all():
                yield Cell(
                    np.vstack([self.walls, -wall]),
                    np.vstack([self.doubts, doubt]),
                    self.corners[on],
                    np.pad(self.touches[on], ((0, 0), (0, 1)), constant_values=True),
                )

    def without(self, other: Cell) -> list[Cell]:
        """Return cells that cover what `other` does not, and share only edges with it."""
        common = self.within(other.walls, other.doubts)
        if common is None or common.dimension < self.dimension:
            return [self]
        parts, rest = [], self
        for wall, doubt in zip(other.walls, other.doubts, strict=True):
            if rest.sides(wall, doubt)[2].any() and (part := rest.cut(-wall, doubt)):
                parts.append(part)
                rest = rest.cut(wall, doubt) or rest
        return parts

    @cached_property
    def dimension(self) -> int:
        """0 for a point, 1 for a segment, and so on."""
        face, steps = np.ones(len(self.corners), dtype=np.bool_), 0
        while (size := np.count_nonzero(face)) > 1:
            counts = self.touches[face].sum(axis=0)
            if not (counts := np.where(counts < size, counts, 0)).any():
                break
            face, steps = face & self.touches[:, counts.argmax()], steps + 1
        return steps

    @cached_property
    def simplices(self) -> tuple[Indices, Floats]:
        """The corners of simplices that tile the cell, and the size of each.

        Unless the cell is flat, a size is a share of all weights.
        """
        tiles = _triangulation(self.touches, self.dimension)
        d = self.corners.shape[1]
        require_memory(24 * tiles.size * d, "measuring this region", "use fewer objectives")
        points = self.corners[tiles]
        if self.dimension == d - 1:
            return tiles, np.abs(np.linalg.det(points))
        edges = (points[:, 1:] - points[:, :1]).swapaxes(1, 2)
        return tiles, np.linalg.svd(edges, compute_uv=False).prod(axis=1)

    def _edges(self, near: Indices, far: Indices) -> tuple[Indices, Indices, Flags]:
        """Return the neighbouring pairs among two sets of corners, and the walls they share."""
        touches = self.touches.astype(np.float32)
        first, second = (touches[near] @ touches[far].T >= self.corners.shape[1] - 2).nonzero()
        near, far = near[first], far[second]
        shared = self.touches[near] & self.touches[far]
        # Two corners span an edge if no third lies on all the walls that they share.
        alone = (shared @ (1 - touches).T == 0).sum(axis=1) == 2
        return near[alone], far[alone], shared[alone]


def allowed_cell(d: int, walls: Floats | None) -> Cell:
    """Return the weights that a table covers: those with `walls @ w <= 0`."""
    cell = Cell.simplex(d)
    for wall in () if walls is None else walls:
        cell = cell.cut(wall, np.zeros(d)) or cell
    return cell


def compute_optimal_cell(
    allowed: Cell, points: Floats, index: int, ties: Floats | float = 0.0
) -> Cell | None:
    """Return the part of `allowed` in which `points[index]` is the best of `points`, `[n, d]`.

    `ties` holds the tie margins, and broadcasts to `[n, d]`.
    """
    differences = points - points[index]
    margins = np.broadcast_to(ties, points.shape)
    margins = np.maximum(margins, margins[index])
    # Margins can be far above rounding on a loose solve and must not cover a whole cell, so they
    # apply only to objectives in which all points tie.
    is_constant = (np.abs(differences) <= margins).all(axis=0)
    rounding_errors = _ROUNDING * np.maximum(np.abs(points), np.abs(points[index]))
    return allowed.within(differences, margins * is_constant + rounding_errors)


def _triangulation(touches: Flags, dimension: int) -> Indices:
    """Join each face's first corner to the tiles of the facets that lack it. Faces are bit sets."""
    walls = {sum(1 << corner for corner in on.nonzero()[0].tolist()) for on in touches.T}

    def facets(face: int) -> Iterator[int]:
        parts = {face & wall for wall in walls} - {face, 0}
        return (a for a in sorted(parts) if not any(a != b and a & b == a for b in parts))

    @cache
    def tiles(face: int, left: int) -> Indices:
        first = face & -face
        if not left:
            return np.array([[first.bit_length() - 1]])
        bases = [tiles(facet, left - 1) for facet in facets(face) if not facet & first]
        require_memory(
            200 * sum(base.size for base in bases), "measuring this region", "use fewer objectives"
        )
        joined = np.concatenate([np.empty((0, left), dtype=np.int64), *bases])
        return np.column_stack([joined, np.full(len(joined), first.bit_length() - 1)])

    return tiles((1 << len(touches)) - 1, dimension)


def _walls_around(weights: Floats) -> tuple[Floats, Floats]:
    """Return the walls of the cone that `weights` span, and the rounding in their entries."""
    from scipy.spatial import ConvexHull, QhullError

    d = weights.shape[1]
    units, rays = np.ones(d), weights
    for _ in range(30):  # Balancing rows and columns takes the objectives' units out.
        rays = rays / rays.sum(axis=1, keepdims=True)
        sizes = np.where(rays.any(axis=0), rays.sum(axis=0), 1)
        rays, units = rays / sizes, units * sizes
    rays = rays / rays.sum(axis=1, keepdims=True)
    _, spreads, axes = np.linalg.svd(np.linalg.qr(rays, mode="r"))
    rank = np.count_nonzero(spreads > 1e-12 * spreads[0])
    walls = [axes[rank:], -axes[rank:]]
    if rank > 1:
        frame = axes[:rank] / spreads[:rank, None]
        try:
            hull = ConvexHull(np.vstack([rays @ frame.T, np.zeros(rank)]), qhull_options="Q12")
        except QhullError as error:
            reason = str(error).splitlines()[0]
            raise InputError(f"these weights are too nearly degenerate: {reason}") from None
        sides = hull.equations[(hull.simplices == len(rays)).any(axis=1), :-1]
        walls.append(np.unique(sides, axis=0) @ frame)
    stacked = np.vstack(walls)
    return stacked / np.abs(stacked).max(axis=1, keepdims=True) / units, 1e-13 / units
