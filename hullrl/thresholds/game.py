"""A timed zero-sum game, in which both sides see the state, the step and the total.

A game is a model with a horizon whose actions are pairs `(ours, theirs)`, chosen at once.
"""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple

import numpy as np

from hullrl._arrays import Floats, Indices, owners_of
from hullrl._memory import require_memory
from hullrl.errors import InputError
from hullrl.model.mdp import MDP
from hullrl.model.objectives import Weight
from hullrl.policies.protocol import Policy, Run, Seed, as_generator
from hullrl.policies.score import Goal, Score
from hullrl.policies.stakes import Stakes
from hullrl.policies.tabular import PolicyLike, acting_step, as_policy, no_action
from hullrl.thresholds.arena import Ruler, period_graph
from hullrl.thresholds.matrix import minimax
from hullrl.thresholds.optimum import aim_of
from hullrl.thresholds.payoffs import Payoff, Step
from hullrl.thresholds.policy import ThresholdPolicy

Side = Literal["ours", "theirs"]
_SIDES = ("ours", "theirs")


class _Menu(NamedTuple):
    """Each side's actions at a node, and the position of the row of each pair, `[a, b]`."""

    actions: tuple[tuple[Hashable, ...], ...]
    positions: Indices


class _Match:
    """A game with its aim. `totals[step]` holds the total, in units, of each table column."""

    def __init__(self, mdp: MDP, score: Score, goal: Goal, payoff: Payoff) -> None:
        self.mdp, self.score, self.goal = mdp, score, goal
        self.payoff = payoff if isinstance(payoff, Step) else replace(payoff, everywhere=True)
        self.stakes = Stakes(mdp, score.sign * score.weight)
        if mdp.horizon is None or self.stakes.unit is None:
            raise InputError(
                "a game needs a horizon, discount 1 and rewards with a common unit, such as goals"
            )
        self.horizon, self.unit = mdp.horizon, self.stakes.unit
        self.rewards = np.rint(self.stakes.rewards() / self.unit)
        self.menus = [self._menu(node) for node in range(mdp.n_nodes)]
        #: Whether only reachable totals have columns, as outliers make the full range too wide.
        self.is_sparse = self.stakes.has_outliers
        self._distinct_rewards = np.union1d(self.rewards, [0.0])
        self._terminal_values = np.rint(self.stakes.finals[0] / self.unit)
        self.totals = self._enumerate_totals()

    def _enumerate_totals(self) -> list[Floats]:
        rewards = self._distinct_rewards
        if not self.is_sparse:
            self._check_memory(np.ptp(rewards) * self.horizon + 1)
            steps = range(self.horizon + 1)
            return [np.arange(step * rewards[0], step * rewards[-1] + 1) for step in steps]
        totals = [self._clip_totals(np.zeros(1), 0)]
        for step in range(1, self.horizon + 1):
            totals.append(np.unique(self._clip_totals(totals[-1][:, None] + rewards, step)))
            self._check_memory(len(totals[-1]))
        return totals

    def _check_memory(self, column_count: float) -> None:
        mdp = self.mdp
        choices = sum(sum(menu.positions.shape) for menu in self.menus) * self.horizon / 2
        require_memory(
            8 * (choices + 3 * len(mdp.indices)) / mdp.periods * column_count,
            f"a game of {mdp.n_states:,} states and {self.horizon:,} steps",
            "shorten the horizon, or round the rewards more coarsely",
        )

    def _clip_totals(self, totals: Floats, step: int) -> Floats:
        """Merge the totals that are certain to end on the same side of the threshold."""
        if not isinstance(self.payoff, Step):
            return totals
        threshold = np.rint(self.goal.mark / self.unit)
        remaining_steps = self.horizon - step
        max_future = remaining_steps * self._distinct_rewards[-1] + self._terminal_values.max()
        min_future = remaining_steps * self._distinct_rewards[0] + self._terminal_values.min()
        return np.clip(totals, threshold - max_future - 1, threshold - min_future + 1)

    def find_columns(self, totals: Floats, step: int) -> Indices:
        """Return the columns of `step` that are nearest to `totals`, which are in units."""
        known = self.totals[step]
        if not self.is_sparse:
            return np.asarray(np.rint(totals - known[0]), dtype=np.int64)
        upper = np.minimum(np.searchsorted(known, totals), len(known) - 1)
        lower = np.maximum(upper - 1, 0)
        clipped = self._clip_totals(totals, step)
        return np.where(clipped - known[lower] < known[upper] - clipped, lower, upper)

    def _menu(self, node: int) -> _Menu:
        pairs: Any = self.mdp.node_actions(node)
        if not all(isinstance(pair, tuple) and len(pair) == 2 for pair in pairs):
            raise InputError("in a game each action is a pair (ours, theirs), as in `soccer_game`")
        ours, theirs = (tuple(dict.fromkeys(pair[side] for pair in pairs)) for side in range(2))
        positions = [[self.mdp.choice(node, (a, b)) for b in theirs] for a in ours]
        return _Menu((ours, theirs), np.array(positions, dtype=np.int64))

    def endings(self, state: int, step: int) -> Floats:
        units = self.totals[step] + self._terminal_values[state]
        lead, payoff = -self.goal.direction * self.goal.mark, self.payoff
        ruler = Ruler(self.unit, payoff.strict)
        if isinstance(payoff, Step) and not ruler.hits(lead):
            payoff = Step(payoff.strict)
        return payoff.on_lattice(self.goal.direction * units + ruler.key(lead), self.unit)

    def play(self, decide: Callable[[int, int, Floats], tuple[Floats, Floats, Floats]]) -> Outcome:
        """Work back from the horizon; `decide(node, step, games)` answers as `minimax` does."""
        mdp, size = self.mdp, self.mdp.n_states
        values = np.array([self.endings(state, self.horizon) for state in range(size)])
        mixtures: tuple[dict[tuple[int, int], Floats], ...] = ({}, {})
        for step in reversed(range(self.horizon)):
            period = min(step, mdp.periods - 1)
            width = len(self.totals[step])
            graph = period_graph(mdp, period)
            rewards, inverse = np.unique(self.rewards[graph.outcomes], return_inverse=True)
            columns = self.find_columns(rewards[:, None] + self.totals[step], step + 1)[inverse]
            worth = np.zeros((len(graph.row_ptr) - 1, width))
            terms = graph.chances[:, None] * values[graph.targets[:, None], columns]
            np.add.at(worth, owners_of(graph.row_ptr), terms)
            values = np.empty((size, width))
            for state, node in enumerate(range(period * size, (period + 1) * size)):
                if not (positions := self.menus[node].positions).size:
                    values[state] = self.endings(state, step)
                    continue
                games = worth[graph.node_ptr[state] + positions].transpose(2, 0, 1)
                values[state], mixtures[0][step, state], mixtures[1][step, state] = decide(
                    node, step, games
                )
        value = float(mdp.start_probabilities @ values[mdp.start_states, 0])
        return Outcome(value, *(Strategy(self, side, mixtures[side]) for side in range(2)))


