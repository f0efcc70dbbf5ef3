"""Scales for point sets whose coordinates span many orders of magnitude."""

import numpy as np

from hullrl._arrays import Flags, Floats

_SMALL_FRACTION = 1e-4


def find_small_entries(values: Floats) -> Flags:
    """Return `[n, d]`: the entries that a tolerance scaled by their column's maximum would blur.

    Zeros count only in a column that also has a small nonzero entry.
    """
    magnitudes = np.abs(values)
    is_small = magnitudes < _SMALL_FRACTION * magnitudes.max(axis=0)
    return np.asarray(is_small & (is_small & (magnitudes > 0)).any(axis=0))


def compute_min_magnitudes(values: Floats) -> Floats:
    """Return `[d]`: the smallest nonzero magnitude in each column, or 0 if there is none."""
    minima = np.abs(values).min(axis=0, where=values != 0, initial=np.inf)
    return np.where(minima < np.inf, minima, 0.0)


def compute_median_magnitudes(values: Floats) -> Floats:
    """Return `[d]`: the lower median of each column's nonzero magnitudes, or 1 if there is none."""
    magnitudes = np.sort(np.abs(values), axis=0)
    nonzero_counts = np.count_nonzero(magnitudes, axis=0)
    row_indices = len(values) - 1 - nonzero_counts // 2
    medians = magnitudes[row_indices, np.arange(values.shape[1])]
    return np.where(medians > 0, medians, 1.0)


def zero_residues(values: Floats, tolerance: float) -> Floats:
    """Return `values` with cancellation residues, such as `0.1 + 0.2 - 0.3`, replaced by 0.

    A residue is within `tolerance` of 0 both absolutely and relative to its column's maximum.
    The relative test alone would erase ordinary values beside a large penalty.
    """
    magnitudes = np.abs(values)
    return np.where(magnitudes <= tolerance * np.minimum(magnitudes.max(axis=0), 1), 0.0, values)
