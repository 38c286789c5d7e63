"""Divides a ledger between the desk and the owner, so that the owner's own shares are no part of the desk's results.

The ledger books an account as its broker does, with one average cost for each symbol. Here each side is replayed on a
book of its own, which gets only its share of every fill, dividend and corporate action.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress
from decimal import Decimal
from itertools import takewhile

from msgspec import Struct
from msgspec.structs import replace

from bot.core import events as e
from bot.core.errors import BadInput
from bot.core.money import ONE, ZERO, cents
from bot.ledger.book import Book
from bot.ledger.ledger import Ledger
from bot.ledger.replay import apply

_MOVES_SHARES = (e.AccountOpened, e.Filled, e.Reorganized, e.Corrected, e.HandedOver, e.OwnerHolds)


class Divided(Struct, frozen=True):
    account: Sequence[e.Entry]  # The whole ledger, in which each closed position is one of the desk's own trades.
    desk: Sequence[e.Entry] | None = None  # The ledger as if the owner's shares were cash. None if there were none.
    desks_book: Book | None = None
    owners_book: Book | None = None

    @property
    def desk_events(self) -> list[e.AnyEvent] | None:
        return None if self.desk is None else [entry.event for entry in self.desk]


def divide(entries: Sequence[e.Entry]) -> Divided:
    """`entries` are a ledger from its opening on."""
    if not any(map(_gives_owner_shares, entries)):
        return Divided(_without_late_splits(entries))
    whole, account = Book(), list[e.Entry]()
    desk, owner = _Side(whole.managed_qty, ONE), _Side(whole.owners_qty, ZERO)
    applied = 0
    for index, entry in enumerate(entries):
        event = entry.event
        if index < applied or type(event) is e.PositionClosed:
            continue
        # The OwnerHolds that follow an opening or a correction say whose its shares are, so they count with it.
        following = entries[index + 1 :] if type(event) in (e.AccountOpened, e.Corrected) else ()
        group = [entry, *takewhile(lambda each: type(each.event) is e.OwnerHolds, following)]
        applied = index + len(group)
        for each in group:
            apply(whole, each)
        account += group
        if type(event) is not e.BalanceAsserted:
            prices = _Prices(entries, index, whole)
            owner.follow(entry, whole, prices)
            desk.follow(entry, whole, prices)
    own = _without_late_splits(desk.entries)
    trades = (entry for entry in own if type(entry.event) is e.PositionClosed)
    return Divided(sorted([*account, *trades], key=lambda entry: entry.seq), own, desk.book, owner.book)


def with_own_trades(ledger: Ledger, entries: Sequence[e.Entry]) -> Sequence[e.Entry]:
    """Restates these entries' trade results without the owner's shares. It replays the ledger only if it must."""
    events, shared = [entry.event for entry in entries], ledger.book.ever_shared
    is_blended = shared and any(_ended_symbol(event) in shared for event in events)
    if is_blended or any(type(event) is e.SplitMissed and event.is_late for event in events):
        with suppress(BadInput):  # Damage to an earlier month must not stop the run.
            months = ledger.history.whole().months | ledger.months
            whole = divide([entry for found in months.values() for entry in found]).account
            return [entry for entry in whole if entries[0].seq <= entry.seq <= entries[-1].seq]
    return entries


def _ended_symbol(event: e.AnyEvent) -> str:
    """Returns the symbol whose shares this event sells or exchanges, or "" if it does neither."""
    if isinstance(event, e.PositionClosed | e.Reorganized) or (type(event) is e.Filled and event.side == "sell"):
        return event.symbol
    return ""


def _gives_owner_shares(entry: e.Entry) -> bool:
    if type(event := entry.event) is e.Filled:
        return event.by_owner
    return type(event) is e.OwnerHolds or (type(event) is e.Reorganized and event.kind == "transfer")


def _without_late_splits(entries: Sequence[e.Entry]) -> Sequence[e.Entry]:
    """Takes a missed split's change in value out of the result of a trade that ended before the split was known."""
    found = list(entries)
    for index, entry in enumerate(entries):
        if type(missed := entry.event) is e.SplitMissed and missed.is_late and missed.paid_in:
            for at in reversed(range(index)):
                trade = found[at].event
                if type(trade) is not e.PositionClosed or trade.symbol != missed.symbol:
                    continue
                if trade.opened < missed.ex_date <= trade.closed:
                    found[at] = replace(found[at], event=replace(trade, profit=trade.profit - missed.paid_in))
                    break
    return found


class _Prices(Struct, frozen=True):
    """Prices the shares that pass between the owner and the desk, since the ledger has no price for that."""

    entries: Sequence[e.Entry]
    index: int
    whole: Book

    def of(self, symbol: str) -> Decimal:
        """The next price that a run saw, unless a corporate action comes first. Failing that, the last close's."""
        for entry in self.entries[self.index + 1 :]:
            event = entry.event
            if isinstance(event, e.PricesSeen | e.DayClosed) and symbol in event.prices:
                return event.prices[symbol]
            if type(event) is e.Filled and event.symbol == symbol:
                return event.price
            if isinstance(event, e.SplitMissed | e.Reorganized) and event.symbol == symbol:
                break
        close, holding = self.whole.last_close, self.whole.holdings.get(symbol)
        return close.prices[symbol] if close and symbol in close.prices else holding.average_cost if holding else ZERO


