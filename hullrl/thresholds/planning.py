"""Choosing the kind of table that suits a model."""

from dataclasses import replace

import numpy as np

from hullrl._arrays import Choices
from hullrl.policies.stakes import Stakes
from hullrl.thresholds.arena import Ruler, graph_of, is_coarse
from hullrl.thresholds.discretization import build_stationary_plan
from hullrl.thresholds.layered import LayeredPlan
from hullrl.thresholds.payoffs import Payoff, Step
from hullrl.thresholds.stationary import StationaryPlan
from hullrl.thresholds.structure import best_cases, depth_of

_MOST_UNROLLED = 1e6  # Outcomes times steps, for which an acyclic model is solved by layers.
_CUTS = (16, 64, 256, 1024)
_OUT_OF_REACH = 1e150


def unrolled(stakes: Stakes) -> Stakes | None:
    """Return the stakes of a table by layers, or None if a stationary table suits better.

    An acyclic model whose rewards have no coarse unit gets a horizon that no episode passes,
    because layers need not round rewards.
    """
    if stakes.steps is not None:
        return stakes
    if is_coarse(stakes):
        return None
    depth = depth_of(graph_of(stakes.mdp))
    if depth is None or depth * len(stakes.mdp.indices) > _MOST_UNROLLED:
        return None
    return Stakes(
        replace(stakes.mdp, horizon=depth), stakes.weight, min_total_scale=stakes.min_total_scale
    )


def plan_for(
    stakes: Stakes,
    payoff: Payoff,
    suite: Choices,
    lead: float,
    tolerance: float,
    *,
    switching: bool = False,
    decisions: list[int] | range | None = None,
) -> LayeredPlan | StationaryPlan:
    """Return the table of the optimum, or of switching among the policies of `suite`."""
    if (layered := unrolled(stakes)) is None:
        plan = build_stationary_plan(stakes, payoff, suite, switching, lead, tolerance)
        if plan.upper is None or not isinstance(payoff, Step):
            return plan
        return _narrowest(plan, stakes, payoff, suite, lead, tolerance, switching)
    if isinstance(payoff, Step) and not Ruler(stakes.unit, True).hits(lead):
        payoff = replace(payoff, tie=0.0)
    timed = layered is stakes or suite.shape[1] > 1
    return LayeredPlan(layered, payoff, suite, switching, tolerance, decisions, timed)


def _narrowest(
    rounded: StationaryPlan, stakes: Stakes, payoff: Step, suite: Choices, lead: float,
    tolerance: float, switching: bool,
) -> LayeredPlan | StationaryPlan:  # fmt: skip
    """Return `rounded`, or a table of the first steps alone if that has closer bounds.

    Rounding cannot tell on which side of the mark a total lies if it is on it. Layers can.
    """
    mdp, graph = stakes.mdp, graph_of(stakes.mdp)
    best: LayeredPlan | StationaryPlan = rounded
    if (gap := rounded.gap(mdp, lead)) <= tolerance:
        return rounded
    everywhere = np.ones(mdp.n_nodes, dtype=np.bool_)
    heights = best_cases(graph, stakes.rewards(), everywhere)
    highest = np.full(mdp.n_states, _OUT_OF_REACH) if heights is None else heights[-mdp.n_states :]
    acts = np.diff(mdp.state_ptr)[-mdp.n_states :] > 0
    tails = np.array([-_OUT_OF_REACH * acts, highest * acts])
    for steps in _CUTS:
        if gap <= tolerance or not mdp.periods <= steps <= _MOST_UNROLLED / len(mdp.indices):
            continue
        cut = Stakes(
            replace(mdp, horizon=steps), stakes.weight, min_total_scale=stakes.min_total_scale
        )
        plan = LayeredPlan(cut, payoff, suite, switching, tolerance, tails=tails)
        if (narrower := plan.gap(mdp, lead)) < gap:
            best, gap = plan, narrower
    return best
