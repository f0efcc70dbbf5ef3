"""Switching among ready-made policies to beat a mark (Kane and Simmons, 2012)."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from hullrl._arrays import Choices, Floats, Indices
from hullrl.model.mdp import MDP
from hullrl.model.objectives import Weight
from hullrl.policies.brackets import TOLERANCE
from hullrl.policies.distribution import Curve, distribution_of
from hullrl.policies.mixture import Mixture
from hullrl.policies.named import NamedPolicy
from hullrl.policies.protocol import Policy
from hullrl.policies.score import Goal, Score, as_number
from hullrl.policies.stakes import Stakes
from hullrl.policies.tabular import TabularPolicy
from hullrl.thresholds.arena import stacked
from hullrl.thresholds.neutral import gambles_for_ever, neutral_policy
from hullrl.thresholds.payoffs import Step
from hullrl.thresholds.plan import Plan
from hullrl.thresholds.planning import plan_for
from hullrl.thresholds.policy import ThresholdPolicy, marks_of
from hullrl.thresholds.stationary import StationaryPlan

_CURVE_POINTS = 21  # Where each needs a computation of its own.


class Switching(ThresholdPolicy):
    """At each step, takes the action of the policy that is likeliest to clear what is needed.

    Attributes
    ----------
    policies : tuple
        The policies to choose from: the risk-neutral one, to which ties go, then the catalogue's
        other distinct ones.
    """

    def __init__(
        self, score: Score, goal: Goal, plan: Plan, suite: Choices,
        policies: Sequence[TabularPolicy],
    ) -> None:  # fmt: skip
        super().__init__(policies[0].mdp, score, goal, plan, suite, TOLERANCE)
        self.policies = tuple(policies)

    def __repr__(self) -> str:
        return f"<Switching among {len(self.policies)} policies for {self.score.name} {self.goal}>"

    @property
    def value(self) -> float:
        """The chance of success from the start."""
        return self.chance()

    @property
    def threshold(self) -> float:
        """The goal's mark. Setting it takes effect at once, also in episodes under way."""
        return self.goal.mark

    @threshold.setter
    def threshold(self, mark: float) -> None:
        goal = replace(self.goal, mark=as_number(mark, "the threshold"))
        self.score.validate_goal(goal)
        self.goal = goal

    def following(self, state: Any, *, step: int | None = None, total: Any = None) -> TabularPolicy:
        """Return the one of `policies` whose action is taken here."""
        return self.policies[max(self._look_up(state, step, total)[2], 0)]

    def positions(self, tags: Indices, step: int, states: Indices) -> Choices:
        return np.asarray(self._suite[np.maximum(tags, 0), min(step, self._last_layer), states])

    def _position(self, tag: int, layer: int, state: int) -> int:
        position: int = self._suite.item(tag if tag > 0 else 0, layer, state)
        return position

    def curve(self, marks: ArrayLike | None = None) -> Curve:
        if marks is None and self._rounds:
            marks = self._spread_marks()
        return super().curve(marks)

    def _spread_marks(self) -> Floats:
        """Return marks whose chances are about evenly spaced."""
        marks = marks_of(self.mdp, self.plan, self.goal, None)
        rough = super()._bounds(None, 0, -self.goal.direction * marks)[0]
        wanted = np.linspace(0.001, 0.999, _CURVE_POINTS) * rough.max()
        return np.unique(marks[np.abs(rough - wanted[:, None]).argmin(axis=1)])

    @property
    def _rounds(self) -> bool:
        return isinstance(self.plan, StationaryPlan) and self.plan.upper is not None

    def _bounds(self, state: Any, step: int, leads: Floats) -> Floats:
        if not self._rounds:
            return super()._bounds(state, step, leads).clip(0, 1)
        # With rewards rounded up the selector would choose otherwise, so follow this one's chain.
        bounds = np.empty((len(leads), 2, 1))
        for pair, lead in zip(bounds, leads.tolist(), strict=True):
            chain = self._chain(state, step, lead)
            totals = distribution_of(self.mdp, chain, self.score, step, self.tolerance)
            pair[:] = totals.curve(-self.goal.direction * lead, goal=self.goal)[1:]
        return bounds[:, :, 0].T


def switching(
    mdp: MDP,
    policies: Iterable[Policy],
    *,
    neutral: Callable[[Floats], TabularPolicy],
    cache: dict[Any, Any],
    objective: str | None = None,
    weights: Weight | None = None,
    above: float | None = None,
    at_least: float | None = None,
    below: float | None = None,
    at_most: float | None = None,
) -> Switching:
    """Return the selector over `policies`. Its table is kept in `cache`, for any later mark."""
    score, goal = (
        Score.checked(mdp, objective, weights),
        Goal.checked(above, at_least, below, at_most),
    )
    score.validate_goal(goal)
    key = ("switching", *score.weight.tolist(), score.sign * goal.direction, goal.strict)
    if key not in cache:
        first = neutral_policy(mdp, score.weight, neutral(score.weight))
        stakes = Stakes(mdp, goal.direction * score.sign * score.weight)
        others = (each for each in _flattened(policies) if not gambles_for_ever(stakes, each))
        tables = [NamedPolicy(mdp, first.choices, "risk-neutral"), *others]
        suite = stacked(mdp, tables)
        firsts: dict[bytes, int] = {}
        for number, choices in enumerate(suite):
            firsts.setdefault(choices.tobytes(), number)
        kept = list(firsts.values())
        lead, suite = -goal.direction * goal.mark, suite[kept]
        plan = plan_for(stakes, Step(goal.strict), suite, lead, TOLERANCE / 2, switching=True)
        cache[key] = plan, suite, [tables[number] for number in kept]
    return Switching(score, goal, *cache[key])


def _flattened(policies: Iterable[Policy]) -> Iterator[TabularPolicy]:
    for policy in policies:
        if isinstance(policy, Mixture):
            yield from _flattened(policy.policies)
        else:
            assert isinstance(policy, TabularPolicy)
            yield policy
