"""Models written and read back, in every format, and files that are not what they claim."""

import io
import pickle
import struct
import zipfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

import hullrl
from hullrl import InputError
from hullrl._files import atomic_write
from hullrl.model.transitions import from_columns

FORMATS = [".npz", ".csv", ".tsv", ".xlsx"]
PLAIN = {
    "state_ptr": [0, 2, 2],
    "indptr": [0, 1, 3],
    "indices": [1, 0, 1],
    "data": [1.0, 0.5, 0.5],
    "rewards": [[1.0, -1.0], [3.0, -2.0]],
    "gamma": 0.9,
    "initial": 0,
    "objectives": ["gold", "-time"],
}


def contents(mdp):
    """All that a model says, with the types of its labels."""
    steps = range(mdp.periods)
    return repr(
        (
            tuple(mdp.states),
            [mdp.outcomes(state, step=step) for state in mdp.states for step in steps],
            (mdp.criteria, mdp.discount, mdp.start, mdp.horizon, mdp.layout, mdp.notes),
            None if mdp.terminal_gains is None else (mdp.terminal_gains + 0.0).tolist(),
        )
    )


def rich_model():
    rows = [
        ((0, "é"), "=cmd()", "007", 0.1, 0.1 + 0.2, -1e-300),
        ((0, "é"), "=cmd()", "007", 0.9, 2.0, 5.0),
        ((0, "é"), 7, 7, 1.0, 1 / 3, 0.0),
        ("007", (True, 2.5, (None,)), (0, "é"), 1.0, 0.0, 1e90),
        (7, frozenset({1}), " end ", 1.0, 4.0, 4.0),
    ]
    mdp = hullrl.from_transitions(
        rows,
        objectives=["-net", "step"],
        minimize="step",
        units={"step": "€"},
        discount=[0.5, 1],
        start={"007": 0.25, 7: 0.75},
        horizon=4,
        terminal_values={" end ": [1, 2]},
    )
    return replace(mdp, layout={7: (0, 1), (0, "é"): (2, 3)}, notes={"bounds": [{"a": 0.5}]})


@pytest.mark.parametrize("suffix", FORMATS)
def test_a_model_with_everything_comes_back_whole(tmp_path, suffix):
    hullrl.write(rich_model(), path := tmp_path / f"model{suffix}")
    assert contents(hullrl.read(path)) == contents(rich_model())


@pytest.mark.parametrize("suffix", [".npz", ".csv"])
@pytest.mark.parametrize("name", hullrl.domains.BUILT_IN)
def test_built_in_models_come_back_whole(tmp_path, name, suffix):
    hullrl.write(mdp := hullrl.domains.BUILT_IN[name](), path := tmp_path / f"model{suffix}")
    assert contents(hullrl.read(path)) == contents(mdp)


words = st.text(max_size=4) | st.sampled_from(["a", "A", "NA", "007", "7", "-x", "a;=b", "state"])
labels = words | st.recursive(
    words | st.integers() | st.floats(allow_nan=False) | st.booleans(),
    lambda parts: st.lists(parts, max_size=3).map(tuple),
    max_leaves=3,
)


