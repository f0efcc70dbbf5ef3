"""Options that choose a policy by bounds or by a utility, for `query` and `simulate`."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

import click

from hullrl.cli.options import Numbers, bundle, print_json
from hullrl.errors import Infeasible, InputError

if TYPE_CHECKING:
    from hullrl.selectors.compromise import Compromise
    from hullrl.solution import Solution

_BOUNDS = {"type": Numbers(), "multiple": True, "metavar": "NAME=NUMBER"}

constraint_options = bundle(
    "constraints",
    {
        "maximize": {"metavar": "NAME", "help": "The objective to make highest, within bounds."},
        "lowest": {"metavar": "NAME", "help": "The objective to make lowest, within bounds."},
        "at_least": {**_BOUNDS, "help": "Lower bounds on expected values."},
        "at_most": {**_BOUNDS, "help": "Upper bounds on expected values."},
        "utility": {
            "type": click.Choice(["max-min", "nash"]),
            "help": "Be fair: raise the worst objective, or the product of all.",
        },
        "target": {"type": Numbers(), "help": "Come nearest to these expected values."},
    },
)


def compromise(solution: Solution, constraints: dict[str, Any]) -> Compromise:
    """Return the policy that the options ask for."""
    try:
        if constraints.keys() & {"utility", "target"}:
            return _by_utility(solution, constraints)
        return solution.constrained(
            maximize=constraints.get("maximize"),
            minimize=constraints.get("lowest"),
            at_least=_bounds(constraints, "at_least"),
            at_most=_bounds(constraints, "at_most"),
        )
    except Infeasible as error:
        if click.get_current_context().params["as_json"]:
            print_json({"feasible": False, "shortfall": error.shortfall})
        raise InputError(str(error)) from None


def _bounds(constraints: dict[str, Any], option: str) -> dict[str, float] | None:
    flag, bounds = f"--{option.replace('_', '-')}", dict[str, float]()
    for given in constraints.get(option, ()):
        if not isinstance(given, dict):
            raise InputError(f"{flag} names its objective, as in {flag} gold=0.5")
        if twice := bounds.keys() & given.keys():
            raise InputError(f"{flag} bounds {min(twice)!r} twice")
        bounds |= given
    return bounds or None


def _by_utility(solution: Solution, constraints: dict[str, Any]) -> Compromise:
    cvxpy: Any = import_module("cvxpy")
    criteria = solution.mdp.criteria
    if "target" in constraints:
        given = constraints["target"]
        target = criteria.vector(given, "the target")
        named = [
            criteria.index(name) for name in (given if isinstance(given, dict) else criteria.names)
        ]
        return solution.maximize(lambda value: -cvxpy.norm(value[named] - target[named]))
    if constraints["utility"] == "max-min":
        return solution.maximize(lambda value: cvxpy.min(cvxpy.multiply(criteria.signs, value)))
    return solution.maximize(lambda value: cvxpy.geo_mean(cvxpy.multiply(criteria.signs, value)))
