"""The recursion over (node, lead) without a horizon, for rewards that are whole numbers.

A cell's *level* is the lead plus the node's *height*, the most that can still be collected from
it. No move raises the level, so one pass from the bottom fills the table, and no cell is spent on
a lost cause. If a cycle gains, there are no heights, and passes repeat until the values settle.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from hullrl._arrays import Flags, Floats, Indices, Narrow, frozen, owners_of
from hullrl._jit import kernel
from hullrl.errors import InputError
from hullrl.model.graph import closed_classes, components
from hullrl.model.linear import chain_values
from hullrl.policies.stairs import Graph
from hullrl.thresholds.arena import moves_by_node, only
from hullrl.thresholds.packs import Packs, Tags
from hullrl.thresholds.structure import best_cases

_WORK_PER_CALL = 20_000_000  # Rows. Back to Python this often, for Ctrl-C.
_MOST_STALLS = 100
_MOST_PASSES = 50_000
_PATIENCE = 400  # Rounds of a cycle, or passes, before a linear solve takes over.
_MOST_SOLVED = 1_000_000
_RELATIVE_TIE = 1e-12
_SETTLED = 1e-15
_FAR = 2.0**31  # A drop in level that leaves any table.


class _Layout(NamedTuple):
    """The rows in sweep order. A *turn* is a node's place in that order."""

    order: Indices  # The node of each turn.
    group_ends: Indices  # The turn after the cycle of free moves to which each turn belongs.
    firsts: Narrow  # Each turn's first row.
    starts: Narrow  # Each row's first move.
    lifts: Indices  # The node's height for a row that can rest, and else -1.
    offsets: Indices  # From the first cell of a level to the cell that each move reads.
    shares: Floats


