"""The policy that is likeliest to beat a mark (McMillen and Veloso, 2007)."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from hullrl._arrays import Choices
from hullrl.errors import InputError
from hullrl.model.mdp import MDP
from hullrl.model.objectives import Weight
from hullrl.policies.brackets import TOLERANCE, as_tolerance, warn_if_wide
from hullrl.policies.distribution import Curve
from hullrl.policies.score import Goal, Score, as_number
from hullrl.policies.stakes import Stakes
from hullrl.thresholds.arena import stacked
from hullrl.thresholds.discretization import build_stationary_plan
from hullrl.thresholds.layered import LayeredPlan, require_room
from hullrl.thresholds.neutral import fallback_policy
from hullrl.thresholds.payoffs import Payoff, Step, Utility
from hullrl.thresholds.planning import plan_for, unrolled
from hullrl.thresholds.policy import ThresholdPolicy, marks_of
from hullrl.thresholds.schedules import Schedule, decision_steps
from hullrl.thresholds.stationary import StationaryPlan


class Optimum:
    """The result of `solve_threshold`.

    Attributes
    ----------
    value : float
        The best chance of success, or the best expected utility: the middle of the bounds.
    lower, upper : float
        Bounds on it, equal where it is exact. `policy` earns at least `lower`.
    """

    def __init__(
        self, mdp: MDP, score: Score, goal: Goal, payoff: Payoff,
        decisions: list[int] | range | None, tolerance: float,
    ) -> None:  # fmt: skip
        self.mdp, self.score, self.goal = mdp, score, goal
        self._payoff, self._decisions, self._tolerance = payoff, decisions, tolerance
        # A tie needs a tolerance on both sides of the threshold, which the table itself must hold.
        has_tie = isinstance(payoff, Step) and payoff.tie > 0
        self._stakes = Stakes(
            mdp,
            goal.direction * score.sign * score.weight,
            min_total_scale=2 * abs(goal.mark) if has_tie else 0.0,
        )
        self._lead = -goal.direction * goal.mark
        self._plan: LayeredPlan | StationaryPlan
        if unrolled(self._stakes) is None:  # Only the policy needs the risk-neutral solve.
            self._plan = build_stationary_plan(
                self._stakes, payoff, None, False, self._lead, tolerance
            )
            if self._plan.gap(mdp, self._lead) > tolerance:
                self._plan = self._acting_plan
        else:
            require_room(self._stakes, decisions)
            self._plan = self._acting_plan
        _, lower, upper = self._curve(np.array([goal.mark]))
        self.lower, self.upper = float(lower[0]), float(upper[0])
        self.value = (self.lower + self.upper) / 2

    def __repr__(self) -> str:
        aim = f"chance of {self.score.name} {self.goal}"
        if isinstance(self._payoff, Utility) or self._payoff.tie:
            aim = f"expected utility of {self.score.name}"
        spread = f" ± {(self.upper - self.lower) / 2:.2g}" if self.upper > self.lower else ""
        return f"<Optimum: the best {aim} is {self.value:.9g}{spread}>"

    @cached_property
    def policy(self) -> ThresholdPolicy:
        """The policy that earns the value. It reads the total, and the step where time matters."""
        plan, suite = self._acting_plan, self._suite
        return ThresholdPolicy(self.mdp, self.score, self.goal, plan, suite, self._tolerance)

    @property
    def table_size(self) -> int | None:
        """The (state, total) pairs for which decisions are made; None if totals have no unit."""
        return self._plan.cells

    @property
    def nbytes(self) -> int:
        """The memory that the table takes."""
        return self._plan.nbytes

    def curve(self, marks: ArrayLike | None = None) -> Curve:
        """Return the best value had the mark been each of `marks`, from the same table.

        By default the marks are all those at which the value changes.
        """
        if isinstance(self._payoff, Utility):
            raise InputError("a utility has no mark to vary; solve for a goal such as `above`")
        marks = marks_of(self.mdp, self._plan, self.goal, marks)
        curve, tie = self._curve(marks), self._payoff.tie
        if not tie:
            return curve
        # A table is made for marks that can be hit, or for those that cannot.
        ruler = self._plan.ruler
        others = np.array([ruler.hits(mark) != ruler.hits(self._lead) for mark in marks], bool)
        if others.any():
            goal = replace(self.goal, mark=float(marks[others][0]))
            twin = Optimum(
                self.mdp, self.score, goal, self._payoff, self._decisions, self._tolerance
            )
            _, curve.lower[others], curve.upper[others] = twin._curve(marks[others])
        return curve

    def _curve(self, marks: np.ndarray) -> Curve:
        start, leads = (
            (self.mdp.start_states, self.mdp.start_probabilities),
            -self.goal.direction * marks,
        )
        bounds = self._plan.expected(*start, 0, leads)
        return Curve(marks, *(bounds.clip(0, 1) if isinstance(self._payoff, Step) else bounds))

    @cached_property
    def _suite(self) -> Choices:
        return stacked(self.mdp, [fallback_policy(self.mdp, self.score.weight)])

    @cached_property
    def _acting_plan(self) -> LayeredPlan | StationaryPlan:
        return plan_for(
            self._stakes, self._payoff, self._suite, self._lead, self._tolerance,
            decisions=self._decisions,
        )  # fmt: skip


def solve_threshold(
    mdp: MDP,
    *,
    above: float | None = None,
    at_least: float | None = None,
    below: float | None = None,
    at_most: float | None = None,
    objective: str | None = None,
    weights: Weight | None = None,
    tie: float = 0.0,
    utility: Callable[[float], float] | None = None,
    schedule: str | Schedule | None = None,
    tolerance: float = TOLERANCE,
) -> Optimum:
    """Return the best chance that the total meets a goal, and the policy that has it.

    Parameters
    ----------
    above, at_least, below, at_most
        The goal, in the score's own sign. Give exactly one, or else `utility`.
    objective, weights
        The score: one objective, or a weighting of them. Needless with one objective.
    tie
        What ending exactly on the mark of `above` or `below` is worth, from 0 to 1.
    utility
        Any function of the total, whose expectation is then maximised.
    schedule
        Decide less often: `"uniform-2"`, `"lazy-80"`, `"logarithmic-8-2"` or a `Schedule`.
    tolerance
        The widest gap allowed between `lower` and `upper`. Undiscounted rewards with a common
        unit, such as integers or cents, give an exact answer.

    Examples
    --------
    >>> import hullrl
    >>> best = solve_threshold(hullrl.domains.soccer(), utility=np.sign)
    >>> round(best.value, 4), best.policy.action("none", step=110, total=-2)
    (0.1457, 'offensive')
    """
    score, tolerance = Score.checked(mdp, objective, weights), as_tolerance(tolerance)
    goal, payoff = aim_of(score, (above, at_least, below, at_most), tie, utility)
    decisions = None if schedule is None else decision_steps(schedule, mdp.horizon)
    steps = Stakes(mdp, score.weight).steps if decisions is not None else None
    if decisions is not None and steps != mdp.horizon:  # The discount ends the game sooner.
        decisions = [step for step in decisions if step < (steps or 0)]
    optimum = Optimum(mdp, score, goal, payoff, decisions, tolerance)
    if isinstance(payoff, Utility) and payoff.undefined:
        probe = replace(payoff, probing=True, undefined=[])
        if Optimum(mdp, score, goal, probe, decisions, tolerance).lower > 1e-12:
            raise InputError(
                "the utility must be a finite number for every total that an episode can end "
                f"with; utility({payoff.undefined[0]:g}), for one, is not"
            )
    size = 1.0 if isinstance(payoff, Step) else max(1.0, abs(optimum.value))
    warn_if_wide(optimum.lower, optimum.upper, tolerance * size)
    return optimum


def aim_of(
    score: Score, marks: tuple[float | None, ...], tie: float,
    utility: Callable[[float], float] | None
) -> tuple[Goal, Payoff]:  # fmt: skip
    """Return the goal and the payoff that a user described. A utility's mark is 0."""
    if not 0 <= (tie := as_number(tie, "tie")) <= 1:
        raise InputError(f"a tie is worth from 0 (a loss) to 1 (a win), not {tie:g}")
    if utility is not None:
        if tie or any(mark is not None for mark in marks):
            raise InputError("`utility` replaces the goal and `tie`; give one or the other")
        if not callable(utility):
            raise InputError(f"utility must be a function of the total, not {utility!r}")
        return Goal(0.0, score.sign, False), Utility(utility, score.sign)
    goal = Goal.checked(*marks)
    score.validate_goal(goal)
    if tie and not goal.strict:
        raise InputError(
            f"ending on the mark meets `{goal.name}`; `tie` is for `above` and `below`"
        )
    return goal, Step(goal.strict, tie)