@st.composite
def models(draw):
    kind = draw(st.sampled_from([words, labels]))
    states, actions = (draw(st.lists(kind, min_size=1, max_size=4, unique=True)) for _ in "sa")
    names = ["gain", draw(words.filter(lambda name: name and "\0" not in name))]
    periods, size = draw(st.integers(1, 3)), len(states)
    random = np.random.default_rng(draw(st.integers(0, 2**32)))
    pairs = np.argwhere(random.random((periods * size, len(actions))) < 0.6).repeat(2, axis=0)
    following = np.minimum(pairs[:, 0] // size + 1, periods - 1)
    return from_columns(
        states=states,
        actions=actions,
        sources=pairs[:, 0],
        choices=pairs[:, 1],
        targets=following * size + random.integers(size, size=len(pairs)),
        probabilities=random.dirichlet([1, 1], len(pairs) // 2).ravel(),
        rewards=random.normal(size=(len(pairs), 2)) * 10.0 ** random.integers(-9, 9),
        periods=periods,
        objectives=names,
        settings={"discount": random.random(), "minimize": names[1:], "start": states[-1]},
    )


@settings(max_examples=120)
@given(mdp=models(), suffix=st.sampled_from(FORMATS))
def test_random_models_come_back_whole(tmp_path, mdp, suffix):
    hullrl.write(mdp, path := tmp_path / f"model{suffix}")
    assert contents(hullrl.read(path)) == contents(mdp)


def test_a_written_table_is_rectangular_and_survives_pandas(tmp_path):
    hullrl.write(mdp := hullrl.domains.resource_gathering(), path := tmp_path / "model.csv")
    assert contents(hullrl.read(pd.read_csv(path))) == contents(mdp)


@pytest.mark.parametrize("suffix", [".npz", ".csv"])
def test_options_replace_the_files_own(tmp_path, suffix):
    hullrl.write(rich_model(), path := tmp_path / f"model{suffix}")
    mdp = hullrl.read(path, discount_rate=0.25, start=(0, "é"), horizon=2, minimize=[])
    assert (mdp.discount, mdp.start, mdp.horizon, mdp.minimize) == (0.8, (0, "é"), 2, ())
    assert mdp.outcomes(7) == rich_model().outcomes(7)


def test_stored_settings_follow_their_columns(tmp_path):
    hullrl.write(rich_model(), path := tmp_path / "model.csv")
    mdp = hullrl.read(path, objectives=["Step"])
    assert (mdp.minimize, mdp.discount, mdp.criteria.titles()) == (("Step",), 1, ["Step (€)"])
    assert mdp.terminal_gains[mdp.states.index(" end ")] == [-2]


def test_a_plain_file_keeps_its_names_and_signs(tmp_path):
    np.savez(path := tmp_path / "plain.npz", **PLAIN)
    mdp = hullrl.read(path)
    assert (mdp.objectives, mdp.minimize, mdp.states) == (("gold", "-time"), (), range(2))
    assert mdp.outcomes(0) == [(0, 1, 1, 1, -1), (1, 0, 0.5, 3, -2), (1, 1, 0.5, 3, -2)]


def test_numpy_alone_reads_gains_with_costs_marked(tmp_path):
    rows = [("a", "x", "b", 1, 1, 1), ("a", "y", "a", 0.5, 2, 1), ("a", "y", "b", 0.5, 4, 3)]
    mdp = hullrl.from_transitions(rows, objectives=["gold", "time"], minimize="time", discount=0.9)
    hullrl.write(mdp, path := tmp_path / "model.npz")
    with np.load(path) as arrays:
        for name, expected in PLAIN.items():
            assert_array_equal(arrays[name], np.array(expected), strict=True)


def test_a_read_model_crosses_process_boundaries(tmp_path):
    hullrl.write(rich_model(), path := tmp_path / "model.npz")
    assert contents(pickle.loads(pickle.dumps(hullrl.read(path)))) == contents(rich_model())


@pytest.mark.parametrize("suffix", [".npz", ".csv"])
@pytest.mark.parametrize("label", [b"bytes", (1, float("nan")), (1, Path("x"))])
def test_a_label_that_would_change_is_refused_and_the_old_file_stays(tmp_path, label, suffix):
    mdp = hullrl.from_transitions([("a", "go", label, 1, 0)], objectives="gain", discount=1)
    (path := tmp_path / f"model{suffix}").write_text("old")
    with pytest.raises(InputError, match="cannot store the state"):
        hullrl.write(mdp, path, overwrite=True)
    assert path.read_text() == "old"


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"indices": [1, 0, 2]}, "leads to state 2"),
        ({"indices": [1.0, 0.0, 1.0]}, "list of integers"),
        ({"indptr": [0, 5, 3]}, "indptr must rise"),
        ({"data": [1, 0.9, 0.9]}, "sum to 1.8"),
        ({"rewards": [[1.0], [3.0]]}, "1 columns for 2 objectives"),
        ({"gamma": None}, "no array 'gamma'"),
        ({"gamma": 1.5}, "factor from 0 to 1"),
        ({"initial": -1}, "no state -1"),
        ({"objectives": np.array(["a", "b"], dtype=object)}, "pickled"),
        ({"outcome_rewards": np.zeros((3, 2))}, "not the expectation"),
        ({"periods": 0}, "periods must be"),
        ({"layout": [[5, 0, 0]]}, "each row of 'layout'"),
        ({"state_labels": np.frombuffer(b'["a","a"]', np.uint8)}, "label twice"),
        ({"state_labels": np.frombuffer(b'["a"]', np.uint8)}, "1 labels for 2 states"),
        ({"state_labels": np.frombuffer(b"[" * 10**5, np.uint8)}, "damaged"),
        ({"contents": ["horizon"]}, "'horizon' cannot be found"),
    ],
)
def test_bad_arrays_are_named(tmp_path, changes, message):
    arrays = {name: array for name, array in (PLAIN | changes).items() if array is not None}
    np.savez(path := tmp_path / "bad.npz", **arrays)
    with pytest.raises(InputError, match=message):
        hullrl.read(path)


