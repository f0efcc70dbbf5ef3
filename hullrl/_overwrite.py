"""The guard that keeps a writer from replacing a file of another kind."""

import csv
import json
import zipfile
import zlib
from collections.abc import Callable, Sequence
from itertools import islice
from pathlib import Path
from typing import Any, Literal

from hullrl._files import PathLike, writable_file
from hullrl.errors import InputError

type OutputKind = Literal["figure", "front", "model", "page", "policy", "simulation", "solution"]

_FIGURE_SIGNATURE = "Figure written by hullrl"
_FIGURE_METADATA_KEYS = {
    ".png": "Software",
    ".svg": "Creator",
    ".pdf": "Creator",
    ".eps": "Creator",
}
_SAMPLE_ROW_COUNT = 1_000
_POLICY_HEADERS = [
    [*mixture_columns, *step_columns, "state", "action"]
    for mixture_columns in ([], ["policy", "probability"])
    for step_columns in ([], ["step"])
]
# What the parsers raise on a file that is not in the format of its suffix.
_PARSE_ERRORS = (
    csv.Error,
    zipfile.BadZipFile,
    zlib.error,
    EOFError,
    LookupError,
    OSError,
    RuntimeError,
    SyntaxError,
    TypeError,
    ValueError,
)


def check_overwrite(path: PathLike, *kinds: OutputKind, overwrite: bool = False) -> None:
    """Raise `InputError` unless writing to `path` loses no data other than an earlier export.

    Parameters
    ----------
    *kinds
        The kinds of earlier export that may be replaced. A missing or empty file is always allowed.
    overwrite
        Allow any writable file to be replaced.
    """
    target = writable_file(path)
    if overwrite or not target.exists() or target.stat().st_size == 0:
        return
    existing_kind = detect_output_kind(Path(path).expanduser())
    if existing_kind in kinds:
        return
    if existing_kind is None:
        reason = "it was not written by hullrl, or was edited since"
    else:
        reason = f"it holds a {existing_kind}, not a {' or '.join(kinds)}"
    raise InputError(
        f"{str(path)!r} already exists, and {reason}; "
        "choose another path, or pass `overwrite=True` (--force) to replace it"
    )


def detect_output_kind(path: Path) -> OutputKind | None:
    """Return the kind of export in `path`, or None if hullrl did not write it."""
    detect_kind = _DETECTORS.get(path.suffix.lower(), _detect_figure_kind)
    try:
        return detect_kind(path)
    except _PARSE_ERRORS:
        return None


def get_figure_signature_options(suffix: str) -> dict[str, Any]:
    """Return the `savefig` options that let `check_overwrite` recognise the figure later."""
    metadata_key = _FIGURE_METADATA_KEYS.get(suffix.lower())
    if metadata_key is None:  # JPEG has a comment in place of metadata.
        return {"pil_kwargs": {"comment": _FIGURE_SIGNATURE}}
    return {"metadata": {metadata_key: _FIGURE_SIGNATURE}}


def _detect_table_kind(rows: Sequence[Sequence[Any]]) -> OutputKind | None:
    header = list(rows[0])
    if not all(isinstance(title, str) for title in header):
        return None
    if any(len(row) > len(header) for row in rows):
        return None
    if header[:4] == ["state", "action", "next_state", "probability"]:
        return "model" if header[-1] == "settings" else None
    if header in _POLICY_HEADERS:
        return "policy"
    if not all(isinstance(cell, int | float) for row in rows[1:] for cell in row):
        return None
    weight_count = sum(title.startswith("weight of ") for title in header)
    if header[0] == "policy" and len(header) == 1 + 2 * weight_count:
        return "front"
    return "simulation"


def _detect_delimited_kind(path: Path) -> OutputKind | None:
    delimiter = "\t" if path.suffix.lower() == ".tsv" else ","
    with path.open(encoding="utf-8-sig", newline="") as file:
        # Exports quote all text and end lines in CRLF, unlike a table typed with the same header.
        if not file.readline().endswith('"\r\n'):
            return None
        file.seek(0)
        reader = csv.reader(file, delimiter=delimiter, quoting=csv.QUOTE_NONNUMERIC)
        field_size_limit = csv.field_size_limit(2**31 - 1)  # A `settings` cell can be large.
        try:
            return _detect_table_kind(list(islice(reader, _SAMPLE_ROW_COUNT)))
        finally:
            csv.field_size_limit(field_size_limit)


def _detect_workbook_kind(path: Path) -> OutputKind | None:
    from openpyxl import load_workbook

    with path.open("rb") as file:
        workbook = load_workbook(file, read_only=True, keep_links=False)
        worksheet = workbook.worksheets[0]
        # Exports are streamed and record no dimensions; any editor records them when it saves.
        if len(workbook.sheetnames) > 1 or worksheet.max_row is not None:
            return None
        rows = worksheet.iter_rows(values_only=True)
        return _detect_table_kind(list(islice(rows, _SAMPLE_ROW_COUNT)))


def _detect_json_kind(path: Path) -> OutputKind | None:
    document = json.loads(path.read_text(encoding="utf-8"))
    if not isinstance(document, dict):
        return None
    if document.keys() >= {"objectives", "minimize", "discount", "points", "weights", "error"}:
        return "front"
    if document.keys() == {"objectives", "returns"}:
        return "simulation"
    if document.keys() != {"actions"}:
        return None
    is_policy = all(list(record) in _POLICY_HEADERS for record in document["actions"])
    return "policy" if is_policy else None


def _detect_archive_kind(path: Path) -> OutputKind | None:
    from numpy.lib.format import read_array

    with zipfile.ZipFile(path) as archive:
        array_names = {name.removesuffix(".npy") for name in archive.namelist()}
        with archive.open("contents.npy") as member:
            listed_names = read_array(member, allow_pickle=False).tolist()
    if array_names != {"contents", *listed_names} or "state_ptr" not in array_names:
        return None
    return "solution" if "format" in array_names else "model"


def _detect_pomdp_kind(path: Path) -> OutputKind | None:
    with path.open("rb") as file:
        return "model" if file.readline().endswith(b"with the hidden objective i.\n") else None


def _detect_page_kind(path: Path) -> OutputKind | None:
    return "page" if b'<section id="weights-section"' in path.read_bytes() else None


def _detect_figure_kind(path: Path) -> OutputKind | None:
    return "figure" if _FIGURE_SIGNATURE.encode() in path.read_bytes() else None


_DETECTORS: dict[str, Callable[[Path], OutputKind | None]] = {
    ".csv": _detect_delimited_kind,
    ".tsv": _detect_delimited_kind,
    ".xlsx": _detect_workbook_kind,
    ".json": _detect_json_kind,
    ".npz": _detect_archive_kind,
    ".hull": _detect_archive_kind,
    ".pomdp": _detect_pomdp_kind,
    ".html": _detect_page_kind,
    ".htm": _detect_page_kind,
}
