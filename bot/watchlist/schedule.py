"""When a report is due, and which symbols it debates."""

from collections.abc import Iterable, Mapping
from datetime import date, datetime, timedelta

from bot.league.schedule import CALENDAR, WEEK
from bot.watchlist.record import DailyReport, RatingCall, WatchedSymbol

# The report falls due this long before the open. Every profile's research is due earlier, so gets the model's quota
# first.
BEFORE_THE_OPEN = timedelta(hours=1)
RESEND_FOR = timedelta(hours=2)  # An undelivered report is retried for this long, and then waits for the next report.
BIG_MOVE_PCT = 5
NEW, EARNINGS, FILING, MOVE, A_WEEK = "new", "its earnings", "a filing", f"a move of {BIG_MOVE_PCT}%", "a week"


def report_due(last: DailyReport | None, now: datetime) -> date | None:
    """Today's date if its report is still to be made and it is between an hour before the open and the close."""
    session = CALENDAR.session(today := CALENDAR.day_of(now))
    is_time = session is not None and session.opens - BEFORE_THE_OPEN <= now < session.closes
    return today if is_time and not (last and last.day >= today) else None


def why_debate(row: WatchedSymbol, call: RatingCall | None, filed: date | None, today: date) -> str:
    """Why the symbol needs a new debate, or "". Earnings or a filing on the call's own day count: it was made early."""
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
    """The rows due for a debate, oldest call first. News makes a call count as a week older, and new symbols lead."""

    def turn(row: WatchedSymbol) -> date:
        return date.min if row.due == NEW else calls[row.symbol].day - WEEK * (row.due != A_WEEK)

    return sorted((row for row in rows if row.due), key=turn)
