"""The desk's memory: outcomes written at the close, a model's lessons on them, and what a briefing recalls."""

import logging
from collections.abc import Iterator
from datetime import date, timedelta
from typing import TypeVar

from bot.analytics.curve import basis_of
from bot.analytics.ownership import with_own_trades
from bot.core.actions import share_after
from bot.core.calendar import DAY
from bot.core.errors import RoleFailed, Unavailable
from bot.core.events import BuyJudged, Event, PositionClosed, Thesis
from bot.core.lessons import MAX_LESSON_CHARS, Lesson
from bot.core.text import shorten
from bot.ledger.chain import read_unchecked
from bot.research.lessons import Lessons, Reflects, relevant
from bot.research.reference import digest_of, read_notes
from bot.routines.desk import Desk

log = logging.getLogger(__name__)

E = TypeVar("E", bound=Event)

MAX_REFLECTIONS = 2
REFLECT_WITHIN = timedelta(days=14)


def record_outcomes(desk: Desk, day: date) -> None:
    """Stores a lesson for each position closed since the last snapshot.

    Call it before recording this day's snapshot.
    """
    book = desk.ledger.book
    since = book.last_close.day if book.last_close else date.min
    closed = book.closed_lately
    # The book's results then include the owner's trades or a missed split, so they are recomputed.
    if book.ever_shared or book.missed_splits:
        entries = with_own_trades(desk.ledger, desk.ledger.since(since + DAY if book.last_close else day))
        closed = [entry.event for entry in entries if type(entry.event) is PositionClosed]
    for position in closed:
        if since < position.closed <= day and position.return_pct is not None:
            Lessons(desk.store, desk.profile.name).add(_outcome(desk, position, position.return_pct))


def recall(desk: Desk, symbols: list[str]) -> tuple[list[Lesson], str]:
    """The lessons and the method digest for a briefing."""
    if not desk.reads_prose:
        return [], ""
    notes, problems = read_notes(desk.store)
    for problem in problems:
        log.warning("%s", problem)
    known = Lessons(desk.store, desk.profile.name).known_at(desk.clock.now())
    chosen = relevant(known, set(symbols), desk.universe.instruments)
    return [_with_dividends(desk, lesson) for lesson in chosen], digest_of(notes)


def reflect(desk: Desk) -> list[Lesson]:
    """Asks the model for a lesson on recent closed trades. Call it after the research, which gets the budget first."""
    if (engine := desk.engine).name == "heuristic" or not isinstance(engine, Reflects):
        return []
    now, written = desk.clock.now(), []
    recent = Lessons(desk.store, desk.profile.name).known_at(now, months=2)
    bare = [each for each in recent if each.thesis and not each.text and not each.split_distorted]
    for lesson in [each for each in bare if now - each.recorded_at <= REFLECT_WITHIN][:MAX_REFLECTIONS]:
        try:
            text = shorten(engine.reflect(_with_dividends(desk, lesson)), MAX_LESSON_CHARS)
        except RoleFailed as error:
            log.warning("No lesson was written on %s: %s", lesson.symbol, error)
            break
        written.append(lesson.model_copy(update={"text": text, "text_by": desk.engine.name, "text_at": now}))
    return written


def _with_dividends(desk: Desk, lesson: Lesson) -> Lesson:
    """A version 1 lesson left out dividends, so its return is taken from its trade in the ledger."""
    if lesson.version > 1:
        return lesson
    for month in {f"{lesson.closed:%Y-%m}", f"{lesson.recorded_at:%Y-%m}"}:
        for trade in _latest_first(desk, month, PositionClosed):
            if _lesson_id(trade) == lesson.id and trade.return_pct is not None:
                return lesson.model_copy(update={"return_pct": round(trade.return_pct, 2)})
    return lesson


def _lesson_id(position: PositionClosed) -> str:
    return f"{position.symbol} {position.opened} {position.closed}"


def _outcome(desk: Desk, position: PositionClosed, return_pct: float) -> Lesson:
    symbol, thesis = position.symbol, _thesis(desk, position)
    return Lesson(
        version=2,
        id=_lesson_id(position),
        recorded_at=desk.clock.now(),
        symbol=symbol,
        opened=position.opened,
        closed=position.closed,
        plan_id=position.plan_id,
        thesis=thesis.text if thesis else "",
        counterargument=thesis.counterargument if thesis else "",
        confidence=thesis.confidence if thesis else None,
        exit_reason=position.reason,
        return_pct=round(return_pct, 2),
        benchmark=desk.calendar.market.benchmark,
        benchmark_return_pct=_benchmark_return_pct(desk, position.opened, position.closed),
        split_distorted=desk.ledger.book.missed_a_split(symbol, position.opened, position.closed),
    )


def _thesis(desk: Desk, position: PositionClosed) -> Thesis | None:
    """Returns the trade's thesis from the ledger, since the plan's file could have been edited with hindsight."""
    if not (month := position.plan_id[:7]):
        return None
    for event in _latest_first(desk, month, BuyJudged):
        approved = not event.violations and event.facts.symbol == (position.bought_as or position.symbol)
        if approved and event.thesis and event.thesis.plan_id == position.plan_id:
            return event.thesis
    return None


def _latest_first(desk: Desk, month: str, kind: type[E]) -> Iterator[E]:
    """The ledger's events of one kind in one month."""
    entries = desk.ledger.months.get(month)
    if entries is None:
        path, mark = desk.ledger.history.month_path(month), f'"{kind.__name__}"'.encode()
        lines = (desk.store.read(path) or b"").splitlines()
        entries = read_unchecked(b"\n".join(line for line in lines if mark in line), path)
    return (entry.event for entry in reversed(entries) if isinstance(entry.event, kind))


def _benchmark_return_pct(desk: Desk, opened: date, closed: date) -> float | None:
    """Returns the benchmark's return over a trade, with dividends only if the account is paid its own dividends."""
    symbol, opening = desk.calendar.market.benchmark, desk.ledger.book.opening
    try:
        first, last = (desk.feed.day_bars((symbol,), day).get(symbol) for day in (opened, closed))
        actions = desk.feed.actions((symbol,), opened + DAY, closed) if opened < closed else ()
    except Unavailable:
        return None
    if not (first and last and opening and (held := share_after(symbol, actions))):
        return None
    shares, dividends = held
    worth = last.close * shares[symbol] + (dividends if basis_of(opening) == "total_return" else 0)
    return round(float(100 * (worth / first.open - 1)), 2)
