"""The replay book or a random picker: a simulated account that is stored in a few hundred bytes between reviews."""

from datetime import date
from decimal import Decimal

from msgspec import Struct, field

from bot.adapters.brokers import local_state
from bot.core.events import AccountOpened, Thesis
from bot.core.money import ZERO, cents
from bot.core.orders import Order, Position
from bot.ledger.book import Book, Holding, TrackedOrder
from bot.simulation.account import SavedAccount, SimulatedAccount

ANY_PRICE = Decimal(10**9)
_NO_TERMS = Thesis("", "", "", "", 0, ZERO, ANY_PRICE, date.min)


class Lot(Struct, array_like=True):
    twin: str  # The agents' symbol that this holding stands for.
    qty: Decimal
    average_cost: Decimal
    price: Decimal
    stop: Decimal | None  # The price of a trailing stop under all the shares.
    exit_level: Decimal
    target: Decimal
    review_date: date
    # Any other stops, each as its quantity, its price and whether it trails. Older files lack this field and `floor`.
    stops: list[tuple[Decimal, Decimal, bool]] = field(default_factory=list)
    floor: Decimal | None = None


class SavedBook(Struct, array_like=True):
    cash: Decimal
    equity: Decimal
    lots: dict[str, Lot] = field(default_factory=dict)
    peaks: list[tuple[date, Decimal]] = field(default_factory=list)
    opened_on: dict[str, date] = field(default_factory=dict)


def terms_of(holding: Holding) -> Thesis:
    """Returns a shadow holding's exit terms. Their `plan_id` holds the agents' symbol that the holding copies."""
    return holding.thesis or _NO_TERMS


def restored(saved: SavedBook, blank: SimulatedAccount) -> SavedAccount:
    """Expands a stored book into a full account. `blank` is a new account with the same profile and market."""
    opening, trail_pct = blank.book.opening, blank.gateway.limits.trailing_stop_pct
    assert isinstance(opening, AccountOpened)
    book = Book(opening, cash=saved.cash, cursor=opening.cursor, opened_on=saved.opened_on)
    book.peaks = saved.peaks or [(opening.day, saved.equity)]
    state = local_state.State(local_state.VERSION, saved.cash, saved.equity, blank.market.clock.now())
    for symbol, lot in saved.lots.items():
        terms = Thesis(lot.twin, "", "", "", 0, lot.exit_level, lot.target, lot.review_date)
        cost = cents(lot.qty * lot.average_cost)
        book.holdings[symbol] = Holding(opening.day, lot.qty, cost, cost, ZERO, terms, lot.review_date, lot.floor)
        state.positions[symbol] = Position(symbol, lot.qty, lot.average_cost, lot.price, opening.market)
        for qty, price, trails in [(lot.qty, lot.stop, True)] if lot.stop else lot.stops:
            name, trail = f"{symbol} {len(book.orders)}", trail_pct if trails else None
            book.orders[name] = TrackedOrder(name, symbol, "sell", qty, "stop", None)
            state.working[name] = Order(
                name,
                name,
                symbol,
                "sell",
                "trailing_stop" if trail else "stop",
                qty,
                ZERO,
                "working",
                None,
                trail,
                price,
            )
    return SavedAccount(book, state)


def compacted(account: SimulatedAccount) -> SavedBook:
    """Reduces an account to its stored form. Call it after the account's last close."""
    account.finish()
    book, state, lots = account.book, account.broker.state, {}
    for symbol, holding in book.holdings.items():
        terms, price = terms_of(holding), state.positions[symbol].price or holding.average_cost
        levels = (terms.exit_level, terms.target, terms.review_date)
        lots[symbol] = Lot(terms.plan_id, holding.qty, holding.average_cost, price, None, *levels, floor=holding.floor)
    for stop in state.working.values():
        lot = lots[stop.symbol]
        if stop.trail_pct and stop.qty == lot.qty:
            lot.stop = stop.stop_price
        elif stop.stop_price:
            lot.stops.append((stop.qty, stop.stop_price, bool(stop.trail_pct)))
    opened = {symbol: book.opened_on[symbol] for symbol in sorted(book.opened_this_week(account.market.session.day))}
    return SavedBook(book.cash, book.peaks[-1][1], lots, book.peaks, opened)