class _Side:
    """The desk's or the owner's part of an account. `qty_of` says how much of a symbol is this side's now."""

    def __init__(self, qty_of: Callable[[str], Decimal], share_of_cash: Decimal) -> None:
        self.book, self.entries = Book(), list[e.Entry]()
        self._qty_of, self._share_of_cash = qty_of, share_of_cash
        self._shares: dict[str, Decimal] = {}  # This side's fraction of each symbol, when it was last held.

    def follow(self, entry: e.Entry, whole: Book, prices: _Prices) -> None:
        """Books this side's part of an entry that has just been applied to the whole account's book."""
        event = entry.event
        if own := self._part_of(event, prices):
            self._record(entry, own)
        if isinstance(event, _MOVES_SHARES):
            for symbol, qty in self._unbooked([*whole.holdings, *self.book.holdings, *whole.owed_to_owner]).items():
                self._change_hands(entry, symbol, qty, whole, prices.of(symbol))
            self._shares |= {symbol: self._qty_of(symbol) / held.qty for symbol, held in whole.holdings.items()}

    def _record(self, entry: e.Entry, event: e.AnyEvent) -> None:
        self.entries.append(entry if event is entry.event else replace(entry, event=event))
        apply(self.book, self.entries[-1])
        if self.book.just_closed:
            self._record(entry, self.book.just_closed)

    def _unbooked(self, symbols: Sequence[str]) -> dict[str, Decimal]:
        return {symbol: qty for symbol in symbols if (qty := self._qty_of(symbol) - self.book.qty(symbol))}

    def _part_of(self, event: e.AnyEvent, prices: _Prices) -> e.AnyEvent | None:
        symbol = getattr(event, "symbol", "")
        share, qty = self._shares.get(symbol, self._share_of_cash), self._unbooked([symbol]).get(symbol, ZERO)
        match event:
            case e.AccountOpened():
                held = tuple(
                    (name, self._qty_of(name), cost) for name, _, cost in event.positions if self._qty_of(name)
                )
                if held == event.positions:
                    return event
                value = cents(sum((qty * prices.of(name) for name, qty, _ in held), ZERO))
                return replace(event, positions=held, cash=event.equity - value)
            case e.Filled():
                part = abs(qty) / (event.qty - event.fee_qty if event.side == "buy" else event.qty) if qty else ZERO
                fill = replace(event, by_owner=False)
                if part == ONE:
                    return fill
                return replace(fill, qty=abs(qty), fee=cents(event.fee * part), fee_qty=ZERO) if qty else None
            case e.CashMoved():
                return replace(event, amount=cents(event.amount * share)) if share else None
            case e.SplitMissed():
                return replace(event, paid_in=cents(event.paid_in * share)) if share else None
            case e.Reorganized():
                changes = self._unbooked(list(event.qty_changes))
                if event.qty_changes and (event.kind == "transfer" or symbol not in self._shares):
                    share = sum(map(abs, changes.values()), ZERO) / sum(map(abs, event.qty_changes.values()))
                amounts = {"cash": cents(event.cash * share), "paid_in": cents(event.paid_in * share)}
                return replace(event, qty_changes=changes, **amounts) if share or changes else None
            case e.Corrected() if event.qty is not None:
                held_now = self.book.holdings.get(symbol)
                is_shared = self._qty_of(symbol) != event.qty
                cost = held_now.average_cost if held_now and is_shared else event.average_cost
                return replace(event, qty=self._qty_of(symbol), qty_change=qty, average_cost=cost) if qty else None
            case e.DayClosed():
                cash, quantities = self.book.at_close_of(event.day)
                closes = {name: event.prices[name] if name in event.prices else prices.of(name) for name in quantities}
                equity = cents(sum((qty * closes[name] for name, qty in quantities.items()), cash))
                return replace(event, cash=cash, equity=equity, prices=closes)
            case e.HandedOver() | e.OwnerHolds():
                return None
        return event

    def _change_hands(self, entry: e.Entry, symbol: str, qty: Decimal, whole: Book, price: Decimal) -> None:
        """Transfers shares in or out of this side. They keep their cost, but their gain so far is not its profit."""
        holding, own = whole.holdings.get(symbol), self.book.holdings.get(symbol)
        cost = price
        if holding and qty > 0:
            cost = (holding.managed_cost * (self.book.qty(symbol) + qty) - (own.cost if own else ZERO)) / qty
        moved = e.Reorganized((), entry.at, "transfer", symbol, {symbol: qty}, ZERO, {symbol: cost}, cents(qty * price))
        for event in (moved, e.HandedOver(symbol, ZERO), e.PricesSeen({symbol: price}, {})):
            self._record(entry, event)
