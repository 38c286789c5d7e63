"""What is wrong right now, as one incident for each kind of trouble however many symbols it touches."""

from collections.abc import Sequence
from datetime import date

from msgspec import Struct

from bot.core import events as e
from bot.core.calendar import Calendar
from bot.ledger.book import Alert, Book
from bot.reports.markdown import escape

# Cron that is often late would otherwise open and close an issue every day.
QUIET_CLOSES = 3
MOST_LINES = 40
CLOSES_ITSELF = "*Bullpen keeps this issue up to date, and closes it when the trouble is over.*"

_ACCEPT = "Buys that it touches are refused until it is gone or accepted."
# Each code's title and what the owner can do. Any other code is its own title.
KINDS = {
    "UNCOVERED": ("shares have no stop", "A PAUSED desk cannot place one: set `STATUS: RISK_OFF` or `ACTIVE`."),
    "CASH_MISMATCH": ("the broker's cash differs from the ledger's", _ACCEPT),
    "POSITION_MISMATCH": ("the broker's positions differ from the ledger's", _ACCEPT),
    "FOREIGN_ORDER": ("an order is not Bullpen's", _ACCEPT),
    "SHOCK_BREAKER": ("the shock breaker has tripped", "Buying resumes on the next trading day. Exits go on."),
    "DRAWDOWN_BREAKER": ("the drawdown breaker has tripped", "Exits go on."),
    "RESEARCH_FAILED": ("the model is not answering", "Check its key and `policy/agents.toml`. Stops and exits go on."),
    "STRATEGY_FAILED": ("the strategy failed", "Mend its file. Until then nothing is bought. Stops and exits go on."),
    "DROUGHT": ("nothing has been bought for a month", "`docs/codes.md` explains the rule."),
    "EARNINGS_RUNNING_OUT": ("earnings dates are running out", ""),
    "ROUTINE_MISSED": (
        "routines were missed",
        f"Stops stay at the broker meanwhile. This closes after {QUIET_CLOSES} trading days with no miss. "
        "If GitHub's cron stays late, start the workflow from an outside clock.",
    ),
    "RUN_FAILED": ("a run failed", "The next run takes up whatever was left."),
}


class Incident(Struct, frozen=True):
    title: str
    body: str


def incident(profile: str, code: str, lines: Sequence[str]) -> Incident:
    """`lines` are Markdown already."""
    title, advice = KINDS.get(code, (code.replace("_", " ").lower(), ""))
    shown = [*lines[:MOST_LINES], *([f"and {len(lines) - MOST_LINES} more"] if len(lines) > MOST_LINES else [])]
    parts = ["\n".join(f"- {line}" for line in shown), advice, CLOSES_ITSELF]
    return Incident(f"{profile}: {title} ({code})", "\n\n".join(filter(None, parts)))


def incidents(profile: str, book: Book, entries: Sequence[e.Entry], calendar: Calendar) -> dict[str, Incident]:
    lines: dict[str, list[str]] = {}
    for alert in book.alerts.values():
        if not alert.accepted:
            lines.setdefault(alert.code, []).append(_alert_line(profile, alert, calendar))
    if missed := _missed(entries, calendar):
        lines["ROUTINE_MISSED"] = [f"{day}: {', '.join(missed[day])}" for day in sorted(missed, reverse=True)]
    return {code: incident(profile, code, found) for code, found in lines.items()}


def _alert_line(profile: str, alert: Alert, calendar: Calendar) -> str:
    line = f"Since {alert.since.astimezone(calendar.zone):%Y-%m-%d %H:%M %Z}: {escape(alert.text)}"
    if alert.code in e.ACCEPTABLE_ISSUES:
        line += f" To accept the broker's side, add `ACK: {profile} {alert.id}` to `memory/control.md`."
    return line


def _missed(entries: Sequence[e.Entry], calendar: Calendar) -> dict[date, list[str]]:
    """The misses since the last quiet spell."""
    missed: dict[date, list[str]] = {}
    found_on, quiet = date.min, 0
    for entry in entries:
        if isinstance(event := entry.event, e.RoutineMissed):
            missed.setdefault(event.day, []).append(event.routine)
            found_on, quiet = calendar.day_of(entry.at), 0
        elif isinstance(event, e.DayClosed) and event.day > found_on and (quiet := quiet + 1) == QUIET_CLOSES:
            missed.clear()
    return missed
