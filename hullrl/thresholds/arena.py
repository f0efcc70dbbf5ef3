"""A model as the threshold solvers see it: one score, and policies as stacked tables."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from hullrl._arrays import EPSILON, Choices, Flags, Floats, Indices, gather
from hullrl._memory import require_memory
from hullrl.model.mdp import MDP
from hullrl.policies.stairs import Graph
from hullrl.policies.stakes import Stakes
from hullrl.policies.tabular import TabularPolicy

SWITCHING_TIE = 1e-9  # Chances this close are equal, and the earlier policy is followed.

_COARSE = 1e4
_ON_LATTICE = 1e-7  # In units. A running total this close to a multiple of the unit is one.
_MIN_KEY_TOLERANCE = 1e-13  # For a threshold that is 0 up to rounding.


@dataclass(frozen=True)
class Ruler:
    """Turns a *lead*, the total so far less the mark, into a *key* of a table.

    With a `unit`, keys are whole numbers of units. A lead between two of them gets the one with
    the same outcomes, which depends on whether the goal is `strict`. Without one, a lead is shifted
    by `relative_tolerance`, so that a total equal to the threshold up to rounding counts as equal.
    """

    unit: float | None
    strict: bool
    relative_tolerance: float = 0.0

    def key(self, lead: float) -> float:
        if self.unit is None:
            return lead + self._compute_shift(lead)
        units = lead / self.unit
        slack = _MIN_KEY_TOLERANCE / max(self.unit, 1) + min(8 * EPSILON * abs(units), 0.25)
        nearest = round(units)
        if abs(units - nearest) <= slack:
            return nearest
        return math.ceil(units) if self.strict else math.floor(units)

    def compute_lead(self, total: float, threshold: float) -> float:
        """Return `total - threshold`, corrected for the rounding error of a running `total`."""
        if self.unit is None:
            lead = total - threshold
            return lead + self._compute_shift(threshold) - self._compute_shift(lead)
        units = total / self.unit
        nearest = round(units)
        if abs(units - nearest) > _ON_LATTICE + 8 * EPSILON * abs(units):
            return total - threshold
        return (nearest + self.key(-threshold)) * self.unit

    def _compute_shift(self, value: float) -> float:
        shift = self.relative_tolerance * abs(value)
        return -shift if self.strict else shift

    def keys(self, leads: Floats) -> Floats:
        return np.array([self.key(lead) for lead in leads.tolist()], dtype=np.float64)

    def hits(self, lead: float) -> bool:
        """Return whether a total can land exactly on the mark."""
        return self.unit is None or self.key(lead) == Ruler(self.unit, not self.strict).key(lead)


def is_coarse(stakes: Stakes) -> bool:
    """Return whether rewards are small multiples of a unit: solved exactly, or else refused."""
    return bool(stakes.unit and np.abs(stakes.parts).max(initial=0) <= _COARSE * stakes.unit)


def graph_of(mdp: MDP, layers: int = 1) -> Graph:
    """Return the model over *places*, `layer * n_states + state`; the last layer repeats."""
    layers = max(layers, mdp.periods)
    if layers == mdp.periods:
        outcomes = np.arange(len(mdp.indices))
        return Graph(mdp.state_ptr, mdp.indptr, mdp.indices, mdp.probabilities, outcomes)
    size = 200 * layers * len(mdp.indices) / mdp.periods
    require_memory(size, f"policies that change for {layers:,} steps", "use fewer or simpler ones")
    node_ptr, rows = gather(mdp.state_ptr, nodes_of(mdp, layers).ravel())
    row_ptr, outcomes = gather(mdp.indptr, rows)
    following = np.minimum(np.arange(layers) + 1, layers - 1)
    shifts = following.repeat(np.diff(row_ptr[node_ptr[:: mdp.n_states]])) * mdp.n_states
    targets = shifts + mdp.indices[outcomes] % mdp.n_states
    return Graph(node_ptr, row_ptr, targets, mdp.probabilities[outcomes], outcomes)


def period_graph(mdp: MDP, period: int) -> Graph:
    """Return the moves of one period, from states to states."""
    node_ptr = mdp.state_ptr[period * mdp.n_states : (period + 1) * mdp.n_states + 1]
    row_ptr = mdp.indptr[node_ptr[0] : node_ptr[-1] + 1]
    at = np.arange(row_ptr[0], row_ptr[-1])
    targets, chances = mdp.indices[at] % mdp.n_states, mdp.probabilities[at]
    return Graph(node_ptr - node_ptr[0], row_ptr - row_ptr[0], targets, chances, at)


def nodes_of(mdp: MDP, layers: int) -> Indices:
    """Return `[layers, states]`: the model's node at each place."""
    periods = np.minimum(np.arange(layers), mdp.periods - 1)
    return np.asarray(periods[:, None] * mdp.n_states + np.arange(mdp.n_states))


def rows_of(graph: Graph, choices: Choices) -> Indices:
    """Return the rows at these positions, `[..., nodes]`; -1 where a node has none."""
    return np.where(choices < 0, -1, graph.node_ptr[:-1] + choices)


def moves_by_node(graph: Graph) -> Indices:
    """Return the offsets of each node's outcomes, whatever their rows."""
    return graph.row_ptr[graph.node_ptr]


def only(graph: Graph, kept: Flags) -> tuple[Indices, Indices]:
    """Return the offsets by node and the targets of the outcomes flagged in `kept`."""
    at = np.flatnonzero(kept)
    return np.searchsorted(at, moves_by_node(graph)), graph.targets[at]


def stacked(mdp: MDP, policies: Sequence[TabularPolicy]) -> Choices:
    """Return `[policies, layers, states]`, with an action wherever the model has one.

    Where a policy has none, it takes the first policy's, and that one takes the first action.
    """
    layers = max(mdp.periods, *(len(policy.choices) for policy in policies))
    what = f"{len(policies):,} policies of {layers:,} steps"
    require_memory(12 * len(policies) * layers * mdp.n_states, what, "solve to a looser tolerance")
    steps = np.arange(layers)
    suite = np.stack([p.choices[np.minimum(steps, len(p.choices) - 1)] for p in policies])
    suite = np.where(suite < 0, np.maximum(suite[0], 0), suite)
    last_positions = np.diff(mdp.state_ptr)[nodes_of(mdp, layers)] - 1
    return np.asarray(np.minimum(suite, last_positions), dtype=np.int32)
