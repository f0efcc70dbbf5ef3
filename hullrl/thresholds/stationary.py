"""Threshold tables for models without horizon or discount, where time does not matter."""

import math
from dataclasses import dataclass

import numpy as np

from hullrl._arrays import Choices, Flags, Floats, Indices, owners_of
from hullrl._memory import require_memory
from hullrl.errors import InputError
from hullrl.policies.stairs import Graph
from hullrl.policies.stakes import Stakes
from hullrl.thresholds.arena import SWITCHING_TIE, Ruler, graph_of, rows_of
from hullrl.thresholds.board import Board
from hullrl.thresholds.packs import Tags
from hullrl.thresholds.payoffs import Payoff, Step, Utility
from hullrl.thresholds.plan import NEUTRAL, Numbering, Plan
from hullrl.thresholds.structure import resting_rows

MAX_CELLS = 1e8  # Of a table whose size is ours to choose.
_TRIAL_CELLS = 2**22
_AHEAD_CELLS = 2**17  # A switching table begins this large, ready for other thresholds.
_AGREEMENT = 1e-10
_MOST_DOUBLINGS = 12
_PATIENT_DOUBLINGS = 7
_SURE = 1 - 1e-12
_NEARLY_SURE = 0.999


@dataclass(frozen=True, eq=False)
class _Table:
    bottom: int
    values: Floats
    tags: Tags
    below: float
    above: float
    #: Whether success is sure from the top level up, so that the table need never grow.
    complete: bool = False
    #: Whether leaving the table counts as failure, which makes its values lower bounds only.
    fenced: bool = False


