"""Selecting from the table by a weight: the best vertex, its action, and whole policies."""

from collections.abc import Hashable
from typing import Any

import numpy as np

from hullrl._arrays import Choices, Floats, Indices, as_count, frozen
from hullrl._jit import inlined, lean_kernel
from hullrl.errors import InputError
from hullrl.model.mdp import MDP
from hullrl.model.objectives import Weight
from hullrl.policies.tabular import TabularPolicy, acting_step, action_labels, no_action
from hullrl.table import HullTable

_TIES, _PREFERENCE, _ORDERED, _WALLS = range(4)  # Rows of `rules`; the walls take all that follow.
_SHORT = 12
_PLAIN = (np.ndarray, list, tuple, dict)
_EDGE = 1e-9  # A weight this near a wall of the region, as a share of its terms, is on it.


class Selector:
    """Answers for any weight from one model's table."""

    def __init__(self, mdp: MDP, table: HullTable) -> None:
        self.mdp, self.table = mdp, table
        walls = np.empty((0, mdp.n_objectives)) if table.walls is None else table.walls
        walls = walls - _EDGE * np.abs(walls)
        ordered = np.full(mdp.n_objectives, _is_chained(table))
        self._hulls = (
            table.offsets,
            table.points,
            frozen(np.vstack([table.ties, 1 / table.scale, ordered, walls]), np.float64),
        )
        self._drifts = isinstance(mdp.discount, tuple)
        self._shape = (mdp.n_objectives,)
        # Everything that `action` needs, where nothing but the state and weight can matter.
        self._quick = table.everywhere and not self._drifts
        self._find, self._untimed = mdp.labels.finder(), table.layers == 1
        # An environment's own horizon is nothing that its user set, or can observe.
        self._hides_clock = (
            self._quick and "environment" in mdp.notes and mdp.periods == 1 < table.layers
        )
        self._listed, self._n_states = mdp.criteria.listed, mdp.n_states
        self._actions = (
            table.choices,
            mdp.state_ptr,
            frozen([], np.int64) if mdp.action_codes is None else mdp.action_codes,
        )
        self._labels = mdp.action_labels or range(len(mdp.gains))

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.mdp, self.table)

    def compile(self) -> None:
        """Load the kernels now, so that the first decision does not wait for them."""
        _action_code(*self._hulls, *self._actions, 0, 0, np.zeros(self._shape))
        self._vertices(np.empty(0, dtype=np.int64), np.empty((0, *self._shape)))

    def weight(self, given: Weight) -> Floats:
        """Return a user's weight, `[d]`, if the table covers it."""
        weight = self.mdp.criteria.weight(given)
        if (self._hulls[2][_WALLS:] @ weight > 0).any():
            raise InputError(
                f"the weight {weight.tolist()} is outside the region that was solved; "
                "solve again with a region that holds it"
            )
        return weight

    def slot(self, state: Any, step: int, *, acting: bool = False) -> int:
        """Return the slot of a state's hull, if it was solved. None is the start.

        Where discounts differ and there is no horizon, the hull seen from any step is that of the
        first, while acting goes by the layers.
        """
        mdp, table, step = self.mdp, self.table, as_count(step, "step")
        if mdp.horizon is not None and step > mdp.horizon:
            raise InputError(f"step {step} is past the horizon of {mdp.horizon}")
        layer = min(step, (table.layers if acting or mdp.horizon is not None else mdp.periods) - 1)
        if state is None and layer == 0 and not acting:
            return table.start_slot
        if state is None and len(mdp.start_states) > 1:
            raise InputError("this model's start is drawn by chance, so name the state")
        index = int(mdp.start_states[0]) if state is None else mdp.labels.index(state)
        if not table.everywhere and (layer > 0 or mdp.start_states.tolist() != [index]):
            when = f" at step {step}" if layer else ""
            raise InputError(
                f"only the start was solved, not state {mdp.states[index]!r}{when}; "
                'follow `solution.policy(w)` from the start, or solve with states="all"'
            )
        slot = min(layer * mdp.n_states + index, table.start_slot)
        if table.offsets[slot] == table.offsets[slot + 1]:
            raise InputError(
                f"at discount 1, state {mdp.states[index]!r} has no finite value: from there, "
                "rewards can or must go on for ever"
            )
        return slot

    def value(self, weight: Weight, state: Any, step: int) -> float:
        if state is None and step and self.table.everywhere and len(self.mdp.start_states) > 1:
            return float(sum(p * self.value(weight, s, step) for s, p in self.mdp.start.items()))
        return float((self.table.hull(self.slot(state, step)) @ self.weight(weight)).max())

    def action(self, weight: Weight, state: Any, *, step: int | None = None) -> Hashable:
        layers = self.table.layers
        usual = layers == 1 if step is None else type(step) is int and 0 <= step < layers
        if usual and self._quick and type(weight) in _PLAIN:
            # Anything unusual or wrong falls through to the careful route, which can explain it.
            try:
                node = slot = self._find(state)
                vector = np.array(
                    self._listed(weight) if type(weight) is dict else weight, np.float64
                )
            except LookupError, TypeError, ValueError:
                pass
            else:
                if step:
                    slot += step * self._n_states
                    node += min(step, self.mdp.periods - 1) * self._n_states
                if vector.shape == self._shape:
                    code = _action_code(*self._hulls, *self._actions, slot, node, vector)
                    if code >= 0:
                        return self._labels[code]
        if step is None and self._hides_clock and self._holds_throughout(weight, state):
            step = 0
        step = acting_step(self.mdp, step, not self._untimed)
        slot = self.slot(state, step, acting=True)
        node = int(self.mdp.origin(state, step)[0][0])
        code = _action_code(
            *self._hulls, *self._actions, slot, node, self._drifted(self.weight(weight), step)
        )
        if code < 0:
            raise no_action(self.mdp, node)
        return self._labels[code]

    def values(self, weights: Any, states: Any, step: int) -> Floats:
        batch, slots, _ = self._batch(weights, states, step, acting=False)
        return self._vertices(slots, batch)[1]

    def actions(self, weights: Any, states: Any, step: int | None) -> list[Hashable]:
        step = acting_step(self.mdp, step, not self._untimed)
        batch, slots, indices = self._batch(weights, states, step, acting=True)
        choices = self.table.choices[self._vertices(slots, batch, step)[0]]
        nodes = indices + min(step, self.mdp.periods - 1) * self.mdp.n_states
        if (choices < 0).any():
            raise no_action(self.mdp, int(nodes[choices.argmin()]))
        return action_labels(self.mdp, nodes, choices)

    def policy(self, weight: Weight) -> TabularPolicy:
        checked = self.weight(weight)
        if self.table.start_slot == 0:
            return self.kept_policy(
                int(self._vertices(np.zeros(1, dtype=np.int64), checked[None])[0][0])
            )
        return TabularPolicy(self.mdp, self.greedy(checked))

    def kept_policy(self, vertex: int) -> TabularPolicy:
        """Return the policy that the solver kept for a vertex."""
        assert self.table.plans is not None
        assert self.table.sources is not None
        return TabularPolicy(
            self.mdp, self.table.plans[self.table.sources[vertex]].astype(np.int32)
        )

    def greedy(self, weight: Floats, since: int = 0) -> Choices:
        """Return `[layers, states]`: the best choices for a weight held at layer `since`."""
        steps = np.maximum(np.arange(self.table.layers) - since, 0)
        weights = (
            np.array([self._drifted(weight, step) for step in steps])
            if self._drifts
            else np.tile(weight, (len(steps), 1))
        )
        choices = np.empty((len(steps), self.mdp.n_states), dtype=np.int32)
        _greedy(*self._hulls, self.table.choices, weights, choices)
        return choices

    def _holds_throughout(self, weight: Weight, state: Any) -> bool:
        """Whether the best first action in a state is among the best at every later step too."""
        mdp, checked, node = self.mdp, self.weight(weight), self.slot(state, 0, acting=True)
        row = mdp.state_ptr[node] + mdp.choice(node, self.action(checked, state, step=0))
        outcomes = slice(mdp.indptr[row], mdp.indptr[row + 1])
        slots = np.arange(self.table.layers)[:, None] * mdp.n_states + [
            node,
            *mdp.indices[outcomes],
        ]
        values = self._vertices(slots.ravel(), np.tile(checked, (slots.size, 1)))[1].reshape(
            slots.shape
        )
        earned = (
            mdp.gains[row] @ checked
            + mdp.discounts[0] * values[1:, 1:] @ mdp.probabilities[outcomes]
        )
        return bool((earned >= values[:-1, 0] - checked @ self.table.ties).all())

    def _drifted(self, weight: Floats, step: int) -> Floats:
        """Return the weight to act for once each objective has been discounted `step` times."""
        if not self._drifts or step == 0:
            return weight
        # Against the most patient objective that counts, so that nothing underflows to all zeros.
        discounts = np.where(weight > 0, self.mdp.discounts, 0)
        patient = discounts.max(axis=-1, keepdims=True)
        return np.asarray(
            weight * np.where(patient > 0, discounts / np.maximum(patient, 1e-300), 1) ** step
        )

    def _batch(
        self, weights: Any, states: Any, step: int, acting: bool
    ) -> tuple[Floats, Indices, Indices]:
        """Return aligned weights, slots and state indices."""
        batch, indices = self.mdp.criteria.weights(weights), self.mdp.labels.indices(states)
        if len(batch) != len(indices):
            raise InputError(f"there are {len(batch):,} weights for {len(indices):,} states")
        if not len(indices):
            return batch, indices, indices
        first = self.slot(self.mdp.states[indices[0]], step, acting=acting)
        if not self.table.everywhere and (indices != indices[0]).any():
            self.slot(self.mdp.states[indices[(indices != indices[0]).argmax()]], step)
        return batch, indices + (first - indices[0]), indices

    def _vertices(self, slots: Indices, weights: Floats, step: int = 0) -> tuple[Indices, Floats]:
        """Return the best vertex and value for each slot and weight."""
        vertices, values = np.empty(len(slots), dtype=np.int64), np.empty(len(slots))
        drifted = frozen(self._drifted(weights, step), np.float64)
        if (bad := _best_vertices(*self._hulls, slots, drifted, vertices, values)) < len(slots):
            self.weight(weights[bad])
            self.slot(
                self.mdp.states[slots[bad] % self.mdp.n_states], slots[bad] // self.mdp.n_states
            )
            raise InputError(f"the weight {weights[bad].tolist()} is too large to compute with")
        return vertices, values


