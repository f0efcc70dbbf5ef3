"""The policy that a command's options ask for."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from hullrl.cli.constraints import compromise
from hullrl.errors import InputError

if TYPE_CHECKING:
    from hullrl._arrays import Floats
    from hullrl.policies.protocol import Policy
    from hullrl.solution import Solution


@dataclass(frozen=True, eq=False)
class Choice:
    """A policy, described in `text`, with the weight that chose it or else a `summary` for JSON."""

    policy: Policy
    text: str
    weight: Floats | None = None
    summary: dict[str, Any] | None = None


def check_question(weights: Any, constraints: dict[str, Any], elsewhere: bool) -> None:
    """Refuse, before any long work, options that do not go together."""
    if constraints and weights is not None:
        raise InputError("choose the policy by --weights, or by bounds or a utility, but not both")
    if constraints and elsewhere:
        raise InputError("bounds and utilities hold from the start; to move that, use --start")
    if constraints.keys() & {"utility", "target"} and len(constraints) > 1:
        raise InputError("choose the policy by one of --utility, --target and bounds")


def choose(
    solution: Solution, weights: Any, constraints: dict[str, Any], elsewhere: bool
) -> Choice | None:
    """Return the policy that the options select, or None if nothing does.

    The bounds of a PRISM query apply unless there are weights, or the question is about
    `elsewhere` than the start.
    """
    from hullrl.selectors.printing import in_words

    mdp = solution.mdp
    if constraints or (weights is None and not elsewhere and "constraints" in mdp.notes):
        policy = compromise(solution, constraints)
        return Choice(policy, str(policy), summary=policy.summary())
    if weights is None and mdp.n_objectives > 1:
        return None
    weight = mdp.criteria.weight(1 if weights is None else weights)
    text = f"Best policy for the weights {in_words(mdp.objectives, weight)}\n{mdp.describe()}"
    return Choice(solution.policy(weight), text, weight)
