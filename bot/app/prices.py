"""Turns the value of `--data` or of a file's `prices` into a dataset or a feed. Yahoo is used only if it is named."""

from collections.abc import Collection, Mapping
from contextlib import nullcontext
from datetime import date, timedelta
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from bot.adapters.clocks import SystemClock
from bot.adapters.files.dataset import Dataset
from bot.adapters.files.policy import load_universe
from bot.adapters.files.series import DESKS_SERIES, SeriesFiles
from bot.adapters.secrets import data_keys
from bot.core.calendar import Calendar
from bot.core.currencies import CURRENCIES, common_currency, is_foreign, market_in
from bot.core.errors import BadInput
from bot.core.market import STOCKS, Instrument, Market
from bot.core.policy import YAHOO, PriceSource
from bot.core.ports import Clock, Feed, Progress


class PriceNeeds(Struct, frozen=True):
    """The symbols and dates that a backtest needs prices for."""

    traded: Collection[str] = ()
    trades_all: bool = True  # Whether it also trades every other symbol in the folder, or on Yahoo every approved one.
    watched: Collection[str] = ()
    benchmark: str | None = None  # None means the default benchmark of the market and currency.
    first: date | None = None
    last: date | None = None
    history_days: int = 0  # How many trading days of history are needed before `first`.


def is_yahoo(data: object) -> bool:
    """Whether `data` names Yahoo. A folder called yahoo must be given as `./yahoo`, or as a Path."""
    return isinstance(data, str) and data.lower() == YAHOO


def stock_feed(prices: PriceSource, clock: Clock) -> Feed:
    """A live feed of US prices for work that trades nothing, and so needs no account number. Raises BadSecrets."""
    if prices == YAHOO:
        from bot.adapters.yahoo.downloads import Downloads
        from bot.adapters.yahoo.feed import YahooFeed

        return YahooFeed(Downloads(clock), Calendar(STOCKS))
    from bot.adapters.feeds.live import LiveFeed

    return LiveFeed(data_keys(), clock)


def open_dataset(
    data: str | Path,
    home: Path,
    market: Market,
    needs: PriceNeeds,
    progress: Progress = lambda *_: nullcontext(lambda: None),
    listed: Mapping[str, Instrument] | None = None,
) -> Dataset:
    """The prices for one backtest, in one currency. `listed`, if given, replaces the desk's approved instruments."""
    if is_yahoo(data):
        listed = load_universe(home).of(market).instruments if listed is None else listed
        dataset = _from_yahoo(home, market, needs, listed, progress)
    else:
        dataset = _from_folder(Path(data).expanduser(), home, market, needs)
    if needs.benchmark and needs.benchmark not in dataset.bars:
        raise BadInput(f"{data} has no prices for the benchmark, {needs.benchmark}.")
    untraded = {*needs.watched, *(() if market.trades_benchmark else (needs.benchmark, market.benchmark))}
    traded = {*needs.traded, *(dataset.bars.keys() - untraded if needs.trades_all else ())} & dataset.bars.keys()
    return for_trading(dataset, market, traded, needs.benchmark)


def for_trading(dataset: Dataset, market: Market, traded: Collection[str], benchmark: str | None = None) -> Dataset:
    """Limits the dataset to the `traded` symbols' currency and trading days. Raises BadInput if currencies mix."""
    currency = common_currency({symbol: dataset.currency_of(symbol) for symbol in (*traded, benchmark) if symbol})
    own = market_in(market, currency)
    # A symbol in another currency, such as SPY beside London stocks, can be watched but not traded.
    others = {symbol: bars for symbol, bars in dataset.bars.items() if dataset.currency_of(symbol) != currency}
    return replace(
        dataset,
        bars={symbol: bars for symbol, bars in dataset.bars.items() if symbol not in others},
        indexes=dataset.indexes | others,
        market=replace(own, benchmark=benchmark) if benchmark else own,
        open_days=dataset.days_of(traded) if any(map(is_foreign, traded)) else frozenset(),
    )


def refuse_foreign(symbols: Collection[str], what: str) -> None:
    if foreign := sorted(filter(is_foreign, symbols)):
        raise BadInput(f"{what} takes no foreign listing, so not {', '.join(foreign[:5])}. `bullpen backtest` does.")


def _from_folder(data: Path, home: Path, market: Market, needs: PriceNeeds) -> Dataset:
    from bot.adapters.files.folder import load_dataset

    foreign = [each.benchmark for each in CURRENCIES.values() if each.benchmark and any(map(is_foreign, needs.traded))]
    benchmarks = [needs.benchmark] if needs.benchmark else [market.benchmark, *foreign]
    read = None if needs.trades_all else {*needs.traded, *needs.watched, *benchmarks}
    return load_dataset(data, read, home, needs.watched)


def _from_yahoo(
    home: Path, market: Market, needs: PriceNeeds, listed: Mapping[str, Instrument], progress: Progress
) -> Dataset:
    from bot.adapters.yahoo.dataset import FIRST_DAY, dataset_of, download_charts
    from bot.adapters.yahoo.downloads import Downloads

    downloads, until = Downloads(SystemClock(), progress), needs.last or date.max
    lead = timedelta(days=needs.history_days * 366 // market.days_a_year + 30)
    since = min(FIRST_DAY, max(needs.first, date(1950, 1, 1)) - lead) if needs.first else FIRST_DAY
    traded = {*needs.traded, *(listed if needs.trades_all else ())}
    charts = download_charts(downloads, {*traded, *needs.watched}, since, until)
    if unknown := sorted({*needs.traded, *needs.watched} - charts.keys()) or (not charts and sorted(traded)):
        raise BadInput(no_such_symbol(unknown))
    currency = common_currency({symbol: chart.currency for symbol, chart in charts.items() if symbol in traded})
    benchmark = needs.benchmark or market_in(market, currency).benchmark
    charts |= download_charts(downloads, [benchmark], since, until)
    dataset = dataset_of(downloads, charts, since, listed)
    notes = (
        [f"Left out, since Yahoo has no prices for them: {', '.join(gone)}."]
        if (gone := sorted(traded - charts.keys()))
        else []
    )
    return replace(dataset, notes=(*dataset.notes, *notes), series=SeriesFiles((home / DESKS_SERIES,)))


def no_such_symbol(symbols: Collection[str]) -> str:
    return (
        f"Yahoo has no prices for {', '.join(symbols)}. Check the spelling, as in BRK.B, VOD.L or SAP.DE. "
        "Yahoo drops a symbol that was delisted."
    )
