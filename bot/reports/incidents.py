"""Incidents and their remedies. The dashboard lists them all, and each open one becomes a GitHub issue."""

from collections.abc import Iterable, Sequence
from datetime import date, datetime

from msgspec import Struct, field

from bot.core import events as e
from bot.core.calendar import Calendar
from bot.ledger.book import Alert, Book
from bot.reports.failed_runs import Outage
from bot.reports.markdown import escape
from bot.reports.timeline import UNANSWERED, missed_words

# An incident of missed routines ends after this many days with no miss, or a late cron would open an issue daily.
QUIET_CLOSES = 3
MOST_LINES = 40
CLOSES_ITSELF = "*Bullpen keeps this issue up to date, and closes it when the trouble is over.*"
RUN_NOW = "gh workflow run wake.yml -f force=true"


class Advice(Struct, frozen=True):
    title: str
    remedy: str
    line: str = ""  # A line for the owner to copy. It may name {profile}, {id} and {day}.


_ACK = "ACK: {profile} {id}"
_ACCEPT = "Buys that it touches are refused until it is gone or accepted."
_NEXT_RUN = "The next run puts it right, unless the desk is PAUSED."
_AT_BROKER = "Each run checks again. If it lasts, look at the order on the broker's site."
_UNPAUSE = "change the STATUS line of `memory/control.md`."
_CHECK = "bullpen check"
KINDS = {
    "UNCOVERED": Advice(
        "shares have no stop", f"Each run tries to place one. A PAUSED desk cannot: {_UNPAUSE}", "STATUS: RISK_OFF"
    ),
    "CASH_MISMATCH": Advice("the broker's cash differs from the ledger's", _ACCEPT, _ACK),
    "POSITION_MISMATCH": Advice("the broker's positions differ from the ledger's", _ACCEPT, _ACK),
    "FOREIGN_ORDER": Advice("an order is not Bullpen's", _ACCEPT, _ACK),
    "FILLS_MISSING": Advice("the broker's list of fills is incomplete", "Buys wait until it is whole. Exits go on."),
    "OVER_COVERED": Advice("stops cover more shares than are held", _NEXT_RUN),
    "STOP_TOO_LOOSE": Advice("a stop is looser than the policy allows", _NEXT_RUN),
    "STOP_UNWANTED": Advice("a stop is left although stops are off", _NEXT_RUN),
    "STOP_EXPIRING": Advice("a stop is about to expire", _NEXT_RUN),
    "STOP_UNCONFIRMED": Advice("the broker has not confirmed a stop", _AT_BROKER),
    "CANCEL_STUCK": Advice("the broker has not confirmed a cancel", _AT_BROKER),
    "ORDER_LEFT_WORKING": Advice("an earlier run left an order working", _NEXT_RUN),
    "ORPHAN_STOP": Advice("a stop has no shares under it", _NEXT_RUN),
    "SHORT_POSITION": Advice("the account is short", _NEXT_RUN),
    "FOREIGN_ASSET": Advice("the account holds something of another market", _NEXT_RUN),
    "EXIT_UNFINISHED": Advice("a sale is not finished", "Each run in market hours tries again."),
    "SHOCK_BREAKER": Advice("the shock breaker has tripped", "Buying resumes on the next trading day. Exits go on."),
    "DRAWDOWN_BREAKER": Advice(
        "the drawdown breaker has tripped",
        "Exits go on. Buys wait until equity recovers, or until `memory/control.md` resets the high.",
        "RESET_HIGH_WATER: {profile} {day}",
    ),
    "RESEARCH_FAILED": Advice(
        "the model did not answer",
        "Check its key and `policy/agents.toml`. Stops and exits go on. This ends with the next research that works.",
        "bullpen doctor",
    ),
    "STRATEGY_FAILED": Advice(
        "the strategy failed",
        "Mend its file. Until then nothing is bought, but stops and exits go on. Each run tries it again, "
        "and you can start one now.",
        RUN_NOW,
    ),
    "DATA_MISSING": Advice(
        "the strategy has less data than it asks for",
        "It still decides, but perhaps not as in its backtest. This ends with the next decision that lacks nothing.",
    ),
    "LEDGER_REWOUND": Advice(
        "the ledger's history was undone",
        "Buys and trims resume on the next trading day. Do not revert or force-push the desk's own commits.",
    ),
    "PAUSED_STOP_EXPIRING": Advice(
        "a stop will expire while the desk is PAUSED", f"A PAUSED desk renews none: {_UNPAUSE}", "STATUS: RISK_OFF"
    ),
    "NOT_TRADABLE": Advice("a holding cannot be traded", "If it is only halted, wait. Each run checks again.", _ACK),
    "SHORTING_ON": Advice("the account allows short sales", "Turn shorting off in the account's settings."),
    "CHAT_UNREAD": Advice("Telegram cannot be read", "To steer meanwhile, comment a command on any GitHub issue."),
    "CONTROL_INVALID": Advice("the switch cannot be read", "Mend `memory/control.md`, then check it.", _CHECK),
    "PLAN_INVALID": Advice("a plan cannot be read", "Mend or remove its file. Nothing is bought on it."),
    "ACCOUNT_CHANGED": Advice("the account has changed", "If you did not mean it to, check the broker's keys."),
    "DROUGHT": Advice("nothing has been bought for a month", "`docs/codes.md` explains the rule."),
    "EARNINGS_RUNNING_OUT": Advice(
        "earnings dates are running out", "A stock is bought only while `policy/earnings.csv` has its next date."
    ),
    "SHADOWS_BEHIND": Advice("the random pickers are behind", "Trading goes on, and the verdict keeps its date."),
    "SCORE_UNPUBLISHED": Advice("the figures were not published", "Trading goes on. `bullpen score` still gives them."),
    "ROUTINE_MISSED": Advice(
        "routines were missed",
        f"Stops stay at the broker meanwhile. This closes after {QUIET_CLOSES} trading days with no miss. "
        "If GitHub's cron stays late, start the workflow by hand or from an outside clock.",
        RUN_NOW,
    ),
    "BRIEFING_UNANSWERED": Advice(
        "the outside agent did not answer",
        "The runs came and left a briefing. Check the agent's own schedule. This ends with its next answer.",
    ),
    "RUN_FAILED": Advice(
        "a run failed",
        "Stops stay at the broker. Mend the cause, and the next run takes up whatever was left. You can start one now.",
        RUN_NOW,
    ),
}


