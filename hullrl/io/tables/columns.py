"""One column of a table."""

import unicodedata
from contextlib import suppress
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from hullrl._arrays import Flags, Floats, Indices
from hullrl.model.labels import as_label


class Column:
    """Floats, or else codes into distinct cells, so that no Python runs for each row."""

    def __init__(self, cells: NDArray[Any]) -> None:
        self.floats: Floats | None = None if cells.dtype == object else cells
        self.codes: Indices = np.empty(0, dtype=np.int64)
        self.cells: list[Any] = []
        if self.floats is None:
            self.codes, self.cells = _factorize(cells)

    @cached_property
    def empty(self) -> Flags:
        return self.codes < 0 if self.floats is None else np.isnan(self.floats)

    def keep(self, rows: Flags) -> Column:
        """Drop all other rows."""
        if rows.all():
            return self
        self.empty = self.empty[rows]
        if self.floats is not None:
            self.floats = self.floats[rows]
        else:
            codes = self.codes[rows]
            order = pd.unique(codes[codes >= 0])
            renumbered = np.full(len(self.cells) + 1, -1)
            renumbered[order] = np.arange(len(order))
            self.codes, self.cells = renumbered[codes], [self.cells[at] for at in order.tolist()]
        return self

    def holds(self, cell: str) -> Flags:
        """Return which rows hold `cell`."""
        if cell not in self.cells:
            return np.zeros(len(self.empty), dtype=np.bool_)
        return np.asarray(self.codes == self.cells.index(cell))

    def counts_rows(self) -> bool:
        """Return whether these are the row numbers that pandas and R write before a table."""
        if self.floats is not None:
            return bool((self.floats % 1 == 0).all())
        return all(str(cell).isdecimal() for cell in self.cells)


def _factorize(cells: NDArray[Any]) -> tuple[Indices, list[Any]]:
    """Return codes into the distinct cells, less their padding; an empty cell has the code -1."""
    # The parser reuses one object for a label's repeats, and addresses hash faster than text.
    copies, addresses = pd.factorize(np.frombuffer(cells.tobytes(), dtype=np.intp))
    places = np.empty(len(addresses), dtype=np.int64)
    places[copies] = np.arange(len(cells))
    try:
        codes, found = pd.factorize(cells[places])
    except TypeError:  # A DataFrame of lists or arrays.
        codes, found = pd.factorize(np.fromiter(map(as_label, cells[places]), object, len(places)))
    codes, raw = codes[copies], found.tolist()
    with suppress(TypeError):  # Unless all are text.
        if "".join(raw).isascii() and all(raw) and list(map(str.strip, raw)) == raw:
            return codes, raw
    clean = map(_clean, raw)
    numbers: dict[Any, int] = {"": -1}
    renumbered = [numbers.setdefault(cell, len(numbers) - 1) for cell in clean]
    return np.array([*renumbered, -1])[codes], list(numbers)[1:]


def _clean(cell: Any) -> Any:
    if isinstance(cell, str):
        return unicodedata.normalize("NFC", cell).strip().strip("\ufeff\u200b").strip()
    return cell.item() if isinstance(cell, np.number | np.bool_) else cell