class Board:
    """A graph with whole `rewards`, laid out for sweeps. `rests` flags rows that can stay free.

    A reward whose magnitude exceeds `reward_limit` may leave the table.
    """

    def __init__(
        self, graph: Graph, rewards: Floats, rests: Flags, reward_limit: float = np.inf
    ) -> None:
        self.reward_limit = reward_limit
        self.size = size = len(graph.node_ptr) - 1
        counts = np.diff(graph.node_ptr)
        if counts.max() > np.iinfo(np.int16).max:
            raise InputError("a threshold table chooses among at most 32,767 actions or policies")
        ends = counts == 0
        ends[np.searchsorted(graph.node_ptr, np.flatnonzero(rests), side="right") - 1] = True
        heights = None if (rewards > reward_limit).any() else best_cases(graph, rewards, ends)
        self.one_pass = heights is not None
        self.heights = np.zeros(size) if heights is None else heights
        self.graph, self.rewards = graph, rewards
        moves, n_rows = len(rewards), len(rests)
        node_ptr, row_ptr, targets = (frozen(part, np.int64) for part in graph[:3])
        drops = np.empty(moves)
        _drops(node_ptr, row_ptr, targets, frozen(rewards, np.float64), self.heights, drops)
        labels, order = components(*only(graph, drops == 0))
        self._plain = self.one_pass and not rests.any() and labels.max() == size - 1
        self._layout = _Layout(
            order=order,
            group_ends=np.bincount(labels).cumsum()[labels[order]],
            firsts=np.empty(size + 1, np.uint32),
            starts=np.empty(n_rows + 1, np.uint32),
            lifts=np.empty(n_rows, np.int64),
            offsets=np.empty(moves, np.int64),
            shares=np.empty(moves),
        )
        chances = frozen(graph.chances, np.float64)
        moving = node_ptr, row_ptr, targets, chances, drops
        _arrange(*moving, rests, self.heights, order, *self._layout[2:])

    @cached_property
    def _packs(self) -> Packs:
        order, _, firsts, starts, _, offsets, shares = self._layout
        return Packs(order, firsts, starts, offsets, shares)

    def margin(self, max_reward: float = np.inf) -> int:
        """Estimate the range of the lead, ignoring reward magnitudes above `max_reward`."""
        magnitudes = np.abs(self.rewards)
        magnitudes[magnitudes > min(max_reward, self.reward_limit)] = 0
        moves = moves_by_node(self.graph)
        largest = np.zeros(self.size)
        np.maximum.at(largest, owners_of(moves), magnitudes)
        if self.one_pass:
            return int(32 * largest.max() + 1)
        # A long sure climb must fit, or two narrow windows would agree on a wrong answer.
        hops = best_cases(self.graph, -np.ones(len(self.rewards)), np.diff(moves) == 0)
        depth = 0 if hops is None else -hops.min(where=np.isfinite(hops), initial=0)
        climb = min(largest.sum(), largest.max() * (2 * depth or self.size))
        return int(climb + 16 * largest.max() + 1)

    def fill(self, payoffs: Floats, tags: Tags, *, improve: bool, record: bool = True) -> Floats:
        """Return the values `[levels, nodes]` of playing the rows `tags`, improving them if asked.

        `payoffs` `[levels + 2]` is what ending at each level is worth, with the worth of leaving
        the table below and above at its ends. Without `record`, `tags` may be left as they are.
        """
        floor, scale = float(payoffs.min()), float(np.abs(payoffs).max())
        values = np.full(tags.size + 2, floor) if floor else np.zeros(tags.size + 2)
        values[0], values[-1] = payoffs[0], payoffs[-1]
        if improve and self._plain and floor == payoffs[0] == 0:
            self._packs.fill(payoffs, tags, values, record=record)
            return values[1:-1].reshape(tags.shape)
        # Settling the given rows first leaves them in place wherever nothing beats them.
        for improving in (improve,) if self.one_pass or not improve else (False, True):
            for count in range(_MOST_PASSES):
                change = self._pass(payoffs, tags, values, improving, count % 2 == 1)
                if self.one_pass or change <= 4 * _SETTLED * scale:
                    break
                if count % _PATIENCE == _PATIENCE - 1 and tags.size <= _MOST_SOLVED:
                    self._solve(tags, values, 0, len(tags))
            else:
                raise _too_slow()
        return values[1:-1].reshape(tags.shape)

    def _pass(
        self, payoffs: Floats, tags: Tags, values: Floats, improve: bool, down: bool
    ) -> float:
        done, stalls, change = 0, 0, 0.0
        floor, ceiling, flat = float(payoffs.min()), float(payoffs.max()), tags.reshape(-1)
        while done < len(tags):
            reached, moved = _sweep(
                *self._layout, payoffs, floor, ceiling, flat, values, improve, down, done
            )
            done, stalls, change = reached, (stalls + 1) * (reached == done), max(change, moved)
            if stalls > _MOST_STALLS:
                raise _too_slow()
            if stalls:
                level = len(tags) - 1 - done if down else done
                self._solve(tags, values, level, level + 1)
        return change

    def _solve(self, tags: Tags, values: Floats, low: int, high: int) -> None:
        """Raise levels `low:high` to what their rows earn, for cycles too slow to go round."""
        order, _, firsts, starts, _, offsets, shares = self._layout
        cells = (np.arange(low, high)[:, None] * self.size + np.arange(self.size)).ravel()
        turns, first, count = order.argsort()[cells % self.size], low * self.size + 1, len(cells)
        rows = np.where(firsts[turns + 1] > firsts[turns], firsts[turns] + tags.ravel()[cells], -1)
        laid_out = Graph(firsts.astype(np.int64), starts.astype(np.int64), offsets, shares, offsets)
        chain = laid_out.pick(np.append(rows, -1)[:, None])
        sources = owners_of(indptr := moves_by_node(chain))
        read = np.clip(
            cells[sources] // self.size * self.size + 1 + chain.targets, 0, len(values) - 1
        )
        targets = np.where((read >= first) & (read < first + count), read - first, count)
        known = closed_classes(indptr, targets) >= 0
        gains = np.bincount(sources, chain.chances * values[read] * known[targets], count + 1)
        column = gains[:, None].astype(np.float64)
        earned = chain_values(indptr, targets, chain.chances, column, 1, known)[:-1, 0]
        held = values[first : first + count]
        np.maximum(held, earned, out=held, where=~known[:-1])


def _too_slow() -> InputError:
    return InputError(
        "episodes leave the model's cycles too slowly for the chances to settle; "
        "give the model a horizon"
    )


