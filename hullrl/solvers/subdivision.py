"""Linear support in every state: split simplices of weights until no state's gap is too wide.

Each split solves one new weight, on the edge along which the optimum bends most, at the point
where the worst state changes its policy. As a simplex shrinks, more and more states settle and
drop out (see `restriction`), so the work follows the size of the hulls and not the number of
policies times the number of states.
"""

from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

import numpy as np

from hullrl._arrays import Floats, Indices, Narrow
from hullrl._jit import lean_kernel
from hullrl.geometry.corners import FLUSH
from hullrl.geometry.envelope import simplices
from hullrl.solvers import restriction
from hullrl.solvers.extremes import Extremes
from hullrl.solvers.iteration import take_best
from hullrl.solvers.lanes import WIDTH
from hullrl.solvers.request import Request
from hullrl.solvers.restriction import CROSSING, DEEPEST, SPREAD, Gaps, Part, Vertices
from hullrl.solvers.samples import Harvest, Sample, require_room, tie_margins
from hullrl.solvers.scalar import Guess, Plan, ScalarSolver
from hullrl.solvers.workers import Map

_SETTLED = 0.5  # A state with a smaller gap may be frozen.
# States, and points expected. Below either, every vertex keeps a whole policy of its own.
_WORTH_FREEZING = 200, 500_000
_FRUGAL_FROM, _WORTH_KEEPING = 4, 0.2  # From this many objectives, a policy must gain this much.
_TASKS, _WORK_PER_TASK = 16, 1_000_000


class _Cell(NamedTuple):
    """A simplex of weights. Its optima may be up to `slack` too low, through rounding."""

    part: Part
    vertices: Vertices
    gaps: Gaps
    gap: float
    slack: float
    depth: int


@dataclass
class _Tally:
    """What some splits found, and the cells that they left open."""

    noise: Floats
    drift: Floats
    steps: float = 1.0
    gap: float = 0.0
    work: int = 0
    solves: int = 0
    confirmed: int = 0
    points: int = 0
    samples: list[Sample] = field(default_factory=list)
    cells: list[_Cell] = field(default_factory=list)

    def add(self, other: _Tally) -> None:
        self.noise, self.drift = np.maximum([self.noise, self.drift], [other.noise, other.drift])
        self.steps, self.gap = max(self.steps, other.steps), max(self.gap, other.gap)
        self.work, self.solves = self.work + other.work, self.solves + other.solves
        self.confirmed, self.points = self.confirmed + other.confirmed, self.points + other.points
        self.samples += other.samples
        self.cells += other.cells

    def note(self, plan: Plan) -> None:
        self.noise, self.steps = np.maximum(self.noise, plan.noise), max(self.steps, plan.steps)


