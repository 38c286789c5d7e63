"""Yahoo's history in the shape of a data folder, for backtests."""

from collections.abc import Collection, Iterator, Mapping
from datetime import date

import numpy as np

from bot.adapters.files.basis import some
from bot.adapters.files.dataset import Dataset
from bot.adapters.files.listings import UNCLASSIFIED, implied_kind, sector_named
from bot.adapters.yahoo import requests
from bot.adapters.yahoo.charts import Chart
from bot.adapters.yahoo.downloads import Downloads
from bot.adapters.yahoo.feed import checked_actions, has_last_close
from bot.core.calendar import shared_calendar
from bot.core.market import CRYPTO, STOCKS, Earnings, Instrument
from bot.core.policy import YAHOO
from bot.core.splits import SPLIT_SIZED

FIRST_DAY = date(2000, 1, 1)  # Downloads start on this day, unless a backtest needs earlier ones.


def download_charts(downloads: Downloads, symbols: Collection[str], since: date, until: date) -> dict[str, Chart]:
    """The symbols' charts. As-traded prices never change, so a cached chart that reaches `until` is always reused."""

    def is_current(chart: Chart) -> bool:
        calendar = shared_calendar((CRYPTO if implied_kind(chart.symbol) == "crypto" else STOCKS).name)
        return chart.last_day >= until or has_last_close(chart, calendar, downloads.clock.now())

    charts = downloads.charts(symbols, since, is_current)
    return {symbol: chart for symbol, chart in charts.items() if chart.last_day >= since}


def dataset_of(
    downloads: Downloads, charts: Mapping[str, Chart], since: date, listed: Mapping[str, Instrument]
) -> Dataset:
    """Builds a backtest's dataset. Yahoo is asked for earnings dates, and for the sectors that `listed` lacks."""
    indexes = {symbol: chart.bars(since) for symbol, chart in charts.items() if symbol.startswith("^")}
    charts = {symbol: chart for symbol, chart in charts.items() if symbol not in indexes}
    notes = [note for chart in charts.values() for note in (*chart.notes, *_jumps(chart))]
    companies = [symbol for symbol, chart in charts.items() if chart.is_company]
    dates = downloads.facts("earnings", companies, requests.earnings_days)
    if undated := [symbol for symbol in companies if not dates.get(symbol)]:
        notes.append(f"Yahoo gave no earnings dates for {some(undated)}, so no symbol's are used.")
    earnings = {s: [Earnings(s, date.fromisoformat(day), YAHOO, None) for day in days] for s, days in dates.items()}
    return Dataset(
        bars={symbol: chart.bars(since) for symbol, chart in charts.items()},
        instruments=instruments_of(downloads, charts, listed),
        earnings=None if undated else earnings,
        actions=tuple(action for action in checked_actions(charts.values()) if action.ex_date > since),
        notes=tuple(notes),
        lists_splits=True,
        indexes=indexes,
        currencies={symbol: chart.currency for symbol, chart in charts.items()},
        source=YAHOO,
    )


def instruments_of(
    downloads: Downloads, charts: Mapping[str, Chart], listed: Mapping[str, Instrument]
) -> dict[str, Instrument]:
    unlisted = [symbol for symbol, chart in charts.items() if chart.is_company and symbol not in listed]
    sectors, found = downloads.facts("sectors", unlisted, lambda symbol: [requests.sector(symbol)]), {}
    for symbol, chart in charts.items():
        sector = sector_named("".join(sectors.get(symbol, ()))) or UNCLASSIFIED
        is_fund = not chart.is_company and implied_kind(symbol) != "crypto"
        found[symbol] = Instrument(symbol, chart.name, sector, "fund" if is_fund else implied_kind(symbol))
    return found | {symbol: listed[symbol] for symbol in charts if symbol in listed}


def real_jumps(chart: Chart) -> list[date]:
    """The days whose overnight price jump is as large as a split's, but for which Yahoo lists no split."""
    bars, split_days = chart.bars(), {split.ex_date for split in chart.splits}
    days = bars.days[1:][np.abs(np.log(bars.close[:-1] / bars.open[1:])) >= SPLIT_SIZED]
    return [day for day in map(date.fromordinal, days.tolist()) if day not in split_days]


def _jumps(chart: Chart) -> Iterator[str]:
    if days := real_jumps(chart):
        yield (
            f"{chart.symbol}: the price jumps overnight on {some(map(str, days))}, and Yahoo lists no split. "
            "It counts as a real move."
        )