def advice_on(code: str) -> Advice:
    return KINDS.get(code) or Advice(code.replace("_", " ").lower(), "`docs/codes.md` explains it.")


class Incident(Struct, frozen=True):
    """An issue on GitHub. There is one for each kind of trouble, however many symbols it touches."""

    title: str
    body: str


class Episode(Struct):
    """One occurrence of a problem, such as an alert or a streak of failed runs, from its start to its end."""

    code: str
    symbol: str
    texts: list[str]
    began: datetime
    ended: datetime | None = None
    id: str = ""  # The alert's id, if an alert began it.
    is_accepted: bool = False
    run_url: str = ""
    missed: list[e.RoutineMissed] = field(default_factory=list)

    @property
    def title(self) -> str:
        title = advice_on(self.code).title
        return f"{title[0].upper()}{title[1:]}{f': {self.symbol}' if self.symbol else ''}"

    def steps(self, profile: str, today: date) -> tuple[str, str]:
        """The remedy in words, and the command or control.md line that the owner can copy."""
        advice = advice_on(self.code)
        accept = " To accept the broker's side, add this line to `memory/control.md`." if advice.line == _ACK else ""
        return advice.remedy + accept, advice.line.format(profile=profile, id=self.id, day=today)


def episodes(entries: Sequence[e.Entry], outages: Iterable[Outage], calendar: Calendar) -> list[Episode]:
    """Every alert, streak of misses and outage, oldest first. An alert ends when it is cleared or accepted."""
    alerts: dict[str, Episode] = {}
    for entry in entries:
        if type(event := entry.event) is e.AlertRaised:
            began = alerts[event.id].began if event.id in alerts else entry.at
            alerts[event.id] = Episode(event.code, event.symbol, [event.text], began, id=event.id)
        elif type(event) is e.AlertCleared and (alert := alerts.get(event.id)):
            alert.ended = alert.ended or entry.at
        elif type(event) is e.Corrected and (alert := alerts.get(event.issue)):
            alert.ended, alert.is_accepted = entry.at, True
    failed = [Episode("RUN_FAILED", "", each.causes, each.began, each.ended, run_url=each.run_url) for each in outages]
    return sorted([*alerts.values(), *_missed_spells(entries, calendar), *failed], key=lambda each: each.began)


