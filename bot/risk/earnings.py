"""Decides whether a stock's earnings date allows a buy, for the rules, the shortlist and the reports alike."""

from datetime import date, datetime

from bot.core.calendar import Calendar
from bot.core.facts import EarningsFacts, Violation
from bot.core.policy import Limits, Universe
from bot.core.text import apart_from

EARNINGS_GAP_DAYS = 3
HORIZON_DAYS = 10  # The count of trading days until earnings stops at this number.
UNKNOWN, NEAR = "EARNINGS_UNKNOWN", "EARNINGS_NEAR"


def earnings_facts(
    universe: Universe,
    calendar: Calendar,
    symbol: str,
    now: datetime,
    day: date | None = None,
    feed_date: date | None = None,
) -> EarningsFacts | None:
    """Returns the next earnings date as seen on `day`, by default today. `feed_date` is used only if it is earlier."""
    day = day or calendar.day_of(now)
    if not (record := universe.next_earnings(symbol, day)):
        return None
    reports = feed_date if feed_date and day <= feed_date < record.day else record.day
    away = -1 if reports < day else calendar.days_until(day, reports, HORIZON_DAYS)
    return EarningsFacts(reports, away, record.verified_days_ago(now))


def unknown_breach(record: EarningsFacts | None, limits: Limits) -> tuple[str, str] | None:
    if limits.earnings_trust_days is None:
        return None
    if record is None:
        return "no record", "a date in earnings.csv"
    if record.trading_days_away < 0:
        return f"{record.day} has passed", "the next date in earnings.csv"
    # A verification may be up to a day in the future, for time zones. A later one is refused, as it would never expire.
    if not -1 <= record.verified_days_ago <= limits.earnings_trust_days:
        age = apart_from(limits.earnings_trust_days, record.verified_days_ago, 1)
        return f"verified {age} days ago", f"0 to {limits.earnings_trust_days} days"
    return None


def near_breach(record: EarningsFacts | None) -> tuple[str, str] | None:
    if record and 0 <= record.trading_days_away < EARNINGS_GAP_DAYS:
        return f"reports on {record.day}", f"at least {EARNINGS_GAP_DAYS} trading days before"
    return None


def earnings_violation(
    universe: Universe, limits: Limits, calendar: Calendar, symbol: str, now: datetime, day: date | None = None
) -> Violation | None:
    """Returns the earnings rule that a buy on `day` would break, going by the desk's records alone."""
    if not universe.needs_earnings(symbol, calendar.market, limits):
        return None
    record = earnings_facts(universe, calendar, symbol, now, day)
    if breach := unknown_breach(record, limits):
        return Violation(UNKNOWN, *breach)
    return Violation(NEAR, *breach) if (breach := near_breach(record)) else None


def clear_of_earnings(universe: Universe, limits: Limits, calendar: Calendar, now: datetime) -> list[str]:
    """Returns the instruments that no earnings rule blocks today."""
    return [s for s in universe.instruments if not earnings_violation(universe, limits, calendar, s, now)]


def undated(universe: Universe, limits: Limits, calendar: Calendar, now: datetime) -> list[str]:
    """Returns the instruments that cannot be bought for want of a trusted earnings date."""
    found = ((symbol, earnings_violation(universe, limits, calendar, symbol, now)) for symbol in universe.instruments)
    return [symbol for symbol, violation in found if violation and violation.code == UNKNOWN]
