"""A front as a table for people."""

from collections.abc import Iterable
from html import escape
from typing import TYPE_CHECKING

import numpy as np
from tabulate import tabulate

from hullrl._arrays import Floats

if TYPE_CHECKING:
    from hullrl.selectors.front import Front

_MOST_ROWS = 70


def front_text(front: Front) -> str:
    """Return the front as a plain table, between what was solved and how far to trust it."""
    headers, rows = _cells(front)
    table = tabulate(rows, headers, disable_numparse=True, colalign=["right"] * len(headers))
    return "\n".join([*_heading(front), "", table, "", *footing(front)])


def front_html(front: Front) -> str:
    """Return the same for a notebook."""
    headers, rows = _cells(front)
    above, below = ("<br>".join(map(escape, lines(front))) for lines in (_heading, footing))
    table = tabulate(rows, headers, tablefmt="html", disable_numparse=True, stralign="right")
    return f"<p>{above}</p>{table}<p>{below}</p>"


def in_words(names: Iterable[str], numbers: Iterable[float]) -> str:
    """Return `"gold 1, gem 0.5"`."""
    return ", ".join(f"{name} {number:z.6g}" for name, number in zip(names, numbers, strict=True))


def _heading(front: Front) -> list[str]:
    where = "the start" if front.state is None else f"state {front.state!r}"
    when = f", step {front.step}" if front.step else ""
    count = f"{len(front):,} {'policy' if len(front) == 1 else 'policies'}"
    return [f"Convex front at {where}{when}: {count}", front.mdp.describe()]


def footing(front: Front) -> list[str]:
    table = front.table
    if table.exact:
        trust = f"Exact to rounding (error at most {_rounded_up(table.error.max())})"
    else:
        pairs = zip(front.objectives, table.error, strict=True)
        trust = "Error at most " + ", ".join(
            f"{_rounded_up(error)} in {name}" for name, error in pairs
        )
    lines = [f"{trust}, by {table.method}."]
    if table.default_rtol is not None:
        lines.append(
            f"The hulls are too large to be exact, "
            f"so the default rtol={table.default_rtol:g} was used."
        )
    if not table.converged:
        lines.append("NOT CONVERGED: the solve stopped before it reached its tolerance.")
    if table.walls is not None:
        lines.append("Only a region of the weights was solved.")
    return lines


def _cells(front: Front) -> tuple[list[str], list[list[str]]]:
    count, d = front.points.shape
    shown = np.unique(np.linspace(0, count - 1, min(count, _MOST_ROWS)).round().astype(int))
    headers = [
        "policy" if count <= _MOST_ROWS else f"policy ({len(shown)} shown)",
        *front.mdp.criteria.titles(),
    ]
    columns = [[str(index) for index in shown]]
    columns += [
        _column(values, error)
        for values, error in zip(front.points[shown].T, front.table.error, strict=True)
    ]
    if d == 2 and count > 1:
        for header, numbers in _increments(front).items():
            headers.append(header)
            columns.append(["-", *(_digits(number) for number in numbers[shown[1:] - 1])])
    if d == 2 and front.table.walls is None:
        headers.append(f"best for weight on {front.objectives[0]}")
        columns.append([f"{low:.4g} to {high:.4g}" for low, high in _intervals(front.gains)[shown]])
    elif d > 1:
        headers.append("best for weights around")
        columns.append(
            [
                ", ".join(f"{part:.2f}" if part >= 0.01 else f"{part:.1g}" for part in weight)
                for weight in front.weights[shown]
            ]
        )
    return headers, [list(row) for row in zip(*columns, strict=True)]


def _increments(front: Front) -> dict[str, Floats]:
    """Return the columns of a cost-effectiveness table: each point against the one before."""
    first, second = front.objectives
    paid, bought = (first, second) if first in front.mdp.minimize else (second, first)
    steps = np.diff(front.points, axis=0)
    return {
        f"extra {first}": steps[:, 0],
        f"extra {second}": steps[:, 1],
        f"{paid} per {bought}": front.ratios[1:],
    }


def _column(values: Floats, error: float) -> list[str]:
    """Return numbers with the same decimals: six digits of the largest, less any trailing zeros."""
    size = float(np.abs(values).max())
    if size and not 1e-4 <= size < 1e12:
        return [
            f"{value:.6g}"
            for value in np.where(np.abs(values) <= min(error, 1e-9 * size), 0, values)
        ]
    decimals = max(0, 5 - int(np.floor(np.log10(size or 1))))
    while decimals and (np.round(values, decimals - 1) == np.round(values, decimals)).all():
        decimals -= 1
    return [f"{value:z,.{decimals}f}" for value in values]


def _digits(number: float) -> str:
    return f"{number:,.0f}" if 1e5 <= abs(number) < 1e12 else f"{number:,.6g}"


def _intervals(gains: Floats) -> Floats:
    """Return `[n, 2]`: between which weights of the first objective each point is best."""
    order = np.argsort(gains[:, 0])
    runs, drops = np.abs(np.diff(gains[order], axis=0)).T
    switches = np.concatenate([[0], drops / (runs + drops), [1]])
    return np.column_stack([switches[:-1], switches[1:]])[np.argsort(order)]


def _rounded_up(bound: float) -> str:
    """Return two digits of a bound, never less than it."""
    text = f"{bound:.2g}"
    return (
        text
        if float(text) >= bound
        else f"{float(text) + 10.0 ** (np.floor(np.log10(bound)) - 1):.2g}"
    )
