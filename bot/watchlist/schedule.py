"""When a report is due, and which symbols it debates."""

from collections.abc import Iterable, Mapping
from datetime import date, datetime, timedelta

from bot.league.schedule import CALENDAR, WEEK
from bot.watchlist.record import DailyReport, RatingCall, WatchedSymbol

# By then the research of every profile has fallen due, whatever its delay, and so has had the model's quota first.
BEFORE_THE_OPEN = timedelta(hours=1)
RESEND_FOR = timedelta(hours=2)  # After that, a report that did not arrive goes out with the next.
BIG_MOVE_PCT = 5
NEW, EARNINGS, FILING, MOVE, A_WEEK = "new", "its earnings", "a filing", f"a move of {BIG_MOVE_PCT}%", "a week"


def report_due(last: DailyReport | None, now: datetime) -> date | None:
    """Today, from an hour before its open until its close, unless it has its report."""
    session = CALENDAR.session(today := CALENDAR.day_of(now))
    is_time = session is not None and session.opens - BEFORE_THE_OPEN <= now < session.closes
    return today if is_time and not (last and last.day >= today) else None


def why_debate(row: WatchedSymbol, call: RatingCall | None, filed: date | None, today: date) -> str:
    """Empty while the call stands. A call is made in the morning, so what came on its own day is news to it."""
    if not call:
        return NEW
    reasons = {
        EARNINGS: row.reported and row.reported >= call.day,
        FILING: filed and filed >= call.day,
        MOVE: abs(row.largest_move_pct) >= BIG_MOVE_PCT,
        A_WEEK: today - call.day >= WEEK,
    }
    return next((reason for reason, holds in reasons.items() if holds), "")


def in_turn(rows: Iterable[WatchedSymbol], calls: Mapping[str, RatingCall]) -> list[WatchedSymbol]:
    """Those that are due, with the oldest call first. News puts a symbol a week ahead, so none waits for ever."""

    def turn(row: WatchedSymbol) -> date:
        return date.min if row.due == NEW else calls[row.symbol].day - WEEK * (row.due != A_WEEK)

    return sorted((row for row in rows if row.due), key=turn)
