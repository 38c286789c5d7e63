"""Tells which wake-ups in market hours would find nothing to do, so that a backtest with no record can skip them.

It decides nothing: in any doubt the desk is woken. A stop that fills meanwhile is found by the next wake-up, as it
would be after a late cron.
"""

from datetime import datetime
from decimal import Decimal

from bot.core.market import Dividend
from bot.core.ports import Tape
from bot.gateway.context import Gateway
from bot.gateway.entries import pending_buys
from bot.gateway.triggers import planned_sales
from bot.risk.selling import safe_range
from bot.routines.plan_store import PlanStore


class Watch:
    def __init__(self, gateway: Gateway, plans: PlanStore, tape: Tape) -> None:
        self._gateway, self._plans, self._tape = gateway, plans, tape
        self._ranges: dict[str, tuple[Decimal, Decimal]] = {}
        self._seen = 0  # How many of the broker's changes the ranges allow for.
        self._since: datetime | None = None  # None while the desk has work in hand.

    def start(self) -> None:
        """Call it as each wake-up ends."""
        gateway, book = self._gateway, self._gateway.ledger.book
        changes = gateway.changes() if gateway.changes else []
        if book.exits or len(changes) != gateway.agreed_at or self._is_plan_open():
            self._since = None
            return
        for symbol in set(changes[self._seen :]):
            if holding := book.holdings.get(symbol):
                self._ranges[symbol] = safe_range(holding.managed_cost, holding.thesis, gateway.limits)
            else:
                self._ranges.pop(symbol, None)
        self._seen, self._since = len(changes), gateway.clock.now()

    def is_quiet(self, until: datetime) -> bool:
        if not self._since or not (ticks := self._tape.ticks(self._ranges, self._since, until)):
            return False
        for tick in ticks:
            if any(type(action) is not Dividend and action.symbol in self._ranges for action in tick.actions):
                return False
            for symbol, (low, high) in self._ranges.items():
                if not (bar := tick.bars.get(symbol)) or not low < bar.close < high:
                    return False
        self._since = until
        return True

    def _is_plan_open(self) -> bool:
        gateway, today = self._gateway, self._gateway.today()
        plan, _ = self._plans.todays(today)
        return bool(plan and (pending_buys(plan, gateway.ledger.book.on(today)) or any(planned_sales(gateway, plan))))
