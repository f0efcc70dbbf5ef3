"""`read` and `write`: the file's extension picks the format."""

from __future__ import annotations  # `inspect.signature` must not evaluate lazy imports.

import os
import sys
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

import hullrl
from hullrl._files import PathLike, as_path, existing_file
from hullrl._overwrite import check_overwrite
from hullrl.errors import InputError

if TYPE_CHECKING:
    from pandas import DataFrame

    from hullrl.model.mdp import MDP

TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".xlsx", ".xlsm")
PRISM_SUFFIXES = (".prism", ".nm", ".pm", ".jani", ".drn", ".umb")

# Each format's module loads only when a file needs it.
_READERS = {
    **dict.fromkeys(TABLE_SUFFIXES, "tables.reading"),
    **dict.fromkeys((".npz", ".hull"), "npz"),
    **dict.fromkeys(PRISM_SUFFIXES, "prism.reading"),
}
_WRITERS = {
    **dict.fromkeys((".csv", ".tsv", ".xlsx"), "tables.writing"),
    ".npz": "npz",
    ".pomdp": "pomdp",
}


def read(path: PathLike | DataFrame, **options: Any) -> MDP:
    """Read a model from a file or a DataFrame.

    Parameters
    ----------
    path
        A table (`.csv`, `.tsv`, `.txt`, `.xlsx`, `.xlsm` or a DataFrame) with the columns `state,
        action, next_state, probability`, one for each objective, and optionally `step`; an `.npz`
        file; a saved solution (`.hull`); or a PRISM, JANI, DRN or UMB file.
    **options
        `renormalize` and the settings of `from_transitions`, which replace the file's own.

        A table also takes `objectives` (the reward columns, if not all the others),
        `exact_labels` (labels that differ only by case are distinct), `decimal` (`"."` or `","`),
        `encoding` and `sheet`. PRISM and its kin take `query` and `constants`.

    Examples
    --------
    >>> import pandas as pd
    >>> trips = pd.DataFrame({"State": "home", "Action": ["walk", "taxi"], "Next State": "work",
    ...                       "Probability": "100%", "minutes": [40, 10], "fare": [0, 25]})
    >>> read(trips, discount=1, minimize=["minutes", "fare"])
    <MDP: 2 states, 2 choices; minimise minutes, fare; discount 1>
    """
    if isinstance(path, str | os.PathLike):
        reader = _module(as_path(path), _READERS, "read")
        return cast("MDP", reader.read(existing_file(path), **options))
    if "pandas" in sys.modules and isinstance(path, sys.modules["pandas"].DataFrame):
        return cast("MDP", import_module("hullrl.io.tables.reading").read(path, **options))
    raise InputError(
        f"read takes a file's path or a pandas DataFrame, not a {type(path).__name__}; "
        "for a list of rows, use `from_transitions`"
    )


def write(mdp: Any, path: PathLike, *, overwrite: bool = False, **options: Any) -> None:
    """Write a model so that `read` gives it back whole, or export a front or a policy.

    What cannot be written whole is refused, and a file that was there stays as it was.

    Parameters
    ----------
    mdp
        A model, a front or a policy. A solution stands for its front, or to `.hull` for itself.
    path
        For a model: `.npz`, `.csv`, `.tsv`, `.xlsx` or `.pomdp`. For the others: `.csv`, `.tsv`,
        `.xlsx` or `.json`.
    overwrite
        Replace a file that holds anything other than an earlier export of the same kind.
    **options
        Only `.pomdp` has any.

    Examples
    --------
    >>> import hullrl, pathlib, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     write(hullrl.domains.racing_car(), path := pathlib.Path(folder, "car.csv"))
    ...     read(path).states
    ('cool', 'warm', 'overheated')
    """
    path = as_path(path)
    if options and path.suffix.lower() != ".pomdp":
        raise InputError(f"unknown option {min(options)!r} for writing {path.name!r}")
    if isinstance(mdp, hullrl.MDP):
        writer = _module(path, _WRITERS, "write")
        check_overwrite(path, "model", overwrite=overwrite)
        writer.write(mdp, path, **options)
    else:
        import_module("hullrl.io.export").write(mdp, path, overwrite=overwrite)


def _module(path: Path, modules: dict[str, str], verb: str) -> Any:
    if path.suffix.lower() not in modules:
        raise InputError(f"cannot {verb} {str(path)!r}: a model file ends in {', '.join(modules)}")
    return import_module(f"hullrl.io.{modules[path.suffix.lower()]}")
