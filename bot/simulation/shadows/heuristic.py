"""The heuristic engine's shadow book: a backtest that is carried on from week to week."""

from datetime import date
from decimal import Decimal

from msgspec.structs import replace

from bot.adapters.files.dataset import Dataset
from bot.core.events import DayClosed
from bot.routines.desk import Desk
from bot.simulation.account import SavedAccount
from bot.simulation.backtest import Backtest
from bot.simulation.market import DateRange


def run_heuristic(
    desk: Desk, dataset: Dataset, saved: SavedAccount | None, cash: Decimal, span: DateRange
) -> tuple[SavedAccount, dict[date, Decimal]]:
    """The account afterwards, and its equity at each close."""
    profile = replace(desk.profile, agents=desk.profile.agents.model_copy(update={"provider": "heuristic"}))
    test = Backtest(dataset, profile, span, desk.universe.instruments, cash, strategy=desk.strategy, saved=saved)
    test.trade()
    events = (entry.event for entry in test.account.ledger.recorded)
    return test.account.saved(), {event.day: event.equity for event in events if isinstance(event, DayClosed)}
