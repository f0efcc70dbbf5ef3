"""The distribution of a chain's total, by pushing probability forward.

A *particle* is some probability in one situation, with an interval that holds its total so far.
Equal totals merge. Only when there are too many do nearby ones merge too, widening the intervals.
"""

import math
from typing import NamedTuple

import numpy as np

from hullrl._arrays import Flags, Floats, Indices, frozen, offsets_of, owners_of
from hullrl._jit import helper, kernel
from hullrl._memory import require_memory
from hullrl.errors import InputError
from hullrl.model.graph import closed_classes, components
from hullrl.policies.chain import Chain
from hullrl.policies.stakes import Stakes

LOW, HIGH, MASS = range(3)

_NEGLIGIBLE = 1e-16  # An endless walk stops when no more than this is still under way.
_MOST_STEPS = 1_000_000
_LONG_WALK, _MOST_WORK = 50_000, 2e8  # A walk past both, in steps and in moves, is given up too.
_LARGEST_FREE_CYCLE = 500  # Larger ones are walked, since inverting them would fill in.
_POOL = 2**21
_LOG_COMPRESSION = 16  # Outside the linear range, cells are this much wider in relative terms.
_CROWD = 4_096  # With fewer particles than this, waiting would only add steps.


class Moves(NamedTuple):
    """A chain's moves. In a situation that has none, the episode ends and `limits` is added."""

    indptr: Indices
    targets: Indices
    chances: Floats
    outcomes: Indices
    limits: Floats


class Walk(NamedTuple):
    """The ended particles `[n, 3]`, whether only equal totals merged, and the moves made."""

    particles: Floats
    exact: bool
    work: int


def moves_of(stakes: Stakes, chain: Chain) -> Moves:
    """Return the moves of `chain`, less those after which the total is settled."""
    mdp, size = stakes.mdp, len(chain.nodes)
    chances, limits = mdp.probabilities[chain.outcomes], np.zeros(size)
    if stakes.steps is not None:
        return Moves(chain.indptr, chain.targets, chances, chain.outcomes, limits)
    classes, sources = closed_classes(chain.indptr, chain.targets), owners_of(chain.indptr)
    rewards, trapped = stakes.rewards()[chain.outcomes], classes[sources] >= 0
    rising, falling = (
        np.isin(classes, classes[sources[trapped & pays]]) for pays in (rewards > 0, rewards < 0)
    )
    if (rising & falling).any():
        raise InputError(
            f"the policy can circle through state "
            f"{mdp.state_of(chain.nodes[(rising & falling).argmax()])!r} for ever, gaining and "
            "losing, so it has no total; give the model a horizon or a discount"
        )
    limits[rising], limits[falling] = np.inf, -np.inf
    edges = (part[~trapped] for part in (sources, chain.targets, chances, chain.outcomes))
    sources, *rest = _without_free_cycles(size, rewards[~trapped] == 0, *edges)
    order = np.argsort(sources, kind="stable")
    targets, chances, outcomes = (part[order] for part in rest)
    return Moves(
        offsets_of(np.bincount(sources, minlength=size)), targets, chances, outcomes, limits
    )


def _without_free_cycles(size: int, free: np.ndarray, *edges: np.ndarray) -> list[np.ndarray]:
    """Replace cycles that pay nothing by their exits, however long they take to be left."""
    kept = ~(free & (edges[0] == edges[1]))
    sources, targets, chances, outcomes = (part[kept] for part in edges)
    chances, free = chances / np.bincount(sources, chances, size)[sources], free[kept]
    labels, _ = components(offsets_of(np.bincount(sources[free], minlength=size)), targets[free])
    members = np.bincount(labels)[labels[sources]]
    looping = (members > 1) & (members <= _LARGEST_FREE_CYCLE)
    parts = [[part[~looping] for part in (sources, targets, chances, outcomes)]]
    order = np.flatnonzero(looping)[np.argsort(labels[sources[looping]], kind="stable")]
    for group in np.split(order, np.flatnonzero(np.diff(labels[sources[order]])) + 1)[: len(order)]:
        nodes, local = np.unique(sources[group], return_inverse=True)
        inside = free[group] & (labels[targets[group]] == labels[nodes[0]])
        system, exits = np.eye(len(nodes)), group[~inside]
        within = np.searchsorted(nodes, targets[group[inside]])
        np.subtract.at(system, (local[inside], within), chances[group[inside]])
        shares = np.linalg.inv(system)[:, local[~inside]] * chances[exits]
        shares /= shares.sum(axis=1, keepdims=True)
        exits = np.tile(exits, len(nodes))
        parts.append(
            [nodes.repeat(shares.shape[1]), targets[exits], shares.ravel(), outcomes[exits]]
        )
    return [np.concatenate(column) for column in zip(*parts, strict=True)]


