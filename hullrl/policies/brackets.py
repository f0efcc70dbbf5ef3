"""Closing the gap between a lower and an upper bound, as far as is affordable."""

import warnings
from collections.abc import Callable
from typing import Literal

from hullrl._arrays import EPSILON
from hullrl.errors import ConvergenceWarning, InputError
from hullrl.policies.score import as_number
from hullrl.policies.stairs import Precision
from hullrl.policies.stakes import Stakes

TOLERANCE = 0.005
UNLIMITED = 2**60

# Work is counted in knots read by backups.
FIRST_WORK = 2e7
LATTICE_WORK = 2e9
MOST_WORK = 2e9
_FEWEST_KNOTS = 16
_DEEPEST_SHARE = 1 / 64
_SHARE_IF_HOPELESS = 1 / 6


def as_tolerance(tolerance: float) -> float:
    """Return a user's widest acceptable gap."""
    if (number := as_number(tolerance, "tolerance")) <= 0:
        raise InputError(f"tolerance must be above 0, not {number:g}")
    return number


def tighten[Result](
    attempt: Callable[[int], tuple[Result, float]], first: float, last: float, tolerance: float
) -> Result:
    """Raise the resolution from `first` towards `last`, until `attempt` reports a small gap.

    A gap shrinks in proportion to the resolution. Where that shows that even `last` would leave
    it wide, only a share of that effort is spent.
    """
    resolution = max(int(first), _FEWEST_KNOTS)
    while True:
        result, gap = attempt(resolution)
        needed = resolution * gap / tolerance
        limit = last if needed <= 2 * last else last * _SHARE_IF_HOPELESS
        if gap <= tolerance or 1.5 * resolution > limit:
            return result
        resolution = int(min(max(1.25 * needed, 1.5 * resolution), 16 * resolution, limit))


def warn_if_wide(lower: float, upper: float, tolerance: float) -> None:
    """Say so if the bounds on an answer are further apart than was asked."""
    if upper - lower > tolerance:
        warnings.warn(
            f"the answer lies between {lower:.6g} and {upper:.6g}, and closing that gap to "
            f"{tolerance:g} would take too long; rewards rounded to a common unit, without "
            "discounting, give an exact one",
            ConvergenceWarning,
            stacklevel=3,
        )


def share_of_knots(stakes: Stakes, step: int) -> float:
    """Return how finely `step` is resolved. Few episodes are still open at a discounted step."""
    return max(float(stakes.factors[-1]) ** (step / 2), _DEEPEST_SHARE)


def precision_at(
    stakes: Stakes, step: int, most: int, side: Literal["lower", "upper"]
) -> Precision:
    """Return the precision of `step`."""
    low, high = stakes.reach(step)
    blur = 4 * EPSILON * min(max(high, -low), stakes.total_scale * stakes.factors[-1] ** step)
    return Precision(max(int(most * share_of_knots(stakes, step)), _FEWEST_KNOTS), side, blur)
