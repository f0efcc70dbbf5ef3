"""`solve`: check the options, run a solver, and show its progress."""

from __future__ import annotations  # `inspect.signature` must not evaluate lazy imports.

import sys
import time
import warnings
from collections.abc import Iterator
from concurrent.futures import Executor
from contextlib import contextmanager
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from hullrl._arrays import Floats, as_floats
from hullrl.errors import ConvergenceWarning, InputError, near_miss
from hullrl.model.mdp import MDP, require_model
from hullrl.model.settings import PerObjective
from hullrl.solution import Solution, ready
from hullrl.solvers.choice import METHODS, fill_table
from hullrl.solvers.request import DEFAULT_RTOL, Report, Request, ignore
from hullrl.table import HullTable

if TYPE_CHECKING:
    from hullrl.geometry.region import WeightRegion

_ROUNDING_LIMIT = 1e-6  # Rounding beyond this share of an objective's size is worth a warning.


def solve(
    mdp: MDP,
    *,
    rtol: float | None = None,
    atol: PerObjective | None = None,
    states: Literal["all", "start"] = "all",
    region: WeightRegion | None = None,
    method: Literal["auto", "bellman", "linear-support"] = "auto",
    time_limit: float | None = None,
    executor: Executor | None = None,
) -> Solution:
    """Solve a model for every weight at once.

    Parameters
    ----------
    rtol, atol
        Caps on each entry of `solution.error`: as a share of that objective's largest size on the
        hulls, and in its own units (one number, or one for each objective). With neither, the
        answer is exact to rounding if the hulls stay small, and otherwise meets a default `rtol`
        that the printed solution names.
    states
        `"start"` finds only the start's hull and its policies, which is much less work.
    region
        Solve only for these weights.
    method
        `"bellman"` is the hull recurrence, `"linear-support"` policy iteration across weights.
    time_limit
        Seconds after which to return the best so far, with its true error and a warning.
    executor
        Spreads the weights of linear support over processes or machines.

    Examples
    --------
    >>> import hullrl
    >>> solution = solve(hullrl.domains.resource_gathering())
    >>> len(solution.front()), round(solution.value({"gem": 1}), 6)
    (6, 0.38742)
    """
    require_model(mdp)
    _require_one_of("states", states, ("all", "start"))
    _require_one_of("method", method, METHODS)
    if executor is not None and not isinstance(executor, Executor):
        raise InputError(
            "executor must be a concurrent.futures.Executor; for Dask, pass client.get_executor()"
        )
    with _progress() as report:
        request = Request(
            atol=_absolute(mdp, atol),
            rtol=None if rtol is None else _amount(rtol, "rtol"),
            everywhere=states == "all",
            walls=None if region is None else _walls(mdp, region),
            deadline=np.inf
            if time_limit in (None, np.inf)
            else time.monotonic() + _amount(time_limit, "time_limit"),
            report=report,
            executor=executor,
        )
        table = fill_table(mdp, request, method)
    return ready(mdp, _judged(mdp, request, table))


def _require_one_of(name: str, given: Any, options: tuple[str, ...]) -> None:
    if not isinstance(given, str) or given not in options:
        listed = ", ".join(map(repr, options))
        raise InputError(f"{name} is one of {listed}, not {given!r}{near_miss(given, options)}")


def _amount(given: Any, what: str) -> float:
    number = as_floats(given, what)
    if number.ndim or number < 0:
        raise InputError(f"{what} must be one number, 0 or more, not {given!r}")
    return float(number)


def _absolute(mdp: MDP, atol: Any) -> Floats | None:
    if atol is None:
        return None
    tolerances = mdp.criteria.for_each(atol, "atol")
    if tolerances.min() < 0:
        raise InputError(f"atol cannot be negative, but is {tolerances.min():g}")
    return tolerances


def _walls(mdp: MDP, region: Any) -> Floats:
    from hullrl.geometry.region import WeightRegion

    if not isinstance(region, WeightRegion):
        raise InputError(f"region must be a WeightRegion, not a {type(region).__name__}")
    return region.walls(mdp.objectives)


def _judged(mdp: MDP, request: Request, table: HullTable) -> HullTable:
    """Return the table with its verdict, having warned if it falls short."""
    if request.is_default and table.converged and not table.exact:
        table = replace(table, default_rtol=DEFAULT_RTOL[mdp.n_objectives])
    cause = "the time limit passed; raise it, or loosen the tolerance"
    if table.converged:
        rounding = _ROUNDING_LIMIT * table.scale
        if (table.error <= np.maximum(request.tolerance(table.scale), rounding)).all():
            return table if (table.error <= rounding).all() else replace(table, exact=False)
        cause = "rounding errors add up over this model's very long episodes"
    errors = ", ".join(
        f"{error:.3g} in {name}" for name, error in zip(mdp.objectives, table.error, strict=True)
    )
    message = f"the solve did not reach its tolerance, as {cause}. Its error is at most {errors}"
    warnings.warn(message, ConvergenceWarning, stacklevel=3)
    return replace(table, converged=False, exact=False)


@contextmanager
def _progress() -> Iterator[Report]:
    """Yield a callback that shows a status line on a terminal, once a solve has taken a second."""
    if sys.stderr is None or not sys.stderr.isatty():
        yield ignore
        return
    from tqdm import tqdm

    with tqdm(bar_format="Solving [{elapsed}]: {desc}", delay=1, leave=False, miniters=0) as line:

        def report(status: str) -> None:
            line.set_description_str(status, refresh=False)
            line.update()

        yield report