class Strategy(Policy):
    """One side's play in a game, which may be by lot. Totals are ours, for either side."""

    timed = True

    def __init__(self, match: _Match, side: int, mixtures: dict[tuple[int, int], Floats]) -> None:
        self._match, self._side, self._mixtures = match, side, mixtures

    def __repr__(self) -> str:
        return f"<Strategy for {_SIDES[self._side]}, by state, step and total>"

    def mixture(self, state: Any, *, step: int | None, total: Any) -> dict[Hashable, float]:
        """Return the probability of each action that may be taken."""
        match, mdp = self._match, self._match.mdp
        node = mdp.node(state, step := acting_step(mdp, step, True))
        if (shares := self._mixtures.get((step, node % mdp.n_states))) is None:
            raise no_action(mdp, node)
        units = match.score.total(mdp, total) / match.unit
        column = int(match.find_columns(np.array(units), step))
        if not 0 <= column < len(shares) or abs(units - round(units)) > 1e-6 + 1e-14 * abs(units):
            raise InputError(f"no game has the total {total!r} after {step} steps")
        pairs = zip(match.menus[node].actions[self._side], shares[column].tolist(), strict=True)
        return {action: share for action, share in pairs if share > 0}

    def action(self, state: Any, *, step: int | None = None, total: Any = None) -> Hashable:
        first, *others = self.mixture(state, step=step, total=total)
        if others:
            raise InputError("here the action is drawn by lot; use `mixture`, or `start(seed)`")
        return first

    def start(self, seed: Seed = None) -> Run:
        return _DrawingRun(self, as_generator(seed))

    def chain(self, mdp: MDP, state: Any = None, step: int = 0) -> None:
        return None


