"""Fetches a data folder for backtests: Alpaca's prices and news, the SEC's filings and the Treasury's yields."""

from contextlib import nullcontext
from datetime import date
from pathlib import Path

from msgspec import Struct

from bot.adapters.broker_clock import BrokerClock
from bot.adapters.feeds.alpaca import AlpacaData
from bot.adapters.feeds.edgar import Edgar
from bot.adapters.feeds.folder_evidence import FetchedCompanies, add_companies, add_yields
from bot.adapters.feeds.live import last_served_session
from bot.adapters.feeds.live_folder import Fetched, fetch_folder
from bot.adapters.files.policy import load_universe
from bot.adapters.secrets import secret
from bot.app.profiles import find_profile
from bot.app.venues import connect_alpaca, price_keys
from bot.core.calendar import Calendar
from bot.core.errors import Unavailable
from bot.core.market import STOCKS, Instrument
from bot.core.policy import Universe
from bot.core.ports import Progress

_NO_COMPANIES = FetchedCompanies(0, 0, {}, {})


class FetchedData(Struct, frozen=True):
    prices: Fetched
    companies: FetchedCompanies
    yields: int
    warnings: list[str]


def fetch_data(
    root: Path,
    profile: str,
    out: Path,
    symbols: list[str] | None,
    first: date,
    last: date,
    *,
    news: bool,
    insider_forms: int,
    progress: Progress = lambda label, total: nullcontext(lambda: None),
) -> FetchedData:
    """With that profile's Alpaca keys. Only the prices must be had: whatever else is missing is a warning."""
    keys, clock = price_keys(find_profile(root, profile)), BrokerClock(root)
    universe = load_universe(root).of(STOCKS)
    connect_alpaca(keys, clock)
    listed = universe.instruments
    wanted = {symbol: listed.get(symbol) or Instrument(symbol, symbol, None, "stock") for symbol in symbols or listed}
    prices = fetch_folder(keys, clock, out, wanted, first, last, news=news)
    last = min(last, last_served_session(Calendar(STOCKS), clock.now()).day)
    warnings = [f"Alpaca has no prices for {', '.join(prices.without_prices)}."] if prices.without_prices else []
    yields, companies = 0, _NO_COMPANIES
    try:
        yields = add_yields(out, first, last)
    except Unavailable as error:
        warnings.append(f"The folder has no Treasury yields: {error}.")
    coming = _coming_earnings(universe, [symbol for symbol in prices.bars if symbol != STOCKS.benchmark])
    try:
        edgar = Edgar(secret("SEC_USER_AGENT"), clock)
        with progress("Filings", len(coming)) as step:
            companies = add_companies(edgar, AlpacaData(keys, clock), out, coming, first, last, insider_forms, step)
    except Unavailable as error:
        warnings.append(f"The folder has no filings: {error}.")
    return FetchedData(prices, companies, yields, warnings + _gaps(companies, out))


def _coming_earnings(universe: Universe, symbols: list[str]) -> dict[str, list[date]]:
    """The desk's own dates, for each symbol that is no fund. The SEC has only past ones."""
    known = universe.earnings or {}
    companies = (symbol for symbol in symbols if universe.reports_earnings(symbol, STOCKS))
    return {symbol: [record.day for record in known.get(symbol, ())] for symbol in companies}


def _gaps(companies: FetchedCompanies, out: Path) -> list[str]:
    causes: dict[str, list[str]] = {}
    for symbol, cause in companies.failures.items():
        causes.setdefault(cause, []).append(symbol)
    gaps = [f"No filings of {', '.join(symbols)}: {cause}." for cause, symbols in causes.items()]
    if not companies.earnings_dates:
        return [*gaps, "The folder has no earnings dates, so that rule is off in a backtest."]
    if undated := ", ".join(f"{symbol} from {day}" for symbol, day in companies.undated.items()):
        gaps.append(
            f"A backtest buys no stock whose next earnings date is unknown: {undated}. "
            f"Add dates to {out / 'earnings.csv'}, or give a fund the kind `fund` in sectors.csv."
        )
    return gaps
