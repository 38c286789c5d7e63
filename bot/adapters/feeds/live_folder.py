"""Fetches a data folder for backtests: prices as they traded, with the corporate actions that explain them."""

import csv
import json
from collections.abc import Iterable, Mapping, Sequence
from datetime import date, datetime, timedelta
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from bot.adapters.feeds.alpaca import AlpacaData, TimedBar
from bot.adapters.feeds.checked_actions import consistent_with_prices
from bot.adapters.feeds.live import as_arrays, last_served_session
from bot.adapters.files.basis import AS_TRADED, BASIS_FILE
from bot.adapters.files.reorganizations import HEADER, as_rows
from bot.adapters.secrets import AlpacaKeys
from bot.core.actions import in_order, successors
from bot.core.calendar import DAY, Calendar
from bot.core.errors import BadInput, Unavailable
from bot.core.market import STOCKS, CorporateAction, Dividend, Instrument, Reorganization, Split
from bot.core.money import plain
from bot.core.ports import Clock

Rows = Iterable[Sequence[object]]


class Fetched(Struct, frozen=True):
    bars: dict[str, int]  # The number of daily bars of each symbol.
    without_prices: list[str]
    splits: int
    dividends: int
    headlines: int


def fetch_folder(
    keys: AlpacaKeys,
    clock: Clock,
    out: Path,
    instruments: Mapping[str, Instrument],
    first: date,
    last: date,
    *,
    news: bool = False,
) -> Fetched:
    """Writes the symbols and the benchmark up to the last complete session. Nothing is written if a request fails."""
    require_empty(out)
    calendar, data = Calendar(STOCKS), AlpacaData(keys, clock)
    served = last_served_session(calendar, clock.now())
    last = min(last, served.day)
    if first > last:
        raise BadInput(f"No session has closed from {first} to {last}. Give an earlier first day.")
    symbols = {*instruments, STOCKS.benchmark}
    start, end = calendar.at(first), calendar.at(last + DAY) - timedelta(seconds=1)
    bars = data.bars(symbols, "1Day", "sip", start, min(end, served.closes))
    if not bars:
        raise Unavailable(f"Alpaca has no prices from {first} to {last}. Its history begins in 2016.")
    announced = _follow_actions(data, calendar, bars, first, last, min(end, served.closes))
    actions = list(
        consistent_with_prices(announced, {symbol: as_arrays(rows, calendar) for symbol, rows in bars.items()}, {})
    )
    reorganizations = [action for action in actions if isinstance(action, Reorganization)]
    splits = [(a.symbol, a.ex_date, plain(a.ratio)) for a in actions if isinstance(a, Split)]
    dividends = [(a.symbol, a.ex_date, plain(a.amount)) for a in actions if isinstance(a, Dividend)]
    instruments = dict(instruments)
    for action in reorganizations:
        if action.kind == "rename" and (old := instruments.get(action.symbol)):
            instruments.setdefault(action.into[0][0], replace(old, symbol=action.into[0][0]))
    listed = [instruments[symbol] for symbol in sorted(bars) if symbol in instruments]
    headlines = [
        {
            "symbol": item.symbol,
            "date": str(found.day),
            "headline": found.text,
            "source": found.publisher,
            "url": found.url,
        }
        for item in (listed if news else [])
        for found in reversed(list(data.news(item.symbol, start, end)))
    ]
    days = {
        symbol: [(calendar.day_of(at), bar.open, bar.high, bar.low, bar.close, volume) for at, bar, volume in rows]
        for symbol, rows in bars.items()
    }
    write_prices(out, days, splits, dividends, listed)
    if reorganizations:
        write_csv(out / "reorganizations.csv", HEADER, as_rows(reorganizations))
    if news:
        (out / "news.jsonl").write_text("".join(json.dumps(row) + "\n" for row in headlines), encoding="utf-8")
    counts = {symbol: len(bars[symbol]) for symbol in sorted(bars)}
    return Fetched(counts, sorted(symbols - bars.keys()), len(splits), len(dividends), len(headlines))


def require_empty(out: Path) -> None:
    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise BadInput(f"{out} is in use. Name a new or empty folder.")


def write_prices(
    out: Path, days: Mapping[str, Rows], splits: Rows, dividends: Rows, listed: Iterable[Instrument]
) -> None:
    (out / "daily").mkdir(parents=True)
    (out / ".gitignore").write_text("# A vendor's prices must not be published.\n*\n", encoding="utf-8")
    for symbol, rows in days.items():
        write_csv(out / "daily" / f"{symbol}.csv", "date,open,high,low,close,volume", rows)
    write_csv(out / "splits.csv", "symbol,ex_date,ratio", splits)
    write_csv(out / "dividends.csv", "symbol,ex_date,amount", dividends)
    (out / BASIS_FILE).write_text(AS_TRADED + "\n", encoding="utf-8")
    if sectors := [(item.symbol, item.name, item.sector, item.kind) for item in listed if item.sector]:
        write_csv(out / "sectors.csv", "symbol,name,sector,kind", sectors)


def _follow_actions(
    data: AlpacaData, calendar: Calendar, bars: dict[str, list[TimedBar]], first: date, last: date, end: datetime
) -> list[CorporateAction]:
    """The corporate actions of the symbols in `bars`. A symbol received in an action is added to `bars` too."""
    found: list[CorporateAction] = []
    asked = set(bars)
    waiting = [(set(bars), first)]
    for symbols, since in waiting:
        for action in data.actions(symbols, since, last):
            if action.symbol in symbols:
                found.append(action)
                if new := successors([action]) - asked:
                    asked |= new
                    bars |= data.bars(new, "1Day", "sip", calendar.at(action.ex_date), end)
                    waiting.append((new, action.ex_date))
            elif isinstance(action, Reorganization) and action.kind == "rename" and action.symbol not in asked:
                # Alpaca serves a company's earlier prices under its present ticker, but not its earlier actions.
                earlier = data.actions([action.symbol], since, action.ex_date - DAY, former_tickers=True)
                paid = (each for each in earlier if not isinstance(each, Reorganization))
                found += [replace(each, symbol=action.into[0][0]) for each in paid]
    return in_order(set(found))


def write_csv(path: Path, header: str, rows: Rows) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file, lineterminator="\n").writerows([header.split(","), *rows])
