"""Earnings dates from a feed: gathered by the guard, and trusted once merged or under `trust_feed`.

They are kept under `memory/`, since the bot never writes `policy/`. Each profile writes its own file and reads them
all, so a symbol is asked for once, and all profiles propose the same calendar.
"""

import logging
from collections.abc import Iterable, Mapping
from datetime import date, datetime, timedelta
from typing import Annotated, Literal

import msgspec

from bot.core.errors import Unavailable
from bot.core.market import NOT_BEFORE, Earnings
from bot.core.paths import profile_path
from bot.core.policy import Universe
from bot.core.ports import EarningsFeed
from bot.core.stored import UNREADABLE, indented
from bot.risk.earnings import earnings_facts, unknown_breach
from bot.routines.desk import Desk

log = logging.getLogger(__name__)

ASK_EVERY = timedelta(days=7)
MOST_A_RUN = 50  # Finnhub's free plan allows 60 requests a minute.
TIME_A_RUN = timedelta(seconds=30)
# A free calendar may reach only a month ahead, so the next report is estimated as no sooner than this after the last.
SHORTEST_QUARTER = timedelta(weeks=8)
WARN_AHEAD = timedelta(days=7)
# The alert needs more than this share of stocks to lack a date, since in earnings season some always do.
WARN_SHARE = 0.25
ALERT = "EARNINGS_RUNNING_OUT"


class FeedDate(msgspec.Struct, frozen=True):
    day: date | None  # None when the feed knows no date.
    source: Annotated[str, msgspec.Meta(pattern=r"^https://[\w./?=&%-]+$")]
    asked_at: Annotated[datetime, msgspec.Meta(tz=True)]


class Gathered(msgspec.Struct):
    version: Literal[1]
    answers: dict[str, FeedDate]


def tend_calendar(desk: Desk) -> None:
    """Gathers dates, and warns if too many are missing. It runs after the exits, and a failing feed only logs."""
    gather_dates(desk)
    _watch_records(desk)


def gather_dates(desk: Desk) -> None:
    if desk.services.earnings:
        known = gathered(desk)
        due = sorted((s for s in stocks(desk) if _is_due(desk, known.get(s))), key=lambda s: s in known)
        if fresh := ask(desk, desk.services.earnings, due[:MOST_A_RUN]):
            for symbol, answer in fresh.items():
                # Keep an earlier estimate when the feed no longer lists the past report that it was based on.
                old = known.get(symbol)
                if not answer.day and old and old.day and old.day >= desk.today() and old.source.endswith(NOT_BEFORE):
                    fresh[symbol] = FeedDate(old.day, old.source, answer.asked_at)
            desk.store.write(_path(desk.profile.name), indented(Gathered(1, dict(sorted((known | fresh).items())))))


def stocks(desk: Desk) -> list[str]:
    """Returns the symbols that cannot be bought without an earnings date."""
    universe, profile = desk.universe, desk.profile
    return [
        symbol for symbol in universe.instruments if universe.needs_earnings(symbol, profile.market, profile.limits)
    ]


def ask(desk: Desk, feed: EarningsFeed, symbols: Iterable[str]) -> dict[str, FeedDate]:
    """Asks the feed for each symbol's next earnings date, until it fails or TIME_A_RUN has passed."""
    answers, deadline = {}, desk.clock.now() + TIME_A_RUN
    try:
        for symbol in symbols:
            if (now := desk.clock.now()) > deadline:
                break
            last, coming = feed.reports(symbol, desk.today())
            if last and not coming:
                answers[symbol] = FeedDate(last + SHORTEST_QUARTER, feed.source(symbol) + NOT_BEFORE, now)
            else:
                answers[symbol] = FeedDate(coming, feed.source(symbol), now)
    except Unavailable as error:
        log.warning("Not all earnings dates were gathered: %s", error)
    return answers