class _DrawingRun(Run):
    def __init__(self, strategy: Strategy, generator: np.random.Generator) -> None:
        super().__init__(strategy)
        self._strategy, self._generator = strategy, generator

    def decide(self, state: Any) -> Hashable:
        shares = self._strategy.mixture(state, step=self.step, total=self.total)
        return list(shares)[self._generator.choice(len(shares), p=list(shares.values()))]


@dataclass(frozen=True, eq=False)
class Outcome:
    """What the game is worth to us when we play `policy` and they play `opponent`."""

    value: float
    policy: Strategy
    opponent: Strategy


def solve_game(
    game: MDP,
    *,
    above: float | None = None,
    at_least: float | None = None,
    below: float | None = None,
    at_most: float | None = None,
    objective: str | None = None,
    weights: Weight | None = None,
    tie: float = 0.0,
    utility: Callable[[float], float] | None = None,
) -> Outcome:
    """Return the minimax value and strategies: no opponent can hold `policy` to less.

    The options give our aim, as for `solve_threshold`.

    Examples
    --------
    >>> import hullrl
    >>> round(solve_game(hullrl.domains.soccer_game(horizon=10), above=0, tie=0.5).value, 9)
    0.5
    """
    score = Score.checked(game, objective, weights)
    match = _Match(game, score, *aim_of(score, (above, at_least, below, at_most), tie, utility))
    return match.play(lambda node, step, games: minimax(games))


def best_response(
    game: MDP,
    policy: PolicyLike,
    *,
    side: Side = "ours",
    above: float | None = None,
    at_least: float | None = None,
    below: float | None = None,
    at_most: float | None = None,
    objective: str | None = None,
    weights: Weight | None = None,
    tie: float = 0.0,
    utility: Callable[[float], float] | None = None,
) -> Outcome:
    """Return the other side's best reply when `side` plays `policy`, and the value to us.

    `policy` gives that side's own action from the state, and from `step` and our `total` if it
    wants them. The other options give our aim, as for `solve_threshold`.

    Examples
    --------
    >>> import hullrl
    >>> game = hullrl.domains.soccer_game()
    >>> round(best_response(game, lambda state: "balanced", utility=np.sign).value, 4)
    -0.1457
    """
    if side not in _SIDES:
        raise InputError(f"side is 'ours' or 'theirs', not {side!r}")
    score = Score.checked(game, objective, weights)
    match = _Match(game, score, *aim_of(score, (above, at_least, below, at_most), tie, utility))
    player, known = as_policy(policy), _SIDES.index(side)
    if isinstance(player, ThresholdPolicy) and any(map(player.plan.holds, range(match.horizon))):
        raise InputError(
            "a game's players act on the state, the step and the total, but under a schedule a "
            "policy also remembers an action; solve for it with a 'lazy' schedule, or none"
        )

    def decide(node: int, step: int, games: Floats) -> tuple[Floats, Floats, Floats]:
        shares = _mixtures(match, player, known, node, step)
        if known == 0:
            values, _, reply = minimax(np.einsum("na,nab->nb", shares, games)[:, None, :])
            return values, shares, reply
        values, reply, _ = minimax(np.einsum("nb,nab->na", shares, games)[:, :, None])
        return values, reply, shares

    return match.play(decide)


def _mixtures(match: _Match, player: Policy, side: int, node: int, step: int) -> Floats:
    """Return `[totals, actions]`: how `player` acts at each total."""
    state, actions = match.mdp.state_of(node), match.menus[node].actions[side]
    totals = (match.totals[step] * match.unit).tolist()
    if isinstance(player, Strategy):
        chosen = [player.mixture(state, step=step, total=total) for total in totals]
    elif isinstance(player, ThresholdPolicy):
        chosen = [{action: 1.0} for action in player.actions(state, totals, step=step)]
    else:
        chosen = [{player.action(state, step=step, total=total): 1.0} for total in totals]
    for action in set().union(*chosen).difference(actions):
        raise InputError(f"in state {state!r} that side has {actions}, but not {action!r}")
    return np.array([[mixture.get(action, 0.0) for action in actions] for mixture in chosen])
