"""Choosing the unit and the reward limit of a stationary threshold table."""

import math
from dataclasses import dataclass, replace

import numpy as np

from hullrl._arrays import Choices, owners_of
from hullrl.policies.brackets import tighten
from hullrl.policies.stakes import Stakes
from hullrl.thresholds.arena import Ruler, graph_of, is_coarse
from hullrl.thresholds.payoffs import Payoff, Step
from hullrl.thresholds.stationary import MAX_CELLS, StationaryPlan
from hullrl.thresholds.structure import resting_rows

_FIRST_RESOLUTION = 16
_FIRST_LIMIT_RATIO = 16  # Of the first reward limit to the largest inlier.
_EXACT_GAP = 1e-10


def build_stationary_plan(
    stakes: Stakes,
    payoff: Payoff,
    suite: Choices | None,
    switching: bool,
    lead: float,
    tolerance: float,
) -> StationaryPlan:
    """Return an exact table if the rewards allow it, and else one that is close at `lead`."""
    builder = _PlanBuilder(stakes, payoff, suite, switching, lead, tolerance)
    plan = builder.build_exact() if stakes.unit else builder.build_rounded(_FIRST_RESOLUTION)
    cell_count = builder.estimate_cell_count(plan)
    is_feasible = is_coarse(stakes) or cell_count <= 4 * MAX_CELLS
    if stakes.has_outliers and cell_count > MAX_CELLS / 100:
        clipped = builder.refine_reward_limit()
        if clipped and (not is_feasible or clipped.gap(stakes.mdp, lead) <= builder.target_gap):
            return clipped
    return plan if stakes.unit and is_feasible else builder.refine_resolution()


@dataclass(frozen=True)
class _PlanBuilder:
    stakes: Stakes
    payoff: Payoff
    suite: Choices | None
    switching: bool
    lead: float
    tolerance: float
    reward_limit: float = math.inf

    @property
    def target_gap(self) -> float:
        return _EXACT_GAP if self.stakes.unit else self.tolerance

    def build_exact(self) -> StationaryPlan:
        """Return the table on the rewards' own unit, which only `reward_limit` makes inexact."""
        assert self.stakes.unit
        if math.isinf(self.reward_limit):
            return self._build_table(self.stakes.unit, np.rint)
        return self._build_bounds(self.stakes.unit)

    def build_rounded(self, resolution: int) -> StationaryPlan:
        """Return bounds on a grid with about `resolution` cells per median reward."""
        magnitudes = np.abs(self.stakes.rewards())
        is_counted = (magnitudes > 0) & (magnitudes <= self.reward_limit)
        median = float(np.median(magnitudes[is_counted])) if is_counted.any() else 1.0
        # A power of two leaves whole rewards, and halves, as they are.
        return self._build_bounds(2.0 ** math.floor(math.log2(median / resolution)))

    def estimate_cell_count(self, plan: StationaryPlan) -> float:
        """Estimate the cells computed for `lead`, by the larger of the two bounds."""
        start_states = self.stakes.mdp.start_states
        keys = np.full(len(start_states), float(plan.ruler.key(self.lead)))
        if plan.board.one_pass and isinstance(self.payoff, Step):
            level_count = max(plan.locate(start_states, 0, keys)[1].max(), 1)
        else:
            level_count = 50 * (abs(keys[0]) + plan.board.margin())
        pass_count = 1 + len(self.suite) if self.switching and self.suite is not None else 1
        cell_count = float(level_count * plan.board.size * pass_count)
        return max(cell_count, self.estimate_cell_count(plan.upper)) if plan.upper else cell_count

    def refine_resolution(self) -> StationaryPlan:
        """Return rounded bounds, refined until they are within `tolerance` or too large."""
        first = self.build_rounded(_FIRST_RESOLUTION)
        gaps = {0: np.inf}

        def solve_at(resolution: int) -> tuple[StationaryPlan, float]:
            plan = first if resolution == _FIRST_RESOLUTION else self.build_rounded(resolution)
            previous = max(gaps)
            gaps[resolution] = plan.gap(self.stakes.mdp, self.lead)
            # A gap that hardly shrinks comes from a total on the mark, which no grid can settle.
            has_stalled = resolution >= 8 * previous and gaps[resolution] > 0.7 * gaps[previous]
            return plan, 0.0 if has_stalled else gaps[resolution]

        last = _FIRST_RESOLUTION * MAX_CELLS / 4 / self.estimate_cell_count(first)
        return tighten(solve_at, _FIRST_RESOLUTION, min(last, 2**20), self.tolerance)

    def refine_reward_limit(self) -> StationaryPlan | None:
        """Return the narrowest bounds from clipping outliers, or None if none are feasible."""
        best: StationaryPlan | None = None
        best_gap = math.inf
        max_magnitude = np.abs(self.stakes.rewards()).max()
        limit = _FIRST_LIMIT_RATIO * self.stakes.inlier_bound
        while best_gap > self.target_gap and limit < max_magnitude:
            plan = replace(self, reward_limit=limit)._build_clipped(is_required=best is None)
            if plan is None:
                break
            gap = plan.gap(self.stakes.mdp, self.lead)
            if gap < best_gap:
                best = plan
                best_gap = gap
            limit *= 4
        return best

    def _build_clipped(self, *, is_required: bool) -> StationaryPlan | None:
        if not self._can_clip():
            return None
        max_cell_count = 4 * MAX_CELLS if is_required else MAX_CELLS / 4
        if self.stakes.unit:
            plan = self.build_exact()
            if self.estimate_cell_count(plan) <= max_cell_count:
                return plan
        if self.estimate_cell_count(self.build_rounded(_FIRST_RESOLUTION)) > max_cell_count:
            return None
        return self.refine_resolution()

    def _can_clip(self) -> bool:
        """Return whether clipping gives bounds: a utility needs avoidable, harmful outliers."""
        if isinstance(self.payoff, Step):
            return True
        rewards = self.stakes.rewards()
        if rewards.max() > self.reward_limit:
            return False
        probe = replace(self.payoff, undefined=[])
        utilities = probe.of(
            np.append(-self.reward_limit, np.unique(rewards[rewards < -self.reward_limit]))
        )
        graph = graph_of(self.stakes.mdp)
        can_avoid = np.diff(graph.node_ptr) == 0
        safe_rows = resting_rows(graph, rewards >= -self.reward_limit)
        can_avoid[owners_of(graph.node_ptr)[safe_rows]] = True
        return bool(
            utilities[0] == utilities.max() and can_avoid[self.stakes.mdp.start_states].all()
        )

    def _build_bounds(self, unit: float) -> StationaryPlan:
        plan = self._build_table(unit, np.floor)
        plan.upper = self._build_table(unit, np.ceil)
        return plan

    def _build_table(self, unit: float, rounding: np.ufunc) -> StationaryPlan:
        payoff = self.payoff
        if isinstance(payoff, Step) and not Ruler(unit, True).hits(self.lead):
            payoff = replace(payoff, tie=0.0)
        return StationaryPlan(
            self.stakes, payoff, self.suite, self.switching, unit, rounding, self.reward_limit
        )
