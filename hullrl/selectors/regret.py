"""The weight under which some choices lose least, by branch and bound.

A choice's regret is the best option's value less its own: a difference of convex functions, which
may have several local minima. Within a cell, holding each choice's best option fixed gives a
concave lower bound on the total, whose least value is at a corner.
"""

import heapq
from itertools import count

import numpy as np

from hullrl._arrays import Floats, Indices
from hullrl.geometry.cells import Cell, allowed_cell
from hullrl.selectors.lookahead import Lookahead

_MOST_CELLS = 4_000
_CLOSE = 1e-6


def regrets(lookahead: Lookahead, weight: Floats) -> Floats:
    """Return `[n]`: what each choice loses under `weight`; 0 if that is within the error."""
    losses = np.zeros(len(lookahead.shown))
    if len(which := lookahead.contested):
        own, rivals = lookahead.duel(which, weight[None])
        losses[which] = (rivals - own)[:, 0] @ weight
    return np.where(losses > weight @ (lookahead.slack + 2 * lookahead.doubt), losses, 0.0)


def least_regret(lookahead: Lookahead, counts: Indices) -> tuple[Floats, float]:
    """Return the weight of least total regret, and a total that no weight gets below."""
    table, which = lookahead.selector.table, lookahead.contested
    whole, ticket = allowed_cell(len(table.error), table.walls), count()
    if not len(which):
        return whole.center, 0.0
    times, blur = counts[which], lookahead.doubt + lookahead.slack
    best, least, floor = whole.center, np.inf, np.inf
    queue: list[tuple[float, int, Cell, Floats]] = []

    def visit(cell: Cell) -> None:
        nonlocal best, least
        totals, bound, bent = _survey(cell, *lookahead.duel(which, cell.probes), times)
        if totals.min() < least:
            best, least = cell.probes[totals.argmin()], float(totals.min())
        heapq.heappush(queue, (bound, next(ticket), cell, bent))

    visit(whole)
    for _ in range(_MOST_CELLS):
        if not queue or queue[0][0] >= least * (1 - _CLOSE) - best @ blur:
            break
        bound, _, cell, bent = heapq.heappop(queue)
        if not (halves := cell.halves(bent, lookahead.doubt)):
            floor = min(floor, bound)
        for half in halves:
            visit(half)
    return best, max(0.0, min(least, floor, queue[0][0] if queue else np.inf))


def _survey(
    cell: Cell, own: Floats, rivals: Floats, times: Indices
) -> tuple[Floats, float, Floats]:
    """Return the total regret at each probe, a lower bound, and the points of the sharpest bend."""
    probes = cell.probes
    best = np.where((((rivals - own) * probes).sum(axis=2) > 0)[..., None], rivals, own)
    mine, tops = (own * probes).sum(axis=2), (best * probes).sum(axis=2)
    # A choice that is best at the centre is bounded by 0 instead, which costs no splits.
    losing = tops[:, -1] > mine[:, -1]
    floors = (best[:, -1] @ probes.T - mine) * losing[:, None]
    lowest = int((times @ floors).argmin())
    worst = int((times * (tops - mine - floors)[:, lowest]).argmax())
    return times @ (tops - mine), float(times @ floors[:, lowest]), best[worst]
