"""The guard: reconcile, protect, and start every exit that is due. It never waits on a model."""

from collections.abc import Iterable
from datetime import timedelta
from functools import partial

from msgspec import Struct, field

from bot.core.control import Control
from bot.core.errors import Problem
from bot.core.plan import Plan
from bot.core.switch import control_in_force
from bot.gateway.breakers import watch_breakers
from bot.gateway.context import Gateway, Outcome
from bot.gateway.exits import Sale, sell
from bot.gateway.ownership import hand_over
from bot.gateway.reconcile import Issue
from bot.gateway.repair import on_its_own, reconcile, repair, report, take_acks
from bot.gateway.rewind import check_orders
from bot.gateway.shorting import forbid_shorting
from bot.gateway.sync import AccountState
from bot.gateway.triggers import planned_sales, price_sales, requested_sales, sales_ahead_of_actions

URGENT = frozenset({"UNCOVERED", "ORDER_LEFT_WORKING", "ORPHAN_STOP", "SHORT_POSITION"})
EXPIRY_ALERT, EXPIRY_NOTICE = "PAUSED_STOP_EXPIRING", timedelta(days=30)


class RunResult(Struct):
    """What a run has found and done so far."""

    outcomes: list[Outcome] = field(default_factory=list)
    issues: list[Issue] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)


def read_control(gateway: Gateway, result: RunResult) -> Control:
    """Reads control.md and reports its mistakes. No fetch is needed, since taking the lease has just made one."""
    control = control_in_force(gateway.store, gateway.profile)
    if control.problems:
        result.problems.extend(problem for problem in control.problems if problem not in result.problems)
        gateway.ledger.alert("CONTROL_INVALID", "", " ".join(map(str, control.problems)))
    else:
        gateway.ledger.clear("CONTROL_INVALID")
    return control


def guard(gateway: Gateway, control: Control, result: RunResult, *, exits: bool = True) -> AccountState:
    """Reconciles, repairs stops and makes the exits that are due. Returns the account as it then stands."""
    known = len(gateway.ledger.recorded)
    found, issues = reconcile(gateway)
    check_orders(gateway, gateway.ledger.recorded[known:])
    if control.switch == "PAUSED":
        _warn_of_expiry(gateway, found)
    else:
        gateway.ledger.clear(EXPIRY_ALERT)
    if control.acks and take_acks(gateway, control, found, issues):
        found, issues = reconcile(gateway)
    if hand_over(gateway, control):
        found, issues = reconcile(gateway)
    market_open, split_sales = gateway.market_open(), sales_ahead_of_actions(gateway, found)
    watch_breakers(gateway, control, found.account, market_open)
    if control.switch != "PAUSED":
        if gateway.ledger.book.alerts and gateway.ledger.book.alert("SHORTING_ON"):
            forbid_shorting(gateway)
        before = gateway.ledger.seq
        due = [*split_sales, *price_sales(gateway, found.view)] if exits and market_open else []
        sales = {sale.symbol: sale for sale in due}
        if issues or gateway.ledger.book.exits:
            # A symbol that is about to be sold needs no new stop first.
            repair(gateway, issues, result.failures, but=sales.keys())
        sell_each(gateway, list(sales.values()), result)
        if gateway.ledger.seq != before or issues:
            return final_reconcile(gateway, result)
    settle(gateway, issues, result)
    return found


def _warn_of_expiry(gateway: Gateway, found: AccountState) -> None:
    """Raises an alert if a stop will soon expire, since a PAUSED desk renews none and its owner may be away."""
    ledger, soon = gateway.ledger, gateway.clock.now() + EXPIRY_NOTICE
    ours = (order for order in found.view.orders if order.is_stop and order.id in ledger.book.orders)
    expiring = sorted(
        (order.expires_at, order.symbol) for order in ours if order.expires_at and order.expires_at <= soon
    )
    if not expiring:
        ledger.clear(EXPIRY_ALERT)
        return
    at, symbol = expiring[0]
    text = (
        f"The stop on {symbol} expires on {gateway.calendar.day_of(at)}, and a PAUSED desk renews no stop. "
        "Set `STATUS: RISK_OFF` to keep the stops without buying."
    )
    ledger.alert(EXPIRY_ALERT, "", text)


def sell_each(gateway: Gateway, sales: Iterable[Sale], result: RunResult) -> None:
    def sell_one(sale: Sale) -> None:
        result.outcomes += sell(gateway, sale)

    for sale in sales:
        on_its_own(result.failures, sale.symbol, partial(sell_one, sale))


def sell_as_planned(gateway: Gateway, plan: Plan, result: RunResult) -> None:
    """Makes the plan's sales, unless the STATUS line is unreadable, since its author may have meant to pause."""
    sales = list(planned_sales(gateway, plan)) if gateway.market_open() else []
    if sales and not control_in_force(gateway.store).unclear:
        sell_each(gateway, sales, result)


def sell_as_requested(gateway: Gateway, control: Control, result: RunResult) -> bool:
    """Makes the sales that control.md requests, and returns whether anything was recorded.

    It is not part of `guard`, which also runs without the ledger that says which requests are done.
    """
    before = gateway.ledger.seq
    if control.sales and control.switch != "PAUSED" and not control.unclear and gateway.market_open():
        sell_each(gateway, requested_sales(gateway, control), result)
    return gateway.ledger.seq != before


def final_reconcile(gateway: Gateway, result: RunResult) -> AccountState:
    """Reconciles after trading: any shares without a stop get one, and the alerts are brought up to date."""
    found, issues = reconcile(gateway)
    if urgent := [issue for issue in issues if issue.code in URGENT]:
        repair(gateway, urgent, result.failures, but=(), exits=False)
        found, issues = reconcile(gateway)
    settle(gateway, issues, result)
    return found


def settle(gateway: Gateway, issues: list[Issue], result: RunResult) -> None:
    result.issues = issues
    if issues or gateway.ledger.book.alerts:
        report(gateway, issues)
        for alert in gateway.ledger.book.alerts.values():
            if alert.code == "NOT_TRADABLE" and not alert.accepted and alert.text not in result.failures:
                result.failures.append(alert.text)
