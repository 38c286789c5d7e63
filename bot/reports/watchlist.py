"""The daily report in words: what changed, then each symbol, then the score. It is written for a phone."""

from collections.abc import Iterator, Mapping, Sequence
from datetime import date

from msgspec.structs import astuple

from bot.analytics.significance import waiting_time
from bot.core.evidence import Study
from bot.core.grounding import unsupported
from bot.core.market import STOCKS
from bot.core.text import counted, percent, priced, shorten
from bot.league.schedule import CALENDAR
from bot.watchlist.record import CallOutcome, RatingCall, TextLine, WatchedSymbol, WatchRecord
from bot.watchlist.schedule import A_WEEK, MOVE, NEW
from bot.watchlist.score import HORIZON_DAYS, CallScore

LONGEST_REASON = 90  # Two lines of a phone. The dashboard has the whole text.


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
    for row in report.symbols:
        lines += ["", *symbol_lines(row, calls.get(row.symbol))]
    return [*lines, "", *report.closing, "The debates are on the dashboard. Nothing was traded."]


def change_lines(
    day: date,
    rows: Sequence[WatchedSymbol],
    earlier_rows: Mapping[str, WatchedSymbol],
    earlier_calls: Mapping[str, RatingCall],
    new_calls: Mapping[str, RatingCall],
) -> Iterator[TextLine]:
    """Each thing is told once, on the first morning that it is so."""
    first, same = [], []
    for row in rows:
        before, new = earlier_rows.get(row.symbol) or WatchedSymbol(row.symbol), new_calls.get(row.symbol)
        old, news = earlier_calls.get(row.symbol), []
        after = f"a move of {percent(row.move_pct or 0)}" if row.due == MOVE else row.due
        if new and not old:
            first.append(row.symbol)
        elif new and old and new.rating != old.rating:
            news.append(f"{old.rating} → {new.rating}, after {after}.")
        elif new and row.due == A_WEEK:
            same.append(row.symbol)
        elif new:
            news.append(f"still {new.rating} after {after}.")
        elif row.due not in ("", NEW, A_WEEK, before.due):
            news.append(f"its debate is due after {after}, and waits.")
        if (passed := _level_passed(row)) and passed != _level_passed(before):
            news.append(f"{'It closed' if news else 'closed'} {passed}.")
        if row.earnings and row.earnings == CALENDAR.shift(day, 1).day:
            news.append(f"{'Earnings' if news else 'earnings'} on {row.earnings:%A}.")
        if news:
            yield row.symbol, " ".join(news)
        if new and news and old and (headline := _headline(new, old.day)):
            yield f"“{shorten(headline, LONGEST_REASON)}”"
    yield from [("First rated", ", ".join(first))] if first else []
    yield from [("Debated again, unchanged", ", ".join(same))] if same else []


def score_words(score: CallScore) -> str:
    unknown = f" {counted(score.unknown, 'more call')} had no prices to judge by." if score.unknown else ""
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


def outcome_words(call: RatingCall, outcome: CallOutcome) -> str:
    result = "no prices" if outcome.lead_pct is None else f"{percent(outcome.lead_pct)} against {call.benchmark}"
    return f"{call.symbol}, {call.rating} on {_day(call.day)}: {result}."


def symbol_lines(row: WatchedSymbol, call: RatingCall | None) -> list[TextLine]:
    parts = [f"{call.rating} ({_day(call.day)})" if call else "" if row.problem else "awaits its debate"]
    if row.close is not None:
        parts.append(f"{priced(row.close)} {percent(row.change_pct or 0)}")
    lines: list[TextLine] = [(row.symbol, " · ".join(filter(None, parts)))]
    lines += [f"⚠️ {row.problem}"] if row.problem else []
    if call:
        lines += [f"▲ {shorten(call.best_for, LONGEST_REASON)}", f"▼ {shorten(call.best_against, LONGEST_REASON)}"]
        lines += ["⚠️ Its debate gave a number that the evidence lacks."] if call.unsupported else []
    facts = []
    if row.levels:
        facts += [
            f"{name} {priced(level)}"
            for name, level in zip(("Entry", "exit", "target"), astuple(row.levels), strict=True)
        ]
    facts += [f"{'earnings' if facts else 'Earnings'} {_day(row.earnings)}"] if row.earnings else []
    return [*lines, " · ".join(facts)] if facts else lines


def _level_passed(row: WatchedSymbol) -> str:
    if not row.levels or row.close is None:
        return ""
    if row.close <= row.levels.exit_level:
        return "under its exit level"
    return "over its target" if row.close >= row.levels.target else ""


def _headline(call: RatingCall, since: date) -> str:
    """The best-ranked story since the last call."""
    links = (link for source in call.study.sources if source.kind == "news" for link in source.links)
    return next((link.headline for link in links if link.day >= since), "")


def _day(day: date) -> str:
    return f"{day.day} {day:%b}"
