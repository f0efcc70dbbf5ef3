"""Within a simplex of weights: how far each state is from settled, and the model that is left.

Weights are scaled so that the tolerance is worth 1. The optimum is convex, so inside the simplex
it lies below the chord through the optima at the vertices. A mixture of the vertices' policies
that comes within `gap` of the optimum at every vertex therefore does so throughout.

A state whose gap is small is *frozen*: whatever leads to it is paid that mixture's value at once,
and the gap too, in a lane of its own, the *doubt*. A solve with the doubt counted gives an upper
bound, and the same policy without it a lower bound.
"""

from typing import NamedTuple

import numpy as np

from hullrl._arrays import Flags, Floats, Indices, Narrow
from hullrl._jit import inlined, lean_kernel
from hullrl.solvers.lanes import WIDTH, load, spread, store, total
from hullrl.solvers.system import Equations

SPREAD, DEEPEST, CROSSING = range(3)  # Layers of `Gaps.edges`.
_ROUNDS = 6


class Part(NamedTuple):
    """Some of a system's states and rows, with their numbers in the whole."""

    equations: Equations
    states: Indices
    rows: Narrow


class Vertices(NamedTuple):
    """What is known at a simplex's vertices.

    Attributes
    ----------
    weights : [d, bundles, WIDTH]
    values, policies : [d, bundles, states, WIDTH], [d, states]
        A policy for each, and values that it earns.
    optima : [d, states]
        Upper bounds on the optimum.
    """

    weights: Floats
    values: Floats
    policies: Narrow
    optima: Floats

    def taken(self, places: list[int]) -> Vertices:
        """Return a copy of some of the vertices."""
        weights, values, policies, optima = self
        return Vertices(weights[places], values[places], policies[places], optima[places])

    def replaced(
        self, place: int, weight: Floats, values: Floats, policy: Narrow, optimum: Floats
    ) -> Vertices:
        """Return a copy with another vertex in one place."""
        new = Vertices(
            self.weights.copy(), self.values.copy(), self.policies.copy(), self.optima.copy()
        )
        new.weights[place], new.values[place] = weight, values
        new.policies[place], new.optima[place] = policy, optimum
        return new


class Gaps(NamedTuple):
    """Each state's gap, and the `[states, d]` shares of the mixture that attains it.

    `edges[:, i, j]` tells, over the states that are still open, how much the optimum bends along
    that edge, the deepest gap on it, and where between `i` (0) and `j` (1) that gap lies.
    """

    gaps: Floats
    shares: Floats
    edges: Floats


def assess(vertices: Vertices, enough: float, allowed: float) -> Gaps:
    """Return the gaps. Those up to `enough` are not narrowed further; above `allowed` is open."""
    d, size = vertices.optima.shape
    found = Gaps(np.empty(size), np.empty((size, d)), np.zeros((3, d, d)))
    _assess(*vertices, enough, allowed, *found, np.empty((d + 2, d)))
    return found


def restrict(
    part: Part, vertices: Vertices, gaps: Gaps, frozen: Flags, doubt_lane: int, margin: float
) -> tuple[Part, Vertices]:
    """Drop the `frozen` states, and the rows that stay `margin` behind throughout the simplex."""
    old, active = part.equations, np.flatnonzero(~frozen)
    bundle, lane = divmod(doubt_lane, WIDTH)
    counted = vertices.weights.copy()
    counted[:, bundle, lane] = 1
    paid = np.empty_like(vertices.values[0])
    _mixtures(vertices.values, gaps.shares, paid)
    paid[bundle, :, lane] = gaps.gaps
    numbers = np.append(0, np.cumsum(~frozen))
    draft = Equations(*map(np.empty_like, old))
    kept, places = np.empty((2, len(old.leaks)), dtype=np.uint32)
    floors = vertices.optima - (gaps.gaps + margin)
    rows = _restrict(old, numbers, paid, counted, vertices.optima, floors, draft, kept, places)
    blocks, entries = (
        np.column_stack([numbers[old.blocks[:, :2]], old.blocks[:, 2]]),
        draft.indptr[rows],
    )
    equations = Equations(
        state_ptr=draft.state_ptr[: len(active) + 1].copy(),
        indptr=draft.indptr[: rows + 1].copy(),
        targets=draft.targets[:entries].copy(),
        chances=draft.chances[:entries].copy(),
        leaks=draft.leaks[:rows].copy(),
        rewards=draft.rewards[:, :rows].copy(),
        blocks=blocks[blocks[:, 1] > blocks[:, 0]],
    )
    return Part(equations, part.states[active], part.rows[kept[:rows]]), Vertices(
        vertices.weights,
        vertices.values.take(active, axis=2),
        places[vertices.policies.take(active, axis=1)],
        vertices.optima.take(active, axis=1),
    )


