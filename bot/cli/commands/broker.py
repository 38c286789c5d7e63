from pathlib import Path

import click
import msgspec

from bot.adapters.secrets import has_alpaca_keys
from bot.app.desks import open_desk
from bot.app.venues import venue_of
from bot.cli import options
from bot.cli.output import Block, Result, Table
from bot.core.money import plain
from bot.core.ports import Broker
from bot.core.text import dollars, priced
from bot.routines.desk import Desk


@click.command()
@click.argument("what", type=click.Choice(["account", "positions", "orders"]))
@options.profile
@options.recorded_prices
@options.desk_command
def broker(root: Path, what: str, profile: str, data: Path | None, now: str | None) -> Result:
    """Read the broker's own books. Nothing is changed."""
    desk = open_desk(root, profile, data, now, read_only=True, fetch=False)
    source = _without_prices(desk) or desk.broker
    found, block = {"account": _account, "positions": _positions, "orders": _orders}[what](source)
    return Result({"profile": desk.profile.name, "broker": source.venue.name, what: found}, [block])


def _without_prices(desk: Desk) -> Broker | None:
    """The local broker as its last run left it, when there is nothing to move it on with."""
    opening = desk.ledger.book.opening
    local = bool(opening.label) if opening else not has_alpaca_keys(desk.profile.name) and venue_of(desk) != "binance"
    if desk.on_recorded_prices or not local or (not opening and desk.profile.file.broker not in ("auto", "local")):
        return None
    from bot.adapters.brokers.local import LocalBroker
    from bot.adapters.clocks import SimulatedClock
    from bot.adapters.feeds.recorded import RecordedFeed
    from bot.adapters.files.dataset import Dataset

    clock = SimulatedClock(desk.ledger.last_at if opening else desk.clock.now())
    return LocalBroker(
        desk.profile.name, RecordedFeed(Dataset({}), clock, desk.calendar), clock, desk.calendar, desk.store
    )


def _account(source: Broker) -> tuple[object, Block]:
    account = source.account()
    last = dollars(account.last_equity) if account.last_equity else ""
    row = (source.venue.name, dollars(account.cash), dollars(account.equity), last, "yes" if account.blocked else "no")
    return account, Table(("Broker", ">Cash", ">Equity", ">At the last close", "Blocked"), [row])


def _positions(source: Broker) -> tuple[object, Block]:
    positions = sorted(source.positions().values(), key=lambda position: position.symbol)
    rows = [(p.symbol, plain(p.qty), priced(p.average_cost), p.price and priced(p.price)) for p in positions]
    return positions, Table(("Symbol", ">Quantity", ">Average cost", ">Price"), rows) if rows else "No positions."


def _orders(source: Broker) -> tuple[object, Block]:
    orders = source.open_orders()
    rows = [
        (
            o.symbol,
            o.side,
            o.type,
            plain(o.open_qty),
            priced(p) if (p := o.limit_price or o.stop_price) else "",
            o.status,
        )
        for o in orders
    ]
    table = Table(("Symbol", "Side", "Type", ">Quantity", ">Limit or stop", "Status"), rows)
    return [msgspec.structs.asdict(order) for order in orders], table if rows else "No working orders."
