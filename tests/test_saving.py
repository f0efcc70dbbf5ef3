"""Saved solutions, exports, and the commands that use them."""

import csv
import json
import os
import pickle
from dataclasses import fields, replace
from pathlib import Path

import numpy as np
import openpyxl
import pytest
from click.testing import CliRunner
from numpy.testing import assert_allclose, assert_array_equal

import hullrl
from hullrl import InputError
from hullrl.cli import main
from hullrl.policies.mixture import Mixture
from hullrl.policies.named import NamedPolicy

FORMAT_1 = Path(__file__).parent / "data" / "format-1.hull"
HOME = ("home", 0)


def commute(**settings):
    """Walk for (40, 0); or ride for (5, 2) and then, half the time, wait for (20, 0) more."""
    rows = [
        (HOME, "walk", 7, 1.0, 40, 0),
        (HOME, "ride", 7, 0.5, 0, 2),
        (HOME, "ride", "007", 0.5, 10, 2),
        ("007", "=wait()", 7, 1.0, 20, 0),
    ]
    names = ["minutes", "fare"]
    return hullrl.from_transitions(
        rows, objectives=names, minimize=names, **{"discount": 0.5, **settings}
    )


def catalogued():
    solution = hullrl.solve(commute())
    walker = NamedPolicy(solution.mdp, np.array([0, 0, -1]), "walker")
    return replace(solution, extras=(walker,))


def test_a_file_of_format_1_opens():
    solution = hullrl.load(FORMAT_1)
    assert solution.mdp.states == (HOME, "007", 7)
    assert_allclose(solution.front().points, [[10, 2], [40, 0]])
    assert [solution.action([1, fare], HOME) for fare in (14, 16)] == ["ride", "walk"]
    assert solution.value({"minutes": 1}, "007") == pytest.approx(-20)
    assert (solution.extras[0].name, solution.extras[0].action(HOME)) == ("walker", "walk")


@pytest.mark.parametrize(
    ("settings", "options"),
    [
        ({}, {}),
        ({}, {"states": "start"}),
        ({"horizon": 1, "terminal_values": {"007": [3, 1]}}, {}),
        ({"discount": [0.5, 0.9]}, {}),
        ({"discount": 1, "start": {HOME: 0.5, "007": 0.5}}, {}),
    ],
)
def test_a_solution_comes_back_bit_for_bit(tmp_path, settings, options):
    solution = hullrl.solve(commute(**settings), **options)
    solution.save(path := tmp_path / "commute.hull")
    loaded = pickle.loads(pickle.dumps(hullrl.load(path)))
    for part in fields(solution.table):
        assert_array_equal(*(getattr(s.table, part.name) for s in (loaded, solution)), strict=True)
    assert loaded.summary() == solution.summary()
    assert loaded.policy([1, 1]).action(HOME, step=0) == "ride"
    assert hullrl.read(path).outcomes(HOME) == solution.mdp.outcomes(HOME)


def test_risk_policies_are_kept(tmp_path):
    solution = hullrl.solve(commute(discount=1)).with_risk([0.5, 1.5], objective="minutes")
    solution.save(path := tmp_path / "risk.hull")
    kept = [
        [(p.delta, p.certainty_equivalent()) for p in s.extras]
        for s in (solution, hullrl.load(path))
    ]
    assert kept[0] == kept[1] != []


def test_a_full_disk_leaves_the_old_file_whole(tmp_path, monkeypatch):
    def full(_):
        raise OSError("no space left on device")

    (path := tmp_path / "old.hull").write_bytes(FORMAT_1.read_bytes())
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match="no space"):
        hullrl.solve(commute(discount=1)).save(path)
    assert (path.read_bytes(), list(tmp_path.iterdir())) == (FORMAT_1.read_bytes(), [path])


def rewritten(path, changes):
    with np.load(FORMAT_1) as arrays, path.open("wb") as file:
        np.savez(file, **{n: a for n, a in {**arrays, **changes}.items() if a is not None})
    return path


def test_other_files_are_told_apart(tmp_path):
    path = tmp_path / "other.hull"
    for changes in ({}, {"indices": np.array([None])}):
        with pytest.raises(InputError, match=r"format 2.*upgrade"):
            hullrl.load(rewritten(path, {"format": 2, **changes}))
    with pytest.raises(InputError, match="not a saved solution"):
        hullrl.load(rewritten(path, {"format": None}))
    for data in (b"", pickle.dumps({}), FORMAT_1.read_bytes()[:-30]):
        path.write_bytes(data)
        with pytest.raises(InputError, match=r"other\.hull.*cut short, damaged"):
            hullrl.load(path)


