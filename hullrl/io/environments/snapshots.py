"""Copying and comparing the Python values that an environment keeps its state in.

`copy.deepcopy` will not do: it rebuilds an environment from its constructor's arguments, losing
its state, and fails on a font or a window.
"""

import random
from array import array
from collections import deque
from collections.abc import Hashable
from copy import copy
from enum import Enum
from logging import Logger
from operator import is_
from types import BuiltinFunctionType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from hullrl.io.environments.chance import (
    Chance,
    Inexact,
    NumpyStandIn,
    PythonStandIn,
    StandIn,
    Uniform,
)

_ATOMS = frozenset(
    {int, float, bool, str, bytes, type(None), range, *np.sctypeDict.values()} - {np.void}
)
_SHARED = (type, FunctionType, ModuleType, Enum, Logger, StandIn, frozenset, np.dtype)
_NUMPY_GENERATORS = (np.random.Generator, np.random.RandomState)
_GENERATORS = (random.Random, *_NUMPY_GENERATORS)


def clone(value: Any, copies: dict[int, Any], chance: Chance) -> Any:
    """Return a deep copy whose generators draw from `chance`. `copies` holds those made, by id."""
    if type(value) in _ATOMS or isinstance(value, _SHARED):
        return value
    if id(value) in copies:
        return copies[id(value)]
    if isinstance(value, tuple):
        parts = [clone(part, copies, chance) for part in value]
        return (
            value
            if all(map(is_, parts, value, strict=False))
            else tuple.__new__(type(value), parts)
        )
    if isinstance(value, _GENERATORS):
        return (PythonStandIn if isinstance(value, random.Random) else NumpyStandIn)(chance)
    if isinstance(value, MethodType | BuiltinFunctionType):
        owner = clone(value.__self__, copies, chance)
        if isinstance(value, MethodType) and not isinstance(owner, StandIn):
            return MethodType(value.__func__, owner)
        return value if owner is value.__self__ else getattr(owner, value.__name__)
    if isinstance(value, np.ndarray | list | deque | dict | set | bytearray | array):
        twin: Any = copies.setdefault(id(value), copy(value))
        for key, part in _entries(value):
            twin[key] = clone(part, copies, chance)
        return twin
    if not (attributes := _attributes(value)):
        return value
    try:
        twin = copies[id(value)] = object.__new__(type(value))
    except TypeError:  # Made in C, as a window is.
        return value
    for name, part in clone_attributes(attributes, copies, chance).items():
        object.__setattr__(twin, name, part)
    return twin


def clone_attributes(
    attributes: dict[str, Any], copies: dict[int, Any], chance: Chance
) -> dict[str, Any]:
    """Return copies of an object's attributes."""
    twins = {name: clone(value, copies, chance) for name, value in attributes.items()}
    if "_np_random" in twins:  # Gymnasium's environments and spaces make theirs on first use.
        twins["_np_random"] = NumpyStandIn(chance)
    return twins


def freeze(value: Any, met: dict[int, Hashable]) -> Hashable:
    """Return a key that is equal for equal contents; for an immutable value, the value itself.

    `met` maps the ids of objects that are not to be looked into to their keys, and grows.
    """
    if type(value) in _ATOMS:
        return value  # type: ignore[no-any-return]
    if isinstance(value, tuple):
        if _ATOMS.issuperset(map(type, value)):
            return value
        parts = tuple([freeze(part, met) for part in value])
        return value if all(map(is_, parts, value, strict=False)) else parts
    if id(value) in met:
        return met[id(value)]
    met[id(value)] = ("same as", len(met))  # Two names for one list differ from two equal lists.
    return _contents(value, met)


def differ(one: Hashable, other: Hashable) -> bool:
    """Compare two keys by their hashes first: a numpy number would take a tuple for an array."""
    return len({one, other}) > 1


def _contents(value: Any, met: dict[int, Hashable]) -> Hashable:
    if isinstance(value, np.ndarray) and value.dtype != object:
        return value.shape, value.dtype.char, value.tobytes()
    if isinstance(value, np.ndarray | list | deque | bytearray | array):
        return "list", freeze(tuple(value.flat if isinstance(value, np.ndarray) else value), met)
    if isinstance(value, dict):
        return "dict", freeze(tuple(value.items()), met)
    if isinstance(value, set):
        return frozenset(value)
    if isinstance(value, Uniform):
        value.refuse()
    if isinstance(value, _GENERATORS):
        raise Inexact("it makes a generator of its own as it runs; let it draw from `np_random`")
    if isinstance(value, MethodType | BuiltinFunctionType):
        return value.__name__, freeze(value.__self__, met)
    if isinstance(value, StandIn):
        return "generator"
    if not isinstance(value, _SHARED) and (attributes := _attributes(value)):
        return id(type(value)), freeze(tuple(attributes.items()), met)
    return "object", value if isinstance(value, Hashable) else id(value)


def _entries(value: Any) -> list[tuple[Any, Any]]:
    """Return the positions and values of a container's parts that may themselves be mutable."""
    if isinstance(value, np.ndarray):
        return list(np.ndenumerate(value)) if value.dtype == object else []
    if isinstance(value, dict):
        return list(value.items())
    return list(enumerate(value)) if isinstance(value, list | deque) else []


def _attributes(value: Any) -> dict[str, Any]:
    state: Any = object.__getstate__(value)  # The instance's dict, or that and its slots.
    return (state[0] or {}) | state[1] if isinstance(state, tuple) else state or {}
