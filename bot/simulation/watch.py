"""Tells which wake-ups in market hours would find nothing to do, so that a backtest with no record can skip them.

It decides nothing: in any doubt the desk is woken. A stop that fills meanwhile is found by the next wake-up, as it
would be after a late cron.
"""

from datetime import datetime

from bot.core.market import Dividend
from bot.core.ports import Tape
from bot.gateway.context import Gateway
from bot.gateway.entries import pending_buys
from bot.gateway.triggers import planned_sales
from bot.routines.plan_store import PlanStore


class Watch:
    def __init__(self, gateway: Gateway, plans: PlanStore, tape: Tape) -> None:
        self._gateway, self._plans, self._tape = gateway, plans, tape
        self._since: datetime | None = None  # None while the desk has work in hand.

    def start(self) -> None:
        """Call it as each wake-up ends."""
        gateway = self._gateway
        has_work = gateway.ledger.book.exits or gateway.changed() or self._is_plan_open()
        self._since = None if has_work else gateway.clock.now()

    def is_quiet(self, until: datetime) -> bool:
        ranges = self._gateway.safe_ranges
        if not self._since or not (ticks := self._tape.ticks(ranges, self._since, until)):
            return False
        for tick in ticks:
            if any(type(action) is not Dividend and action.symbol in ranges for action in tick.actions):
                return False
            for symbol, (low, high) in ranges.items():
                if not (bar := tick.bars.get(symbol)) or not low < bar.close < high:
                    return False
        self._since = until
        return True

    def _is_plan_open(self) -> bool:
        gateway, today = self._gateway, self._gateway.today()
        plan, _ = self._plans.todays(today)
        return bool(plan and (pending_buys(plan, gateway.ledger.book.on(today)) or any(planned_sales(gateway, plan))))
