"""From a model to its `System`: only what is needed, in an order in which it can be solved."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from hullrl._arrays import Flags, Floats, Indices, Narrow, owners_of
from hullrl._jit import lean_kernel
from hullrl.errors import UnboundedRewardError
from hullrl.model.graph import components
from hullrl.model.mdp import MDP
from hullrl.model.reachability import Moves
from hullrl.model.unroll import unroll
from hullrl.solvers.lanes import WIDTH
from hullrl.solvers.loops import EndlessReward, Loops, find_loops
from hullrl.solvers.system import ENDED, LEFT_OUT, Equations, System

_PLAYED, _DROPPED, _RESTS = range(3)


def reduce(mdp: MDP, *, everywhere: bool) -> System:
    """Return the system for all nodes, or for those that the start can reach."""
    mdp = unroll(mdp)
    roots = None if everywhere else mdp.start_states
    while True:
        try:
            return _with_start(_reduce(mdp, roots))
        except EndlessReward as error:
            # A paying cycle that the start cannot reach only rules out the states that can.
            spoilt = np.zeros(mdp.n_nodes, dtype=np.bool_)
            spoilt[error.nodes] = True
            spoilt |= _all_moves(mdp).approach(spoilt) >= 0
            if spoilt[mdp.start_states].any():
                raise UnboundedRewardError(str(error)) from None
            roots = np.flatnonzero(~spoilt) if roots is None else roots[~spoilt[roots]]


def _all_moves(mdp: MDP) -> Moves:
    return Moves(mdp.n_nodes, mdp.row_nodes, mdp.indptr, mdp.indices, mdp.probabilities)


def _reduce(mdp: MDP, roots: Indices | None) -> System:
    labels, order = components(mdp.indptr[mdp.state_ptr], mdp.indices, roots)
    roles, loops = np.zeros(len(mdp.gains), dtype=np.int8), None
    if mdp.discounts.max() < 1:
        return _build(mdp, labels, order, roles, loops)
    circling = np.zeros(len(roles), dtype=np.bool_)
    _mark_circling(mdp.state_ptr, mdp.indptr, mdp.indices, labels, circling)
    if circling.any():
        loops = find_loops(mdp, np.flatnonzero(circling))
        roles[loops.free_rows] = _DROPPED
        roles[loops.rests] = _RESTS
    system = _build(mdp, labels, order, roles, loops)
    if loops is None or (not system.is_cyclic and np.diff(system.equations.state_ptr).all()):
        return system  # No policy can go on for ever.
    policy, usable = _ending_policy(system)
    if (policy < 0).any():
        doomed = np.append(policy < 0, [False, False])[system.states]
        if doomed[mdp.start_states].any():
            state = mdp.state_of(int(mdp.start_states[doomed[mdp.start_states].argmax()]))
            raise UnboundedRewardError(
                f"at discount 1, no policy has a finite total from the start {state!r}: each may "
                "go on paying for ever; give a discount below 1, a horizon, or a way to end"
            )
        roles[system.origins[~usable]] = _DROPPED
        system = _build(mdp, labels, order[~doomed[order]], roles, loops)
        policy, _ = _ending_policy(system)
    return replace(system, first_policy=policy.astype(np.uint32))


def _ending_policy(system: System) -> tuple[Indices, Flags]:
    """Return rows that end the episode for certain, or -1, and which rows keep that possible."""
    state_ptr, indptr, targets, chances, leaks, *_ = system.equations
    leaky = np.flatnonzero(leaks)
    ends = indptr[leaky + 1].astype(np.int64)
    moves = Moves(
        system.size + 1,
        owners_of(state_ptr),
        indptr + np.append(0, np.cumsum(leaks > 0)),
        np.insert(targets, ends, system.size),
        np.insert(chances, ends, leaks[leaky]),
    )
    rows, usable = moves.surely_approach(np.arange(system.size + 1) == system.size)
    return rows[:-1], usable


def _build(
    mdp: MDP, labels: Indices, order: Indices, roles: NDArray[np.int8], loops: Loops | None
) -> System:
    joins = np.zeros(mdp.n_nodes, dtype=np.bool_)
    if loops is not None and len(loops.members):
        order = _grouped(order, loops.groups, joins)
    states, blocks = (
        np.full(mdp.n_nodes, LEFT_OUT),
        np.empty((len(order) // 2 * 2 + 2, 3), np.int64),
    )
    size, n_blocks = _number(mdp.state_ptr, order, labels, joins, states, blocks)
    discount, d = float(mdp.discounts.max()), mdp.n_objectives
    is_cyclic = bool(blocks[:n_blocks, 2].any())
    offsets = None if loops is None else loops.potential
    if mdp.terminal_gains is not None:
        offsets = np.tile(mdp.terminal_gains, (mdp.periods, 1)) * (states == ENDED)[:, None]
    n_rows, lanes = len(roles), d + (discount == 1 and is_cyclic)
    draft = Equations(
        state_ptr=np.zeros(size + 1, dtype=np.uint32),
        indptr=np.zeros(n_rows + 1, dtype=np.uint32),
        targets=np.empty(len(mdp.indices), dtype=np.uint32),
        chances=np.empty(len(mdp.indices)),
        leaks=np.empty(n_rows),
        rewards=np.zeros((-(-lanes // WIDTH), n_rows, WIDTH)),
        blocks=blocks[:n_blocks].copy(),
    )
    origins, levels = np.empty(n_rows, dtype=np.uint32), np.zeros(size, dtype=np.uint32)
    reward_sizes = np.zeros(d)
    gains = mdp.gains if offsets is None else _shifted(mdp, offsets, roles)
    n_rows, widest = _fill(
        mdp.state_ptr, mdp.indptr, mdp.indices, mdp.probabilities, gains, discount, roles, order,
        states, draft, origins, levels, reward_sizes,
    )  # fmt: skip
    n_entries = draft.indptr[n_rows]
    equations = draft._replace(
        indptr=draft.indptr[: n_rows + 1],
        targets=draft.targets[:n_entries],
        chances=draft.chances[:n_entries],
        leaks=draft.leaks[:n_rows],
        rewards=np.ascontiguousarray(draft.rewards[:, :n_rows]),
    )
    most_steps = np.inf if is_cyclic else float(levels.max(initial=0)) + 1
    return System(
        mdp=mdp,
        equations=equations,
        states=states,
        origins=origins[:n_rows],
        offsets=offsets,
        loops=loops,
        start=int(states[mdp.start_states[0]]),
        start_offset=np.zeros(d)
        if offsets is None
        else mdp.start_probabilities @ offsets[mdp.start_states],
        first_policy=equations.state_ptr[:-1],
        levels=levels,
        reward_sizes=np.where(reward_sizes > 0, np.maximum(reward_sizes, 1e-140), 1.0),
        decay=mdp.discounts / discount if discount else np.ones(d),
        most_steps=min(most_steps, 1 / (1 - discount)) if discount < 1 else most_steps,
        widest_row=widest,
    )


def _grouped(order: Indices, groups: Indices, joins: Flags) -> Indices:
    """Return `order` with each group's nodes together; mark those that follow their first."""
    places, inside = np.arange(len(order)), np.flatnonzero(groups[order] >= 0)
    _, firsts, numbers = np.unique(groups[order[inside]], return_index=True, return_inverse=True)
    places[inside] = inside[firsts][numbers]
    joins[order] = places != np.arange(len(order))
    return order[np.argsort(places, kind="stable")]


