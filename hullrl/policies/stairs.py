"""Step functions of the running total, and the Bellman backup over them.

A function is kept by its knots, so it is exact for any rewards until it has too many. Then
neighbouring values are merged, always downwards or always upwards, which keeps it a true bound.
"""

from bisect import bisect_right
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from hullrl._arrays import EPSILON, Floats, Indices, frozen, gather, offsets_of
from hullrl._jit import helper, kernel
from hullrl._memory import require_memory

_KNOTS_PER_CALL = 2**15  # Back to Python this often, for Ctrl-C and to keep the buffer small.
_REMEDY = "round the rewards more coarsely"
_RELATIVE_TIE = 1e-12
_RELATIVE_BLUR = 2 * EPSILON
_LOG_COMPRESSION = 16
_ADD, _BEST, _FOLLOW = range(3)
_KNOT, _VALUE, _TAG = range(3)


class Graph(NamedTuple):
    """Nodes that own rows that own outcomes, as in `MDP`. `outcomes` are the model's own."""

    node_ptr: Indices
    row_ptr: Indices
    targets: Indices
    chances: Floats
    outcomes: Indices

    def pick(self, rows: Indices) -> Graph:
        """Return the graph whose nodes own `rows`, `[nodes, k]`; -1 stands for no row."""
        row_ptr, at = gather(self.row_ptr, rows[rows >= 0])
        node_ptr = offsets_of((rows >= 0).sum(axis=1))
        return Graph(node_ptr, row_ptr, self.targets[at], self.chances[at], self.outcomes[at])


@dataclass(frozen=True, eq=False)
class Stairs:
    """Step functions laid end to end. Each holds a value from its knot on; the first is -inf."""

    ptr: Indices
    knots: Floats
    values: Floats

    @classmethod
    def single(cls, knots: list[float] | Floats, values: list[float] | Floats) -> Stairs:
        """Return one function, with one value more than it has `knots`."""
        return cls(np.array([0, len(values)]), np.append(-np.inf, knots), np.array(values, float))

    @property
    def nbytes(self) -> int:
        return self.ptr.nbytes + self.knots.nbytes + self.values.nbytes

    def piece(self, function: int) -> tuple[Floats, Floats]:
        """Return one function's knots and values."""
        first, last = self.ptr[function : function + 2]
        return self.knots[first:last], self.values[first:last]

    def at(self, function: int, x: float) -> float:
        """Return one function's value at `x`."""
        ptr = self.ptr.item
        return self.values.item(
            bisect_right(self.knots, x, ptr(function) + 1, ptr(function + 1)) - 1
        )

    def sampled(self, xs: Floats) -> Stairs:
        """Return functions that hold the values at the rising `xs`, each up to the midpoints."""
        count, knots = len(self.ptr) - 1, np.append(-np.inf, (xs[1:] + xs[:-1]) / 2)
        values = self.along(np.arange(count).repeat(len(xs)), np.tile(xs, count))
        return Stairs(np.arange(count + 1) * len(xs), np.tile(knots, count), values)

    def along(self, functions: Indices, xs: Floats) -> Floats:
        """Return each function's value at its `x`."""
        found = np.empty(len(xs))
        functions, xs = frozen(functions, np.int64), frozen(xs, np.float64)
        _look_up(self.ptr, self.knots, self.values, functions, xs, found)
        return found


@dataclass(frozen=True)
class Precision:
    """How a backup may simplify.

    A function with over `most` knots is moved to its `side`. Knots within a nonzero `blur`, plus
    their own rounding error, are one, and a row must beat the preferred one by more than `tie`.
    With `whole`, every knot and reward is an integer, which bounds the size of a sum of functions.
    Values beyond `value_scale` are merged by their relative difference.
    """

    most: int
    side: Literal["lower", "upper"] = "lower"
    blur: float = 0.0
    tie: float = 0.0
    whole: bool = False
    value_scale: float = np.inf


class Backup(NamedTuple):
    """Each node's value, the position of the row that earns it, and whether nothing was merged."""

    values: Stairs
    choices: Stairs
    exact: bool


