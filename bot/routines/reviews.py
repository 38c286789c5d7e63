"""The weekly and monthly reviews. They come after a wake-up's exits, and nothing that trades reads what they write."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import date
from functools import partial

from bot.analytics.audit import publish
from bot.analytics.credit import credit_of
from bot.analytics.periods import measure_period
from bot.analytics.proposals import queue_proposal, read_proposals
from bot.analytics.shadow_record import ShadowFiles
from bot.analytics.significance import verdict_of
from bot.analytics.timing import timing_verdict
from bot.core.calendar import DAY
from bot.core.errors import BullpenError, LeaseBusy, LeaseLost
from bot.core.events import Entry, Reviewed, Routine, RoutineDone
from bot.core.reviews import Period, Proposal
from bot.core.text import dollars
from bot.routines.desk import Desk, Scoring
from bot.routines.timetable import REVIEWS

Shadows = Callable[[], None] | Exception  # The function that saves the shadow books, or the error from computing them.

MAX_LISTED = 10
MIN_CASES = 8
IDLE_EXPOSURE_PCT = 15
_BACKTEST = "Run `bullpen backtest --shadows 200` before and after the change, on days that end before this month."


def review(desk: Desk, only: Routine | None) -> None:
    """Runs the reviews that are due. The caller must not hold the lease, as the shadow books run the owner's code."""
    if not (due := _due(desk, only)):
        return
    scoring = desk.services.scoring() if desk.services.scoring else None
    shadows = _work_out_shadows(desk, scoring) if scoring and "weekly" in due else None
    # If another run has the lease, the review is left to that run, which will also find it due.
    with suppress(LeaseBusy), desk.gateway("review"):
        if _due(desk, only) == due:
            _record(desk, due, scoring, shadows)


def review_unscored(desk: Desk) -> None:
    """Records the reviews that are due in a backtest, without the shadow books."""
    if due := _due(desk, None):
        _record(desk, due, None, None)


def _due(desk: Desk, only: Routine | None) -> dict[Routine, date]:
    """Returns the last day that each due review covers. Several overdue weeks or months become one review."""
    book = desk.ledger.book
    closed, windows = book.settled.get("close", date.min), desk.timetable.agenda(book, desk.clock.now(), only).due
    return {
        each.routine: each.session.day for each in windows if each.routine in REVIEWS and each.session.day <= closed
    }


def _work_out_shadows(desk: Desk, scoring: Scoring) -> Shadows:
    try:
        return scoring.work_out(desk, list(desk.ledger.history.whole().entries()))
    except Exception as error:  # `_score` turns the error into an alert, once the lease is held.
        return error


def _record(desk: Desk, due: dict[Routine, date], scoring: Scoring | None, shadows: Shadows | None) -> None:
    ledger = desk.ledger
    whole, sentence, notes = _score(desk, scoring, shadows) if scoring and shadows else ([], "", [])
    for routine, last in due.items():
        period, before = _measure(desk, ledger.book.settled.get(routine), last, routine == "monthly")
        titles = _queue(desk, period) if routine == "monthly" else []
        listed = (_drafts(desk) if scoring else titles)[:MAX_LISTED]
        verdict, more = (sentence, tuple(notes)) if routine == "weekly" else ("", ())
        ledger.record(Reviewed(routine, period, before, verdict, tuple(listed), more))
        ledger.record(RoutineDone(routine, last))
    if whole:
        with _alert_on_failure(desk, "SCORE_UNPUBLISHED", "The figures could not be published"):
            later = [entry for entry in ledger.recorded if entry.seq > whole[-1].seq]
            ledger.write()  # Write the ledger first, so that stored figures never cite an event that it lacks.
            publish(desk.store, desk.profile.name, whole + later, ledger.hash, desk.universe.sectors())


def _score(desk: Desk, scoring: Scoring, shadows: Shadows) -> tuple[list[Entry], str, list[tuple[str, str]]]:
    """Saves the shadow books, and returns the ledger's entries, the verdict and its notes, or empty ones on failure."""
    whole: list[Entry] = []
    notes: list[tuple[str, str]] = []
    sentence, year = "", desk.calendar.market.days_a_year
    with _alert_on_failure(desk, "SHADOWS_BEHIND", "The shadow books could not be advanced"):
        desk.ledger.write()
        whole = list(desk.ledger.history.whole().entries())
        if isinstance(shadows, Exception):
            raise shadows
        shadows()
        files = ShadowFiles(desk.store, desk.profile.name)
        if desk.ledger.book.is_portfolio:
            verdict = timing_verdict((entry.event for entry in whole), files.timing(), scoring.profiles, year)
            sentence = verdict.sentence if verdict else ""
        elif record := files.read():
            sentence = verdict_of(record, scoring.profiles, year).sentence
            parts = credit_of(record, scoring.profiles, year).labelled()
            notes += [(name, part.sentence) for name, part in parts if part.standing != "too_early"]
        if news := scoring.league_news(desk.profile.name):
            notes.append(("League", news))
    return whole, sentence, notes