def _shifted(mdp: MDP, offsets: Floats, roles: NDArray[np.int8]) -> Floats:
    """Return the gains under which each node is worth `offsets` less."""
    gains = mdp.gains - offsets[mdp.row_nodes]
    if len(gains):
        ahead = np.add.reduceat(mdp.probabilities[:, None] * offsets[mdp.indices], mdp.indptr[:-1])
        gains += mdp.discounts * ahead * (roles != _RESTS)[:, None]
    gains.flags.writeable = False
    return gains


def _with_start(system: System) -> System:
    """Add a state that draws the start, if there is a draw to make."""
    mdp, old, size = system.mdp, system.equations, system.size
    if len(mdp.start_states) == 1 and system.start >= 0:
        return system
    states = system.states[mdp.start_states]
    acts = states >= 0
    equations = Equations(
        state_ptr=np.append(old.state_ptr, old.state_ptr[-1:] + 1),
        indptr=np.append(old.indptr, old.indptr[-1:] + np.uint32(acts.sum())),
        targets=np.append(old.targets, states[acts].astype(np.uint32)),
        chances=np.append(old.chances, mdp.start_probabilities[acts]),
        leaks=np.append(old.leaks, mdp.start_probabilities[~acts].sum()),
        rewards=np.pad(old.rewards, ((0, 0), (0, 1), (0, 0))),
        blocks=np.vstack([old.blocks, [size, size + 1, 0]]),
    )
    return replace(
        system,
        equations=equations,
        start=size,
        first_policy=np.append(system.first_policy, old.state_ptr[-1]),
        levels=np.append(system.levels, system.levels.max(initial=0) + np.uint32(1)),
        most_steps=system.most_steps + 1,
        widest_row=max(system.widest_row, int(acts.sum())),
    )


