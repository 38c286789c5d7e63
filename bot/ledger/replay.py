"""How each event changes the book. The running desk and a replay use this same table."""

from collections.abc import Callable
from datetime import date, timedelta
from typing import Any

from bot.core import events as e
from bot.core.ids import entry_id, read_id
from bot.core.money import ZERO
from bot.ledger import accounting, ownership, reorganizing
from bot.ledger.book import YEAR, Alert, Attempts, Book, Holding, KeptState, TrackedOrder

REMEMBER = timedelta(days=10)
REMEMBER_ACTIONS = timedelta(days=45)  # Longer than the gateway looks back for actions that the ledger lacks.


class FalseAssertion(Exception):
    """The replayed book disagrees with a balance that the broker reported."""


def apply(book: Book, entry: e.Entry) -> None:
    if handler := _HANDLERS.get(type(entry.event)):
        handler(book, entry.event, entry)


def _account_opened(book: Book, event: e.AccountOpened, entry: e.Entry) -> None:
    book.opening, book.opened_at = event, entry.at
    book.cash, book.cursor = event.cash, event.cursor
    book.transfers = list(event.transfers)
    for symbol, qty, average_cost in event.positions:
        cost = qty * average_cost
        book.holdings[symbol] = Holding(event.day, qty, cost, invested=cost, review_date=event.day)
    for day, equity in (*event.past_equity, (event.day, event.equity)):
        accounting.add_peak(book, day, equity)


def _briefed(book: Book, event: e.Briefed, _: e.Entry) -> None:
    accounting.daily(book, event.day).sources += event.sources


def _strategy_decided(book: Book, event: e.StrategyDecided, _: e.Entry) -> None:
    book.plan_for_review = event.plan_sha256
    if not event.plan_sha256:  # Weights that await review count as decided only once they are merged or vetoed.
        book.decided_on = event.day


def _state_kept(book: Book, event: e.StateKept, _: e.Entry) -> None:
    before = book.state_on(event.day)
    book.state = KeptState(event.day, before, before if event.state is None else event.state)


def _setup_changed(book: Book, event: e.SetupChanged, _: e.Entry) -> None:
    # The state is reset only when the strategy's name changes, and not when its code is edited.
    if event.part == "strategy" and event.value.split()[:1] != book.setup.get("strategy", "").split()[:1]:
        book.state = KeptState()
    book.setup[event.part] = event.value


def _weights_set(book: Book, event: e.WeightsSet, _: e.Entry) -> None:
    book.weights, book.weights_given, book.decided_on = dict(event.weights), event.given, event.given
    book.plan_for_review = ""  # The plan has been merged, or the strategy that made it has been replaced.


def _plan_vetoed(book: Book, event: e.PlanVetoed, _: e.Entry) -> None:
    if book.plan_for_review:
        book.plan_for_review, book.decided_on = "", event.day


def _rebalanced(book: Book, event: e.Rebalanced, _: e.Entry) -> None:
    for symbol in event.done:
        book.weights.pop(symbol, None)
    accounting.daily(book, event.day).held_back = event.held_back


def _terms_dropped(book: Book, event: e.TermsDropped, _: e.Entry) -> None:
    book.theses.clear()
    for holding in book.holdings.values():
        if holding.managed_qty > 0:
            holding.thesis, holding.review_date = None, event.day


def _stops_switched(book: Book, event: e.StopsSwitched, _: e.Entry) -> None:
    book.has_stops = event.on
    for holding in book.holdings.values():
        holding.floor = None  # A floor from months ago would force a sale on the day that stops come back.


def _count_refusals(book: Book, codes: tuple[str, ...]) -> None:
    for code in codes:
        book.refusals_since_buy[code] = book.refusals_since_buy.get(code, 0) + 1


def _researched(book: Book, event: e.Researched, _: e.Entry) -> None:
    accounting.daily(book, event.day).packets.append(event.packet_id)
    for finding in event.findings:
        # Failed research does not count, so that the symbol is researched again.
        if finding.review_date and finding.stopped_by != "RESEARCH_FAILED":
            book.researched_on[finding.symbol] = event.day
            if holding := book.holdings.get(finding.symbol):
                holding.review_date = finding.review_date


def _plan_adopted(book: Book, event: e.PlanAdopted, _: e.Entry) -> None:
    accounting.daily(book, event.day).plan_sha256 = event.plan_sha256


