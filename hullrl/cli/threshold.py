"""`hullrl threshold`."""

from typing import Any

import click

import hullrl
from hullrl.cli.options import (
    Numbers,
    bundle,
    json_option,
    model_options,
    open_solution,
    print_json,
    solver_options,
    weights_option,
)
from hullrl.errors import InputError

goal_options = bundle(
    "goal",
    {
        name: {"type": float, "metavar": "T", "help": f"Succeed with a total {words} T."}
        for name, words in (
            ("above", "above"),
            ("at_least", "of at least"),
            ("below", "below"),
            ("at_most", "of at most"),
        )
    },
)


@click.command()
@click.argument("model")
@goal_options
@click.option("--objective", metavar="NAME", help="The objective to total, in its own sign.")
@weights_option
@click.option(
    "--deltas",
    type=Numbers(),
    help="The risk policies to switch among, as 0.95,1.2; by default a spread that suits MODEL.",
)
@click.option("--schedule", help="Have the optimum decide less often, as uniform-2 or lazy-80.")
@model_options
@solver_options
@json_option
def threshold(
    model: str,
    goal: dict[str, Any],
    objective: str | None,
    weights: Any,
    deltas: Any,
    schedule: str | None,
    settings: dict[str, Any],
    solver: dict[str, Any],
    as_json: bool,
) -> None:
    """Print the chance of beating a mark: risk-neutral, by switching, and at best.

    MODEL is a file or a built-in problem. Give one of --above, --at-least, --below and --at-most.
    With several objectives, say what is totalled by --objective or --weights.

    \b
    Examples:
      hullrl threshold pizza --above -100
      hullrl threshold resource-gathering --objective gold --at-least 0.35
    """
    from hullrl.policies.score import Goal, Score

    if len(goal) != 1:
        raise InputError("give exactly one of --above, --at-least, --below and --at-most")
    if isinstance(deltas, dict):
        raise InputError("--deltas takes numbers without names, as 0.95,1.2")
    aim = Goal.named(*next(iter(goal.items())))
    solution = open_solution(model, settings, {"states": "start", **solver})
    mdp = solution.mdp
    if objective is None and weights is None and mdp.n_objectives > 1:
        names = ", ".join(mdp.objectives)
        raise InputError(f"say what is totalled: --objective (one of {names}) or --weights")
    score = {"objective": objective, "weights": weights}
    scored = Score.checked(mdp, **score)
    scored.validate_goal(aim, as_option=True)
    best = hullrl.solve_threshold(mdp, **goal, **score, schedule=schedule)
    switching = solution.with_risk(deltas, **score).switching(**goal, **score)
    bounds = {
        "neutral": hullrl.distribution(mdp, switching.policies[0], **score).bounds(**goal),
        "switching": switching.bounds(),
        "optimum": (best.lower, best.upper),
    }
    chances = {name: sum(pair) / 2 for name, pair in bounds.items()}
    count = len(switching.policies)
    if as_json:
        asked = {
            "score": scored.name,
            "goal": aim.name,
            "threshold": aim.mark,
            "schedule": schedule,
        }
        print_json({**asked, **chances, "bounds": bounds, "policies": count})
        return
    titles = (
        "risk-neutral",
        f"switching among {count} {'policy' if count == 1 else 'policies'}",
        "optimum" if schedule is None else f"optimum under {schedule}",
    )
    click.echo(f"The chance of {scored.name} {aim} ({mdp.describe()})\n")
    click.echo(_table(titles, list(bounds.values())))


def _table(titles: tuple[str, ...], bounds: list[tuple[float, float]]) -> str:
    from tabulate import tabulate

    exact = all(upper - lower < 1e-9 for lower, upper in bounds)
    rows = [
        [title, sum(pair) / 2, *(() if exact else pair)]
        for title, pair in zip(titles, bounds, strict=True)
    ]
    headers = ["policy", "chance", *(() if exact else ("at least", "at most"))]
    return tabulate(rows, headers, floatfmt=".6g")
