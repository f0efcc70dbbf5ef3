"""Options that several commands share, so that each has one name and one meaning."""

# ruff: noqa: PTH113 (Path.is_file raises on text that is too long to be a name.)

import functools
import re
from collections.abc import Callable
from os.path import isfile
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import hullrl
from hullrl._files import writable_file
from hullrl._overwrite import OutputKind, check_overwrite
from hullrl.errors import InputError, import_extra, near_miss
from hullrl.io.files import PRISM_SUFFIXES, TABLE_SUFFIXES

if TYPE_CHECKING:
    from hullrl.model.mdp import MDP
    from hullrl.solution import Solution

Command = Callable[..., None]

_MOST_WORKERS = 256
_FORCE_KEY = "hullrl.force"
_COMMA = r",(?![^(\[]*[)\]])"  # One inside brackets belongs to a name.
_TABLE, _LOG, _PRISM, _ENVIRONMENT = "tables", "logs", "PRISM and Storm files", "environment ids"
_KINDS = {
    **dict.fromkeys(TABLE_SUFFIXES, _TABLE),
    **dict.fromkeys(PRISM_SUFFIXES, _PRISM),
}
# The options that only some kinds of model take.
_ONLY_FOR = {
    **dict.fromkeys(("query", "constants"), (_PRISM,)),
    **dict.fromkeys(("exact_labels", "encoding", "decimal", "sheet", "log"), (_TABLE, _LOG)),
    **dict.fromkeys(("learn", "learn_seed"), (_ENVIRONMENT,)),
    "objectives": (_TABLE, _LOG, _ENVIRONMENT),
    "max_states": (_PRISM, _ENVIRONMENT),
}


class Numbers(click.ParamType[Any]):
    """One number, a list (`1,2,0.5`) or numbers by name (`gold=1,gem=2`)."""

    name = "numbers"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        if not isinstance(value, str):
            return value
        parts = [part.rpartition("=") for part in re.split(_COMMA, value)]
        try:
            numbers = [float(number) for _, _, number in parts]
        except ValueError:
            self.fail(f"{value!r} is not like 0.5, or 1,2,0.5, or gold=1,gem=2", param, ctx)
        names = [name.strip() for name, _, _ in parts if name.strip()]
        if not names:
            return numbers[0] if len(numbers) == 1 else numbers
        if len(set(names)) != len(numbers):
            self.fail(f"{value!r} must name every number once, or none", param, ctx)
        return dict(zip(names, numbers, strict=True))


def _names(ctx: click.Context, param: click.Parameter, given: tuple[str, ...]) -> tuple[str, ...]:
    """Return names given one to an option, or as `a,b`. In `cost, net` the comma is the name's."""
    return tuple(name for text in given for name in re.split(_COMMA + "(?! )", text))


def _dask_executor(context: click.Context, _: click.Parameter, where: str | None) -> Any:
    if where is None:
        return None
    distributed = import_extra("distributed", "dask")
    if where.isdecimal():
        if not 1 <= int(where) <= _MOST_WORKERS:
            raise click.BadParameter(f"the number of local workers is from 1 to {_MOST_WORKERS}")
        cluster = distributed.LocalCluster(
            n_workers=int(where), threads_per_worker=1, memory_limit=0, dashboard_address=None
        )
        where = context.with_resource(cluster).scheduler_address
    try:
        return context.with_resource(distributed.Client(where, timeout=10)).get_executor()
    except (OSError, ValueError) as error:
        raise click.BadParameter(f"no Dask scheduler answers at {where!r}: {error}") from None


def bundle(name: str, options: dict[str, dict[str, Any]]) -> Callable[[Command], Command]:
    """Return a decorator that adds `options`, and passes those given as one dict called `name`."""

    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def bundled(**arguments: Any) -> None:
            given = {option: arguments.pop(option) for option in options}
            chosen = {option: value for option, value in given.items() if value not in (None, ())}
            command(**arguments, **{name: chosen})

        for option, details in reversed(options.items()):
            click.option(f"--{option.replace('_', '-')}", option, **details)(bundled)
        return bundled

    return decorate


