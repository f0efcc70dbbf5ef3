"""Threshold results do not depend on large rewards that the compared totals do not contain."""

import json
import math

import numpy as np
import pytest
from click.testing import CliRunner
from numpy.testing import assert_allclose
from scipy.stats import binom

import hullrl
from hullrl import InputError, distribution, from_transitions, solve_threshold
from hullrl.cli import main
from hullrl.errors import MemoryLimitError
from hullrl.thresholds import neutral
from hullrl.thresholds.matrix import minimax

PENALTIES = [1e4, 1e9, math.pi * 1e11, 1e15]


def build_model(rows, discount=1, **settings):
    return from_transitions(rows, objectives=["reward"], discount=discount, **settings)


@pytest.mark.parametrize("penalty", PENALTIES)
@pytest.mark.parametrize("prize", [1, 0.1, math.sqrt(2)])
def test_coin_is_binomial_with_unused_penalty(prize, penalty):
    rows = [("s", "flip", "s", 0.5, 0), ("s", "flip", "s", 0.5, prize)]
    mdp = build_model([*rows, ("s", "crash", "s", 1, -penalty)], horizon=100)
    totals = distribution(mdp, {"s": "flip"})
    assert totals.exact
    for goal in ({"above": 50 * prize}, {"at_least": 51 * prize}):
        assert totals.prob(**goal) == pytest.approx(binom.sf(50, 100, 0.5))
        assert solve_threshold(mdp, **goal).lower == pytest.approx(binom.sf(50, 100, 0.5))
    with_tie = solve_threshold(mdp, above=50 * prize, tie=0.5)
    assert with_tie.value == pytest.approx(0.5)


@pytest.mark.parametrize("penalty", PENALTIES)
@pytest.mark.parametrize("prize", [1, math.sqrt(2)])
@pytest.mark.parametrize("sign", [-1, 1])
def test_reachable_outlier_does_not_affect_other_totals(sign, prize, penalty):
    rows = [("s", "flip", "s", 0.495, 0), ("s", "flip", "s", 0.495, prize)]
    mdp = build_model([*rows, ("s", "flip", "s", 0.01, sign * penalty)], horizon=20)
    expected = 0.99**20 * binom.sf(10, 20, 0.5) + (sign > 0) * (1 - 0.99**20)
    totals = distribution(mdp, {"s": "flip"})
    for goal in ({"above": 10 * prize}, {"at_least": 11 * prize}):
        assert totals.prob(**goal) == pytest.approx(expected)
        assert solve_threshold(mdp, **goal).value == pytest.approx(expected)


def test_reachable_outlier_keeps_discounted_bounds_narrow():
    # Without the crash, fair bits discounted by 1/2 are uniform on [0, 2].
    rows = [("first", "go", "end", 0.1, -1e15), ("first", "go", "s", 0.9, 0)]
    rows += [("s", "go", "s", 0.5, 0), ("s", "go", "s", 0.5, 2)]
    mdp = build_model(rows, discount=0.5)
    optimum = solve_threshold(mdp, above=0.7)
    totals = distribution(mdp, lambda state: "go")
    assert not totals.exact
    for lower, upper in (totals.bounds(above=0.7), (optimum.lower, optimum.upper)):
        assert lower - 1e-12 <= 0.9 * 0.65 <= upper + 1e-12
        assert upper - lower <= 0.005


@pytest.mark.parametrize("discount", [1, 0.9])
@pytest.mark.parametrize("penalty", [1, 1e15])
def test_threshold_near_zero_when_penalty_is_the_only_reward(penalty, discount):
    rows = [("s", "go", "end", 0.75, 0), ("s", "go", "end", 0.25, -penalty)]
    mdp = build_model(rows, discount=discount)
    totals = distribution(mdp, {"s": "go"})
    for goal, expected in (({"above": -1e-6}, 0.75), ({"at_least": 1e-8}, 0)):
        assert totals.prob(**goal) == solve_threshold(mdp, **goal).value == expected


@pytest.mark.parametrize("penalty", PENALTIES)
def test_switching_with_unused_penalty(penalty):
    rows = [("s", "go", "s", 0.5, -1), ("s", "go", "end", 0.5, -1)]
    mdp = build_model([*rows, ("s", "crash", "end", 1, -penalty)])
    assert hullrl.solve(mdp).switching(above=-3).bounds() == pytest.approx((0.75, 0.75))
    assert solve_threshold(mdp, above=0).curve().chances.max() == pytest.approx(1)


@pytest.mark.parametrize("penalty", PENALTIES)
def test_default_risk_policies_with_unused_penalty(penalty):
    rows = [("s", "sure", "end", 1, 1), ("s", "crash", "end", 1, -penalty)]
    rows += [("s", "mild", "end", 0.5, 2), ("s", "mild", "end", 0.5, 0.5)]
    rows += [("s", "bold", "end", 0.25, 4), ("s", "bold", "end", 0.75, 0)]
    assert hullrl.solve(build_model(rows)).with_risk().switching(above=3).value == 0.25


MODEL_KINDS = {
    "cents": (lambda rng: rng.integers(-300, 300) / 100, {"horizon": 4}),
    "real": (lambda rng: rng.normal(), {"horizon": 4}),
    "discounted": (lambda rng: rng.integers(-2, 3), {"horizon": 5, "discount": 0.8}),
    "stationary costs": (lambda rng: -rng.integers(0, 4), {}),
    "stationary signed": (lambda rng: rng.integers(-2, 3), {}),
}