def _is_chained(table: HullTable) -> bool:
    """Whether the hulls are long enough to bisect, and each is a convex chain in order."""
    if table.points.shape[1] != 2 or np.diff(table.offsets).max() <= _SHORT:
        return False
    return _are_chains(table.offsets, table.points)


@lean_kernel
def _are_chains(offsets: Indices, points: Floats) -> bool:
    for slot in range(len(offsets) - 1):
        run, drop = 1.0, 0.0
        for point in range(offsets[slot] + 1, offsets[slot + 1]):
            x, y = points[point, 0] - points[point - 1, 0], points[point - 1, 1] - points[point, 1]
            if x < 0 or y * run < drop * x:
                return False
            run, drop = x, y
    return True


@inlined
def _dot(weight: Floats, rows: Floats, row: int) -> float:
    at, value = np.uint64(row), 0.0
    if len(weight) == 3:  # So short a loop costs more than its sums.
        return float(weight[0] * rows[at, 0] + weight[1] * rows[at, 1] + weight[2] * rows[at, 2])
    if len(weight) == 2:
        return float(weight[0] * rows[at, 0] + weight[1] * rows[at, 1])
    for objective in range(len(weight)):
        value += weight[objective] * rows[at, objective]
    return value


@inlined
def _contenders(
    points: Floats, first: int, end: int, weight: Floats, tie: float
) -> tuple[int, int]:
    """Return the stretch of a convex chain that comes within `tie` of the best value."""
    peak, width = first, end - first
    while width > 1:
        half = width >> 1
        rises = _dot(weight, points, peak + half) >= _dot(weight, points, peak + half - 1)
        peak, width = peak + half * rises, width - half
    tied, low, high = _dot(weight, points, peak) - tie, peak, peak + 1
    while low > first and _dot(weight, points, low - 1) >= tied:
        low -= 1
    while high < end and _dot(weight, points, high) >= tied:
        high += 1
    return low, high


