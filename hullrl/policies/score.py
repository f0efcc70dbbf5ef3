"""The one number by which an episode is judged, and the mark that it must beat."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from hullrl._arrays import Floats, as_floats
from hullrl.errors import InputError
from hullrl.model.mdp import MDP, require_model
from hullrl.model.objectives import Weight

_GOALS = {
    "above": (1.0, True),
    "at_least": (1.0, False),
    "below": (-1.0, True),
    "at_most": (-1.0, False),
}


@dataclass(frozen=True, eq=False)
class Score:
    """One objective in its own sign, or a weighting of them all.

    The score of an episode is `sign * (weight @ gains)`; `sign` is -1 where less is better.
    `is_negated_cost` marks a weighting of minimised objectives only, and `is_nonpositive` one
    whose rewards are also all at most 0.
    """

    name: str
    weight: Floats
    sign: float
    is_negated_cost: bool = False
    is_nonpositive: bool = False

    @classmethod
    def checked(cls, mdp: MDP, objective: str | None, weights: Weight | None) -> Score:
        """Return the score that a user described."""
        require_model(mdp)
        if weights is not None:
            if objective is not None:
                raise InputError("give `objective` or `weights`, not both")
            weight = mdp.criteria.weight(weights)
            is_negated_cost = bool((mdp.criteria.signs[weight != 0] < 0).all())
            is_nonpositive = is_negated_cost and all(
                gains is None or (gains @ weight <= 0).all()
                for gains in (mdp.paid, mdp.terminal_gains)
            )
            return cls("weighted total", weight, 1.0, is_negated_cost, is_nonpositive)
        if objective is None and mdp.n_objectives > 1:
            raise InputError(
                f"say what is scored: `objective` (one of {', '.join(mdp.objectives)}) or `weights`"
            )
        index = 0 if objective is None else mdp.criteria.index(objective)
        weight = np.eye(mdp.n_objectives)[index]
        return cls(mdp.objectives[index], weight, float(mdp.criteria.signs[index]))

    def validate_goal(self, goal: Goal, *, as_option: bool = False) -> None:
        """Raise `InputError` if `goal` has the sign of a cost while the score is a negated cost.

        With `as_option`, the message spells goals as command-line options.
        """
        if goal.direction < 0:
            has_cost_sign = self.is_negated_cost and goal.mark >= 0
        else:
            has_cost_sign = self.is_nonpositive and goal.mark > 0
        if has_cost_sign:
            equivalent = Goal(0.0 - goal.mark, -goal.direction, goal.strict)
            raise InputError(
                f"{goal.format_argument(as_option)} has the sign of a cost, but every weighted "
                "objective is minimised, so the weighted total is the negated cost; "
                f"for a weighted cost {goal}, use {equivalent.format_argument(as_option)}"
            )

    def total(self, mdp: MDP, given: Any) -> float:
        """Return the score so far, from a run's vector of totals or from that number itself."""
        if given is None:
            raise InputError(
                "this policy's action depends on the rewards so far; give `total`, "
                "or use `run = policy.start()`, which keeps it"
            )
        if not isinstance(given, Mapping) and as_floats(given, "total").ndim == 0:
            return float(given)
        gains = mdp.criteria.vector(given, "total") * mdp.criteria.signs
        return self.sign * float(self.weight @ gains)


@dataclass(frozen=True)
class Goal:
    """To end beyond `mark`: above it if `direction` is 1, and below it if that is -1."""

    mark: float
    direction: float
    strict: bool

    @classmethod
    def checked(cls, above: Any, at_least: Any, below: Any, at_most: Any) -> Goal:
        """Return the goal that a user described."""
        marks = dict(zip(_GOALS, (above, at_least, below, at_most), strict=True))
        given = [name for name, mark in marks.items() if mark is not None]
        if len(given) != 1:
            raise InputError(
                "give exactly one goal of `above`, `at_least`, `below` and `at_most`"
                + (f", not {' and '.join(given)}" if given else "")
            )
        return cls.named(given[0], marks[given[0]])

    @classmethod
    def named(cls, name: str, mark: Any) -> Goal:
        """Return the goal called `name`, such as `"at_most"`."""
        if name not in _GOALS:
            raise InputError(f"a goal is one of {', '.join(_GOALS)}, not {name!r}")
        return cls(as_number(mark, f"`{name}`"), *_GOALS[name])

    @property
    def name(self) -> str:
        return next(name for name, kind in _GOALS.items() if kind == (self.direction, self.strict))

    def format_argument(self, as_option: bool) -> str:
        """Return the goal as a command-line option or as a keyword argument."""
        if as_option:
            return f"--{self.name.replace('_', '-')} {self.mark:.12g}"
        return f"{self.name}={self.mark:.12g}"

    def __str__(self) -> str:
        return f"{self.name.replace('_', ' ')} {self.mark:.12g}"


def as_number(value: Any, what: str) -> float:
    """Return a user's one finite number, or say what is wrong with `what`."""
    number = as_floats(value, what)
    if number.ndim:
        raise InputError(f"{what} must be one number, not {value!r}")
    return float(number)
