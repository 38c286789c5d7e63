"""Writes a backtest's desk on a second core, while the first trades.

The recorder listens to the engine's events, and puts them through a ledger of its own. On the way it does the work
that no trade depends on: hashes, reviews, lessons, warnings and the journal. The files are the same as without it.
"""

import shutil
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import msgspec

from bot.adapters.cores import forked_listener
from bot.adapters.stores.memory import MemoryStore
from bot.core import events as e
from bot.core.evidence import laid_out
from bot.core.paths import profile_path
from bot.reports.journal import write_journal
from bot.routines.close import give_warnings
from bot.routines.desk import Desk
from bot.routines.lessons import record_outcomes
from bot.routines.reviews import review_unscored
from bot.simulation.backtest import Backtest
from bot.simulation.records import Unrecorded
from bot.simulation.results import prepare_out, save_tables, write_facts

BATCH = 200  # Events. Small enough that little is left to do when the engine ends.
Batch = tuple[bytes, list[tuple[str, bytes]]]  # Encoded entries, and documents by path.


@contextmanager
def recording(make: Callable[..., Backtest], out: Path, policy: Path) -> Iterator[tuple[Backtest, Callable[[], None]]]:
    """Yields a backtest to run, and the function to call after each day. `out` changes only if all goes well."""
    unrecorded = Unrecorded()
    test = make(unrecorded=unrecorded)
    beside = next(folder for folder in (out.resolve(), *out.resolve().parents) if folder.is_dir())
    with TemporaryDirectory(prefix=".backtest-", dir=beside) as name:
        draft = Path(name)
        with forked_listener(partial(_record, make, draft)) as listener:

            def send(at_least: int) -> None:
                if len(unrecorded.entries) >= at_least:
                    listener.send((msgspec.json.encode(unrecorded.entries), unrecorded.documents))
                    unrecorded.entries, unrecorded.documents = [], []

            yield test, partial(send, BATCH)
            send(0)
            test.desk.ledger.hash = listener.finish(partial(save_tables, test, draft))
        test.store.save(draft)
        own = profile_path(test.desk.profile.name)
        prepare_out(out, test.desk.profile.name, policy)
        (out / own).parent.mkdir(exist_ok=True)
        shutil.move(draft / own, out / own)
        for file in filter(Path.is_file, list(draft.rglob("*"))):
            shutil.move(file, out / file.relative_to(draft))


def _record(make: Callable[..., Backtest], folder: Path, batches: Iterable[Batch]) -> str:
    """Returns the ledger's last hash. The backtest made here only lends its desk, and is never run."""
    test, decode, journalled = make(), msgspec.json.Decoder(list[e.Entry]).decode, 0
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
    write_facts(desk)
    test.store.save(folder)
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
