"""Reads CSV and similar tables, and finds each column by its name rather than its position."""

import csv
import io
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Self, TypeVar

from msgspec import Struct

from bot.adapters.files.text import MEGABYTE, read_lines
from bot.core.errors import BadInput, Problem
from bot.core.text import Unreadable, squash

if TYPE_CHECKING:
    from _csv import Reader

MAX_BYTES = 10 * MEGABYTE
MAX_LINES = 200_000
MAX_COLUMNS = 200
MAX_PROBLEMS = 100
HEADER_WITHIN = 30
PARAGRAPH_WORDS = 15
_SEPARATORS = ",;\t|"
_CURLY_CELL = re.compile(r'((?:^|[,;\t|]) ?)“([^“”"]*)”(?= ?(?:[,;\t|]|$))')
_UNIT = re.compile(r"^\d+[a-z]?\. |\((usd|\$|utc|shares|yyyy-mm-dd)\)|\busd$|(?<=\w)\[\w\d?\]$", re.IGNORECASE)

T = TypeVar("T")


class Layout(Struct, frozen=True):
    """The columns that a table may have: each meaning with its accepted header names, normalized, best first."""

    names: Mapping[str, Sequence[str]]
    required: tuple[str, ...]
    advice: str = ""  # Extra text for the error about a missing column.


class Row(Struct, frozen=True):
    line: int
    cells: dict[str, str]  # The cells by their column's meaning. A column that the file lacks is empty.


