"""The backward passes that fill a threshold table one step at a time."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import lru_cache, partial
from typing import Literal

import numpy as np

from hullrl._arrays import Choices, Floats, Indices, owners_of
from hullrl._memory import require_memory
from hullrl.policies.brackets import UNLIMITED, precision_at
from hullrl.policies.stairs import Backup, Graph, Precision, Stairs, backup
from hullrl.policies.stakes import Stakes
from hullrl.thresholds.arena import SWITCHING_TIE, period_graph, rows_of
from hullrl.thresholds.coasting import coast
from hullrl.thresholds.holding import Blocks, action_codes, held_positions, same_actions
from hullrl.thresholds.payoffs import Shape

_LEAP = 32  # Steps coasted at once.
_LONGEST_BLOCK = 3  # Steps made into one move; over more, coasting is faster.
_MOST_BLOCKED = 1_000  # With more states, a block has more outcomes than its steps have.

Side = Literal["lower", "upper"]
Layers = Iterator[tuple[int, Backup]]


class Recursion:
    """One pass from the last step to the first, over step functions of the key.

    Keys count in units if there is one. Functions keep about `most` knots, erring to `side`, or
    only their values at the `shape`'s samples. The first policy of `suite` is risk-neutral.
    """

    def __init__(self, stakes: Stakes, suite: Choices, shape: Shape, most: int, side: Side) -> None:
        unit = self.unit = stakes.unit
        payoff = self.payoff = shape.upper if side == "upper" else shape.lower
        self.stakes, self.suite, self.samples = stakes, suite, shape.samples
        self._tails = None if shape.tails is None else shape.tails[int(side == "upper")]
        self.most, self.side, self.mdp = most, side, stakes.mdp
        self.steps = stakes.steps or 0
        #: Whether every function so far has kept all its knots.
        self.exact = True
        self._period_graph = lru_cache(1)(partial(period_graph, self.mdp))
        self._value_scale = shape.value_scale
        self._whole = None if unit is None else np.rint(stakes.rewards() / unit)
        on_units = bool((payoff.knots == np.rint(payoff.knots)).all())
        self._knots_are_whole = on_units and not shape.samples and shape.tails is None
        self._endings = np.rint(stakes.endings(0) / (unit or 1))

    def best(self, decisions: Sequence[int], *, leap: bool) -> Layers:
        """Yield the optimum at each decision, and then the risk-neutral value before the first.

        With `leap`, those early steps may be skipped on the way to step 0.
        """
        end, later, blocks = self.steps, self._last(), None
        yield end, later
        if len(decisions) and len(decisions) < end - decisions[0]:
            blocks = self._blocks()
        for step in reversed(decisions):
            graph, values, rewards = self._graph(step), later.values, None
            if (
                1 < end - step <= _LONGEST_BLOCK
                and blocks
                and (block := blocks.of_length(end - step))
            ):
                graph, rewards = block
            elif end > step + 1:
                values = self._held(step + 1, end, values)
                first = self.mdp.state_ptr[self._period(step) * self.mdp.n_states]
                codes = action_codes(self.mdp)[first + owners_of(graph.row_ptr)]
                graph = graph._replace(targets=codes * self.mdp.n_states + graph.targets)
            neutral = np.maximum(self._choices(step)[0], 0, dtype=np.int64)
            end, later = step, self._backup(step, graph, values, rewards, preferred=neutral)
            yield step, later
        yield from self._neutral(end, later.values, leap)

    def _neutral(self, end: int, later: Stairs, leap: bool) -> Layers:
        unheld = np.full((1, self.mdp.n_states), -1, dtype=np.int32)
        while end > 0:
            step = max(end - _LEAP, 0)
            if leap and (values := self._coast(step, end, later, unheld)):
                found = Backup(values, values, exact=True)  # Nobody reads these steps' choices.
            else:
                step, graph = end - 1, self._graph(end - 1)
                chain = graph.pick(rows_of(graph, self._choices(step)[0])[:, None])
                found = self._backup(step, chain, later)
            yield step, found
            end, later = step, found.values

    def _coast(self, first: int, end: int, later: Stairs, held: Choices) -> Stairs | None:
        """Return the values at `first` of keeping to `held`, if they can be had in one go."""
        dense = self._knots_are_whole and self.most == UNLIMITED and self.mdp.periods == 1
        if self._whole is None or not dense:
            return None
        layers = np.minimum(np.arange(first, end), self.suite.shape[1] - 1)
        return coast(self._graph(0), self._whole, later, held, self.suite[0, layers])

    def _blocks(self) -> Blocks | None:
        if self._whole is None or self.mdp.n_states > _MOST_BLOCKED or not same_actions(self.mdp):
            return None
        return Blocks(self._graph(0), self._whole, self._endings)

    def likeliest(self) -> Layers:
        """Yield, at each step, which policy of the suite is likeliest to succeed if kept to."""
        count, size = len(self.suite), self.mdp.n_states
        moves = np.arange(count * size + 1)
        each = (moves[:-1] % count) * size + moves[:-1] // count
        among = Graph(moves[::count].copy(), moves, each, np.ones(len(each)), each)
        later = self._last().values
        for step in reversed(range(self.steps)):
            graph = self._graph(step)
            rows = rows_of(graph, self._choices(step))
            chains = self._side_by_side(graph, rows, rejoin=step + 1 == self.steps)
            later = self._backup(step, chains, later).values
            precision = replace(self._precision(step), tie=SWITCHING_TIE)
            yield (
                step,
                backup(among, np.zeros(len(each)), later, self.payoff, np.zeros(size), precision),
            )

    def switched(self, following: Sequence[Stairs | None]) -> Layers:
        """Yield the value of taking, at each step, the action of the policy `following` names."""
        later = self._last()
        yield self.steps, later
        for step in reversed(range(self.steps)):
            graph, named = self._graph(step), following[step]
            assert named is not None
            # Policies that agree on an action share its row.
            numbers, states = np.maximum(named.values, 0).astype(np.int64), owners_of(named.ptr)
            actions = replace(named, values=self._choices(step)[numbers, states].astype(np.float64))
            later = self._backup(step, graph, later.values, follow=actions)
            yield step, later

    def _held(self, first: int, end: int, later: Stairs) -> Stairs:
        """Return, by action and state, the value of holding that action from `first` to `end`."""
        size, count = self.mdp.n_states, int(action_codes(self.mdp).max(initial=0)) + 1
        require_memory(
            400 * count * size, f"holding each of {count:,} actions", "drop the schedule"
        )
        held, states = np.divmod(np.arange(count * size), size)
        step, positions = end, np.empty((0, 0), dtype=np.int32)
        while step > first:
            if not positions.size or self.mdp.periods > 1:
                nodes, missing = (
                    self._period(step - 1) * size + states,
                    np.full(len(held), -1, np.int32),
                )
                positions = held_positions(self.mdp, nodes, held, missing).reshape(count, size)
            if values := self._coast(begin := max(step - _LEAP, first), step, later, positions):
                step, later = begin, values
                continue
            step, graph = step - 1, self._graph(step - 1)
            rows = rows_of(graph, np.where(positions < 0, self._choices(step)[0], positions))
            later = self._backup(
                step, self._side_by_side(graph, rows, step + 1 == end), later
            ).values
        return later

    def _side_by_side(self, graph: Graph, rows: Indices, rejoin: bool) -> Graph:
        """Return a copy of the states for each policy in `rows`. Unless they `rejoin`, each copy
        leads into itself."""
        copies, size = graph.pick(rows.reshape(-1, 1)), self.mdp.n_states
        if rejoin:
            return copies
        own = owners_of(copies.row_ptr[copies.node_ptr[::size]])
        return copies._replace(targets=own * size + copies.targets)

    def _last(self) -> Backup:
        ended = self._graph(0).pick(np.full((self.mdp.n_states, 1), -1))
        return self._backup(self.steps, ended, self.payoff)

    def _backup(
        self, step: int, graph: Graph, later: Stairs, rewards: Floats | None = None,
        *, preferred: Indices | None = None, follow: Stairs | None = None,
    ) -> Backup:  # fmt: skip
        if rewards is None:
            paid = self.stakes.rewards(step) if self._whole is None else self._whole
            rewards = paid[graph.outcomes]
        endings = self._endings if self.unit else self.stakes.endings(step)
        if step == self.steps and self._tails is not None:
            endings = self._tails / (self.unit or 1)
        if len(endings) < len(graph.node_ptr) - 1:
            endings = np.resize(endings, len(graph.node_ptr) - 1)
        result = backup(
            graph, rewards, later, self.payoff, endings, self._precision(step),
            preferred=preferred, follow=follow,
        )  # fmt: skip
        self.exact &= result.exact
        if self.samples:
            return result._replace(values=result.values.sampled(self.samples[step]))
        return result

    def _precision(self, step: int) -> Precision:
        if self.unit:
            return Precision(
                self.most, self.side, whole=self._knots_are_whole, value_scale=self._value_scale
            )
        precision = precision_at(self.stakes, step, self.most, self.side)
        return replace(precision, value_scale=self._value_scale)

    def _period(self, step: int) -> int:
        return min(step, self.mdp.periods - 1)

    def _graph(self, step: int) -> Graph:
        return self._period_graph(self._period(step))

    def _choices(self, step: int) -> Choices:
        return np.asarray(self.suite[:, min(step, self.suite.shape[1] - 1)])
