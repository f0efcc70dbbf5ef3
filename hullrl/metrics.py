"""Measures for judging a learner's front against the true one.

Each takes a solution, a front, a `Hull` or an array of points, `[n, d]`, in the user's own sign.
All but an array know which objectives are minimised. For an array, say so in `minimize`.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from hullrl._arrays import Floats, as_floats
from hullrl.errors import InputError
from hullrl.geometry.hull import Hull
from hullrl.geometry.tiling import compute_corner_weights
from hullrl.model.objectives import Objectives
from hullrl.solution import Solution

__all__ = ["expected_utility", "hypervolume", "maximum_utility_loss"]

_SAMPLES = 2**16
_BLOCK = 2**22  # The most utilities held at once.


def hypervolume(
    front: Any, reference: ArrayLike | Mapping[str, float], *, minimize: ArrayLike | None = None
) -> float:
    """Return the volume that the points dominate and that dominates `reference`.

    Parameters
    ----------
    reference : [d], or a mapping by name
        The worst corner of the volume. A point that is not better in every objective adds nothing.
    minimize : [d] of bool, optional
        For an array of points, the objectives of which less is better.

    Examples
    --------
    >>> hypervolume([[1, 2], [2, 1]], reference=[0, 0])
    3.0
    """
    import moocore

    criteria = _criteria(minimize, front)
    corner = criteria.for_each(reference, "the reference point") * criteria.signs
    return float(moocore.hypervolume(-_points(front) * criteria.signs, ref=-corner))


def expected_utility(
    front: Any, weights: ArrayLike | None = None, *, minimize: ArrayLike | None = None
) -> float:
    """Return the mean, over weights, of the best point's weighted sum.

    Parameters
    ----------
    weights : [k, d], optional
        By default a fixed, even spread of 65,536 weights that sum to 1.
    minimize : [d] of bool, optional
        For an array of points, the objectives of which less is better.

    Examples
    --------
    >>> round(expected_utility([[1, 0], [0, 1]]), 6)
    0.75
    """
    criteria = _criteria(minimize, front)
    batch = _even_weights(len(criteria)) if weights is None else _checked(criteria, weights)
    _require_solved(front, batch)
    return float(_utilities(_points(front) * criteria.signs, batch).mean())


def maximum_utility_loss(
    front: Any,
    true_front: Any,
    weights: ArrayLike | None = None,
    *,
    minimize: ArrayLike | None = None,
) -> float:
    """Return the most that any weight loses by choosing from `front` and not `true_front`.

    Parameters
    ----------
    weights : [k, d], optional
        By default all weights that sum to 1, or all those that `true_front` was solved for. None
        is missed, as the loss peaks at a weight where `front` changes its choice.
    minimize : [d] of bool, optional
        If both fronts are arrays, the objectives of which less is better.

    Examples
    --------
    >>> round(maximum_utility_loss([[1, 0], [0, 1]], [[1, 0], [0.6, 0.6], [0, 1]]), 9)
    0.1
    """
    criteria = _criteria(minimize, true_front, front)
    found, true = (_points(each) * criteria.signs for each in (front, true_front))
    if weights is None:
        batch = compute_corner_weights(found, _walls(true_front))
    else:
        _require_solved(true_front, batch := _checked(criteria, weights))
    return float((_utilities(true, batch) - _utilities(found, batch)).max())


def _points(front: Any) -> Floats:
    front = front.front() if isinstance(front, Solution) else front
    points = as_floats(getattr(front, "points", front), "a front's points")
    if points.ndim != 2 or points.size == 0:
        raise InputError(f"a front's points must have shape [n, d], not {list(points.shape)}")
    return points


def _criteria(minimize: ArrayLike | None, *fronts: Any) -> Objectives:
    """Return the objectives on which the fronts and `minimize` agree."""
    d, *others = (_points(front).shape[1] for front in fronts)
    if others and others != [d]:
        raise InputError(f"one front has {others[0]} objectives and the other has {d}")
    models = [front.mdp.criteria for front in fronts if hasattr(front, "mdp")]
    stated = [criteria.signs < 0 for criteria in models]
    stated += [front.minimize for front in fronts if isinstance(front, Hull)]
    if minimize is not None:
        if np.shape(minimize) not in ((), (d,)) or np.asarray(minimize).dtype != bool:
            raise InputError(f"`minimize` must be True or False for each of {d} objectives")
        stated.append(np.broadcast_to(minimize, d))
    if any((costs != stated[0]).any() for costs in stated):
        raise InputError("the fronts and `minimize` disagree on which objectives are minimised")
    if any(criteria.names != models[0].names for criteria in models):
        raise InputError(f"the fronts' objectives differ: {models[1].names} and {models[0].names}")
    names = models[0].names if models else tuple(f"objective {k}" for k in range(d))
    return Objectives(names, tuple(names[k] for k in np.flatnonzero(stated[:1])))


def _walls(front: Any) -> Floats | None:
    return getattr(getattr(front, "table", None), "walls", None)


def _require_solved(front: Any, weights: Floats) -> None:
    walls = _walls(front)
    if walls is not None and (weights @ (walls - 1e-9 * np.abs(walls)).T > 0).any():
        raise InputError("this front was solved for a region only; give `weights` from within it")


def _checked(criteria: Objectives, weights: ArrayLike) -> Floats:
    batch = as_floats(criteria.weights(weights), "weights")
    if not len(batch):
        raise InputError("give at least one weight")
    for suspect in (batch.min(axis=1).argmin(), batch.max(axis=1).argmin()):
        criteria.weight(batch[suspect])
    return batch


def _even_weights(d: int) -> Floats:
    """Return weights spread evenly over the simplex: the gaps between sorted Sobol numbers."""
    from scipy.stats.qmc import Sobol

    cuts = Sobol(d - 1, scramble=False).random(_SAMPLES) + 0.5 / _SAMPLES
    return np.diff(np.sort(cuts, axis=1), prepend=0, append=1)


def _utilities(gains: Floats, weights: Floats) -> Floats:
    blocks = np.array_split(weights, 1 + len(weights) * len(gains) // _BLOCK)
    return np.concatenate([(block @ gains.T).max(axis=1) for block in blocks])
