"""The exceptions and warnings that hullrl raises."""

from collections.abc import Iterable
from difflib import get_close_matches
from importlib import import_module
from itertools import islice
from typing import Any

_MOST_CANDIDATES = 20_000  # Keeps an error on a million-state model instant.


class InputError(ValueError):
    """A model, file or argument cannot be used. The message names the cause and the remedy."""


class UnboundedRewardError(InputError):
    """An undiscounted objective has no finite optimum."""


class MemoryLimitError(InputError):
    """A computation would need more memory than is available."""


class ConvergenceWarning(UserWarning):
    """A solve stopped short of its tolerance. Its result holds only to the error it reports."""


class CoverageWarning(UserWarning):
    """A model was estimated from experience in which some actions were never tried."""


class Infeasible(ValueError):
    """No policy meets the bounds asked for.

    Attributes
    ----------
    shortfall : {name: number}
        By how much the nearest policy misses each bound, in that objective's units.
    """

    def __init__(self, message: str, shortfall: dict[str, float] | None = None) -> None:
        super().__init__(message)
        self.shortfall = shortfall or {}


def import_extra(module: str, extra: str) -> Any:
    """Import a dependency that only the optional `extra` installs."""
    try:
        return import_module(module)
    except ModuleNotFoundError:
        raise InputError(
            f"this needs {module}, which is not installed; "
            f"in hullrl's folder, run: pip install '.[{extra}]'"
        ) from None


def near_miss(wrong: object, known: Iterable[object]) -> str:
    """Return `"; did you mean 'x'?"` for the known label closest to `wrong`, or `""`."""
    spellings = {str(label).casefold(): label for label in islice(known, _MOST_CANDIDATES)}
    close = get_close_matches(str(wrong).strip().casefold(), spellings, n=1, cutoff=0.7)
    return f"; did you mean {spellings[close[0]]!r}?" if close else ""
