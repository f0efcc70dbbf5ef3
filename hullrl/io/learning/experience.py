"""Counted steps, and the maximum-likelihood model that they give."""

import warnings
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from hullrl._arrays import Flags, Floats, Indices
from hullrl.errors import CoverageWarning
from hullrl.io.environments.stepping import END, discounts_of, objective_names, separate_endings
from hullrl.model.mdp import MDP
from hullrl.model.objectives import Objectives
from hullrl.model.settings import Settings
from hullrl.model.transitions import from_columns

_EXAMPLES = 20  # How many untried pairs the notes list.


@dataclass(frozen=True, kw_only=True)
class Experience:
    """Distinct steps with the number of times each was seen. The arrays are aligned."""

    states: list[Hashable]
    actions: list[Hashable]
    sources: Indices
    choices: Indices
    targets: Indices
    ended: Flags
    rewards: Floats
    counts: Indices
    starts: Indices  # The first state of each episode.
    longest: int  # The steps in the longest episode.


def estimate(seen: Experience, objectives: str | Iterable[str] | None, settings: Settings) -> MDP:
    """Return the model whose probabilities are the observed shares, and warn of what is untried."""
    names = objective_names(objectives, seen.rewards.shape[1])
    live = np.zeros(len(seen.states), dtype=np.bool_)
    live[seen.sources] = live[seen.starts] = live[seen.targets[~seen.ended]] = True
    unexplored = np.setdiff1d(np.flatnonzero(live), seen.sources)
    states, targets = separate_endings(seen.states, live, seen.targets, seen.ended)
    pairs, owners = np.unique(seen.sources * len(seen.actions) + seen.choices, return_inverse=True)
    tries = np.bincount(owners, seen.counts).astype(np.float64)
    columns = {
        "sources": seen.sources,
        "choices": seen.choices,
        "targets": targets,
        "probabilities": seen.counts / tries[owners],
        "rewards": seen.rewards,
    }
    if len(unexplored):
        guesses = _pessimistic_rows(seen, unexplored, states, names, settings)
        columns = {name: np.concatenate([columns[name], guesses[name]]) for name in columns}
    if settings.get("start") is None:
        firsts, times = np.unique(seen.starts, return_counts=True)
        shares = zip(firsts.tolist(), (times / times.sum()).tolist(), strict=True)
        settings = settings | {"start": {states[first]: share for first, share in shares}}
    coverage = _coverage(seen, np.flatnonzero(live), pairs, tries, len(unexplored))
    mdp = from_columns(
        states=states,
        actions=seen.actions,
        objectives=names,
        settings=settings,
        notes={"coverage": coverage},
        **columns,  # type: ignore[arg-type]
    )
    if coverage["untried"]:
        warnings.warn(_complaint(coverage), CoverageWarning, stacklevel=3)
    return replace(mdp, is_estimated=True)


def _pessimistic_rows(
    seen: Experience,
    unexplored: Indices,
    states: list[Hashable],
    names: tuple[str, ...],
    settings: Settings,
) -> dict[str, Any]:
    """Return rows that keep paying the worst rewards seen, for states in which nothing was tried.

    Without rows they would be terminal, and so the cheapest place to be. Where nothing else keeps
    the total finite, they stop after as many steps, on average, as the longest episode took.
    """
    discounts = discounts_of(settings, names)
    signs = Objectives.checked(names, settings.get("minimize", ())).signs
    worst = np.minimum((seen.rewards * signs).min(axis=0), 0) * signs + 0.0
    sources, targets, chances = unexplored, unexplored, np.ones(len(unexplored))
    if settings.get("horizon") is None and discounts.max() == 1:
        states.append(("unexplored", END))
        sources = np.tile(unexplored, 2)
        targets = np.concatenate([unexplored, np.full(len(unexplored), len(states) - 1)])
        chances = np.concatenate([chances - 1 / seen.longest, chances / seen.longest])
    return {
        "sources": sources,
        "choices": np.zeros_like(sources),
        "targets": targets,
        "probabilities": chances,
        "rewards": np.tile(worst, (len(sources), 1)),
    }


def _coverage(
    seen: Experience, live: Indices, pairs: Indices, tries: Floats, unexplored: int
) -> dict[str, Any]:
    width = len(seen.actions)
    lacking = live[np.bincount(pairs // width, minlength=len(seen.states))[live] < width]
    candidates = (lacking[:_EXAMPLES, None] * width + np.arange(width)).ravel()
    return {
        "steps": int(seen.counts.sum()),
        "episodes": len(seen.starts),
        "states": len(live),
        "pairs": len(live) * width,
        "untried": len(live) * width - len(pairs),
        "unexplored_states": unexplored,
        "fewest_tries": int(tries.min()),
        "median_tries": float(np.median(tries)),
        "untried_examples": [
            f"{seen.actions[pair % width]!r} in {seen.states[pair // width]!r}"
            for pair in np.setdiff1d(candidates, pairs)[:_EXAMPLES].tolist()
        ],
    }


def _complaint(coverage: dict[str, Any]) -> str:
    message = (
        f"{coverage['untried']:,} of {coverage['pairs']:,} state-action pairs were never tried, "
        f"such as action {coverage['untried_examples'][0]}; the model leaves them out, so a "
        "better policy may exist"
    )
    if count := coverage["unexplored_states"]:
        message += f". Nothing was tried in {count:,} of its states, which pay the worst seen"
    return message + ". See mdp.notes['coverage']"
