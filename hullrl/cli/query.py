"""`hullrl query`."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import hullrl
from hullrl.cli.choosing import check_question, choose
from hullrl.cli.constraints import constraint_options
from hullrl.cli.options import (
    check_export,
    check_output,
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

if TYPE_CHECKING:
    from hullrl.policies.protocol import Policy
    from hullrl.solution import Solution

_MOST_STARTS = 20


@click.command()
@click.argument("model")
@weights_option
@constraint_options
@click.option("--state", help="Where to ask, typed as it prints; by default the start.")
@click.option("--step", type=click.IntRange(0), help="The number of steps already taken.")
@model_options
@solver_options
@output_option
@json_option
def query(
    model: str,
    weights: Any,
    constraints: dict[str, Any],
    state: str | None,
    step: int | None,
    settings: dict[str, Any],
    solver: dict[str, Any],
    output: Path | None,
    as_json: bool,
) -> None:
    """Print the best action and its value for some weights, bounds or a utility.

    MODEL is a .hull file, or a model to solve first. Without any of those, print the
    state's front. Bounds hold in expectation. -o writes the policy, or that front, to .csv,
    .tsv, .xlsx or .json.

    \b
    Examples:
      hullrl query resources.hull --weights enemy=5,gold=1,gem=1
      hullrl query resource-gathering -w 1,1,1 --state 2,2,0,0 -o policy.csv
      hullrl query resource-gathering --maximize gold --at-least enemy=-0.05
      hullrl query food --utility max-min
    """
    check_export(output)
    check_output(output, "policy", "front")
    elsewhere = state is not None or bool(step)
    check_question(weights, constraints, elsewhere)
    everywhere = elsewhere or (output and weights is not None)
    solution = open_solution(
        model, settings, {"states": "all" if everywhere else "start", **solver}
    )
    place = None if state is None else find_state(solution.mdp, state)
    choice = choose(solution, weights, constraints, elsewhere)
    result: Any
    if choice is None:
        front = solution.front(place, step=step or 0)
        points = {"points": front.points, "weights": front.weights, "error": solution.error}
        result, summary, text = front, {"objectives": front.objectives, **points}, str(front)
    elif choice.summary is not None:
        result, summary, text = choice.policy, choice.summary, choice.text
    else:
        summary = _answer(solution, choice.policy, choice.weight, place, step)
        result, text = choice.policy, _answer_text(solution, choice.text, summary)
    write_output(result, output)
    if as_json:
        print_json(summary)
    else:
        click.echo(text)


def _answer(
    solution: Solution, policy: Policy, weight: Any, state: Any, step: int | None
) -> dict[str, Any]:
    """Return what to do in `state` at `step`, and what that is worth."""
    mdp, now = solution.mdp, step or 0
    value = solution.value(weight, state, step=now)
    places = [mdp.states[start] for start in mdp.start_states] if state is None else [state]
    acting = [place for place in places if mdp.actions(place, step=now) and now != mdp.horizon]
    # The start implies step 0, but a state may be met at any step.
    actions = {place: policy.action(place, step=now if state is None else step) for place in acting}
    return {
        "objectives": mdp.objectives,
        "weights": weight,
        "state": places[0] if len(places) == 1 else None,
        "step": now,
        "action": actions.get(places[0]) if len(places) == 1 else None,
        "actions": [{"state": place, "action": actions.get(place)} for place in places],
        "value": value,
        "point": hullrl.evaluate(mdp, policy, state, step=now),
        "error": solution.error,
        "converged": solution.converged,
    }


def _answer_text(solution: Solution, heading: str, answer: dict[str, Any]) -> str:
    from hullrl.selectors.printing import in_words

    when = f" at step {answer['step']}" if answer["step"] else ""
    moves = [
        f"In state {move['state']!r}{when}: "
        + ("the episode is over" if move["action"] is None else f"take action {move['action']!r}")
        for move in answer["actions"][:_MOST_STARTS]
    ]
    if (hidden := len(answer["actions"]) - _MOST_STARTS) > 0:
        moves.append(f"... and {hidden:,} more start states; -o writes them all")
    # Rounded up, since a printed bound must hold too.
    bound = 1.05 * float(answer["weights"] @ solution.error)
    trust = "exact to rounding" if solution.table.exact else f"within {bound:.2g} of the optimum"
    trust += "" if solution.converged else "; NOT CONVERGED"
    return "\n".join(
        [
            heading,
            "",
            *moves,
            f"Value: {answer['value']:z.6g} ({trust})",
            f"Expected: {in_words(solution.mdp.criteria.titles(), answer['point'])}",
        ]
    )
