"""A solved model, and the questions that it answers."""

from __future__ import annotations  # `inspect.signature` must not evaluate lazy imports.

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from os import PathLike
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from hullrl._arrays import Floats
from hullrl.model.mdp import MDP
from hullrl.model.objectives import Weight
from hullrl.model.on_demand import OnDemand
from hullrl.policies.named import NamedPolicy
from hullrl.policies.protocol import Policy
from hullrl.policies.tabular import PolicyLike, TabularPolicy
from hullrl.selectors.front import Front
from hullrl.selectors.hulls import ActionHulls, StateHulls
from hullrl.selectors.weights import Selector
from hullrl.table import HullTable

if TYPE_CHECKING:
    from hullrl.geometry.region import WeightRegion
    from hullrl.selectors.compromise import Compromise
    from hullrl.selectors.demonstrations import Demonstrations
    from hullrl.selectors.explanation import Explanation


@dataclass(frozen=True, eq=False, repr=False)
class Solution:
    """The optimal values and policies of a model, for every weight at once.

    A weight is a sequence, or a `{name: weight}` mapping in which missing names are 0, of
    non-negative importances. It is not normalised, and a minimised objective counts against the
    value. `state=None` is the start, and `step` the number of steps already taken.

    Examples
    --------
    >>> import hullrl
    >>> solution = hullrl.solve(hullrl.domains.food())
    >>> solution.front().points.tolist()
    [[0.0, 1.0], [0.6, 0.6], [1.0, 0.0]]
    >>> solution.action({"hay": 1, "carrots": 1}, "hungry")
    'even'
    """

    mdp: MDP
    table: HullTable
    extras: tuple[NamedPolicy, ...] = ()

    def __repr__(self) -> str:
        return repr(self.front())

    def _repr_html_(self) -> str:
        return self.front()._repr_html_()

    def __reduce__(self) -> tuple[Any, ...]:
        return ready, (self.mdp, self.table, self.extras)

    @property
    def error(self) -> Floats:
        """`[d]`: a proved bound. At every covered state and weight `w`, `value`, what `policy`
        earns and what following `action` earns all lie within `w @ error` of the optimum."""
        return self.table.error

    @property
    def converged(self) -> bool:
        """Whether the solve met its tolerance. If not, `error` still holds."""
        return self.table.converged

    @property
    def method(self) -> str:
        """The solver that was used: `"bellman"` or `"linear-support"`."""
        return self.table.method

    @property
    def V(self) -> StateHulls:
        """`V[state]` or `V[state, step]`: the `Hull` of a state's optimal values."""
        return StateHulls(self.selector)

    @property
    def Q(self) -> ActionHulls:
        """`Q[state, action]` or `Q[state, action, step]`: the same after taking an action."""
        return ActionHulls(self.selector)

    @cached_property
    def policies(self) -> Sequence[Policy]:
        """The catalogue: a policy for each point of the start's front, then any extra ones."""
        own, extras = self._start_front.policies, self.extras
        return OnDemand(
            len(own) + len(extras), lambda k: own[k] if k < len(own) else extras[k - len(own)]
        )

    @cached_property
    def selector(self) -> Selector:
        """The reader of the table, on which the other selectors build."""
        return Selector(self.mdp, self.table)

    def front(self, state: Any = None, *, step: int = 0) -> Front:
        """Return a state's convex front: `.points`, `.policies` and `.regions`, aligned."""
        return Front(self.selector, state, step, partial(self._extra_points, state, step))

    def value(self, w: Weight, state: Any = None, *, step: int = 0) -> float:
        """Return the optimal expected weighted reward from `state`."""
        return self.selector.value(w, state, step)

    def action(self, w: Weight, state: Any, *, step: int | None = None) -> Hashable:
        """Return an optimal action. The weight may differ at every call.

        Where time matters, `step` is required.
        """
        return self.selector.action(w, state, step=step)

    def values(
        self, W: ArrayLike | Sequence[Weight], states: Iterable[Any], *, step: int = 0
    ) -> Floats:
        """Return `[n]`: `value` for each of the weights `W`, `[n, d]`, and its state."""
        return self.selector.values(W, states, step)

    def actions(
        self, W: ArrayLike | Sequence[Weight], states: Iterable[Any], *, step: int | None = None
    ) -> list[Hashable]:
        """Return `action` for each of the weights `W`, `[n, d]`, and its state."""
        return self.selector.actions(W, states, step)

    def policy(self, w: Weight) -> TabularPolicy:
        """Return an optimal policy for one weight."""
        return self.selector.policy(w)

    def weights_for(self, demonstrations: Demonstrations) -> WeightRegion:
        """Return the weights under which all of some choices are optimal.

        The region need not be convex, and may be a segment, a point or empty. Unless the solve
        was exact it errs on the wide side: it holds every weight for which the choices are
        optimal, and under no weight in it does a choice lose more than `2 * w @ error`, or 3 times
        with four objectives or more.

        Parameters
        ----------
        demonstrations
            `(state, action)` pairs, `(state, action, step)` triples, or a policy, which stands
            for its choice in every state that it covers.

        Examples
        --------
        >>> import hullrl
        >>> hullrl.solve(hullrl.domains.food()).weights_for([("hungry", "even")]).ranges["hay"]
        [(0.4, 0.6)]
        """
        from hullrl.selectors.inverse import weights_for

        return weights_for(self.selector, demonstrations)

    def explain(self, demonstrations: Demonstrations) -> Explanation:
        """Return the weight of least regret for noisy choices, their conflicts and a posterior.

        Examples
        --------
        >>> import hullrl
        >>> seen = [("hungry", "hay"), ("hungry", "hay"), ("hungry", "carrots")]
        >>> fit = hullrl.solve(hullrl.domains.food()).explain(seen)
        >>> fit.weight.round(6).tolist(), fit.conflict
        ([0.6, 0.4], [('hungry', 'hay'), ('hungry', 'carrots')])
        """
        from hullrl.selectors.explanation import Explanation

        return Explanation(self.selector, demonstrations)

    def least_weight(
        self,
        objective: str,
        *,
        given: Weight,
        starts: Iterable[Any] | None = None,
        margin: float = 0.0,
        policy: PolicyLike | None = None,
    ) -> float:
        """Return the least weight on `objective` that makes a policy best; `inf` if none does.

        Parameters
        ----------
        given
            The weights of the other objectives.
        starts
            The states from each of which it must be best; by default the model's starts.
        margin
            By how much its value must exceed that of every other point of each start's front.
        policy
            By default, the one that does best on `objective`, and then on the others.

        Examples
        --------
        >>> import hullrl
        >>> solution = hullrl.solve(hullrl.domains.food())
        >>> round(solution.least_weight("hay", given={"carrots": 1}, margin=0.1), 6)
        1.75
        """
        from hullrl.selectors.margins import least_weight

        return least_weight(self.selector, objective, given, starts, margin, policy)

    def constrained(
        self,
        *,
        maximize: str | None = None,
        minimize: str | None = None,
        at_least: Mapping[str, float] | None = None,
        at_most: Mapping[str, float] | None = None,
    ) -> Compromise:
        """Return the policy with the best expected value of one objective, within bounds.

        The bounds hold in expectation, not in every episode, and the policy may be a mixture. Its
        `.value` is the expected vector from the start.

        Parameters
        ----------
        maximize, minimize
            The objective. Without one it is the only objective that has no bound; failing that,
            the answer is any undominated policy that meets the bounds.
        at_least, at_most
            `{name: number}`, in the objective's own sign. Without either, the bounds of the
            PRISM query that the model was read with.

        Raises
        ------
        Infeasible
            If every policy misses some bound by more than the solution's error.

        Examples
        --------
        >>> import hullrl
        >>> solution = hullrl.solve(hullrl.domains.food())
        >>> solution.constrained(maximize="hay", at_least={"carrots": 0.3}).value.round(6).tolist()
        [0.8, 0.3]
        """
        from hullrl.selectors.constraints import constrained

        return constrained(self._start_front, maximize, minimize, at_least, at_most)

    def maximize(self, utility: Callable[[Any], Any]) -> Compromise:
        """Return the policy that maximises a concave utility of its expected rewards.

        Parameters
        ----------
        utility
            Maps a cvxpy vector, in the order and the signs of the objectives, to a concave
            expression. It need not rise with each objective.

        Examples
        --------
        >>> import cvxpy, hullrl
        >>> hullrl.solve(hullrl.domains.food()).maximize(cvxpy.min).value.round(6).tolist()
        [0.6, 0.6]
        """
        from hullrl.selectors.fairness import maximize

        return maximize(self._start_front, utility)

    def with_risk(
        self,
        deltas: ArrayLike | None = None,
        *,
        objective: str | None = None,
        weights: Weight | None = None,
    ) -> Solution:
        """Return a solution whose catalogue also holds exponential-utility policies.

        Parameters
        ----------
        deltas
            The utility of a total `R` is `delta**R` for `delta > 1`, which seeks risk, and
            `-delta**R` for `delta < 1`, which avoids it. By default, a spread that suits the model.
        objective, weights
            What is totalled: one objective, or a weighting of them.
        """
        from hullrl.thresholds.catalogue import risk_policies

        added = risk_policies(
            self.mdp, deltas, objective=objective, weights=weights, neutral=self.policy
        )
        return replace(self, extras=(*self.extras, *added))

    def with_policies(self, policies: Iterable[PolicyLike] | Mapping[str, PolicyLike]) -> Solution:
        """Return a solution whose catalogue also holds your own policies."""
        from hullrl.thresholds.catalogue import own_policies

        return replace(
            self, extras=(*self.extras, *own_policies(self.mdp, policies, len(self.policies)))
        )

    def switching(
        self,
        *,
        above: float | None = None,
        at_least: float | None = None,
        below: float | None = None,
        at_most: float | None = None,
        objective: str | None = None,
        weights: Weight | None = None,
    ) -> Any:
        """Return the policy that always follows the catalogue's best bet for meeting a goal.

        Give one of `above`, `at_least`, `below` and `at_most`, and what is totalled: an
        `objective` in its own sign, or `weights`. Another mark for the same total is no new work.
        """
        from hullrl.thresholds.switching import switching

        return switching(
            self.mdp, self.policies, neutral=self.policy, cache=self._cache, objective=objective,
            weights=weights, above=above, at_least=at_least, below=below, at_most=at_most,
        )  # fmt: skip

    def save(self, path: str | PathLike[str], *, overwrite: bool = False) -> None:
        """Write the solution and its model to one file, for `hullrl.load`.

        Replacing a file that holds anything other than a solution requires `overwrite=True`.
        """
        from hullrl import archive
        from hullrl._overwrite import check_overwrite

        check_overwrite(path, "solution", overwrite=overwrite)
        archive.save(path, self.mdp, self.table, self.extras)

    def summary(self) -> dict[str, Any]:
        """Return the start's front and how far to trust it, as plain data for JSON."""
        front = self.front()
        return {
            "objectives": list(self.mdp.objectives),
            "minimize": list(self.mdp.minimize),
            "discount": self.mdp.discount,
            "horizon": self.mdp.horizon,
            "points": front.points.tolist(),
            "weights": front.weights.tolist(),
            "error": self.error.tolist(),
            "exact": self.table.exact,
            "default_rtol": self.table.default_rtol,
            "converged": self.converged,
            "method": self.method,
        }

    @cached_property
    def _start_front(self) -> Front:
        """Kept, so that each of its policies is built only once."""
        return self.front()

    @cached_property
    def _cache(self) -> dict[Any, Any]:
        return {}

    def _extra_points(self, state: Any, step: int) -> Floats:
        if not self.extras:
            return np.empty((0, self.mdp.n_objectives))
        from hullrl.thresholds.catalogue import extra_points

        return extra_points(self.mdp, self.extras, state, step)


def ready(mdp: MDP, table: HullTable, extras: tuple[NamedPolicy, ...] = ()) -> Solution:
    """Return a solution whose first decision will not wait for the compiler."""
    solution = Solution(mdp, table, extras)
    solution.selector.compile()
    return solution


def load(path: str | PathLike[str]) -> Solution:
    """Read a solution that `Solution.save` wrote. Nothing in the file is ever run."""
    from hullrl import archive

    return ready(*archive.load(path))
