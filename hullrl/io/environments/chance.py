"""Stand-ins for random generators, which run code once for every way that its draws can fall."""

import random
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import pairwise
from math import comb
from threading import get_ident
from typing import Any, NoReturn

import numpy as np

MOST_BRANCHES = 200_000
_MOST_DRAWS = 2_000
_NEGLIGIBLE = 1e-22  # Ends a loop that redraws. All such branches together stay below rounding.
_CUMULATIVE_SLACK = 1e-12  # A running sum of probabilities can stop this far short of 1.


class Inexact(BaseException):
    """Why an environment has no exact model. Its own `except Exception` must not swallow this."""


class _Negligible(BaseException):
    pass


class Chance:
    """A depth-first walk over the tree of draws; or, once `rng` is set, an ordinary sampler."""

    def __init__(self) -> None:
        self.rng: random.Random | None = None
        self._taken: list[int] = []
        self._widths: list[int] = []
        self._depth, self._probability = 0, 1.0

    def branches[Result](self, call: Callable[[], Result]) -> Iterator[tuple[float, Result]]:
        """Yield the probability and the result of each way in which `call` can run."""
        self._taken, self._widths = [], []
        taken, widths = self._taken, self._widths
        for _ in range(MOST_BRANCHES):
            self._depth, self._probability = 0, 1.0
            try:
                result = call()
            except _Negligible:
                pass
            else:
                yield self._probability, result
            while taken and taken[-1] + 1 == widths[-1]:
                taken.pop()
                widths.pop()
            if not taken:
                return
            taken[-1] += 1
        raise Inexact(f"the draws of one call can fall in more than {MOST_BRANCHES:,} ways")

    def pick(self, count: int, weights: Sequence[float] | None = None) -> int:
        """Return one of `range(count)`, evenly unless `weights` are given."""
        if self.rng is not None:
            return self.rng.choices(range(count), weights)[0]
        options = range(count) if weights is None else [i for i in range(count) if weights[i] > 0]
        if len(options) <= 1:
            return options[0]
        if self._depth == len(self._taken):
            if self._depth == _MOST_DRAWS or len(options) > MOST_BRANCHES:
                raise Inexact("one call draws too many random numbers to try them all")
            self._taken.append(0)
            self._widths.append(len(options))
        option = options[self._taken[self._depth] % len(options)]
        self._depth += 1
        self._probability *= 1 / count if weights is None else weights[option] / sum(weights)
        if self._probability < _NEGLIGIBLE:
            raise _Negligible
        return option


class Uniform:
    """A uniform number that is known only by an interval, which each comparison narrows."""

    __array_ufunc__ = None  # Makes `array > self` call `self < array`.

    def __init__(self, chance: Chance, low: float, high: float) -> None:
        self._chance, self._low, self._high = chance, float(low), float(high)

    def __lt__(self, other: Any) -> Any:
        return self._narrowed(other) < other

    def __gt__(self, other: Any) -> Any:
        return self._narrowed(other) >= other

    __le__, __ge__ = __lt__, __gt__

    def _narrowed(self, other: Any) -> np.float64:
        """Fall between two of the marks in `other`, and return the lower."""
        marks = np.asarray(other, dtype=np.float64)
        top = self._high - (_CUMULATIVE_SLACK if marks.ndim else 0.0)
        inner = {mark for mark in marks.ravel().tolist() if self._low < mark < top}
        cuts = [self._low, *sorted(inner), self._high]
        piece = self._chance.pick(len(cuts) - 1, [high - low for low, high in pairwise(cuts)])
        self._low, self._high = cuts[piece : piece + 2]
        return np.float64(self._low)

    def refuse(self, *_: Any, **__: Any) -> NoReturn:
        """Stop at any use that a finite number of branches cannot cover."""
        raise Inexact("it uses a continuous random number other than by comparing it")

    __float__ = __int__ = __bool__ = __round__ = __neg__ = __abs__ = __array__ = refuse
    __add__ = __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = __pow__ = refuse
    __truediv__ = __rtruediv__ = __floordiv__ = __mod__ = __hash__ = refuse


