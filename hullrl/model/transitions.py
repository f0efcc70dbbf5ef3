"""Models from labelled transitions: a list of rows, or a function that yields them."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from os import PathLike
from typing import Any, Unpack

import numpy as np

from hullrl._arrays import Floats, Indices, as_count, offsets_of
from hullrl.errors import InputError
from hullrl.model.assemble import assemble
from hullrl.model.labels import require_present
from hullrl.model.mdp import MDP
from hullrl.model.objectives import Objectives
from hullrl.model.settings import Settings

MOST_EXPLORED_STATES = 5_000_000

Outcomes = Callable[[Any], Iterable[Sequence[Any]] | None]


def from_transitions(
    rows: Iterable[Sequence[Any]],
    *,
    objectives: str | Iterable[str],
    renormalize: bool = False,
    **settings: Unpack[Settings],
) -> MDP:
    """Build a model from `(state, action, next_state, probability, *rewards)` rows.

    Parameters
    ----------
    rows
        One for each outcome, in a list, an array or a data frame. States and actions are any
        hashable labels. A state that only appears as a next state is terminal.
    objectives
        The names of the rewards, in the rows' order.
    renormalize
        Rescale probabilities that were rounded, and sum to within 0.02 of 1.
    **settings
        `discount` or `discount_rate`, and optionally `start`, `horizon`, `minimize`,
        `terminal_values` and `units`. The start defaults to the first row's state.

    Examples
    --------
    >>> rows = [("home", "walk", "work", 1, 40, 0), ("home", "taxi", "work", 1, 10, 25)]
    >>> from_transitions(rows, objectives=["minutes", "fare"], minimize=["minutes", "fare"],
    ...                  discount=1)
    <MDP: 2 states, 2 choices; minimise minutes, fare; discount 1>
    """
    names = Objectives.checked(objectives).names
    return _from_rows(_listed(rows, names), (), names, renormalize, settings)


def from_function(
    outcomes: Outcomes,
    *,
    objectives: str | Iterable[str],
    renormalize: bool = False,
    max_states: int = MOST_EXPLORED_STATES,
    **settings: Unpack[Settings],
) -> MDP:
    """Build a model of the states that can be reached from `start`.

    Parameters
    ----------
    outcomes
        `outcomes(state)` yields `(action, next_state, probability, *rewards)`, and nothing for a
        terminal state.
    max_states
        Exploring stops with an error beyond this many states.
    objectives, renormalize, **settings
        As for `from_transitions`, but `start` is required.

    Examples
    --------
    >>> def countdown(left):
    ...     if left:
    ...         yield "tick", left - 1, 1.0, -1
    >>> from_function(countdown, start=3, objectives=["reward"], discount=1).states
    (3, 2, 1, 0)
    """
    if not callable(outcomes):
        raise InputError("from_function takes a function of the state; rows go to from_transitions")
    names, start = Objectives.checked(objectives).names, settings.get("start")
    if start is None:
        raise InputError("from_function needs `start`: the state from which to explore")
    starts = list(start) if isinstance(start, Mapping) else [start]
    rows = list(_explore(outcomes, starts, as_count(max_states, "max_states", least=1)))
    return _from_rows(rows, starts, names, renormalize, settings)


def from_columns(
    *,
    states: Sequence[Hashable],
    actions: Sequence[Hashable],
    sources: Indices,
    choices: Indices,
    targets: Indices,
    probabilities: Floats,
    rewards: Floats,
    periods: int = 1,
    **options: Any,
) -> MDP:
    """Build a model from one entry per outcome, in any order. `options` go to `assemble`.

    `sources` and `targets` are nodes and `choices` index `actions`. A node's actions keep the
    order in which they first appear for it.
    """
    _, firsts, pairs = np.unique(
        sources * len(actions) + choices, return_index=True, return_inverse=True
    )
    row_order = np.lexsort((firsts, sources[firsts]))
    row_of_pair = np.empty_like(row_order)
    row_of_pair[row_order] = np.arange(len(row_order))
    rows, firsts = row_of_pair[pairs], firsts[row_order]
    order = np.argsort(rows, kind="stable")
    return assemble(
        state_ptr=offsets_of(np.bincount(sources[firsts], minlength=periods * len(states))),
        indptr=offsets_of(np.bincount(rows)),
        indices=targets[order],
        probabilities=probabilities[order],
        outcome_rewards=rewards[order],
        states=tuple(states),
        action_labels=actions,
        action_codes=choices[firsts],
        periods=periods,
        **options,
    )


def find_misspelt_state(
    states: Sequence[Hashable], sources: Indices, targets: Indices
) -> tuple[int, str] | None:
    """Return the first entry whose next state has no rows, yet nearly names a state that has.

    Taking it for a new terminal state would silently change the answer.
    """

    def squeezed(label: Hashable) -> str:
        return "".join(str(label).split()).casefold()

    acts = np.zeros(len(states), dtype=np.bool_)
    acts[sources] = True
    ends = {squeezed(states[state]): state for state in np.flatnonzero(~acts).tolist()}
    for state in np.flatnonzero(acts).tolist() if ends else ():
        if (end := ends.get(squeezed(states[state]))) is not None and any(
            isinstance(states[either], str) for either in (state, end)
        ):
            return int((targets == end).argmax()), (
                f"the next state {states[end]!r} has no rows of its own; "
                f"did you mean {states[state]!r}? If it is a terminal state, rename it"
            )
    return None


def _listed(rows: Any, names: tuple[str, ...]) -> list[Any]:
    if isinstance(rows, str | PathLike) or not np.iterable(rows):
        raise InputError(f"rows must be a list of tuples, not {rows!r}; `hullrl.read` opens files")
    if hasattr(rows, "itertuples"):
        return list(_in_row_order(rows, names).itertuples(index=False, name=None))
    return list(rows.tolist() if isinstance(rows, np.ndarray) and rows.ndim else rows)


def _in_row_order(frame: Any, names: tuple[str, ...]) -> Any:
    """Return a data frame's columns as rows have them: by name, unless they have no names."""
    if not any(isinstance(column, str) for column in frame.columns):
        return frame
    wanted = ["state", "action", "next_state", "probability", *names]
    for column in wanted:
        if column not in frame.columns:
            raise InputError(
                f"the data frame has no column {column!r}; rename its columns to "
                f"{', '.join(wanted)}, or pass `frame.to_numpy()` to go by their order"
            )
    if "step" in frame.columns and "step" not in names:
        raise InputError("for rows that change with `step`, use `hullrl.read(frame)`")
    return frame[wanted]