_NAMES = {"multiple": True, "metavar": "NAMES", "callback": _names}
_FLAG = {"is_flag": True, "default": None}

model_options = bundle(
    "settings",
    {
        "discount": {"type": Numbers(), "help": "The factor per step, or one for each objective."},
        "discount_rate": {"type": Numbers(), "help": "The discount as a rate, such as 0.03."},
        "horizon": {"type": int, "help": "Stop episodes after this many steps."},
        "start": {"metavar": "STATE", "help": "The state in which episodes begin."},
        "minimize": {**_NAMES, "help": "The objectives that are costs."},
        "renormalize": {**_FLAG, "help": "Rescale rounded probabilities."},
        "query": {"help": "PRISM: the multi(...) query that names the objectives."},
        "constants": {"metavar": "B=10,N=2", "help": "PRISM: values for open constants."},
        "max_states": {"type": int, "help": "PRISM, environments: the most states to explore."},
        "learn": {
            "type": int,
            "metavar": "STEPS",
            "help": "Environments: estimate the model by exploring for this many steps.",
        },
        "learn_seed": {"type": click.IntRange(0), "help": "Seeds --learn; 0 by default."},
        "objectives": {
            **_NAMES,
            "help": "A table's reward columns, or names for an environment's rewards.",
        },
        "log": {**_FLAG, "help": "Tables: the rows are logged steps; estimate the model."},
        "exact_labels": {**_FLAG, "help": "Tables: labels that differ by case are distinct."},
        "decimal": {"type": click.Choice([".", ","]), "help": "Tables: the decimal mark."},
        "encoding": {"metavar": "NAME", "help": "Tables: the encoding, if it is not UTF-8."},
        "sheet": {"metavar": "NAME", "help": "Tables: the worksheet."},
    },
)

solver_options = bundle(
    "solver",
    {
        "atol": {
            "type": Numbers(),
            "help": "The largest error allowed, in each objective's units.",
        },
        "rtol": {"type": float, "help": "The largest error allowed, as a share of each's size."},
        "states": {"type": click.Choice(["all", "start"]), "help": "Where hulls are needed."},
        "method": {
            "type": click.Choice(["auto", "bellman", "linear-support"]),
            "help": "The solver.",
        },
        "time_limit": {
            "type": float,
            "metavar": "SECONDS",
            "help": "Stop early, with a true bound.",
        },
        "executor": {
            "metavar": "ADDRESS|N",
            "callback": _dask_executor,
            "help": "Solve on Dask: a scheduler's address, or a number of local workers.",
        },
    },
)

json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON, for programs.")

weights_option = click.option(
    "-w",
    "--weights",
    type=Numbers(),
    help="Each objective's importance, as 5,1,1 or gold=1,gem=2.",
)


def output_option(command: Command) -> Command:
    """Add `-o/--output`, passed as `output`, and `--force`, which `is_overwrite_forced` reads."""

    @functools.wraps(command)
    def checked(force: bool, **arguments: Any) -> None:
        click.get_current_context().meta[_FORCE_KEY] = force
        if (output := arguments["output"]) is not None and writable_file(output).exists():
            for name, value in arguments.items():
                is_file = name != "output" and isinstance(value, str | Path) and isfile(value)
                if is_file and output.expanduser().samefile(value):
                    raise InputError(f"writing {str(output)!r} would destroy the command's input")
        command(**arguments)

    kind = click.Path(path_type=Path, readable=False)
    option = click.option("-o", "--output", type=kind, metavar="FILE", help="Write to this file.")
    force_option = click.option(
        "--force", is_flag=True, help="Let -o replace a file that holds something else."
    )
    return option(force_option(checked))


def is_overwrite_forced() -> bool:
    """Return whether the running command was given `--force`."""
    return bool(click.get_current_context().meta[_FORCE_KEY])


def check_output(output: Path | None, *kinds: OutputKind) -> None:
    """Refuse, before any long work, an `output` that holds anything but one of these `kinds`."""
    if output is not None:
        check_overwrite(output, *kinds, overwrite=is_overwrite_forced())


def check_export(output: Path | None, *others: str) -> None:
    """Refuse, before any long work, a name that ends in no export's suffix nor one of `others`."""
    if output is not None:
        from hullrl.io.export import check_suffix

        check_suffix(output, *others)


