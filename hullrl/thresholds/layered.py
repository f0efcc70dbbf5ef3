"""Threshold tables with a layer for each step: for a horizon, a discount, or an acyclic model."""

import math
from bisect import bisect_right
from collections.abc import Sequence

import numpy as np

from hullrl._arrays import Choices, Flags, Floats, Indices
from hullrl._memory import require_memory
from hullrl.errors import InputError
from hullrl.policies import brackets
from hullrl.policies.stairs import Stairs
from hullrl.policies.stakes import Stakes
from hullrl.thresholds.arena import Ruler, is_coarse
from hullrl.thresholds.payoffs import Payoff
from hullrl.thresholds.plan import NEUTRAL, Numbering, Plan
from hullrl.thresholds.recursions import Layers, Recursion, Side

_KEPT_BYTES = 2**27  # Of values at later steps, once one of them is asked for.
_LAYER_BYTES = 700
_SWITCHING_WORK = 2e8
_REMEMBERED = 300_000  # Situations of a chain over all steps, past which leads are rounded.
_REMEDY = (
    "shorten the horizon, round the rewards more coarsely, or use a schedule such as 'lazy-100'"
)


class LayeredPlan(Plan):
    """Tags as step functions of the key, by step and state.

    With `switching`, a tag is the number of a policy in `suite`. Otherwise it is the best action
    at each of `decisions`. If not `timed`, the horizon is one that no episode reaches, and so the
    first layer serves at every step.
    """

    def __init__(
        self, stakes: Stakes, payoff: Payoff, suite: Choices, switching: bool, tolerance: float,
        decisions: Sequence[int] | None = None, timed: bool = True, tails: Floats | None = None,
    ) -> None:  # fmt: skip
        self.stakes, self._suite, self._switching, self.timed = stakes, suite, switching, timed
        self.ruler = Ruler(stakes.unit, payoff.strict, stakes.relative_tolerance)
        self._steps = stakes.steps or 0
        self._decisions = range(self._steps) if decisions is None else decisions
        self._tolerance = tolerance
        require_room(stakes, decisions)
        first, self._last = self._resolutions()
        self._shape = payoff.stairs(stakes)._replace(tails=tails)
        self._layers: list[Stairs | None] = [None] * self._steps
        self._values: dict[int, tuple[Stairs, Stairs]] = {}
        self._most = int(first)
        if switching:
            self._record(self._recursion(self._selection_knots(first), "lower").likeliest())
        else:
            self._tighten()

    @property
    def nbytes(self) -> int:
        return sum(layer.nbytes for layer in self._layers if layer is not None)

    @property
    def cells(self) -> int | None:
        """The (state, total) pairs that can be met at a decision, counting from the first one."""
        if self.ruler.unit is None:
            return None
        rewards, decisions = self.rewards(0), self._decisions
        if not len(decisions) or not len(rewards):
            return 0
        elapsed = sum(decisions) - decisions[0] * len(decisions)
        return self.stakes.mdp.n_states * (int(np.ptp(rewards)) * elapsed + len(decisions))

    def rewards(self, step: int) -> Floats:
        unit, rewards = self.ruler.unit, self.stakes.rewards(step)
        return rewards if unit is None else np.rint(rewards / unit)

    def holds(self, step: int) -> bool:
        if not self.timed or step >= self._steps or self._layers[step] is not None:
            return False
        return bisect_right(self._decisions, step) > 0

    def tag(self, state: int, step: int, key: float) -> int:
        step *= self.timed
        layer = self._layers[step] if step < self._steps else None
        return NEUTRAL if layer is None else int(layer.at(state, key))

    def tags(self, states: Indices, step: int, keys: Floats) -> Indices:
        step *= self.timed
        if step >= self._steps or (layer := self._layers[step]) is None:
            return np.full(len(states), NEUTRAL)
        return layer.along(states, keys).astype(np.int64)

    def undecided(self, states: Indices, step: int, keys: Floats) -> Flags:
        knots = self._shape.lower.knots
        if step * self.timed >= self._steps or len(knots) == 1:
            return np.zeros(len(keys), dtype=np.bool_)
        if self.holds(step) or self._shape.tails is not None:
            return np.ones(len(keys), dtype=np.bool_)
        low, high = np.divide(self.stakes.reach(step * self.timed), self.ruler.unit or 1)
        slack = 0.5 if self.ruler.unit else 0.0
        return np.asarray((keys + high + slack >= knots[1]) & (keys + low - slack < knots[-1]))

    def numbering(self, states: Indices, step: int, keys: Floats) -> Numbering:
        fading = float(self.stakes.factors[-1])  # So does the range of leads that are still open.
        first = _REMEMBERED / max(float(np.sum(fading ** np.arange(self._steps))), 1)
        size, width = self.stakes.mdp.n_states, 1.0 if self.ruler.unit else self.stakes.slack / 16

        def number(
            step: int, states: Indices, keys: Floats, held: Indices, count: int
        ) -> tuple[Indices, Indices, Floats]:
            cell, most = width, max(first * fading**step, 32 * size)
            while True:
                pairs = (held + 1) * size + states + 1j * np.floor(keys / cell + 0.5)
                _, firsts, inverse = np.unique(pairs, return_index=True, return_inverse=True)
                if self.ruler.unit or len(firsts) <= most or cell > np.ptp(keys):
                    break
                cell = max(2 * cell, float(np.ptp(keys)) / most)
            # The lowest lead stands for its cell: a plan that counts on less is still sound.
            lowest = keys[firsts]
            np.minimum.at(lowest, inverse, keys)
            return count + inverse, firsts, lowest

        return number

    def bounds(self, state: int, step: int, leads: Floats) -> Floats:
        states, keys = np.full(len(leads), state), self.ruler.keys(leads)
        return np.array([side.along(states, keys) for side in self._values_at(step)])

    def leads(self, state: int) -> Floats:
        knots = self._values_at(0)[0].piece(state)[0][1:]
        if not len(knots):
            return np.zeros(1)
        if self.ruler.unit:
            return np.union1d(knots - 1, knots) * self.ruler.unit
        offsets = 4 * (self.stakes.slack + self.stakes.relative_tolerance * np.abs(knots))
        return np.union1d(knots - offsets, knots + offsets)

    def _values_at(self, step: int) -> tuple[Stairs, Stairs]:
        step = min(step * self.timed, self._steps)
        if self.holds(step):
            raise InputError(f"step {step} is within a block of the schedule; ask at its start")
        if not self._values:
            self._tighten()
        if step not in self._values:
            self._values = {0: self._values[0]} | self._evaluate(self._most, step, _KEPT_BYTES)
        return self._values[step]

    def _tighten(self) -> None:
        mdp, span = self.stakes.mdp, max(float(np.ptp(self._shape.lower.values)), 1e-300)
        span = min(span, 2 * self._shape.value_scale)
        mass = list(zip(mdp.start_states.tolist(), mdp.start_probabilities, strict=True))

        def attempt(most: int) -> tuple[None, float]:
            self._most, self._values = most, self._evaluate(most, 0, 0)
            low, high = self._values[0]
            if low is high or self._shape.tails is not None:
                return None, 0.0
            gaps = [chance * self._gap(low, high, state) for state, chance in mass]
            return None, sum(gaps) / span

        brackets.tighten(attempt, self._most, self._last, self._tolerance)

    def _gap(self, low: Stairs, high: Stairs, state: int) -> float:
        knots = np.union1d(low.piece(state)[0], high.piece(state)[0])[1:]
        keys = knots[np.diff(knots, append=np.inf) > self.stakes.slack] + self.stakes.slack / 2
        states = np.full(len(keys), state)
        lower = low.along(states, keys)
        gaps = (high.along(states, keys) - lower) / np.maximum(
            np.abs(lower) / self._shape.value_scale, 1
        )
        return float(gaps.max(initial=0))

    def _evaluate(self, most: int, wanted: int, room: int) -> dict[int, tuple[Stairs, Stairs]]:
        """Return both bounds at step `wanted`, and at the later steps that fit in `room` bytes."""
        sides: list[dict[int, Stairs]] = []
        for side in ("lower", "upper"):
            recursion, kept, used = self._recursion(most, side), {}, 0
            if self._switching:
                layers = recursion.switched(self._layers)
            else:
                layers = recursion.best(self._decisions, leap=not wanted)
            for step, found in layers:
                if side == "lower" and not (self._switching or wanted) and self._decides(step):
                    self._layers[step] = found.choices
                used += found.values.nbytes + _LAYER_BYTES
                if step == wanted or used < room:
                    kept[step] = found.values
                if step == wanted:
                    break
            sides.append(kept)
            if recursion.exact and self._shape.exact:
                break
        return {step: (sides[0][step], sides[-1][step]) for step in sides[0].keys() & sides[-1]}

    def _decides(self, step: int) -> bool:
        at = bisect_right(self._decisions, step)
        return at > 0 and self._decisions[at - 1] == step

    def _record(self, layers: Layers) -> None:
        for step, found in layers:
            self._layers[step] = found.choices

    def _recursion(self, most: int, side: Side) -> Recursion:
        return Recursion(self.stakes, self._suite, self._shape, most, side)

    def _selection_knots(self, first: float) -> int:
        shared = first * _SWITCHING_WORK / brackets.FIRST_WORK / len(self._suite)
        return int(first if self.ruler.unit else shared)

    def _resolutions(self) -> tuple[float, float]:
        """Return the knots per function to try first, and at most."""
        stakes, mdp = self.stakes, self.stakes.mdp
        moves = max(len(mdp.indices) / mdp.periods, 1)
        if stakes.unit is None:
            shares = (brackets.share_of_knots(stakes, step) for step in range(self._steps))
            reads = moves * max(sum(shares), 1)
            return brackets.FIRST_WORK / reads, brackets.MOST_WORK / reads
        if not is_coarse(stakes):
            return (brackets.LATTICE_WORK / moves / max(self._steps, 1),) * 2
        return (brackets.UNLIMITED,) * 2


def require_room(stakes: Stakes, decisions: Sequence[int] | None) -> None:
    """Refuse a table that could outgrow memory, before any of it is computed."""
    size, steps = stakes.mdp.n_states, stakes.steps or 0
    decisions = range(steps) if decisions is None else decisions
    what = f"a table of {size:,} states by {len(decisions):,} steps"
    require_memory(len(decisions) * (24 * size + _LAYER_BYTES) + 8 * steps, what, _REMEDY)
    if stakes.unit and is_coarse(stakes) and len(decisions) and stakes.parts.size:
        rewards, left = np.unique(stakes.rewards() / stakes.unit), steps - decisions[0]
        multisets = math.comb(left + len(rewards) - 1, min(left, len(rewards) - 1))
        totals = min(round(np.ptp(rewards)) * left + 1, multisets)
        require_memory(len(decisions) * size * totals / 2, f"{what} by {totals:,} totals", _REMEDY)
