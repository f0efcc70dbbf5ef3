"""Making sense of choices that no weight may explain all of."""

from bisect import bisect_left
from collections.abc import Hashable
from functools import cached_property, partial
from html import escape
from typing import Any

import numpy as np

from hullrl._arrays import Floats, as_count, frozen
from hullrl.errors import InputError
from hullrl.geometry.cells import allowed_cell
from hullrl.geometry.region import WeightRegion
from hullrl.policies.protocol import Seed, as_generator
from hullrl.selectors.demonstrations import Demonstrations, read_choices
from hullrl.selectors.inverse import region_of
from hullrl.selectors.lookahead import Lookahead
from hullrl.selectors.posterior import Posterior, as_temperature, draw
from hullrl.selectors.printing import in_words
from hullrl.selectors.regret import least_regret, regrets
from hullrl.selectors.weights import Selector

Choice = tuple[Hashable, ...]

_MOST_LISTED = 10


class Explanation:
    """What some choices say about the weights. Each part is worked out when first asked for.

    A choice's *regret* is how much less it is worth than the best action in its state, for a
    weight that sums to 1. A choice that was shown several times counts each time.
    """

    def __init__(self, selector: Selector, demonstrations: Demonstrations) -> None:
        self._shown, self._places = read_choices(selector, demonstrations)
        self._lookahead, self._table = Lookahead(selector, self._shown), selector.table
        self._counts = np.bincount(self._places, minlength=len(self._shown))
        self.objectives = selector.mdp.objectives
        if (hopeless := self._lookahead.hopeless).any():
            raise InputError(
                f"the choice {self._shown.label(int(hopeless.argmax()))!r} may lead to paying for "
                "ever, so its regret is infinite; leave it out, or give the model a discount"
            )

    def __repr__(self) -> str:
        return "\n".join(self._lines())

    def _repr_html_(self) -> str:
        return f"<pre>{escape(repr(self))}</pre>"

    @cached_property
    def region(self) -> WeightRegion:
        """The weights under which every choice is optimal, as from `weights_for`."""
        return region_of(self._lookahead, np.arange(len(self._shown)))

    @property
    def weight(self) -> Floats:
        """`[d]`: the weight of least total regret; the region's centre if that is not empty."""
        return frozen(self._fit[0], np.float64)

    @property
    def regrets(self) -> Floats:
        """`[demonstrations]`: the regret of each, in the order given, under `weight`."""
        return self._losses[self._places]

    @property
    def regret(self) -> float:
        """The total of `regrets`."""
        return float(self.regrets.sum())

    @property
    def gap(self) -> float:
        """At most how much lower the total could be under another weight, on these hulls."""
        return max(0.0, self.regret - self._fit[1])

    @property
    def unexplained(self) -> dict[Choice, float]:
        """The choices that are not optimal under `weight`, with their regrets, largest first."""
        worst = np.argsort(-self._losses, kind="stable")[: np.count_nonzero(self._losses)]
        return {self._shown.label(index): float(self._losses[index]) for index in worst.tolist()}

    @cached_property
    def conflict(self) -> list[Choice]:
        """Choices that no weight explains together, though it could without any one of them."""
        if self.region:
            return []
        suspects, core = np.argsort(-self._losses, kind="stable").tolist(), list[int]()

        def clashes(count: int) -> bool:
            return not region_of(self._lookahead, np.array(core + suspects[:count], dtype=np.int64))

        # The suspect that first brings a clash is needed for it, and those after it are not.
        while needed := bisect_left(range(len(suspects)), True, key=clashes):
            core.append(suspects[needed - 1])
            del suspects[needed - 1 :]
        return [self._shown.label(index) for index in sorted(core)]

    def posterior(
        self,
        temperature: float,
        *,
        prior: WeightRegion | None = None,
        samples: int = 2_000,
        seed: Seed = 0,
    ) -> Posterior:
        """Return the posterior if each action is taken with odds `exp(value / temperature)`.

        Parameters
        ----------
        temperature
            In units of value, for weights that sum to 1: an action worth this much less than
            another is taken `e` times less often.
        prior
            The prior is uniform on this region, or by default on all the weights that were solved.
        """
        allowed = [allowed_cell(len(self.objectives), self._table.walls)]
        region, temperature = WeightRegion(allowed, self.objectives), as_temperature(temperature)
        if not isinstance(prior, WeightRegion | None):
            raise InputError(f"prior must be a WeightRegion, not a {type(prior).__name__}")
        if prior is not None and not (region := region & prior):
            raise InputError("the prior holds none of the weights that were solved")
        likelihood = partial(self._lookahead.log_likelihoods, self._counts, temperature=temperature)
        drawn = draw(likelihood, region, as_count(samples, "samples", least=10), as_generator(seed))
        return Posterior(self.objectives, frozen(drawn, np.float64), temperature)

    def summary(self) -> dict[str, Any]:
        """Return all but the posterior as plain data for JSON."""
        return {
            "objectives": list(self.objectives),
            "choices": len(self._places),
            "region": self.region.summary(),
            "weight": self.weight.tolist(),
            "regret": self.regret,
            "gap": self.gap,
            "unexplained": [{"choice": c, "regret": r} for c, r in self.unexplained.items()],
            "conflict": self.conflict,
            "error": self._table.error.tolist(),
        }

    @cached_property
    def _fit(self) -> tuple[Floats, float]:
        if self.region:
            return self.region.center, 0.0
        return least_regret(self._lookahead, self._counts)

    @cached_property
    def _losses(self) -> Floats:
        return np.zeros(len(self._shown)) if self.region else regrets(self._lookahead, self.weight)

    def _lines(self) -> list[str]:
        count, weight = len(self._places), in_words(self.objectives, self.weight)
        choices = "this choice" if count == 1 else f"all {count:,} choices"
        if self.region:
            extent, *facts = self.region.describe()
            lines = [f"The weights that explain {choices}: {extent}", *_listed(facts, len(facts))]
            lines += ["", f"A weight inside: {weight}"]
        else:
            lines = [f"No weight explains {choices}. None fits even these together:"]
            lines += [*_listed([repr(choice) for choice in self.conflict]), ""]
            lines += [f"Least regret: {self.regret:.6g} in all, with the weight {weight}"]
            lines += _listed([f"{c!r} loses {r:.6g}" for c, r in self.unexplained.items()])
            if self.gap > 1e-3 * self.regret:
                lines.append(f"Another weight may lose up to {1.05 * self.gap:.2g} less.")
        if not self._table.exact:
            lines.append("A choice counts as optimal if it is within the solution's error.")
        return lines


def _listed(items: list[str], most: int = _MOST_LISTED) -> list[str]:
    more = [f"... and {len(items) - most:,} more"] * (len(items) > most)
    return [f"  {item}" for item in items[:most] + more]