def write_output(result: Any, output: Path | None) -> None:
    """Write `result` as `hullrl.write` does, if `-o` was given."""
    if output is not None:
        hullrl.write(result, output, overwrite=is_overwrite_forced())
        click.echo(f"Wrote {output}", err=True)


def print_json(document: Any) -> None:
    """Print JSON that may hold arrays and labels."""
    from hullrl.io.export import to_json

    click.echo(to_json(document))


def open_model(model: str, settings: dict[str, Any]) -> MDP:
    """Return the model that an argument names: a file, a built-in problem or an environment."""
    settings, kind = dict(settings), _kind_of(model, settings)
    for name in settings.keys() & _ONLY_FOR.keys():
        if kind not in _ONLY_FOR[name]:
            raise InputError(f"--{name.replace('_', '-')} is for {' and '.join(_ONLY_FOR[name])}")
    # These readers need the start, as to check that no step is missing on the way from it.
    start = None if kind in (_TABLE, _LOG, _PRISM) else settings.pop("start", None)
    if kind != _LOG and isfile(model):
        mdp = hullrl.read(model, **settings)
    else:
        settings.pop("renormalize", None)  # Only a file's probabilities can have been rounded.
        mdp = _built(model, kind, settings)
    return mdp if start is None else hullrl.revise(mdp, start=find_state(mdp, start))


def _kind_of(model: str, settings: dict[str, Any]) -> str | None:
    if not isfile(model) and re.search(r"-v[0-9]+$", model):
        return _ENVIRONMENT
    kind = _KINDS.get(Path(model).suffix.lower())
    return _LOG if kind == _TABLE and "log" in settings else kind


def _built(model: str, kind: str | None, settings: dict[str, Any]) -> MDP:
    """Return a model that no file lists."""
    if settings.pop("log", False):
        return _reported(hullrl.from_episodes(model, **settings))
    if "learn" in settings:
        steps, seed = settings.pop("learn"), settings.pop("learn_seed", 0)
        return _reported(hullrl.learn(model, steps=steps, seed=seed, **settings))
    if "learn_seed" in settings:
        raise InputError("--learn-seed needs --learn STEPS")
    if kind == _ENVIRONMENT:
        return hullrl.from_gym(model, **settings)
    if Path(model).suffix:
        raise InputError(f"there is no file {model!r}")
    if model in (built_in := hullrl.domains.BUILT_IN):
        return hullrl.revise(built_in[model](), **settings)
    hint = near_miss(model, built_in) or f"; the built-in ones are {', '.join(built_in)}"
    raise InputError(
        f"{model!r} is not a file, an environment id such as 'FrozenLake-v1', "
        f"or a built-in problem{hint}"
    )


def _reported(mdp: MDP) -> MDP:
    """Return an estimated model, having said how much experience it rests on."""
    seen = mdp.notes["coverage"]
    click.echo(
        f"Estimated from {seen['steps']:,} steps, which tried {seen['pairs'] - seen['untried']:,} "
        f"of {seen['pairs']:,} state-action pairs. Error bounds leave out sampling error.",
        err=True,
    )
    return mdp


def open_solution(model: str, settings: dict[str, Any], solver: dict[str, Any]) -> Solution:
    """Return the solution saved in a `.hull` file, or else solve the model that `model` names.

    Options that would change a saved solution have its model solved afresh. `states` is not one
    of them, so that a command can always pass what it needs.
    """
    if is_saved(model):
        if not settings and solver.keys() <= {"states"}:
            return hullrl.load(model)
        click.echo(f"Solving the model in {model} afresh, with the options given.", err=True)
    return hullrl.solve(open_model(model, settings), **solver)


def is_saved(path: str | Path) -> bool:
    """Return whether `path` is named as a saved solution."""
    return Path(path).suffix.lower() == ".hull"


def find_state(mdp: MDP, text: str) -> Any:
    """Return the state that prints as `text`, whatever its spaces, quotes and brackets."""
    from hullrl.io.spelling import find_label

    return find_label(mdp.labels, text)