def walk(stakes: Stakes, chain: Chain, moves: Moves, most: int, *, rough: bool) -> Walk:
    """Return where the episodes end. Past `most` particles, merge if `rough` and else give up."""
    places, particles = chain.starts.copy(), np.zeros((len(chain.starts), 3))
    particles[:, MASS] = chain.start_probabilities
    width = finest = stakes.unit or stakes.slack / 16
    step, work, pooled = 0, 0, 0
    linear_range = math.inf
    ended: list[Floats] = []
    pace, size = _pace(stakes, moves), len(moves.limits)
    paced, parts = _with_waiting(moves, stakes.parts) if pace else (moves, stakes.parts)
    while len(places):
        if stakes.steps is None and step > (_LONG_WALK if work > _MOST_WORK else _MOST_STEPS):
            raise InputError(f"episodes last over {step - 1:,} steps; give the model a horizon")
        over = _ending(stakes, moves, step, places, particles, width)
        factors = stakes.factors**step
        if over.any():
            states = chain.nodes[places[over]] % stakes.mdp.n_states
            ended.append(particles[over])
            last = factors @ stakes.finals[:, states] + moves.limits[places[over]]
            ended[-1][:, :MASS] += last[:, None]
            places, particles, pooled = places[~over], particles[~over], pooled + len(states)
        if pooled > _POOL:
            ended, pooled = [_pooled(ended, width, linear_range)], 0
        if pace and len(places) > _CROWD:
            places = places + size * _ahead(particles, pace)
        while True:
            moved = _moved(paced, parts, factors, places, particles, width, linear_range)
            if len(moved[0]) <= most:
                break
            if stakes.has_outliers and rough:
                linear_range = stakes.inlier_bound * stakes.effective_horizon
            spread = _compress_total(moved[1][:, LOW].max(), linear_range)
            spread -= _compress_total(moved[1][:, LOW].min(), linear_range)
            if width > spread and (width > finest or math.isinf(linear_range)):
                break
            if not rough:
                return Walk(particles, False, work)
            width = max(1.5 * width, spread / most)
        (places, particles), step, work = moved, step + 1, work + len(moved[0])
    return Walk(_pooled(ended, width, linear_range), width == finest, work)


def _pace(stakes: Stakes, moves: Moves) -> float:
    """Return a typical reward, if time does not matter and totals only move one way; else 0.

    Particles that are ahead can then wait for the rest. Each situation and total is moved about
    once, rather than once for each number of steps in which it can be reached.
    """
    if stakes.steps is not None:
        return 0.0
    going_on = np.diff(moves.indptr)[moves.targets] > 0
    rewards = stakes.rewards()[moves.outcomes[going_on]]
    if not rewards.any() or rewards.min() < 0 < rewards.max():
        return 0.0
    return float(rewards[rewards != 0].mean())


def _with_waiting(moves: Moves, parts: Floats) -> tuple[Moves, Floats]:
    """Add for each situation a second one, which leads to it for nothing."""
    size = len(moves.limits)
    waiting = moves._replace(
        indptr=np.append(moves.indptr, moves.indptr[-1] + 1 + np.arange(size)),
        targets=np.append(moves.targets, np.arange(size)),
        chances=np.append(moves.chances, np.ones(size)),
        outcomes=np.append(moves.outcomes, np.full(size, parts.shape[1])),
    )
    return waiting, np.pad(parts, ((0, 0), (0, 1)))


def _ahead(particles: Floats, pace: float) -> Flags:
    """Return the particles that are a `pace` or more ahead of the last one worth waiting for."""
    paces, masses = particles[:, LOW] / pace, particles[:, MASS]
    return np.asarray(paces >= paces[masses > _NEGLIGIBLE**2 * masses.max()].min() + 1)


