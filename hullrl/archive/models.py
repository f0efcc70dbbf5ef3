"""A model as named arrays: eight plain ones, and optional ones for all that those cannot say."""

import json
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from hullrl._arrays import Floats, as_count
from hullrl.archive.container import Array, Arrays, pack_json, take, unpack_json
from hullrl.archive.labels import StoredLabels, as_plain, pack_labels, unpack_labels
from hullrl.errors import InputError
from hullrl.model.assemble import assemble
from hullrl.model.labels import as_label, require_present
from hullrl.model.mdp import MDP
from hullrl.model.settings import Settings

# Each Boolean field of `MDP`, with the key of `notes` that implies it in a file that omits it.
MODEL_FLAGS = {"is_step_optional": "environment", "is_estimated": "coverage"}
MODEL_ARRAYS = frozenset(
    {"state_ptr", "indptr", "indices", "data", "rewards", "gamma", "initial", "objectives"}
    | {"contents", "minimize", "units", "start_states", "start_probabilities", "horizon"}
    | {"terminal_rewards", "outcome_rewards", "periods", "layout", "notes"}
    | {"state_labels", "action_labels", "action_codes"}
    | MODEL_FLAGS.keys()
)


def pack_model(mdp: MDP) -> dict[str, Array]:
    """Return the arrays from which `unpack_model` rebuilds `mdp`, or refuse."""
    units, costs = dict(mdp.criteria.units), mdp.criteria.signs < 0
    several = len(mdp.start_states) > 1
    numbered = isinstance(mdp.states, range) and mdp.states == range(mdp.n_states)
    parts: dict[str, Any] = {
        "state_ptr": mdp.state_ptr,
        "indptr": mdp.indptr,
        "indices": mdp.indices,
        "data": mdp.probabilities,
        "rewards": mdp.gains,
        "gamma": mdp.discount,
        "initial": mdp.start_states[mdp.start_probabilities.argmax()],
        "objectives": [f"-{name}" if name in mdp.minimize else name for name in mdp.objectives],
        "minimize": costs if costs.any() else None,
        "units": pack_json(units) if units else None,
        "start_states": mdp.start_states if several else None,
        "start_probabilities": mdp.start_probabilities if several else None,
        "horizon": mdp.horizon,
        "terminal_rewards": mdp.terminal_gains,
        "outcome_rewards": mdp.outcome_gains,
        "periods": mdp.periods if mdp.periods > 1 else None,
        "state_labels": None if numbered else pack_labels(mdp.states, "state"),
        "action_codes": mdp.action_codes,
        "layout": _pack_layout(mdp),
        "notes": pack_notes(mdp) if mdp.notes else None,
        **pack_flags(mdp),
    }
    if mdp.action_labels is not None:
        parts["action_labels"] = pack_labels(mdp.action_labels, "action")
    return {name: np.asarray(part) for name, part in parts.items() if part is not None}


def with_contents(arrays: Arrays) -> dict[str, Array]:
    """Return `arrays` after a list of their names, since no checksum covers a zip's own list."""
    return {"contents": np.array(list(arrays)), **arrays}


def unpack_model(arrays: Arrays, *, renormalize: bool = False) -> MDP:
    """Return the checked model that `arrays` describe. It keeps them."""
    if "contents" in arrays:
        for name in set(take(arrays, "contents", "U", 1).tolist()) - arrays.keys():
            raise InputError(f"it is damaged or from a newer hullrl: {name!r} cannot be found")
    names, signs = _objectives(arrays)
    actions = unpack_labels(arrays, "action_labels") if "action_labels" in arrays else None
    require_present(actions or (), "action")
    mdp = assemble(
        state_ptr=take(arrays, "state_ptr", "iu", 1),
        indptr=take(arrays, "indptr", "iu", 1),
        indices=take(arrays, "indices", "iuf", 1),
        probabilities=take(arrays, "data", "iuf", 1),
        objectives=names,
        settings=_settings(arrays, names, signs),
        row_rewards=_rewards(arrays, "rewards", signs),
        outcome_rewards=(
            _rewards(arrays, "outcome_rewards", signs) if "outcome_rewards" in arrays else None
        ),
        action_labels=actions,
        action_codes=None if actions is None else take(arrays, "action_codes", "iu", 1),
        periods=as_count(_integer(arrays, "periods", 1), "periods", least=1),
        renormalize=renormalize,
        notes=unpack_json(arrays, "notes", dict) if "notes" in arrays else None,
    )
    flags = {name: bool(take(arrays, name, "b", 0)) for name in MODEL_FLAGS if name in arrays}
    mdp = restore_flags(mdp, flags)
    if "outcome_rewards" in arrays:
        _check_means(mdp, arrays["rewards"])
    if "state_labels" in arrays:
        mdp = replace(mdp, labels=StoredLabels(arrays, "state_labels", mdp.n_states))
    return replace(mdp, layout=_layout(arrays, mdp)) if "layout" in arrays else mdp


