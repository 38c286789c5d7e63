"""The heuristic engine's shadow book: a backtest of the real routines that is carried on from week to week."""

from datetime import date
from decimal import Decimal

from msgspec import Struct
from msgspec.structs import replace

from bot.adapters.brokers.local import LocalBroker
from bot.adapters.brokers.local_state import VERSION, State
from bot.adapters.feeds.recorded import RecordedFeed
from bot.adapters.files.dataset import Dataset
from bot.core.events import DayClosed
from bot.ledger.book import Book
from bot.routines.desk import Desk
from bot.simulation.backtest import Backtest, DateRange


class SavedDesk(Struct):
    book: Book
    broker: State


def run_heuristic(
    desk: Desk, dataset: Dataset, saved: SavedDesk | None, cash: Decimal, span: DateRange
) -> tuple[SavedDesk, dict[date, Decimal]]:
    """The desk afterwards, and its equity at each close."""
    profile = replace(desk.profile, agents=desk.profile.agents.model_copy(update={"provider": "heuristic"}))
    test = Backtest(
        dataset, profile, span, desk.universe.instruments, cash, strategy=desk.strategy, may_add_benchmark=False
    )
    state = saved.broker if saved else State(VERSION, cash, cash, test.clock.now())
    tape = RecordedFeed(dataset, test.clock, desk.calendar)
    test.broker = LocalBroker(desk.profile.name, tape, test.clock, desk.calendar, state=state)
    if saved:
        test.desk.ledger.book = saved.book
    test.run()
    ledger = test.desk.ledger
    equity = {entry.event.day: entry.event.equity for entry in ledger.recorded if isinstance(entry.event, DayClosed)}
    # The day's close has reconciled everything, so the broker's history is no longer needed.
    ids = {order.client_id: order.id for order in state.working.values()}
    return SavedDesk(ledger.book, replace(state, ended={}, ids=ids, activities=[])), equity
