"""The extra policies of a solution's catalogue, and their points beside the front."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from hullrl._arrays import Choices, Floats, as_floats, frozen
from hullrl.errors import InputError, MemoryLimitError
from hullrl.model.mdp import MDP
from hullrl.model.objectives import Weight
from hullrl.policies.evaluation import evaluate
from hullrl.policies.named import NamedPolicy, Risk
from hullrl.policies.protocol import Policy
from hullrl.policies.score import Score
from hullrl.policies.simulation import simulate
from hullrl.policies.stakes import Stakes
from hullrl.policies.tabular import PolicyLike, TabularPolicy, UserPolicy, as_policy
from hullrl.thresholds.arena import nodes_of, stacked
from hullrl.thresholds.neutral import neutral_policy
from hullrl.thresholds.risk import RiskPolicy, RiskSolver, equivalent

# Rates, in units of one over the standard deviation of the risk-neutral total.
_SPREAD = (0.25, -0.25, 0.5, -0.5, 1, -1, 2, -2, 4, -4, 8, -8, 32, -32)
_EPISODES = 1_000
_STEEPEST = 700.0  # The log of the largest delta that a float holds.
_NEUTRAL_RATE = 1e-13
_BISECTIONS = 18


def risk_policies(
    mdp: MDP,
    deltas: ArrayLike | None,
    *,
    objective: str | None,
    weights: Weight | None,
    neutral: Callable[[Floats], TabularPolicy],
) -> list[NamedPolicy]:
    """Return the best policy for the utility of each delta; without `deltas`, a spread of them."""
    score = Score.checked(mdp, objective, weights)
    asked = None if deltas is None else _checked(deltas)
    stakes = Stakes(mdp, score.weight)
    usual = stacked(mdp, [neutral_policy(mdp, score.weight, neutral(score.weight))])[0]
    scale = _compute_reward_scale(stakes, usual)

    solve = RiskSolver(stakes, usual).best

    def named(delta: float, found: RiskPolicy) -> NamedPolicy:
        starts = found.equivalents[mdp.start_states]
        at_start = score.sign * equivalent(starts, mdp.start_probabilities, math.log(delta))
        equivalents = frozen(score.sign * found.equivalents + 0.0, np.float64)
        name = f"delta {delta:.10g}" + (f" on {score.name}" if mdp.n_objectives > 1 else "")
        return NamedPolicy(
            mdp, found.choices, name, Risk(delta, score.weight, equivalents, at_start)
        )

    policies, seen = [], {usual.tobytes()}
    for delta in _spread(stakes, usual, scale) if asked is None else asked:
        found = solve(math.log(delta))
        if found is None and asked is not None:
            raise _diverges(delta, solve, scale)
        if found is not None and (asked is not None or found.choices.tobytes() not in seen):
            seen.add(found.choices.tobytes())
            policies.append(named(delta, found))
    return policies


def _checked(deltas: ArrayLike) -> list[float]:
    numbers = np.atleast_1d(as_floats(deltas, "deltas"))
    if numbers.ndim != 1 or (numbers <= 0).any():
        raise InputError(
            f"deltas is a list of positive numbers, not {deltas!r}: "
            "one above 1 seeks risk, and one below 1 avoids it"
        )
    return list(numbers.tolist())


def _compute_reward_scale(stakes: Stakes, choices: Choices) -> float:
    """Return the largest inlier reward magnitude of a policy, or else the model's smallest."""
    mdp = stakes.mdp
    chain = TabularPolicy(mdp, choices).chain(mdp)
    assert chain is not None
    magnitudes = np.abs(stakes.parts)
    if not magnitudes[:, chain.outcomes].any():
        return float(magnitudes[magnitudes > 0].min()) if magnitudes.any() else 1.0
    support = (chain.outcomes, chain.nodes % mdp.n_states)
    return Stakes(mdp, stakes.weight, support=support).inlier_bound


def _spread(stakes: Stakes, usual: Choices, scale: float) -> list[float]:
    """Return deltas from mild to bold on both sides, in proportion to the risk-neutral spread."""
    mdp = stakes.mdp
    # Only the score has to end; an objective that does not count is discounted to nothing.
    scored = replace(mdp, discounts=np.where(stakes.weight != 0, mdp.discounts, 0))
    returns = simulate(scored, TabularPolicy(scored, usual), episodes=_EPISODES, seed=0).returns
    totals = returns * mdp.criteria.signs @ stakes.weight
    deviation = float(np.std(totals))
    deviations = [deviation if deviation > 1e-12 * np.abs(totals).mean() else scale]
    if deviation > 10 * scale * stakes.effective_horizon:
        deviations.append(scale)  # Outliers dominate `deviation`; the other rewards need rates too.
    rates = np.clip(np.outer(np.reciprocal(deviations), _SPREAD).ravel(), -_STEEPEST, _STEEPEST)
    # Two significant digits of the rate, so that names are short.
    digits = [2 - math.floor(math.log10(abs(rate))) for rate in rates]
    return [float(f"{math.exp(rate):.{max(n, 2)}g}") for rate, n in zip(rates, digits, strict=True)]


