"""What exact models of environments, logs and learning share: steps that may end an episode."""

import sys
import warnings
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
from tqdm import tqdm

from hullrl._arrays import Flags, Floats, Indices
from hullrl._memory import require_memory
from hullrl.errors import InputError, import_extra
from hullrl.model.labels import Labels, as_label
from hullrl.model.objectives import Objectives
from hullrl.model.settings import Settings, interpret

END = "end"
MOST_ENTRIES = 10_000  # In one array of an observation: a 100 x 100 picture.

_BATCH, _BATCH_BYTES = 1_024, 128 * 2**20


def make_environment(name: str) -> Any:
    """Return the Gymnasium or MO-Gymnasium environment with this id."""
    gymnasium = import_extra("gymnasium", "gym")
    if name not in gymnasium.registry:
        import_extra("mo_gymnasium", "gym")  # Importing it registers its environments.
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", ".*precision lowered")  # Of a space's bounds only.
            # The checker would warn that a vector is not a scalar reward.
            return gymnasium.make(name, disable_env_checker=True)
    except (gymnasium.error.Error, ImportError) as error:
        raise InputError(f"cannot make the environment {name!r}: {error}") from None


def actions_of(env: Any) -> tuple[Hashable, ...]:
    """Return the actions of an environment, each in a form that its `step` takes."""
    if not all(hasattr(env, part) for part in ("reset", "step", "action_space")):
        raise InputError(
            f"an environment is an id, or has `reset`, `step` and `action_space`; {env!r} is not"
        )
    if hasattr(env, "num_envs") and hasattr(env, "single_action_space"):
        raise InputError("this is a vector of environments; pass a single one")
    space = env.action_space
    if not hasattr(space, "n") or getattr(space, "shape", None):
        raise InputError(
            f"the actions must be Discrete, not {space}; "
            "wrap the environment in an ActionWrapper that numbers the ones to consider"
        )
    first = int(getattr(space, "start", 0))
    return tuple(range(first, first + int(space.n)))


def first_observation(result: Any) -> Any:
    """Return the observation from what `reset` gave."""
    if not (
        isinstance(result, tuple) and len(result) == 2 and isinstance(result[1], Mapping | None)
    ):
        raise InputError(
            f"`reset` must return (observation, info), as in Gymnasium, not {result!r:.200}"
        )
    return result[0]


def first_reward(result: Any) -> tuple[float, ...]:
    """Return the reward from what `step` gave, having checked its form once."""
    with suppress(TypeError, ValueError):
        _, reward, _, _, _ = result
        return reward_of(reward)
    raise InputError(
        "`step` must return (observation, reward, terminated, truncated, info), as in Gymnasium, "
        f"with a number or a vector for the reward, not {result!r:.200}"
    )


def label_of(observation: Any) -> Hashable:
    """Return `as_label(observation)`, sooner for the forms that most environments use."""
    if type(observation) is int:
        return observation
    if type(observation) is np.ndarray and observation.ndim and observation.dtype != object:
        if observation.size > MOST_ENTRIES:
            raise InputError(
                f"an observation holds {observation.size:,} numbers, and a state may have "
                f"{MOST_ENTRIES:,}; observe the state itself rather than a picture of it"
            )
        return tuple(observation.tolist() if observation.ndim == 1 else map(label_of, observation))
    if isinstance(observation, dict):
        return tuple([(key, label_of(observation[key])) for key in sorted(observation)])
    if isinstance(observation, tuple):
        return tuple(map(label_of, observation))
    return as_label(observation)


def progress(unit: str, items: Iterable[Any] | None = None) -> tqdm[Any]:
    """Return a counter that shows on a terminal once the work has taken a second."""
    shown = sys.stderr is not None and sys.stderr.isatty()
    return tqdm(items, "Exploring", unit=f" {unit}", delay=1, leave=False, disable=not shown)


def check_room(states: int) -> None:
    """Stop a search that is about to fill the memory. Call it for each new state."""
    if states and not states % _BATCH:
        what = f"going on beyond {states:,} states"
        require_memory(_BATCH_BYTES, what, "make the environment or its observations smaller")


def reward_of(reward: Any) -> tuple[float, ...]:
    """Return a number or a vector as a tuple."""
    vector = np.asarray(reward, dtype=np.float64)
    return tuple((vector if vector.ndim == 1 else vector.ravel()).tolist())


def reward_table(rewards: Sequence[tuple[float, ...]]) -> Floats:
    """Return `[n, d]` from rewards that must all have the same length."""
    if len(sizes := sorted(set(map(len, rewards)))) > 1:
        raise InputError(f"some rewards hold {sizes[0]} numbers and others {sizes[-1]}")
    return np.array(rewards, dtype=np.float64)


def objective_names(given: str | Iterable[str] | None, count: int) -> tuple[str, ...]:
    """Return the user's names for `count` rewards, or else numbered ones."""
    if given is None:
        return ("reward",) if count == 1 else tuple(f"reward_{index}" for index in range(count))
    if len(names := Objectives.checked(given).names) != count:
        raise InputError(f"`objectives` has {len(names)} names, but a reward holds {count} numbers")
    return names


def discounts_of(settings: Settings, names: tuple[str, ...]) -> Floats:
    """Return `[d]` factors, having checked every setting that does not name a state."""
    if isinstance(costs := settings.get("minimize"), Iterator):  # It will be read again.
        settings["minimize"] = list(costs)
    stateless = settings | {"start": None, "terminal_values": None}
    discounts: Floats = interpret(stateless, names, Labels(range(1)))["discounts"]
    return discounts


def separate_endings(
    states: list[Hashable], live: Flags, targets: Indices, ended: Flags
) -> tuple[list[Hashable], Indices]:
    """Return states and targets in which no step that ends an episode leads to a `live` state.

    Ending belongs to the step, so one observation can both go on and end. Its ending twin is
    called `(observation, "end")`.
    """
    clashing = ended & live[targets]
    twinned, twins = np.unique(targets[clashing], return_inverse=True)
    labels: list[Hashable] = [(states[state], END) for state in twinned.tolist()]
    if taken := set(labels).intersection(states):
        raise InputError(f"the state {taken.pop()!r} has a name that is needed for an ending")
    targets = targets.copy()
    targets[clashing] = len(states) + twins
    return states + labels, targets