def with_doubt(part: Part, vertices: Vertices, doubt_lane: int) -> tuple[Part, Vertices]:
    """Return the same with an empty lane for doubt."""

    def widened(array: Floats, axis: int) -> Floats:
        wider: Floats = array.take(
            np.minimum(np.arange(doubt_lane // WIDTH + 1), array.shape[axis] - 1), axis
        )
        np.moveaxis(wider, axis, 0)[-1, ..., doubt_lane % WIDTH :] = 0
        return wider

    equations = part.equations._replace(rewards=widened(part.equations.rewards, 0))
    weights, values = widened(vertices.weights, 1), widened(vertices.values, 1)
    return part._replace(equations=equations), vertices._replace(weights=weights, values=values)


@inlined
def _weighed(weights: Floats, vectors: Floats, row: int) -> float:
    value = 0.0
    for bundle in range(len(weights)):
        value += total(load(weights, bundle) * load(vectors[bundle], row))
    return value


@lean_kernel
def _assess(
    weights: Floats,
    values: Floats,
    policies: Narrow,
    optima: Floats,
    enough: float,
    allowed: float,
    gaps: Floats,
    shares: Floats,
    edges: Floats,
    losses: Floats,
) -> None:
    """`losses[i, j]` is what the policy of vertex `j` loses at vertex `i`."""
    d = len(weights)
    for state in range(len(gaps)):
        gap, best = np.inf, 0
        for j in range(d):
            worst = 0.0
            for i in range(d):
                losses[i, j] = optima[i, state] - _weighed(weights[i], values[j], state)
                worst = max(worst, losses[i, j])
            if worst < gap:
                gap, best = worst, j
        for j in range(d):
            shares[state, j] = j == best
        gaps[state] = _mix(losses, shares[state], gap, enough) if gap > enough else gap
        for i in range(d if gaps[state] > allowed else 0):
            for j in range(i):
                here, there = losses[i, j] - losses[i, i], losses[j, i] - losses[j, j]
                if here > 0 and there > 0:
                    edges[SPREAD, i, j] += np.sqrt(here * there)
                    depth = here * there / (here + there)
                    if depth > edges[DEEPEST, i, j]:
                        edges[DEEPEST, i, j], edges[CROSSING, i, j] = depth, here / (here + there)


@inlined
def _mix(losses: Floats, best: Floats, gap: float, enough: float) -> float:
    """Look for a mixture with a smaller gap, by moving weight to the vertices that lose most."""
    d = losses.shape[1]
    mixture, following = losses[d], losses[d + 1]
    for j in range(d):
        mixture[j] = 1 / d
    for _ in range(2 if d == 2 else _ROUNDS):
        worst = norm = 0.0
        for i in range(d):
            loss = 0.0
            for j in range(d):
                loss += losses[i, j] * mixture[j]
            worst, following[i] = max(worst, loss), mixture[i] * max(loss - losses[i, i], 1e-30)
            norm += following[i]
        for j in range(d):
            best[j], mixture[j] = mixture[j] if worst < gap else best[j], following[j] / norm
        gap = min(gap, worst)
        if gap <= enough:
            break
    return gap


@lean_kernel
def _mixtures(values: Floats, shares: Floats, mixed: Floats) -> None:
    for bundle in range(len(mixed)):
        for state in range(len(shares)):
            lanes = spread(0.0)
            for vertex in range(len(values)):
                lanes += shares[state, vertex] * load(values[vertex, bundle], state)
            store(mixed[bundle], state, lanes)


@lean_kernel
def _restrict(
    old: Equations,
    numbers: Indices,
    paid: Floats,
    weights: Floats,
    optima: Floats,
    floors: Floats,
    new: Equations,
    kept: Narrow,
    places: Narrow,
) -> int:
    """Write the rows that stay, with each one's old number and new place; return how many."""
    rows = entries = 0
    new.state_ptr[0] = new.indptr[0] = 0
    for state in range(len(numbers) - 1):
        if numbers[state + 1] == numbers[state]:
            continue
        for row in range(old.state_ptr[state], old.state_ptr[state + 1]):
            if not _may_be_best(old, weights, optima, floors, state, row):
                continue
            new.leaks[rows], kept[rows], places[row] = old.leaks[row], row, rows
            for bundle in range(len(paid)):
                store(new.rewards[bundle], rows, load(old.rewards[bundle], row))
            for entry in range(old.indptr[row], old.indptr[row + 1]):
                target, chance = old.targets[entry], old.chances[entry]
                if numbers[target + 1] > numbers[target]:
                    new.targets[entries], new.chances[entries] = numbers[target], chance
                    entries += 1
                    continue
                new.leaks[rows] += chance
                for bundle in range(len(paid)):
                    rewards = new.rewards[bundle]
                    store(rewards, rows, load(rewards, rows) + chance * load(paid[bundle], target))
            rows += 1
            new.indptr[rows] = entries
        new.state_ptr[numbers[state + 1]] = rows
    return rows


@inlined
def _may_be_best(
    old: Equations, weights: Floats, optima: Floats, floors: Floats, state: int, row: int
) -> bool:
    for vertex in range(len(weights)):
        value = _weighed(weights[vertex], old.rewards, row)
        for entry in range(old.indptr[row], old.indptr[row + 1]):
            value += old.chances[entry] * optima[vertex, old.targets[entry]]
        if value > floors[vertex, state]:
            return True
    return False