def test_a_header_that_lies_about_its_shape_is_refused_before_allocating(tmp_path):
    header = io.BytesIO()
    shape = {"descr": "<f8", "fortran_order": False, "shape": (10**12,)}
    np.lib.format.write_array_header_1_0(header, shape)
    with zipfile.ZipFile(path := tmp_path / "liar.npz", "w") as archive:
        archive.writestr("data.npy", header.getvalue())
    with pytest.raises(InputError, match="does not hold"):
        hullrl.read(path)


def test_a_file_that_would_unpack_too_large_is_refused_unread(tmp_path):
    with zipfile.ZipFile(path := tmp_path / "bomb.npz", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("data.npy", b"")
        archive.getinfo("data.npy").file_size = 2**40
    with pytest.raises(InputError, match="at most 16 GB"):
        hullrl.read(path)


def test_any_changed_byte_or_cut_is_noticed_or_harmless(tmp_path):
    hullrl.write(rich_model(), path := tmp_path / "model.npz")
    whole, expected, refused = path.read_bytes(), contents(rich_model()), 0
    directory = struct.unpack("<I", whole[-6:-2])[0]
    places = [*range(0, directory, 17), *range(directory, len(whole), 2)]
    damaged = [whole[:at] + bytes([whole[at] ^ 0x41]) + whole[at + 1 :] for at in places]
    for data in [*damaged, *(whole[:at] for at in range(0, len(whole), 301))]:
        path.write_bytes(data)
        try:
            assert contents(hullrl.read(path)) == expected
        except InputError:
            refused += 1
    assert refused > len(places) / 2


def test_a_failed_write_leaves_the_old_file_and_no_other(tmp_path):
    def fill_the_disk():
        with atomic_write(path) as file:
            file.write(b"half")
            raise OSError("no space left")

    (path := tmp_path / "kept").write_text("old")
    with pytest.raises(OSError, match="no space"):
        fill_the_disk()
    assert (path.read_text(), list(tmp_path.iterdir())) == ("old", [path])


def test_writing_goes_through_a_link_and_keeps_permissions(tmp_path):
    (path := tmp_path / "private").touch(0o600)
    (link := tmp_path / "link").symlink_to(path)
    with atomic_write(link) as file:
        file.write(b"new")
    assert (link.is_symlink(), path.read_text(), path.stat().st_mode & 0o777) == (1, "new", 0o600)


def test_paths_that_cannot_work_are_explained(tmp_path):
    with pytest.raises(InputError, match="there is no file"):
        hullrl.read(tmp_path / "absent.csv")
    with pytest.raises(InputError, match=r"ends in \.csv"):
        hullrl.read(tmp_path / "model.xls")
    with pytest.raises(InputError, match="no directory"):
        hullrl.write(rich_model(), tmp_path / "absent" / "model.npz")
    with pytest.raises(InputError, match="from_transitions"):
        hullrl.read([("a", "go", "b", 1, 0)])
