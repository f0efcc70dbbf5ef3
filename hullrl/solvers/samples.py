"""Policies' values in many states, gathered into a hull for each state."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from hullrl._arrays import Choices, Floats, Indices, Narrow, offsets_of
from hullrl._jit import lean_kernel
from hullrl._memory import require_memory
from hullrl.geometry.batch import Workshop
from hullrl.geometry.store import Store
from hullrl.solvers.request import REMEDY, Request
from hullrl.solvers.scalar import Plan
from hullrl.solvers.system import System
from hullrl.solvers.workers import threads

_POINTS_AT_ONCE = 2**18
MANY_OBJECTIVES = 5  # From here on, the exact hull of a few hundred points is out of reach.


class Sample(NamedTuple):
    """What one weight's solve adds to the hulls: `[k]` states, their `[k, d]` values and rows.

    `policy` has a row for every state, or is None if only part of the system was solved.
    """

    weight: Floats
    states: Indices
    points: Floats
    rows: Narrow
    policy: Narrow | None

    @classmethod
    def of(cls, system: System, weight: Floats, plan: Plan) -> Sample:
        """Return a plan's values in all states."""
        assert plan.values is not None
        points = np.array(system.unbundle(plan.values), order="C")
        return cls(weight, system.all_states, points, plan.policy, plan.policy)


@dataclass(frozen=True, eq=False)
class Harvest:
    """Samples whose hull is within `error` of the true one in every state.

    Attributes
    ----------
    sizes, largest, noise : [d]
        Each objective's size on the model's hulls and on the system's, and the samples' error.
    steps
        A bound on the expected length of the sampled policies' episodes.
    """

    samples: list[Sample]
    error: Floats
    sizes: Floats
    largest: Floats
    noise: Floats
    steps: float
    exact: bool
    finished: bool


def tie_margins(noise: Floats, steps: float, scale: Floats) -> Floats:
    """Return `[d]`: within what margin, as a share of `scale`, two samples count as one."""
    return np.maximum(noise / max(1, steps / 100) / scale, 2.0**-44)


def require_room(points: int, d: int) -> None:
    """Refuse early: as many points again must fit, and so must the hulls made of them."""
    require_memory(3 * points * (8 * d + 12), f"hulls of {2 * points:,} points in all", REMEDY)


def pool(samples: Sequence[Sample], size: int, scale: Floats) -> tuple[Store, Choices]:
    """Return each state's scaled points, unpruned and tagged by row, and each point's sample."""
    order, counts = np.arange(len(samples)), np.zeros(size, dtype=np.int64)
    if len(scale) == 2:  # In order of weight, each state's points are nearly sorted already.
        weights = np.array([sample.weight for sample in samples]) * scale
        order = np.argsort(weights[:, 0] / weights.sum(axis=1), kind="stable")
    for sample in samples:
        counts[sample.states] += 1
    cursors, total = offsets_of(counts), counts.sum()
    points, (tags, sources) = np.empty((total, len(scale))), np.empty((2, total), dtype=np.int32)
    for source in order.tolist():
        _scatter(*samples[source][1:4], source, scale, cursors, points, tags, sources)
    return Store.of(points, tags, counts), sources


def state_hulls(
    system: System, request: Request, harvest: Harvest, scale: Floats
) -> tuple[Store, Choices, Floats]:
    """Return each state's scaled hull, each vertex's sample, and the error that pruning adds."""
    pooled, sources = pool(harvest.samples, system.size, scale)
    d, ties = len(scale), tie_margins(harvest.noise, harvest.steps, scale)
    if len(harvest.samples) == 1:
        return pooled, sources, np.zeros(d)
    thinning = np.maximum(0.9 * (request.tolerance(harvest.sizes) - harvest.error), 0) / scale
    thinning *= (thinning > ties).all() and not (harvest.exact and request.is_default)
    walls = None if request.walls is None else request.walls / scale
    # Each sample is optimal for its weight in every state, so little is lost by not testing it.
    lightly = d >= MANY_OBJECTIVES and not harvest.exact
    cuts = np.flatnonzero(np.diff(pooled.firsts // _POINTS_AT_ONCE, prepend=-1)).tolist()

    def prune(states: tuple[int, int]) -> tuple[Indices, Indices, Floats]:
        part, workshop = pooled.part(*states), Workshop(d, walls)
        kept, counts, losses = workshop.prune(part, ties, thinning, lightly=lightly)
        return kept + pooled.firsts[states[0]], counts, losses

    parts, ranges = [], list(zip(cuts, [*cuts[1:], system.size], strict=True))
    with threads(len(pooled.tags) * (len(cuts) > 1)) as spread:
        for first, part in zip(cuts, spread(prune, ranges), strict=True):
            request.report(f"{first:,} of {system.size:,} hulls pruned")
            parts.append(part)
    kept, counts, losses = map(np.concatenate, zip(*parts, strict=True))
    tied, thinned = losses.reshape(-1, 2).max(axis=0)
    # Thinning changes no action. Dropping a tie can, and may then cost its margin at every step.
    error = (tied * ties * harvest.steps + thinned * thinning) * scale
    return Store.of(pooled.points[kept], pooled.tags[kept], counts), sources[kept], error


@lean_kernel
def _scatter(
    states: Indices,
    values: Floats,
    rows: Narrow,
    source: int,
    scale: Floats,
    cursors: Indices,
    points: Floats,
    tags: Choices,
    sources: Choices,
) -> None:
    for place in range(len(states)):
        at = cursors[states[place]]
        for objective in range(len(scale)):
            points[at, objective] = values[place, objective] / scale[objective]
        tags[at], sources[at], cursors[states[place]] = rows[place], source, at + 1
