"""Ties a ledger to one account. The first run adopts whatever the account already holds."""

from bot.core.errors import BullpenError, Unavailable
from bot.core.events import AccountOpened
from bot.gateway.context import Gateway

TRIES = 3


def open_account(gateway: Gateway, label: str) -> None:
    opening, broker = gateway.ledger.book.opening, gateway.broker
    if opening is None:
        gateway.ledger.record(_adopt(gateway, label))
    elif opening.account != gateway.account or opening.market != gateway.calendar.market.name:
        raise BullpenError(
            f"the ledger of {gateway.profile} belongs to another account ({opening.market} on {opening.venue}) than "
            f"this one ({gateway.calendar.market.name} on {broker.venue.name}), and two are never mixed"
        )


def _adopt(gateway: Gateway, label: str) -> AccountOpened:
    broker = gateway.broker
    # Reads can trail one another, so where something could fill they are kept further apart than that.
    lag_s = broker.venue.read_lag_s
    pause_s = lag_s if lag_s and gateway.market_open() and (broker.positions() or broker.open_orders()) else 0
    for _ in range(TRIES):
        history = broker.history()
        gateway.clock.sleep(pause_s)
        account, positions = broker.account(), broker.positions()
        gateway.clock.sleep(pause_s)
        # A fill between those reads would be counted twice, or not at all.
        if not broker.activities(history.cursor):
            return AccountOpened(
                broker.venue.name,
                gateway.account,
                gateway.calendar.market.name,
                gateway.today(),
                account.cash,
                account.equity,
                history.cursor,
                tuple((p.symbol, p.qty, p.average_cost) for p in positions.values()),
                tuple(history.daily_equity),
                label,
                history.transfers,
            )
    raise Unavailable("the account kept changing while it was being adopted; the next run will try again")
