"""Fronts, policies and simulated returns as CSV, TSV, xlsx or JSON."""

import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from hullrl._files import atomic_write
from hullrl._memory import require_memory
from hullrl._overwrite import OutputKind, check_overwrite
from hullrl.archive.labels import as_plain
from hullrl.errors import InputError
from hullrl.io.tables.cells import Cell, as_text, write_rows
from hullrl.policies.mixture import Mixture
from hullrl.policies.simulation import Simulation
from hullrl.policies.tabular import TabularPolicy
from hullrl.selectors.front import Front
from hullrl.solution import Solution

SUFFIXES = (".csv", ".tsv", ".xlsx", ".json")


@dataclass(frozen=True)
class _Export:
    """A table for spreadsheets, and the document for JSON. Only one of them is ever consumed."""

    kind: OutputKind
    header: list[str]
    rows: Iterable[Sequence[Any]]
    count: int
    document: dict[str, Any]


def check_suffix(path: Path, *others: str) -> None:
    """Refuse a file name that says none of the formats, nor one of `others`."""
    if path.suffix.lower() not in (*SUFFIXES, *others):
        raise InputError(
            f"cannot write {str(path)!r}: the name must end in {', '.join((*others, *SUFFIXES))}"
        )


def write(thing: Any, path: Path, *, overwrite: bool) -> None:
    """Write a solution, front, policy or simulation in the format that `path` names."""
    if isinstance(thing, Solution) and path.suffix.lower() == ".hull":
        thing.save(path, overwrite=overwrite)
        return
    export = _export(thing)
    check_suffix(path)
    check_overwrite(path, export.kind, overwrite=overwrite)
    if path.suffix.lower() == ".json":
        with atomic_write(path) as file:
            file.write(f"{to_json(export.document)}\n".encode())
        return
    guard = str if path.suffix.lower() == ".xlsx" else as_text  # A workbook's cells have types.

    def cell(value: Any) -> Cell:
        number = value.item() if isinstance(value, np.number) else value
        return number if type(number) in (int, float) else guard(str(value))

    rows = ([cell(value) for value in row] for row in chain([export.header], export.rows))
    write_rows(path, rows, export.count)


def to_json(document: Any) -> str:
    """Return JSON in which a tuple is a list, and a label of any other class its text."""

    def plain(value: Any) -> Any:
        try:
            return list(value) if isinstance(value, Iterator) else as_plain(value)
        except TypeError:
            return str(value)

    return json.dumps(document, default=plain)


def _export(thing: Any) -> _Export:
    if isinstance(thing, Solution):
        export = _front(thing.front())
        export.document.update(thing.summary())
        return export
    if isinstance(thing, Front):
        return _front(thing)
    if isinstance(thing, Simulation):
        document = {"objectives": thing.objectives, "returns": thing.returns}
        header = list(thing.objectives)
        return _Export("simulation", header, thing.returns, len(thing.returns), document)
    if isinstance(thing, TabularPolicy | Mixture):
        return _policy(thing)
    raise InputError(
        f"cannot write a {type(thing).__name__}: only a model, a solution, a front, a simulation, "
        "or a policy that is a table of actions or a mixture of such"
    )


def _front(front: Front) -> _Export:
    mdp, points, weights = front.mdp, front.points.tolist(), front.weights.tolist()
    header = ["policy", *mdp.criteria.titles(), *(f"weight of {name}" for name in mdp.objectives)]
    rows = (
        [number, *point, *weight]
        for number, (point, weight) in enumerate(zip(points, weights, strict=True))
    )
    document = {"objectives": mdp.objectives, "minimize": mdp.minimize, "discount": mdp.discount}
    answers = {"points": points, "weights": weights, "error": front.error}
    return _Export("front", header, rows, len(points), document | answers)


def _policy(policy: TabularPolicy | Mixture) -> _Export:
    parts = list(_parts(policy, 1.0))
    count = sum(int((part.choices >= 0).sum()) for part, _ in parts)
    require_memory(400 * count, f"a table of {count:,} actions", "save the solution instead")
    mixed = isinstance(policy, Mixture)
    header = [*["policy", "probability"] * mixed, *["step"] * policy.timed, "state", "action"]

    def rows() -> Iterator[list[Any]]:
        for number, (part, share) in enumerate(parts):
            steps = max(len(other.choices) for other, _ in parts)
            for step in range(steps if part.mdp.horizon is None else min(steps, part.mdp.horizon)):
                lead = [*[number, share] * mixed, *[step] * policy.timed]
                yield from ([*lead, *pair] for pair in part.as_dict(step=step).items())

    records = (dict(zip(header, row, strict=True)) for row in rows())
    return _Export("policy", header, rows(), count, {"actions": records})


def _parts(policy: Any, share: float) -> Iterator[tuple[TabularPolicy, float]]:
    """Yield the tables of which `policy` is a mixture, each with its probability."""
    if isinstance(policy, TabularPolicy):
        yield policy, share
    elif isinstance(policy, Mixture):
        for part, chance in zip(policy.policies, policy.probabilities.tolist(), strict=True):
            yield from _parts(part, share * chance)
    else:
        raise InputError(f"cannot write a mixture that holds a {type(policy).__name__}")
