from datetime import UTC, datetime, timedelta
from decimal import Decimal

from bot.adapters.clocks import SimulatedClock
from bot.adapters.stores.memory import MemoryStore
from bot.core.calendar import Calendar
from bot.core.events import AccountOpened, CashMoved
from bot.core.market import STOCKS
from bot.ledger.ledger import Ledger


def test_a_backdated_activity_counts_but_does_not_move_the_cursor_back():
    now, cash = datetime(2026, 3, 3, 15, tzinfo=UTC), Decimal(100)
    ledger = Ledger(MemoryStore(), "cautious", SimulatedClock(now), Calendar(STOCKS))
    ledger.record(AccountOpened("alpaca", "0", "stocks", now.date(), cash, cash, "start"))
    for name, days_ago in (("first", 0), ("same moment", 0), ("backdated", 1)):
        ledger.record(CashMoved(name, now - timedelta(days=days_ago), "fee", Decimal(-1)))
    assert (ledger.book.cursor, ledger.book.cash) == ("same moment", 97)