def generate_rows(rng, sample_reward):
    rows = []
    for state in range(3):
        for action in "ab":
            for probability in rng.dirichlet([1, 1]) * 0.45:
                rows.append((state, action, int(rng.integers(3)), probability, sample_reward(rng)))
            rows.append((state, action, "end", 0.55, sample_reward(rng)))
    return rows


def compute_results(mdp, threshold):
    solution = hullrl.solve(mdp).with_risk([0.8, 1.2])
    optimum = solve_threshold(mdp, at_least=threshold)
    return [
        *(policy.certainty_equivalent() for policy in solution.extras),
        *distribution(mdp, lambda state: "a").bounds(at_least=threshold),
        *solution.switching(at_least=threshold).bounds(),
        optimum.lower,
        optimum.upper,
        distribution(mdp, optimum.policy).prob(at_least=threshold),
        solve_threshold(mdp, utility=lambda total: min(total, total / 2)).value,
    ]


@pytest.mark.parametrize(("seed", "penalty"), [(0, 1e7), (1, 1e12), (2, 1e15)])
@pytest.mark.parametrize("kind", MODEL_KINDS)
def test_unused_actions_and_states_change_no_result(kind, seed, penalty):
    sample_reward, settings = MODEL_KINDS[kind]
    rows = generate_rows(np.random.default_rng(seed), sample_reward)
    unused_rows = [
        (0, "crash", "end", 1, -penalty),
        (1, "enter", "trap", 1, -10),
        (2, "crash", 0, 1, -penalty),
        ("trap", "a", "trap", 0.1, -1),
        ("trap", "a", "end", 0.9, -penalty),
    ]
    mdp = build_model(rows, **settings)
    threshold = distribution(mdp, lambda state: "a").quantile(0.6)
    actual = compute_results(build_model(rows + unused_rows, **settings), threshold)
    assert_allclose(actual, compute_results(mdp, threshold), atol=1e-8)


@pytest.mark.parametrize("penalty", [1e6, 1e15])
@pytest.mark.parametrize("aim", [{"above": 0, "tie": 0.5}, {"utility": lambda total: total}])
def test_game_value_with_unused_penalties(aim, penalty):
    payoffs = {("a", "x"): 3, ("a", "y"): -1, ("b", "x"): -2, ("b", "y"): 1}
    unused = {("c", "x"): -penalty, ("c", "y"): -penalty, ("c", "z"): 0}
    unused |= {("a", "z"): penalty, ("b", "z"): penalty}
    games = [
        build_model([("s", pair, "s", 1, reward) for pair, reward in table.items()], horizon=4)
        for table in (payoffs, payoffs | unused)
    ]
    expected = hullrl.solve_game(games[0], **aim).value
    outcome = hullrl.solve_game(games[1], **aim)
    assert outcome.value == pytest.approx(expected)
    assert hullrl.best_response(games[1], outcome.policy, **aim).value == pytest.approx(expected)


def test_minimax_strategies_guarantee_the_value_with_outliers():
    payoffs = np.random.default_rng(0).normal(size=(500, 4, 4))
    payoffs[:, 0, :3] = -1e15
    payoffs[:, 1:, 3] = 1e15
    values, ours, theirs = minimax(payoffs)
    assert_allclose(np.einsum("na,nab->nb", ours, payoffs).min(axis=1), values, atol=1e-9)
    assert_allclose(np.einsum("nb,nab->na", theirs, payoffs).max(axis=1), values, atol=1e-9)


def test_goal_with_cost_sign_on_weighted_costs_is_refused(tmp_path):
    path = tmp_path / "costs.csv"
    path.write_text(
        "state,action,next_state,probability,cost,days\ns,go,end,0.5,100,1\ns,go,end,0.5,900,1\n"
    )
    mdp = hullrl.read(path, discount=1, minimize=["cost", "days"])
    for query in (
        lambda **goal: solve_threshold(mdp, weights=[1, 10], **goal).value,
        lambda **goal: hullrl.solve(mdp).switching(weights=[1, 10], **goal).value,
        distribution(mdp, {"s": "go"}, weights=[1, 10]).prob,
    ):
        assert query(at_least=-500) == query(below=-500) == 0.5
        with pytest.raises(InputError, match="use at_least=-500"):
            query(at_most=500)
        with pytest.raises(InputError, match="use below=-500"):
            query(above=500)
    command = ["threshold", str(path), "--discount", "1", "--minimize", "cost,days", "-w", "1,10"]
    assert "--at-least -500" in CliRunner().invoke(main, [*command, "--at-most", "500"]).stderr
    result = CliRunner().invoke(main, [*command, "--at-least", "-500", "--json"])
    assert json.loads(result.stdout)["optimum"] == 0.5


def test_memory_limit_is_not_treated_as_unbounded_reward(monkeypatch):
    def raise_memory_limit(*arguments):
        raise MemoryLimitError("insufficient memory")

    monkeypatch.setattr(neutral, "best_policy", raise_memory_limit)
    with pytest.raises(MemoryLimitError):
        neutral.fallback_policy(hullrl.domains.pizza(), np.ones(1))