def _diverges(
    delta: float, solve: Callable[[float], RiskPolicy | None], scale: float
) -> InputError:
    def edge(bad: float) -> float:
        while abs(bad) > _NEUTRAL_RATE / scale and solve(bad / 4) is None:
            bad /= 4
        good = bad / 4
        for _ in range(_BISECTIONS):
            middle = (good + bad) / 2
            good, bad = (good, middle) if solve(middle) is None else (middle, bad)
        return good

    rate = math.log(delta)
    opposite = -math.copysign(min(_STEEPEST, 100 / scale), rate)
    other = edge(opposite) if solve(opposite) is None else math.copysign(math.inf, opposite)
    low, high = map(_delta_text, sorted((edge(rate), other)))
    cause = "every policy has an infinitely bad" if delta < 1 else "a policy has an infinitely good"
    return InputError(
        f"the utility diverges for delta {delta:.10g}: {cause} expected utility, as long episodes "
        f"outweigh their rarity; usable deltas lie between {low} and {high}"
    )


def _delta_text(rate: float) -> str:
    """Return the delta of `rate`, with more digits the nearer it is to 1."""
    zeros = -math.floor(math.log10(abs(rate))) - 1 if 0 < abs(rate) < 1 else 0
    return f"{math.exp(rate):.{6 + zeros}g}"


def own_policies(
    mdp: MDP, policies: Iterable[PolicyLike] | Mapping[str, PolicyLike], first_number: int
) -> list[NamedPolicy]:
    """Return a user's policies as tables, numbered from `first_number` unless they have names."""
    named: Iterable[tuple[Any, Any]]
    if isinstance(policies, Mapping) and all(map(_is_policy, policies.values())):
        named = policies.items()
    elif isinstance(policies, Iterable) and not isinstance(policies, Mapping | str):
        numbered = enumerate(policies, first_number)
        named = ((getattr(policy, "name", f"own {n}"), policy) for n, policy in numbered)
    else:
        raise InputError("give a list of policies, or {name: policy}; for one, write [policy]")
    tables = []
    for name, policy in named:
        risk = policy.risk if isinstance(policy, NamedPolicy) and policy.mdp is mdp else None
        tables.append(NamedPolicy(mdp, _tabulated(mdp, as_policy(policy)), str(name), risk))
        evaluate(mdp, tables[-1])  # Refuses one that has no expected rewards.
    return tables


def _is_policy(value: Any) -> bool:
    return isinstance(value, Policy | Mapping) or callable(value)


def _tabulated(mdp: MDP, policy: Policy) -> Choices:
    if isinstance(policy, TabularPolicy) and policy.mdp is mdp:
        return policy.choices
    tabular = isinstance(policy, TabularPolicy)
    if not (tabular or isinstance(policy, UserPolicy)) or policy.chain(mdp) is None:
        raise InputError(
            "the catalogue holds policies that choose by state, and by step within a horizon; "
            "this one also needs the total, a draw or a search"
        )
    layers = mdp.periods
    if policy.timed:
        layers = max(layers, len(policy.choices) if tabular else mdp.horizon or 1)  # type: ignore[attr-defined]
    choices = np.full((layers, mdp.n_states), -1, dtype=np.int32)
    nodes = nodes_of(mdp, layers)
    for step, state in np.argwhere(np.diff(mdp.state_ptr)[nodes][: mdp.horizon] > 0).tolist():
        try:
            action = policy.action(mdp.states[state], step=step)
            choices[step, state] = mdp.choice(int(nodes[step, state]), action)
        except InputError, LookupError:  # It need not cover states that it never reaches.
            continue
    return choices


def extra_points(mdp: MDP, extras: Sequence[NamedPolicy], state: Any, step: int) -> Floats:
    """Return `[k, d]`: each policy's expected rewards, or NaN where it has none from `state`."""
    mdp.origin(state, step)
    points = np.full((len(extras), mdp.n_objectives), np.nan)
    for point, policy in zip(points, extras, strict=True):
        try:
            point[:] = evaluate(mdp, policy, state, step=step)
        except MemoryLimitError:
            raise
        except InputError:  # It does not cover the state, or never ends from there.
            continue
    return points
