"""What every policy can do."""

from abc import ABC, abstractmethod
from collections.abc import Hashable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from hullrl._arrays import Floats, as_floats
from hullrl.errors import InputError
from hullrl.model.mdp import MDP
from hullrl.policies.chain import Chain, explore

Seed = int | np.random.Generator | None


def as_generator(seed: Seed) -> np.random.Generator:
    """Return the generator for a user's `seed`."""
    try:
        return np.random.default_rng(seed)
    except TypeError, ValueError:
        raise InputError(f"seed must be a whole number, 0 or more, not {seed!r}") from None


class Policy(ABC):
    """A way of acting. `start` begins an episode; `action` answers without one.

    Examples
    --------
    >>> import hullrl
    >>> policy = hullrl.solve(hullrl.domains.racing_car()).policy([1])
    >>> run = policy.start()
    >>> run.act("cool")
    'fast'
    >>> run.observe([2])
    >>> run.step, run.total
    (1, array([2.]))
    """

    #: Whether `action` depends on the step.
    timed: bool = False

    @abstractmethod
    def action(self, state: Any, *, step: int | None = None, total: Any = None) -> Hashable:
        """Return the action in `state`.

        Parameters
        ----------
        step : int
            The number of steps taken so far. Required if the action depends on it.
        total : [d]
            The discounted rewards collected so far. Required if the action depends on them.
        """

    def start(self, seed: Seed = None) -> Run:
        """Begin an episode. The run keeps the step, the total and anything else to remember."""
        return Run(self)

    def chain(self, mdp: MDP, state: Any = None, step: int = 0) -> Chain | None:
        """Return the Markov chain of acting in `mdp` from `state` at `step`.

        None means that the policy can only be run, as one that searches while it acts. This
        version asks `action` about states and steps; a policy with more memory overrides it.
        """
        last = mdp.horizon if self.timed else 0
        return None if last is None else self._chain_by_asking(mdp, state, step, last)

    def _chain_by_asking(self, mdp: MDP, state: Any, step: int, last: int) -> Chain:
        """Return the chain of a policy that acts at every step after `last` as it does then."""

        def choose(node: int, now: int) -> int:
            return mdp.choice(node, self.action(mdp.state_of(node), step=now))

        return explore(
            mdp,
            mdp.origin(state, step),
            step,
            choose,
            lambda now, _: now + (now < last),
            steps=None if mdp.horizon is None else mdp.horizon - step,
        )


class Run:
    """One episode of a policy: call `act` in each state, and `observe` with each reward.

    Attributes
    ----------
    step : int
        The number of actions taken.
    total : [d], or 0 before the first reward
        The rewards observed, in the user's sign, discounted as the policy's model discounts them.
    """

    def __init__(self, policy: Policy, discounts: Floats | float = 1.0) -> None:
        self.policy = policy
        self.step = 0
        self.total: Floats = np.zeros(np.shape(discounts))
        self._discounts = discounts

    def act(self, state: Any) -> Hashable:
        """Return the action in `state`, and count the step."""
        action = self.decide(state)
        self.step += 1
        return action

    def decide(self, state: Any) -> Hashable:
        """Return the action for `act`. A run with memory of its own overrides this."""
        return self.policy.action(state, step=self.step, total=self.total)

    def observe(self, reward: ArrayLike) -> None:
        """Add the reward of the latest action to the total."""
        if self.step == 0:
            raise InputError("a reward follows an action: call `act` before `observe`")
        vector = np.atleast_1d(as_floats(reward, "a reward"))
        if self.total.ndim and vector.shape != self.total.shape:
            raise InputError(f"a reward holds {len(self.total)} numbers, not {reward!r}")
        self.total = self.total + vector * self._discounts ** (self.step - 1)
