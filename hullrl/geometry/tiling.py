"""How some points divide the weights among them."""

from typing import NamedTuple

import numpy as np

from hullrl._arrays import Floats, Indices
from hullrl.errors import InputError
from hullrl.geometry.cells import allowed_cell, compute_optimal_cell
from hullrl.geometry.corners import FLUSH
from hullrl.geometry.envelope import Envelope, allowed_weights, power_of_two
from hullrl.geometry.scaling import compute_median_magnitudes, find_small_entries

_MIN_WITNESS_MARGIN = 1e-9  # Relative to the compared values.
_TIE_TO_SCALE = 1e8  # An objective's scale is at least this multiple of its tie margin.


class Tiling(NamedTuple):
    """The corners of the cells in which each point is best.

    Attributes
    ----------
    corners : [m, d]
        Weights that sum to 1.
    owners : [m, d]
        The points whose cells meet at each corner, with -1 for an edge of the allowed weights.
    """

    corners: Floats
    owners: Indices


def tiling(gains: Floats, walls: Floats | None = None) -> Tiling:
    """Divide the weights with `walls @ w <= 0` among `gains`, `[n, d]`. The first of twins wins."""
    if gains.shape[1] == 1:
        return Tiling(np.ones((1, 1)), np.array([[gains.argmax()]]))
    (corners, owners), scale = _scaled_tiling(gains, walls, 0.0)
    return Tiling(_normalised(corners / scale), owners)


def witnesses(points: Floats, walls: Floats | None = None, ties: Floats | float = 0.0) -> Floats:
    """Return `[n, d]`: for each vertex of a hull, a weight well inside the cell where it is best.

    The weights sum to 1. A point that is best nowhere gets the weight at which it comes closest.
    `ties` holds the tie margins: a scalar, `[d]` or `[n, d]`.
    """
    margins = np.broadcast_to(ties, points.shape)
    weights = _compute_common_scale_witnesses(points, walls, margins.max(axis=0))
    needs_check = (find_small_entries(points) | find_small_entries(margins)).any(axis=1)
    allowed = allowed_cell(points.shape[1], walls)
    for index in np.flatnonzero(needs_check).tolist():
        tolerances = margins[index] + _MIN_WITNESS_MARGIN * np.abs(points[index])
        values = points @ weights[index]
        if np.count_nonzero(values >= values[index] - tolerances @ weights[index]) == 1:
            continue
        if cell := compute_optimal_cell(allowed, points, index, margins):
            scale = compute_median_magnitudes(points - points[index])
            scale = np.maximum(scale, np.abs(points[index]) + _TIE_TO_SCALE * margins[index])
            weights[index] = (1 / (cell.corners @ scale)) @ cell.corners
    return _normalised(weights)


def compute_corner_weights(points: Floats, walls: Floats | None = None) -> Floats:
    """Return `[m, d]` weights that include the corners of the cell of each of `points`."""
    corners = [tiling(points, walls).corners]
    allowed = allowed_cell(points.shape[1], walls)
    for index in np.flatnonzero(find_small_entries(points).any(axis=1)).tolist():
        if cell := compute_optimal_cell(allowed, points, index):
            corners.append(cell.corners)
    return np.vstack(corners)


def _compute_common_scale_witnesses(points: Floats, walls: Floats | None, ties: Floats) -> Floats:
    """Return `witnesses` as resolved at the scale of each objective's largest value."""
    (corners, owners), scale = _scaled_tiling(points, walls, ties)
    corner_of, slot = np.nonzero(owners >= 0)
    sums = np.zeros_like(points)
    np.add.at(sums, owners[corner_of, slot], corners[corner_of])
    for index in np.flatnonzero(~sums.any(axis=1)).tolist():
        behind = (points[index] - points[owners.max(axis=1)]) / scale
        sums[index] = corners[(corners * behind).sum(axis=1).argmax()]
    return _normalised(sums / scale)


def _scaled_tiling(
    gains: Floats, walls: Floats | None, ties: Floats | float
) -> tuple[Tiling, Floats]:
    """Return the tiling for `gains / scale`, and that scale."""
    # An objective that varies only by rounding, of about `ties`, must not decide the weights.
    least = np.maximum(1e-6 * np.abs(gains).max(axis=0), _TIE_TO_SCALE * ties)
    scale, d = power_of_two(np.maximum(np.ptp(gains, axis=0), least)), gains.shape[1]
    scaled, added = (gains - gains[0]) / scale, [0]
    envelope = Envelope(allowed_weights(d, None if walls is None else walls / scale), scaled[0])
    for index in range(1, len(gains)):
        if (corner := envelope.beaten(scaled[index], np.full(d, FLUSH))) >= 0:
            envelope.add(scaled[index], corner)
            added.append(index)
    live = envelope.live()
    faces = envelope.corners.faces[live]
    owners = np.where(faces < 0, -1, np.array(added)[faces.clip(0)])
    return Tiling(envelope.corners.weights[live], owners), scale


def _normalised(weights: Floats) -> Floats:
    return np.asarray(weights / weights.sum(axis=1, keepdims=True))


def facets(gains: Floats) -> Indices:
    """Return `[f, d]`: the simplices of a hull's better side, each sorted, for `d` of 2 or more.

    Numbers from `len(gains)` on stand for the directions of ever worse values.
    """
    from scipy.spatial import ConvexHull, QhullError

    gaps = (gains.max(axis=0) - gains) / power_of_two(np.ptp(gains, axis=0))
    # This projective map keeps hulls, and brings those directions to the unit points.
    mapped = np.vstack([gaps / (1 + gaps.sum(axis=1, keepdims=True)), np.eye(gains.shape[1])])
    # Joggling ("QJ") resolves the nearly coplanar facets that Qhull cannot merge.
    for options in ("Qt Q12", "QJ"):
        try:
            hull = ConvexHull(mapped, qhull_options=options)
        except QhullError as error:
            reason = str(error).partition("\n")[0]
        else:
            return np.sort(hull.simplices, axis=1).astype(np.int64)
    raise InputError(
        f"Qhull could not triangulate a front of {len(gains):,} points ({reason}); "
        "solve with a larger `rtol`"
    )
