"""The three kinds of model that can be searched, behind one face."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any, Protocol, runtime_checkable

import numpy as np

from hullrl._arrays import Flags, Floats, as_floats
from hullrl.errors import InputError
from hullrl.model.labels import Labels
from hullrl.model.mdp import MDP
from hullrl.model.objectives import Objectives
from hullrl.model.settings import LARGEST_REWARD, SUM_SLACK, interpret, revise
from hullrl.model.transitions import Outcomes
from hullrl.online.reach import longest_episode
from hullrl.policies.simulation import dead_ends

#: For each action, its `(next_state, probability, rewards)`.
Branches = dict[Hashable, list[tuple[Hashable, float, list[float]]]]


@runtime_checkable
class Simulator(Protocol):
    """A model that can only be sampled. A `settings` attribute, if any, gives `plan` defaults."""

    def actions(self, state: Any) -> Iterable[Hashable]:
        """Return the actions open in `state`, always in one order. A terminal state has none."""

    def sample(self, state: Any, action: Any, rng: np.random.Generator) -> Sequence[Any]:
        """Return `(next_state, *rewards)`, drawing on `rng` alone for chance."""


class Problem(ABC):
    """A model with its objectives, discounts, horizon and start."""

    criteria: Objectives
    discounts: Floats
    horizon: int | None
    #: Gains `[n, d]` that between them bound every weighted gain of a step, if any are known.
    extremes: Floats | None = None
    #: The same for what the end of an episode pays.
    final_extremes: Floats
    can_end: bool = True
    #: The most steps of an episode, where no horizon or discount limits them but the model does.
    longest: int | None = None

    @property
    def timed(self) -> bool:
        """Whether the best action can depend on the step."""
        return self.horizon is not None or bool(np.ptp(self.discounts))

    @abstractmethod
    def draw_start(self, rng: np.random.Generator) -> Hashable:
        """Return a state in which an episode begins."""

    @abstractmethod
    def actions(self, state: Any, step: int) -> tuple[Hashable, ...]:
        """Return the actions open in `state`."""

    @abstractmethod
    def sample(
        self, state: Any, action: Any, step: int, rng: np.random.Generator
    ) -> tuple[Hashable, list[float]]:
        """Return a next state and the rewards on the way, in the user's sign."""

    @abstractmethod
    def final(self, state: Any) -> Floats | None:
        """Return the gains of ending in `state`, if there are any."""

    def rests(self, state: Any) -> bool:
        """Return whether it is known that nothing is ever paid again from `state`."""
        return False


class Enumerated(Problem):
    """An `MDP`."""

    def __init__(self, mdp: MDP) -> None:
        self.mdp = mdp
        self.criteria, self.discounts, self.horizon = mdp.criteria, mdp.discounts, mdp.horizon
        nothing = np.zeros((1, mdp.n_objectives))
        self.extremes = mdp.gains if len(mdp.gains) else nothing
        self.final_extremes = nothing if mdp.terminal_gains is None else mdp.terminal_gains
        self.can_end = bool((np.diff(mdp.state_ptr) == 0).any())
        if mdp.horizon is None and mdp.discounts.max() == 1:
            self.longest = longest_episode(mdp)

    @cached_property
    def widest(self) -> int:
        """The most actions of a state, or outcomes of an action."""
        return int(max(np.diff(self.mdp.state_ptr).max(), np.diff(self.mdp.indptr).max(initial=1)))

    def draw_start(self, rng: np.random.Generator) -> Hashable:
        index = rng.choice(self.mdp.start_states, p=self.mdp.start_probabilities)
        return self.mdp.state_of(int(index))

    def actions(self, state: Any, step: int) -> tuple[Hashable, ...]:
        return self.mdp.actions(state, step=step)

    def sample(
        self, state: Any, action: Any, step: int, rng: np.random.Generator
    ) -> tuple[Hashable, list[float]]:
        rows = [row for row in self.mdp.outcomes(state, step=step) if row[0] == action]
        _, following, _, *rewards = rows[rng.choice(len(rows), p=[row[2] for row in rows])]
        return following, rewards

    def final(self, state: Any) -> Floats | None:
        gains = self.mdp.terminal_gains
        return None if gains is None else gains[self.mdp.labels.index(state)]

    def rests(self, state: Any) -> bool:
        return self.horizon is None and bool(self._dead_ends[self.mdp.labels.index(state)])

    @cached_property
    def _dead_ends(self) -> Flags:
        return dead_ends(self.mdp)


class Unenumerated(Problem):
    """A model given as code, whose states are met one by one."""

    def __init__(self, settings: dict[str, Any]) -> None:
        start, values = settings.get("start"), settings.get("terminal_values")
        if values is not None and not isinstance(values, Mapping):
            raise InputError("terminal values must be a {state: rewards} mapping here")
        starts = list(start) if isinstance(start, Mapping) else [start]
        self._named = Labels(tuple(dict.fromkeys(map(hashable, [*starts, *(values or ())]))))
        if "objectives" not in settings:
            raise InputError("name the rewards that the model gives, as in `objectives=['cost']`")
        rest: Any = {name: value for name, value in settings.items() if name != "objectives"}
        self._parts = parts = interpret(rest, settings["objectives"], self._named)
        self.criteria, self.discounts = parts["criteria"], parts["discounts"]
        self.horizon = parts["horizon"]
        self.final_extremes = np.zeros((1, len(self.criteria)))
        if values:
            self.final_extremes = np.vstack([self.final_extremes, parts["terminal_gains"]])

    def draw_start(self, rng: np.random.Generator) -> Hashable:
        drawn = rng.choice(self._parts["start_states"], p=self._parts["start_probabilities"])
        if (state := self._named.values[int(drawn)]) is None:
            raise InputError("give `plan` a `start`: the state in which episodes begin")
        return state

    def final(self, state: Any) -> Floats | None:
        gains = self._parts["terminal_gains"]
        return None if gains is None or (at := self._named.find(state)) is None else gains[at]

    def _rewards(self, given: Iterable[Any]) -> list[float]:
        rewards = [float(reward) for reward in given]
        if len(rewards) != len(self.criteria):
            raise ValueError(f"it has {len(rewards)} rewards")
        if not sum(map(abs, rewards)) <= LARGEST_REWARD:
            raise ValueError(f"rewards are finite and at most {LARGEST_REWARD:g} in size")
        return rewards


