"""The weights under which some choices are optimal.

A choice's value and its rivals' are both convex in the weight, so the answer need not be convex.
The search starts from all weights. Values at a cell's corners prove that a choice is best on all
of it or on none; where the choice's value is linear, the rivals cut the cell exactly; otherwise
the cell is split. Most choices are settled after a few splits, so only the edges take work.
"""

import numpy as np

from hullrl._arrays import Flags, Floats, Indices
from hullrl.errors import InputError
from hullrl.geometry.cells import Cell, allowed_cell
from hullrl.geometry.region import WeightRegion
from hullrl.selectors.circling import Circling
from hullrl.selectors.demonstrations import Demonstrations, read_choices
from hullrl.selectors.lookahead import Lookahead
from hullrl.selectors.weights import Selector

_MOST_CELLS = 50_000


def weights_for(selector: Selector, demonstrations: Demonstrations) -> WeightRegion:
    """Return the region of weights under which all of `demonstrations` are optimal."""
    lookahead = Lookahead(selector, read_choices(selector, demonstrations)[0])
    return region_of(lookahead, np.arange(len(lookahead.shown)))


def region_of(lookahead: Lookahead, which: Indices) -> WeightRegion:
    """Return the region for some of the choices."""
    mdp, table = lookahead.selector.mdp, lookahead.selector.table
    if lookahead.hopeless[which].any():
        return WeightRegion([], mdp.objectives)
    allowed = allowed_cell(mdp.n_objectives, table.walls)
    cells = _Search(lookahead).cover(allowed, np.intersect1d(which, lookahead.contested))
    if cells and mdp.horizon is None and mdp.discount == 1:
        cells = Circling(lookahead, which).earning(cells)
    return WeightRegion(cells, mdp.objectives)


class _Search:
    def __init__(self, lookahead: Lookahead) -> None:
        self._lookahead, self._doubt, self._visits = lookahead, lookahead.doubt, 0
        # With many objectives, following an edge more closely than the error takes countless cells.
        self._grace = lookahead.slack * (len(lookahead.slack) > 3)

    def cover(self, cell: Cell, open_: Indices) -> list[Cell]:
        """Return the parts of `cell` in which the `open_` choices are all best."""
        while len(open_):
            self._count()
            own, rivals = self._lookahead.duel(open_, cell.probes)
            own, corners = own + self._lookahead.slack, cell.corners.T
            # Each is `[choices, probes, corners]`: the point found at a probe, valued at a corner.
            mine, theirs = own @ corners, rivals @ corners
            band, grace = self._doubt @ corners, self._grace @ corners
            my_best, their_best = mine.max(axis=1, keepdims=True), theirs.max(axis=1, keepdims=True)
            if (theirs > my_best + band + cell.flush(own - rivals)).all(axis=2).any():
                return []
            unsettled = ~(mine >= their_best - band - grace).all(axis=2).any(axis=1)
            bends = (my_best - mine[:, -1:])[:, 0] - band
            linear = unsettled & (bends <= 0.8 * grace).all(axis=1)
            if unsettled.any() and not linear.any():
                deficits = (their_best - my_best).max(axis=(1, 2))
                worst = np.where(unsettled, deficits, -np.inf).argmax()
                if halves := cell.halves(own[worst], self._doubt):
                    return self._cover_halves(cell, halves, _narrowed(open_, unsettled))
                linear[worst] = True  # It bends by no more than rounding.
            part = self._cut(cell, own[linear, -1], rivals[linear], bends[linear])
            if part is None:
                return []
            open_, cell = _narrowed(open_, unsettled & ~linear if part is cell else unsettled), part
        return [cell]

    def _cut(self, cell: Cell, own: Floats, rivals: Floats, bends: Floats) -> Cell | None:
        """Return where no rival beats the own point, raised by as much as its value bends."""
        grace = self._grace @ cell.corners.T
        shares = np.divide(bends, grace, out=np.zeros_like(bends), where=grace > 0)
        own = own + shares.max(axis=1, keepdims=True, initial=0) * self._grace
        return cell.within((rivals - own[:, None]).reshape(-1, own.shape[1]), self._doubt)

    def _cover_halves(self, cell: Cell, halves: list[Cell], open_: Indices) -> list[Cell]:
        parts = [part for half in halves for part in self.cover(half, open_)]
        return [cell] if parts == halves else parts

    def _count(self) -> None:
        self._visits += 1
        if self._visits > _MOST_CELLS:
            raise InputError(
                f"the edge of this region has over {_MOST_CELLS:,} pieces; give more "
                "demonstrations, or solve with a looser tolerance or for a `region`"
            )


def _narrowed(choices: Indices, kept: Flags) -> Indices:
    """Return the `kept` choices: the very same array if that is all, which `Lookahead` knows."""
    return choices if kept.all() else choices[kept]
