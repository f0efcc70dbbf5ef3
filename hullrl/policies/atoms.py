"""Two discrete distributions between which a chain's total lies."""

from typing import Literal, NamedTuple

import numpy as np

from hullrl._arrays import Floats, Indices
from hullrl.policies.brackets import FIRST_WORK, MOST_WORK, precision_at, share_of_knots, tighten
from hullrl.policies.chain import Chain
from hullrl.policies.particles import HIGH, LOW, MASS, Moves, moves_of, walk
from hullrl.policies.stairs import Graph, Stairs, backup
from hullrl.policies.stakes import Stakes

_PARTICLES = 2**16
_MOST_PARTICLES = 2**22
_MOST_MOVES = 1e8
_SITUATIONS_PER_STATE = 16  # A chain with more at one step remembers its total: walk it forward.


class Atoms(NamedTuple):
    """Distinct totals, rising, and their probabilities."""

    totals: Floats
    masses: Floats

    @classmethod
    def sorted(cls, totals: Floats, masses: Floats) -> Atoms:
        distinct, inverse = np.unique(totals[masses > 0], return_inverse=True)
        return cls(distinct + 0.0, np.bincount(inverse, masses[masses > 0]) / masses.sum())

    def beyond(self, edges: Floats, direction: float) -> Floats:
        """Return the probability above each edge, or below it if `direction` is negative."""
        # Summed from the far end, so that a tiny probability keeps its digits.
        if direction > 0:
            sums = np.append(self.masses[::-1].cumsum()[::-1], 0)
        else:
            sums = np.append(0, self.masses.cumsum())
        return np.asarray(sums[np.searchsorted(self.totals, edges)] / sums.max())


def bracket(stakes: Stakes, chain: Chain, tolerance: float) -> tuple[Atoms, Atoms]:
    """Return the distribution rounded down and rounded up; one object twice if it is exact."""
    moves, unit = moves_of(stakes, chain), stakes.unit
    most = max(_MOST_PARTICLES if unit else _PARTICLES, 4 * len(chain.starts))
    particles, exact, _ = walk(stakes, chain, moves, most, rough=False)
    if exact:
        totals = particles[:, LOW] / 2 + particles[:, HIGH] / 2
        if unit:  # Dividing by 100 gives the float nearest to a price; multiplying by 0.01 may not.
            totals = (
                np.rint(totals / unit) * unit if unit > 1 else np.rint(totals / unit) / (1 / unit)
            )
        atoms = Atoms.sorted(totals, particles[:, MASS])
        return atoms, atoms
    stages = None if stakes.steps is None else _stages(stakes, chain, moves)
    if stages is None:
        return _forward(stakes, chain, moves, tolerance)

    def attempt(most: int) -> tuple[tuple[Atoms, Atoms], float]:
        low = _backward(stakes, chain, stages, most, "lower")
        high = _backward(stakes, chain, stages, most, "upper")
        return (low, high), _gap(low, high, stakes.slack)

    reads = sum(len(g.targets) * share_of_knots(stakes, t) for t, (_, g) in enumerate(stages))
    return tighten(attempt, FIRST_WORK / 4 / reads, MOST_WORK / reads, tolerance)


def _gap(low: Atoms, high: Atoms, slack: float) -> float:
    edges = low.totals + slack
    return float((high.beyond(edges, 1) - low.beyond(edges, 1)).max())


def _forward(stakes: Stakes, chain: Chain, moves: Moves, tolerance: float) -> tuple[Atoms, Atoms]:
    def attempt(most: int) -> tuple[tuple[Atoms, Atoms], float]:
        particles, _, work = walk(stakes, chain, moves, most, rough=True)
        low, high = (Atoms.sorted(particles[:, end], particles[:, MASS]) for end in (LOW, HIGH))
        return (low, high), 0.0 if work > _MOST_MOVES / 4 else _gap(low, high, stakes.slack)

    return tighten(attempt, _PARTICLES / 2, _MOST_PARTICLES, tolerance)


def _stages(stakes: Stakes, chain: Chain, moves: Moves) -> list[tuple[Indices, Graph]] | None:
    """Return the situations met at each step, with their moves into those of the next step."""
    whole = Graph(np.arange(len(moves.indptr)), *moves[:4])
    places = np.unique(chain.starts)
    stages: list[tuple[Indices, Graph]] = []
    while len(places) and len(stages) < (stakes.steps or 0):
        if len(places) > _SITUATIONS_PER_STATE * stakes.mdp.n_states:
            return None
        if stages and np.array_equal(places, stages[-1][0]):
            stages.append(stages[-1])
            continue
        moving = moves.indptr[places + 1] > moves.indptr[places]
        graph = whole.pick(np.where(moving, places, -1)[:, None])
        following, targets = np.unique(graph.targets, return_inverse=True)
        stages.append((places, graph._replace(targets=targets)))
        places = following
    if len(places):
        stages.append((places, whole.pick(np.full((len(places), 1), -1))))
    return stages


def _backward(
    stakes: Stakes,
    chain: Chain,
    stages: list[tuple[Indices, Graph]],
    most: int,
    side: Literal["lower", "upper"],
) -> Atoms:
    """Read the distribution off the function `x -> P(x + total >= 0)`."""
    later = payoff = Stairs.single([0.0], [0.0, 1.0])
    for step, (places, graph) in reversed(list(enumerate(stages))):
        endings = stakes.endings(step)[chain.nodes[places] % stakes.mdp.n_states]
        rewards = stakes.factors**step @ stakes.parts[:, graph.outcomes]
        precision = precision_at(stakes, step, most, side)
        later = backup(graph, rewards, later, payoff, endings, precision).values
    pieces = [later.piece(int(start)) for start in np.searchsorted(stages[0][0], chain.starts)]
    masses = [
        chance * np.diff(values)
        for chance, (_, values) in zip(chain.start_probabilities, pieces, strict=True)
    ]
    return Atoms.sorted(-np.concatenate([knots[1:] for knots, _ in pieces]), np.concatenate(masses))
