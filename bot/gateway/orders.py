"""The life of one order: save the intent, look its id up, send it, and follow it to a final status.

Apart from the probe's, these are the only calls of `Broker.submit` and `Broker.cancel`.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import timedelta
from decimal import Decimal

from bot.core import events as e
from bot.core.errors import NotStored, OutcomeUnknown, Rejected, Unavailable
from bot.core.ids import counted_id, read_id
from bot.core.money import plain
from bot.core.orders import FINAL, Order, OrderRequest, Purpose
from bot.gateway.context import Gateway
from bot.gateway.shorting import forbid_shorting

CLOCK_SKEW = timedelta(minutes=1)
LONGEST_PAUSE_S = 4
MAX_IDS_SKIPPED = 1000
MAX_LOST_ORDERS = 4
REREAD_SWITCH = timedelta(seconds=5)


def patiently(gateway: Gateway, seconds: float) -> Iterator[None]:
    """Yields at once, then after growing pauses, and a last time when `seconds` have passed."""
    deadline = gateway.clock.now() + timedelta(seconds=seconds)
    yield
    pause = gateway.broker.venue.poll_s
    while (left := (deadline - gateway.clock.now()).total_seconds()) > 0:
        gateway.clock.sleep(min(pause, left))
        pause = min(pause * 2, LONGEST_PAUSE_S)
        yield


def next_id(gateway: Gateway, symbol: str, purpose: Purpose) -> str:
    return counted_id(gateway.account, symbol, purpose, gateway.ledger.book.count(symbol, purpose) + 1)


def observe(gateway: Gateway, order: Order) -> Order:
    """Records the broker's status of an order in the ledger, if the order is ours. Returns its latest state."""
    ledger, book = gateway.ledger, gateway.ledger.book
    if order.id not in book.orders:
        if order.id in book.seen or not (parts := read_id(gateway.account, order.client_id)):
            return order
        # Wait for a stop's confirmation before recording it, so that after a crash its open intent is checked again.
        if order.is_stop:
            order = await_acknowledged(gateway, order)
        ledger.record(
            e.OrderAccepted(order.client_id, order.id, order.symbol, order.side, order.qty, parts[0], order.expires_at)
        )
    if order.status in FINAL:
        floor = _floor_of(gateway, order) if order.status == "cancelled" else None
        ledger.record(e.OrderEnded(order.id, order.symbol, order.status, order.filled_qty, floor))
    return order


def send(gateway: Gateway, request: OrderRequest, purpose: Purpose, *, protective: bool = False) -> Order | None:
    """Sends one order and returns it, or None if it was not placed. The caller must then reread the account."""
    return next(iter(send_all(gateway, [e.OrderIntended(request, purpose)], protective=protective)), None)


def send_all(gateway: Gateway, intents: Sequence[e.OrderIntended], *, protective: bool = False) -> list[Order]:
    """Saves the intents in one push, and then sends each once. Returns the orders that the broker has."""
    ledger, first = gateway.ledger, intents[0]
    buys = any(each.request.side == "buy" and each.purpose != "containment" for each in intents)
    if not forbid_shorting(gateway) and buys:
        raise Unavailable("nothing is bought until shorting is off at the broker")
    for intent in intents:
        ledger.record(intent)
    what = f"{len(intents)} symbols" if intents[1:] else f"{plain(first.request.qty)} {first.request.symbol}"
    _save(gateway, f"{first.request.side} {what} ({first.purpose})", protective)
    orders, switch_read_at, may_send = [], None, True
    for intent in intents:
        request = intent.request
        found = look_up(gateway, request) if may_send else None
        # The switch is read after the look-up, which may have waited a minute for the broker's rate limit.
        is_stale = not switch_read_at or gateway.clock.now() - switch_read_at >= REREAD_SWITCH
        if may_send and intents[1:] and is_stale:
            may_send, switch_read_at = switch_allows(gateway, buys=buys), gateway.clock.now()
        if not (may_send or found):
            ledger.record(e.OrderNotPlaced(request.client_id, request.symbol, "withheld"))
        elif found and intent.purpose != "entry" and found.status in FINAL:
            _skip_spent_ids(gateway, request, intent.purpose)
        elif order := _send_once(gateway, request, found):
            orders.append(order)
        may_send &= gateway.lost_orders < MAX_LOST_ORDERS
    return orders