def pack_flags(mdp: MDP) -> dict[str, bool]:
    """Return the `MODEL_FLAGS` fields that `restore_flags` cannot derive from `mdp.notes`."""
    return {
        name: getattr(mdp, name)
        for name, notes_key in MODEL_FLAGS.items()
        if getattr(mdp, name) != (notes_key in mdp.notes)
    }


def restore_flags(mdp: MDP, stored_flags: Mapping[str, bool]) -> MDP:
    """Return `mdp` with the `MODEL_FLAGS` fields of a file that holds `stored_flags`."""
    flags: dict[str, Any] = {
        name: stored_flags.get(name, notes_key in mdp.notes)
        for name, notes_key in MODEL_FLAGS.items()
    }
    return replace(mdp, **flags)


def _pack_layout(mdp: MDP) -> Array | None:
    if mdp.layout is None:
        return None
    cells = np.array(list(mdp.layout.values()), dtype=np.int64).reshape(-1, 2)
    return np.column_stack([mdp.labels.indices(list(mdp.layout)), cells])


def pack_notes(mdp: MDP) -> Array:
    """Return the model's notes as JSON, or refuse if that would change them."""
    try:
        packed = pack_json(dict(mdp.notes), as_plain)
        if as_label(json.loads(packed.tobytes())) != as_label(mdp.notes):
            raise ValueError("JSON would change them")
    except (TypeError, ValueError) as error:
        raise InputError(f"cannot store the model's notes: {error}") from None
    return packed


def _integer(arrays: Arrays, name: str, default: int | None) -> int | None:
    return int(take(arrays, name, "iu", 0)) if name in arrays else default


def _objectives(arrays: Arrays) -> tuple[list[str], Floats]:
    names: list[str] = take(arrays, "objectives", "U", 1).tolist()
    costs = take(arrays, "minimize", "b", 1) if "minimize" in arrays else np.zeros(len(names))
    if len(costs) != len(names):
        raise InputError(f"'minimize' has {len(costs)} entries for {len(names)} objectives")
    plain = [n.removeprefix("-") if cost else n for n, cost in zip(names, costs, strict=True)]
    return plain, np.where(costs, -1.0, 1.0)


def _rewards(arrays: Arrays, name: str, signs: Floats) -> Array:
    """Return stored gains in the user's sign."""
    gains = take(arrays, name, "iuf", 2)
    if gains.shape[1] != len(signs):
        raise InputError(f"{name!r} has {gains.shape[1]} columns for {len(signs)} objectives")
    return gains * signs if (signs < 0).any() else gains


def _settings(arrays: Arrays, names: list[str], signs: Floats) -> Settings:
    settings: Settings = {
        "discount": take(arrays, "gamma", "iuf", 0, 1).tolist(),
        "start": int(take(arrays, "initial", "iu", 0)),
        "horizon": _integer(arrays, "horizon", None),
        "minimize": [name for name, sign in zip(names, signs, strict=True) if sign < 0],
    }
    if "start_states" in arrays:
        states = take(arrays, "start_states", "iu", 1).tolist()
        chances = take(arrays, "start_probabilities", "iuf", 1).tolist()
        if len(states) != len(chances):
            raise InputError("'start_states' and 'start_probabilities' differ in length")
        settings["start"] = dict(zip(states, chances, strict=True))
    if "terminal_rewards" in arrays:
        settings["terminal_values"] = _rewards(arrays, "terminal_rewards", signs)
    if "units" in arrays:
        settings["units"] = unpack_json(arrays, "units", dict)
    return settings


def _check_means(mdp: MDP, means: Array) -> None:
    """Refuse a file in which only one of the two reward arrays was edited."""
    gains = mdp.gains if mdp.outcome_gains is None else mdp.outcome_gains
    magnitudes = np.abs(gains)
    if mdp.outcome_gains is not None:
        magnitudes = np.maximum.reduceat(magnitudes, mdp.indptr[:-1])
    tolerances = 1e-9 * magnitudes
    if means.shape != mdp.gains.shape or not (np.abs(means - mdp.gains) <= tolerances).all():
        raise InputError("'rewards' is not the expectation of 'outcome_rewards'")


def _layout(arrays: Arrays, mdp: MDP) -> dict[Any, tuple[int, int]]:
    cells = take(arrays, "layout", "iu", 2)
    if cells.shape[1] != 3 or ((cells[:, 0] < 0) | (cells[:, 0] >= mdp.n_states)).any():
        raise InputError("each row of 'layout' must be a state's index, its row and its column")
    states = mdp.states
    return {states[state]: (row, column) for state, row, column in cells.tolist()}