def incident(profile: str, code: str, lines: Sequence[str]) -> Incident:
    """Builds the GitHub issue for one kind of problem. `lines` must already be escaped as Markdown."""
    advice = advice_on(code)
    shown = [*lines[:MOST_LINES], *([f"and {len(lines) - MOST_LINES} more"] if len(lines) > MOST_LINES else [])]
    # A line with placeholders, such as an alert's id, is not shown here: `lines` has it filled in.
    to_copy = f"```\n{advice.line}\n```" if advice.line and "{" not in advice.line else ""
    parts = ["\n".join(f"- {line}" for line in shown), advice.remedy, to_copy, CLOSES_ITSELF]
    return Incident(f"{profile}: {advice.title} ({code})", "\n\n".join(filter(None, parts)))


def incidents(profile: str, book: Book, entries: Sequence[e.Entry], calendar: Calendar) -> dict[str, Incident]:
    lines: dict[str, list[str]] = {}
    for alert in book.alerts.values():
        if not alert.accepted:
            lines.setdefault(alert.code, []).append(_alert_line(profile, alert, calendar))
    for spell in _missed_spells(entries, calendar):
        if not spell.ended:
            days: dict[date, list[str]] = {}
            for each in spell.missed:
                days.setdefault(each.day, []).append(each.routine)
            lines[spell.code] = [f"{day}: {', '.join(days[day])}" for day in sorted(days, reverse=True)]
    return {code: incident(profile, code, found) for code, found in lines.items()}


def _alert_line(profile: str, alert: Alert, calendar: Calendar) -> str:
    line = f"Since {alert.since.astimezone(calendar.zone):%Y-%m-%d %H:%M %Z}: {escape(alert.text)}"
    if alert.code in e.ACCEPTABLE_ISSUES:
        line += f" To accept the broker's side, add `ACK: {profile} {alert.id}` to `memory/control.md`."
    return line


def _missed_spells(entries: Sequence[e.Entry], calendar: Calendar) -> list[Episode]:
    """Groups missed routines into episodes. An episode ends after QUIET_CLOSES trading days with no miss.

    A routine whose runs failed is left out, since that failure is an incident of its own and ends when it is mended.
    """
    spells: list[Episode] = []
    ongoing: dict[str, Episode] = {}
    found_on, quiet = date.min, 0

    def end(code: str, at: datetime) -> None:
        if spell := ongoing.pop(code, None):
            spell.ended = at

    for entry in entries:
        if type(event := entry.event) is e.RoutineMissed and event.cause in ("", UNANSWERED):
            code = "BRIEFING_UNANSWERED" if event.cause else "ROUTINE_MISSED"
            if code not in ongoing:
                ongoing[code] = Episode(code, "", [], entry.at)
                spells.append(ongoing[code])
            ongoing[code].missed.append(event)
            if not event.cause:
                found_on, quiet = calendar.day_of(entry.at), 0
        elif type(event) is e.RoutineDone and event.routine == "premarket":
            end("BRIEFING_UNANSWERED", entry.at)
        elif type(event) is e.DayClosed and event.day > found_on and (quiet := quiet + 1) == QUIET_CLOSES:
            end("ROUTINE_MISSED", entry.at)
    for spell in spells:
        spell.texts = [missed_words(spell.missed)]
    return spells
