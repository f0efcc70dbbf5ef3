"""A table's `step` column: which rows apply in which period of the model."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass

import numpy as np

from hullrl._arrays import Flags, Indices, gather, offsets_of, owners_of
from hullrl._memory import require_memory
from hullrl.io.tables.sheets import Sheet
from hullrl.model.mdp import MDP

LAST_STEP = 1_000_000


@dataclass(frozen=True, eq=False)
class Schedule:
    """A table's rows, laid out over the periods.

    Attributes
    ----------
    rows, times : [entries]
        A row of the table, and a period in which it applies.
    gaps : [nodes]
        Where a state has rows for other steps only, and has been lent the nearest.
    """

    periods: int
    rows: Indices
    times: Indices
    gaps: Flags


def schedule(
    sheet: Sheet, states: Sequence[Hashable], sources: Indices, choices: Indices
) -> Schedule:
    """Return the periods of each row. Each step that is listed lasts until the next one listed.

    `choices` is -1 in a row that only declares its state terminal.
    """
    size, steps = len(states), _steps(sheet)
    _check_mixing(sheet, sources, choices, steps)
    listed = np.unique(steps[steps >= 0])
    periods = int(listed[-1]) + 1
    _require(64 * periods * size, periods)
    # A shelf holds the rows of one state for one listed step; the last shelves, for every step.
    bands = np.where(steps < 0, len(listed), listed.searchsorted(steps))
    shelves = bands * size + sources
    counts = np.bincount(shelves, minlength=(len(listed) + 1) * size).reshape(-1, size)
    gaps = (counts[:-1] == 0) & (counts[-1] == 0) & counts.any(axis=0)
    band_of = listed.searchsorted(np.arange(periods), side="right") - 1
    own = _nearest(gaps)[band_of] * size + np.arange(size)
    always = np.broadcast_to(len(listed) * size + np.arange(size), own.shape)
    taken = np.stack([own, always], axis=-1).ravel()
    _require(256 * int(counts.ravel()[taken].sum()), periods)
    offsets, places = gather(offsets_of(counts.ravel()), taken)
    rows, nodes = np.argsort(shelves, kind="stable")[places], owners_of(offsets[::2])
    if counts[-1].any():  # A state's actions keep the table's order.
        rows = rows[np.lexsort((rows, nodes))]
    return Schedule(periods, rows, nodes // size, gaps[band_of].ravel())


def check_gaps(sheet: Sheet, mdp: MDP, gaps: Flags, sources: Indices) -> None:
    """Refuse a table in which an episode can be in a state at a step for which it has no rows."""
    seen = np.zeros(mdp.n_nodes, dtype=np.bool_)
    nodes, step, moves = mdp.start_states, 0, mdp.indptr[mdp.state_ptr]
    while len(nodes) and step != mdp.horizon:
        if gaps[nodes].any():
            state = int(nodes[gaps[nodes].argmax()]) % mdp.n_states
            raise sheet.error(
                int((sources == state).argmax()),
                "step",
                f"state {mdp.states[state]!r} can be reached at step {step}, but has rows for "
                "other steps only; add them, leave the step empty in rows that hold at every "
                "step, or end there with a row that has just the state and the step",
            )
        seen[nodes] = True
        following = np.unique(mdp.indices[gather(moves, nodes)[1]])
        nodes, step = following[~seen[following]], step + 1


def _steps(sheet: Sheet) -> Indices:
    """Return each row's step, or -1 where it holds at every step."""
    empty = sheet.empty("step")
    steps = np.where(empty, 0, sheet.numbers("step", rows=~empty))
    if (wrong := (steps % 1 != 0) | (steps < 0) | (steps > LAST_STEP)).any():
        row = int(wrong.argmax())
        message = f"a step is a whole number from 0 to {LAST_STEP:,}, not {steps[row]:.15g}"
        raise sheet.error(row, "step", message)
    if (first := steps[~empty].min()) > 0:
        raise sheet.error(
            int((steps == first).argmax()),
            "step",
            f"steps count from 0, the episode's first decision, but the earliest here is "
            f"{first:g}; if episodes begin then, subtract {first:g} from the column",
        )
    return np.where(empty, -1, steps).astype(np.int64)


def _check_mixing(sheet: Sheet, sources: Indices, choices: Indices, steps: Indices) -> None:
    pairs = sources * (choices.max() + 2) + choices + 1
    if (steps < 0).any() and (both := (steps < 0) & np.isin(pairs, pairs[steps >= 0])).any():
        row = int(both.argmax())
        other = int(((pairs == pairs[row]) & (steps >= 0)).argmax())
        raise sheet.error(
            row,
            "step",
            f"an empty step means every step, but {sheet.place(other)} gives the same state and "
            f"action for step {steps[other]}; give a step in all of their rows, or in none",
        )


def _nearest(gaps: Flags) -> Indices:
    """Return `[bands, states]`: the band, or in a gap the latest with rows, else the first."""
    latest = np.maximum.accumulate(np.where(gaps, -1, np.arange(len(gaps))[:, None]), axis=0)
    return np.where(latest < 0, gaps.argmin(axis=0), latest)


def _require(size: float, periods: int) -> None:
    require_memory(size, f"a model that changes over {periods:,} steps", "use longer steps")