def switch_allows(gateway: Gateway, *, buys: bool) -> bool:
    """Whether the switch lets a batch of orders go on. An unreadable STATUS stops it, as it may mean a pause."""
    control = gateway.control()
    return control.switch == "ACTIVE" or (control.switch == "RISK_OFF" and not control.unclear and not buys)


def _send_once(gateway: Gateway, request: OrderRequest, order: Order | None) -> Order | None:
    """Sends the request, unless the look-up of its id has already found `order` at the broker."""
    if not order:
        gateway.store.check_lease()
        try:
            order = gateway.broker.submit(request)
        except Rejected as error:
            gateway.lost_orders = 0
            gateway.ledger.record(e.OrderNotPlaced(request.client_id, request.symbol, "refused", str(error)))
            return None
        except OutcomeUnknown:
            order = next(iter(resolve(gateway, [request])), None)
            gateway.lost_orders = 0 if order else gateway.lost_orders + 1
            return order
    gateway.lost_orders = 0
    order = observe(gateway, order)
    gateway.ledger.write()
    return order


def refusal_of(gateway: Gateway, request: OrderRequest) -> str | None:
    """Returns why the broker refused this request, or None if it gave no refusal, as after a time-out or a 429."""
    for event in (entry.event for entry in reversed(gateway.ledger.recorded)):
        if isinstance(event, e.OrderIntended) and event.request.client_id == request.client_id:
            break
        if isinstance(event, e.OrderNotPlaced) and (event.client_id, event.cause) == (request.client_id, "refused"):
            return event.detail
    return None


def look_up(gateway: Gateway, request: OrderRequest) -> Order | None:
    return gateway.broker.order(request.symbol, request.client_id)


def resolve(gateway: Gateway, requests: Sequence[OrderRequest]) -> list[Order]:
    """Looks up requests whose outcome is unknown, and returns the orders that the broker has.

    An id that is not found is reused by the next attempt, so an order that arrives late cannot be doubled.
    """
    found: dict[str, Order] = {}

    def look() -> None:
        for request in requests:
            is_open = request.client_id in gateway.ledger.book.intents and request.client_id not in found
            if is_open and (order := look_up(gateway, request)):
                if _is_from_earlier_ledger(gateway, order):
                    gateway.ledger.record(e.OrderNotPlaced(request.client_id, request.symbol, "id_taken"))
                else:
                    found[request.client_id] = observe(gateway, order)
            gateway.store.keep_lease()

    # Looking up a batch costs a request per order, so it is done once before the read lag and once after.
    if requests[1:]:
        look()
        gateway.clock.sleep(gateway.broker.venue.read_lag_s if len(found) < len(requests) else 0)
    for _ in patiently(gateway, 0 if requests[1:] else gateway.broker.venue.read_lag_s):
        look()
        if len(found) == len(requests):
            break
    for request in requests:
        if request.client_id in gateway.ledger.book.intents:
            gateway.ledger.record(e.OrderNotPlaced(request.client_id, request.symbol, "never_arrived"))
    return list(found.values())


def _is_from_earlier_ledger(gateway: Gateway, order: Order) -> bool:
    """Whether this sale or stop ended before the ledger began, so that only its id is shared with our request."""
    book = gateway.ledger.book
    is_older = order.placed_at and book.opened_at and order.placed_at < book.opened_at - CLOCK_SKEW
    return bool(is_older) and order.status in FINAL and book.intents[order.client_id].purpose != "entry"


def await_final(gateway: Gateway, *orders: Order) -> list[Order]:
    """Waits for the orders to fill, then cancels the rest. An order whose cancel is stuck is returned unfinished."""
    latest = list(orders)
    for _ in patiently(gateway, gateway.broker.venue.fill_wait_s):
        # One request lists all the orders that are still working, so only the others are read one by one.
        is_many = sum(order.status not in FINAL for order in latest) > 1
        listed = {order.id: order for order in gateway.broker.open_orders()} if is_many else {}
        latest = [each if each.status in FINAL else listed.get(each.id) or _reread(gateway, each) for each in latest]
        if all(order.status in FINAL for order in latest):
            break
    return cancel(gateway, *latest, protective=True)


