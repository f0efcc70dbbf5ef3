"""One state's convex front: its points, and the policy and the weights behind each."""

from __future__ import annotations  # `inspect.signature` must not evaluate lazy imports.

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from hullrl._arrays import Floats, frozen
from hullrl.errors import InputError
from hullrl.geometry.tiling import witnesses
from hullrl.model.on_demand import OnDemand
from hullrl.policies.protocol import Policy
from hullrl.selectors.hulls import state_hull
from hullrl.selectors.printing import front_html, front_text
from hullrl.selectors.vertices import earning_policy
from hullrl.selectors.weights import Selector

if TYPE_CHECKING:
    from hullrl.geometry.region import WeightRegion


class Front:
    """The vertices of one state's hull. It prints as a table.

    Attributes
    ----------
    points : [n, d]
        The expected rewards of each optimal policy in the user's sign, by the first objective.
    policies, regions, weights
        For each point: a policy that earns it, the weights for which it is best, and one of those.
    extra_points : [k, d]
        The expected rewards of the catalogue's extra policies.
    """

    def __init__(
        self, selector: Selector, state: Any, step: int, extra_points: Callable[[], Floats]
    ) -> None:
        self.mdp, self.table, self.state, self.step = selector.mdp, selector.table, state, step
        self.selector, self._extra_points = selector, extra_points
        mdp, self._vertices = self.mdp, None
        if state is None and step and len(mdp.start_states) > 1 and self.table.everywhere:
            starts = [chance * state_hull(selector, one, step) for one, chance in mdp.start.items()]
            points = sum(starts[1:], starts[0]).points
        else:
            slot = selector.slot(state, step)
            points = mdp.criteria.to_user(self.table.hull(slot))
            order = np.lexsort(points.T[::-1])
            points, self._vertices = points[order], order + self.table.offsets[slot]
        self.points = frozen(points, np.float64)
        self.policies: Sequence[Policy] = OnDemand(len(points), self._policy)

    def __len__(self) -> int:
        return len(self.points)

    def __repr__(self) -> str:
        return front_text(self)

    def _repr_html_(self) -> str:
        return front_html(self)

    @property
    def objectives(self) -> tuple[str, ...]:
        return self.mdp.objectives

    @property
    def gains(self) -> Floats:
        """`[n, d]`: the points with minimised objectives negated, so weights apply directly."""
        return self.points * self.mdp.criteria.signs

    @property
    def error(self) -> Floats:
        """`[d]`: the proved bound at this state. It is at most `solution.error`."""
        return self.table.error

    @property
    def exact(self) -> bool:
        """Whether `error` is at the rounding level of this front's own values."""
        return self.table.exact

    @property
    def rounding_errors(self) -> Floats:
        # [n, d]: the rounding tolerance of each point; see `HullTable.get_rounding_errors`.
        return self.table.get_rounding_errors(np.arange(len(self)))

    @cached_property
    def weights(self) -> Floats:
        return frozen(witnesses(self.gains, self.table.walls, self.table.ties), np.float64)

    @cached_property
    def regions(self) -> Sequence[WeightRegion]:
        from hullrl.geometry.region import regions_of

        return regions_of(self.gains, self.mdp.objectives, self.table.walls, self.table.ties)

    @property
    def ratios(self) -> Floats:
        """`[n]`: with two objectives, the incremental ratio of each point to the one before.

        It is the willingness to pay at which that point takes over: what is given up of one
        objective for each unit gained of the other. The first point has none, so NaN.
        """
        if len(self.objectives) != 2:
            raise InputError("incremental ratios need two objectives; use `regions[k].ratio`")
        steps = np.diff(self.gains, axis=0)
        return np.append(np.nan, -steps.min(axis=1) / steps.max(axis=1))

    @cached_property
    def extra_points(self) -> Floats:
        return frozen(self._extra_points(), np.float64)

    def _policy(self, index: int) -> Policy:
        if self.table.plans is not None and self._vertices is not None:
            return self.selector.kept_policy(self._vertices[index])
        return earning_policy(
            self.selector, self.gains[index], self.weights[index], self.state, self.step
        )