def _ending(
    stakes: Stakes, moves: Moves, step: int, places: Indices, particles: Floats, width: float
) -> Flags:
    """Return the particles that stop now, widening those whose small future is left out."""
    over: Flags = moves.indptr[places] == moves.indptr[places + 1]
    if stakes.steps is None:
        return over | bool(particles[:, MASS].sum() < _NEGLIGIBLE)
    if step != stakes.mdp.horizon:
        low, high = stakes.reach(step)
        if not stakes.discounted or high - low > 4 * width:
            return over
        particles[~over] += (low, high, 0)
    return np.ones_like(over)


def _pooled(groups: list[Floats], width: float, linear_range: float) -> Floats:
    particles = np.concatenate(groups)
    finite, zero = np.isfinite(particles[:, LOW]), np.zeros(1, dtype=np.int64)
    stay = Moves(np.arange(2), zero, np.ones(1), zero, np.zeros(1))
    places = zero.repeat(finite.sum())
    _, merged = _moved(
        stay, np.zeros((1, 1)), np.ones(1), places, particles[finite], width, linear_range
    )
    return np.concatenate([merged, particles[~finite]])


def _moved(
    moves: Moves,
    parts: Floats,
    factors: Floats,
    places: Indices,
    particles: Floats,
    width: float,
    linear_range: float,
) -> tuple[Indices, Floats]:
    room = int((moves.indptr[places + 1] - moves.indptr[places]).sum())
    require_memory(80 * room, f"{room:,} distinct totals", "round the rewards more coarsely")
    slots = np.zeros(2 ** (room + room // 4 + 8).bit_length(), dtype=np.int32)
    keys, moved = np.empty((room, 2), dtype=np.int64), np.empty((room, 3))
    indptr, targets, outcomes = (
        frozen(part, np.int64) for part in (moves.indptr, moves.targets, moves.outcomes)
    )
    chances, parts, factors = (frozen(part, np.float64) for part in (moves.chances, parts, factors))
    count = _move(
        indptr, targets, outcomes, chances, parts, factors, np.ascontiguousarray(places),
        particles, width, linear_range, slots, keys, moved,
    )  # fmt: skip
    return keys[:count, 0], moved[:count]


@kernel
def _compress_total(total: float, linear_range: float) -> float:
    """Map `total` logarithmically beyond `linear_range`, so that outliers occupy few cells."""
    if abs(total) <= linear_range:
        return total
    excess = math.log(abs(total) / linear_range) / _LOG_COMPRESSION
    return math.copysign(linear_range * (1 + excess), total)


@helper
def _compute_cell_index(position: float) -> int:
    """Round `position` to an int64. Beyond 2**52, consecutive floats get consecutive indices."""
    if abs(position) < 2.0**52:
        return int(np.rint(position))
    mantissa, exponent = math.frexp(abs(position))
    index = ((exponent - 53) << 52) + int(mantissa * 2.0**53)
    return index if position > 0 else -index


@kernel
def _move(
    indptr: Indices, targets: Indices, outcomes: Indices, chances: Floats, parts: Floats,
    factors: Floats, places: Indices, particles: Floats, width: float, linear_range: float,
    slots: np.ndarray, keys: Indices, moved: Floats,
) -> int:  # fmt: skip
    """Move each particle one step, merging those that land in one cell of one situation."""
    count, mask = 0, len(slots) - 1
    for particle in range(len(places)):
        for move in range(indptr[places[particle]], indptr[places[particle] + 1]):
            mass, reward = particles[particle, MASS] * chances[move], 0.0
            if mass <= 0:
                continue
            for part in range(len(factors)):
                reward += factors[part] * parts[part, outcomes[move]]
            low, high = particles[particle, LOW] + reward, particles[particle, HIGH] + reward
            target = targets[move]
            cell = _compute_cell_index(_compress_total((low + high) / 2, linear_range) / width)
            # Eight neighbouring cells share a cache line.
            mixed = (target * 2654435761 + (cell >> 3) % 2147483647) % 2147483647 * 1597334677
            slot = ((mixed >> 24 << 3) + (cell & 7)) & mask
            at = slots[slot] - 1
            while at >= 0 and (keys[at, 0] != target or keys[at, 1] != cell):
                slot = (slot + 9) & mask
                at = slots[slot] - 1
            if at < 0:
                keys[count, 0], keys[count, 1] = target, cell
                moved[count, LOW], moved[count, HIGH], moved[count, MASS] = low, high, mass
                count += 1
                slots[slot] = count
            else:
                moved[at, LOW] = min(moved[at, LOW], low)
                moved[at, HIGH] = max(moved[at, HIGH], high)
                moved[at, MASS] += mass
    return count
