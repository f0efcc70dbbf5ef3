"""The Boolean fields of `MDP` survive a round trip through a file, whatever `notes` holds."""

from dataclasses import replace

import pytest

import hullrl
from hullrl.archive.models import pack_model, unpack_model

NOTES = {"environment": "plant 3", "coverage": "full"}


@pytest.mark.parametrize("notes", [{}, NOTES])
@pytest.mark.parametrize("is_set", [False, True])
@pytest.mark.parametrize("suffix", [".npz"])
def test_flags_are_stored_independently_of_notes(tmp_path, notes, is_set, suffix):
    mdp = replace(hullrl.domains.food(), notes=notes, is_step_optional=is_set, is_estimated=is_set)
    path = tmp_path / f"model{suffix}"
    hullrl.write(mdp, path)
    restored = hullrl.read(path)
    assert restored.is_step_optional == is_set
    assert restored.is_estimated == is_set


def test_notes_imply_the_flags_in_a_file_without_them():
    arrays = pack_model(replace(hullrl.domains.food(), notes=NOTES))
    del arrays["is_step_optional"]
    del arrays["is_estimated"]
    restored = unpack_model(arrays)
    assert restored.is_step_optional
    assert restored.is_estimated


def test_large_penalty_does_not_hide_an_edited_reward():
    rows = [("s", "bet", "won", 0.5, 1), ("s", "bet", "lost", 0.5, 0), ("s", "x", "lost", 1, -1e12)]
    arrays = pack_model(hullrl.from_transitions(rows, objectives=["reward"], discount=1))
    arrays["rewards"] = arrays["rewards"] + [[2], [0]]
    with pytest.raises(hullrl.InputError, match="not the expectation"):
        unpack_model(arrays)
