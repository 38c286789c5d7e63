"""The parts of a plain report, which the terminal and a notebook each show in their own way."""

from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Heading:
    text: str


@dataclass(frozen=True)
class Table:
    """A column whose name starts with `>` is aligned right."""

    columns: Sequence[str]
    rows: Sequence[Sequence[object]]


@dataclass(frozen=True)
class Line:
    text: str
    style: str = ""
    indent: int = 0
    label: str = ""


Block = str | Heading | Table | Line
