"""Trades an account towards a strategy's committed weights, in scheduled runs and in backtests alike.

Every order is sized from the account and the price at order time, so a run that dies is finished by the next one.
"""

from collections.abc import Sequence
from decimal import Decimal
from typing import Protocol

from bot.core.events import Rebalanced
from bot.core.money import ZERO, exact
from bot.core.policy import Limits
from bot.gateway.buy_facts import TOO_SMALL
from bot.gateway.context import Gateway
from bot.gateway.entries import may_try
from bot.gateway.exits import REBALANCE, Sale
from bot.gateway.ownership import held_weights, managed_view
from bot.gateway.sync import AccountState
from bot.ledger.book import Book
from bot.risk.caps import SIZE_CAPS
from bot.risk.targets import Target, shares_to_trade

# After a buy, a holding counts as at its weight if it is within one share plus this fraction of that weight. The margin
# allows for costs and price moves.
NEAR_ENOUGH = 0.02
NOT_FILLED = "NOT_FILLED"
_FOR_GOOD = frozenset({TOO_SMALL, *(cap.code for cap in SIZE_CAPS)})


class Trader(Protocol):
    """How a scheduled run or a backtest reads its account and sends its orders."""

    def read(self) -> AccountState: ...

    def sell(self, sales: Sequence[Sale]) -> None: ...

    def buy(self, targets: Sequence[Target], *, may_cut: bool) -> dict[str, str]:
        """Buys the targets. Returns, for each symbol bought below its weight, the code of the cap that cut it."""


def trades_needed(
    weights: dict[str, float], found: AccountState, book: Book, step: Decimal, limits: Limits
) -> dict[str, Decimal]:
    """The dollars to trade in each symbol that is off its weight, largest first. A sale is negative."""
    positions, needed = managed_view(found.view, book).positions, {}
    for symbol, weight in weights.items():
        goal, held = exact(weight) * found.account.equity, positions.get(symbol)
        if not held or not held.is_held:
            needed[symbol] = goal
        else:
            price = held.price or held.average_cost
            qty = shares_to_trade(goal, held.qty, price, step, limits)
            needed[symbol] = qty * price if abs(qty) >= held.least_qty else ZERO
    return {symbol: needed[symbol] for symbol in sorted(needed, key=lambda s: (-abs(needed[s]), s)) if needed[symbol]}


def rebalance(gateway: Gateway, trader: Trader) -> None:
    """Trades towards the pending weights, with sales first to pay for the buys. A symbol trades one way a day."""
    ledger, today, found = gateway.ledger, gateway.today(), trader.read()
    book, before = ledger.book, ledger.seq
    needed = trades_needed(book.weights, found, book, gateway.calendar.market.qty_step, gateway.limits)
    if sales := [sale for symbol, value in needed.items() if value < 0 and (sale := _sale(gateway, found, symbol))]:
        trader.sell(sales)
    cuts: dict[str, str] = {}
    # The first pass makes only the buys that fit in full. They fill below their limit prices, and the second pass
    # spends the cash that is left on the others, cut to fit.
    for may_cut in (False, True):
        buys = [s for s, value in needed.items() if value > 0 and s in book.weights and may_try(book.on(today), s, "")]
        if targets := [Target(symbol, weight=book.weights[symbol]) for symbol in buys]:
            cuts = {symbol: cap for symbol, cap in cuts.items() if symbol not in buys}
            cuts |= trader.buy(targets, may_cut=may_cut)
    has_acted = ledger.seq != before
    reached = held_weights(trader.read() if has_acted else found, book) if needed else {}
    done, held_back = _progress(gateway, found, needed, reached, cuts)
    if done or has_acted or held_back != book.on(today).held_back:
        shown = {symbol: round(weight, 6) for symbol, weight in reached.items()} if has_acted or held_back else None
        ledger.record(Rebalanced(today, tuple(done), held_back, shown))


def _sale(gateway: Gateway, found: AccountState, symbol: str) -> Sale | None:
    book, daily, held = gateway.ledger.book, gateway.ledger.book.on(gateway.today()), found.view.positions[symbol]
    if symbol in book.exits or symbol in daily.bought or symbol in daily.planned_exits:
        return None
    if not (weight := book.weights[symbol]):
        return Sale(symbol, "planned", "The strategy no longer wants it.", plan_id=REBALANCE)
    if not held.price or _is_in_doubt(found, symbol):
        return None
    step = gateway.calendar.market.qty_step if gateway.broker.venue.sells_odd_lots else gateway.asset(symbol).qty_step
    goal = exact(weight) * found.account.equity
    qty = -shares_to_trade(goal, book.managed_qty(symbol), held.price, step, gateway.limits)
    return Sale(symbol, "planned", f"Its weight is to be {weight:.1%}.", qty, REBALANCE) if qty > 0 else None


def _is_in_doubt(found: AccountState, symbol: str) -> bool:
    """Whether the broker and the ledger disagree, so that the holding's value or the equity may be wrong."""
    view = found.view
    return bool(view.unimported) or not view.history_read or symbol in found.differences or "" in found.differences


def _progress(
    gateway: Gateway, found: AccountState, needed: dict[str, Decimal], reached: dict[str, float], cuts: dict[str, str]
) -> tuple[list[str], dict[str, str]]:
    """Returns the symbols that need no further trade, and the code of what held back each of the others."""
    book, done, held_back = gateway.ledger.book, [], {}
    daily = book.on(gateway.today())
    # While a sale is outstanding, a buy that a cap has cut stays pending, since the sale may make room for it.
    awaits_cash = bool(book.exits) or any(value < 0 and s not in daily.planned_exits for s, value in needed.items())
    for symbol, weight in book.weights.items():
        value, (_, refusals) = needed.get(symbol, ZERO), daily.refusals.get(symbol, ("", ()))
        held, qty = reached.get(symbol, 0), book.managed_qty(symbol)
        one_share = held * float(gateway.calendar.market.qty_step / qty) if qty else 0
        is_near = abs(held - weight) <= NEAR_ENOUGH * weight + one_share
        if not value:
            done += [] if _is_in_doubt(found, symbol) or symbol in book.exits else [symbol]
        elif symbol in (daily.planned_exits if value < 0 else daily.bought if is_near else ()):
            done.append(symbol)  # A started sale counts as done, because the guard finishes it in later runs.
        elif value < 0:
            held_back[symbol] = next(iter(daily.refused_sales.get(symbol, ())), NOT_FILLED)
        else:
            code = refusals[0] if refusals else cuts.get(symbol) or daily.held_back.get(symbol, NOT_FILLED)
            done += [symbol] if code in _FOR_GOOD and not awaits_cash else []
            if not (code in _FOR_GOOD and (is_near or (code == TOO_SMALL and symbol in reached))):
                held_back[symbol] = code
    return done, held_back
