"""What a figure's name tells a reader: what it measures, in which unit, and over how many days."""

import re
from functools import lru_cache
from typing import NamedTuple

from bot.core.numerals import Kind

# For each ending of a figure's name: the kind of number, its scale, and the suffix that it is shown with.
_UNITS: dict[str, tuple[Kind, float, str]] = {
    "_pct": ("percentage", 1, "%"),
    "_bps": ("plain", 1, " bps"),
    "_x": ("multiple", 1, "×"),
    "_usd": ("money", 1, ""),
    "_usd_m": ("money", 1e6, "M"),
    "_usd_bn": ("money", 1e9, "B"),
}
_PRICE = re.compile(r"^(?:close|sma_\d+|atr_\d+|equity|cash)$|_price$")
_CHANGE = re.compile(r"return|growth|change|gap|reaction|since_entry|(?:^|_)vs_.*_pct")
_WORDING = (
    (r"sma_(\d+)", r"\1-day average"),
    (r"^atr_14", "average daily range"),
    (r"^rsi_14", "RSI"),
    (r"^(benchmark_|sector_)?(.+)_(\d+)d$", r"\1\3-day \2"),
    (r"-day vs_", "-day lead over the "),
    (r"(\d+)d_", r"\1-day "),
    (r"_(\d+)m$", r" at \1 months"),
    (r"_(\d+)y", r" at \1 years"),
    (r"_(\d+)w$", r" in \1 weeks"),
    (r"^(benchmark|sector)_(?=\d|change)", r"\1's "),
    # A model gives these two as the last session's move, so their names must show that they come after it.
    (r"change_today$", "latest price vs close"),
    (r"^gap$", "opening gap"),
    (r"_", " "),
)


class FigureName(NamedTuple):
    words: str
    kind: Kind
    scale: float
    suffix: str
    is_change: bool  # A change is shown with its sign.
    days: tuple[int, ...]


@lru_cache(maxsize=1024)
def figure_name(name: str) -> FigureName:
    """Describes a figure for a reader. For example, `return_20d_pct` is the "20-day return", a percentage."""
    ending = next((each for each in _UNITS if name.endswith(each)), "")
    kind, scale, suffix = _UNITS.get("_usd" if _PRICE.search(name) else ending, ("plain", 1, ""))
    words = name.removesuffix(ending)
    for pattern, wording in _WORDING:
        words = re.sub(pattern, wording, words)
    days = tuple(map(int, re.findall(r"_(\d{1,4})d?(?=_|$)", name)))
    return FigureName(words, kind, scale, suffix, bool(_CHANGE.search(name)), days)
