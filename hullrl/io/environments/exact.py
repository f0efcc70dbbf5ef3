"""The exact model of a Gymnasium or MO-Gymnasium environment."""

import random
from collections import Counter
from collections.abc import Hashable, Iterable, Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from math import inf, prod
from typing import Any, Unpack

import numpy as np

from hullrl._arrays import as_count, gather, owners_of
from hullrl._memory import require_memory
from hullrl.errors import InputError
from hullrl.io.environments.chance import Chance, Inexact, global_generators
from hullrl.io.environments.sandbox import Discovery, Sandbox, layers_of
from hullrl.io.environments.stepping import (
    actions_of,
    discounts_of,
    label_of,
    make_environment,
    objective_names,
    reward_of,
    reward_table,
    separate_endings,
)
from hullrl.io.environments.survey import FEW_STATES, MOST_STATES, ShowsClock, Survey, alike
from hullrl.model.mdp import MDP
from hullrl.model.objectives import Objectives
from hullrl.model.settings import Settings
from hullrl.model.transitions import from_columns

_TRIAL_STEPS = 2_000


def from_gym(
    env: Any,
    *,
    objectives: str | Iterable[str] | None = None,
    max_states: int | None = None,
    **settings: Unpack[Settings],
) -> MDP:
    """Return the exact model of an environment that has finitely many states.

    Every action is tried in every state, once for each way that the environment's random draws
    can fall. States are named by their observations, so policies take raw observations.

    Parameters
    ----------
    env
        An id, or an environment with discrete actions. It is left as it was.
    objectives
        Names for the reward's entries: by default `reward`, or `reward_0`, `reward_1` and so on.
    max_states
        The search stops with an error beyond this many states. The default is 2,000,000, or fewer
        if the observation space declares that there cannot be so many.
    **settings
        As for `from_transitions`. The start defaults to the distribution that `reset` gives.
        A time limit only truncates episodes, so it becomes a `horizon` only if you say so.

    Raises
    ------
    InputError
        If no exact model exists: the state is continuous, unbounded or partly hidden.

    Examples
    --------
    >>> from_gym("resource-gathering-v0", discount=0.9, objectives=["enemy", "gold", "gem"])
    <MDP: 105 states, 372 choices; maximise enemy, gold, gem; discount 0.9>
    """
    if isinstance(env, str):
        with closing(make_environment(env)) as made:
            return from_gym(made, objectives=objectives, max_states=max_states, **settings)
    objectives = None if objectives is None else Objectives.checked(objectives).names
    actions, spec = actions_of(env), getattr(env, "spec", None)
    name = getattr(spec, "id", type(getattr(env, "unwrapped", env)).__name__)
    time_limit = _time_limit(env)
    notes = {"environment": name, "time_limit": time_limit}
    if (horizon := settings.get("horizon")) is not None:
        time_limit = as_count(horizon, "horizon")
    most = None if max_states is None else as_count(max_states, "max_states", least=1)
    try:
        survey = _survey(env, actions, time_limit, most, objectives, settings)
    except (Inexact, RecursionError) as error:
        reason = error if isinstance(error, Inexact) else "its attributes nest too deeply to copy"
        raise InputError(
            f"{name} has no exact model: {reason}. "
            "`hullrl.learn(env, steps=...)` (--learn) estimates one from experience"
        ) from None
    mdp = _model(survey, env, actions, objectives, settings, notes)
    return replace(mdp, is_step_optional=True)


def _survey(
    env: Any,
    actions: Sequence[Hashable],
    limit: int | None,
    most: int | None,
    objectives: str | Iterable[str] | None,
    settings: Settings,
) -> Survey:
    declared = max(FEW_STATES, _count(getattr(env, "observation_space", None)))
    layers, chance, shows_clock = layers_of(env), Chance(), False
    while True:
        sandbox, before = Sandbox(layers, chance), _global_states()
        survey = Survey(
            sandbox,
            chance,
            actions,
            limit=limit,
            stop_at_limit=shows_clock,
            most_observations=most or int(min(declared, MOST_STATES)),
            most_states=most,
        )
        try:
            with sandbox.installed(), global_generators(chance):
                # A mistaken setting must not cost the whole search.
                discounts_of(settings, objective_names(objectives, survey.probe()))
                survey.run()
                _confirm(survey, sandbox, chance, actions, limit)
        except Discovery:
            chance.rng = None
            continue
        except ShowsClock:
            shows_clock = True
            continue
        if _global_states() != before:
            raise Inexact("it draws from a global generator by a name that it imported earlier")
        return survey


def _global_states() -> Any:
    return random.getstate(), label_of(np.random.get_state(legacy=False))  # noqa: NPY002


