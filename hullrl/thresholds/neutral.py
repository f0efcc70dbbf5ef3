"""The risk-neutral policy, to which every other one falls back."""

from contextlib import suppress
from dataclasses import replace

import numpy as np

from hullrl._arrays import Floats, owners_of
from hullrl.errors import UnboundedRewardError
from hullrl.model.graph import closed_classes
from hullrl.model.mdp import MDP
from hullrl.policies.stakes import Stakes
from hullrl.policies.tabular import TabularPolicy
from hullrl.solvers.single import best_policy
from hullrl.thresholds.arena import (
    graph_of,
    moves_by_node,
    nodes_of,
    period_graph,
    rows_of,
    stacked,
)
from hullrl.thresholds.risk import best_by_steps
from hullrl.thresholds.structure import best_cases

_FEE = 1e-7  # As a share of what is at stake in one step.


def neutral_policy(mdp: MDP, weight: Floats, known: TabularPolicy | None = None) -> TabularPolicy:
    """Return a risk-neutral policy for every state: `known`, completed by a solve if need be."""
    policy, stakes = known or _solved(mdp, weight), Stakes(mdp, weight)
    acts = np.diff(mdp.state_ptr)[nodes_of(mdp, len(policy.choices))] > 0
    if policy is known and (acts & (known.choices < 0))[: mdp.horizon].any():
        policy = TabularPolicy(mdp, stacked(mdp, [_solved(mdp, weight), known])[1])
    if gambles_for_ever(stakes, policy):
        # A fair gamble pays nothing on average, so it ties with stopping. A fee breaks that tie.
        rewards = np.abs(stakes.rewards())
        fees = _FEE * np.maximum.reduceat(rewards, mdp.indptr[:-1])
        gains = mdp.gains - np.outer(fees, weight / (weight @ weight))
        with suppress(UnboundedRewardError):  # Perhaps there is no way to stop.
            charged = best_policy(replace(mdp, gains=gains, outcome_gains=None), weight)
            policy = TabularPolicy(mdp, stacked(mdp, [policy, charged])[1])
    return policy


def gambles_for_ever(stakes: Stakes, policy: TabularPolicy) -> bool:
    """Return whether the policy can circle without end, gaining and losing, and so has no total."""
    if stakes.steps is not None or stakes.rewards().max(initial=0) <= 0:
        return False
    graph = period_graph(stakes.mdp, stakes.mdp.periods - 1)
    chain = graph.pick(rows_of(graph, policy.choices[-1])[:, None])
    moves = moves_by_node(chain)
    classes = closed_classes(moves, chain.targets)[owners_of(moves)]
    rewards, trapped = stakes.rewards()[chain.outcomes], classes >= 0
    return bool(np.isin(classes[trapped & (rewards > 0)], classes[trapped & (rewards < 0)]).any())


def fallback_policy(mdp: MDP, weight: Floats) -> TabularPolicy:
    """Return the risk-neutral policy or, if no expected total is finite, one that heads for an end.

    The chance of meeting a goal exists even where a dead end goes on costing or a cycle gains.
    """
    try:
        return neutral_policy(mdp, weight)
    except UnboundedRewardError:
        if Stakes(mdp, weight).steps is not None:
            raise
    graph, acts = graph_of(mdp), np.diff(mdp.state_ptr) > 0
    nearness = best_cases(graph, -np.ones(len(graph.targets)), ~acts)
    assert nearness is not None  # No cycle gains.
    by_row = np.maximum.reduceat(nearness[graph.targets], graph.row_ptr[:-1])
    firsts = graph.node_ptr[:-1][acts]
    choices = np.full(mdp.n_nodes, -1, dtype=np.int32)
    choices[acts] = np.lexsort((-by_row, owners_of(graph.node_ptr)))[firsts] - firsts
    return TabularPolicy(mdp, choices)


def _solved(mdp: MDP, weight: Floats) -> TabularPolicy:
    stakes = Stakes(mdp, weight)
    if mdp.horizon is None and len(stakes.factors) == 1:
        return best_policy(mdp, weight)
    first = stacked(mdp, [TabularPolicy(mdp, np.zeros(mdp.n_states, dtype=np.int32))])[0]
    return TabularPolicy(mdp, best_by_steps(stakes, 0.0, first, stakes.steps or 0).choices)
