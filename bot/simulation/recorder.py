"""Writes a backtest's desk on a second core, while the first trades.

The recorder listens to the engine's events, and puts them through a ledger of its own. On the way it does the work
that no trade depends on: hashes, reviews, lessons, warnings and the journal. The files are the same as without it.
That core has time to spare, so it also works out a built-in strategy's scores ahead.
"""

import shutil
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from datetime import date
from functools import partial
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory

import msgspec

from bot.adapters.cores import forked_listener
from bot.adapters.stores.memory import MemoryStore
from bot.core import events as e
from bot.core.evidence import laid_out
from bot.core.paths import profile_path
from bot.reports.journal import write_journal
from bot.research.strategies.strategy import StrategyAnswer
from bot.routines.close import give_warnings
from bot.routines.desk import Desk
from bot.routines.lessons import record_outcomes
from bot.routines.memo import Memo
from bot.routines.reviews import review_unscored
from bot.simulation.backtest import Backtest
from bot.simulation.records import Unrecorded
from bot.simulation.results import prepare_out, save_tables, write_facts

BATCH = 200  # Events. Small enough that little is left to do when the engine ends.
HEAD_START_DAYS = 100  # The engine scores these itself, in about the time that the other core takes for the rest.
MOST_SCORED_AHEAD = 100  # Symbols. The scores of more take longer than that, and much memory.
Batch = tuple[bytes, list[tuple[str, bytes]]]  # Encoded entries, and documents by path.


@contextmanager
def recording(make: Callable[..., Backtest], out: Path, policy: Path) -> Iterator[tuple[Backtest, Callable[[], None]]]:
    """Yields a backtest to run, and the function to call after each day. `out` changes only if all goes well."""
    spare, unrecorded = make(), Unrecorded()  # The spare is never run: it lends its desk to the other processes.
    is_small = len(spare.desk.universe.instruments) <= MOST_SCORED_AHEAD
    is_ahead = is_small and spare.desk.strategy.depends_only_on_prices and len(spare.sessions) > HEAD_START_DAYS
    test = make(unrecorded=unrecorded, memo=(memo := Memo()) if is_ahead else None)
    beside = next(folder for folder in (out.resolve(), *out.resolve().parents) if folder.is_dir())
    with TemporaryDirectory(prefix=".backtest-", dir=beside) as name:
        draft = Path(name)
        with ExitStack() as stack:
            scorer = stack.enter_context(forked_listener(partial(_later_scores, spare))) if is_ahead else None
            listener = stack.enter_context(forked_listener(partial(_record, spare, draft)))
            days = count(1)

            def send() -> None:
                listener.send((msgspec.json.encode(unrecorded.entries), unrecorded.documents))
                unrecorded.entries, unrecorded.documents = [], []

            def on_day() -> None:
                if len(unrecorded.entries) >= BATCH:
                    send()
                if scorer and next(days) == HEAD_START_DAYS:
                    memo.scores |= {day: StrategyAnswer(scores) for day, scores in scorer.finish().items()}

            yield test, on_day
            send()
            test.desk.ledger.hash = listener.finish(partial(write_facts, test.desk))
        test.store.save(draft)
        own = profile_path(test.desk.profile.name)
        prepare_out(out, test.desk.profile.name, policy)
        (out / own).parent.mkdir(exist_ok=True)
        shutil.move(draft / own, out / own)
        for file in filter(Path.is_file, list(draft.rglob("*"))):
            shutil.move(file, out / file.relative_to(draft))


def _later_scores(test: Backtest, _: Iterable[None]) -> dict[date, dict[str, float] | None]:
    desk = test.desk
    views = (desk.screen.market(desk.universe, session.day) for session in test.sessions[HEAD_START_DAYS:])
    return {view.day: desk.strategy.decide(view, None).answer for view in views if view}


def _record(test: Backtest, folder: Path, batches: Iterable[Batch]) -> str:
    """Returns the ledger's last hash."""
    decode, journalled = msgspec.json.Decoder(list[e.Entry]).decode, 0
    desk, ledger = test.desk, test.desk.ledger

    def write_months(store: MemoryStore, end: int | None) -> int:
        months = dict(list(ledger.months.items())[journalled:end])
        write_journal(store, desk.profile.name, ledger.book, months, desk.calendar)
        return journalled + len(months)

    for entries, documents in batches:
        for entry in decode(entries):
            test.clock.moment = entry.at
            _hear(desk, entry.event)
        finished = MemoryStore()
        for path, content in documents:
            finished.write(path, laid_out(content))
        journalled = write_months(finished, -1)
        finished.save(folder)
    ledger.write()
    write_months(test.store, None)
    test.store.save(folder)
    save_tables(test, folder)
    return ledger.hash


def _hear(desk: Desk, event: e.AnyEvent) -> None:
    ledger = desk.ledger
    if type(event) is e.AlertRaised:  # An alert's id holds its line's number, which is known only here.
        ledger.alert(event.code, event.symbol, event.text)
    elif type(event) is e.AlertCleared:
        ledger.clear(event.code, event.symbol)
    elif type(event) is e.DayClosed:
        record_outcomes(desk, event.day)
        ledger.record(event)
        give_warnings(desk, event.day)
    else:
        ledger.record(event)
        if type(event) is e.RoutineDone and event.routine == "close":
            review_unscored(desk)