class CsvTable:
    def __init__(self, label: str, lines: list[str], layout: Layout) -> None:
        self.label, self.lines, self.layout = label, lines, layout
        self.problems: list[Problem] = []
        self.header_line, self.separator, self.header = self._find_header()
        self.columns = _meanings(self.header, layout)
        self._refuse_repeated_columns()

    @classmethod
    def read(cls, path: Path, label: str, layout: Layout) -> Self:
        return cls(label, read_lines(path, label, MAX_BYTES, MAX_LINES), layout)

    @cached_property
    def rows(self) -> list[Row]:
        rows = []
        absent = dict.fromkeys(self.layout.names, "")
        for line, cells in self._records():
            if fault := self._width_fault(line, cells):
                self.report(line, *fault)
            else:
                found = {meaning: cells[index] for meaning, index in self.columns.items()}
                rows.append(Row(line, absent | found))
        return rows

    def cells(self, *meanings: str) -> list[str]:
        return [row.cells[meaning] for row in self.rows for meaning in meanings]

    def value(self, row: Row, meaning: str, parse: Callable[[str], T]) -> T | None:
        """Parses one cell. If it is empty or invalid, records the problem and returns None."""
        try:
            if row.cells[meaning]:
                return parse(row.cells[meaning])
            self.report(row.line, f"{meaning} is empty", "Fill it in, or remove the row.")
        except Unreadable as error:
            self.report(row.line, f"{meaning} {error.cause}", error.remedy)
        return None

    def row_text(self, values: Mapping[str, str], old: Sequence[str] = ()) -> str:
        """Formats a row for this file, from `values` by column meaning, and the other cells from `old`."""
        cells = [*old, *[""] * (len(self.header) - len(old))]
        for meaning, value in values.items():
            cells[self.columns[meaning]] = value
        text = io.StringIO()
        csv.writer(text, delimiter=self.separator, lineterminator="\n").writerow(cells)
        return text.getvalue().removesuffix("\n")

    def edited(self, replaced: Mapping[int, Sequence[str]], added: Sequence[str] = ()) -> str:
        """The file's text, with the rows that start on the lines of `replaced` swapped, and `added` at its end."""
        lines = list(self.lines)
        for line in sorted(replaced, reverse=True):
            lines[line - 1 : line - 1 + self.record_at(line)[1]] = replaced[line]
        return "\n".join(["\n".join(lines).rstrip("\n"), *added, ""])

    def record_at(self, line: int) -> tuple[list[str], int]:
        """Every cell of the row that starts on this line, and how many lines it takes."""
        reader = self._reader(line)
        return next(reader), reader.line_num

    def report(self, line: int, cause: str, remedy: str) -> None:
        self.problems.append(Problem(self.label, line, cause, remedy))
        if len(self.problems) == MAX_PROBLEMS:
            cause = f"reading stopped after {MAX_PROBLEMS} mistakes"
            self.problems.append(Problem(self.label, max(p.line for p in self.problems), cause, "Fix those first."))
            self.finish()

    def finish(self) -> None:
        if self.problems:
            raise BadInput(sorted(self.problems, key=lambda problem: problem.line))

    def _find_header(self) -> tuple[int, str, list[str]]:
        best_line, missing = 1, list(self.layout.required)
        for number, line in enumerate(self.lines[:HEADER_WITHIN], 1):
            for separator in _SEPARATORS:
                header = [cell.strip() for cell in split_line(line[:20_000], separator)]
                found = _meanings(header, self.layout)
                lacking = [meaning for meaning in self.layout.required if meaning not in found]
                if not lacking:
                    return number, separator, header
                if len(lacking) < len(missing):
                    best_line, missing = number, lacking
        cause = f"no column is named {' or '.join(missing)}" if any(self.lines) else "the file is empty"
        remedy = f"Start the file with a header that names the columns {','.join(self.layout.required)}."
        raise BadInput(Problem(self.label, best_line, cause, f"{remedy} {self.layout.advice}".strip()))

    def _refuse_repeated_columns(self) -> None:
        if len(self.header) > MAX_COLUMNS:
            cause = f"the header has over {MAX_COLUMNS} columns"
            raise BadInput(Problem(self.label, self.header_line, cause, "Remove those that are not needed."))
        names = [_name(cell) for cell in self.header]
        for meaning, index in self.columns.items():
            if names.count(names[index]) > 1:
                cause = f"more than one column is named {meaning}"
                raise BadInput(Problem(self.label, self.header_line, cause, "Keep only one of them."))

    def _reader(self, line: int) -> "Reader":
        body = (_straighten(text) + "\n" for text in self.lines[line - 1 :])
        return csv.reader(body, delimiter=self.separator, skipinitialspace=True)

    def _records(self) -> Iterator[tuple[int, list[str]]]:
        """Each row that holds data, with the line that it starts on."""
        reader, after_gap = self._reader(line := self.header_line + 1), False
        try:
            for record in reader:
                if len(record) > 10 * MAX_COLUMNS:
                    raise csv.Error
                cells = [cell.strip().strip("\u200b\ufeff") for cell in record]
                if self.header_line + reader.line_num == len(self.lines) and record and record[-1].endswith("\n"):
                    self.report(line, "a quotation mark is never closed", "Close it, or fetch the whole file again.")
                elif any(cells) and not _is_remark(cells, after_gap) and cells != self.header:
                    yield line, cells
                after_gap = after_gap or not any(cells)
                line = self.header_line + reader.line_num + 1
        except csv.Error:
            self.report(line, "the row is too long, or a quotation mark is never closed", "Correct the row.")

    def _width_fault(self, line: int, cells: list[str]) -> tuple[str, str] | None:
        size, width = len(cells), len(self.header)
        if any(cells[width:]):
            remedy = f'Put "quotation marks" round a cell that holds {self.separator!r}.'
            return f"the row has {size} cells where the header has {width}", remedy
        # A short row is allowed if it lacks only unused columns, but as the file's last line it means a broken
        # download.
        ends_early = line == len(self.lines) and any(self.header[size:])
        if ends_early or size <= max(self.columns.values()):
            return f"the row is cut off after {size} of its {width} cells", "Complete the row, or remove it."
        return None


def _is_remark(cells: list[str], after_gap: bool) -> bool:
    """Whether the row is a # comment, or a paragraph of prose below the table, such as a fund's disclaimer."""
    return cells[0].startswith("#") or (after_gap and not any(cells[1:]) and cells[0].count(" ") >= PARAGRAPH_WORDS)


def _straighten(line: str) -> str:
    """Replaces curly quotation marks round a cell, as phones type them, with straight ones."""
    return _CURLY_CELL.sub(r'\1"\2"', line) if "“" in line else line


def split_line(line: str, separator: str) -> list[str]:
    try:
        return next(csv.reader([line], delimiter=separator, skipinitialspace=True))
    except csv.Error:
        return []


def _name(cell: str) -> str:
    return squash(_UNIT.sub("", cell))


def _meanings(header: list[str], layout: Layout) -> dict[str, int]:
    positions = {_name(cell): index for index, cell in enumerate(header[: MAX_COLUMNS + 1])}
    return {
        meaning: positions[found]
        for meaning, names in layout.names.items()
        if (found := next((name for name in names if name in positions), None))
    }
