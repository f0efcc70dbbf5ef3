"""Certainty equivalents under an exponential utility: one backup, and policy iteration."""

import math

import numpy as np

from hullrl._arrays import Choices, Flags, Floats, Indices, frozen, owners_of
from hullrl._jit import kernel
from hullrl.errors import InputError
from hullrl.policies.stairs import Graph
from hullrl.policies.stakes import Stakes
from hullrl.thresholds.arena import moves_by_node, rows_of
from hullrl.thresholds.structure import best_cases, resting_rows

_TIE = 1e-12
_SETTLED = 1e-10
_SWEEPS = 8
_MOST_ROUNDS = 5_000
_MOST_NATS = 30.0  # A linear solve is tried once no move is out of scale by more than this.
_GIVE_UP = -1
_MAX_WARM_START_ROUNDS = 50


def improve(
    graph: Graph, rewards: Floats, rests: Flags, order: Indices, rate: float, poor: float,
    later: Floats, values: Floats, choices: Choices,
) -> None:  # fmt: skip
    """Give each node of `order` its best row, or none if `poor` is better, and its equivalent."""
    node_ptr, row_ptr, targets = (frozen(part, np.int64) for part in graph[:3])
    chances, rewards = frozen(graph.chances, np.float64), frozen(rewards, np.float64)
    moves = node_ptr, row_ptr, targets, chances, rewards
    _improve(*moves, rests, order, float(rate), poor, later, values, choices)


class PolicyIteration:
    """The best policy at the `active` nodes, without a horizon or a discount.

    It needs a first policy of finite utility. If the risk-neutral one is not, every node begins
    by *giving up*, for a very poor sure amount. Where the best policy still does, no utility is
    finite. `means` are the risk-neutral values, NaN where no policy has a total.
    """

    def __init__(
        self, stakes: Stakes, graph: Graph, neutral: Choices, means: Floats, active: Flags
    ) -> None:
        self.rewards, self.neutral, self.means = stakes.rewards()[graph.outcomes], neutral, means
        self.rests = resting_rows(graph, np.asarray(~stakes.mdp.paid[graph.outcomes].any(axis=1)))
        self.graph = graph._replace(outcomes=np.arange(len(self.rewards)))
        self.ends = np.diff(graph.node_ptr) == 0
        ends = self.ends.copy()
        ends[owners_of(graph.node_ptr)[self.rests]] = True
        hops = self._paths(graph, -1.0, ends)
        order = np.argsort(-hops, kind="stable")
        self.order = order[(active & ~self.ends & np.isfinite(hops))[order]]
        self.depth = 1 - hops.min(where=np.isfinite(hops), initial=0)
        self.scale = float(np.abs(self.rewards).max(initial=0))
        self.max_gain = float(self.rewards.max(initial=0))
        self.inlier_bound = stakes.inlier_bound
        self.has_outliers = stakes.has_outliers
        # However bold, a policy must have a total. A row with a NaN reward is never the best.
        self.rewards[np.isnan(means[graph.targets])] = np.nan

    def solve(self, rate: float) -> tuple[Choices, Floats] | None:
        """Return choices and equivalents (NaN if infinitely bad), or None if infinitely good."""
        unlikely = -math.log(self.graph.chances.min(initial=1))
        risk_margin = (_MOST_NATS + unlikely) / abs(rate)
        means = self.means[np.isfinite(self.means)]
        node_count = len(self.ends)
        limit = 2 * (node_count * (self.max_gain + risk_margin) + means.max(initial=0))
        max_mean = np.abs(means).max(initial=0)
        penalties = [
            2 * (step_count * (self.scale + risk_margin) + max_mean)
            for step_count in sorted({min(self.depth, node_count), node_count})
        ]
        if self.has_outliers:
            # Iteration from a penalty of the outliers' magnitude would lose the inliers' digits.
            inlier_means = np.abs(means[np.abs(means) <= 1e3 * node_count * self.inlier_bound])
            path_bound = node_count * (self.inlier_bound + risk_margin)
            penalties = sorted([2 * (path_bound + inlier_means.max(initial=0)), *penalties])
        values = np.zeros(node_count)
        choices = np.full(node_count, _GIVE_UP, dtype=np.int32)
        lost = ~self.ends
        for poor in penalties:
            # A node that never gives up is final: a larger penalty only lowers its alternatives.
            self._initialize_policy(rate, poor, lost, values, choices)
            if not self._climb(rate, values, choices, poor, limit):
                return None
            quits = (choices == _GIVE_UP) & ~self.ends
            lost = np.isfinite(self._paths(self._chain(choices), 0.0, quits))
            if not lost[self.order].any():
                break
        return np.where(lost, self.neutral, choices), np.where(lost, np.nan, values)

    def _initialize_policy(
        self, rate: float, penalty: float, is_unsolved: Flags, values: Floats, choices: Choices
    ) -> None:
        """Give the unsolved nodes the risk-neutral policy if its utility is finite, or give up."""
        values[is_unsolved] = -penalty
        choices[is_unsolved] = _GIVE_UP
        nodes = self.order[(is_unsolved & (self.means >= -penalty))[self.order]]
        estimates = values.copy()
        estimates[nodes] = self.means[nodes]
        neutral_choices = choices.copy()
        neutral_choices[nodes] = self.neutral[nodes]
        ratios, rises = self._evaluate(rate, estimates, neutral_choices)
        if self.has_outliers:
            # The means can be too far from the certainty equivalents for a linear solve.
            chain = self._chain(neutral_choices)
            rewards = self.rewards[chain.outcomes]
            rests = self.rests[rows_of(self.graph, neutral_choices)[neutral_choices >= 0]]
            for _ in range(_MAX_WARM_START_ROUNDS):
                if (ratios > 0).all():
                    break
                for _ in range(_SWEEPS):
                    positions = np.zeros_like(choices)
                    improve(
                        chain, rewards, rests, nodes, rate, -np.inf, estimates, estimates, positions
                    )
                ratios, rises = self._evaluate(rate, estimates, neutral_choices)
        if (ratios > 0).all() and (estimates + rises >= -penalty).all():
            values[:] = estimates + rises
            choices[:] = neutral_choices

    def _compute_backup_scales(self, values: Floats, choices: Choices) -> Floats:
        """Return the magnitude of the terms in each node's backup under `choices`."""
        chain = self._chain(choices)
        terms = chain.chances * np.minimum(
            np.abs(self.rewards[chain.outcomes]), np.abs(values[chain.targets]) + self.inlier_bound
        )
        return np.abs(values) + np.bincount(owners_of(moves_by_node(chain)), terms, len(values))

    def _climb(
        self, rate: float, values: Floats, choices: Choices, poor: float, limit: float
    ) -> bool:
        moves = self.graph, self.rewards, self.rests, self.order
        for _ in range(_MOST_ROUNDS):
            chosen, before = choices.copy(), values.copy()
            for _ in range(_SWEEPS):
                improve(*moves, rate, -poor, values, values, choices)
            ratios, rises = self._evaluate(rate, values, choices)
            if values.max() > limit or (rate > 0 and (ratios <= 0).any()):
                return False
            values += rises
            scales = self._compute_backup_scales(values, choices) + min(
                self.inlier_bound, 1 / abs(rate)
            )
            settled = np.abs(values - before) <= _SETTLED * scales
            if settled.all() and np.array_equal(chosen, choices):
                return True
        raise InputError(
            f"the policy for delta {math.exp(rate):g} does not settle; try a milder one"
        )

    def _chain(self, choices: Choices) -> Graph:
        return self.graph.pick(rows_of(self.graph, choices)[:, None])

    def _evaluate(self, rate: float, values: Floats, choices: Choices) -> tuple[Floats, Floats]:
        """Return the policy's utilities as multiples of those of `values`, and the rise in each.

        A negative multiple shows divergence, and so does 0: a cycle too good ever to leave. NaN
        means that `values` are too far off to tell.
        """
        import scipy.sparse as sp
        from scipy.sparse.linalg import splu

        resting = np.append(self.rests, False)[rows_of(self.graph, choices)] & (values == 0)
        moving, size = np.where(resting, _GIVE_UP, choices), len(values)
        chain, nothing = self._chain(moving), np.zeros(size)
        sources, chances = owners_of(moves_by_node(chain)), chain.chances
        nats = rate * (self.rewards[chain.outcomes] + (values[chain.targets] - values[sources]))
        if (nats + np.log(chances)).max(initial=0) > _MOST_NATS:
            return nothing + np.nan, nothing
        shares = np.exp(nats + np.log(chances))
        system = sp.eye_array(size) - sp.coo_array((shares, (sources, chain.targets)), (size, size))
        # A multiple near 1 is solved for as its excess over 1, which keeps a mild delta exact.
        excess = np.where(nats < 1, chances * np.expm1(np.minimum(nats, 1)), shares - chances)
        sides = np.column_stack([moving < 0, np.bincount(sources, excess, size)])
        try:
            solved = splu(system.tocsc(), diag_pivot_thresh=0).solve(sides)
        except RuntimeError:  # Singular: exactly on the edge of diverging.
            return nothing - 1, nothing
        ratios = solved[:, 0]
        excesses = solved[:, 1]
        if not np.isfinite(ratios + excesses).all():
            return nothing + np.nan, nothing
        near = (ratios >= 0.5) & (ratios <= 2)
        logs = np.log(np.maximum(ratios, 0) + 1e-250)
        logs[near] = np.log1p(excesses[near])
        return ratios, logs / rate

    @staticmethod
    def _paths(graph: Graph, reward: float, ends: Flags) -> Floats:
        found = best_cases(graph, np.full(len(graph.targets), reward), ends)
        assert found is not None  # No cycle gains.
        return found


