"""Writes a backtest's events into a desk, with all that no trade depends on: hashes, lessons, warnings and reviews."""

from collections.abc import Iterable

from bot.adapters.clocks import SimulatedClock
from bot.core import events as e
from bot.core.evidence import laid_out
from bot.core.text import in_currency
from bot.reports.journal import write_journal
from bot.routines.close import give_warnings
from bot.routines.desk import Desk
from bot.routines.lessons import record_outcomes
from bot.routines.reviews import review_unscored

Document = tuple[str, bytes]  # A packet's or a plan's path, and its JSON.


class Recorder:
    def __init__(self, desk: Desk, clock: SimulatedClock) -> None:
        self._desk, self._clock, self._months_journalled = desk, clock, 0

    def hear(self, entries: Iterable[e.Entry], documents: Iterable[Document]) -> None:
        with in_currency(self._desk.calendar.market.currency):
            self._hear(entries, documents)

    def _hear(self, entries: Iterable[e.Entry], documents: Iterable[Document]) -> None:
        desk, ledger = self._desk, self._desk.ledger
        for path, content in documents:
            desk.store.write(path, laid_out(content))
        for entry in entries:
            self._clock.moment, event = entry.at, entry.event
            # An alert is raised anew, since its id includes its line number in the stored ledger.
            if type(event) is e.AlertRaised:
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
        if len(ledger.months) - 1 > self._months_journalled:
            self._write_journal(-1)

    def finish(self) -> None:
        self._desk.ledger.write()
        with in_currency(self._desk.calendar.market.currency):
            self._write_journal(None)

    def _write_journal(self, end: int | None) -> None:
        desk = self._desk
        months = dict(list(desk.ledger.months.items())[self._months_journalled : end])
        write_journal(desk.store, desk.profile.name, desk.ledger.book, months, desk.calendar)
        self._months_journalled += len(months)
