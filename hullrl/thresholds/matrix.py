"""Many small zero-sum matrix games at once. A general LP solver's overhead would dwarf each."""

import numpy as np

from hullrl._arrays import Floats
from hullrl._jit import kernel

_TINY = 1e-12


def minimax(payoffs: Floats) -> tuple[Floats, Floats, Floats]:
    """Return the values `[n]` of games `[n, a, b]`, and the best mixtures `[n, a]` and `[n, b]`.

    The first side maximises. Where one action is as good as any mixture, the first such is played.

    Examples
    --------
    >>> [part.round(9).tolist() for part in minimax(np.array([[[3.0, -1], [-2, 0]]]))]
    [[-0.333333333], [[0.333333333, 0.666666667]], [[0.166666667, 0.833333333]]]
    """
    rows, columns = payoffs.shape[1:]
    floors, ceilings = payoffs.min(axis=2), payoffs.max(axis=1)
    values = floors.max(axis=1)
    upper_values = ceilings.min(axis=1)
    slack = _TINY * np.maximum(np.abs(values), np.abs(upper_values))
    ours = np.eye(rows)[(floors >= (values - slack)[:, None]).argmax(axis=1)]
    theirs = np.eye(columns)[(ceilings <= (upper_values + slack)[:, None]).argmax(axis=1)]
    mixed = np.flatnonzero(upper_values > values + slack)
    if len(mixed):
        low = values[mixed]
        span = upper_values[mixed] - low
        # A value from 1 to 2 makes it the program: maximise sum(y) with `entries @ y <= 1`.
        # Scaling by the pure-strategy bounds keeps the precision independent of unplayed entries.
        entries = 1 + (payoffs[mixed] - low[:, None, None]) / span[:, None, None]
        column_scales = entries.max(axis=1)
        tableaux = np.ones((len(mixed), rows + 1, columns + 1))
        tableaux[:, :-1, :-1] = entries / column_scales[:, None, :]
        tableaux[:, -1, :-1] = -1 / column_scales
        tableaux[:, -1, -1] = 0
        shares = np.zeros((len(mixed), columns + rows))
        _simplex(tableaux, np.empty(columns + rows, dtype=np.int64), shares)
        shares[:, :columns] /= column_scales
        values[mixed] = low + span * (1 / tableaux[:, -1, -1] - 1)
        for side, part in ((theirs, shares[:, :columns]), (ours, shares[:, columns:])):
            side[mixed] = part / part.sum(axis=1, keepdims=True)
    return values, ours, theirs


@kernel
def _simplex(tableaux: Floats, names: np.ndarray, shares: Floats) -> None:
    """Pivot by Bland's rule, which cannot cycle. `names` lists variables by column, then row."""
    rows, columns = tableaux.shape[1] - 1, tableaux.shape[2] - 1
    for game in range(len(tableaux)):
        table = tableaux[game]
        for at in range(len(names)):
            names[at] = at
        while True:
            enter = leave = -1
            for j in range(columns):
                if table[rows, j] < -_TINY and (enter < 0 or names[j] < names[enter]):
                    enter = j
            least = np.inf
            for i in range(rows if enter >= 0 else 0):
                ratio = table[i, columns] / table[i, enter] if table[i, enter] > _TINY else np.inf
                if ratio < least or (
                    ratio == least < np.inf and names[columns + i] < names[columns + leave]
                ):
                    least, leave = ratio, i
            if leave < 0:
                break
            pivot = table[leave, enter]
            for i in range(rows + 1):
                for j in range(columns + 1):
                    if i != leave and j != enter:
                        table[i, j] -= table[i, enter] * table[leave, j] / pivot
            for i in range(rows + 1):
                table[i, enter] /= -pivot
            for j in range(columns + 1):
                table[leave, j] /= pivot
            table[leave, enter] = 1 / pivot
            names[enter], names[columns + leave] = names[columns + leave], names[enter]
        for j in range(columns):
            if names[j] >= columns:
                shares[game, names[j]] = max(table[rows, j], 0.0)
        for i in range(rows):
            if names[columns + i] < columns:
                shares[game, names[columns + i]] = max(table[i, columns], 0.0)
