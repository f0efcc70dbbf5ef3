"""The Markov chain that a policy induces: the form in which policies are evaluated and run."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from hullrl._arrays import Floats, Indices, gather, offsets_of
from hullrl.errors import InputError
from hullrl.model.mdp import MDP

MOST_SITUATIONS = 5_000_000


@dataclass(frozen=True, eq=False)
class Chain:
    """A model with a policy's choices filled in.

    A *situation* is a node of the model together with whatever the policy remembers. The chain
    need not count steps: whoever walks it stops at the model's horizon.

    Attributes
    ----------
    nodes : [situations]
        The model's node in each situation.
    indptr : [situations + 1]
        Each situation's moves. One without moves ends the episode.
    outcomes, targets : [moves]
        The model's outcome that each move is, and the situation that it leads to.
    starts, start_probabilities : [k]
        Where the episode begins.
    """

    nodes: Indices
    indptr: Indices
    outcomes: Indices
    targets: Indices
    starts: Indices
    start_probabilities: Floats


def mix(chains: Sequence[Chain], shares: Floats) -> Chain:
    """Return the chain that draws one of `chains` at the start, and stays in it."""
    firsts = offsets_of([len(chain.nodes) for chain in chains]).tolist()
    moved = [
        replace(chain, targets=chain.targets + first, starts=chain.starts + first)
        for chain, first in zip(chains, firsts, strict=False)
    ]
    return Chain(
        nodes=np.concatenate([chain.nodes for chain in moved]),
        indptr=offsets_of(np.concatenate([np.diff(chain.indptr) for chain in moved])),
        outcomes=np.concatenate([chain.outcomes for chain in moved]),
        targets=np.concatenate([chain.targets for chain in moved]),
        starts=np.concatenate([chain.starts for chain in moved]),
        start_probabilities=np.concatenate(
            [share * chain.start_probabilities for chain, share in zip(moved, shares, strict=True)]
        ),
    )


def explore[Memory: Hashable](
    mdp: MDP,
    origin: tuple[Indices, Floats],
    memory: Memory,
    choose: Callable[[int, Memory], int],
    remember: Callable[[Memory, int], Memory],
    *,
    steps: int | None = None,
) -> Chain:
    """Return the chain of a policy written in Python, by asking it in every situation it reaches.

    `choose(node, memory)` gives the position of its action, or -1 to end the episode, and
    `remember(memory, outcome)` its memory after that outcome. It is not asked in situations that
    take `steps` steps to reach.
    """
    situations = [(node, memory) for node in origin[0].tolist()]
    numbers = {situation: number for number, situation in enumerate(situations)}
    indptr, outcomes, targets = [0], [], []
    depth, deeper_from = 0, len(situations)
    for number, (node, held) in enumerate(situations):
        if number == deeper_from:
            depth, deeper_from = depth + 1, len(situations)
        first, last = mdp.state_ptr[node : node + 2].tolist()
        if last > first and depth != steps and (choice := choose(node, held)) >= 0:
            for outcome in range(mdp.indptr[first + choice], mdp.indptr[first + choice + 1]):
                following = (int(mdp.indices[outcome]), remember(held, outcome))
                if following not in numbers:
                    numbers[following] = len(situations)
                    situations.append(following)
                outcomes.append(outcome)
                targets.append(numbers[following])
        indptr.append(len(targets))
        if len(situations) > max(MOST_SITUATIONS, mdp.n_nodes):
            raise InputError(
                f"the policy meets over {MOST_SITUATIONS:,} combinations of state and memory; "
                "give the model a horizon, or estimate with `simulate`"
            )
    return Chain(
        nodes=np.array([node for node, _ in situations], dtype=np.int64),
        indptr=np.array(indptr, dtype=np.int64),
        outcomes=np.array(outcomes, dtype=np.int64),
        targets=np.array(targets, dtype=np.int64),
        starts=np.arange(len(origin[0])),
        start_probabilities=origin[1],
    )


def follow_rows(mdp: MDP, rows: Indices) -> tuple[Indices, Indices]:
    """Return `indptr` and `outcomes` of a chain whose situations play `rows`; -1 ends."""
    counts = np.zeros(len(rows), dtype=np.int64)
    indptr, outcomes = gather(mdp.indptr, rows[rows >= 0])
    counts[rows >= 0] = np.diff(indptr)
    return offsets_of(counts), outcomes
