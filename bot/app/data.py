"""Fetches a data folder for backtests: Alpaca's or Yahoo's prices, the SEC's filings and the Treasury's yields."""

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
from bot.adapters.secrets import PLAIN_NAMES_PROFILE, AlpacaKeys, BadSecrets, alpaca_names, has_alpaca_keys, secret
from bot.adapters.yahoo import folder as yahoo
from bot.adapters.yahoo.dataset import FIRST_DAY
from bot.adapters.yahoo.downloads import Downloads
from bot.adapters.yahoo.feed import YahooFeed
from bot.app.profiles import find_profile, policy_home
from bot.app.venues import connect_alpaca, price_keys
from bot.core.calendar import Calendar
from bot.core.currencies import is_foreign
from bot.core.errors import BadInput, Unavailable
from bot.core.market import STOCKS, Instrument
from bot.core.policy import YAHOO, PriceSource, Universe
from bot.core.ports import Progress

ALPACAS_FIRST_DAY = date(2016, 1, 1)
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
    first: date | None,
    last: date,
    *,
    source: PriceSource,
    news: bool,
    insider_forms: int,
    progress: Progress = lambda label, total: nullcontext(lambda: None),
) -> FetchedData:
    """Writes a data folder. Prices are required, and anything else that is missing only brings a warning."""
    clock, universe = BrokerClock(root), load_universe(policy_home(None if root == Path() else root)).of(STOCKS)
    listed, warnings = universe.instruments, list[str]()
    if source == YAHOO:
        if news:
            raise BadInput("Yahoo has no past headlines, so --news needs Alpaca.")
        downloads, first = Downloads(clock, progress), first or FIRST_DAY
        prices, warnings = yahoo.fetch_folder(downloads, out, symbols or listed, listed, first, last)
        actions = YahooFeed(downloads, Calendar(STOCKS)).actions
    else:
        keys, first = _alpaca_keys(root, profile), first or ALPACAS_FIRST_DAY
        connect_alpaca(keys, clock)
        wanted = {each: listed.get(each) or Instrument(each, each, None, "stock") for each in symbols or listed}
        prices, actions = (
            fetch_folder(keys, clock, out, wanted, first, last, news=news),
            AlpacaData(keys, clock).actions,
        )
    last = min(last, last_served_session(Calendar(STOCKS), clock.now()).day)
    if prices.without_prices:
        warnings.append(f"{source.title()} has no prices for {', '.join(prices.without_prices)}.")
    yields, companies = 0, _NO_COMPANIES
    try:
        yields = add_yields(out, first, last)
    except Unavailable as error:
        warnings.append(f"The folder has no Treasury yields: {error}.")
    coming = _coming_earnings(
        universe, [symbol for symbol in prices.bars if symbol != STOCKS.benchmark and not is_foreign(symbol)]
    )
    try:
        edgar = Edgar(secret("SEC_USER_AGENT"), clock)
        with progress("Filings", len(coming)) as step:
            companies = add_companies(edgar, actions, out, coming, first, last, insider_forms, step)
    except Unavailable as error:
        warnings.append(f"The folder has no filings: {error}.")
    return FetchedData(prices, companies, yields, warnings + _gaps(companies, out))


def _alpaca_keys(root: Path, profile: str) -> AlpacaKeys:
    if not has_alpaca_keys(profile) and not has_alpaca_keys(PLAIN_NAMES_PROFILE):
        raise BadSecrets(f"Missing or empty: {', '.join(alpaca_names(profile))}. Set them, or use `--data yahoo`.")
    return price_keys(find_profile(root, profile))


def _coming_earnings(universe: Universe, symbols: list[str]) -> dict[str, list[date]]:
    """Each company's earnings dates from the desk's own calendar, since SEC filings give only past ones."""
    known = universe.earnings or {}
    companies = (symbol for symbol in symbols if universe.reports_earnings(symbol, STOCKS))
    return {symbol: [record.day for record in known.get(symbol, ())] for symbol in companies}


def _gaps(companies: FetchedCompanies, out: Path) -> list[str]:
    causes: dict[str, list[str]] = {}
    for symbol, cause in companies.failures.items():
        causes.setdefault(cause, []).append(symbol)
    gaps = [f"No filings of {', '.join(symbols)}: {cause}." for cause, symbols in causes.items()]
    if not (out / "earnings.csv").exists():
        return [*gaps, "The folder has no earnings dates, so that rule is off in a backtest."]
    if undated := ", ".join(f"{symbol} from {day}" for symbol, day in companies.undated.items()):
        gaps.append(
            f"A backtest buys no stock whose next earnings date is unknown: {undated}. "
            f"Add dates to {out / 'earnings.csv'}, or give a fund the kind `fund` in sectors.csv."
        )
    return gaps
