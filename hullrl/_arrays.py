"""Array types, and helpers for ragged data stored as values and offsets."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from hullrl.errors import InputError

Floats = NDArray[np.float64]
Indices = NDArray[np.int64]
Flags = NDArray[np.bool_]
Narrow = NDArray[np.uint32]  # For hot loops: half the memory, and no test for negative indices.
Choices = NDArray[np.int32]  # Positions among a state's actions; -1 where there is none.

EPSILON = float(np.finfo(np.float64).eps)


def frozen[Scalar: np.generic](values: ArrayLike, dtype: type[Scalar]) -> NDArray[Scalar]:
    """Return a read-only C-ordered view. A kernel compiles once per form, so all use this one."""
    array = np.ascontiguousarray(values, dtype=dtype).view()
    array.flags.writeable = False
    return array


def as_floats(values: Any, what: str) -> Floats:
    """Return a copy of a user's finite numbers as floats, or say what is wrong with `what`."""
    try:
        array = np.array(values, dtype=np.float64, order="C")
    except (TypeError, ValueError, OverflowError) as error:
        raise InputError(f"{what} must be numbers in a regular shape: {error}") from None
    if not np.isfinite(array).all():
        raise InputError(f"{what} must be finite numbers, not {array[~np.isfinite(array)][0]}")
    return array


def as_count(value: Any, what: str, *, least: int = 0) -> int:
    """Return a user's whole number, or say what is wrong with `what`."""
    if isinstance(value, bool) or not isinstance(value, int | np.integer) or value < least:
        raise InputError(f"{what} must be a whole number, {least} or more, not {value!r}")
    return int(value)


def offsets_of(counts: ArrayLike) -> Indices:
    """Return the `[n + 1]` offsets of `n` consecutive groups with these sizes."""
    sizes = np.asarray(counts)
    offsets = np.zeros(len(sizes) + 1, dtype=np.int64)
    np.cumsum(sizes, out=offsets[1:])
    return offsets


def owners_of(offsets: NDArray[np.integer[Any]]) -> Indices:
    """Return the group that each value belongs to."""
    return np.repeat(np.arange(len(offsets) - 1), np.diff(offsets))


def spans(starts: NDArray[np.integer[Any]], counts: NDArray[np.integer[Any]]) -> Indices:
    """Return `range(start, start + count)` for each pair, end to end."""
    offsets = offsets_of(counts)
    positions: Indices = np.repeat(starts - offsets[:-1], counts) + np.arange(offsets[-1])
    return positions


def gather(offsets: Indices, groups: Indices) -> tuple[Indices, Indices]:
    """Return the offsets of the chosen groups laid end to end, and their values' positions."""
    counts = offsets[groups + 1] - offsets[groups]
    return offsets_of(counts), spans(offsets[groups], counts)
