"""An episode of a planner: think for as long as the rule says, then act."""

from __future__ import annotations  # `inspect.signature` must not evaluate lazy imports.

from collections.abc import Callable, Hashable
from math import inf, isnan
from typing import TYPE_CHECKING, Any

import numpy as np

from hullrl._arrays import Floats
from hullrl.errors import InputError
from hullrl.model.objectives import Weight
from hullrl.online.deliberation import SCHEDULES, Budget
from hullrl.online.search import Search
from hullrl.policies.protocol import Run

if TYPE_CHECKING:
    from hullrl.geometry.hull import Hull
    from hullrl.online.planning import Planner

# Compiled code hears no Ctrl-C, so it returns this often.
_MOST_TRIALS_AT_ONCE = {"uct": 20_000, "expectimax": 20_000, "brtdp": 2_000, "hull": 200}


class PlanningRun(Run):
    """One episode of a planner. After each `act`, it also tells what the search found.

    Attributes
    ----------
    thinking_times : list of float
        The seconds spent on each step so far.
    trial_counts : list of int
        The trials run for each.
    """

    def __init__(
        self,
        planner: Planner,
        budget: Budget | None,
        rng: np.random.Generator,
        seconds: float | None = None,
    ) -> None:
        super().__init__(planner, planner.method.problem.discounts)
        self.thinking_times: list[float] = []
        self.trial_counts: list[int] = []
        self._planner, self._budget, self._rng = planner, budget, rng
        self._unpooled = seconds or planner.trials or inf  # Each decision's own, with no budget.
        self._later_episodes = 0 if budget is None else budget.episodes_left
        self._search: Search | None = None

    def decide(self, state: Any) -> Hashable:
        planner, budget, clock = self._planner, self._budget, self._planner.clock
        began = clock()
        search = self._search = self._search or Search(planner.method, self._rng)
        search.move_to(state, self.step)
        timed = planner.seconds is not None
        thought = _TimedThought(search, lambda: clock() - began) if timed else _Thought(search)
        ready = clock()
        self._think(thought)
        searched = clock() - ready
        action = search.best_action()
        seconds = clock() - began
        self.thinking_times.append(seconds)
        self.trial_counts.append(thought.trials)
        if budget is not None and timed:
            budget.pay(seconds, overhead=seconds - searched)
        elif budget is not None:
            budget.pay(thought.trials)
        return action

    def _think(self, thought: _Thought) -> None:
        planner, budget = self._planner, self._budget
        if budget is None:
            thought.extend_to(self._unpooled)
            return
        if planner.trials and self.step > budget.last_step:
            budget.left += planner.trials  # An episode that runs on still gets its trials.
        if planner.deliberation.rule in SCHEDULES:
            thought.extend_to(budget.share(self.step, self._later_episodes))
        else:
            self._think_or_act(thought, budget)
        if budget.endless and not thought.trials and not thought.search.settled:
            thought.run(1)  # With nothing new learnt, an episode could circle for ever.

    def _think_or_act(self, thought: _Thought, budget: Budget) -> None:
        rule, search, unit = self._planner.deliberation, thought.search, budget.per_decision
        later = budget.later_decisions(self.step, self._later_episodes)
        most, values = budget.spare(self.step, self._later_episodes), search.q_values()
        while not search.settled and thought.spent() < most:
            thought.extend_to(min(thought.spent() + rule.cycle * unit, most))
            before, values, spent = values, search.q_values(), thought.spent()
            known = ~np.isnan(values)
            # The rule needs a change to extend, and is blind to actions that have no value yet.
            if np.isnan(before).all() or (not known.all() and spent < unit):
                continue
            changes = np.nan_to_num(values - before)[known]
            plenty = (budget.left - spent) / (later * unit) if later else inf
            if rule.acts(values[known], changes, spent / unit, plenty):
                return

    @property
    def q_values(self) -> dict[Hashable, float]:
        """The weighted value of each action that the latest search tried; BRTDP's cautious one."""
        search = self._latest()
        pairs = zip(search.actions, search.q_values().tolist(), strict=True)
        return {action: value for action, value in pairs if not isnan(value)}

    @property
    def bounds(self) -> tuple[float, float]:
        """BRTDP's bounds on the optimal weighted value of the latest state."""
        return self._latest("brtdp").bounds()

    @property
    def hull(self) -> Hull:
        """Hull search's estimate of the latest state's hull."""
        from hullrl.geometry.hull import Hull

        criteria = self._planner.method.problem.criteria
        return Hull(criteria.to_user(self._latest("hull").points()), minimize=criteria.signs < 0)

    def recommend(self, weights: Weight) -> Hashable:
        """Return hull search's action in the latest state for other weights, with no new trial."""
        weight: Floats = self._planner.method.problem.criteria.weight(weights)
        return self._latest("hull").best_action(weight)

    def _latest(self, name: str | None = None) -> Search:
        if name not in (None, self._planner.method.name):
            raise InputError(f"only `search={name!r}` can tell that")
        if self._search is None or not self.trial_counts:
            raise InputError("nothing has been searched yet: call `act` first")
        return self._search


class _Thought:
    """The thinking for one decision, counted in trials."""

    def __init__(self, search: Search) -> None:
        self.search, self.trials = search, 0

    def spent(self) -> float:
        return self.trials

    def extend_to(self, target: float) -> None:
        """Run trials until `target` is spent in all, or nothing is left to learn."""
        if self.trials < target < inf:
            target = self.trials + max(round(target - self.trials), 1)
        while not self.search.settled and self.trials < target:
            self.run(target - self.trials)

    def run(self, count: float) -> None:
        most = _MOST_TRIALS_AT_ONCE[self.search.method.name]
        self.trials += self.search.run(max(round(min(count, most)), 1))


class _TimedThought(_Thought):
    """The same, in seconds."""

    def __init__(self, search: Search, elapsed: Callable[[], float]) -> None:
        super().__init__(search)
        self._elapsed = elapsed

    def spent(self) -> float:
        return self._elapsed()

    def extend_to(self, target: float) -> None:
        while not self.search.settled and (spent := self.spent()) < target:
            fitting = (target - spent) * self.trials / max(spent, 1e-9)
            self.run(min(fitting / 2, 8 * self.trials))  # Warily, since trials vary in length.
