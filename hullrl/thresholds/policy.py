"""A policy that looks at the total so far."""

from collections.abc import Hashable
from math import isfinite
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from hullrl._arrays import Choices, Floats, Indices, as_count, as_floats
from hullrl.errors import InputError
from hullrl.model.mdp import MDP
from hullrl.policies.asking import chain_by_total
from hullrl.policies.brackets import warn_if_wide
from hullrl.policies.chain import Chain
from hullrl.policies.distribution import Curve
from hullrl.policies.protocol import Policy, Run, Seed
from hullrl.policies.score import Goal, Score
from hullrl.policies.tabular import acting_step, action_labels, no_action
from hullrl.thresholds.chains import build_chain, same_model
from hullrl.thresholds.plan import Plan


class ThresholdPolicy(Policy):
    """Acts on the state, the total so far and, where time matters, the step.

    Wherever the risk-neutral action is as good as any, as once the outcome is decided, it takes
    that one. `total` is the vector that a run keeps, or the score's own total as one number.
    """

    def __init__(
        self, mdp: MDP, score: Score, goal: Goal, plan: Plan, suite: Choices, tolerance: float
    ) -> None:
        self.mdp, self.score, self.goal, self.plan = mdp, score, goal, plan
        self.tolerance, self._suite = tolerance, suite
        self.timed = plan.timed or suite.shape[1] > 1
        self._terms: list[float] = (score.sign * score.weight * mdp.criteria.signs).tolist()
        self._last_layer = suite.shape[1] - 1

    def __repr__(self) -> str:
        return f"<Threshold policy for {self.score.name}>"

    def action(self, state: Any, *, step: int | None = None, total: Any = None) -> Hashable:
        mdp = self.mdp
        index, step, tag = self._look_up(state, step, total)
        if tag < 0 and self.plan.holds(step):
            raise InputError(
                f"at step {step} the schedule holds an earlier action; "
                "use `run = policy.start()` and `run.act(state)`"
            )
        position = self._position(tag, step if step < self._last_layer else self._last_layer, index)
        node = index if mdp.periods == 1 else min(step, mdp.periods - 1) * mdp.n_states + index
        if position < 0:
            raise no_action(mdp, node)
        if mdp.action_labels is None or mdp.action_codes is None:
            return position
        return mdp.action_labels[mdp.action_codes.item(mdp.state_ptr.item(node) + position)]

    def actions(self, state: Any, totals: ArrayLike, *, step: int | None = None) -> list[Hashable]:
        """Return the action in `state` for each of the score's `totals`, as for a chart."""
        step, keys = acting_step(self.mdp, step, self.timed), self._keys(totals)
        for total in (np.asarray(totals).min(), np.asarray(totals).max()) if len(keys) else ():
            self.action(state, step=step, total=total)  # Checks the question, and grows the table.
        states = np.full(len(keys), self.mdp.labels.index(state))
        positions = self.positions(self.plan.tags(states, step, keys), step, states)
        return action_labels(self.mdp, np.full(len(keys), self.mdp.node(state, step)), positions)

    def chance(self, state: Any = None, *, step: int | None = None, total: Any = None) -> float:
        """Return the chance of success from here on, or from the start: the middle of `bounds`."""
        lower, upper = self.bounds(state, step=step, total=total)
        warn_if_wide(lower, upper, self.tolerance)
        return (lower + upper) / 2

    def bounds(
        self, state: Any = None, *, step: int | None = None, total: Any = None
    ) -> tuple[float, float]:
        """Return a lower and an upper chance of success. They are equal where it is exact."""
        if state is None and step is None and total is None:
            step, total = 0, 0.0
        step = acting_step(self.mdp, step, self.timed) if step is None else as_count(step, "step")
        if self.mdp.horizon is not None and step > self.mdp.horizon:
            raise InputError(f"step {step} is past the horizon of {self.mdp.horizon}")
        lower, upper = self._bounds(state, step, np.array([self._lead(total)]))[:, 0].tolist()
        return lower, upper

    def curve(self, marks: ArrayLike | None = None) -> Curve:
        """Return the chance of success from the start, had the goal been set at each of `marks`.

        By default the marks are all those at which the chance changes.
        """
        marks = marks_of(self.mdp, self.plan, self.goal, marks)
        return Curve(marks, *self._bounds(None, 0, -self.goal.direction * marks))

    def start(self, seed: Seed = None) -> Run:
        return _HoldingRun(self)

    def chain(self, mdp: MDP, state: Any = None, step: int = 0) -> Chain | None:
        if same_model(mdp, self.mdp):
            return self._chain(state, step, self._lead(0.0))
        if mdp.horizon is None or any(map(self.plan.holds, range(mdp.horizon))):
            return None
        return chain_by_total(mdp, self, state, step, mdp.horizon - step)

    def positions(self, tags: Indices, step: int, states: Indices) -> Choices:
        """Return the positions of the actions that `tags` stand for."""
        neutral = self._suite[0, min(step, self._last_layer), states]
        return np.where((tags < 0) | (neutral < 0), neutral, tags).astype(np.int32)

    def _position(self, tag: int, layer: int, state: int) -> int:
        neutral: int = self._suite.item(0, layer, state)
        return neutral if tag < 0 or neutral < 0 else tag

    def _chain(self, state: Any, step: int, lead: float) -> Chain:
        origin = self.mdp.origin(state, step)
        return build_chain(self.mdp, self.plan, self.positions, self._suite[0], origin, step, lead)

    def _bounds(self, state: Any, step: int, leads: Floats) -> Floats:
        nodes, chances = self.mdp.origin(state, step)
        return self.plan.expected(nodes % self.mdp.n_states, chances, step, leads)

    def _look_up(self, state: Any, step: int | None, total: Any) -> tuple[int, int, int]:
        mdp, plan = self.mdp, self.plan
        if type(step) is not int or step < 0 or (mdp.horizon is not None and step >= mdp.horizon):
            step = acting_step(mdp, step, self.timed) if step is not None or self.timed else 0
        index = mdp.labels.index(state)
        return index, step, plan.tag(index, step, plan.ruler.key(self._lead(total)))

    def _keys(self, totals: ArrayLike) -> Floats:
        leads = [self._lead(total) for total in as_floats(totals, "totals").ravel().tolist()]
        return self.plan.ruler.keys(np.array(leads))

    def _lead(self, total: Any) -> float:
        number = total
        if type(total) is np.ndarray and total.shape == (len(self._terms),):
            number = 0.0
            for term, reward in zip(self._terms, total.tolist()):  # noqa: B905
                number += term * reward
        if type(number) not in (float, int) or not isfinite(number):
            number = self.score.total(self.mdp, total)
        direction = self.goal.direction
        return self.plan.ruler.compute_lead(direction * number, direction * self.goal.mark)


def marks_of(mdp: MDP, plan: Plan, goal: Goal, marks: ArrayLike | None) -> Floats:
    """Return a user's marks, or else all those at which the plan's value changes."""
    if marks is not None:
        return as_floats(marks, "marks").ravel()
    leads = np.concatenate([plan.leads(state) for state in mdp.start_states.tolist()])
    return np.asarray(np.unique(-goal.direction * leads) + 0.0)


class _HoldingRun(Run):
    """Remembers the action of a schedule's block."""

    def __init__(self, policy: ThresholdPolicy) -> None:
        super().__init__(policy, policy.mdp.discounts)
        self._owner = policy
        self._held: Hashable = None

    def decide(self, state: Any) -> Hashable:
        policy = self._owner
        if not policy.plan.holds(self.step):
            self._held = super().decide(state)
            return self._held
        node = policy.mdp.node(state, self.step)
        if not (actions := policy.mdp.node_actions(node)):
            raise no_action(policy.mdp, node)
        if self._held in actions:
            return self._held
        return actions[
            policy.positions(np.array(-1), self.step, np.array(node % policy.mdp.n_states))
        ]
