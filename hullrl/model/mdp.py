"""The immutable sparse model that every other part reads."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import Any

import numpy as np

from hullrl._arrays import Floats, Indices, as_count, frozen, owners_of
from hullrl.errors import InputError, near_miss
from hullrl.model.labels import Labels, as_label
from hullrl.model.objectives import Objectives

_INDEX_ARRAYS = ("state_ptr", "indptr", "indices", "action_codes", "start_states")
_FLOAT_ARRAYS = (
    "probabilities",
    "gains",
    "outcome_gains",
    "discounts",
    "start_probabilities",
    "terminal_gains",
)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class MDP:
    """A finite Markov decision process with a vector of rewards.

    Build one with `from_transitions`, `from_arrays`, `from_function` or `read`, which check it.

    Examples
    --------
    >>> import hullrl
    >>> car = hullrl.domains.racing_car()
    >>> car.states, car.actions("warm")
    (('cool', 'warm', 'overheated'), ('slow', 'fast'))
    >>> car.outcomes("warm")[-1]
    ('fast', 'overheated', 1.0, -10.0)

    Notes
    -----
    The arrays are flat and read-only. A *node* is a state in one period, numbered
    `period * n_states + state`; unless the dynamics change with time there is one period, and
    nodes are states. A *row* is one action of one node, and an *outcome* one entry of a row.
    *Gains* are rewards with the minimised objectives negated, so that more is always better.

    Attributes
    ----------
    state_ptr : [nodes + 1]
        A node owns the rows `state_ptr[node]:state_ptr[node + 1]`. A terminal one owns none.
    indptr, indices, probabilities : [rows + 1], [outcomes], [outcomes]
        Each row's next nodes and their positive probabilities, as a CSR matrix. A next node
        appears more than once in a row if its outcomes pay differently.
    gains : [rows, d]
        The expected gain of each row.
    outcome_gains : [outcomes, d] or None
        The gain of each outcome; None where every outcome pays its row's gain.
    discounts : [d]
        The discount factor of each objective.
    terminal_gains : [states, d] or None
        Paid for the state in which the horizon finds the episode, or in which it ends before,
        and discounted like a reward of the following step.
    periods : int
        Step `t` follows the dynamics of period `min(t, periods - 1)`.
    action_labels, action_codes
        Row `r` is the action `action_labels[action_codes[r]]`. Both are None where actions are
        known by their position.
    layout : mapping or None
        For drawing: a `(row, column)` cell, from the top left, for the states that have one.
    notes : mapping
        What the model's source knows beyond its dynamics, as plain data that JSON can hold.
    is_step_optional : bool
        Whether `solution.action` accepts a missing `step` where the optimal action is the same at
        every step. `from_gym` sets it, since an environment's step counter is not observable.
    is_estimated : bool
        Whether the transitions were estimated from samples. Error bounds then exclude the sampling
        error, and no front is reported as exact.
    """

    state_ptr: Indices
    indptr: Indices
    indices: Indices
    probabilities: Floats
    gains: Floats
    outcome_gains: Floats | None = None
    criteria: Objectives
    discounts: Floats
    start_states: Indices
    start_probabilities: Floats
    horizon: int | None = None
    terminal_gains: Floats | None = None
    periods: int = 1
    labels: Labels
    action_labels: tuple[Hashable, ...] | None = None
    action_codes: Indices | None = None
    layout: Mapping[Hashable, tuple[int, int]] | None = None
    notes: Mapping[str, Any] = field(default_factory=dict)
    is_step_optional: bool = False
    is_estimated: bool = False

    def __post_init__(self) -> None:
        for names, dtype in ((_INDEX_ARRAYS, np.int64), (_FLOAT_ARRAYS, np.float64)):
            for name in names:
                if (array := getattr(self, name)) is not None:
                    object.__setattr__(self, name, frozen(array, dtype))

    def __getstate__(self) -> dict[str, Any]:
        return {part.name: getattr(self, part.name) for part in fields(self)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state)
        self.__post_init__()  # Arrays come back writable from another process.

    def __repr__(self) -> str:
        sizes = {"state": self.n_states, "choice": len(self.gains)}
        counted = ", ".join(f"{size:,} {noun}{'s' * (size != 1)}" for noun, size in sizes.items())
        return f"<MDP: {counted}; {self.describe()}>"

    @property
    def states(self) -> Sequence[Hashable]:
        """The state labels, in order."""
        return self.labels.values

    @property
    def objectives(self) -> tuple[str, ...]:
        """The objectives' names, in the order of every vector."""
        return self.criteria.names

    @property
    def minimize(self) -> tuple[str, ...]:
        """The objectives of which less is better."""
        return self.criteria.minimize

    @property
    def discount(self) -> float | tuple[float, ...]:
        """The discount factor, or one for each objective if they differ."""
        factors: list[float] = self.discounts.tolist()
        return factors[0] if len(set(factors)) == 1 else tuple(factors)

    @property
    def start(self) -> Any:
        """The start state, or a `{state: probability}` mapping if there are several."""
        labels = [self.states[state] for state in self.start_states.tolist()]
        if len(labels) == 1:
            return labels[0]
        return dict(zip(labels, self.start_probabilities.tolist(), strict=True))

    @property
    def n_states(self) -> int:
        return len(self.labels)

    @property
    def n_nodes(self) -> int:
        return len(self.state_ptr) - 1

    @property
    def n_objectives(self) -> int:
        return len(self.criteria)

    @cached_property
    def row_nodes(self) -> Indices:
        """`[rows]`: the node that owns each row."""
        return frozen(owners_of(self.state_ptr), np.int64)

    @cached_property
    def paid(self) -> Floats:
        """`[outcomes, d]`: the gain of each outcome, however the model stores it."""
        if self.outcome_gains is not None:
            return self.outcome_gains
        return frozen(np.repeat(self.gains, np.diff(self.indptr), axis=0), np.float64)

    def actions(self, state: Any, *, step: int = 0) -> tuple[Hashable, ...]:
        """Return the actions open in `state`. A terminal state has none."""
        return self.node_actions(self.node(state, step))

    def outcomes(self, state: Any, *, step: int = 0) -> list[tuple[Any, ...]]:
        """Return `(action, next_state, probability, *rewards)` for all that can follow `state`."""
        node = self.node(state, step)
        return [
            (
                action,
                self.state_of(int(self.indices[outcome])),
                float(self.probabilities[outcome]),
                *self.criteria.to_user(self.paid[outcome]).tolist(),
            )
            for row, action in enumerate(self.node_actions(node), int(self.state_ptr[node]))
            for outcome in range(self.indptr[row], self.indptr[row + 1])
        ]

    def describe(self) -> str:
        """Return the objectives' directions, the discount and the horizon, in words."""
        gains = [name for name in self.objectives if name not in self.minimize]
        parts = [
            f"{verb} {', '.join(names)}"
            for verb, names in (("maximise", gains), ("minimise", self.minimize))
            if names
        ]
        parts.append("discount " + ", ".join(f"{f:.10g}" for f in np.atleast_1d(self.discount)))
        if self.horizon is not None:
            parts.append(f"horizon {self.horizon}")
        return "; ".join(parts)

    def node(self, state: Any, step: int = 0) -> int:
        """Return the node that stands for `state` at `step`."""
        period = min(as_count(step, "step"), self.periods - 1)
        return period * self.n_states + self.labels.index(state)

    def origin(self, state: Any, step: int = 0) -> tuple[Indices, Floats]:
        """Return the nodes and probabilities of beginning in `state`; None is the start."""
        if state is not None:
            return np.array([self.node(state, step)]), np.ones(1)
        period = min(as_count(step, "step"), self.periods - 1)
        return self.start_states + period * self.n_states, self.start_probabilities.copy()

    def state_of(self, node: int) -> Hashable:
        """Return the label of a node's state."""
        return self.states[node % self.n_states]

    def node_actions(self, node: int) -> tuple[Hashable, ...]:
        """Return the labels of a node's rows."""
        first, last = self.state_ptr[node : node + 2].tolist()
        if self.action_labels is None or self.action_codes is None:
            return tuple(range(last - first))
        return tuple(self.action_labels[code] for code in self.action_codes[first:last].tolist())

    def choice(self, node: int, action: Any) -> int:
        """Return the position of `action` among a node's rows."""
        actions, label = self.node_actions(node), as_label(action)
        if label not in actions:
            listed = (
                f"; it has {', '.join(map(repr, actions[:12]))}" if actions else "; it is terminal"
            )
            raise InputError(
                f"state {self.state_of(node)!r} has no action {action!r}"
                f"{near_miss(action, actions) or listed}"
            )
        return actions.index(label)

    def name_row(self, row: int) -> str:
        """Return `"state 's' under action 'a'"`, for messages."""
        node = int(np.searchsorted(self.state_ptr, row, side="right")) - 1
        action = self.node_actions(node)[row - self.state_ptr[node]]
        when = f" at step {node // self.n_states}" if self.periods > 1 else ""
        return f"state {self.state_of(node)!r} under action {action!r}{when}"


def require_model(given: object) -> None:
    """Refuse anything but a model as the first argument of a public call."""
    if not isinstance(given, MDP):
        has_one = isinstance(getattr(given, "mdp", None), MDP)
        remedy = "pass its `.mdp`" if has_one else "see `hullrl.read` and `hullrl.from_transitions`"
        raise InputError(f"this takes a model, not a {type(given).__name__}; {remedy}")
