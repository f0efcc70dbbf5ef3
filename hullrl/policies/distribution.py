"""The distribution of a policy's total, computed rather than sampled."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from hullrl._arrays import Floats, as_count, as_floats, frozen
from hullrl.errors import InputError
from hullrl.model.mdp import MDP
from hullrl.model.objectives import Weight
from hullrl.policies.asking import chain_by_asking
from hullrl.policies.atoms import Atoms, bracket
from hullrl.policies.brackets import TOLERANCE, as_tolerance, warn_if_wide
from hullrl.policies.chain import Chain
from hullrl.policies.evaluation import expected_gains
from hullrl.policies.score import Goal, Score, as_number
from hullrl.policies.stakes import Stakes
from hullrl.policies.tabular import PolicyLike, UserPolicy, as_policy

GoalName = Literal["above", "at_least", "below", "at_most"]


class Curve(NamedTuple):
    """The chance of success at each of `marks` lies from `lower` to `upper`; all are `[n]`."""

    marks: Floats
    lower: Floats
    upper: Floats

    @property
    def chances(self) -> Floats:
        """`[n]`: the middle of the bounds, which are equal wherever the answer is exact."""
        return (self.lower + self.upper) / 2


@dataclass(frozen=True, eq=False, repr=False)
class Distribution:
    """The distribution of a score's total, in the user's sign.

    It lies between `pessimistic` and `optimistic`, which round each total down and up. Where
    nothing had to be rounded they are the same, and `exact` is true.
    """

    score: Score
    pessimistic: Atoms
    optimistic: Atoms
    tolerance: float
    _slack: float
    _relative_tolerance: float
    _exact_mean: Callable[[], float]

    def __repr__(self) -> str:
        low, middle, high = (self.quantile(q) for q in (0.05, 0.5, 0.95))
        return (
            f"<Distribution of {self.score.name}: mean {self.mean:.6g}, median {middle:.6g}, "
            f"90% from {low:.6g} to {high:.6g}>"
        )

    @property
    def exact(self) -> bool:
        return self.pessimistic is self.optimistic

    @cached_property
    def _atoms(self) -> Atoms:
        if self.exact:
            return self.pessimistic
        totals, masses = np.hstack([self.pessimistic, self.optimistic])
        return Atoms.sorted(totals, masses / 2)

    @property
    def support(self) -> Floats:
        """`[n]`: the possible totals, rising."""
        return frozen(self._atoms.totals, np.float64)

    @property
    def probabilities(self) -> Floats:
        """`[n]`: the probability of each total in `support`."""
        return frozen(self._atoms.masses, np.float64)

    @cached_property
    def mean(self) -> float:
        """The expected total. It is exact even where the probabilities are not."""
        endless = self.support[np.isinf(self.support)].tolist()
        if endless:
            return float(sum(endless))
        return float(self.support @ self.probabilities) if self.exact else self._exact_mean()

    def prob(
        self,
        *,
        above: float | None = None,
        at_least: float | None = None,
        below: float | None = None,
        at_most: float | None = None,
    ) -> float:
        """Return the probability of the one goal given: the middle of its `bounds`."""
        lower, upper = self.bounds(above=above, at_least=at_least, below=below, at_most=at_most)
        warn_if_wide(lower, upper, self.tolerance)
        return (lower + upper) / 2

    def bounds(
        self,
        *,
        above: float | None = None,
        at_least: float | None = None,
        below: float | None = None,
        at_most: float | None = None,
    ) -> tuple[float, float]:
        """Return a lower and an upper probability of the one goal given."""
        goal = Goal.checked(above, at_least, below, at_most)
        self.score.validate_goal(goal)
        _, lower, upper = self.curve(goal.mark, goal=goal)
        return float(lower[0]), float(upper[0])

    def curve(self, marks: ArrayLike | None = None, *, goal: GoalName | Goal = "above") -> Curve:
        """Return the chance of ending `goal` each of `marks`; by default, each possible total."""
        kind = goal if isinstance(goal, Goal) else Goal.named(goal, 0.0)
        if marks is None:
            marks = self.support[np.isfinite(self.support)]
        places = as_floats(marks, "marks").ravel()
        slack = self._slack + self._relative_tolerance * np.abs(places)
        edges = places + kind.direction * (slack if kind.strict else -slack)
        chances = [
            atoms.beyond(edges, kind.direction) for atoms in (self.pessimistic, self.optimistic)
        ]
        return Curve(places, np.minimum(*chances), np.maximum(*chances))

    def quantile(self, q: float) -> float:
        """Return the smallest total `x` with `P(total <= x) >= q`."""
        index = np.searchsorted(self.probabilities.cumsum(), _as_share(q) * (1 - 1e-12))
        return float(self.support[min(int(index), len(self.support) - 1)])

    def cvar(self, q: float) -> float:
        """Return the mean total of the worst share `q` of episodes: for a cost, the highest."""
        share, order = _as_share(q), int(self.score.sign)
        totals, masses = self.support[::order], self.probabilities[::order]
        if share == 0:
            return float(totals[0])
        if share == 1:
            return self.mean
        taken = np.diff(np.minimum(masses.cumsum(), share), prepend=0)
        return float(totals[taken > 0] @ taken[taken > 0] / taken.sum())


def _as_share(q: float) -> float:
    if not 0 <= (share := as_number(q, "q")) <= 1:
        raise InputError(f"q is a share from 0 to 1, such as 0.05, not {share:g}")
    return share


def distribution(
    mdp: MDP,
    policy: PolicyLike,
    state: Any = None,
    *,
    objective: str | None = None,
    weights: Weight | None = None,
    step: int = 0,
    tolerance: float = TOLERANCE,
) -> Distribution:
    """Return the distribution of the discounted total that `policy` collects.

    Parameters
    ----------
    policy, state, step
        As for `evaluate`.
    objective, weights
        The score: one objective in its own sign, or a weighting. Needless with one objective.
    tolerance
        The widest gap allowed between the bounds on a probability. Undiscounted rewards with a
        common unit, such as integers or cents, give exact answers.

    Examples
    --------
    >>> import hullrl
    >>> match = distribution(hullrl.domains.soccer(), lambda state: "balanced")
    >>> round(match.prob(above=0), 6), match.quantile(0.05)
    (0.441976, -6.0)
    """
    score, tolerance = Score.checked(mdp, objective, weights), as_tolerance(tolerance)
    step, player = as_count(step, "step"), as_policy(policy)
    if mdp.horizon is not None and step > mdp.horizon:
        raise InputError(f"step {step} is past the horizon of {mdp.horizon}")
    chain = player.chain(mdp, state, step)
    if chain is None and isinstance(player, UserPolicy):
        chain = chain_by_asking(mdp, player, state, step, score)
    if chain is None:
        raise InputError(
            "this policy remembers too much for its distribution to be computed; "
            "give the model a horizon, or sample it with `simulate`"
        )
    return distribution_of(mdp, chain, score, step, tolerance)


def distribution_of(
    mdp: MDP, chain: Chain, score: Score, step: int, tolerance: float
) -> Distribution:
    """Return the distribution of the score collected by walking `chain` from `step`."""
    rest = mdp if step == 0 or mdp.horizon is None else replace(mdp, horizon=mdp.horizon - step)
    support = (chain.outcomes, chain.nodes % mdp.n_states)
    stakes = Stakes(rest, score.sign * score.weight, support=support)
    low, high = bracket(stakes, chain, tolerance)
    compute_mean = partial(_mean, stakes, chain)
    return Distribution(
        score, low, high, tolerance, stakes.slack, stakes.relative_tolerance, compute_mean
    )


def _mean(stakes: Stakes, chain: Chain) -> float:
    # An objective that does not count may have no total; discounted to nothing, it has one.
    mdp = replace(stakes.mdp, discounts=np.where(stakes.weight != 0, stakes.mdp.discounts, 0))
    return float(stakes.weight @ expected_gains(mdp, chain))
