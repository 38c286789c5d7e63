"""Where the evidence on any symbol comes from, approved or not: a data folder, or the live feeds now or in the past."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import date, datetime
from pathlib import Path

from pydantic import BaseModel

from bot.adapters.clocks import SimulatedClock, SystemClock
from bot.adapters.files.policy import load_universe
from bot.adapters.secrets import BadSecrets, data_keys
from bot.app.profiles import premarket
from bot.core.briefing import Dossier
from bot.core.calendar import DAY, Calendar
from bot.core.errors import BadInput, Unavailable
from bot.core.evidence import SourceKind
from bot.core.market import STOCKS, Earnings
from bot.core.policy import Universe
from bot.core.ports import Feed
from bot.research.dossiers import EvidenceFetcher
from bot.research.screen import Screen

# Gives a symbol's fetcher. Raises BadInput if the symbol has no prices, and Unavailable in an outage.
Fetchers = Callable[[str], EvidenceFetcher]


class DatedDossier(BaseModel):
    dossier: Dossier
    day: date
    earnings: date | None
    is_past: bool  # A model may then know what came next.


def open_fetchers(home: Path, symbols: Sequence[str], day: date | None, data: str | Path | None) -> Fetchers:
    """As things stood before the open on `day`, or else now. With no `data`, the prices are Alpaca's."""
    calendar = Calendar(STOCKS)
    if data:
        return _recorded(Path(data).expanduser(), symbols, day, calendar)
    return _live(home, symbols, day, calendar)


def dated_dossier(
    fetcher: EvidenceFetcher, symbol: str, analysts: Sequence[SourceKind], *, is_past: bool = False
) -> DatedDossier:
    dossier = fetcher.dossier(symbol, analysts)
    if cause := dossier.missing.get("market"):
        raise BadInput(f"{symbol} cannot be judged on {fetcher.today} ({fetcher.feed.name}): {cause}.")
    return DatedDossier(dossier=dossier, day=fetcher.today, earnings=coming_earnings(fetcher, symbol), is_past=is_past)


def coming_earnings(fetcher: EvidenceFetcher, symbol: str) -> date | None:
    record = fetcher.universe.next_earnings(symbol, fetcher.today)
    return record.day if record and record.day >= fetcher.today and not record.is_estimate else None


def _on_one_calendar(
    feed: Feed, universe: Universe, symbols: Sequence[str], day: date, now: datetime, calendar: Calendar
) -> Fetchers:
    screen = Screen(feed, {*universe.instruments, *symbols}, calendar, day)
    fetcher = EvidenceFetcher(feed, screen, universe, calendar.market, day, now)

    def fetcher_of(symbol: str) -> EvidenceFetcher:
        if symbol not in feed.bars([symbol]):
            raise BadInput(f"There are no prices for {symbol} before {day} ({feed.name}). Check the ticker.")
        return fetcher

    return fetcher_of


def _recorded(data: Path, symbols: Sequence[str], day: date | None, calendar: Calendar) -> Fetchers:
    from bot.adapters.feeds.recorded import RecordedFeed, universe_of
    from bot.adapters.files.folder import load_dataset

    dataset = load_dataset(data)
    if not (known := [bars for symbol in symbols if (bars := dataset.bars.get(symbol))]):
        raise BadInput(f"{data} has no prices for {' or '.join(symbols)}.")
    first, last = date.fromordinal(min(b.days[0] for b in known)), date.fromordinal(max(b.days[-1] for b in known))
    if day and not first < day <= calendar.shift(last, 1).day:
        raise BadInput(
            f"{', '.join(symbols)} cannot be judged on {day}: the prices in {data} run from {first} to {last}."
        )
    now = premarket(day or last + DAY, calendar)
    feed = RecordedFeed(dataset, SimulatedClock(now), calendar)
    return _on_one_calendar(feed, universe_of(dataset, calendar), symbols, calendar.day_of(now), now, calendar)


def _live(home: Path, symbols: Sequence[str], day: date | None, calendar: Calendar) -> Fetchers:
    """The approved symbols, or the shipped ones, stand for the market and the sector."""
    from bot.adapters.feeds.live import LiveFeed, last_served_session
    from bot.adapters.feeds.past import PastFeed

    try:
        keys = data_keys()
    except BadSecrets as error:
        raise BadSecrets(f"{error} Or give a data folder, which needs no key.") from None
    clock, universe = SystemClock(), load_universe(home).of(STOCKS)
    coming = calendar.shift(last_served_session(calendar, clock.now()).day, 1).day
    if day and not date(2016, 1, 1) <= day <= coming:
        raise BadInput(f"Nothing can be judged on {day}: Alpaca's prices serve the days from 2016 to {coming}.")
    if day and (then := premarket(day, calendar)) < clock.now():
        # The desk's earnings dates are those still to come, which say nothing of the next one back then.
        listed = Universe(universe.instruments, {})
        return _on_one_calendar(PastFeed(keys, then), listed, symbols, calendar.day_of(then), then, calendar)
    feed = LiveFeed(keys, clock)
    universe = _with_expected_earnings(feed, universe, symbols, coming)
    return _on_one_calendar(feed, universe, symbols, coming, clock.now(), calendar)


def _with_expected_earnings(feed: Feed, universe: Universe, symbols: Sequence[str], day: date) -> Universe:
    """The feed's next date stands in where the desk's calendar has none to come."""
    earnings = dict(universe.earnings or {})
    with suppress(Unavailable):
        for symbol in symbols:
            known = earnings.get(symbol, [])
            if not (known and known[-1].day >= day) and (expected := feed.earnings_date(symbol)):
                earnings[symbol] = [*known, Earnings(symbol, expected, feed.name, None)]
    return Universe(universe.instruments, earnings)
