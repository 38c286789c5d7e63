"""The life of one order: save the intent, look its id up, send it, and follow it to a final status.

Apart from the probe's, these are the only calls of `Broker.submit` and `Broker.cancel`.
"""

from collections.abc import Iterator
from contextlib import suppress
from datetime import timedelta

from bot.core import events as e
from bot.core.errors import NotStored, OutcomeUnknown, Rejected, Unavailable
from bot.core.ids import counted_id, read_id
from bot.core.money import plain
from bot.core.orders import FINAL, Order, OrderRequest, Purpose
from bot.gateway.context import Gateway
from bot.gateway.shorting import forbid_shorting

LONGEST_PAUSE_S = 4
MAX_IDS_SKIPPED = 1000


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
    """Brings the ledger up to date with what the broker says of an order, if it is ours. Returns the last word."""
    ledger, book = gateway.ledger, gateway.ledger.book
    if order.id not in book.orders:
        if order.id in book.seen or not (parts := read_id(gateway.account, order.client_id)):
            return order
        if order.is_stop:  # Its intent stays open meanwhile, so that after a crash the next run looks again.
            order = await_acknowledged(gateway, order)
        ledger.record(
            e.OrderAccepted(order.client_id, order.id, order.symbol, order.side, order.qty, parts[0], order.expires_at)
        )
    if order.status in FINAL:
        floor = order.stop_price if order.is_stop and order.status == "cancelled" else None
        ledger.record(e.OrderEnded(order.id, order.symbol, order.status, order.filled_qty, floor))
    return order


def send(gateway: Gateway, request: OrderRequest, purpose: Purpose, *, protective: bool = False) -> Order | None:
    """The order as the broker has it, or None when there is none. The caller then starts again from fresh facts."""
    ledger = gateway.ledger
    if not forbid_shorting(gateway) and request.side == "buy" and purpose != "containment":
        raise Unavailable("nothing is bought until shorting is off at the broker")
    ledger.record(e.OrderIntended(request, purpose))
    _save(gateway, f"{request.side} {plain(request.qty)} {request.symbol} ({purpose})", protective)
    if order := look_up(gateway, request):
        if purpose != "entry" and order.status in FINAL:
            _skip_spent_ids(gateway, request, purpose)
            return None
    else:
        gateway.store.check_lease()
        try:
            order = gateway.broker.submit(request)
        except Rejected as error:
            gateway.lost_orders = 0
            ledger.record(e.OrderNotPlaced(request.client_id, request.symbol, "refused", str(error)))
            return None
        except OutcomeUnknown:
            order = resolve(gateway, request)
            gateway.lost_orders = 0 if order else gateway.lost_orders + 1
            return order
    gateway.lost_orders = 0
    order = observe(gateway, order)
    ledger.write()
    return order


def refusal_of(gateway: Gateway, request: OrderRequest) -> str | None:
    """The broker's reason for refusing the request just sent. None if it did not, as after a time-out or a 429."""
    last = recorded[-1].event if (recorded := gateway.ledger.recorded) else None
    if isinstance(last, e.OrderNotPlaced) and (last.client_id, last.cause) == (request.client_id, "refused"):
        return last.detail
    return None


def look_up(gateway: Gateway, request: OrderRequest) -> Order | None:
    return gateway.broker.order(request.symbol, request.client_id)


def resolve(gateway: Gateway, request: OrderRequest) -> Order | None:
    """Settles an unknown outcome. The id stays unspent when nothing is found, so a resend cannot double."""
    for _ in patiently(gateway, gateway.broker.venue.read_lag_s):
        if order := look_up(gateway, request):
            order = observe(gateway, order)
            break
    if request.client_id in gateway.ledger.book.intents:
        gateway.ledger.record(e.OrderNotPlaced(request.client_id, request.symbol, "never_arrived"))
    return order


def await_final(gateway: Gateway, order: Order) -> Order:
    """Gives an order its time to fill, then cancels the rest. The result is not final if that cancel is stuck."""
    if order.status not in FINAL:
        for _ in patiently(gateway, gateway.broker.venue.fill_wait_s):
            if (order := _reread(gateway, order)).status in FINAL:
                break
    return cancel(gateway, order, protective=True)


def await_acknowledged(gateway: Gateway, order: Order) -> Order:
    """An accepted order can still be rejected, so a stop is cover only once it reads back as resting."""
    if order.status == "pending":
        for _ in patiently(gateway, gateway.broker.venue.cancel_wait_s):
            if (order := gateway.broker.order_by_id(order.symbol, order.id) or order).status != "pending":
                break
    return order


def cancel(gateway: Gateway, order: Order, *, protective: bool = False) -> Order:
    """A cancel counts only once the broker shows the order final. Until then the order may still fill."""
    ledger, symbol = gateway.ledger, order.symbol
    if order.status in FINAL:
        return order
    if not ledger.book.orders[order.id].cancelling:
        ledger.record(e.CancelRequested(order.id, symbol, order.stop_price if order.is_stop else None))
    _save(gateway, f"cancel an order in {symbol}", protective)
    known_stuck = order.status == "cancelling" and order.id in gateway.stuck_cancels
    for _ in patiently(gateway, 0 if known_stuck else gateway.broker.venue.cancel_wait_s):
        if order.status != "cancelling":
            gateway.store.check_lease()
            with suppress(Rejected, OutcomeUnknown):  # The read that follows is the judge.
                gateway.broker.cancel(order)
        if (order := _reread(gateway, order)).status in FINAL:
            return order
    gateway.stuck_cancels.add(order.id)
    ledger.alert("CANCEL_STUCK", symbol, f"The broker has not confirmed the cancel of {order.client_id}.")
    return order


def _reread(gateway: Gateway, order: Order) -> Order:
    return observe(gateway, gateway.broker.order_by_id(order.symbol, order.id) or order)


def _save(gateway: Gateway, message: str, protective: bool) -> None:
    try:
        gateway.ledger.commit(f"{gateway.profile}: {message}")
    except NotStored:
        # Shares must not stay bare because git is down. The lease is still checked before each request.
        if not protective:
            raise


def _skip_spent_ids(gateway: Gateway, request: OrderRequest, purpose: Purpose) -> None:
    """The broker knows ids that the ledger does not, as after adopting an account that Bullpen traded before."""
    symbol, client_id = request.symbol, request.client_id
    for _ in range(MAX_IDS_SKIPPED):
        gateway.ledger.record(e.OrderNotPlaced(client_id, symbol, "id_taken"))
        client_id = next_id(gateway, symbol, purpose)
        order = gateway.broker.order(symbol, client_id)
        if not order or order.status not in FINAL:
            break
    # One of them may have filled a moment ago, so the next look must be able to see that.
    gateway.clock.sleep(gateway.broker.venue.read_lag_s)
