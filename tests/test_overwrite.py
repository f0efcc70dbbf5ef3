"""No writer replaces a file of another kind, or widens the permissions of one that it replaces."""

import os
import stat
from pathlib import Path

import numpy as np
import openpyxl
import pytest
from matplotlib.figure import Figure
from test_cli import TABLE, run

import hullrl
from hullrl import InputError
from hullrl._files import atomic_write
from hullrl._overwrite import detect_output_kind, get_figure_signature_options

EXPORT_SUFFIXES = [".csv", ".tsv", ".xlsx", ".json"]


@pytest.fixture(autouse=True)
def change_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def results():
    solution = hullrl.solve(hullrl.domains.food())
    policy = solution.policy([1, 0])
    simulation = hullrl.simulate(solution.mdp, policy, episodes=3, seed=0)
    return {"front": solution.front(), "policy": policy, "simulation": simulation}


@pytest.mark.parametrize("suffix", EXPORT_SUFFIXES)
def test_export_replaces_only_the_same_kind(results, suffix):
    path = Path(f"output{suffix}")
    for kind, result in results.items():
        hullrl.write(result, path, overwrite=True)
        hullrl.write(result, path)
        content = path.read_bytes()
        for other_kind in results.keys() - {kind}:
            with pytest.raises(InputError, match=f"holds a {kind}, not a {other_kind}.*--force"):
                hullrl.write(results[other_kind], path)
        assert path.read_bytes() == content


@pytest.mark.parametrize("suffix", [".csv", ".tsv", ".xlsx", ".npz", ".pomdp"])
def test_model_replaces_an_exported_model_or_an_empty_file(suffix):
    path = Path(f"model{suffix}")
    path.write_text(TABLE)
    with pytest.raises(InputError, match="overwrite=True"):
        hullrl.write(hullrl.domains.food(), path)
    path.write_text("")
    hullrl.write(hullrl.domains.food(), path)
    hullrl.write(hullrl.domains.racing_car(), path)
    assert detect_output_kind(path) == "model"


def test_user_files_that_resemble_exports_are_not_replaced(results):
    Path("choices.csv").write_text("state,action\nhome,walk\n")
    Path("actions.json").write_text('{"actions": ["walk"]}')
    hullrl.write(results["policy"], "edited.xlsx")
    workbook = openpyxl.load_workbook("edited.xlsx")
    workbook.active["A9"] = "Checked by hand"
    workbook.save("edited.xlsx")
    for name in ("choices.csv", "actions.json", "edited.xlsx"):
        with pytest.raises(InputError, match="not written by hullrl, or was edited"):
            hullrl.write(results["policy"], name)


def test_save_does_not_replace_other_arrays():
    solution = hullrl.solve(hullrl.domains.food())
    np.savez("data.npz", measurements=[1, 2])
    with pytest.raises(InputError, match="overwrite=True"):
        solution.save("data.npz")
    solution.save("data.npz", overwrite=True)
    solution.save("data.npz")
    assert detect_output_kind(Path("data.npz")) == "solution"


def test_force_is_required_to_replace_a_workbook_with_other_sheets():
    workbook = openpyxl.Workbook()
    workbook.create_sheet("budget")
    workbook.save("book.xlsx")
    assert "--force" in run("query food -w 1,2 -o book.xlsx").stderr
    assert "budget" in openpyxl.load_workbook("book.xlsx").sheetnames
    assert run("query food -w 1,2 -o book.xlsx --force").exit_code == 0
    assert run("query food -w 2,1 -o book.xlsx").exit_code == 0


@pytest.mark.parametrize("suffix", [".png", ".svg", ".pdf", ".jpg", ".eps"])
def test_only_signed_figures_are_recognised(suffix):
    path = Path(f"figure{suffix}")
    Figure(figsize=(1, 1)).savefig(path)
    assert detect_output_kind(path) is None
    Figure(figsize=(1, 1)).savefig(path, **get_figure_signature_options(suffix))
    assert detect_output_kind(path) == "figure"


def test_temporary_file_is_private_from_creation(monkeypatch):
    path = Path("private.csv")
    path.touch(0o600)
    initial_modes = []
    monkeypatch.setattr(
        os, "fchmod", lambda descriptor, _: initial_modes.append(os.fstat(descriptor).st_mode)
    )
    with atomic_write(path) as file:
        file.write(b"new")
    assert list(map(stat.S_IMODE, initial_modes)) == [0o600]


@pytest.mark.parametrize(("can_change_group", "expected_mode"), [(True, 0o640), (False, 0o600)])
def test_replacement_keeps_the_group_or_drops_its_access(
    monkeypatch, can_change_group, expected_mode
):
    available_groups = {os.getegid() + 1} if os.geteuid() == 0 else set(os.getgroups())
    other_groups = available_groups - {os.getegid()}
    if not other_groups:
        pytest.skip("the user belongs to only one group")
    group = min(other_groups)
    path = Path("shared.csv")
    path.touch(0o640)
    os.chown(path, -1, group)

    def refuse_change(*_):
        raise PermissionError

    if not can_change_group:
        monkeypatch.setattr(os, "fchown", refuse_change)
    with atomic_write(path) as file:
        file.write(b"new")
    assert stat.S_IMODE(path.stat().st_mode) == expected_mode
    assert (path.stat().st_gid == group) == can_change_group