@inlined
def _is_allowed(rules: Floats, weight: Floats) -> bool:
    lowest = total = 0.0
    for part in weight:
        lowest, total = min(lowest, part), total + part
    allowed = lowest == 0 and 0 < total < np.inf
    for wall in range(_WALLS, len(rules)):
        allowed = allowed and _dot(weight, rules, wall) <= 0
    return allowed


@inlined
def _best(
    offsets: Indices, points: Floats, rules: Floats, slot: int, weight: Floats
) -> tuple[int, float]:
    """Return a slot's best vertex, or -1, and the best value.

    Ties go to the vertex with the largest scaled sum. Every state deciding them the same way is
    what stops a policy from circling on an objective whose weight is 0.
    """
    first, end, tie = offsets[slot], offsets[slot + 1], _dot(weight, rules, _TIES)
    if rules[_ORDERED, 0] and end - first > _SHORT:
        first, end = _contenders(points, first, end, weight, tie)
    vertex, best, second = -1, -np.inf, -np.inf
    for point in range(first, end):
        value = _dot(weight, points, point)
        second = max(second, min(best, value))
        if value > best:
            vertex, best = point, value
    tied = best - tie
    if second >= tied:
        most = -np.inf
        for point in range(first, end):
            size = _dot(rules[_PREFERENCE], points, point)
            if size > most and _dot(weight, points, point) >= tied:
                vertex, most = point, size
    return vertex, best