@kernel
def _drops(
    node_ptr: Indices, row_ptr: Indices, targets: Indices, rewards: Floats, heights: Floats,
    drops: Floats,
) -> None:  # fmt: skip
    for node in range(len(heights)):
        for move in range(row_ptr[node_ptr[node]], row_ptr[node_ptr[node + 1]]):
            after = heights[targets[move]]
            drop = heights[node] - rewards[move] - after if after > -np.inf else _FAR
            drops[move] = min(max(drop, -_FAR), _FAR)


@kernel
def _arrange(
    node_ptr: Indices, row_ptr: Indices, targets: Indices, chances: Floats, drops: Floats,
    rests: Flags, heights: Floats, order: Indices, firsts: np.ndarray, starts: np.ndarray,
    lifts: Indices, offsets: Indices, shares: Floats,
) -> None:  # fmt: skip
    """Copy the rows out in sweep order, with each free self-loop folded into its row's exits."""
    n_rows = n_moves = firsts[0] = starts[0] = 0
    for turn, node in enumerate(order):
        for row in range(node_ptr[node], node_ptr[node + 1]):
            begun, leaving = n_moves, 0.0
            for move in range(row_ptr[row], row_ptr[row + 1]):
                if targets[move] != node or drops[move] != 0:
                    offsets[n_moves] = targets[move] - int(drops[move]) * len(order)
                    shares[n_moves] = chances[move]
                    n_moves, leaving = n_moves + 1, leaving + chances[move]
            if n_moves - begun < row_ptr[row + 1] - row_ptr[row]:
                for move in range(begun, n_moves):
                    shares[move] /= leaving
            lifts[n_rows] = int(heights[node]) if rests[row] else -1
            n_rows += 1
            starts[n_rows] = n_moves
        firsts[turn + 1] = n_rows


@kernel
def _sweep(
    order: Indices, group_ends: Indices, firsts: np.ndarray, starts: np.ndarray, lifts: Indices,
    offsets: Indices, shares: Floats, payoffs: Floats, floor: float, ceiling: float, tags: Tags,
    values: Floats, improve: bool, down: bool, done: int,
) -> tuple[int, float]:  # fmt: skip
    """Update level after level for a while; return how many are done, and the largest change."""
    size, levels, last = len(order), len(payoffs) - 2, len(values) - 1
    work, change, unbeatable = 0, 0.0, ceiling - _RELATIVE_TIE * abs(ceiling)
    while done < levels and work < _WORK_PER_CALL:
        level = levels - 1 - done if down else done
        base, begin, turn, rounds = level * size + 1, 0, 0, 0
        improving, moved = improve and group_ends[0] == 1, False
        while turn < size:
            cell, first = np.uint64(base + order[turn]), firsts[turn]
            rows, best = np.int64(firsts[turn + 1] - first), payoffs[level + 1]
            kept = chosen = np.int64(tags[cell - np.uint64(1)])
            for attempt in range(rows if improving or rows == 0 else 1):
                position = attempt - (attempt <= kept) if attempt else kept
                row, value = np.uint64(first + position), 0.0
                start, stop = starts[row], starts[row + np.uint64(1)]
                for move in range(start, stop):
                    at = np.uint64(min(max(base + offsets[move], 0), last))
                    value += shares[move] * values[at]
                if lifts[row] >= 0:
                    value = max(
                        value if stop > start else floor, payoffs[max(level + 1 - lifts[row], 0)]
                    )
                if attempt == 0 or value > best + _RELATIVE_TIE * abs(best):
                    best, chosen = value, position
                    if best >= unbeatable:
                        break
            if chosen != kept:
                tags[cell - np.uint64(1)] = chosen
            rise, values[cell] = best - values[cell], best
            change, turn = max(change, rise), turn + 1
            if group_ends[begin] > begin + 1:
                # A cycle within the level: go round until it settles.
                moved |= rise > _SETTLED * abs(best)
                if turn < group_ends[begin]:
                    continue
                if moved or improving != improve:
                    work, rounds = work + turn - begin, rounds + 1
                    if rounds > _PATIENCE:
                        return done, change
                    turn, improving, moved = begin, improving if moved else improve, False
                    continue
            begin, rounds = turn, 0
            improving = improve and (turn == size or group_ends[turn] == turn + 1)
        done, work = done + 1, work + len(lifts)
    return done, change