@lean_kernel
def _mark_circling(
    state_ptr: Indices, indptr: Indices, indices: Indices, labels: Indices, circling: Flags
) -> None:
    for node in range(len(labels)):
        for row in range(state_ptr[node], state_ptr[node + 1]):
            outcome = indptr[row]
            while outcome < indptr[row + 1] and labels[indices[outcome]] == labels[node]:
                outcome += 1
            circling[row] = outcome == indptr[row + 1] and labels[node] >= 0


_LONGEST_RUN = 2**15  # Acyclic blocks are cut to this length, so that work can pause between them.


@lean_kernel
def _number(
    state_ptr: Indices,
    order: Indices,
    labels: Indices,
    joins: Flags,
    states: Indices,
    blocks: Indices,
) -> tuple[int, int]:
    """Number the states and divide them into blocks; return how many there are of each."""
    size = count = first = 0
    for place in range(len(order)):
        node = order[place]
        if state_ptr[node] == state_ptr[node + 1]:
            states[node] = ENDED
            continue
        size += not joins[node]
        states[node] = size - 1
        if place + 1 == len(order) or labels[order[place + 1]] != labels[node]:
            cyclic = size - first > 1
            if (
                cyclic
                or count == 0
                or blocks[count - 1, 2]
                or size - blocks[count - 1, 0] > _LONGEST_RUN
            ):
                blocks[count, 0], blocks[count, 2] = first, cyclic
                count += 1
            blocks[count - 1, 1] = first = size
    return size, count


@lean_kernel
def _fill(
    state_ptr: Indices,
    indptr: Indices,
    indices: Indices,
    probabilities: Floats,
    gains: Floats,
    discount: float,
    roles: NDArray[np.int8],
    order: Indices,
    states: Indices,
    out: Equations,
    origins: Narrow,
    levels: Narrow,
    reward_sizes: Floats,
) -> tuple[int, int]:
    """Write the rows in the states' order; return their number and the most entries in one."""
    n_rows = n_entries = widest = block = 0
    d, lanes = gains.shape[1], len(out.rewards) * WIDTH
    for node in order:
        state = states[node]
        if state < 0:
            continue
        while state >= out.blocks[block, 1]:
            block += 1
        # A cyclic block keeps one level for all its states, at its first.
        head = out.blocks[block, 0] if out.blocks[block, 2] else state
        for row in range(state_ptr[node], state_ptr[node + 1]):
            if roles[row] == _DROPPED:
                continue
            first, leak, onward, loops = n_entries, 1 - discount, 0.0, False
            for outcome in range(indptr[row], indptr[row + 1]):
                target, chance = states[indices[outcome]], discount * probabilities[outcome]
                if target < 0 or roles[row] == _RESTS:
                    leak += chance
                elif target == state:
                    loops = True
                else:
                    out.targets[n_entries], out.chances[n_entries] = target, chance
                    n_entries, onward = n_entries + 1, onward + chance
                    if target < head:
                        levels[head] = max(levels[head], levels[target] + 1)
            if leak + onward == 0:  # It only loops, at a cost, for ever.
                continue
            repeats = 1 / (leak + onward) if loops else 1.0
            if loops:
                for entry in range(first, n_entries):
                    out.chances[entry] *= repeats
            for lane in range(d):
                out.rewards[lane // WIDTH, n_rows, lane % WIDTH] = repeats * gains[row, lane]
                reward_sizes[lane] = max(reward_sizes[lane], abs(gains[row, lane]))
            if d < lanes:
                out.rewards[d // WIDTH, n_rows, d % WIDTH] = 1.0
            out.leaks[n_rows], origins[n_rows] = repeats * leak, row
            n_rows, widest = n_rows + 1, max(widest, n_entries - first)
            out.indptr[n_rows] = n_entries
        out.state_ptr[state + 1] = n_rows
        if state + 1 == out.blocks[block, 1]:
            for member in range(head, state + 1):
                levels[member] = levels[head]
    return n_rows, widest