def backup(
    graph: Graph,
    rewards: Floats,
    later: Stairs,
    payoff: Stairs,
    endings: Floats,
    precision: Precision,
    *,
    preferred: Indices | None = None,
    follow: Stairs | None = None,
) -> Backup:
    """Return `max over rows of sum(chance * later[target](x + reward))` for each node.

    A node without rows gets `payoff(x + ending)`. Ties go to the row at position `preferred`.
    With `follow`, its functions name the row to take in place of the best.
    """
    size, guide = len(graph.node_ptr) - 1, payoff if follow is None else follow
    needs, counts = np.empty(size, dtype=np.int64), np.zeros((2, size + 1), dtype=np.int64)
    widest, total = _measure(
        *graph[:3], rewards, later.ptr, later.knots, guide.ptr, len(payoff.knots), precision.whole,
        needs,
    )  # fmt: skip
    require_memory(140 * widest, "the totals of one state", _REMEDY)
    room = max(widest, min(total, _KNOTS_PER_CALL))
    scratch, out = np.empty((4, widest, 3)), np.empty((4, room))
    if preferred is None:
        preferred = np.zeros(size, dtype=np.int64)
    done, exact, pieces = 0, True, []
    while done < size:
        done, n_values, n_choices, merged = _backup(
            *graph[:4], rewards, endings, preferred, needs, later.ptr, later.knots, later.values,
            payoff.knots, payoff.values, guide.ptr, guide.knots, guide.values,
            _BEST if follow is None else _FOLLOW, precision.most, precision.side == "upper",
            precision.blur, precision.tie, precision.value_scale, scratch, counts, out, done,
        )  # fmt: skip
        pieces.append((out[:2, :n_values].copy(), out[2:, :n_choices].copy()))
        exact &= not merged
        require_memory(32 * int(counts[0, done]), "the totals of one step", _REMEDY)
    values, choices = map(np.hstack, zip(*pieces, strict=True)) if pieces[1:] else pieces[0]
    return Backup(Stairs(counts[0], *values), Stairs(counts[1].copy(), *choices), exact)


@kernel
def _measure(
    node_ptr: Indices, row_ptr: Indices, targets: Indices, rewards: Floats, ptr: Indices,
    knots: Floats, guide_ptr: Indices, least: int, whole: bool, needs: Indices,
) -> tuple[int, int]:  # fmt: skip
    """Write the most knots that each node can get; return the largest, and their sum."""
    widest = total = 0
    for node in range(len(needs)):
        need, low, high = 0, np.inf, -np.inf
        for outcome in range(row_ptr[node_ptr[node]], row_ptr[node_ptr[node + 1]]):
            first, last = ptr[targets[outcome]], ptr[targets[outcome] + 1] - 1
            need += last + 1 - first
            if whole and last > first:
                low = min(low, knots[first + 1] - rewards[outcome])
                high = max(high, knots[last] - rewards[outcome])
        if 0 <= high - low < need - 2:
            need = int(high - low) + 2
        if len(guide_ptr) > len(needs):
            need += guide_ptr[node + 1] - guide_ptr[node]
        needs[node] = need = max(need, least)
        widest, total = max(widest, need), total + need
    return widest, total


@kernel
def _look_up(
    ptr: Indices, knots: Floats, values: Floats, functions: Indices, xs: Floats, found: Floats
) -> None:
    for query in range(len(xs)):
        low, high = ptr[functions[query]], ptr[functions[query] + 1]
        while high - low > 1:
            middle = (low + high) // 2
            if knots[middle] <= xs[query]:
                low = middle
            else:
                high = middle
        found[query] = values[low]


@helper
def _load(knots: Floats, values: Floats, first: int, last: int, shift: float, chance: float,
          tag: float, into: Floats) -> int:  # fmt: skip
    for at in range(last - first):
        into[at, _KNOT] = knots[first + at] - shift
        into[at, _VALUE] = values[first + at] * chance
        into[at, _TAG] = tag
    return last - first


@helper
def _names(guide_ptr: Indices, guide_tags: Floats, node: int, position: int) -> bool:
    """Return whether a node's guide ever names the row at `position`."""
    at, last = guide_ptr[node], guide_ptr[node + 1]
    while at < last and guide_tags[at] != position:
        at += 1
    return bool(at < last)


@helper
def _merge(a: Floats, n_a: int, b: Floats, n_b: int, mode: int, blur: float, tie: float,
           into: Floats) -> int:  # fmt: skip
    """Combine two functions point by point; return the number of knots."""
    i = j = count = 0
    knot, last_value, last_tag = -np.inf, np.nan, np.nan
    while True:
        value, tag, other = a[i, _VALUE], a[i, _TAG], b[j, _VALUE]
        if mode == _ADD:
            value += other
        elif mode == _FOLLOW:
            value = other if tag == b[j, _TAG] else value
        elif other > value + tie + _RELATIVE_TIE * abs(value):
            value, tag = other, b[j, _TAG]
        if value != last_value or tag != last_tag:
            into[count, _KNOT], into[count, _VALUE], into[count, _TAG] = knot, value, tag
            count, last_value, last_tag = count + 1, value, tag
        next_a = a[i + 1, _KNOT] if i + 1 < n_a else np.inf
        next_b = b[j + 1, _KNOT] if j + 1 < n_b else np.inf
        knot = min(next_a, next_b)
        if knot == np.inf:
            return count
        merge_limit = knot + blur + _RELATIVE_BLUR * abs(knot) if blur else knot
        i += next_a <= merge_limit
        j += next_b <= merge_limit