def _buy_judged(book: Book, event: e.BuyJudged, _: e.Entry) -> None:
    symbol, refusals = event.facts.symbol, accounting.daily(book, event.day).refusals
    if event.violations:
        codes = tuple(violation.code for violation in event.violations)
        refusals[symbol] = (event.facts.plan.id if event.facts.plan else "", codes)
        _count_refusals(book, codes)
    else:
        refusals.pop(symbol, None)
        if event.thesis:
            book.theses[symbol] = event.thesis


def _sell_judged(book: Book, event: e.SellJudged, _: e.Entry) -> None:
    accounting.daily(book, event.day).refused_sales[event.facts.symbol] = tuple(v.code for v in event.violations)


def _exit_started(book: Book, event: e.ExitStarted, _: e.Entry) -> None:
    book.exits[event.symbol] = event
    if event.buy_back:
        book.weights.setdefault(event.symbol, event.buy_back)
    elif event.reason != "planned":
        accounting.give_up_weight(book, event.symbol)
    if event.reason == "requested":
        book.requests.append(event.plan_id)
    elif event.plan_id:
        accounting.daily(book, event.day).planned_exits[event.symbol] = event.plan_id


def _order_intended(book: Book, event: e.OrderIntended, _: e.Entry) -> None:
    book.intents[event.request.client_id] = event


def _todays_attempts(book: Book, symbol: str, client_id: str, entry: e.Entry) -> Attempts | None:
    """Returns today's attempts to buy the symbol, or None if the order's id is from an earlier day."""
    assert book.opening
    today = accounting.day_of(book, entry.at)
    if not client_id.startswith(entry_id(book.opening.account, today, symbol, 1)[:-1]):
        return None
    return accounting.daily(book, today).entries.setdefault(symbol, Attempts())


def _spend_id(book: Book, symbol: str, client_id: str) -> None:
    assert book.opening
    if (parts := read_id(book.opening.account, client_id)) and parts[0] != "entry":
        book.counts[f"{symbol} {parts[0]}"] = max(parts[1], book.count(symbol, parts[0]))


def _order_accepted(book: Book, event: e.OrderAccepted, entry: e.Entry) -> None:
    book.intents.pop(event.client_id, None)
    book.orders[event.order_id] = TrackedOrder(
        event.client_id, event.symbol, event.side, event.qty, event.purpose, event.expires_at
    )
    if event.purpose != "entry":
        _spend_id(book, event.symbol, event.client_id)
    elif attempts := _todays_attempts(book, event.symbol, event.client_id, entry):
        attempts.place(event.qty)


def _order_not_placed(book: Book, event: e.OrderNotPlaced, entry: e.Entry) -> None:
    book.intents.pop(event.client_id, None)
    if event.cause == "id_taken":
        _spend_id(book, event.symbol, event.client_id)
    elif event.cause == "refused" and (attempts := _todays_attempts(book, event.symbol, event.client_id, entry)):
        attempts.refused += 1


def _keep_floor(book: Book, event: e.CancelRequested | e.OrderEnded, order: TrackedOrder) -> None:
    if event.floor and book.has_stops and not order.is_stale and (holding := book.holdings.get(event.symbol)):
        holding.floor = max(event.floor, holding.floor or ZERO)


def _cancel_requested(book: Book, event: e.CancelRequested, _: e.Entry) -> None:
    book.orders[event.order_id].cancelling = True
    _keep_floor(book, event, book.orders[event.order_id])


def _order_ended(book: Book, event: e.OrderEnded, entry: e.Entry) -> None:
    order = book.orders.pop(event.order_id)
    book.seen[event.order_id] = order.ended_at = entry.at
    order.filled_qty = event.filled_qty
    if order.imported_qty < order.filled_qty:
        book.awaited[event.order_id] = order
    if order.purpose == "entry" and (attempts := _todays_attempts(book, order.symbol, order.client_id, entry)):
        attempts.filled += event.filled_qty
    _keep_floor(book, event, order)


def _position_closed(book: Book, event: e.PositionClosed, _: e.Entry) -> None:
    book.just_closed = None
    book.closed_lately.append(event)


