"""The cells of a CSV or TSV file."""

import codecs
import csv
import io
import re
import unicodedata
import warnings
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import webencodings
from numpy.typing import NDArray

from hullrl.errors import InputError
from hullrl.io.tables.grids import (
    MOST_TITLE_LINES,
    Grid,
    check_cells,
    check_size,
    find_header,
    key_of,
)

_BLOCK = 2**17  # Bytes decoded at a time. The header is sought in the first block.


def text_grid(
    path: Path, required: Sequence[str], labels: Collection[str], encoding: str, decimal: str | None
) -> Grid:
    """Return the cells of a CSV or TSV file. Columns with keys in `labels` stay text."""
    check_size(path.stat().st_size)
    blocks = _decoded(path, encoding)
    head, n_lines = next(blocks)
    n_lines = max([n_lines, *(count for _, count in blocks)])
    delimiter, at, titles = find_header(
        ((mark, at, row) for mark in ",;\t|" for at, row in enumerate(_top(head, mark))), required
    )
    width = max(len(row) for row in _top(head, delimiter)[at:])
    check_cells(n_lines, width)
    titles += [""] * (width - len(titles))
    body = _body(path, encoding, head, delimiter, at + 1)
    mark = decimal or ("," if delimiter == ";" else ".")
    worded = [key_of(title) in labels for title in titles]
    columns = _parse(body, delimiter, mark, worded, at + 1)
    counted = [column for column, words in zip(columns, worded, strict=True) if not words]
    if decimal or _proves(counted, mark):
        return Grid(titles, columns, at + 2, delimiter, mark)
    # Only the numbers' own text can tell what their points and commas mean.
    return Grid(titles, _parse(body, delimiter, mark, [True] * width, at + 1), at + 2, delimiter)


def _decoded(path: Path, encoding: str) -> Iterator[tuple[str, int]]:
    """Yield the text in blocks, each with about the number of lines so far."""
    try:
        "a".encode(encoding)  # Unlike `lookup`, this refuses codecs that are not of text.
    except LookupError, TypeError, ValueError:
        raise InputError(f"there is no encoding {encoding!r}; try 'utf-8' or 'cp1252'") from None
    stated = webencodings.Encoding(encoding, codecs.lookup(encoding))  # A byte-order mark wins.
    decoder, lines = webencodings.IncrementalDecoder(stated, errors="strict"), np.ones(2, int)
    with path.open("rb") as file:
        for block in chain(iter(lambda: file.read(_BLOCK), b""), [b""]):
            try:
                text = decoder.decode(block, final=not block)
            except UnicodeError as error:
                line = lines[0] + block.count(b"\n", 0, getattr(error, "start", 0))
                raise InputError(
                    f"line {line} is not {encoding.upper()} text; save the table as 'CSV UTF-8', "
                    "or name its encoding: `encoding='cp1252'` (--encoding) for Western Europe"
                ) from None
            if (at := text.find("\0")) >= 0:  # The parser would silently cut the cell there.
                line = lines[0] + text.count("\n", 0, at)
                raise InputError(f"line {line} holds a NUL character; save it as 'CSV UTF-8'")
            lines += [np.count_nonzero(np.frombuffer(block, np.uint8) == end) for end in b"\n\r"]
            yield text, int(lines.max())


def _records(stream: io.StringIO, delimiter: str) -> Iterator[list[str]]:
    with suppress(csv.Error):  # At a huge cell: the lines above it are enough.
        yield from csv.reader(stream, delimiter=delimiter, skipinitialspace=True)


def _top(head: str, delimiter: str) -> list[list[str]]:
    return list(islice(_records(io.StringIO(head, newline=""), delimiter), MOST_TITLE_LINES + 1))


def _body(path: Path, encoding: str, head: str, delimiter: str, above: int) -> Path | bytes:
    """Return the rows as UTF-8, or `path` if they are just so after its first line.

    Given a path, pandas parses on several threads; but it skips lines unlike the csv module.
    """
    list(islice(_records(stream := io.StringIO(head, newline=""), delimiter), above))
    top = head[: stream.tell()]
    with path.open("rb") as file:
        first = file.readline(_BLOCK).removeprefix(codecs.BOM_UTF8)
    if above == 1 and encoding == "utf-8" and first == top.encode() and ' "' not in top:
        return path
    return "".join(text for text, _ in _decoded(path, encoding))[len(top) :].encode()


def _parse(
    body: Path | bytes, delimiter: str, decimal: str, worded: list[bool], above: int
) -> list[NDArray[Any]]:
    kinds: Any = {at: object for at, words in enumerate(worded) if words}
    blanks: Any = {at: [""] for at, words in enumerate(worded) if not words}
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", pd.errors.DtypeWarning)  # Numbers among text are fine.
            frame = pd.read_csv(
                body if isinstance(body, Path) else io.BytesIO(body),
                skiprows=int(isinstance(body, Path)),
                compression=None,
                sep=delimiter,
                decimal=decimal,
                header=None,
                names=range(len(worded)),
                dtype=kinds,
                keep_default_na=False,  # A state may be called NA.
                na_values=blanks,
                skip_blank_lines=False,  # Keeps rows in step with line numbers.
                skipinitialspace=True,
            )
    except pd.errors.ParserError as error:
        raise InputError(_explain(str(error), above - isinstance(body, Path))) from None
    if not isinstance(frame.index, pd.RangeIndex):  # What pandas makes of a long first row.
        raise InputError(_explain("fields in line 1", above))
    return [
        column.to_numpy(np.float64 if column.dtype.kind in "biuf" else object)
        for _, column in frame.items()
    ]


def _explain(complaint: str, above: int) -> str:
    if found := re.search(r"fields in line (\d+)", complaint):
        return (
            f"line {int(found[1]) + above} has more cells than the header; "
            "a number or label that holds the separator needs quotes around it"
        )
    if found := re.search(r"EOF inside string starting at row (\d+)", complaint):
        return f"line {int(found[1]) + above + 1} opens a quote that is never closed"
    return complaint


def _proves(columns: list[NDArray[Any]], mark: str) -> bool:
    """Return whether `mark`, with which the parser read these columns, is the decimal mark."""
    worded = (pd.unique(column) for column in columns if column.dtype == object)
    words = "\0".join(cell for cells in worded for cell in cells if isinstance(cell, str))
    other = "," if mark == "." else "."
    if not words.isascii():
        words = unicodedata.normalize("NFKC", words)
    if re.search(rf"[{other}][0-9]|[{mark}][0-9]+[{mark}]", words):
        return False
    # With decimal commas, only a number such as 0,5 proves that 1,200 is not 1200.
    counted = (column for column in columns if column.dtype != object)
    return mark == "." or any(((np.abs(column) < 1) & (column != 0)).any() for column in counted)
