"""The best policy for one weight, with a bound on how far from the best it can be."""

import copy
import threading
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from hullrl._arrays import EPSILON, Floats, Narrow
from hullrl._memory import require_memory
from hullrl.solvers import iteration
from hullrl.solvers.iteration import TIE, Core, Scratch, Task
from hullrl.solvers.lanes import WIDTH
from hullrl.solvers.system import Equations, System

_RARE = 1e-9  # One such chance can shrink a real gain to the size of rounding.
_HASTE = 0.03
_WORTH_BLENDING = 200, 10_000  # States in one cycle, or in the system.


@dataclass(eq=False)
class Plan:
    """A policy of a system, and what its solve showed.

    Attributes
    ----------
    policy : [states]
        Each state's row.
    values : [bundles, states, WIDTH] or None
        Its values. They may be dropped to save memory.
    start : [d]
        Its value at the start.
    sizes, noise : [d]
        The largest absolute value in any state, and a bound on the error of any value.
    shortfall
        For the weight solved, no state's optimum exceeds its weighted value by more than this,
        rounding aside.
    steps
        The bound on the expected length of an episode that went into `noise` and `shortfall`.
    """

    policy: Narrow
    values: Floats | None
    residuals: Floats
    start: Floats
    sizes: Floats
    noise: Floats
    shortfall: float
    steps: float

    @property
    def floor(self) -> Floats:
        """`[d]`: differences below this are rounding."""
        # Past a thousand steps the worst case for rounding is far from the real one.
        return 4 * TIE * min(self.steps, 1e3) * self.sizes


class Guess(NamedTuple):
    """A policy to start from, and values that it earns or beats, which the solve overwrites."""

    policy: Narrow
    values: Floats


class Stopped(Exception):
    """The solve was abandoned, because `ScalarSolver.stop` was set."""


