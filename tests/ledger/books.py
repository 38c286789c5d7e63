"""A ledger in memory that a test writes a few lines into."""

from datetime import UTC, datetime
from decimal import Decimal as D

from bot.adapters.clocks import SimulatedClock
from bot.adapters.stores.memory import MemoryStore
from bot.core import events as e
from bot.core.calendar import Calendar
from bot.core.market import STOCKS
from bot.ledger.ledger import Ledger


def moment(day):
    return datetime.fromisoformat(f"{day}T15:00").replace(tzinfo=UTC)


class Books:
    def __init__(self, cash=10_000):
        self.store, self.clock = MemoryStore(), SimulatedClock(moment("2025-03-03"))
        self.reopen()
        self.record(e.AccountOpened("local", "0" * 8, "stocks", self.today, D(cash), D(cash), "a0"))

    def reopen(self):
        self.ledger = Ledger(self.store, "p", self.clock, Calendar(STOCKS))
        self.book, self.history = self.ledger.book, self.ledger.history
        return self.book

    @property
    def today(self):
        return self.clock.now().date()

    def on(self, day):
        self.clock.moment = moment(day)
        return self

    def record(self, event):
        self.ledger.record(event)
        self.ledger.write()

    def _stamp(self, executed=None):
        return f"a{self.ledger.seq}", moment(executed) if executed else self.clock.now()

    def buy(self, qty, symbol, price, fee=0, executed=None):
        self.record(e.Filled(*self._stamp(executed), "", symbol, "buy", D(qty), D(price), D(fee), "entry"))

    def sell(self, qty, symbol, price, fee=0, executed=None):
        self.record(e.Filled(*self._stamp(executed), "", symbol, "sell", D(qty), D(price), D(fee), "planned"))

    def cash(self, kind, amount, symbol=""):
        self.record(e.CashMoved(*self._stamp(), kind, D(amount), symbol))

    def split(self, symbol, added):
        activity, at = self._stamp()
        self.record(e.Reorganized((activity,), at, "split", symbol, {symbol: D(added)}))

    def close(self, equity, **prices):
        prices = {symbol: D(price) for symbol, price in prices.items()}
        self.record(e.DayClosed(self.today, self.book.cash, D(equity), prices, None, None))

    def holding(self, symbol):
        return self.book.holdings[symbol].qty, self.book.holdings[symbol].average_cost