def test_no_missing_or_misshapen_array_gets_through(tmp_path):
    with np.load(FORMAT_1) as stored:
        arrays = dict(stored)
    for name, array in arrays.items():
        wrong = [None, np.zeros((2, 2, 2)), np.array([None])]
        if array.ndim and name != "contents":
            wrong += [array[:0]] + ([array + 100] if array.dtype.kind == "i" else [])
        for other in wrong:
            with pytest.raises(InputError):
                hullrl.load(rewritten(tmp_path / "bad.hull", {name: other})).value([1, 1], HOME)


@pytest.mark.parametrize(
    ("name", "value"),
    [("error", 0), ("ties", np.inf), ("scale", 5e-324), ("points", 1e300), ("points", 0)],
)
def test_numbers_that_no_solve_gives_are_refused(tmp_path, name, value):
    hullrl.solve(commute()).save(path := tmp_path / "edited.hull")
    with np.load(path) as file:
        arrays = dict(file)
    arrays[f"table/{name}"][...] = value
    with path.open("wb") as file:
        np.savez(file, **arrays)
    with pytest.raises(InputError, match="hull table is damaged"):
        hullrl.load(path)


@pytest.mark.parametrize("method", ["bellman", "linear-support"])
@pytest.mark.parametrize("settings", [{}, {"horizon": 0}, {"start": "end"}, {"discount": 0}])
@pytest.mark.parametrize("paid", [(0, 0), (1e-300, 1), (1e-200, 1e100), (1e-100, 1e-9)])
def test_extreme_solutions_are_not_taken_for_damage(tmp_path, method, settings, paid):
    rows = [("in", "stay", "in", 1, *paid), ("in", "go", "end", 1, 0, 0)]
    mdp = hullrl.from_transitions(rows, objectives=["a", "b"], **{"discount": 0.9, **settings})
    (solution := hullrl.solve(mdp, method="auto" if "horizon" in settings else method)).save(
        path := tmp_path / "extreme.hull"
    )
    assert_array_equal(hullrl.load(path).table.points, solution.table.points)


def table_in(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.reader(file, quoting=csv.QUOTE_NONNUMERIC))


def test_a_front_exports_in_the_users_sign_with_a_weight_for_each_point(tmp_path):
    front = hullrl.solve(commute(units={"fare": "€"})).front()
    hullrl.write(front, tmp_path / "front.csv")
    hullrl.write(front, tmp_path / "front.json")
    header, ride, walk = table_in(tmp_path / "front.csv")
    assert header == ["policy", "minutes", "fare (€)", "weight of minutes", "weight of fare"]
    assert_allclose([ride[:3], walk[:3]], [[0, 10, 2], [1, 40, 0]])
    assert ride[4] / ride[3] < 15 < walk[4] / walk[3]
    assert json.loads((tmp_path / "front.json").read_text())["points"] == [ride[1:3], walk[1:3]]


def test_a_policy_exports_with_its_labels_as_text(tmp_path):
    policy = hullrl.solve(commute()).policy([1, 1])
    for suffix in ("csv", "xlsx", "json"):
        hullrl.write(policy, tmp_path / f"policy.{suffix}")
    assert table_in(tmp_path / "policy.csv")[1:] == [["('home', 0)", "ride"], ["007", "'=wait()"]]
    cells = openpyxl.load_workbook(tmp_path / "policy.xlsx").active[3]
    assert [(cell.value, cell.data_type) for cell in cells] == [("007", "s"), ("=wait()", "s")]
    assert json.loads((tmp_path / "policy.json").read_text())["actions"] == [
        {"state": ["home", 0], "action": "ride"},
        {"state": "007", "action": "=wait()"},
    ]


@pytest.mark.parametrize(
    "label", ["=1+1", "+1+1", "-1+1", "@SUM(1)", "\t=1", " =1", "a;=1", "a\r=1"]
)
def test_no_written_cell_begins_a_formula(tmp_path, label):
    mdp = hullrl.from_transitions([(label, label, "end", 1, 1)], objectives=label, discount=1)
    solution = hullrl.solve(mdp)
    for thing in (mdp, solution, solution.policy([1])):
        hullrl.write(thing, path := tmp_path / "out.csv", overwrite=True)
        cells = [cell for row in table_in(path) for cell in row if isinstance(cell, str)]
        pieces = ";".join(cells).replace("\r", ";").split(";")
        assert not any(piece.lstrip().startswith(tuple("=+-@")) for piece in pieces)