class ScalarSolver:
    """Solves one system for weight after weight, from any number of threads."""

    def __init__(self, system: System) -> None:
        self.system, self.equations = system, system.equations
        self.stop = threading.Event()
        self._memory = threading.local()
        self._unbounded = system.most_steps == np.inf
        self._may_hide = self._unbounded and not system.is_deterministic
        self.has_rare = self._may_hide and bool(system.equations.chances.min() < _RARE)
        self._blends = (
            system.largest_cycle >= _WORTH_BLENDING[0] or system.size >= _WORTH_BLENDING[1]
        )
        self.doubt_lane = system.n_objectives + self._unbounded

    def within(self, equations: Equations) -> ScalarSolver:
        """Return a solver for part of the system, whose `doubt_lane` counts with weight 1."""
        part = copy.copy(self)
        part.equations = equations
        return part

    def padded(self, weights: Floats) -> Floats:
        """Return `[..., bundles, WIDTH]` from `[..., d]`."""
        lanes = np.zeros((*weights.shape[:-1], len(self.equations.rewards) * WIDTH))
        lanes[..., : weights.shape[-1]] = weights
        return lanes.reshape(*weights.shape[:-1], -1, WIDTH)

    def blend(self, weight: Floats, plans: Sequence[Plan]) -> Plan | Guess:
        """Return a start that follows, in each state, the plan that is best there."""
        held = [(plan.values, plan.policy) for plan in plans if plan.values is not None]
        if len(held) < 2 or not self._blends:
            return plans[0]
        guess, lanes = Guess(held[0][1].copy(), held[0][0].copy()), self.padded(weight)
        for values, policy in held[1:]:
            iteration.take_best(lanes, values[None], policy[None], guess.values, guess.policy)
        return guess

    def solve(
        self,
        weight: Floats,
        warm: Plan | Guess | None = None,
        tolerance: Floats | None = None,
        *,
        probe: bool = False,
        start_only: bool = False,
    ) -> Plan:
        """Return an optimal policy for `weight`, `[d]`. Among ties it keeps `warm`'s actions.

        With `tolerance`, `[d]`, its errors may add up to an eighth of that; otherwise they are
        at rounding level. With `start_only`, values, sizes and noise need only hold for the states
        that the policy reaches from the start.
        """
        plan = self._iterate(
            weight, warm, tolerance, sparse=start_only and not self.system.is_cyclic
        )
        if self._may_hide and (probe or self.has_rare):
            return self._probe(weight, plan)
        return plan

    def _probe(self, weight: Floats, plan: Plan) -> Plan:
        """Look for a far slower policy whose gain is spread too thinly to show at any one step.

        A bonus for each step, just above rounding, tips every such near tie its way.
        """
        magnitude = float(np.abs(weight) @ plan.sizes)
        slow = self._iterate(weight, plan, None, bonus=16 * TIE * magnitude)
        if slow.steps < 1e3 * plan.steps:
            return plan
        slow = self._iterate(weight, slow, None)
        assert slow.values is not None
        assert plan.values is not None
        gains = self.system.unbundle(slow.values - plan.values) @ weight
        return slow if gains.max() > plan.shortfall + np.abs(weight) @ plan.noise else plan

    def _iterate(
        self,
        weight: Floats,
        warm: Plan | Guess | None,
        tolerance: Floats | None,
        *,
        bonus: float = 0.0,
        sparse: bool = False,
    ) -> Plan:
        system, d = self.system, len(weight)
        task = self._task(warm)
        lanes, values, first = task.weight.ravel(), task.values, system.start
        lanes[:d] = weight
        if self.equations is not system.equations:
            lanes[self.doubt_lane], first = 1, 0
        if bonus:
            lanes[d] = bonus
        if tolerance is not None and not self._unbounded:
            share = tolerance / (64 * system.most_steps)
            task.accuracy[:] = np.inf  # The spare lanes are not needed.
            task.accuracy.ravel()[:d] = share
            task.gauges[iteration.SLACK] = weight @ share
        scratch = self._run(task._replace(values=values[:0]) if sparse else task)
        if sparse:
            reached = np.zeros(system.size, dtype=np.bool_)
            iteration.evaluate_from(self.equations, task.policy, first, reached, values, task.sizes)
        sizes, residuals = task.sizes.ravel(), task.residuals.ravel()
        steps = max(float(sizes[d]), 1.0) if self._unbounded else system.most_steps
        start = values[:, first].ravel()
        noise = (residuals[:d] + (system.widest_row + 4) * EPSILON * sizes[:d]) * steps
        rise, drift = task.gauges[iteration.RISE], scratch.scalars[first] - lanes.dot(start)
        return Plan(
            policy=task.policy,
            values=values,
            residuals=task.residuals,
            start=start[:d] + system.start_offset,
            sizes=sizes[:d],
            noise=noise,
            shortfall=rise * steps + abs(drift),
            steps=steps,
        )

    def _task(self, warm: Plan | Guess | None) -> Task:
        system, shape = self.system, (len(self.equations.rewards), self.equations.size, WIDTH)
        weight, accuracy, latest, residuals, sizes = np.zeros((5, shape[0], WIDTH))
        policy = (system.first_policy if warm is None else warm.policy).copy()
        gauges, counters = np.zeros(3), np.zeros(6, dtype=np.int64)
        # Without a discount, only exact values keep an improvement from closing an endless loop.
        gauges[iteration.HASTE] = 0 if self._unbounded else _HASTE
        if isinstance(warm, Guess):
            values, counters[iteration.STALE] = warm.values, 1
        elif not system.is_cyclic:
            values = np.empty(shape)
        elif warm is None or warm.values is None:
            values, counters[iteration.STALE] = np.zeros(shape), 2
            counters[iteration.ROUGH] = not self._unbounded
        else:
            values, residuals[:] = warm.values.copy(), warm.residuals
        return Task(weight, accuracy, latest, residuals, sizes, policy, values, gauges, counters)

    def _run(self, task: Task) -> Scratch:
        equations, bundles = self.equations, len(task.weight)
        memory: dict[int, tuple[Scratch, Core]] = vars(self._memory).setdefault("held", {})
        scratch, core = memory.get(bundles) or iteration.allocate(self.system.equations, bundles)
        while (status := iteration.advance(equations, task, scratch, core)) != iteration.DONE:
            if self.stop.is_set():
                raise Stopped
            if status == iteration.NEEDS_ROOM:
                require_memory(
                    60 * len(core.targets),
                    "evaluating a policy of this slowly mixing model",
                    "lower the discount a little, or merge similar states",
                )
                core = iteration.enlarged(core)
        memory[bundles] = scratch, core
        return scratch
