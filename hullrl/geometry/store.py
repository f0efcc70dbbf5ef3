"""Many hulls in flat arrays, and the description of a backup, as the kernels take them."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hullrl._arrays import Flags, Floats, Indices, Narrow, offsets_of, spans

FINISHED, NEEDS_SCRATCH, NEEDS_STORE = range(3)


class Store(NamedTuple):
    """Hull `s` is `counts[s]` tagged points from `firsts[s]`. New ones go after `used[0]`.

    With two objectives a hull's points are in order of the first, rising.
    """

    points: Floats
    tags: NDArray[np.int32]
    firsts: Indices
    counts: Indices
    used: Indices

    @classmethod
    def of(cls, points: Floats, tags: NDArray[np.int32], counts: Indices) -> Store:
        """Return the store of hulls that lie end to end."""
        offsets = offsets_of(counts)
        return cls(points, tags, offsets[:-1].copy(), counts, offsets[-1:].copy())

    def hull(self, index: int) -> Floats:
        """Return one hull's points."""
        return self.points[self.firsts[index] : self.firsts[index] + self.counts[index]]

    def part(self, first: int, end: int) -> Store:
        """Return a view of some hulls that lie end to end."""
        points = slice(self.firsts[first], self.firsts[end - 1] + self.counts[end - 1])
        return Store.of(self.points[points], self.tags[points], self.counts[first:end])

    def packed(self, spare: int = 0) -> Store:
        """Return the hulls end to end, with room for `spare` more points."""
        places = spans(self.firsts, self.counts)
        points = np.empty((len(places) + spare, self.points.shape[1]))
        tags = np.empty(len(points), dtype=np.int32)
        np.take(self.points, places, axis=0, out=points[: len(places)], mode="clip")
        tags[: len(places)] = self.tags[places]
        return Store.of(points, tags, self.counts)


class Backup(NamedTuple):
    """One application of `V(s) = hull of the union over rows of (reward + sum of p * V(target))`.

    A state that has a hull keeps it, and only takes in points that beat it by more than `allowed`
    times `tolerance`, `[1, d]`. So hulls never shrink, and sweeps end. Points are tagged by row.

    Attributes
    ----------
    decay : [d]
        A factor on the targets' values.
    losses, changed : [states]
        Set to how far the exact backup still exceeds the hull, as a multiple of `tolerance`, and
        to whether the hull grew.
    place : [1]
        How many of the listed states are done. A call returns after about `work` steps.
    """

    state_ptr: Narrow
    indptr: Narrow
    targets: Narrow
    chances: Floats
    rewards: Floats
    decay: Floats
    tolerance: Floats
    allowed: float
    losses: Floats
    changed: Flags
    place: Indices
    work: int
