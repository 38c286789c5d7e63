"""Opens the evidence on any symbol, approved or not, from a data folder, Alpaca or Yahoo, for now or a past day."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import date, datetime, timedelta
from functools import cache
from pathlib import Path

from msgspec.structs import replace
from pydantic import BaseModel

from bot.adapters.clocks import SimulatedClock, SystemClock
from bot.adapters.files.dataset import Dataset
from bot.adapters.files.policy import load_universe
from bot.adapters.secrets import BadSecrets, data_keys
from bot.app.prices import PriceNeeds, for_trading, is_yahoo, no_such_symbol, open_dataset
from bot.app.profiles import premarket
from bot.core.briefing import Dossier
from bot.core.calendar import DAY, Calendar
from bot.core.currencies import is_foreign, market_in
from bot.core.errors import BadInput, Unavailable
from bot.core.evidence import SourceKind
from bot.core.market import STOCKS, USD, Earnings
from bot.core.policy import YAHOO, Universe
from bot.core.ports import Feed
from bot.research.dossiers import EvidenceFetcher
from bot.research.screen import Screen

# Returns a symbol's evidence fetcher. It raises BadInput if the symbol has no prices, and Unavailable in an outage.
Fetchers = Callable[[str], EvidenceFetcher]
LONGEST_HOLIDAY = timedelta(days=14)
_WITH_NO_KEY = 'Or use `--data yahoo` or a data folder, or for the watch list prices = "yahoo". They need no key.'


class DatedDossier(BaseModel):
    dossier: Dossier
    day: date
    earnings: date | None
    is_past: bool  # Whether the day is in the past, so that a model may know what happened next.
    currency: str = USD
    benchmark: str = STOCKS.benchmark


def open_fetchers(home: Path, symbols: Sequence[str], day: date | None, data: str | Path | None) -> Fetchers:
    """Fetchers of evidence as known before the open on `day`, or else now. With no `data`, prices come from Alpaca."""
    if is_yahoo(data):
        return _yahoo_in_the_past(home, day) if day and _has_begun(day) else _yahoo_now(home, symbols, day)
    if data:
        return _recorded(Path(data).expanduser(), symbols, day)
    return _alpaca(home, symbols, day, Calendar(STOCKS))


def dated_dossier(
    fetcher: EvidenceFetcher, symbol: str, analysts: Sequence[SourceKind], *, is_past: bool = False
) -> DatedDossier:
    dossier = fetcher.dossier(symbol, analysts)
    if cause := dossier.missing.get("market"):
        raise BadInput(f"{symbol} cannot be judged on {fetcher.today} ({fetcher.feed.name}): {cause}.")
    return DatedDossier(
        dossier=dossier,
        day=fetcher.today,
        earnings=coming_earnings(fetcher, symbol),
        is_past=is_past,
        currency=fetcher.market.currency,
        benchmark=fetcher.market.benchmark,
    )


def coming_earnings(fetcher: EvidenceFetcher, symbol: str) -> date | None:
    record = fetcher.universe.next_earnings(symbol, fetcher.today)
    return record.day if record and record.day >= fetcher.today and not record.is_estimate else None


def _on_one_calendar(
    feed: Feed, universe: Universe, symbols: Sequence[str], day: date, now: datetime, calendar: Calendar
) -> Fetchers:
    screen = Screen(feed, {*universe.instruments, *symbols}, calendar, day)
    fetcher = EvidenceFetcher(feed, screen, universe, calendar.market, day, now)

    def fetcher_of(symbol: str) -> EvidenceFetcher:
        if symbol not in symbols:
            raise BadInput(f'Only Yahoo has {symbol}: use `--data yahoo`, or for the watch list prices = "yahoo".')
        if symbol not in feed.bars([symbol]):
            raise BadInput(f"There are no prices for {symbol} before {day} ({feed.name}). Check the ticker.")
        return fetcher

    return fetcher_of


def _recorded(data: Path, symbols: Sequence[str], day: date | None) -> Fetchers:
    from bot.adapters.files.folder import load_dataset

    dataset = load_dataset(data)
    if not dataset.bars.keys() & symbols:
        raise BadInput(f"{data} has no prices for {' or '.join(symbols)}.")
    at_home = tuple(symbol for symbol in symbols if symbol in dataset.bars and not is_foreign(symbol))
    of_group = cache(lambda group: _in_dataset(for_trading(dataset, STOCKS, group), group, day, f"in {data}"))

    def fetcher_of(symbol: str) -> EvidenceFetcher:
        if symbol not in dataset.bars:
            raise BadInput(f"There are no prices for {symbol} in {data}. Check the ticker.")
        return of_group(at_home if symbol in at_home else (symbol,))(symbol)

    return fetcher_of


def _in_dataset(dataset: Dataset, symbols: Sequence[str], day: date | None, where: str) -> Fetchers:
    from bot.adapters.feeds.recorded import RecordedFeed, universe_of

    calendar, known = dataset.calendar(STOCKS), [dataset.bars[symbol] for symbol in symbols]
    first, last = date.fromordinal(min(b.days[0] for b in known)), date.fromordinal(max(b.days[-1] for b in known))
    if day and not first < day <= calendar.shift(last, 1).day:
        raise BadInput(
            f"{', '.join(symbols)} cannot be judged on {day}: the prices {where} run from {first} to {last}."
        )
    now = premarket(day or last + DAY, calendar)
    feed = RecordedFeed(dataset, SimulatedClock(now), calendar)
    return _on_one_calendar(feed, universe_of(dataset, calendar), symbols, calendar.day_of(now), now, calendar)


def _has_begun(day: date) -> bool:
    return premarket(day, Calendar(STOCKS)) < SystemClock().now()


def _yahoo_in_the_past(home: Path, day: date) -> Fetchers:
    def fetcher_of(symbol: str) -> EvidenceFetcher:
        needs = PriceNeeds([symbol], not is_foreign(symbol), first=day, last=day, history_days=STOCKS.days_a_year)
        return _in_dataset(open_dataset(YAHOO, home, STOCKS, needs), [symbol], day, "at Yahoo")(symbol)

    return fetcher_of


def _yahoo_now(home: Path, symbols: Sequence[str], day: date | None) -> Fetchers:
    """US symbols are compared with the approved instruments. A foreign listing gets its own calendar and no peers."""
    from bot.adapters.feeds.live import last_served_session
    from bot.adapters.yahoo.dataset import instruments_of
    from bot.adapters.yahoo.downloads import Downloads
    from bot.adapters.yahoo.feed import YahooFeed

    downloads, approved = Downloads(clock := SystemClock()), load_universe(home).of(STOCKS)
    us_feed = YahooFeed(downloads, new_york := Calendar(STOCKS))
    us_day = new_york.shift(last_served_session(new_york, clock.now()).day, 1).day
    if day and day > us_day:
        raise BadInput(f"Nothing can be judged on {day}: Yahoo's prices serve the days up to {us_day}.")
    faults: dict[str, Unavailable] = {}
    try:
        charts = us_feed.charts(symbols)
    except Unavailable:
        # Unless Yahoo as a whole is down, a symbol that it cannot serve fails alone.
        downloads.require_service()
        charts = {}
        for symbol in dict.fromkeys(symbols):
            try:
                charts |= us_feed.charts([symbol])
            except Unavailable as error:
                faults[symbol] = error
    own = instruments_of(downloads, charts, approved.instruments)

    def on_calendar(feed: Feed, peers: Universe, group: Sequence[str], today: date, calendar: Calendar) -> Fetchers:
        universe = Universe(peers.instruments | {symbol: own[symbol] for symbol in group}, peers.earnings)
        companies = [symbol for symbol in group if charts[symbol].is_company]
        universe = _with_expected_earnings(feed, universe, companies, today)
        return _on_one_calendar(feed, universe, group, today, clock.now(), calendar)

    @cache
    def at_home() -> Fetchers:
        peers = Universe({}, approved.earnings)
        # If the approved instruments' prices are unavailable, the evidence omits the comparison.
        with suppress(Unavailable):
            peers = approved if us_feed.charts(approved.instruments) else peers
        return on_calendar(us_feed, peers, [each for each in charts if not is_foreign(each)], us_day, new_york)

    @cache
    def fetcher_of(symbol: str) -> EvidenceFetcher:
        if not (chart := charts.get(symbol)) or chart.last_day == date.min:
            raise faults.get(symbol) or BadInput(no_such_symbol([symbol]))
        if not is_foreign(symbol):
            return at_home()(symbol)
        market = replace(market_in(STOCKS, chart.currency), zone=chart.zone)
        calendar = Calendar(market, list(map(date.fromordinal, chart.bars().days.tolist())), chart.coming - DAY)
        today = calendar.shift(chart.last_day, 1).day
        if today - chart.last_day > LONGEST_HOLIDAY:
            raise BadInput(f"Yahoo's prices for {symbol} end on {chart.last_day}.")
        return on_calendar(YahooFeed(downloads, calendar), Universe({}, {}), [symbol], today, calendar)(symbol)

    return fetcher_of


def _alpaca(home: Path, symbols: Sequence[str], day: date | None, calendar: Calendar) -> Fetchers:
    """Fetchers on Alpaca's prices. The approved instruments serve as the peers for market and sector comparisons."""
    from bot.adapters.feeds.live import LiveFeed, last_served_session
    from bot.adapters.feeds.past import PastFeed

    try:
        keys = data_keys()
    except BadSecrets as error:
        raise BadSecrets(f"{error} {_WITH_NO_KEY}") from None
    clock, universe = SystemClock(), load_universe(home).of(STOCKS)
    symbols = [symbol for symbol in symbols if not is_foreign(symbol)]
    coming = calendar.shift(last_served_session(calendar, clock.now()).day, 1).day
    if day and not date(2016, 1, 1) <= day <= coming:
        raise BadInput(f"Nothing can be judged on {day}: Alpaca's prices serve the days from 2016 to {coming}.")
    if day and (then := premarket(day, calendar)) < clock.now():
        # The desk's earnings calendar holds only future dates, which would be wrong for a past day, so it is left out.
        listed = Universe(universe.instruments, {})
        return _on_one_calendar(PastFeed(keys, then), listed, symbols, calendar.day_of(then), then, calendar)
    feed = LiveFeed(keys, clock)
    universe = _with_expected_earnings(feed, universe, symbols, coming)
    return _on_one_calendar(feed, universe, symbols, coming, clock.now(), calendar)


def _with_expected_earnings(feed: Feed, universe: Universe, symbols: Sequence[str], day: date) -> Universe:
    """Adds the feed's next earnings date for each symbol that has no future date in the desk's calendar."""
    earnings = dict(universe.earnings or {})
    with suppress(Unavailable):
        for symbol in symbols:
            known = earnings.get(symbol, [])
            if not (known and known[-1].day >= day) and (expected := feed.earnings_date(symbol)):
                earnings[symbol] = [*known, Earnings(symbol, expected, feed.name, None)]
    return Universe(universe.instruments, earnings)