class Subdivision:
    """One search, to a gap of `tolerance`, `[d]`."""

    def __init__(
        self, solver: ScalarSolver, request: Request, extremes: Extremes, tolerance: Floats
    ) -> None:
        self.solver, self.request, self.extremes = solver, request, extremes
        self.unit, system = np.maximum(tolerance, extremes.floor), solver.system
        self.tally = tally = _Tally(0 * self.unit, 0 * self.unit)
        self._freezes = False
        weights = extremes.weights / (extremes.weights @ self.unit)[:, None]
        for weight, plan in zip(weights, extremes.plans, strict=True):
            tally.note(plan)
            tally.samples.append(Sample.of(system, weight, plan))
        self._ties = tie_margins(tally.noise, tally.steps, extremes.scale) * extremes.scale
        known = Vertices(
            solver.padded(weights),
            np.array([plan.values for plan in extremes.plans]),
            np.array([plan.policy for plan in extremes.plans]),
            np.array([sample.points @ sample.weight for sample in tally.samples]),
        )
        # With many objectives far more weights are solved than policies needed, so all cells
        # draw on one stock of them.
        self._stock = _Stock(known) if len(self.unit) >= _FRUGAL_FROM else None
        slack = (
            max(plan.shortfall for plan in extremes.plans) / (extremes.weights @ self.unit).min()
        )
        whole = Part(
            system.equations,
            system.all_states,
            np.arange(len(system.equations.leaks), dtype=np.uint32),
        )
        for corners in simplices(extremes.base):
            self._file(tally, whole, known.taken(corners), slack, 0)
        # On a curved front a cell's gap shrinks with the square of its width.
        cells = sum(cell.gap ** ((len(self.unit) - 1) / 2) for cell in tally.cells)
        large = np.greater_equal((system.size, system.size * cells), _WORTH_FREEZING).all()
        self._freezes = bool(large) and self._stock is None and not solver.has_rare

    @property
    def seems_exact(self) -> bool:
        """Whether solves often found nothing new, as they do when the exact hulls are small."""
        return 10 * self.tally.confirmed >= self.tally.solves or self.tally.solves < 100

    def run(self, spread: Map, most_work: float = np.inf) -> Harvest:
        """Split cells until none is open, or time or `most_work` runs out."""
        tally, d, checked = self.tally, len(self.unit), 1
        while tally.cells and tally.work <= most_work and not self.request.is_late:
            if self.request.deadline < np.inf:  # Depth first holds less, but the bound lags.
                tally.cells.sort(key=lambda cell: cell.gap)
            batch, tally.cells = tally.cells[-_TASKS:], tally.cells[:-_TASKS]
            # Until there are cells for every thread, each task splits only once.
            descend = partial(self._descend, _WORK_PER_TASK if len(batch) == _TASKS else 1)
            for found in (spread if self._stock is None else map)(descend, batch):
                tally.add(found)
                self.request.report(f"{tally.solves:,} weights solved, {tally.points:,} points")
            if tally.points > 1.5 * checked:
                require_room(checked := tally.points, d)
        gap = max([tally.gap, *(cell.gap + cell.slack for cell in tally.cells)])
        rounding = 2 * self.extremes.floor + 4 * tally.noise
        return Harvest(
            samples=tally.samples,
            error=gap * self.unit
            + tally.noise
            + tally.drift * tally.steps
            + 2 * FLUSH * self.extremes.scale,
            sizes=self.extremes.sizes,
            largest=self.extremes.largest,
            noise=tally.noise,
            steps=tally.steps,
            exact=not tally.cells and bool((gap * self.unit <= rounding).all()),
            finished=not tally.cells,
        )

    def _descend(self, work: int, cell: _Cell) -> _Tally:
        tally = _Tally(0 * self.unit, 0 * self.unit, cells=[cell])
        least = 0 if self.request.deadline == np.inf else cell.gap / 2
        while tally.cells and tally.work < work and tally.cells[-1].gap > least:
            if self.request.is_late:
                break
            self._split(tally, tally.cells.pop())
        return tally

    def _split(self, tally: _Tally, cell: _Cell) -> None:
        part, vertices = self._narrowed(cell)
        i, j, share = self._choose(cell)
        lanes = (1 - share) * vertices.weights[i] + share * vertices.weights[j]
        weight, whole = lanes.ravel()[: len(self.unit)], part.equations is self.solver.equations
        solver = self.solver if whole else self.solver.within(part.equations)
        guess = Guess(vertices.policies[i].copy(), vertices.values[i].copy())
        rivals = (vertices.values, vertices.policies) if self._stock is None else self._stock.held
        take_best(lanes, *rivals, guess.values, guess.policy)
        before = _weighed(lanes, guess.values)
        start = guess if self._stock is None else guess._replace(values=guess.values.copy())
        plan = solver.solve(weight, start)
        assert plan.values is not None
        values, policy, optimum = plan.values, plan.policy, _weighed(lanes, plan.values)
        gain, noise = float((optimum - before).max()), float(weight @ plan.noise)
        if not whole:
            doubt = values[solver.doubt_lane // WIDTH, :, solver.doubt_lane % WIDTH]
            optimum, doubt[:] = optimum + doubt, 0
        if self._stock is not None and gain <= _WORTH_KEEPING:
            policy, values = guess
        else:
            self._sample(tally, part, vertices, weight, plan)
        tally.note(plan)
        tally.work, tally.solves = tally.work + part.equations.cost, tally.solves + 1
        tally.confirmed += gain <= weight @ self.extremes.floor + noise
        # Frozen states hand their slack on, as their values are final.
        slack = plan.shortfall + noise
        slack = max(cell.slack, slack) + (part is not cell.part) * slack
        for end in (i, j):
            child = vertices.replaced(end, lanes, values, policy, optimum)
            self._file(tally, part, child, slack, cell.depth + 1)

    def _narrowed(self, cell: _Cell) -> tuple[Part, Vertices]:
        """Freeze the settled states, if that leaves enough less to do."""
        part, vertices, lane = cell.part, cell.vertices, self.solver.doubt_lane
        if not self._freezes or 3 * np.count_nonzero(settled := cell.gaps.gaps <= _SETTLED) < len(
            settled
        ):
            return part, vertices
        if part.equations is self.solver.equations:
            part, vertices = restriction.with_doubt(part, vertices, lane)
        return restriction.restrict(part, vertices, cell.gaps, settled, lane, 1 + 4 * cell.slack)

    def _choose(self, cell: _Cell) -> tuple[int, int, float]:
        """Return the edge to split, and where."""
        edges, d = cell.gaps.edges, len(self.unit)
        i, j = divmod(int(edges[SPREAD].argmax()), d)
        if edges[DEEPEST, i, j] > 0.02 and (cell.depth < 20 * d or cell.depth % 2):
            return i, j, float(edges[CROSSING, i, j])
        # The gap lies inside, or splits have become slivers. Halving the longest edge always helps.
        weights = cell.vertices.weights.reshape(d, -1)[:, :d] * self.unit
        i, j = divmod(int(np.abs(weights[:, None] - weights).sum(axis=2).argmax()), d)
        return i, j, 0.5

    def _sample(
        self, tally: _Tally, part: Part, vertices: Vertices, weight: Floats, plan: Plan
    ) -> None:
        assert plan.values is not None
        fresh, points = (
            np.empty(len(part.states), np.int64),
            np.empty((len(part.states), len(weight))),
        )
        # Taking a twin's values costs error at every step, so it is only done where it saves much.
        twins = vertices.values if self._freezes else vertices.values[:0]
        count = _fresh(twins, plan.values, self._ties, tally.drift, fresh, points)
        whole = part.equations is self.solver.equations
        if count < len(fresh):
            states, points, rows = (
                part.states[fresh[:count]],
                points[:count].copy(),
                plan.policy[fresh[:count]],
            )
        else:
            states, rows = part.states, plan.policy
        sample = Sample(
            weight,
            states,
            points,
            rows if whole else part.rows[rows],
            plan.policy if whole else None,
        )
        if self._stock is not None:
            self._stock.add(plan.values, plan.policy)
        if len(sample.states):
            tally.samples.append(sample)
            tally.points += len(sample.states)

    def _file(
        self, tally: _Tally, part: Part, vertices: Vertices, slack: float, depth: int
    ) -> None:
        """Add a cell to the open ones, or its gap to the bound."""
        allowed = 1 + 4 * slack
        gaps = restriction.assess(vertices, _SETTLED if self._freezes else 1.0, allowed)
        gap = float(gaps.gaps.max())
        if gap > allowed:
            tally.cells.append(_Cell(part, vertices, gaps, gap, slack, depth))
        else:
            tally.gap = max(tally.gap, gap + slack)


class _Stock:
    """The values and rows of every policy kept so far."""

    def __init__(self, known: Vertices) -> None:
        self._arrays, self._count = (known.values, known.policies), len(known.values)

    @property
    def held(self) -> tuple[Floats, Narrow]:
        return self._arrays[0][: self._count], self._arrays[1][: self._count]

    def add(self, values: Floats, policy: Narrow) -> None:
        if self._count == len(self._arrays[0]):
            self._arrays = (
                np.concatenate([self._arrays[0]] * 2),
                np.concatenate([self._arrays[1]] * 2),
            )
        self._arrays[0][self._count], self._arrays[1][self._count] = values, policy
        self._count += 1


def _weighed(lanes: Floats, values: Floats) -> Floats:
    return np.asarray(sum(map(np.dot, values, lanes, strict=False)))


@lean_kernel
def _fresh(
    known: Floats, values: Floats, ties: Floats, drift: Floats, fresh: Indices, points: Floats
) -> int:
    """List the states whose values no vertex has yet, and those values; return their number.

    The others take that vertex's values, and `drift` is raised to the largest such change.
    """
    count = 0
    for state in range(values.shape[1]):
        twin = -1
        for vertex in range(len(known)):
            same = True
            for objective in range(len(ties)):
                place = objective // WIDTH, state, objective % WIDTH
                same = same and abs(known[vertex][place] - values[place]) <= ties[objective]
            twin = vertex if same else twin
        for objective in range(len(ties) if twin >= 0 else 0):
            place = objective // WIDTH, state, objective % WIDTH
            drift[objective] = max(drift[objective], abs(known[twin][place] - values[place]))
            values[place] = known[twin][place]
        for objective in range(len(ties)):
            points[count, objective] = values[objective // WIDTH, state, objective % WIDTH]
        fresh[count] = state
        count += twin < 0
    return count