def test_a_timed_mixture_exports_each_part_and_step(tmp_path):
    solution = hullrl.solve(commute(horizon=2))
    mixture = Mixture([solution.policy([1, 0]), solution.policy([0, 1])], np.array([0.25, 0.75]))
    hullrl.write(mixture, path := tmp_path / "mixture.csv")
    header, *rows = table_in(path)
    assert header == ["policy", "probability", "step", "state", "action"]
    assert [(*row[:3], row[4]) for row in rows if row[3] != "007"] == [
        (0, 0.25, 0, "ride"),
        (0, 0.25, 1, "ride"),
        (1, 0.75, 0, "walk"),
        (1, 0.75, 1, "walk"),
    ]


@pytest.fixture
def run(tmp_path, monkeypatch):
    def run(line, code=0):
        result = CliRunner().invoke(main, line.split(), catch_exceptions=False)
        assert result.exit_code == code, result.output
        return json.loads(result.stdout) if "--json" in line and not code else result.output

    monkeypatch.chdir(tmp_path)
    hullrl.write(commute(), "commute.csv")
    return run


def test_solve_then_query_then_simulate(run):
    assert_allclose(run("solve commute.csv -o c.hull --json")["points"], [[10, 2], [40, 0]])
    answer = run("query c.hull --weights minutes=1,fare=2 --json -o policy.csv")
    assert (answer["state"], answer["action"]) == (["home", 0], "ride")
    assert_allclose([answer["value"], *answer["point"]], [-14, 10, 2])
    assert table_in(Path("policy.csv"))[1] == ["('home', 0)", "ride"]
    assert "take action 'walk'" in run("query c.hull -w 1,20 --state home,0")
    assert "the episode is over" in run("query c.hull -w 1,20 --state 7")
    assert_allclose(run("query c.hull --state 007 --json")["points"], [[20, 0]])
    played = run("simulate c.hull -w 1,2 --episodes 4000 --json -o returns.csv")
    assert abs(played["mean"][0] - 10) < 4 * played["standard_error"][0] < 1
    assert {tuple(row) for row in table_in(Path("returns.csv"))[1:]} == {(0, 2), (20, 2)}
    assert run("simulate c.hull -w 1,2") == run("simulate commute.csv -w 1,2")


def test_options_are_never_ignored_for_a_saved_solution(run):
    run("solve commute.csv -o c.hull")
    assert_allclose(run("query c.hull -w 1,0 --discount 1 --json")["point"], [15, 2])
    assert run("query c.hull -w 1,0 --horizon 2 --state home,0 --step 1 --json")["value"] == -5
    assert "`step`" in run("query c.hull -w 1,0 --horizon 2 --state home,0", code=1)


def test_a_start_distribution_has_an_action_for_each_state(run):
    hullrl.write(commute(start={HOME: 0.5, "007": 0.5}), "spread.npz")
    answer = run("query spread.npz -w 1,0 --json")
    assert [move["action"] for move in answer["actions"]] == ["ride", "=wait()"]
    assert answer["value"] == pytest.approx(-15)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("solve commute.csv -o ./commute.csv", "would destroy the command's input"),
        ("solve commute.csv -o front.pdf", "must end in .hull, .csv"),
        ("solve commute.csv -o absent/front.csv", "no directory"),
        ("solve commute.csv --constants B=1", "--constants is for PRISM and Storm files"),
        ("solve absent.csv", "there is no file"),
        ("solve resource-gatherin", "did you mean 'resource-gathering'"),
        ("query commute.csv -w 1,2,3", "one number for each of minutes, fare"),
        ("query commute.csv -w 1,1 --state 070", "has no state '070'"),
        ("simulate commute.csv", "say which policy to play"),
    ],
)
def test_a_mistake_gets_one_message_and_changes_nothing(run, line, message):
    before = Path("commute.csv").read_bytes()
    assert message in run(line, code=1)
    assert [path.read_bytes() for path in Path().iterdir()] == [before]


if (
    __name__ == "__main__"
):  # Writes the file of format 1. Once that is released, never run it again.
    catalogued().save(FORMAT_1)