@kernel
def _improve(
    node_ptr: Indices, row_ptr: Indices, targets: Indices, chances: Floats, rewards: Floats,
    rests: Flags, order: Indices, rate: float, poor: float, later: Floats, values: Floats,
    choices: Choices,
) -> None:  # fmt: skip
    """Give each node its best row. The present choice stays unless another is clearly better."""
    for node in order:
        rows, kept = node_ptr[node + 1] - node_ptr[node], np.int64(choices[node])
        best, size = poor, 0.0
        for attempt in range(rows):
            position = attempt if kept < 0 else attempt - (attempt <= kept) if attempt else kept
            row, pivot, mean, near, far = node_ptr[node] + position, 0.0, 0.0, 0.0, 0.0
            for move in range(row_ptr[row], row_ptr[row + 1]):
                amount = rewards[move] + later[targets[move]]
                if move == row_ptr[row] or (amount > pivot) == (rate > 0):
                    pivot = amount
                mean += chances[move] * amount
            for move in range(row_ptr[row], row_ptr[row + 1] if rate else row_ptr[row]):
                exponent = rate * (rewards[move] + later[targets[move]] - pivot)
                less = math.expm1(exponent)
                near += chances[move] * less
                far += chances[move] * (1 + less if less > -0.5 else math.exp(exponent))
            value = mean
            if rate:
                value = pivot + (math.log1p(near) if near > -0.5 else math.log(far)) / rate
            if rests[row]:
                value = max(value, 0.0)
            size = abs(value) + abs(value - pivot)
            if position == kept or value > best + _TIE * size:
                best, choices[node] = value, position
        if rows:
            values[node] = best
