"""The headings and formats of performance figures, which the terminal, notebooks and the dashboard share."""

from collections.abc import Iterable

from bot.analytics.figures import Figures
from bot.reports.blocks import Table

# Each field of Figures, with its heading and its format.
MEASURES = {
    "return_pct": ("Return", "{:+z,.1f}%"),
    "cagr_pct": ("CAGR", "{:+z,.1f}%"),
    "volatility_pct": ("Volatility", "{:.1f}%"),
    "sharpe": ("Sharpe", "{:z.2f}"),
    "max_drawdown_pct": ("Max drawdown", "{:z.1f}%"),
    "turnover_pct": ("Turnover, annualized", "{:,.0f}%"),
    "mean_exposure_pct": ("Exposure", "{:.0f}%"),
    "fills": ("Fills", "{:,}"),
}


def measure_text(value: float | None, measure: str) -> str:
    return "–" if value is None else MEASURES[measure][1].format(value)


def side_by_side(named: Iterable[tuple[str, Figures]]) -> Table:
    """A column for each account, and a row for each measure that any of them has."""
    names, accounts = zip(*named, strict=True)
    rows = [
        (heading, *(measure_text(getattr(each, measure), measure) for each in accounts))
        for measure, (heading, _) in MEASURES.items()
        if any(getattr(each, measure) is not None for each in accounts)
    ]
    return Table(("", *(f">{name}" for name in names)), rows)