@helper
def _compute_merge_factor(first: float, second: float, value_scale: float) -> float:
    """Return the factor by which the merge tolerance grows between two values."""
    magnitude = min(abs(first), abs(second))
    return 1.0 if magnitude <= value_scale else _LOG_COMPRESSION * magnitude / value_scale


@helper
def _store(found: Floats, count: int, column: int, spread: float, upward: bool, knots: Floats,
           values: Floats, first: int, value_scale: float) -> int:  # fmt: skip
    """Write a column out, merging runs that differ by at most `spread`; return how many remain."""
    written, low, high = first, 0.0, 0.0
    for at in range(count):
        value = found[at, column]
        # Both ends stay as they are, so that sure success and sure failure remain exact ties.
        allowed = (
            spread * _compute_merge_factor(low, value, value_scale) if 1 < at < count - 1 else 0.0
        )
        if at and max(high, value) - min(low, value) <= allowed:
            low, high = min(low, value), max(high, value)
        else:
            knots[written], low, high = found[at, _KNOT], value, value
            written += 1
        values[written - 1] = high if upward else low
    return written - first


@kernel
def _backup(
    node_ptr: Indices, row_ptr: Indices, targets: Indices, chances: Floats, rewards: Floats,
    endings: Floats, preferred: Indices, needs: Indices, ptr: Indices, knots: Floats,
    values: Floats, payoff_knots: Floats, payoff_values: Floats, guide_ptr: Indices,
    guide_knots: Floats, guide_tags: Floats, mode: int, most: int, upward: bool, blur: float,
    tie: float, value_scale: float, scratch: Floats, counts: Indices, out: Floats, node: int,
) -> tuple[int, int, int, bool]:  # fmt: skip
    """Back up from `node` on while `out` has room; return the next node and what was written."""
    n_values = n_choices = 0
    merged, add = False, mode * _ADD
    best, total, term, spare = 0, 1, 2, 3
    while node < len(needs) and max(n_values, n_choices) + needs[node] <= out.shape[1]:
        first, rows, n_best = node_ptr[node], node_ptr[node + 1] - node_ptr[node], 0
        if rows == 0:
            n_best = _load(payoff_knots, payoff_values, rows, len(payoff_knots), endings[node],
                           1.0, -1.0, scratch[best])  # fmt: skip
        elif mode == _FOLLOW:
            for at in range(guide_ptr[node], guide_ptr[node + 1]):
                scratch[best, n_best, _KNOT], scratch[best, n_best, _VALUE] = guide_knots[at], 0.0
                scratch[best, n_best, _TAG] = guide_tags[at]
                n_best += 1
        for turn in range(rows):
            position = preferred[node] if turn == 0 else turn - (turn <= preferred[node])
            if mode == _FOLLOW and not _names(guide_ptr, guide_tags, node, position):
                continue
            n_total = 0
            for outcome in range(row_ptr[first + position], row_ptr[first + position + 1]):
                target, into = targets[outcome], term if n_total else total
                n_term = _load(knots, values, ptr[target], ptr[target + 1], rewards[outcome],
                               chances[outcome], float(position), scratch[into])  # fmt: skip
                if n_total:
                    n_term = _merge(scratch[total], n_total, scratch[term], n_term, add, blur, tie,
                                    scratch[spare])  # fmt: skip
                    total, spare = spare, total
                n_total = n_term
            if n_best:
                n_best = _merge(scratch[best], n_best, scratch[total], n_total, mode, blur, tie,
                                scratch[spare])  # fmt: skip
                best, spare = spare, best
            else:
                best, total, n_best = total, best, n_total
        found, spread = scratch[best], 0.0
        if n_best > most:
            for at in range(1, n_best):
                previous = found[at - 1, _VALUE]
                current = found[at, _VALUE]
                factor = _compute_merge_factor(previous, current, value_scale)
                spread += min(abs(current - previous) / factor, value_scale) / most
            merged = True
        for side in range(2):
            first = n_choices if side else n_values
            count = _store(found, n_best, _VALUE + side, 0.0 if side else spread, upward,
                           out[2 * side], out[2 * side + 1], first,
                           value_scale)  # fmt: skip
            counts[side, node + 1] = counts[side, node] + count
            n_values, n_choices = n_values + count * (1 - side), n_choices + count * side
        node += 1
    return node, n_values, n_choices, merged
