"""The `bullpen trade` and `bullpen broker` commands."""

from decimal import Decimal
from typing import get_args

import click
import msgspec

from bot.app.desks import open_profile
from bot.app.venues import broker_to_read
from bot.cli import options
from bot.cli.commands.run import run_result
from bot.cli.output import Block, Line, Result, Table
from bot.cli.screens import blocked_blocks
from bot.core.errors import BadInput
from bot.core.market import canonical_symbol
from bot.core.money import plain
from bot.core.orders import ExitReason
from bot.core.ports import Broker
from bot.core.switch import written_control
from bot.core.text import dollars, priced
from bot.gateway.context import Outcome
from bot.risk.selling import WHILE_PAUSED
from bot.routines.desk import Desk
from bot.routines.guard import RunResult
from bot.routines.manual import buy_now, reconcile_now, sell_now


@click.group(cls=options.DeskGroup)
def trade() -> None:
    """Buy, sell or reconcile through the gateway. Every rule applies, as in a scheduled run."""


@trade.command()
@options.target
@click.option("--symbol", type=canonical_symbol, metavar="S", help="Default: each buy in today's plan.")
@click.option("--qty", type=options.amount, metavar="N", help="At most the plan's. Default: the plan's.")
@options.dry_run
def buy(target: options.Target, symbol: str | None, qty: Decimal | None, dry_run: bool) -> Result:
    """Buy what today's plan says, and put a stop under it."""
    if qty and not symbol:
        raise BadInput("--qty needs --symbol.")
    desk = open_profile(*target, read_only=dry_run)
    return _traded(desk, buy_now(desk, symbol, qty, dry_run=dry_run), dry_run)


@trade.command()
@options.target
@click.option("--symbol", type=canonical_symbol, metavar="S", required=True)
@click.option("--qty", type=options.amount, metavar="N", help="Default: all that the reason calls for.")
@click.option("--reason", type=click.Choice(get_args(ExitReason)), help="Default: whichever is true now.")
@options.dry_run
def sell(target: options.Target, symbol: str, qty: Decimal | None, reason: ExitReason | None, dry_run: bool) -> Result:
    """Sell for a reason that is true now. After `bullpen halt`, containment always is."""
    desk = open_profile(*target, read_only=dry_run)
    return _traded(desk, sell_now(desk, symbol, qty, reason, dry_run=dry_run), dry_run)


@trade.command()
@options.target
@click.option("--repair", is_flag=True, help="Also mend our stops, and close a short of our own making.")
@options.dry_run
def reconcile(target: options.Target, repair: bool, dry_run: bool) -> Result:
    """Import the broker's fills, and list where it differs from the ledger or the policy."""
    desk = open_profile(*target, read_only=dry_run)
    run = reconcile_now(desk, repair=repair, dry_run=dry_run)
    result = run_result(desk, run, blocking=False)
    table = Table(("Issue", "Symbol", "What"), [(issue.code, issue.symbol, issue.text) for issue in run.issues])
    result.blocks = [*result.blocks, table if run.issues else "The broker and the ledger agree."]
    if repair and run.issues and written_control(desk.store).switch == "PAUSED":
        result.data["violations"] = [WHILE_PAUSED]
        result.status, result.errors = "blocked", [*result.errors, "Nothing is repaired while the desk is PAUSED."]
    return result


def _traded(desk: Desk, run: RunResult, dry_run: bool) -> Result:
    result = run_result(desk, run, blocking=True)
    result.data["dry_run"] = dry_run
    verdicts = [block for outcome in run.outcomes for block in _verdict(outcome, dry_run)]
    result.blocks = verdicts if dry_run or result.status == "blocked" else [*result.blocks, *verdicts]
    if not dry_run and result.status == "ok" and not all(outcome.filled_qty for outcome in run.outcomes):
        result.status, result.errors = "failed", ["An order passed the rules but did not fill."]
    return result


def _verdict(outcome: Outcome, dry_run: bool) -> list[Block]:
    limit = f" at up to ${outcome.limit_price}" if outcome.limit_price else ""
    order = f"{outcome.side} {plain(outcome.qty)} {outcome.symbol}{limit}"
    if outcome.violations:
        return blocked_blocks(order, outcome.violations)
    if dry_run:
        return [Line(f"{order}. A dry run: nothing was sent.", "green", label="Approved:")]
    return [Line(f"{plain(outcome.filled_qty)} of {order}.", "green", label="Filled:")]


@options.command
@click.argument("what", type=click.Choice(["account", "positions", "orders"]))
@options.target
def broker(target: options.Target, what: str) -> Result:
    """Read the broker's own books. Nothing is changed."""
    desk = open_profile(*target, read_only=True, fetch=False)
    source = broker_to_read(desk)
    found, block = {"account": _account, "positions": _positions, "orders": _orders}[what](source)
    return Result({"profile": desk.profile.name, "broker": source.venue.name, what: found}, [block])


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
    levels = {o.id: priced(price) for o in orders if (price := o.limit_price or o.stop_price)}
    rows = [(o.symbol, o.side, o.type, plain(o.open_qty), levels.get(o.id), o.status) for o in orders]
    table = Table(("Symbol", "Side", "Type", ">Quantity", ">Limit or stop", "Status"), rows)
    return [msgspec.structs.asdict(order) for order in orders], table if rows else "No working orders."