class StationaryPlan(Plan):
    """A table over (place, level) that grows to hold the leads asked about.

    With `switching`, a tag is the number of a policy in `suite`. Otherwise it is the best action,
    and ties go to the one policy of `suite`, if there is any.

    `rounding` is `np.floor` for a lower bound and `np.ceil` for an upper bound. Reward magnitudes
    above `reward_limit` are clipped where that preserves the bound, and otherwise leave the table.
    """

    def __init__(
        self, stakes: Stakes, payoff: Payoff, suite: Choices | None, switching: bool,
        unit: float, rounding: np.ufunc = np.rint, reward_limit: float = math.inf,
    ) -> None:  # fmt: skip
        mdp = stakes.mdp
        self.ruler, self.payoff = Ruler(unit, payoff.strict), payoff
        self._unit, self._suite, self._switching = unit, suite, switching
        self._layers = mdp.periods if suite is None else suite.shape[1]
        self._n_states, self.timed = mdp.n_states, self._layers > 1
        # Flooring a reward that is on the lattice up to rounding error would lose a whole unit.
        self._rewards: Floats = (np.rint if unit == stakes.unit else rounding)(
            stakes.rewards() / unit
        )
        self._inlier_bound = stakes.inlier_bound / unit + 1
        limit = float(np.ceil(reward_limit / unit))
        if rounding is np.ceil:
            self._rewards = np.maximum(self._rewards, -limit)
        else:
            self._rewards = np.minimum(self._rewards, limit)
        graph = graph_of(mdp, self._layers)
        self._substitutes: Indices | None = None
        if isinstance(payoff, Utility) and (self._rewards < -limit).any():
            # Leaving the table does not bound a utility from below; excluding these actions does.
            self._substitutes = _substitute_rows(graph, self._rewards[graph.outcomes] >= -limit)
            graph = graph.pick(self._substitutes[:, None])._replace(node_ptr=graph.node_ptr)
        if switching and suite is not None:
            rows = rows_of(graph, suite.reshape(len(suite), -1))
            alone = [graph.pick(own[:, None]) for own in rows]
            each = [resting_rows(own, self._rewards[own.outcomes] == 0) for own in alone]
            graph, rests = graph.pick(rows.T), np.column_stack(each).ravel()
        else:
            rests = resting_rows(graph, self._rewards[graph.outcomes] == 0)
        self.board = Board(graph, self._rewards[graph.outcomes], rests, limit)
        self._windowed = isinstance(payoff, Utility) or not self.board.one_pass
        self._table = _Table(0, np.empty((0, 0)), np.empty((0, 0), np.int16), 0.0, 1.0)
        self._lowest, self._highest = np.inf, -np.inf  # The levels that the table answers for.
        #: The same table with rewards rounded up, where they had to be rounded.
        self.upper: StationaryPlan | None = None

    @property
    def nbytes(self) -> int:
        return self._table.values.nbytes + self._table.tags.nbytes

    @property
    def cells(self) -> int:
        return self._table.tags.size

    def rewards(self, step: int) -> Floats:
        return self._rewards

    def tag(self, state: int, step: int, key: float) -> int:
        place = min(step, self._layers - 1) * self._n_states + state if self.timed else state
        level = key + self.board.heights.item(place)
        if not self._lowest <= level <= self._highest:
            if abs(level) > MAX_CELLS > self.board.reward_limit:
                return NEUTRAL  # An outlier has decided the episode.
            self._cover(np.array([place]), np.array([level]))
        table = self._table
        level -= table.bottom
        return table.tags.item(int(level), place) if 0 <= level < len(table.tags) else NEUTRAL

    def tags(self, states: Indices, step: int, keys: Floats) -> Indices:
        cells = self._cells(states, step, keys)
        tags = np.full(len(cells), NEUTRAL)
        tags[cells >= 0] = self._table.tags.reshape(-1)[cells[cells >= 0]]
        return tags

    def undecided(self, states: Indices, step: int, keys: Floats) -> Flags:
        return self._cells(states, step, keys) >= 0

    def numbering(self, states: Indices, step: int, keys: Floats) -> Numbering:
        self._cover(*self.locate(states, step, keys))
        numbers = np.zeros(self.cells, dtype=np.int64)

        def number(
            step: int, states: Indices, keys: Floats, held: Indices, count: int
        ) -> tuple[Indices, Indices, Floats]:
            cells = self._cells(states, step, keys)
            distinct, firsts = np.unique(cells, return_index=True)
            fresh = firsts[numbers[distinct] == 0]
            numbers[cells[fresh]] = count + 1 + np.arange(len(fresh))
            return numbers[cells] - 1, fresh, keys[fresh]

        return number

    def bounds(self, state: int, step: int, leads: Floats) -> Floats:
        places, levels = self.locate(np.full(len(leads), state), step, self.ruler.keys(leads))
        self._cover(places, levels)
        values = _read(self._table, places, levels)
        upper = np.ones_like(values) if self._table.fenced else values
        if self.upper is not None:
            upper = self.upper.bounds(state, step, leads)[1]
        return np.array([np.minimum(values, upper), np.maximum(values, upper)])

    def leads(self, state: int) -> Floats:
        height, levels = self.board.heights[state], self.board.margin()
        if levels * self.board.size > _AHEAD_CELLS:
            levels = self.board.margin(self._inlier_bound)
        if height == -np.inf:
            return np.zeros(1)
        for _ in range(_MOST_DOUBLINGS):
            keys = np.arange(-levels if self._windowed else 0, levels + 1.0) - height
            values = self.bounds(state, 0, keys * self._unit)[0]
            late = values[-1] - values[-levels // 2]
            early = values[levels // 2] - values[0] if self._windowed else 0
            flat = values[-1] > _SURE - _AGREEMENT or abs(late) < _AGREEMENT < values[-1]
            hopeless = self._table.fenced or self.cells > MAX_CELLS / 4
            if (flat and abs(early) < _AGREEMENT) or hopeless:
                break
            levels *= 2
        changing = np.flatnonzero(np.abs(np.diff(values, prepend=0)) > _AGREEMENT / 1000)
        if not len(changing):
            return np.asarray(keys[:1] * self._unit)
        return np.asarray(keys[max(changing[0] - 1, 0) : changing[-1] + 1] * self._unit)

    def locate(self, states: Indices, step: int, keys: Floats) -> tuple[Indices, Floats]:
        """Return the places and levels of these states and keys."""
        places = min(step, self._layers - 1) * self._n_states + states
        return places, keys + self.board.heights[places]

    def _cells(self, states: Indices, step: int, keys: Floats) -> Indices:
        places, levels = self.locate(states, step, keys)
        rows = np.clip(levels - self._table.bottom, -1, len(self._table.tags)).astype(np.int64)
        return np.where(rows < len(self._table.tags), rows * self.board.size + places, -1)

    def _cover(self, places: Indices, levels: Floats) -> None:
        """Rebuild the table, at least twice as large, unless it answers for these levels."""
        places, levels = places[levels > -np.inf], levels[levels > -np.inf]
        if not len(levels) or self._lowest <= levels.min() <= levels.max() <= self._highest:
            return
        if self._windowed:
            self._widen(places, levels)
            return
        ahead = _AHEAD_CELLS // self.board.size if self._switching else 0
        top = max(int(levels.max()), 2 * len(self._table.tags), ahead)
        trial = _TRIAL_CELLS // self.board.size
        # A mark that is sure to be met may lie far beyond any table that would fit.
        if top < 32 * trial or not (table := self._solve(0, trial)).complete:
            table = self._solve(0, top)
        self._table, self._lowest, self._highest = table, -np.inf, np.inf if table.complete else top

    def _widen(self, places: Indices, levels: Floats) -> None:
        """Double the margins around the levels until the values there stop changing."""
        low, high = int(min(levels.min(), self._lowest)), int(max(levels.max(), self._highest))
        if is_goal := isinstance(self.payoff, Step):
            low, high = min(low, 0), max(high, 0)
        first, before = self.board.margin(), None
        for doubling in range(_MOST_DOUBLINGS):
            margin = first * 2**doubling
            table = self._solve(low - margin, high + margin)
            values = _read(table, places, levels)
            settled = before is not None and np.allclose(values, before, _AGREEMENT, _AGREEMENT)
            # A fair gamble, repeated, is sure to get ahead, but only just: no window shows it.
            creeping = is_goal and doubling >= _PATIENT_DOUBLINGS and values.min() > _NEARLY_SURE
            if settled or creeping:
                break
            before = values
        if not (settled or is_goal):
            raise InputError(
                "the answer keeps changing as more extreme totals are taken in, so it may be "
                "infinite; give the model a horizon, or bound the utility"
            )
        self._table = table if settled else self._solve(low - margin, high + margin, fenced=True)
        self._lowest, self._highest = low - margin // 2, high + margin // 2

    def _solve(self, bottom: int, top: int, *, fenced: bool = False) -> _Table:
        shape = (top - bottom + 1, self.board.size)
        require_memory(
            shape[0] * (shape[1] * (32 if self._switching else 10) + 32),
            f"a table of {shape[1]:,} states by {shape[0]:,} totals",
            "round the rewards to a coarser unit, or choose a mark nearer the best case",
        )
        payoffs = self.payoff.on_lattice(np.arange(bottom - 1.0, top + 2), self._unit)
        if fenced:
            payoffs[-1] = 0
        tags = np.zeros(shape, dtype=np.int16)
        if self._suite is not None and self._switching:
            best = self.board.fill(payoffs, tags, improve=False)
            for number in range(1, len(self._suite)):
                chances = self.board.fill(payoffs, np.full_like(tags, number), improve=False)
                better = chances > best + SWITCHING_TIE
                tags[better], best[better] = number, chances[better]
        elif self._suite is not None:
            tags[:] = np.maximum(self._suite[0].ravel(), 0)
        values = self.board.fill(
            payoffs, tags, improve=not self._switching, record=self._suite is not None
        )
        if self._substitutes is not None:
            node_ptr = self.board.graph.node_ptr
            nodes = np.flatnonzero(np.diff(node_ptr))
            tags[:, nodes] = self._substitutes[node_ptr[nodes] + tags[:, nodes]] - node_ptr[nodes]
        complete = not self._windowed and values[-1].min() >= _SURE
        if complete and self._suite is not None:  # Above the table the policy is risk-neutral.
            usual = 0 if self._switching else np.maximum(self._suite[0].ravel(), 0)
            complete = bool((tags[-1] == usual).all())
        return _Table(bottom, values, tags, payoffs[0], payoffs[-1], complete, fenced)


def _read(table: _Table, places: Indices, levels: Floats) -> Floats:
    rows = levels - table.bottom
    values = np.where(rows < 0, table.below, table.above)
    inside = (rows >= 0) & (rows < len(table.values))
    values[inside] = table.values[rows[inside].astype(np.int64), places[inside]]
    return values


def _substitute_rows(graph: Graph, is_allowed: Flags) -> Indices:
    """Map each row to itself, or to a row of its node that can keep to the allowed outcomes."""
    is_safe = resting_rows(graph, is_allowed)
    rows = np.arange(len(is_safe))
    row_nodes = owners_of(graph.node_ptr)
    safe_row_by_node = np.full(len(graph.node_ptr) - 1, -1)
    safe_row_by_node[row_nodes[is_safe]] = rows[is_safe]
    substitutes = safe_row_by_node[row_nodes]
    return np.where(is_safe | (substitutes < 0), rows, substitutes)
