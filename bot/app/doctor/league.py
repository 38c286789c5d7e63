"""Checks that the league can make its next round: its files, its record, its stocks' prices and its models."""

from collections.abc import Iterator
from pathlib import Path

from bot.adapters.clocks import SystemClock
from bot.adapters.files.league import LEAGUE, STOCKS_FILE, has_league, league_prices, load_league
from bot.adapters.secrets import BadSecrets
from bot.adapters.stores.folder import FolderStore
from bot.app.doctor.findings import Diagnosis, some
from bot.app.doctor.models import listed_models
from bot.app.league.files import league_problems
from bot.app.prices import stock_feed
from bot.core.errors import Unavailable
from bot.core.league import League
from bot.core.policy import PriceSource
from bot.core.text import counted
from bot.league.schedule import CALENDAR, read_status


def checks(root: Path) -> Iterator[Diagnosis]:
    """Only a mistake in the league's files is a failure. The rest are warnings, as trading needs no league."""
    from bot.app.league.entrants import ModelEntrant
    from bot.league.record import LeagueRecord

    if not has_league(root):
        yield Diagnosis("league", "off", "This desk has no league. `bullpen league init` adds one.")
        return
    if problems := league_problems(root):
        yield from (Diagnosis("league", "fail", str(problem)) for problem in problems)
        return
    league, store = load_league(root), FolderStore(root, paths=())
    rounds = LeagueRecord(store).rounds
    made = f"The last round is that of {rounds[-1].day}." if rounds else "The first round is made on a Saturday."
    size = f"{counted(len(league.entrants), 'entrant')} and {counted(len(league.stocks), 'stock')}"
    yield Diagnosis("league", "ok", f"{size}. {made}")
    if (status := read_status(store)) and status.failures:
        yield Diagnosis("league", "warn", f"Its last run failed: {status.reason}", "Mend that, and it tries again.")
    for forecast in rounds[-1].forecasts if rounds else ():
        if forecast.error:
            yield Diagnosis("league", "warn", f"{forecast.name}, in the last round: {forecast.error}")
    yield from _prices(league, league_prices(root))
    readers = [ModelEntrant(root, name, each) for name, each in league.entrants.items() if not each.strategy]
    if waiting := [each.name for each in readers if each.missing_key]:
        yield Diagnosis("league", "off", f"Waiting for a model's key: {some(waiting)}.")
    for each in readers:
        for found in listed_models(each.endpoint, LEAGUE) if each.endpoint and not each.missing_key else ():
            if found.state != "ok":
                yield Diagnosis("league", "warn", f"{each.name}: {found.detail}", found.remedy)


def _prices(league: League, prices: PriceSource) -> Iterator[Diagnosis]:
    from bot.adapters.feeds.live import last_served_session

    try:
        clock = SystemClock()
        day = CALENDAR.shift(last_served_session(CALENDAR, clock.now()).day, -1).day
        priced = stock_feed(prices, clock).day_bars(league.stocks, day)
    except (BadSecrets, Unavailable):
        return  # The profiles' checks already report bad keys and an unreachable feed.
    if gone := sorted(league.stocks.keys() - priced.keys()):
        remedy = f"If they were renamed or delisted, replace them in {STOCKS_FILE}."
        yield Diagnosis("league", "warn", f"No price on {day}, so no round has them: {some(gone)}.", remedy)
