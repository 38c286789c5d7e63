"""The daily report in words: what changed, the ratings at a glance, each symbol, then the score."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from datetime import date
from typing import get_args

from msgspec.structs import astuple

from bot.analytics.significance import waiting_time
from bot.core.evidence import Rating, Study
from bot.core.grounding import unsupported
from bot.core.market import STOCKS
from bot.core.text import counted, percent, priced, shorten
from bot.league.schedule import CALENDAR
from bot.watchlist.record import CallOutcome, RatingCall, TextLine, WatchedSymbol, WatchRecord
from bot.watchlist.schedule import A_WEEK, MOVE, NEW
from bot.watchlist.score import HORIZON_DAYS, SIDES, CallScore, score_calls

LONGEST_REASON = 90  # This many characters fill two lines on a phone. The dashboard has the whole text.
_PASSED = {"exit": "Closed under its exit level", "target": "Closed over its target"}


def best_reason(study: Study, role: str) -> str:
    """The first claim of the bull's or the bear's opening that the evidence bears out, or else its summary."""
    opening = next(turn for turn in study.turns if turn.role == role)
    texts = [*(claim.text for claim in opening.claims), opening.summary]
    return next((text for text in texts if not unsupported(study, [(role, text)])), "None that the evidence bears out.")


def report_lines(record: WatchRecord) -> list[TextLine]:
    if not (report := record.report):
        return []
    lines: list[TextLine] = [(f"Watch list · {report.day:%a} {_day(report.day)}", ""), *report.changes]
    calls = record.latest_calls()
    rated = [calls[row.symbol] for row in report.symbols if row.symbol in calls]
    by_rating = {
        rating: ", ".join(each.symbol for each in rated if each.rating == rating) for rating in get_args(Rating)
    }
    lines += (
        ["", *((rating.capitalize(), symbols) for rating, symbols in by_rating.items() if symbols)] if rated else []
    )
    for row in report.symbols:
        lines += ["", *symbol_lines(row, calls.get(row.symbol))]
    return [*lines, "", *report.closing, "The debates are on the dashboard. Nothing was traded."]


def change_lines(
    day: date, rows: Sequence[WatchedSymbol], record: WatchRecord, new_calls: Mapping[str, RatingCall]
) -> list[TextLine]:
    """Lists what has changed since the last report. Minor changes are grouped, to keep the message short."""
    earlier_rows, earlier_calls = record.last_rows(), record.latest_calls()
    lines: list[TextLine] = []
    groups: dict[str, list[str]] = defaultdict(list)
    for row in rows:
        before, old = earlier_rows.get(row.symbol) or WatchedSymbol(row.symbol), earlier_calls.get(row.symbol)
        new = new_calls.get(row.symbol)
        reason = f"a move of {percent(row.largest_move_pct)}" if row.due == MOVE else row.due
        if new and old and (new.rating != old.rating or row.due != A_WEEK):
            rating = f"still {new.rating}" if new.rating == old.rating else f"{old.rating} → {new.rating},"
            lines.append((row.symbol, f"{rating} after {reason}."))
            lines += [f"“{shorten(headline, LONGEST_REASON)}”"] if (headline := _headline(new, old.day)) else []
        elif new:
            groups["Debated again, unchanged" if old else "First rated"].append(row.symbol)
        elif row.due not in ("", NEW, A_WEEK, before.due):
            groups["Waiting for a debate"].append(f"{row.symbol} ({reason.removeprefix('a move of ')})")
        if row.passed and row.passed != before.passed:
            groups[_PASSED[row.passed]].append(row.symbol)
        if row.earnings and day <= row.earnings <= CALENDAR.shift(day, 1).day:
            groups["Earnings today" if row.earnings == day else f"Earnings on {row.earnings:%A}"].append(row.symbol)
    return [*lines, *((label, ", ".join(symbols)) for label, symbols in groups.items())] or ["Nothing has changed."]


def closing_lines(record: WatchRecord, judged: Sequence[CallOutcome], notes: Sequence[str]) -> list[TextLine]:
    leads = {(each.symbol, each.day): each.lead_pct for each in judged if each.lead_pct is not None}
    results = [
        f"{call.symbol} {call.rating} {percent(lead)}"
        for call in record.calls
        if call.rating in SIDES and (lead := leads.get((call.symbol, call.day))) is not None
    ]
    today: list[TextLine] = [("Judged today, against the benchmark", ", ".join(results))] if results else []
    return [*today, ("Score", _score_words(score_calls(record))), *notes]


def _score_words(score: CallScore) -> str:
    unknown = f" {counted(score.unknown, 'call')} had no prices or no benchmark to judge by." if score.unknown else ""
    if not score.judged:
        return f"None yet. Each candidate and avoid is judged after {HORIZON_DAYS} trading days.{unknown}"
    means = ", ".join(f"{rating}s {percent(lead)}" for rating, lead in score.mean_lead_pct.items())
    wait = waiting_time(score.verdict.more_days, STOCKS.days_a_year)
    luck = {
        "too_early": f"It is too early to tell that from luck: a first reading needs {wait}.",
        "ahead": "That is better than luck explains.",
        "behind": "That is worse than luck explains.",
    }.get(score.verdict.standing, f"That could be luck. At this pace it would take {wait} to know.")
    record = f"{score.right} of {counted(score.judged, 'call')} right after {HORIZON_DAYS} trading days."
    return f"{record} Against the benchmark, on average: {means}. {luck}{unknown}"


def symbol_lines(row: WatchedSymbol, call: RatingCall | None) -> list[TextLine]:
    standing = "" if row.problem else "awaits its debate"
    if call:
        price = f" at {priced(row.rated_at, call.currency)}" if row.rated_at else ""
        move = f" · {percent(row.move_pct, 0)} since" if row.move_pct else ""
        standing = f"{call.rating} ({_day(call.day)}){price}{move}"
    lines: list[TextLine] = [(row.symbol, standing)]
    lines += [f"⚠️ {row.problem}"] if row.problem else []
    if call:
        lines += [f"▲ {shorten(call.best_for, LONGEST_REASON)}", f"▼ {shorten(call.best_against, LONGEST_REASON)}"]
        lines += ["⚠️ Its debate gave a number that the evidence lacks."] if call.unsupported else []
    if row.levels:
        lines.append(
            "Entry {} · exit {} · target {}".format(*(priced(each, row.currency) for each in astuple(row.levels)))
        )
    return [*lines, f"Next earnings {_day(row.earnings)}"] if row.earnings else lines


def _headline(call: RatingCall, since: date) -> str:
    """The company's best-ranked story since the last call. A passing mention would read as the cause of the change."""
    news = (source for source in call.study.sources if source.kind == "news")
    links = (link for source in news for link in source.links[: int(source.figures.get("own_stories", 0))])
    return next((link.headline for link in links if link.day >= since), "")


def _day(day: date) -> str:
    return f"{day.day} {day:%b}"
