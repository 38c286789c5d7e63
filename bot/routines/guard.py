"""The guard: reconcile, protect, and start every exit that is due. It never waits on a model."""

from functools import partial

from msgspec import Struct, field

from bot.core.control import CONTROL_PATH, Control, parse_control
from bot.core.errors import Problem
from bot.core.plan import Plan
from bot.gateway.breakers import watch_breakers
from bot.gateway.context import Gateway, Outcome
from bot.gateway.exits import Sale, sell
from bot.gateway.reconcile import Issue
from bot.gateway.repair import on_its_own, reconcile, repair, report, take_acks
from bot.gateway.sync import Survey
from bot.gateway.triggers import planned_sales, price_sales, watch_splits


class Rounds(Struct):
    """What a run has found and done so far."""

    outcomes: list[Outcome] = field(default_factory=list)
    issues: list[Issue] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)


def read_control(gateway: Gateway, rounds: Rounds) -> Control:
    """The lease was just taken, so the file is fresh."""
    control = parse_control(gateway.store.read(CONTROL_PATH))
    if control.problems:
        rounds.problems.extend(problem for problem in control.problems if problem not in rounds.problems)
        gateway.ledger.alert("CONTROL_INVALID", "", " ".join(map(str, control.problems)))
    else:
        gateway.ledger.clear("CONTROL_INVALID")
    return control


def guard(gateway: Gateway, control: Control, rounds: Rounds, *, exits: bool = True) -> Survey:
    """Returns the account as the guard leaves it."""
    found, issues = reconcile(gateway)
    if control.acks and take_acks(gateway, control, found, issues):
        found, issues = reconcile(gateway)
    market_open, split_sales = gateway.market_open(), watch_splits(gateway)
    watch_breakers(gateway, control, found.account, market_open)
    if control.switch != "PAUSED":
        before = gateway.ledger.seq
        due = [*split_sales, *price_sales(gateway, found.view.positions)] if exits and market_open else []
        sales = {sale.symbol: sale for sale in due if not _under_way(gateway, sale)}
        if issues or gateway.ledger.book.exits:
            # A symbol that is about to be sold needs no new stop first.
            repair(gateway, issues, rounds.failures, but=sales.keys())
        sell_each(gateway, list(sales.values()), rounds)
        if gateway.ledger.seq != before or issues:
            return sweep(gateway, rounds)
    settle(gateway, issues, rounds)
    return found


def _under_way(gateway: Gateway, sale: Sale) -> bool:
    started = gateway.ledger.book.exits.get(sale.symbol)
    return started is not None and not started.keep_qty


def sell_each(gateway: Gateway, sales: list[Sale], rounds: Rounds) -> None:
    def sell_one(sale: Sale) -> None:
        rounds.outcomes.append(sell(gateway, sale))

    for sale in sales:
        on_its_own(rounds.failures, sale.symbol, partial(sell_one, sale))


def sell_as_planned(gateway: Gateway, plan: Plan, rounds: Rounds) -> None:
    if gateway.market_open():
        sell_each(gateway, list(planned_sales(gateway, plan)), rounds)


def sweep(gateway: Gateway, rounds: Rounds) -> Survey:
    """The last look after trading: whatever was left bare gets its stop, and the alerts are brought up to date."""
    found, issues = reconcile(gateway)
    if bare := [issue for issue in issues if issue.code in ("UNCOVERED", "ORDER_LEFT_WORKING")]:
        repair(gateway, bare, rounds.failures, but=(), finish_exits=False)
        found, issues = reconcile(gateway)
    settle(gateway, issues, rounds)
    return found


def settle(gateway: Gateway, issues: list[Issue], rounds: Rounds) -> None:
    rounds.issues = issues
    if issues or gateway.ledger.book.alerts:
        report(gateway, issues)