def gathered(desk: Desk) -> dict[str, FeedDate]:
    """Returns the feed's newest answer for each symbol, from all the profiles' files."""
    answers: list[tuple[str, FeedDate]] = []
    for name in desk.store.names("policy/profiles"):
        if content := desk.store.read(path := _path(name.lower().removesuffix(".toml"))):
            try:
                answers += msgspec.json.decode(content, type=Gathered).answers.items()
            except UNREADABLE as error:
                log.warning("%s is damaged (%s), so its dates will be gathered again.", path, error)
    return dict(sorted(answers, key=lambda pair: pair[1].asked_at))


def trusted_universe(desk: Desk) -> Universe:
    """Returns the desk's universe, with the feed's earnings dates added if the profile sets `trust_feed`."""
    universe = desk.universe
    if not desk.profile.file.trust_feed or desk.on_recorded_prices or universe.earnings is None:
        return universe
    return msgspec.structs.replace(universe, earnings=universe.earnings | revisions(desk, gathered(desk)))


def revisions(desk: Desk, answers: Mapping[str, FeedDate]) -> dict[str, list[Earnings]]:
    """Returns the earnings records that the feed's answers would change. The owner's date is kept while trusted."""
    revised = {}
    for symbol in stocks(desk):
        if (answer := answers.get(symbol)) and answer.day and answer.day >= desk.today():
            record = desk.universe.next_earnings(symbol, desk.today())
            if record and record.verified_at and record.day >= desk.today():
                is_feeds = record.source.removesuffix(NOT_BEFORE) == answer.source.removesuffix(NOT_BEFORE)
                owners = not is_feeds and is_covered(desk, desk.universe, symbol, 2 * WARN_AHEAD)
                hides_a_date = answer.source.endswith(NOT_BEFORE) and not record.is_estimate and record.day < answer.day
                if owners or hides_a_date or record.verified_at >= answer.asked_at.replace(microsecond=0):
                    continue
            revised[symbol] = [Earnings(symbol, answer.day, answer.source, answer.asked_at)]
    return revised


def is_covered(desk: Desk, universe: Universe, symbol: str, ahead: timedelta) -> bool:
    """Whether the symbol has a coming earnings date that stays trusted until that date, or for `ahead` from now."""
    now, limits = desk.clock.now(), desk.profile.limits
    record = earnings_facts(universe, desk.calendar, symbol, now)
    if not record or unknown_breach(record, limits):
        return False
    term = timedelta(days=limits.earnings_trust_days or 0)
    trusted_until = desk.calendar.day_of(now + term - timedelta(days=record.verified_days_ago))
    return trusted_until >= min(record.day, desk.today() + min(ahead, term / 3))


def _is_due(desk: Desk, answer: FeedDate | None) -> bool:
    if answer is None:
        return True
    passed = answer.day is not None and answer.day < desk.today()
    term = timedelta(days=desk.profile.limits.earnings_trust_days or 0)
    return passed or desk.today() - desk.calendar.day_of(answer.asked_at) >= min(ASK_EVERY, term / 2)


def _watch_records(desk: Desk) -> None:
    symbols, universe = stocks(desk), trusted_universe(desk)
    short = [symbol for symbol in symbols if not is_covered(desk, universe, symbol, WARN_AHEAD)]
    if len(short) <= WARN_SHARE * len(symbols):
        desk.ledger.clear(ALERT)
        return
    names = ", ".join(short[:8]) + (" and others" if len(short) > 8 else "")
    if not desk.services.earnings:
        remedy = "Set FINNHUB_API_KEY to have dates proposed, or edit policy/earnings.csv."
    elif desk.profile.file.trust_feed:
        remedy = "The feed gave no dates for them: check FINNHUB_API_KEY, or edit policy/earnings.csv."
    else:
        remedy = "Merge the earnings calendar's pull request, or edit policy/earnings.csv."
    count = f"{len(short)} of {len(symbols)} stocks"
    desk.ledger.alert(ALERT, "", f"{count} cannot be bought now or soon for want of a trusted date: {names}. {remedy}")


def _path(profile: str) -> str:
    return profile_path(profile, "earnings-feed.json")