class StandIn:
    """What numpy's generators and Python's have in common."""

    def __init__(self, chance: Chance) -> None:
        self._chance = chance

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        raise Inexact(f"it draws from `{name}`, whose outcomes cannot be listed")

    def seed(self, seed: Any = None) -> None:
        if seed is not None:
            raise Inexact("it seeds its generator as it runs, so its draws are not independent")

    def random(self, size: Any = None) -> Uniform:
        return self.uniform(size=size)

    def uniform(self, low: Any = 0.0, high: Any = 1.0, size: Any = None) -> Uniform:
        if size is not None or np.ndim(low) or np.ndim(high):
            raise Inexact("it draws an array of continuous random numbers")
        return Uniform(self._chance, low, high)

    def shuffle(self, values: Any) -> None:
        values[:] = [
            np.copy(values[at]) if isinstance(values, np.ndarray) else values[at]
            for at in self._distinct(len(values), len(values))
        ]

    def _distinct(self, count: int, wanted: int, weights: Any = None) -> list[int]:
        left, chosen = [1.0] * count if weights is None else list(weights), []
        for _ in range(wanted):
            chosen.append(self._chance.pick(count, left))
            left[chosen[-1]] = 0.0
        return chosen


class NumpyStandIn(StandIn):
    """The discrete draws of `numpy.random.Generator` and `RandomState`."""

    random_sample = StandIn.random

    def rand(self, *shape: int) -> Uniform:
        return self.random(shape or None)

    def integers(
        self, low: Any, high: Any = None, size: Any = None, dtype: Any = int, endpoint: bool = False
    ) -> Any:
        low, high = (0, low) if high is None else (low, high)
        counts = np.asarray(high, dtype=np.int64) - np.asarray(low, dtype=np.int64) + endpoint
        counts = counts if size is None else np.broadcast_to(counts, size)
        picks = [self._chance.pick(count) for count in counts.ravel().tolist()]
        return (np.reshape(picks, counts.shape) + low).astype(dtype)[()]

    randint = integers

    def choice(self, a: Any, size: Any = None, replace: bool = True, p: Any = None) -> Any:
        values = np.asarray(a) if np.ndim(a) else np.arange(a)
        weights = None if p is None else np.asarray(p, dtype=np.float64).tolist()
        if size is None:
            return values[self._chance.pick(len(values), weights)]
        wanted = int(np.prod(size))
        if replace:
            picks = [self._chance.pick(len(values), weights) for _ in range(wanted)]
        else:
            picks = self._distinct(len(values), wanted, weights)
        return values[np.reshape(picks, size).astype(np.int64)]

    def permutation(self, x: Any) -> Any:
        return self.choice(x, len(x) if np.ndim(x) else x, replace=False)

    def binomial(self, n: Any, p: Any, size: Any = None) -> Any:
        if np.ndim(n) or np.ndim(p) or n > 1000:
            raise Inexact("it draws from `binomial` with arrays, or with over 1,000 trials")
        weights = [comb(n, k) * float(p) ** k * (1 - float(p)) ** (n - k) for k in range(n + 1)]
        return self.choice(n + 1, size, p=weights)


class PythonStandIn(StandIn):
    """The discrete draws of the `random` module."""

    def choice(self, seq: Sequence[Any]) -> Any:
        return seq[self._chance.pick(len(seq))]

    def choices(self, population: Sequence[Any], weights: Any = None, *, k: int = 1) -> list[Any]:
        return [population[self._chance.pick(len(population), weights)] for _ in range(k)]

    def sample(self, population: Sequence[Any], k: int) -> list[Any]:
        return [population[at] for at in self._distinct(len(population), k)]

    def randrange(self, *bounds: int) -> Any:
        return self.choice(range(*bounds))

    def randint(self, a: int, b: int) -> Any:
        return self.randrange(a, b + 1)


@contextmanager
def global_generators(chance: Chance) -> Iterator[None]:
    """Send this thread's draws from `random` and `numpy.random` to `chance`, or refuse them."""
    owner: int | None = get_ident()
    originals = []
    for_numpy, fresh = NumpyStandIn(chance), np.random.default_rng

    def divert(module: Any, name: str, stand_in: Callable[..., Any]) -> None:
        originals.append((module, name, original := getattr(module, name)))

        def draw(*arguments: Any, **options: Any) -> Any:
            return (stand_in if get_ident() == owner else original)(*arguments, **options)

        setattr(module, name, draw)

    def late(stand_in: StandIn, name: str) -> Callable[..., Any]:
        return lambda *arguments, **options: getattr(stand_in, name)(*arguments, **options)

    try:
        for module, stand_in in ((random, PythonStandIn(chance)), (np.random, for_numpy)):
            for name, function in list(vars(module).items()):
                drawn_by = getattr(function, "__self__", None)
                if isinstance(drawn_by, random.Random | np.random.RandomState) or name == "seed":
                    divert(module, name, late(stand_in, name))
        divert(
            np.random, "default_rng", lambda seed=None: for_numpy if seed is None else fresh(seed)
        )
        yield
    finally:
        owner = None  # A module first imported meanwhile may have kept a diverted function.
        for module, name, original in originals:
            setattr(module, name, original)
