"""Acts on reconciliation issues: repairs what is ours to repair, takes the owner's ACKs, and reports the rest."""

from collections.abc import Callable, Container
from functools import partial

from bot.core.control import Control
from bot.core.errors import Unavailable
from bot.core.events import ACCEPTABLE_ISSUES, Corrected
from bot.core.money import ZERO
from bot.gateway.context import Gateway
from bot.gateway.exits import contain, finish_exit, protect_or_contain
from bot.gateway.reconcile import ISSUES, Issue, find_issues
from bot.gateway.stops import terms_now
from bot.gateway.sync import AccountState, read_account, read_symbol

STOP_WORK = frozenset(
    {"UNCOVERED", "OVER_COVERED", "STOP_TOO_LOOSE", "STOP_EXPIRING", "CANCEL_STUCK", "ORDER_LEFT_WORKING"}
)
TO_FLATTEN = frozenset({"SHORT_POSITION", "FOREIGN_ASSET"})
# These stops still work, so only a few are replaced in one wake-up, and the rate limit is left to the exits.
CAN_WAIT = frozenset({"STOP_TOO_LOOSE", "STOP_EXPIRING"})
MAX_RENEWALS = 4


def reconcile(gateway: Gateway) -> tuple[AccountState, list[Issue]]:
    found = read_account(gateway)
    return found, find_issues(found, gateway.ledger.book, gateway.calendar.market, terms_now(gateway))


def on_its_own(failures: list[str], symbol: str, operation: Callable[[], object]) -> None:
    """Runs one symbol's operation, so that a failed read in it does not keep the next symbol waiting."""
    try:
        operation()
    except Unavailable as error:
        failures.append(f"{symbol}: {error}")


def repair(
    gateway: Gateway, issues: list[Issue], failures: list[str], *, but: Container[str], finish_exits: bool = True
) -> None:
    """Finishes exits that were cut short, then mends stops. Bare shares come first."""
    unfinished = list(gateway.ledger.book.exits) if finish_exits and gateway.market_open() else []
    urgent_first = sorted(issues, key=lambda issue: issue.code not in ("UNCOVERED", "ORDER_LEFT_WORKING"))
    work: dict[str, Issue | None] = dict.fromkeys(unfinished)
    renewals = [issue for issue in issues if issue.code in CAN_WAIT and issue.symbol not in but]
    later = sorted(renewals, key=lambda issue: issue.code != "STOP_EXPIRING")[MAX_RENEWALS:]
    for issue in urgent_first:
        if issue in later:
            continue
        if issue.code in STOP_WORK or issue.code in TO_FLATTEN:
            work.setdefault(issue.symbol, issue)
    for symbol, cause in work.items():
        if symbol not in but and gateway.control().switch != "PAUSED":
            on_its_own(failures, symbol, partial(_mend, gateway, symbol, cause))


def _mend(gateway: Gateway, symbol: str, issue: Issue | None) -> None:
    if issue is None:
        finish_exit(gateway, symbol, read_symbol(gateway, symbol))
    elif issue.code in STOP_WORK:
        if issue.code in CAN_WAIT:
            gateway.broker.make_room()
        protect_or_contain(gateway, symbol)
    elif gateway.market_open():
        contain(gateway, symbol, issue.text)


def take_acks(gateway: Gateway, control: Control, found: AccountState, issues: list[Issue]) -> bool:
    """Records a correction for each open issue that control.md accepts. True if there was one."""
    ledger, before = gateway.ledger, gateway.ledger.seq
    for issue in issues:
        alert = ledger.book.alert(issue.code, issue.symbol)
        if (
            issue.code not in ACCEPTABLE_ISSUES
            or not alert
            or alert.accepted
            or not control.accepts(gateway.profile, alert.id)
        ):
            continue
        if issue.code == "FOREIGN_ORDER":
            ledger.record(Corrected(alert.id, issue.symbol))
            continue
        if issue.code == "CASH_MISMATCH":
            ledger.record(Corrected(alert.id, cash_change=found.differences[""]))
        else:
            position = found.view.positions.get(issue.symbol)
            cost = position.average_cost if position else ZERO
            qty = found.view.qty(issue.symbol)
            ledger.record(Corrected(alert.id, issue.symbol, qty, cost, qty_change=qty - ledger.book.qty(issue.symbol)))
        ledger.clear(issue.code, issue.symbol)
    return ledger.seq != before


def report(gateway: Gateway, issues: list[Issue]) -> None:
    """Makes the ledger's open alerts match the issues."""
    ledger = gateway.ledger
    present = {(issue.code, issue.symbol) for issue in issues}
    for alert in list(ledger.book.alerts.values()):
        if alert.code in ISSUES and (alert.code, alert.symbol) not in present:
            ledger.clear(alert.code, alert.symbol)
    for issue in issues:
        ledger.alert(issue.code, issue.symbol, issue.text)
