"""`hullrl simulate`."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import hullrl
from hullrl.cli.choosing import check_question, choose
from hullrl.cli.constraints import constraint_options
from hullrl.cli.options import (
    check_export,
    find_state,
    json_option,
    model_options,
    open_solution,
    output_option,
    print_json,
    solver_options,
    weights_option,
    write_output,
)
from hullrl.errors import InputError

if TYPE_CHECKING:
    from hullrl.model.mdp import MDP

_COLUMNS = ("mean", "standard_error", "expected", "lowest", "highest")


@click.command()
@click.argument("model")
@weights_option
@constraint_options
@click.option(
    "--episodes", type=click.IntRange(1), default=1000, show_default=True, help="How many to play."
)
@click.option(
    "--seed", type=click.IntRange(0), default=0, show_default=True, help="Fixes the episodes."
)
@click.option("--state", help="Where to begin, typed as it prints; by default the start.")
@model_options
@solver_options
@output_option
@json_option
def simulate(
    model: str,
    weights: Any,
    constraints: dict[str, Any],
    episodes: int,
    seed: int,
    state: str | None,
    settings: dict[str, Any],
    solver: dict[str, Any],
    output: Path | None,
    as_json: bool,
) -> None:
    """Play the best policy for some weights, bounds or a utility, and print its returns.

    MODEL is a .hull file, or a model to solve first. -o writes each episode's returns to .csv,
    .tsv, .xlsx or .json.

    \b
    Examples:
      hullrl simulate resources.hull --weights 1,1,1 --episodes 10000 --seed 1
      hullrl simulate resource-gathering --maximize gold --at-least enemy=-0.05
    """
    check_export(output)
    check_question(weights, constraints, state is not None)
    solution = open_solution(
        model, settings, {"states": "start" if state is None else "all", **solver}
    )
    mdp = solution.mdp
    place = None if state is None else find_state(mdp, state)
    if (choice := choose(solution, weights, constraints, state is not None)) is None:
        example = ",".join(f"{name}=1" for name in mdp.objectives)
        raise InputError(f"say which policy to play, as in --weights {example!r}")
    solution.front(place)  # Refuses a state at which the policy was not solved to be the best.
    played = hullrl.simulate(mdp, choice.policy, episodes=episodes, seed=seed, state=place)
    summary = {
        "objectives": mdp.objectives,
        "episodes": episodes,
        "seed": seed,
        "mean": played.mean,
        "standard_error": played.standard_error if episodes > 1 else [None] * mdp.n_objectives,
        "expected": hullrl.evaluate(mdp, choice.policy, place),
        "lowest": played.returns.min(axis=0),
        "highest": played.returns.max(axis=0),
        "mean_steps": played.lengths.mean(),
    }
    if choice.summary is not None:
        summary["policy"] = choice.summary
    write_output(played, output)
    if as_json:
        print_json(summary)
    else:
        click.echo(f"{choice.text}\n\n{_table(mdp, summary)}")


def _table(mdp: MDP, summary: dict[str, Any]) -> str:
    from tabulate import tabulate

    rows = zip(mdp.criteria.titles(), *(summary[name] for name in _COLUMNS), strict=True)
    headers = ["return", *(name.replace("_", " ") for name in _COLUMNS)]
    formats = ("", "z.6g", ".2g", "z.6g", "z.6g", "z.6g")
    table = tabulate(rows, headers, floatfmt=formats, missingval="-", disable_numparse=[0])
    return (
        f"{table}\n\nEpisodes: {summary['episodes']:,}, of {summary['mean_steps']:,.1f} steps "
        f"on average, with seed {summary['seed']}."
    )