def _balance_asserted(book: Book, event: e.BalanceAsserted, _: e.Entry) -> None:
    if abs(event.cash + event.accrued_fees - book.cash) > book.rounding_allowance:
        raise FalseAssertion(f"the broker had {event.cash} in cash, but the events add up to {book.cash}")
    if event.positions != {symbol: holding.qty for symbol, holding in book.holdings.items()}:
        raise FalseAssertion("the broker's positions are not what the events add up to")
    book.accrued_fees = event.accrued_fees


def _day_closed(book: Book, event: e.DayClosed, entry: e.Entry) -> None:
    book.last_close = event
    if event.benchmark_units is not None:
        book.last_benchmark = (event.day, event.benchmark_units)
    accounting.day_closed(book, event)
    if book.reorganized_lately:
        reorganizing.restate_late_close(book, event)
    _forget(book, event.day, entry)


def _forget(book: Book, day: date, entry: e.Entry) -> None:
    """Drops what no rule can ask about any more, so that the book does not grow with the years."""
    if book.changes:
        book.changes = [change for change in book.changes if change.day > day]
    while book.peaks[0][0] < day - YEAR:
        del book.peaks[0]
    long_ago = entry.at - REMEMBER
    while book.seen and book.seen[oldest := next(iter(book.seen))] < long_ago:
        del book.seen[oldest]
        book.awaited.pop(oldest, None)
    if book.transfers and not book.paid_in():
        book.transfers = [each for each in book.transfers if each[0] >= long_ago]
    while book.reorganized_lately and book.reorganized_lately[0].executed_at < entry.at - REMEMBER_ACTIONS:
        del book.reorganized_lately[0]
    while book.closed_lately and book.closed_lately[0].closed < day - REMEMBER:
        del book.closed_lately[0]
    if book.opened_on and day.weekday() == 0:
        book.opened_on = {symbol: opened for symbol, opened in book.opened_on.items() if opened >= day}


def _shock_tripped(book: Book, event: e.ShockTripped, _: e.Entry) -> None:
    accounting.daily(book, event.day).shock_tripped = True


def _alert_raised(book: Book, event: e.AlertRaised, entry: e.Entry) -> None:
    book.alerts[f"{event.code} {event.symbol}"] = Alert(event.id, event.code, event.symbol, event.text, entry.at)


def _routine_settled(book: Book, event: e.RoutineDone | e.RoutineMissed, _: e.Entry) -> None:
    book.settled[event.routine] = event.day


_HANDLERS: dict[type[e.Event], Callable[[Book, Any, e.Entry], object]] = {
    e.AccountOpened: _account_opened,
    e.Briefed: _briefed,
    e.StrategyDecided: _strategy_decided,
    e.StateKept: _state_kept,
    e.WeightsSet: _weights_set,
    e.Rebalanced: _rebalanced,
    e.TermsDropped: _terms_dropped,
    e.StopsSwitched: _stops_switched,
    e.PlanVetoed: _plan_vetoed,
    e.IdeasHeldBack: lambda book, event, _: _count_refusals(book, event.codes),
    e.Researched: _researched,
    e.PlanAdopted: _plan_adopted,
    e.BuyJudged: _buy_judged,
    e.SellJudged: _sell_judged,
    e.ExitStarted: _exit_started,
    e.RequestDropped: lambda book, event, _: book.requests.append(event.id),
    e.ExitFinished: lambda book, event, _: book.exits.pop(event.symbol, None),
    e.OrderIntended: _order_intended,
    e.OrderAccepted: _order_accepted,
    e.OrderNotPlaced: _order_not_placed,
    e.CancelRequested: _cancel_requested,
    e.OrderEnded: _order_ended,
    e.Filled: ownership.filled,
    e.OwnerHolds: ownership.owner_holds,
    e.HandedOver: ownership.handed_over,
    e.CashMoved: accounting.cash_moved,
    e.SplitMissed: reorganizing.split_missed,
    e.Reorganized: reorganizing.reorganized,
    e.Corrected: accounting.corrected,
    e.PositionClosed: _position_closed,
    e.BalanceAsserted: _balance_asserted,
    e.DayClosed: _day_closed,
    e.ShockTripped: _shock_tripped,
    e.AlertRaised: _alert_raised,
    e.AlertCleared: lambda book, event, _: book.alerts.pop(f"{event.code} {event.symbol}", None),
    e.QueryAnswered: lambda book, event, _: book.answered.append(event.query),
    e.SetupChanged: _setup_changed,
    e.RoutineDone: _routine_settled,
    e.RoutineMissed: _routine_settled,
}
