"""The `.hull` file: a model's arrays, its hull table, and the catalogue's extra policies."""

from collections.abc import Sequence
from dataclasses import fields

import numpy as np

from hullrl._files import PathLike, existing_file
from hullrl.archive.container import (
    Arrays,
    pack_json,
    read_arrays,
    reading,
    take,
    unpack_json,
    write_arrays,
)
from hullrl.archive.labels import as_plain
from hullrl.archive.models import MODEL_ARRAYS, pack_model, unpack_model, with_contents
from hullrl.errors import InputError
from hullrl.model.mdp import MDP
from hullrl.policies.named import NamedPolicy
from hullrl.table import HullTable

FORMAT = 1

_WILD = 1e150  # Far beyond any value, or any ratio of a bound to a value, that a solve gives.


def save(path: PathLike, mdp: MDP, table: HullTable, extras: Sequence[NamedPolicy]) -> None:
    """Write a solution. If that fails, a file that was at `path` stays as it was."""
    parts = {part.name: getattr(table, part.name) for part in fields(table) if part.init}
    scalars = {name: part for name, part in parts.items() if not isinstance(part, np.ndarray)}
    arrays = {"format": np.array(FORMAT), **pack_model(mdp), "table": pack_json(scalars, as_plain)}
    arrays |= {f"table/{name}": part for name, part in parts.items() if name not in scalars}
    for number, policy in enumerate(extras):
        arrays |= {f"policy/{number}/{name}": part for name, part in policy.to_arrays().items()}
    write_arrays(path, with_contents(arrays))


def load(path: PathLike) -> tuple[MDP, HullTable, tuple[NamedPolicy, ...]]:
    """Return the checked parts of the solution in `path`."""
    file = existing_file(path)
    with reading(path):
        try:
            arrays = read_arrays(file, _is_known)
        except InputError:  # A newer format may only look damaged.
            _check_format(read_arrays(file, "format".__eq__))
            raise
        _check_format(arrays)
        take(arrays, "contents", "U", 1)
        mdp = unpack_model(arrays)
        return mdp, _table(arrays, mdp), _extras(arrays, mdp)


def _check_format(arrays: Arrays) -> None:
    if "format" not in arrays:
        raise InputError("it is not a saved solution; a model is opened by `hullrl.read`")
    if (version := int(take(arrays, "format", "iu", 0))) != FORMAT:
        remedy = "upgrade hullrl" if version > FORMAT else "it is damaged"
        raise InputError(
            f"it has format {version}, and the newest that this hullrl knows is {FORMAT}; {remedy}"
        )


def _is_known(name: str) -> bool:
    return name in MODEL_ARRAYS or name.partition("/")[0] in ("format", "table", "policy")


def _table(arrays: Arrays, mdp: MDP) -> HullTable:
    scalars = unpack_json(arrays, "table", dict)
    stored = {
        n.removeprefix("table/"): part for n, part in arrays.items() if n.startswith("table/")
    }
    try:
        for name in (name for name, part in stored.items() if part.dtype.kind not in "if"):
            raise ValueError(f"{name!r} does not hold numbers")
        with np.errstate(invalid="ignore", over="ignore"):
            table = HullTable(**scalars | stored)
        for name, part in stored.items():
            if getattr(table, name).dtype != part.dtype:  # A cast could hide a wild index.
                raise ValueError(f"{name!r} cannot hold {part.dtype}")
        table.check(mdp)
        _check_sizes(table)
    except ValueError as error:
        raise InputError(f"its hull table is damaged: {error}") from None
    except AttributeError, LookupError, OverflowError, TypeError:
        raise InputError(
            "its hull table is damaged: a part is missing or of another kind"
        ) from None
    return table


def _check_sizes(table: HullTable) -> None:
    """Refuse numbers that no solve gives, since selectors divide by them and multiply them."""
    scale, start = table.scale, table.hull(table.start_slot)
    largest = max(table.points.max(), -table.points.min(), scale.max())
    if (
        largest > _WILD
        or (table.ties > _WILD * scale).any()
        or (table.error <= scale / _WILD).any()
    ):
        raise ValueError("its values and bounds are out of all proportion")
    if len(np.unique(start, axis=0)) < len(start):
        raise ValueError("the start has a vertex twice")


def _extras(arrays: Arrays, mdp: MDP) -> tuple[NamedPolicy, ...]:
    policies: dict[str, dict[str, np.ndarray]] = {}
    for name, array in arrays.items():
        if name.startswith("policy/"):
            policy, _, part = name.rpartition("/")
            policies.setdefault(policy, {})[part] = array
    return tuple(NamedPolicy.from_arrays(mdp, parts) for parts in policies.values())
