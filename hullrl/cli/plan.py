"""`hullrl plan`."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import hullrl
from hullrl.cli.options import (
    bundle,
    check_export,
    json_option,
    model_options,
    open_model,
    output_option,
    print_json,
    weights_option,
    write_output,
)
from hullrl.errors import InputError, near_miss

if TYPE_CHECKING:
    from hullrl.online.episodes import Episodes
    from hullrl.online.problems import Problem

_TRIALS = 100

search_options = bundle(
    "options",
    {
        "search": {"metavar": "NAME", "help": "uct (the default), brtdp, hull or expectimax."},
        "trials": {"type": int, "help": f"Trials for each decision; {_TRIALS} by default."},
        "budget": {"type": float, "metavar": "SECONDS", "help": "Time for all episodes together."},
        "deliberation": {
            "metavar": "RULE",
            "help": "How decisions share the budget: uniform, first, linear, hyperbolic (the "
            "default with --budget), lin, minimum, cthink+ or cthink.",
        },
        "episodes": {"type": int, "help": "How many to play; 1 by default."},
        "depth": {"type": int, "help": "The most steps to look ahead."},
        "rollout": {"type": int, "help": "The most random steps that value a new state."},
        "points": {"type": int, "help": "The most points in a hull, for hull search."},
        "memory": {"type": float, "metavar": "BYTES", "help": "The most that a search may hold."},
        "seed": {"type": int, "help": "With --trials, the same seed gives the same episodes."},
    },
)


@click.command()
@click.argument("model")
@click.option("--instance", help="An RDDL instance's number or file; 1 by default.")
@weights_option
@search_options
@model_options
@json_option
@output_option
def plan(
    model: str,
    instance: str | None,
    weights: Any,
    options: dict[str, Any],
    settings: dict[str, Any],
    as_json: bool,
    output: Path | None,
) -> None:
    """Play MODEL by searching before each step, and print the mean return.

    MODEL is a file, a built-in problem, or an RDDL domain: a .rddl file, a name in
    rddlrepository (with --instance), or one of academic-advising, cooperative-recon,
    crossing-traffic, elevators, game-of-life, navigation, skill-teaching, sysadmin, tamarisk,
    traffic, triangle-tireworld and wildfire.

    \b
    Examples:
      hullrl plan resource-gathering -w 1,1,1 --trials 2000 --episodes 20
      hullrl plan sysadmin --instance 1 --budget 30 --episodes 3 --deliberation cthink
    """
    from tqdm import tqdm

    check_export(output)
    if "budget" not in options and options.get("search") != "expectimax":
        options.setdefault("trials", _TRIALS)
    simulator = _open_rddl(model, instance, settings)
    if simulator is None:
        planner = hullrl.plan(open_model(model, settings), weights, **options)
    else:
        planner = hullrl.plan(simulator, weights, **options, **settings)
    with tqdm(unit=" steps", leave=False, disable=None) as bar:
        played = planner.play(progress=bar.update)
    write_output(played, output)
    if as_json:
        print_json(_summary(played))
    else:
        click.echo(f"{model}: {planner.describe()}\n\n{_table(planner.method.problem, played)}")


def _summary(played: Episodes) -> dict[str, Any]:
    errors = played.standard_error if len(played.returns) > 1 else [None] * len(played.objectives)
    return {
        "objectives": played.objectives,
        "episodes": len(played.returns),
        "mean": played.mean,
        "standard_error": errors,
        "returns": played.returns,
        "thinking_times": played.thinking_times,
        "trial_counts": played.trial_counts,
    }


def _table(problem: Problem, played: Episodes) -> str:
    from tabulate import tabulate

    errors = _summary(played)["standard_error"]
    aims = ["maximise" if sign > 0 else "minimise" for sign in problem.criteria.signs]
    table = tabulate(
        zip(problem.criteria.titles(), aims, played.mean, errors, strict=True),
        ["return", "aim", "mean", "standard error"],
        floatfmt=("", "", "z.6g", ".2g"),
        missingval="-",
        disable_numparse=[0],
    )
    discounts = [f"{factor:.10g}" for factor in problem.discounts]
    discount = ", ".join(discounts) if len(set(discounts)) > 1 else discounts[0]
    horizon = "" if problem.horizon is None else f", horizon {problem.horizon:,}"
    seconds, trials = sum(map(sum, played.thinking_times)), sum(map(sum, played.trial_counts))
    return (
        f"{table}\n\nDiscount {discount}{horizon}. "
        f"Decisions: {played.lengths.sum():,}, taking {trials:,} trials and {seconds:.3g} s."
    )


def _open_rddl(model: str, instance: str | None, settings: dict[str, Any]) -> Any:
    """Return the RDDL problem that the arguments name, or None if they name another kind."""
    from hullrl.io.rddl import RDDL

    if not _names_rddl(model, instance):
        if instance is not None:
            raise InputError("--instance is for RDDL domains")
        return None
    if others := settings.keys() - {"horizon", "discount", "discount_rate"}:
        raise InputError(f"--{min(others).replace('_', '-')} does not apply to an RDDL domain")
    return RDDL(model, instance or 1)


def _names_rddl(model: str, instance: str | None) -> bool:
    from hullrl.io.rddl import COMPETITION

    if suffix := Path(model).suffix:
        return suffix.lower() == ".rddl"
    if model in hullrl.domains.BUILT_IN:
        return False
    # A misspelt domain goes to the RDDL reader too, which suggests the right name.
    return instance is not None or "_ippc" in model or bool(near_miss(model, COMPETITION))
