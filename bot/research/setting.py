"""The market around a stock: the benchmark's trend and volatility, breadth, and each sector's return."""

from collections import defaultdict
from collections.abc import Mapping
from statistics import fmean

from bot.core.market import Instrument
from bot.core.text import counted
from bot.research.price_figures import change_pct

Figures = Mapping[str, float]
FEWEST_FOR_BREADTH = 5
_OF_THE_BENCHMARK = ("return_1d_pct", "return_5d_pct", "return_20d_pct", "volatility_20d_pct", "change_today_pct")


def benchmark_figures(own: Figures) -> dict[str, float]:
    """Renames the benchmark's own price figures for use in a stock's evidence."""
    figures = {f"benchmark_{name}": own[name] for name in _OF_THE_BENCHMARK if name in own}
    for days in (50, 200):
        if average := own.get(f"sma_{days}"):
            figures[f"benchmark_vs_{days}d_average_pct"] = change_pct(own["close"], average)
    return figures


class Peers:
    """Breadth and sector returns on one day, from every stock's indicators. Funds are left out."""

    def __init__(self, figures: Mapping[str, Figures], instruments: Mapping[str, Instrument]) -> None:
        self._returns: dict[str | None, dict[str, float]] = defaultdict(dict)
        self._above = []
        for symbol, instrument in instruments.items():
            if instrument.kind != "fund" and "sma_50" in (own := figures.get(symbol, {})):
                self._above.append(own["close"] > own["sma_50"])
                self._returns[instrument.sector][symbol] = own["return_20d_pct"]

    def breadth(self) -> tuple[dict[str, float], list[str]]:
        if len(self._above) < FEWEST_FOR_BREADTH:
            return {}, ["Breadth is unavailable: the desk follows too few symbols."]
        note = f"Breadth is the share of the desk's {len(self._above)} symbols above their 50-day average."
        return {"breadth_pct": round(100 * fmean(self._above))}, [note]

    def against_sector(self, symbol: str, sector: str | None, own: float | None) -> tuple[dict[str, float], list[str]]:
        """Compares a symbol with its sector. `own` is the symbol's return over 20 days."""
        others = [value for other, value in self._returns[sector].items() if other != symbol]
        if sector in (None, "Unclassified") or not others or own is None:
            return {}, ["The sector's return is unavailable: the desk follows no other symbol in it."]
        theirs = fmean(others)
        figures = {"sector_return_20d_pct": round(theirs, 2), "vs_sector_20d_pct": round(own - theirs, 2)}
        return figures, [f"The sector is the mean of the desk's {counted(len(others), 'other symbol')} in it."]
