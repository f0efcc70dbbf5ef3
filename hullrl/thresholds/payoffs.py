"""What ending with a given lead is worth: a goal's step, or a user's utility."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from hullrl._arrays import Floats, gather, owners_of
from hullrl.errors import InputError
from hullrl.policies.stairs import Stairs
from hullrl.policies.stakes import Stakes

_MOST_CALLS = 5_000_000
_SAMPLES = 2**15
_SPREAD = 513
_MOST_LISTED = 200_000
_MOST_SAMPLED = 3e7  # States times totals, over all steps.


class Shape(NamedTuple):
    """A payoff over keys, from below and from above.

    If it is only known at some totals, `samples` holds the keys that matter at each step. If the
    horizon cuts episodes short, `tails`, `[2, states]`, bounds what they would still collect.
    If rewards have outliers, `value_scale` is the largest magnitude of the payoff without them.
    """

    lower: Stairs
    upper: Stairs
    samples: Sequence[Floats] = ()
    tails: Floats | None = None
    value_scale: float = math.inf

    @property
    def exact(self) -> bool:
        return self.lower is self.upper and self.tails is None


@dataclass(frozen=True)
class Step:
    """1 beyond the mark and 0 short of it. On it, `tie` if the goal is `strict`, and else 1."""

    strict: bool
    tie: float = 0.0

    def on_lattice(self, keys: Floats, unit: float) -> Floats:
        """Return the worth of each whole number of units."""
        return np.where(keys == 0, self.tie if self.strict else 1.0, keys > 0)

    def stairs(self, stakes: Stakes) -> Shape:
        on, beyond = (0.0, 1.0) if stakes.unit else (-stakes.slack, stakes.slack)
        if self.tie:
            whole = Stairs.single([on, beyond], [0, self.tie, 1])
        else:
            whole = Stairs.single([beyond if self.strict else on], [0, 1])
        return Shape(whole, whole)


@dataclass(frozen=True)
class Utility:
    """A user's `function` of the total, which is `sign` times the lead.

    A table also holds totals that no episode ends with, and the function need not be defined
    there. Such totals are noted in `undefined`, and count as the worst. With `probing`, they
    count as 1 and all others as 0, which shows whether any can be reached. With
    `everywhere`, they are an error.
    """

    function: Callable[[float], float]
    sign: float
    probing: bool = False
    everywhere: bool = False
    undefined: list[float] = field(default_factory=list)
    strict = False

    def of(self, leads: Floats) -> Floats:
        if len(leads) > _MOST_CALLS:
            raise InputError(
                f"the utility would be asked about {len(leads):,} totals; "
                "round the rewards more coarsely, or shorten the horizon"
            )
        totals = self.sign * leads + 0.0
        with np.errstate(all="ignore"):
            worth: Floats = np.array([self._call(total) for total in totals.tolist()])
        missing = ~np.isfinite(worth)
        self.undefined.extend(totals[missing][np.abs(totals[missing]).argsort()[:1]].tolist())
        if self.everywhere and self.undefined:
            raise InputError(f"utility({self.undefined[0]:g}) must be a finite number")
        if self.probing:
            return missing.astype(np.float64)
        worth[missing] = 0 if missing.all() else worth[~missing].min()
        return worth

    def _call(self, total: float) -> float:
        try:
            worth = self.function(total)
        except ArithmeticError, ValueError, LookupError:
            return math.nan
        try:
            return float(worth)
        except TypeError, ValueError:
            raise InputError(f"utility({total:g}) gave {worth!r}, which is not a number") from None

    def on_lattice(self, keys: Floats, unit: float) -> Floats:
        return self.of(keys * unit if unit >= 1 else keys / (1 / unit))

    def stairs(self, stakes: Stakes) -> Shape:
        shape = self._tabulate(stakes)
        if not stakes.has_outliers:
            return shape
        bound = stakes.inlier_bound * stakes.effective_horizon / (stakes.unit or 1)
        first, last = np.searchsorted(shape.lower.knots, [-bound, bound], side="right")
        value_scale = float(np.abs(shape.lower.values[first - 1 : last]).max())
        return shape._replace(value_scale=value_scale or math.inf)

    def _tabulate(self, stakes: Stakes) -> Shape:
        (low, high), unit = stakes.reach(0), stakes.unit
        if unit and (high - low) / unit <= _MOST_CALLS:
            keys = np.arange(round(low / unit), round(high / unit) + 1.0)
            whole = Stairs.single(keys[1:], self.on_lattice(keys, unit))
            return Shape(whole, whole)
        if (listed := _reachable_totals(stakes)) is not None:
            # An even spread beside the start's own totals serves for questions off its paths.
            spread = _sample_totals(stakes, _SPREAD)
            digits = -math.ceil(math.log10(stakes.slack))
            *steps, last = (np.unique(np.append(spread, own).round(digits)) for own in listed)
            whole = Stairs.single((last[1:] + last[:-1]) / 2 / (unit or 1), self.of(last))
            return Shape(whole, whole, [totals / (unit or 1) for totals in steps])
        samples = _sample_totals(stakes, _SAMPLES + 1)
        worth, knots = self.of(samples), samples[1:-1] / (unit or 1)
        lower, upper = np.minimum(worth[1:], worth[:-1]), np.maximum(worth[1:], worth[:-1])
        return Shape(Stairs.single(knots, lower), Stairs.single(knots, upper))


def _sample_totals(stakes: Stakes, count: int) -> Floats:
    """Return `count` evenly spaced totals, and log-spaced ones in the range only outliers reach."""
    low, high = stakes.reach(0)
    if not stakes.has_outliers:
        return np.linspace(low, high, count)
    bound = stakes.inlier_bound * stakes.effective_horizon
    inner = np.linspace(max(low, -bound), min(high, bound), count)
    outer = np.geomspace(bound, max(high, -low, bound), count // 2)
    return np.unique(np.concatenate([-outer, inner, outer, [low, high]]).clip(low, high))


def _reachable_totals(stakes: Stakes) -> list[Floats] | None:
    """Return the totals that the start can reach at each step, then end with, if they are few."""
    mdp = stakes.mdp
    moves, nodes = mdp.indptr[mdp.state_ptr], mdp.start_states
    totals, found = np.zeros(len(nodes)), np.empty(0)
    listed, count = [], 0
    for step in range((stakes.steps or 0) + 1):
        listed.append(np.unique(totals))
        count += (len(listed[-1]) + _SPREAD) * mdp.n_states
        over = (moves[nodes] == moves[nodes + 1]) | (step == stakes.steps)
        found = np.union1d(found, totals[over] + stakes.endings(step)[nodes[over] % mdp.n_states])
        coming = (moves[nodes + 1] - moves[nodes])[~over].sum()
        if len(found) + coming > _MOST_LISTED or count > _MOST_SAMPLED:
            return None
        offsets, outcomes = gather(moves, nodes[~over])
        totals = totals[~over][owners_of(offsets)] + stakes.rewards(step)[outcomes]
        pairs = mdp.indices[outcomes] + 1j * np.rint(totals / stakes.slack * 16)
        _, firsts = np.unique(pairs, return_index=True)
        nodes, totals = mdp.indices[outcomes[firsts]], totals[firsts]
    return [*listed, found]


Payoff = Step | Utility