def _confirm(
    survey: Survey, sandbox: Sandbox, chance: Chance, actions: Sequence[Hashable], limit: int | None
) -> None:
    """Play ordinary episodes, to catch state or chance that lies outside the attributes."""
    chance.rng = rng = random.Random(0)
    step, seen = 0, None
    sandbox.reset()  # Later resets restore nothing, so that a memory of past episodes shows.
    for _ in range(_TRIAL_STEPS):
        if seen is None:
            step, seen = 0, survey.observations.get(label_of(sandbox.env.reset()[0]), -1)
        expected = seen in survey.starts or step > 0
        choice = rng.randrange(len(actions))
        observation, reward, terminated, truncated, _ = sandbox.env.step(actions[choice])
        following = survey.observations.get(label_of(observation), -1)
        outcome = (choice, following, survey.rewards.get(reward_of(reward)), bool(terminated))
        if not expected or outcome not in survey.behaviour(
            survey.later.get((step, seen), survey.first[seen])
        ):
            raise Inexact(
                "a trial run left the model, so it remembers past episodes, or keeps state or "
                "draws chance outside its attributes, as in a global, a closure or C code"
            )
        step += 1
        seen = None if terminated or truncated or step >= (limit or inf) else following


def _model(
    survey: Survey,
    env: Any,
    actions: Sequence[Hashable],
    objectives: str | Iterable[str] | None,
    settings: Settings,
    notes: dict[str, Any],
) -> MDP:
    visits = [(survey.steps[number], seen, number) for seen, number in survey.first.items()]
    periods, length = 1, survey.length
    if length is not None:
        horizon = settings.get("horizon")
        settings = settings | {"horizon": length if horizon is None else min(horizon, length)}
        if not _clock_only_ends(survey, length):
            visits += [(*when, number) for when, number in survey.later.items()]
            periods, visits = length + 1, [visit for visit in visits if visit[0] < length]
    steps, observations, numbers = np.array(visits).T
    offsets, picked = gather(np.asarray(survey.offsets), numbers)
    owners = owners_of(offsets)
    choices, targets, paid, ended = np.asarray(survey.outcomes).reshape(-1, 4)[picked].T
    live = np.zeros(len(survey.observations), dtype=np.bool_)
    live[list(survey.first)] = True
    states, targets = separate_endings(list(survey.observations), live, targets, ended == 1)
    require_memory(
        32.0 * periods * len(states), f"{periods:,} steps of this model", "give a shorter horizon"
    )
    if settings.get("start") is None:
        settings = settings | {"start": {states[at]: p for at, p in survey.starts.items()}}
    rewards = reward_table(list(survey.rewards))
    return from_columns(
        states=states,
        actions=actions,
        sources=(np.minimum(steps, periods - 1) * len(states) + observations)[owners],
        choices=choices,
        targets=np.minimum(steps + 1, periods - 1)[owners] * len(states) + targets,
        probabilities=np.asarray(survey.probabilities)[picked],
        rewards=rewards[paid],
        periods=periods,
        objectives=objective_names(objectives, rewards.shape[1]),
        settings=settings,
        layout=_layout(getattr(env, "unwrapped", env), list(survey.observations)),
        notes=notes,
    )


def _clock_only_ends(survey: Survey, length: int) -> bool:
    """Return whether a hidden clock does nothing but end the episode, as a horizon would."""

    def unended(number: int) -> dict[Any, float]:
        merged: Any = Counter()
        for outcome, probability in survey.behaviour(number).items():
            merged[outcome[:3]] += probability
        return dict(merged)

    return all(
        number == survey.first[seen]
        or (step == length - 1 and alike(unended(number), unended(survey.first[seen])))
        for (step, seen), number in survey.later.items()
    )


def _time_limit(env: Any) -> int | None:
    """Return the tightest `TimeLimit` around an environment."""
    limits = []
    while hasattr(env, "env") and getattr(env, "unwrapped", env) is not env:
        limits.append(vars(env).get("_max_episode_steps"))
        env = env.env
    return min(filter(None, limits), default=None)


def _count(space: Any) -> float:
    """Return how many observations a space declares: 0 if continuous, infinite if unknown."""
    if isinstance(parts := getattr(space, "spaces", None), Mapping | Sequence):
        return prod(map(_count, parts.values() if isinstance(parts, Mapping) else parts))
    if hasattr(space, "nvec"):
        return prod(map(float, space.nvec.flat))
    if hasattr(space, "low"):
        sizes = space.high.astype(float) - space.low + 1
        return prod(sizes.ravel().tolist()) if space.dtype.kind != "f" else 0.0
    if hasattr(space, "n"):
        return 2.0 ** min(prod(space.shape), 64) if getattr(space, "shape", None) else int(space.n)
    return inf


def _layout(env: Any, labels: list[Any]) -> dict[Hashable, tuple[int, int]] | None:
    """Return cells for observations that are integer pairs, or that number a grid's cells."""
    if all(type(label) is tuple and list(map(type, label)) == [int, int] for label in labels):
        return {label: label for label in labels} if min(map(min, labels)) >= 0 else None
    match getattr(env, "shape", (getattr(env, "nrow", None), getattr(env, "ncol", None))):
        case (int(rows), int(columns)) if set(labels) <= set(range(rows * columns)):
            return {label: divmod(label, columns) for label in labels}
    return None