def await_acknowledged(gateway: Gateway, order: Order) -> Order:
    """Waits while an order is pending. The broker can still reject it, so a pending stop protects nothing yet."""
    if order.status == "pending":
        for _ in patiently(gateway, gateway.broker.venue.cancel_wait_s):
            if (order := gateway.broker.order_by_id(order.symbol, order.id) or order).status != "pending":
                break
    return order


def cancel(gateway: Gateway, *orders: Order, protective: bool = False) -> list[Order]:
    """Cancels the orders and waits for the broker to confirm, since until then they may still fill."""
    ledger, latest = gateway.ledger, {order.id: order for order in orders}
    if not (working := [order for order in orders if order.status not in FINAL]):
        return list(orders)
    for order in working:
        note_cancel(gateway, order)
    what = f"{len(working)} orders" if working[1:] else f"an order in {working[0].symbol}"
    _save(gateway, f"cancel {what}", protective)
    known_stuck = all(order.status == "cancelling" and order.id in gateway.stuck_cancels for order in working)
    for _ in patiently(gateway, 0 if known_stuck else gateway.broker.venue.cancel_wait_s):
        for order in working:
            if order.status != "cancelling":
                if working[1:] and gateway.in_batch:
                    gateway.broker.make_room()
                gateway.store.keep_lease()
                gateway.store.check_lease()
                with suppress(Rejected, OutcomeUnknown):  # Rereading the order below shows whether the cancel worked.
                    gateway.broker.cancel(order)
        latest |= {order.id: _reread(gateway, order) for order in working}
        if not (working := [order for order in latest.values() if order.status not in FINAL]):
            break
    for order in working:
        gateway.stuck_cancels.add(order.id)
        ledger.alert("CANCEL_STUCK", order.symbol, f"The broker has not confirmed the cancel of {order.client_id}.")
    return list(latest.values())


def note_cancel(gateway: Gateway, order: Order) -> None:
    if not gateway.ledger.book.orders[order.id].cancelling:
        gateway.ledger.record(e.CancelRequested(order.id, order.symbol, _floor_of(gateway, order)))


def _floor_of(gateway: Gateway, order: Order) -> Decimal | None:
    """Returns a stop's price, lowered for each split or spin-off that the broker has missed since it was placed."""
    if not order.is_stop or not (floor := order.stop_price):
        return None
    for missed in gateway.ledger.book.missed_splits:
        is_older = order.placed_at and order.placed_at < gateway.calendar.at(missed.ex_date)
        # After a missed reverse split, a trailing stop rises with the price by itself.
        if is_older and missed.symbol == order.symbol and missed.ratio > 1:
            floor /= missed.ratio
    return floor


def _reread(gateway: Gateway, order: Order) -> Order:
    return observe(gateway, gateway.broker.order_by_id(order.symbol, order.id) or order)


def _save(gateway: Gateway, message: str, protective: bool) -> None:
    # No push is needed: after a crash, the next run recognizes our order by its id.
    if protective and gateway.in_batch:
        gateway.ledger.write()
        return
    try:
        gateway.ledger.commit(f"{gateway.profile}: {message}")
    except NotStored:
        # A protective order goes ahead even when git is down. The lease is still checked before each request.
        if not protective:
            raise


def _skip_spent_ids(gateway: Gateway, request: OrderRequest, purpose: Purpose) -> None:
    """Advances the id counter past ids that the broker has seen but the ledger has not, as in a re-adopted account."""
    symbol, client_id = request.symbol, request.client_id
    for _ in range(MAX_IDS_SKIPPED):
        gateway.ledger.record(e.OrderNotPlaced(client_id, symbol, "id_taken"))
        client_id = next_id(gateway, symbol, purpose)
        order = gateway.broker.order(symbol, client_id)
        if not order or order.status not in FINAL:
            break
    # An order with a skipped id may have just filled, so wait until the broker's reads would show that.
    gateway.clock.sleep(gateway.broker.venue.read_lag_s)
