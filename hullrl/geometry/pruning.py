"""Which of some points are vertices of their hull."""

import numpy as np

from hullrl._arrays import Floats, Indices
from hullrl.geometry.scaling import compute_median_magnitudes, find_small_entries, zero_residues

_TIE = 1e-13  # A margin below this fraction of the compared values is rounding.
_RESIDUE_TOLERANCE = 1e-15
_MIN_SEPARATION = 1e-14  # Smaller least-squares residuals are rounding.
_MAX_RESCALINGS = 8
_MOST_FOR_QHULL = 6  # In more objectives, a few hundred vertices have millions of facets.


def vertices(points: Floats) -> Indices:
    """Return the maximised `points`, `[n, d]`, that are alone in being best for some weight.

    Of points equal to within rounding, one stays. The indices rise.
    """
    if not find_small_entries(points).any():
        return _prune_at_common_scale(points)
    indices = _find_undominated(points)
    return indices[_prune_at_local_scales(zero_residues(points[indices], _RESIDUE_TOLERANCE))]


def _find_undominated(points: Floats) -> Indices:
    import moocore

    if points.shape[1] == 1:
        return np.array([points.argmax()])
    return np.flatnonzero(moocore.is_nondominated(points, maximise=True))


def _prune_at_local_scales(points: Floats) -> Indices:
    """Return the vertex indices, testing points with small entries at their own scale."""
    is_small = find_small_entries(points)
    coarse_vertices = _prune_at_common_scale(points)
    if not is_small.any():
        return coarse_vertices
    needs_test = is_small.any(axis=1)
    is_kept = needs_test.copy()
    is_kept[coarse_vertices] = True
    # Pruning the largest cluster by itself first saves one least-squares solve per interior point.
    cluster = np.flatnonzero(is_small[:, is_small.sum(axis=0).argmax()])
    is_kept[cluster] = False
    is_kept[cluster[_prune_at_local_scales(points[cluster])]] = True
    for index in np.flatnonzero(is_kept & needs_test)[::-1].tolist():
        is_kept[index] = False
        is_kept[index] = _is_vertex(points[index], points[is_kept])
    return np.flatnonzero(is_kept)


def _is_vertex(point: Floats, others: Floats) -> bool:
    """Return whether no convex combination of `others` dominates `point`, to within rounding."""
    from scipy.optimize import nnls

    if not len(others):
        return True
    tolerances = _TIE / 2 * np.maximum(np.abs(point), np.abs(others))
    differences = others - point + tolerances
    if (differences + tolerances >= 0).all(axis=1).any():
        return False
    objective_count = len(point)
    target = np.append(np.zeros(objective_count), 1)
    units = compute_median_magnitudes(others - point)
    for _ in range(_MAX_RESCALINGS):
        norms = np.abs(differences / units).max(axis=1)
        rays = np.vstack([differences / units / norms[:, None], -np.eye(objective_count)])
        matrix = np.vstack([rays.T, np.ones(len(rays))])
        solution, residual = nnls(matrix, target, maxiter=100 * len(rays))
        if residual > _MIN_SEPARATION:
            return True
        coefficients = solution[: len(others)] / norms
        if (coefficients @ (differences + tolerances) >= 0).all():
            return False
        # The combination fails in an objective whose terms were too small for these units.
        term_magnitudes = coefficients @ np.abs(differences)
        units = np.where(term_magnitudes > 0, term_magnitudes, units)
    return False


def _prune_at_common_scale(points: Floats) -> Indices:
    """Return the vertex indices, with a tolerance scaled by each objective's largest value."""
    sizes, spans = np.abs(points).max(axis=0), np.ptp(points, axis=0)
    varies = spans > _TIE * sizes
    if varies.sum() <= 1:
        return np.array([(points @ varies).argmax()])
    gaps = (points.max(axis=0) - points)[:, varies] / spans[varies]
    if (ideal := gaps.sum(axis=1)).min() == 0:
        return np.array([ideal.argmin()])
    # A hull of values extends for ever towards worse ones. This projective map brings those
    # directions to the unit points, so the hull that Qhull sees is bounded and never flat.
    mapped = np.vstack([gaps / (1 + gaps.sum(axis=1, keepdims=True)), np.eye(varies.sum())])
    margin = min(_TIE * float((sizes[varies] / spans[varies]).min()), 1e-4) / 4
    found = (_by_facets if varies.sum() <= _MOST_FOR_QHULL else _by_separation)(mapped, margin)
    return np.sort(found[found < len(points)])


def _by_facets(points: Floats, margin: float) -> Indices:
    from scipy.spatial import ConvexHull, QhullError

    try:
        return ConvexHull(points, qhull_options=f"Q12 C-{margin:.2e}").vertices.astype(np.int64)
    except QhullError:  # Its facets could not be merged; separation needs none.
        return _by_separation(points, margin)


def _by_separation(points: Floats, margin: float) -> Indices:
    """Return the extreme points by Clarkson's method, which tests only against those found."""
    from scipy.optimize import nnls

    lifted = np.column_stack([points, np.ones(len(points))])

    def beyond(point: int, others: list[int]) -> Floats:
        """Return the step to `point` from the nearest place in the cone of `others`."""
        shares, _ = nnls(lifted[others].T, lifted[point], maxiter=100 * len(others))
        return np.asarray(lifted[point] - shares @ lifted[others])

    found, undecided = [len(points) - 1], np.arange(len(points)) < len(points) - 1
    for point in range(len(points)):
        while undecided[point] and np.linalg.norm(way := beyond(point, found)) > margin:
            found.append(int(np.where(undecided, lifted @ way, -np.inf).argmax()))
            undecided[found[-1]] = False
        undecided[point] = False
    # A tie for the farthest point can let in one that lies between two others.
    for point in found.copy():
        others = [other for other in found if other != point]
        if np.linalg.norm(beyond(point, others)) <= margin:
            found = others
    return np.array(found, dtype=np.int64)