@contextmanager
def _alert_on_failure(desk: Desk, code: str, what: str) -> Iterator[None]:
    try:
        yield
    except LeaseLost:
        raise
    except Exception as error:  # Even a bug here must not cost the desk the rest of its wake-up.
        cause = str(error) if isinstance(error, BullpenError) else repr(error)
        desk.ledger.alert(code, "", f"{what}: {cause[:300].rstrip('.')}. The next weekly review catches up.")
    else:
        desk.ledger.clear(code)


def _measure(desk: Desk, settled: date | None, last: date, compare: bool) -> tuple[Period, Period | None]:
    opening = desk.ledger.book.opening
    assert opening
    # If the owner has ever held shares, the whole ledger is needed to separate them from the desk's.
    entries = desk.ledger.since(settled if settled and not desk.ledger.book.ever_shared else opening.day)
    period = measure_period(opening, entries, settled + DAY if settled else opening.day, last, desk.calendar)
    events = (entry.event for entry in reversed(entries) if compare)
    return period, next((each.period for each in events if type(each) is Reviewed and each.routine == "monthly"), None)


def _queue(desk: Desk, month: Period) -> list[str]:
    store, profile = desk.store, desk.profile.name
    return [proposal.title for name, proposal in suggest(month) if queue_proposal(store, profile, name, proposal)]


def _drafts(desk: Desk) -> list[str]:
    """Returns the titles of draft proposals, newest first. Unreadable files are left for `bullpen check` to report."""
    proposals = read_proposals(desk.store, desk.profile.name)[0].values()
    return [each.title for each in sorted(proposals, key=lambda each: each.day, reverse=True) if each.status == "DRAFT"]


def suggest(month: Period) -> Iterator[tuple[str, Proposal]]:
    """Yields proposals with their file names. A name includes the year, so each is made at most once a year."""
    draft = partial(Proposal, version=1, status="DRAFT", day=month.last, author="monthly review")
    span, year = f"From {month.first} to {month.last}", month.last.year
    code, count = next(iter(month.refusals.items()), ("", 0))
    if month.planned >= MIN_CASES and 2 * count >= month.planned:
        proposal = draft(
            title=f"Find out why {code} stops so many buys",
            change=f"Mend the cause of {code}, such as missing data or late runs, or drop the symbols that it stops.",
            evidence=f"{span}, {code} stopped {count} of {month.planned} planned buys.",
            test=f"`bullpen score` shows what the ideas stopped by {code} went on to do. If they lost, change nothing.",
            rollback="Revert the commit if the buys that then go through do worse than the others.",
        )
        yield f"{year}-{code.lower().replace('_', '-')}", proposal
    if month.trades >= MIN_CASES and month.profit < 0 and 4 * month.forced_exits >= 3 * month.trades:
        proposal = draft(
            title="Ask for more confidence before buying",
            change="Raise min_confidence by 0.05 under [agents] in the profile.",
            evidence=(
                f"{span}, {month.forced_exits} of {month.trades} positions ended at a stop, the loss cut or the exit "
                f"level. All {month.trades} together lost {dollars(-month.profit)}."
            ),
            test=f"`bullpen score` must show that higher confidence did better. {_BACKTEST}",
            rollback="Restore the old value if the hit rate is no higher after 40 more closed positions.",
        )
        yield f"{year}-forced-exits", proposal
    if month.ideas >= MIN_CASES and month.filled and month.exposure_pct < IDLE_EXPOSURE_PCT:
        proposal = draft(
            title="Research more ideas, as most of the book is idle",
            change="Raise shortlist by 2 under [agents] in the profile. Model costs rise with it.",
            evidence=f"{span}, exposure was {month.exposure_pct:.0f}%. Of {month.ideas} ideas, {month.filled} filled.",
            test=_BACKTEST,
            rollback="Restore the old value if exposure is no higher after two months, or the token budget runs out.",
        )
        yield f"{year}-idle-cash", proposal
