"""Models in the PRISM, JANI, DRN and UMB formats, with objectives from a `multi(...)` query."""

import os
import re
import tarfile
from collections.abc import Hashable, Mapping
from dataclasses import replace
from lzma import LZMAError
from pathlib import Path
from typing import Any, Unpack
from zlib import error as ZlibError

import numpy as np

from hullrl._arrays import Indices, as_count, offsets_of, owners_of
from hullrl._files import PathLike, existing_file
from hullrl._memory import require_memory
from hullrl.archive.container import MOST_UNPACKED_BYTES, reading
from hullrl.errors import InputError
from hullrl.io.prism.process import Built, build
from hullrl.io.prism.product import Explicit, Product, with_memory
from hullrl.io.prism.query import Goal
from hullrl.io.prism.worker import too_many_states
from hullrl.io.spelling import find_label
from hullrl.model.assemble import assemble
from hullrl.model.labels import Labels, as_label
from hullrl.model.mdp import MDP
from hullrl.model.objectives import Objectives
from hullrl.model.settings import Settings

MOST_STATES = 10_000_000

_HEADER_BYTES = 2**16
_PROPERTY_FILE = re.compile(r"(.+\.(?:props|prop|pctl|prctl|csl))(?::(.+))?", re.IGNORECASE)


def read(
    path: Path,
    *,
    query: PathLike | None = None,
    constants: str | Mapping[str, bool | float] | None = None,
    max_states: int = MOST_STATES,
    renormalize: bool = False,
    **settings: Unpack[Settings],
) -> MDP:
    """Return the model that Storm builds from a file, with one objective for each in `query`.

    Parameters
    ----------
    query
        A property, the path of a `.props` file, `"file.props:name"`, or the name of a JANI file's
        own property. Without one, the objectives are the totals of all reward structures.
    constants
        A mapping, or text such as `"B=10,Unf=1"`.
    max_states
        Building stops with an error beyond this many states.
    **settings
        As for `from_transitions`. They replace what the query implies; the discount is 1.
    """
    text, name = _query_text(query)
    most = as_count(max_states, "max_states", least=1)
    request = {
        "path": str(path.resolve()),
        "format": path.suffix.lower(),
        "query": text,
        "name": name,
        "constants": _definitions(constants),
        "max_states": most,
    }
    with reading(path):
        if request["format"] == ".umb":
            _check_archive(path)
        elif request["format"] == ".drn":
            _check_header(path, most)
        built = build(request)
        return _model(built, renormalize, settings, request["constants"])


def _query_text(query: PathLike | None) -> tuple[str | None, str | None]:
    """Return the text of the properties, and the name of the one chosen."""
    if query is None:
        return None, None
    if not isinstance(query, str | os.PathLike):
        raise InputError(f"a query is text such as 'multi(...)', or a file's path, not {query!r}")
    if not str(query).strip():
        raise InputError("the query holds no property; write one such as 'multi(...)'")
    if "\0" in str(query):  # It would cut Storm's own complaint short.
        raise InputError(f"the query {query!r} holds a NUL character; delete it")
    named = _PROPERTY_FILE.fullmatch(str(query))
    if isinstance(query, str) and not named:
        return query, None
    file = existing_file(named[1] if named else query)
    return file.read_text(encoding="utf-8-sig", errors="replace"), named[2] if named else None


def _definitions(constants: str | Mapping[str, bool | float] | None) -> str:
    if constants is None or isinstance(constants, str):
        return constants or ""
    if not isinstance(constants, Mapping):
        raise InputError(
            f"constants are a mapping, or text such as 'B=10,Unf=1', not {constants!r}"
        )
    return ",".join(f"{name}={str(value).lower()}" for name, value in constants.items())


def _check_header(path: Path, most_states: int) -> None:
    """Refuse a DRN file that declares too much, since Storm reserves room for it before reading."""
    with path.open("rb") as file:
        head = file.read(_HEADER_BYTES).decode(errors="replace")
    for kind, count in re.findall(r"@nr_(states|choices)\s+(\S{1,40})", head):
        if not count.isdecimal() or int(count) > path.stat().st_size:
            raise InputError(f"it is cut short or damaged: it cannot hold {count} {kind}")
        if kind == "states" and int(count) > most_states:
            raise too_many_states(most_states)


def _check_archive(path: Path) -> None:
    """Refuse a UMB file that unpacks to more than fits, going by its members' headers."""
    size = 0
    try:
        with tarfile.open(path) as archive:
            for member in archive:
                if (size := size + member.size) > MOST_UNPACKED_BYTES:
                    raise InputError(f"it unpacks to more than {MOST_UNPACKED_BYTES / 2**30:g} GB")
                require_memory(4 * size, "unpacking it", "use a larger machine")
    except tarfile.TarError, EOFError, OSError, LZMAError, ZlibError:
        raise InputError("it is cut short, damaged or not a UMB archive") from None


def _model(built: Built, renormalize: bool, settings: Settings, constants: object) -> MDP:
    goals = built.goals
    names = Objectives.checked([goal.name for goal in goals]).names
    product = with_memory(_explicit(built))
    states = _state_labels(built, product)
    actions, codes = _action_labels(built)
    if len(built.initial) != 1 and settings.get("start") is None:
        raise InputError(
            f"it has {len(built.initial):,} initial states; choose one with `start=` (--start)"
        )
    if isinstance(settings.get("start"), str):
        settings = settings | {"start": find_label(Labels(states), settings["start"])}
    bounds = {
        side: {goal.name: goal.bounds[side] for goal in goals if side in goal.bounds}
        for side in ("at_least", "at_most")
    }
    notes = {"query": built.query, "constants": constants}
    steps = [goal.steps for goal in goals]
    periods = 1
    if len(set(steps)) > 1:
        periods = max(filter(None, steps)) + (None in steps)
        product = _by_step(product, goals, periods)
    return assemble(
        state_ptr=product.state_ptr,
        indptr=product.indptr,
        indices=product.indices,
        probabilities=product.probabilities,
        outcome_rewards=product.rewards,
        objectives=names,
        states=states,
        action_labels=actions,
        action_codes=codes[product.rows],
        periods=periods,
        renormalize=renormalize,
        settings=_settings(goals, settings),
        notes=notes | {"constraints": bounds} if any(bounds.values()) else notes,
    )