class Described(Unenumerated):
    """An `outcomes` function, as `from_function` takes."""

    def __init__(self, outcomes: Outcomes, reward_range: Any, settings: dict[str, Any]) -> None:
        super().__init__(settings)
        self._outcomes = outcomes
        self._range = None if reward_range is None else _as_range(reward_range, self.criteria)
        if self._range is not None:
            self.extremes = np.sort(self._range * self.criteria.signs, axis=0)

    def branches(self, state: Any) -> Branches:
        """Return all that can follow `state`, checked."""
        branches: Branches = {}
        for outcome in self._outcomes(state) or ():
            try:
                action, following, chance, *rewards = outcome
                hash(following)
                if not float(chance) >= 0:
                    raise ValueError("probabilities lie between 0 and 1")
                if chance:
                    entry = (following, float(chance), self._rewards(rewards))
                    branches.setdefault(action, []).append(entry)
            except (TypeError, ValueError, OverflowError) as error:
                raise InputError(
                    f"outcomes({state!r}) gave {outcome!r}: {error}; it should yield "
                    f"(action, next_state, probability, {', '.join(self.criteria.names)})"
                ) from None
        for action, entries in branches.items():
            self._check(entries, state, action)
        return branches

    def _check(self, entries: list[Any], state: Any, action: Any) -> None:
        if abs((total := sum(entry[1] for entry in entries)) - 1) > SUM_SLACK:
            raise InputError(
                f"the probabilities of state {state!r} under action {action!r} sum to "
                f"{total:.12g}, not 1"
            )
        if self._range is not None:
            rewards = np.array([entry[2] for entry in entries])
            if (wrong := (rewards < self._range[0]) | (rewards > self._range[1])).any():
                raise InputError(
                    f"state {state!r} under action {action!r} pays {rewards[wrong][0]:g}, "
                    "which is outside `reward_range`; widen the range"
                )

    def actions(self, state: Any, step: int) -> tuple[Hashable, ...]:
        return tuple(self.branches(state))

    def sample(
        self, state: Any, action: Any, step: int, rng: np.random.Generator
    ) -> tuple[Hashable, list[float]]:
        entries = self.branches(state)[action]
        chances = np.array([entry[1] for entry in entries])
        following, _, rewards = entries[rng.choice(len(entries), p=chances / chances.sum())]
        return following, rewards


class Sampled(Unenumerated):
    """A `Simulator`."""

    def __init__(self, simulator: Simulator, settings: dict[str, Any]) -> None:
        defaults = dict(getattr(simulator, "settings", {}))
        if "discount_rate" in settings:
            defaults.pop("discount", None)
        super().__init__(defaults | settings)
        self._simulator = simulator

    def actions(self, state: Any, step: int) -> tuple[Hashable, ...]:
        return tuple(self._simulator.actions(state))

    def sample(
        self, state: Any, action: Any, step: int, rng: np.random.Generator
    ) -> tuple[Hashable, list[float]]:
        drawn = self._simulator.sample(state, action, rng)
        try:
            following, *rewards = drawn
            hash(following)
            return following, self._rewards(rewards)
        except (TypeError, ValueError, OverflowError) as error:
            raise InputError(
                f"sample({state!r}, {action!r}) gave {drawn!r}: {error}; it should return "
                f"(next_state, {', '.join(self.criteria.names)})"
            ) from None


def as_problem(model: Any, settings: dict[str, Any], reward_range: Any = None) -> Problem:
    """Return the problem that a user's model and settings describe."""
    if isinstance(model, MDP):
        names = np.atleast_1d(settings.get("objectives", model.objectives))
        if tuple(names) != model.objectives:
            raise InputError(f"this model names its own objectives: {', '.join(model.objectives)}")
        changes = {name: value for name, value in settings.items() if name != "objectives"}
        return Enumerated(revise(model, **changes) if changes else model)
    if isinstance(model, Simulator):
        return Sampled(model, settings)
    if callable(model):
        return Described(model, reward_range, settings)
    raise InputError(
        "a model to plan in is an MDP, an `outcomes` function, or a simulator with the methods "
        f"`actions(state)` and `sample(state, action, rng)`, not {type(model).__name__}"
    )


def hashable(state: Any) -> Hashable:
    """Return a user's state, or say why it cannot be one."""
    try:
        hash(state)
    except TypeError:
        raise InputError(f"the state {state!r} is not hashable; use a tuple") from None
    return state  # type: ignore[no-any-return]


def _as_range(given: Any, criteria: Objectives) -> Floats:
    ends = as_floats(given, "reward_range")
    if ends.shape not in ((2,), (len(criteria), 2)) or (ends[..., 0] > ends[..., 1]).any():
        raise InputError("reward_range is (lowest, highest), or one such pair for each objective")
    return np.broadcast_to(ends, (len(criteria), 2)).T
