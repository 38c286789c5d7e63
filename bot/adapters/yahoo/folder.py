"""Writes Yahoo's prices as a data folder, which the owner can correct and add to."""

from collections.abc import Collection, Mapping
from datetime import date
from pathlib import Path

from bot.adapters.feeds.live_folder import Fetched, require_empty, write_csv, write_prices
from bot.adapters.files.currencies import CURRENCIES_FILE
from bot.adapters.yahoo.dataset import dataset_of, download_charts, real_jumps
from bot.adapters.yahoo.downloads import Downloads
from bot.core.currencies import market_in
from bot.core.errors import BadInput
from bot.core.market import STOCKS, Bars, Dividend, Instrument, Split
from bot.core.money import plain


def fetch_folder(
    downloads: Downloads, out: Path, symbols: Collection[str], listed: Mapping[str, Instrument], first: date, last: date
) -> tuple[Fetched, list[str]]:
    """Writes the symbols and each currency's benchmark. Returns counts of what it wrote, and notes on the prices."""
    require_empty(out)
    charts = download_charts(downloads, symbols, first, last)
    benchmarks = {market_in(STOCKS, chart.currency).benchmark for chart in charts.values()}
    charts |= download_charts(downloads, benchmarks, first, last)
    dataset = dataset_of(downloads, charts, first, listed)
    days = {symbol: rows for symbol, bars in dataset.bars.items() if (rows := _rows(bars, last))}
    if days.keys().isdisjoint(symbols):
        raise BadInput(f"Yahoo has no prices for {', '.join(symbols)} on those days. Check the spelling and the dates.")
    actions = [action for action in dataset.actions if action.ex_date <= last]
    splits = [(each.symbol, each.ex_date, plain(each.ratio)) for each in actions if isinstance(each, Split)]
    dividends = [(each.symbol, each.ex_date, plain(each.amount)) for each in actions if isinstance(each, Dividend)]
    real_moves = [(symbol, day, "1") for symbol in days for day in real_jumps(charts[symbol]) if first < day <= last]
    write_prices(out, days, [*splits, *real_moves], dividends, (dataset.instruments or {}).values())
    write_csv(out / CURRENCIES_FILE, "symbol,currency", dataset.currencies.items())
    if dates := [(symbol, each.day) for symbol, records in (dataset.earnings or {}).items() for each in records]:
        write_csv(out / "earnings.csv", "symbol,date", dates)
    counts = {symbol: len(days[symbol]) for symbol in sorted(days)}
    return Fetched(counts, sorted({*symbols} - days.keys()), len(splits), len(dividends), 0), list(dataset.notes)


def _rows(bars: Bars, last: date) -> list[tuple[object, ...]]:
    figures = (each.tolist() for each in (bars.open, bars.high, bars.low, bars.close, bars.volume))
    rows = zip(map(date.fromordinal, bars.days.tolist()), *figures, strict=True)
    return [row for row in rows if row[0] <= last]
