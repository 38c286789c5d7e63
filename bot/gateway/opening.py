"""Ties a ledger to one account. Whatever the account already holds goes on the books, and stays the owner's."""

from bot.core.errors import BullpenError, Unavailable
from bot.core.events import AccountOpened, AnyEvent
from bot.core.market import MARKETS
from bot.gateway.context import Gateway
from bot.gateway.ownership import found_at_opening

TRIES = 3


def open_account(gateway: Gateway, label: str) -> None:
    opening, broker = gateway.ledger.book.opening, gateway.broker
    if opening is None:
        for event in _adopt(gateway, label):
            gateway.ledger.record(event)
    elif opening.account != gateway.account or opening.market != gateway.calendar.market.name:
        raise BullpenError(
            f"the ledger of {gateway.profile} belongs to another account ({opening.market} on {opening.venue}) than "
            f"this one ({gateway.calendar.market.name} on {broker.venue.name}), and two are never mixed"
        )


def _adopt(gateway: Gateway, label: str) -> list[AnyEvent]:
    broker, market = gateway.broker, gateway.calendar.market
    # The broker's responses can lag, so in an account that is in use the reads are spaced by that lag.
    pause_s = broker.venue.read_lag_s
    if pause_s and not (broker.positions() or broker.open_orders()):
        pause_s = 0
    for _ in range(TRIES):
        history = broker.history()
        gateway.clock.sleep(pause_s)
        account, positions = broker.account(), broker.positions()
        owners = found_at_opening(gateway, positions)
        gateway.clock.sleep(pause_s)
        # The reads are accepted only if nothing changed meanwhile: a fill or a deposit between them would be
        # miscounted, and one response can omit a position.
        if broker.positions().keys() == positions.keys() and not broker.activities(history.cursor):
            opened = AccountOpened(
                broker.venue.name,
                gateway.account,
                market.name,
                gateway.today(),
                account.cash,
                account.equity,
                history.cursor,
                tuple((p.symbol, p.qty, p.average_cost) for p in positions.values()),
                tuple(history.daily_equity),
                label,
                history.transfers,
                gateway.universe.benchmark_lacks_dividends,
                None if market.benchmark == MARKETS[market.name].benchmark else market.benchmark,
                market.currency,
            )
            return [opened, *owners]
    raise Unavailable("the account kept changing while it was being adopted; the next run will try again")
