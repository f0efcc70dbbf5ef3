"""The hull table: every covered state's vertices, and the action behind each."""

from dataclasses import dataclass, fields
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hullrl._arrays import Choices, Floats, Indices, frozen, owners_of
from hullrl.errors import InputError
from hullrl.model.mdp import MDP

_KINDS = {
    "offsets": np.int64,
    "points": np.float64,
    "choices": np.int32,
    "sources": np.int32,
    "walls": np.float64,
    "error": np.float64,
    "ties": np.float64,
    "scale": np.float64,
}


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class HullTable:
    """Hulls in flat, read-only arrays.

    A *slot* holds one hull. Slot `layer * n_states + state` is a state's with `layer` steps taken,
    and the last slot is the start's. A table for the start alone may have only that one.

    Attributes
    ----------
    offsets : [slots + 1]
        Each slot's vertices. A slot that has none was not solved.
    points, choices : [vertices, d], [vertices]
        Each vertex as gains, and the position of its action; -1 where nothing is left to do.
    sources, plans : [vertices], [k, layers * n_states], or None
        The policy that earns each vertex, and those policies' choices, if the solver kept them.
    walls : [m, d] or None
        The table only answers weights with `walls @ w <= 0`.
    error, ties, scale : [d]
        The proved bound; the margin within which vertices tie; and each objective's size, by
        which ties are decided.
    exact : bool
        Whether the error is at rounding level.
    default_rtol : float or None
        The tolerance that was used because none was given and the hulls were not small.
    """

    offsets: Indices
    points: Floats
    choices: Choices
    sources: Choices | None
    plans: NDArray[np.signedinteger[Any]] | None
    layers: int
    everywhere: bool
    walls: Floats | None
    error: Floats
    ties: Floats
    scale: Floats
    exact: bool
    converged: bool
    method: str
    default_rtol: float | None = None

    def __post_init__(self) -> None:
        for name, kind in _KINDS.items():
            if (array := getattr(self, name)) is not None:
                object.__setattr__(self, name, frozen(array, kind))
        if self.plans is not None:
            object.__setattr__(self, "plans", frozen(self.plans, self.plans.dtype.type))

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state)
        self.__post_init__()  # Arrays come back writable from another process.

    @property
    def start_slot(self) -> int:
        return len(self.offsets) - 2

    def hull(self, slot: int) -> Floats:
        """Return `[n, d]`: the vertices in a slot, as gains."""
        return self.points[self.offsets[slot] : self.offsets[slot + 1]]

    def get_errors(self, hull_indices: Indices) -> Floats:
        """Return `[n, d]`: the proved error bound of each hull, which is at most `error`."""
        return np.tile(self.error, (len(hull_indices), 1))

    def get_rounding_errors(self, vertex_indices: Indices) -> Floats:
        """Return `[n, d]`: the rounding tolerance of each vertex.

        A vertex `q` ties with the best vertex `p` if `w @ (p - q) <= w @ rounding_errors[p]`.
        """
        return np.tile(self.ties, (len(vertex_indices), 1))

    @property
    def tie_break_weight(self) -> Floats:
        """`[d]`: the positive weight that selects among tied vertices, the same in every state."""
        return 1 / self.scale

    def check(self, mdp: MDP) -> None:
        """Raise an `InputError` unless kernels can safely read this table with `mdp`."""
        for part in fields(self):
            value = getattr(self, part.name)
            if part.type in (int, bool, str) and type(value) is not part.type:
                raise InputError(f"the hull table's `{part.name}` is not a {part.type.__name__}")
            if value is None and part.name not in ("sources", "plans", "walls", "default_rtol"):
                raise InputError(f"the hull table has no `{part.name}`")
        if (fault := self._fault(mdp)) is not None:
            raise InputError(f"the hull table does not fit its model: {fault}")

    def _fault(self, mdp: MDP) -> str | None:
        d, count, size = mdp.n_objectives, len(self.points), self.layers * mdp.n_states
        offsets, whole = self.offsets, self.offsets.shape == (size + 2,)
        if self.layers < mdp.periods if mdp.horizon is None else self.layers != mdp.horizon + 1:
            return "it has the wrong number of steps"
        if not whole and (self.everywhere or self.plans is None or offsets.shape != (2,)):
            return "it has the wrong number of hulls"
        if (
            offsets[0] != 0
            or offsets[-1] != count
            or offsets[-2] == count
            or (offsets[1:] < offsets[:-1]).any()
        ):
            return "its offsets are out of order"
        if (
            self.points.shape != (count, d)
            or self.choices.shape != (count,)
            or not np.isfinite(self.points.sum())
        ):
            return "its points are not finite vectors of its objectives"
        if (
            any(v.shape != (d,) or not (v >= 0).all() for v in (self.error, self.ties, self.scale))
            or not self.scale.all()
        ):
            return "its bounds are not sizes of its objectives"
        if self.walls is not None and (
            self.walls.shape[1:] != (d,) or not np.isfinite(self.walls).all()
        ):
            return "its region is not one of its weights"
        if not isinstance(self.default_rtol, float | None):
            return "its tolerance is not a number"
        periods = np.minimum(np.arange(self.layers), mdp.periods - 1)
        actions = np.diff(mdp.state_ptr).reshape(mdp.periods, -1)[periods].ravel()
        limits = (
            np.append(actions, 0)[owners_of(offsets)] if whole else actions[mdp.start_states[0]]
        )
        if self.choices.min() < -1 or (self.choices >= limits).any():
            return "a vertex has an action that its state lacks"
        return self._plan_fault(actions)

    def _plan_fault(self, actions: Indices) -> str | None:
        if self.plans is None or self.sources is None:
            return None if self.plans is self.sources else "its policies are missing"
        if (
            self.plans.dtype.kind != "i"
            or self.plans.shape[1:] != actions.shape
            or self.sources.shape != self.choices.shape
        ):
            return "its policies have the wrong shape"
        if self.sources.min() < 0 or self.sources.max() >= len(self.plans):
            return "a vertex has no policy"
        if self.plans.min() < -1 or (self.plans.max(axis=0) >= actions).any():
            return "a policy has an action that its state lacks"
        return None