def _explicit(built: Built) -> Explicit:
    size = len(built.state_ptr) - 1
    if built.indices.min() < 0 or built.indices.max() >= size:
        raise InputError(f"a transition leads beyond its {size:,} states")
    hits, failures = np.zeros((2, size), dtype=np.int64)
    for bit, holds in built.targets.items():
        hits[holds] |= 1 << bit
    for bit, holds in built.safe.items():
        failures[~holds] |= 1 << bit
    return Explicit(
        state_ptr=built.state_ptr,
        indptr=built.indptr,
        indices=built.indices,
        probabilities=built.probabilities,
        initial=built.initial,
        rewards=[None if g.reward is None else built.rewards[g.reward] for g in built.goals],
        hits=hits,
        settles=hits | failures,
    )


def _settings(goals: list[Goal], given: Settings) -> Settings:
    """Return what the query implies, less what the user states."""
    costs = Objectives.checked([goal.name for goal in goals], given.get("minimize")).minimize
    implied: Settings = {
        "discount": None if given.get("discount_rate") is not None else [g.discount for g in goals],
        "horizon": max(g.steps or 0 for g in goals) if all(g.steps for g in goals) else None,
    }
    stated: Any = {name: value for name, value in given.items() if value is not None}
    # A name in `minimize` adds to the query's costs: it must not turn the others into gains.
    stated["minimize"] = [*(goal.name for goal in goals if goal.minimize), *costs]
    if isinstance(start := stated.get("start"), Mapping) and all(type(k) is str for k in start):
        stated["start"] = as_label(start)  # A valuation, and not a distribution.
    return implied | stated  # type: ignore[no-any-return]


def _by_step(product: Product, goals: list[Goal], periods: int) -> Product:
    """Return a copy of the model for each period, in which no objective pays past its bound."""
    require_memory(
        periods * (64 * len(product.indices) + 4 * product.rewards.nbytes),
        f"{periods:,} steps of {len(product.states):,} states",
        "give every objective the same step bound",
    )
    now = np.arange(periods)[:, None]
    paying = now < np.array([goal.steps or periods for goal in goals])
    return replace(
        product,
        state_ptr=offsets_of(np.tile(np.diff(product.state_ptr), periods)),
        rows=np.tile(product.rows, periods),
        indptr=offsets_of(np.tile(np.diff(product.indptr), periods)),
        indices=(np.minimum(now + 1, periods - 1) * len(product.states) + product.indices).ravel(),
        probabilities=np.tile(product.probabilities, periods),
        rewards=(paying[:, None, :] * product.rewards).reshape(-1, len(goals)),
    )


def _state_labels(built: Built, product: Product) -> tuple[Hashable, ...]:
    """Return sorted `(variable, value)` pairs, so that a dict finds its state; or else numbers.

    An objective adds a flag only if some state occurs both before and after it is settled.
    """
    columns = {name: values[product.states] for name, values in built.variables.items()}
    flags = {}
    for bit, goal in enumerate(built.goals):
        settled = (product.masks >> bit & 1) == 1
        if np.isin(product.states[settled], product.states[~settled]).any():
            flags[f"settled {goal.name}"] = settled
    if columns and len(set(labels := _valuations(columns | flags))) == len(labels):
        return labels
    if columns or flags:  # A UMB file's variables need not tell its states apart.
        return _valuations(columns | flags | {"state number": product.states})
    return tuple(product.states.tolist())


def _valuations(columns: dict[str, Any]) -> tuple[Hashable, ...]:
    pairs = []
    for name, values in sorted(columns.items()):
        distinct, codes = np.unique(values, return_inverse=True)
        shared = np.fromiter(((name, value) for value in distinct.tolist()), object, len(distinct))
        pairs.append(shared[codes].tolist())
    return tuple(zip(*pairs, strict=True))


def _action_labels(built: Built) -> tuple[list[Hashable], Indices]:
    """Return names that differ within each state, and `[rows]` codes into them.

    A choice without a label is its position, and a label's second use is `"label#2"`.
    """
    owners = owners_of(built.state_ptr)
    positions = np.arange(len(owners)) - built.state_ptr[owners]
    titles, codes = [""], np.zeros(len(owners), dtype=np.int64)
    for label, rows in built.actions.items():
        earlier, which = np.unique(codes[rows], return_inverse=True)
        codes[rows] = len(titles) + which
        titles += [f"{titles[code]}+{label}" if code else label for code in earlier.tolist()]
    keys = owners * len(titles) + codes
    order = np.argsort(keys, kind="stable")
    repeats = np.empty_like(order)
    repeats[order] = np.arange(len(order)) - np.searchsorted(keys[order], keys[order])
    numbers = np.where(codes == 0, positions, repeats)
    kinds, codes = np.unique(numbers * len(titles) + codes, return_inverse=True)
    labels: list[Hashable] = [
        number if not code else f"{titles[code]}#{number + 1}" if number else titles[code]
        for number, code in (divmod(kind, len(titles)) for kind in kinds.tolist())
    ]
    return labels, codes