def _explore(outcomes: Outcomes, starts: list[Any], most: int) -> Iterator[tuple[Any, ...]]:
    queue, state = list(starts), starts[0]
    try:
        seen = set(starts)
    except TypeError:
        raise InputError(f"the start {state!r} is not hashable; use a tuple") from None
    for state in queue:
        given = outcomes(state)
        if not isinstance(given, Iterable | None):
            raise InputError(f"outcomes({state!r}) gave {given!r}, but should yield tuples")
        for outcome in () if given is None else given:
            try:
                following, possible = outcome[1], outcome[2] != 0
                known = following in seen
            except TypeError, LookupError:
                raise InputError(
                    f"outcomes({state!r}) gave {outcome!r}, which is not "
                    "(action, next_state, probability, *rewards) with a hashable next state"
                ) from None
            if not possible:
                continue
            yield (state, *outcome)
            if not known:
                seen.add(following)
                queue.append(following)
        if len(queue) > most:
            raise InputError(
                f"more than {most:,} states can be reached, the latest being {queue[-1]!r}; "
                "cap what keeps growing, or raise `max_states`"
            )


def _from_rows(
    rows: list[Any],
    known: Iterable[Hashable],
    names: tuple[str, ...],
    renormalize: bool,
    settings: Settings,
) -> MDP:
    states = {state: index for index, state in enumerate(known)}
    actions: dict[Hashable, int] = {}
    if not rows and not states:
        raise InputError("there are no transitions; a model needs at least one row")
    try:
        numbers = np.array([row[3:] for row in rows], dtype=np.float64)
        numbers = numbers.reshape(len(rows), 1 + len(names))
        sources, choices, targets = (
            np.array([codes.setdefault(row[at], len(codes)) for row in rows], dtype=np.int64)
            for at, codes in enumerate((states, actions, states))
        )
    except TypeError, ValueError, KeyError, OverflowError:
        raise _malformed(rows, names) from None
    require_present(states, "state")
    require_present(actions, "action")
    if misspelt := find_misspelt_state(list(states), sources, targets):
        raise InputError(f"row {misspelt[0] + 1}: {misspelt[1]}")
    return from_columns(
        states=list(states),
        actions=list(actions),
        sources=sources,
        choices=choices,
        targets=targets,
        probabilities=numbers[:, 0],
        rewards=numbers[:, 1:],
        objectives=names,
        renormalize=renormalize,
        settings=settings,
    )


def _malformed(rows: list[Any], names: tuple[str, ...]) -> InputError:
    expected = f"rows are (state, action, next_state, probability, {', '.join(names)})"
    for number, row in enumerate(rows, 1):
        try:
            if len(row) != 4 + len(names):
                raise ValueError(f"it has {len(row)} entries")
            hash(tuple(row[:3]))
            list(map(float, row[3:]))
        except (TypeError, ValueError, KeyError, OverflowError) as error:
            return InputError(f"row {number} is {row!r}: {error}; {expected}")
    return InputError(expected)
