"""Acts on reconciliation issues: repairs what is ours to repair, takes the owner's ACKs, and reports the rest."""

from collections.abc import Callable, Container
from functools import partial

from bot.core.control import Control
from bot.core.errors import Unavailable
from bot.core.events import ACCEPTABLE_ISSUES, Corrected, OwnerHolds
from bot.core.money import ZERO, plain
from bot.gateway.context import Gateway
from bot.gateway.exits import REBALANCE, contain, finish_exits, protect_or_contain
from bot.gateway.orders import switch_allows
from bot.gateway.ownership import managed_qty, read_managed
from bot.gateway.reconcile import ISSUES, Issue, find_issues
from bot.gateway.stops import terms_now
from bot.gateway.sync import AccountState, read_account

STOP_WORK = frozenset(
    {
        "UNCOVERED",
        "OVER_COVERED",
        "STOP_TOO_LOOSE",
        "STOP_UNWANTED",
        "STOP_EXPIRING",
        "CANCEL_STUCK",
        "ORDER_LEFT_WORKING",
        "ORPHAN_STOP",
    }
)
TO_FLATTEN = frozenset({"SHORT_POSITION", "FOREIGN_ASSET"})
# A stop with one of these issues still protects its shares, so only MAX_RENEWALS of them are replaced in one wake-up,
# to save the broker's rate limit for exits.
CAN_WAIT = frozenset({"STOP_TOO_LOOSE", "STOP_EXPIRING"})
MAX_RENEWALS = 4
MAX_PUSHED_SINGLY = 6  # More repairs than this share a git push, since GitHub advises six pushes a minute.


def reconcile(gateway: Gateway) -> tuple[AccountState, list[Issue]]:
    found = read_account(gateway)
    issues = find_issues(found, gateway.ledger.book, gateway.calendar.market, terms_now(gateway))
    bare = [issue.symbol for issue in issues if issue.code == "UNCOVERED"]
    for symbol, position in found.view.positions.items():
        if (position.price is None or symbol in bare) and (issue := _not_tradable(gateway, found, symbol)):
            issues = [each for each in issues if (each.code, each.symbol) != ("UNCOVERED", symbol)] + [issue]
    return found, issues


def _not_tradable(gateway: Gateway, found: AccountState, symbol: str) -> Issue | None:
    book = gateway.ledger.book
    if (qty := managed_qty(found.view, book, symbol)) <= 0:
        return None
    try:
        tradable = gateway.asset(symbol).tradable
    except Unavailable:
        tradable = not book.alert("NOT_TRADABLE", symbol)
    text = (
        f"The broker no longer trades {symbol}, so its {plain(qty)} shares can be neither sold nor given a new stop. "
        "Once you accept that, they count for nothing while they have no price."
    )
    return None if tradable else Issue("NOT_TRADABLE", symbol, text)


def on_its_own(failures: list[str], symbol: str, operation: Callable[[], object]) -> None:
    """Runs one symbol's operation and notes a failure to reach a service, so that other symbols still get theirs."""
    try:
        operation()
    except Unavailable as error:
        failures.append(f"{symbol}: {error}")


def repair(
    gateway: Gateway, issues: list[Issue], failures: list[str], *, but: Container[str], exits: bool = True
) -> None:
    """Finishes interrupted exits and repairs stops, except in the symbols named by `but`."""
    book, work = gateway.ledger.book, repairs_due(gateway, issues, but, exits)
    # The sales of an interrupted rebalance are finished in one batch, to save requests and pushes.
    sales = [symbol for symbol, issue in work.items() if not issue and book.exits[symbol].plan_id == REBALANCE]
    with gateway.batch(len(work) > MAX_PUSHED_SINGLY):
        if sales and switch_allows(gateway, buys=False):
            on_its_own(failures, REBALANCE, lambda: finish_exits(gateway, read_managed(gateway, *sales), *sales))
        for symbol, cause in work.items():
            if symbol not in sales and gateway.control().switch != "PAUSED":
                on_its_own(failures, symbol, partial(_mend, gateway, symbol, cause))


def repairs_due(gateway: Gateway, issues: list[Issue], but: Container[str], exits: bool) -> dict[str, Issue | None]:
    """Returns each symbol to repair now, with its issue or None for an unfinished exit, most urgent first."""
    work: dict[str, Issue | None] = dict.fromkeys(gateway.ledger.book.exits if exits and gateway.market_open() else ())
    renewals = [issue for issue in issues if issue.code in CAN_WAIT and issue.symbol not in but]
    later = sorted(renewals, key=lambda issue: issue.code != "STOP_EXPIRING")[MAX_RENEWALS:]
    for issue in sorted(issues, key=lambda issue: issue.code not in ("UNCOVERED", "ORDER_LEFT_WORKING")):
        if issue in later:
            continue
        if issue.code == "SHORT_POSITION" and gateway.market_open():
            work[issue.symbol] = issue
        elif issue.code in STOP_WORK or (issue.code in TO_FLATTEN and gateway.market_open()):
            work.setdefault(issue.symbol, issue)
    return {symbol: issue for symbol, issue in work.items() if symbol not in but}


def _mend(gateway: Gateway, symbol: str, issue: Issue | None) -> None:
    if issue is None:
        finish_exits(gateway, read_managed(gateway, symbol), symbol)
    elif issue.code in STOP_WORK:
        if issue.code in CAN_WAIT:
            if gateway.lost_orders:  # A stop that works is not cancelled while new orders do not get through.
                return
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
        if issue.code in ("FOREIGN_ORDER", "NOT_TRADABLE"):
            ledger.record(Corrected(alert.id, issue.symbol))
            continue
        if issue.code == "CASH_MISMATCH":
            ledger.record(Corrected(alert.id, cash_change=found.differences[""]))
        else:
            position = found.view.positions.get(issue.symbol)
            cost = position.average_cost if position else ZERO
            qty = found.view.qty(issue.symbol)
            all_ours = gateway.broker.venue.hides_owners_holdings
            owners = ZERO if all_ours else qty - managed_qty(found.view, ledger.book, issue.symbol)
            ledger.record(Corrected(alert.id, issue.symbol, qty, cost, qty_change=qty - ledger.book.qty(issue.symbol)))
            if owners != ledger.book.owners_qty(issue.symbol):
                ledger.record(OwnerHolds(issue.symbol, owners))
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
