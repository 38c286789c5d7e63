"""The desk's memory: outcomes written at the close, a model's lessons on them, and what a briefing recalls."""

import logging
from datetime import date, timedelta
from math import prod

from bot.core.calendar import DAY
from bot.core.errors import RoleFailed, Unavailable
from bot.core.events import BuyJudged, PositionClosed, Thesis
from bot.core.lessons import MAX_LESSON_CHARS, Lesson
from bot.core.market import Split
from bot.ledger.chain import read_unchecked
from bot.research.lessons import Lessons, Reflects, relevant
from bot.research.reference import digest_of, read_notes
from bot.routines.desk import Desk, Mode

log = logging.getLogger(__name__)

MAX_REFLECTIONS = 2
REFLECT_WITHIN = timedelta(days=14)


def record_outcomes(desk: Desk, day: date) -> None:
    """For the positions that closed since the last snapshot. Call it before recording this day's snapshot."""
    book = desk.ledger.book
    since = book.last_close.day if book.last_close else date.min
    for position in book.closed_lately:
        if since < position.closed <= day and position.invested:
            Lessons(desk.store, desk.profile.name).add(_outcome(desk, position))


def reads_prose(desk: Desk) -> bool:
    """False where it is certain that no model will read the briefing. A live briefing is made without knowing."""
    return desk.mode is not Mode.DRILL and not desk.is_heuristic_backtest


def recall(desk: Desk, symbols: list[str]) -> tuple[list[Lesson], str]:
    """The lessons and the method digest for a briefing."""
    if not reads_prose(desk):
        return [], ""
    notes, problems = read_notes(desk.store)
    for problem in problems:
        log.warning("%s", problem)
    known = Lessons(desk.store, desk.profile.name).known_at(desk.clock.now())
    return relevant(known, set(symbols), desk.universe.instruments), digest_of(notes)


def reflect(desk: Desk) -> list[Lesson]:
    """Recent outcomes with a model's lesson added. It comes after the research, which has first call on the budget."""
    if (engine := desk.engine).name == "heuristic" or not isinstance(engine, Reflects):
        return []
    now, written = desk.clock.now(), []
    recent = Lessons(desk.store, desk.profile.name).known_at(now, months=2)
    bare = [each for each in recent if each.thesis and not each.text and not each.split_distorted]
    for lesson in [each for each in bare if now - each.recorded_at <= REFLECT_WITHIN][:MAX_REFLECTIONS]:
        try:
            text = " ".join(engine.reflect(lesson).split())[:MAX_LESSON_CHARS]
        except RoleFailed as error:
            log.warning("No lesson was written on %s: %s", lesson.symbol, error)
            break
        written.append(lesson.model_copy(update={"text": text, "text_by": desk.engine.name, "text_at": now}))
    return written


def _outcome(desk: Desk, position: PositionClosed) -> Lesson:
    symbol, thesis = position.symbol, _thesis(desk, position)
    return Lesson(
        version=1,
        id=f"{symbol} {position.opened} {position.closed}",
        recorded_at=desk.clock.now(),
        symbol=symbol,
        opened=position.opened,
        closed=position.closed,
        plan_id=position.plan_id,
        thesis=thesis.text if thesis else "",
        counterargument=thesis.counterargument if thesis else "",
        confidence=thesis.confidence if thesis else None,
        exit_reason=position.reason,
        return_pct=round(float(100 * position.profit / position.invested), 2),
        benchmark=desk.calendar.market.benchmark,
        benchmark_return_pct=_benchmark_return_pct(desk, position.opened, position.closed),
        split_distorted=desk.ledger.book.missed_a_split(symbol, position.opened, position.closed),
    )


def _thesis(desk: Desk, position: PositionClosed) -> Thesis | None:
    """From the ledger, as it stood when the buy was approved: a plan's file can be edited with hindsight."""
    if not (month := position.plan_id[:7]):
        return None
    entries = desk.ledger.months.get(month)
    if entries is None:
        lines = (desk.store.read(path := desk.ledger.history.month_path(month)) or b"").splitlines()
        entries = read_unchecked(b"\n".join(line for line in lines if b'"BuyJudged"' in line), path)
    for entry in reversed(entries):
        event = entry.event
        if (
            type(event) is not BuyJudged
            or event.violations
            or event.facts.symbol != (position.bought_as or position.symbol)
        ):
            continue
        if event.thesis and event.thesis.plan_id == position.plan_id:
            return event.thesis
    return None


def _benchmark_return_pct(desk: Desk, opened: date, closed: date) -> float | None:
    """Without dividends, as the position's own return is."""
    symbol = desk.calendar.market.benchmark
    try:
        first, last = (desk.feed.day_bars((symbol,), day).get(symbol) for day in (opened, closed))
        actions = desk.feed.actions((symbol,), opened + DAY, closed) if opened < closed else ()
    except Unavailable:
        return None
    shares = prod(action.ratio for action in actions if isinstance(action, Split))
    return round(float(100 * (last.close * shares / first.open - 1)), 2) if first and last else None