@lean_kernel
def _action_code(
    offsets: Indices,
    points: Floats,
    rules: Floats,
    choices: Choices,
    state_ptr: Indices,
    codes: Indices,
    slot: int,
    node: int,
    weight: Floats,
) -> int:
    vertex = _best(offsets, points, rules, slot, weight)[0] if _is_allowed(rules, weight) else -1
    if vertex < 0 or choices[vertex] < 0:
        return -1
    return int(codes[state_ptr[node] + choices[vertex]] if len(codes) else choices[vertex])


@lean_kernel
def _best_vertices(
    offsets: Indices,
    points: Floats,
    rules: Floats,
    slots: Indices,
    weights: Floats,
    vertices: Indices,
    values: Floats,
) -> int:
    """Fill `vertices` and `values`; return the first query that has no answer."""
    for query in range(len(slots)):
        vertices[query], values[query] = _best(offsets, points, rules, slots[query], weights[query])
        if vertices[query] < 0 or not _is_allowed(rules, weights[query]):
            return query
    return len(slots)


@lean_kernel
def _greedy(
    offsets: Indices, points: Floats, rules: Floats, choices: Choices, weights: Floats, out: Choices
) -> None:
    for layer in range(out.shape[0]):
        for state in range(out.shape[1]):
            vertex = _best(offsets, points, rules, layer * out.shape[1] + state, weights[layer])[0]
            out[layer, state] = choices[vertex] if vertex >= 0 else -1
