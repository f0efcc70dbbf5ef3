"""What each outcome adds to a score, step by step."""

import math
from fractions import Fraction
from functools import cached_property

import numpy as np

from hullrl._arrays import EPSILON, Floats, Indices
from hullrl.errors import InputError
from hullrl.model.mdp import MDP

_ROUNDING = 1e-13  # Totals this close, relative to `Stakes.total_scale`, are equal.
_OUTLIER_RATIO = 500.0  # Reward magnitudes above a gap of this ratio are outliers.
_MAX_BASE_SCALE = 1e3  # Limits the absolute tolerance where all nonzero rewards are penalties.
_MAX_CANCELLATION_RATIO = 1e4  # To the median magnitude.
_MAX_LATTICE_SLACK = 1e-10  # Totals with a unit are rounded to it, so their errors do not add up.
_UNBOUNDED_STEP_COUNT = 100  # Nominal episode length without a horizon or discount.
_MOST_DECIMALS = 6
_MOST_UNITS = 1e10  # Beyond this any number would pass for a multiple of the unit.
_LARGEST_DENOMINATOR = 10_000


class Stakes:
    """The rewards `weight @ gains` of a model, discounted to step 0.

    Attributes
    ----------
    factors : [k]
        The distinct discounts among the objectives that count.
    parts, finals : [k, outcomes], [k, states]
        The share of each reward, and of each terminal value, that has each discount.
    steps : int or None
        The horizon, or the step from which discounting leaves only rounding error. None where
        rewards go on counting in full.

    Parameters
    ----------
    support : (outcome indices, state indices), optional
        The outcomes and states that can occur. All other rewards are set to 0.
    min_total_scale : float
        A lower bound on `total_scale`.
    """

    def __init__(
        self,
        mdp: MDP,
        weight: Floats,
        *,
        support: tuple[Indices, Indices] | None = None,
        min_total_scale: float = 0.0,
    ) -> None:
        self.min_total_scale = min_total_scale
        self.mdp, self.weight = mdp, weight
        self.factors = np.array(sorted(set(mdp.discounts[weight != 0].tolist())))
        shares = weight * (mdp.discounts == self.factors[:, None])
        self.parts = _weighted(shares, mdp.paid)
        self.finals = np.zeros((len(shares), mdp.n_states))
        if mdp.terminal_gains is not None:
            self.finals = _weighted(shares, mdp.terminal_gains)
        if support is not None:
            self.parts = _mask_columns(self.parts, support[0])
            self.finals = _mask_columns(self.finals, support[1])
        self.discounted = bool(self.factors[0] < 1)
        if self.discounted and self.factors[-1] == 1 and mdp.horizon is None:
            raise InputError(
                "this score adds discounted objectives to undiscounted ones, which needs a "
                "horizon; give the model one, or weight only objectives of one kind"
            )
        self._extremes = [
            (np.min(array, axis=1, initial=0.0), np.max(array, axis=1, initial=0.0))
            for array in (self.parts, self.finals)
        ]
        self.steps = mdp.horizon
        if self.factors[-1] < 1:
            step_count = self._compute_truncation_step()
            self.steps = step_count if mdp.horizon is None else min(step_count, mdp.horizon)

    def _compute_truncation_step(self) -> int:
        """Return the step from which all discounted rewards sum to less than `slack / 4`."""
        discount = float(self.factors[-1])
        if discount == 0:
            return 1
        ratio = self._reward_scale / self._magnitudes.max(initial=self._reward_scale)
        return math.ceil((math.log(_ROUNDING / 4) + math.log(ratio)) / math.log(discount))

    def rewards(self, step: int = 0) -> Floats:
        """Return `[outcomes]`: what each outcome of `step` adds to the total."""
        return np.asarray(self.factors**step @ self.parts if self.discounted else self.parts[0])

    def endings(self, step: int) -> Floats:
        """Return `[states]`: what ending in each state at `step` adds to the total."""
        return np.asarray(self.factors**step @ self.finals)

    def reach(self, step: int) -> tuple[float, float]:
        """Return bounds on all that can be added from `step` on; without `steps`, in one step."""
        end = math.inf if self.mdp.horizon is None else self.mdp.horizon
        left = 1 if self.steps is None else end - step
        counts = [left if f == 1 else (1 - f**left) / (1 - f) for f in self.factors.tolist()]
        low, high = (
            float(self.factors**step @ (each * counts + last))
            for each, last in zip(*self._extremes, strict=True)
        )
        return low, high

    @cached_property
    def unit(self) -> float | None:
        """The largest number of which every total is a whole multiple, if there is one."""
        if self.discounted:
            return None
        return common_unit(np.append(self.parts, self.finals[self.finals != 0]))

    @cached_property
    def _magnitudes(self) -> Floats:
        """The distinct nonzero magnitudes of the rewards and terminal values, ascending."""
        values = np.append(self.parts, self.finals)
        magnitudes = np.unique(np.abs(values[np.diff(values, prepend=0) != 0]))
        return magnitudes[magnitudes > 0]

    @cached_property
    def inlier_bound(self) -> float:
        """The largest reward magnitude below the first gap of `_OUTLIER_RATIO`; 1 if all are 0."""
        magnitudes = self._magnitudes
        if not len(magnitudes):
            return 1.0
        precedes_gap = np.append(magnitudes[1:] > _OUTLIER_RATIO * magnitudes[:-1], True)
        return float(magnitudes[precedes_gap.argmax()])

    @property
    def has_outliers(self) -> bool:
        """Whether any reward magnitude exceeds `inlier_bound`."""
        return bool(self._magnitudes.max(initial=0) > self.inlier_bound)

    @cached_property
    def _reward_scale(self) -> float:
        """The magnitude of the rewards whose rounding errors can remain in a total near 0.

        A reward that no reward of the other sign can cancel makes the total large as well, so
        `relative_tolerance` covers its rounding error.
        """
        max_loss = -min(float(low.min()) for low, _ in self._extremes)
        max_gain = max(float(high.max()) for _, high in self._extremes)
        cancellable = self._magnitudes[self._magnitudes <= min(max_loss, max_gain)]
        scale = min(self.inlier_bound, _MAX_BASE_SCALE)
        if not len(cancellable):
            return scale
        median = cancellable[(len(cancellable) - 1) // 2]
        return max(scale, float(min(cancellable[-1], _MAX_CANCELLATION_RATIO * median)))

    @property
    def effective_horizon(self) -> float:
        """The sum of the largest discount's powers over an episode, at least 1."""
        discount = float(self.factors[-1])
        if self.steps is None:
            return _UNBOUNDED_STEP_COUNT
        return max(self.steps if discount == 1 else (1 - discount**self.steps) / (1 - discount), 1)

    @cached_property
    def total_scale(self) -> float:
        """The magnitude of the partial sums of a total near 0."""
        return max(self._reward_scale * self.effective_horizon, self.min_total_scale)

    @cached_property
    def slack(self) -> float:
        """The absolute tolerance within which a total equals a threshold."""
        slack = _ROUNDING * self.total_scale
        return min(slack, _MAX_LATTICE_SLACK * min(self.unit, 1)) if self.unit else slack

    @property
    def relative_tolerance(self) -> float:
        """The tolerance added to `slack`, as a fraction of the threshold's magnitude."""
        if self.unit:
            return 4 * EPSILON
        return min(EPSILON * (16 + (self.steps or _UNBOUNDED_STEP_COUNT)), _ROUNDING)


def _mask_columns(array: Floats, kept_indices: Indices) -> Floats:
    is_kept = np.zeros(array.shape[1], dtype=np.bool_)
    is_kept[kept_indices] = True
    return np.where(is_kept, array, 0.0)


def _weighted(shares: Floats, gains: Floats) -> Floats:
    sums = np.dot(shares, gains.T)
    if np.count_nonzero(shares) > 1:  # What cancels must be 0, or a free cycle would seem to pay.
        sums[np.abs(sums) <= 4 * EPSILON * (np.abs(shares) @ np.abs(gains).T)] = 0
    return np.asarray(sums)


def common_unit(values: Floats) -> float | None:
    """Return the largest number of which all `values` are whole multiples, up to rounding.

    Examples
    --------
    >>> common_unit(np.array([0.15, -2.5])), common_unit(np.array([1, np.pi]))
    (0.05, None)
    >>> common_unit(np.array([0.15, -2.5, -1e15]))
    0.05
    """
    sizes = np.abs(values[np.diff(values, prepend=0) != 0])  # Neighbours are mostly equal.
    sizes = sizes[sizes > 0]
    if not len(sizes):
        return 1.0
    smallest = float(sizes.min())

    def misfits(multiples: Floats) -> Floats:
        return multiples[np.abs(multiples - np.rint(multiples)) > 8 * EPSILON * multiples]

    for scale in (10**decimals for decimals in range(_MOST_DECIMALS + 1)):
        if smallest * scale <= _MOST_UNITS and not misfits(sizes * scale).size:
            multiples = np.rint(sizes * scale)
            # Beyond 2**53 a float is a multiple of any of these units, up to rounding.
            return float(np.gcd.reduce(multiples[multiples < 2**53].astype(np.int64)) / scale)
    denominator = 1
    while denominator <= _LARGEST_DENOMINATOR:
        if not (left := misfits(sizes / smallest * denominator)).size:
            return smallest / denominator
        finer = Fraction(left[0]).limit_denominator(_LARGEST_DENOMINATOR).denominator
        if finer == 1:
            break
        denominator *= finer
    return None
