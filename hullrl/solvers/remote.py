"""Linear support on an executor: each task is one piece of weight space.

A worker keeps the model between tasks. Tasks go out without it; a worker that lacks it says so,
and only then gets a copy. So nothing is assumed of how the executor places tasks, and a worker
that replaces a dead one is served like any other.
"""

import os
import socket
import time
import uuid
from collections.abc import Callable
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Executor, Future, wait
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from hullrl._arrays import Floats
from hullrl.geometry.batch import Workshop
from hullrl.geometry.envelope import power_of_two
from hullrl.geometry.store import Store
from hullrl.solvers.everywhere import sample_everywhere
from hullrl.solvers.extremes import solve_extremes
from hullrl.solvers.request import Request
from hullrl.solvers.samples import Harvest, tie_margins
from hullrl.solvers.scalar import ScalarSolver
from hullrl.solvers.support import Found, linear_support
from hullrl.solvers.system import System

_PIECES = 16
_systems: dict[str, System] = {}  # In a worker: the model of the latest solve.


class _Lacking(NamedTuple):
    worker: tuple[str, int]


def support_on_executor(system: System, request: Request) -> Found:
    """As `linear_support`."""
    coarse = linear_support(system, replace(request, executor=None), most_points=_PIECES)
    if coarse.finished or request.is_late:
        return coarse
    parts = _run(linear_support, system, request, coarse, coarse.sizes)
    plans = [plan for part in parts for plan in part.plans]
    points = np.array([plan.start for plan in plans])
    error, noise = np.max([(part.error, part.noise) for part in parts], axis=0)
    sizes, scale = np.abs(points).max(axis=0), power_of_two(np.abs(points).max(axis=0))
    # Neighbouring pieces find the same policy, each with its own inner error.
    ties = tie_margins(2 * noise, 1, scale)
    workshop = Workshop(len(scale), None if request.walls is None else request.walls / scale)
    order = np.argsort(points[:, 0], kind="stable")
    hull = Store.of(points[order] / scale, np.zeros(len(plans), np.int32), np.array([len(plans)]))
    kept, _, losses = workshop.prune(hull, ties, 0 * ties)
    return Found(
        plans=[plans[place] for place in order[kept]],
        error=error + losses[0] * ties * scale,
        sizes=sizes,
        noise=noise,
        exact=all(part.exact for part in parts),
        finished=all(part.finished for part in parts),
    )


def sample_on_executor(system: System, request: Request) -> Harvest:
    """As `sample_everywhere`."""
    local = replace(request, executor=None)
    coarse = linear_support(system, replace(local, everywhere=False), most_points=_PIECES)
    if len(coarse.plans) == 1:
        return sample_everywhere(system, local)
    sizes = solve_extremes(ScalarSolver(system), local).sizes
    parts = _run(sample_everywhere, system, request, coarse, sizes)
    error, noise, largest = np.max(
        [(part.error, part.noise, part.largest) for part in parts], axis=0
    )
    return Harvest(
        samples=[sample for part in parts for sample in part.samples],
        error=error,
        sizes=sizes,
        largest=largest,
        noise=noise,
        steps=max(part.steps for part in parts),
        exact=all(part.exact for part in parts),
        finished=all(part.finished for part in parts),
    )


def _run[Result: (Found, Harvest)](
    search: Callable[[System, Request], Result],
    system: System,
    request: Request,
    coarse: Found,
    sizes: Floats,
) -> list[Result]:
    """Run `search` in the cell of each of the coarse policies."""
    points = np.array([plan.start for plan in coarse.plans])
    outer = np.empty((0, len(sizes))) if request.walls is None else request.walls
    shared = Request(
        atol=request.atol, rtol=request.rtol, everywhere=request.everywhere, sizes=sizes
    )
    pieces = [replace(shared, walls=np.vstack([outer, points - point])) for point in points]
    until = request.deadline - time.monotonic() + time.time()  # Monotonic clocks are not shared.
    results = _dispatch(request, search, system, pieces, until)
    # What a broken executor leaves undone is done here.
    return [
        results[k] if k in results else search(system, replace(piece, deadline=request.deadline))
        for k, piece in enumerate(pieces)
    ]


def _dispatch(
    request: Request, search: Any, system: System, pieces: list[Request], until: float
) -> dict[int, Any]:
    executor, key = request.executor, uuid.uuid4().hex
    assert isinstance(executor, Executor)
    results: dict[int, Any] = {}
    running: dict[Future[Any], tuple[int, Any]] = {}
    supplied: set[Any] = set()  # The workers for which a copy is under way.

    def submit(place: int, worker: Any = None) -> None:
        copy = None if worker is None else system
        running[
            executor.submit(_work, key, copy, search, pieces[place], until, uuid.uuid4().hex)
        ] = place, worker

    try:
        waiting = list(range(len(pieces)))
        while waiting or running:
            while waiting:
                submit(waiting.pop())
            done = wait(running, timeout=1, return_when=FIRST_COMPLETED).done
            # In order, or a refusal from before a copy arrived would ask for another.
            for future in [future for future in running if future in done]:
                (place, carried), answer = running.pop(future), future.result()
                supplied.discard(carried)
                if not isinstance(answer, _Lacking):
                    results[place] = answer
                elif answer.worker in supplied:
                    waiting.append(place)
                else:
                    supplied.add(answer.worker)
                    submit(place, answer.worker)
            request.report(f"{len(results)} of {len(pieces)} pieces of weight space solved")
    except BrokenExecutor:
        pass
    finally:
        _systems.pop(key, None)  # The executor may be threads of this process.
        for future in running:
            future.cancel()
    return results


def _work(
    key: str, system: System | None, search: Any, piece: Request, until: float, _: str
) -> Any:
    """Solve one piece. The last argument keeps Dask from reusing an earlier task's answer."""
    if system is not None:
        _systems.clear()
        _systems[key] = system
    if (held := _systems.get(key)) is None:
        return _Lacking((socket.gethostname(), os.getpid()))
    result = search(held, replace(piece, deadline=until - time.time() + time.monotonic()))
    for plan in getattr(result, "plans", ()):
        plan.values = None
    return result
