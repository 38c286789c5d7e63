"""Turns ledger events into each day's list of plain-text items. The renderers add markup and escape the text."""

from collections.abc import Iterable, Sequence
from datetime import date
from decimal import Decimal
from itertools import groupby
from typing import Literal

from msgspec import Struct, field
from msgspec.structs import replace

from bot.core import events as e
from bot.core.calendar import Calendar
from bot.core.control import manage_line
from bot.core.money import ZERO, plain
from bot.core.orders import OrderRequest
from bot.core.plan import WEIGHTS_ENGINE
from bot.core.text import CUT, counted, dollars, gist, percent, priced
from bot.reports.corporate_actions import missed_action, reorganization
from bot.reports.exits import exit_words, sale_after_buy
from bot.reports.rebalances import MOST_LINES, Rebalance, Traded, cut_words, share
from bot.reports.refusals import LIMIT_NAMES, why_held_back
from bot.reports.reviews import review_lines, review_title

Kind = Literal["alert", "bought", "sold", "refused", "research", "rebalance", "note"]

HELD_BACK, _WILL_BE_SOLD = "HELD_BACK", "Will be sold"
STOPS_OFF = "Stops are off in this profile, so no holding has one."
# This cause marks a routine that was missed although the runs worked.
UNANSWERED = "The outside agent did not answer the briefing."
SALE_REASONS = {
    "planned": "as planned",
    "invalidated": "at its exit level",
    "take_profit": "at its target",
    "loss_cut": "by the loss cut",
    "containment": "to contain a risk",
    "requested": "as you asked",
    "stop": "by its stop",
    "manual": "outside Bullpen",
    "split": "as the fraction left by a corporate action",
    "merger": "in a merger",
    "worthless": "as worthless",
    "delisting": "at its last close, when its prices ended",
    "probe": "as a probe",
}


class Item(Struct):
    kind: Kind
    title: str
    details: list[tuple[str, str]] = field(default_factory=list)  # Each detail is a label and its text.
    symbol: str = ""
    code: str = ""  # A sale's reason, or an alert's or a note's code.
    alert_id: str = ""  # The id of the alert that the item raises, accepts or ends.
    is_routine: bool = False  # The item goes into the journal, but no message is sent for it.
    more: list[tuple[str, str]] = field(default_factory=list)  # Further details, which only a page has room for.

    @property
    def brief_details(self) -> list[tuple[str, str]]:
        rest = [("And", f"{counted(len(self.more), 'smaller order')}, which the journal lists.")] if self.more else []
        return [*self.details, *rest]

    @property
    def sale_details(self) -> list[tuple[str, str]]:
        """The detail of a buy that says at which prices it will be sold."""
        return [detail for detail in self.details if detail[0] == _WILL_BE_SOLD]


class Day(Struct):
    day: date
    items: list[Item] = field(default_factory=list)
    close: e.DayClosed | None = None
    change: Decimal | None = None  # The change in equity since the close before, less money paid in.
    movers: str = ""  # The holdings that made or lost the most. Only messages set this.
    rebalance: Rebalance | None = None  # Set only if a rebalance traded or has news. An item sums it up.
    orders: list[Item] = field(default_factory=list)  # A rebalance's single orders, which `items` leaves out.

    @property
    def symbol_items(self) -> list[Item]:
        return [item for item in (*self.orders, *self.items) if item.symbol]


class _OrderFills(Struct):
    """The running total of one order's fills, which are reported as one item."""

    item: Item
    qty: Decimal = ZERO
    value: Decimal = ZERO


def timeline(entries: Iterable[e.Entry], calendar: Calendar, profile: str) -> list[Day]:
    builder = _TimelineBuilder(calendar, profile)
    for entry in entries:
        if handler := getattr(builder, type(entry.event).__name__, None):
            builder.entry = entry
            handler(entry.event)
    days = [builder.days[day] for day in sorted(builder.days)]
    for _, month in groupby([day for day in days if day.rebalance], lambda day: day.day.replace(day=1)):
        said: set[str] = set()
        for day in month:
            _tell_rebalance(day, said)
    return days


def news(told: Sequence[Day], now: Sequence[Day]) -> list[Day]:
    """The items of `now` that `told` lacks. An item that has changed, as an order does with each fill, is new."""
    before = {day.day: day for day in told}
    days = []
    for day in now:
        old = before.get(day.day, Day(day.day))
        items = list(day.items)
        for item in old.items:
            if item in items:
                items.remove(item)
        days.append(replace(day, items=items, close=None if old.close else day.close))
    return [day for day in days if day.items or day.close]


def _tell_rebalance(day: Day, said: set[str]) -> None:
    """Sums the day's orders up in one item. `said` holds the limits already named this month, to skip them."""
    rebalance, item = day.rebalance, next(each for each in day.items if each.kind == "rebalance")
    assert rebalance
    rebalance.forget_rounding()
    for order in day.orders:
        if order.kind != "note" and (weights := rebalance.weights_of(order.symbol)):
            order.details.insert(0, ("Weight", weights))
    for symbol, code in rebalance.held_back.items():
        if f"{code} {symbol}" not in said:
            why = f"{why_held_back(code)}. {rebalance.weights_of(symbol)}".strip()
            day.orders.append(Item("note", f"A rebalance of {symbol} was held back. {why}", symbol=symbol))
            said.add(f"{code} {symbol}")
    cuts = {cut: rule for cut in rebalance.cuts if (rule := " ".join(gist(cut).split()[:3])) not in said}
    troubles = [each.title for each in day.orders if each.code == "NOT_PLACED"]
    is_news = cuts or troubles or not said.issuperset(rebalance.held_back.values())
    if not (rebalance.traded or (is_news and (rebalance.is_settled or day.close))):
        day.items.remove(item)
        day.rebalance = None
        return
    said.update(cuts.values(), rebalance.held_back.values())
    orders = []
    for symbol in sorted(rebalance.traded, key=lambda each: -rebalance.traded[each].value):
        traded = rebalance.traded[symbol]
        text = f"{rebalance.weights_of(symbol)} {traded.result}".strip() or f"{dollars(traded.value)} in all."
        orders.append((f"{traded.verb} {plain(traded.qty)} {symbol} at {priced(traded.value / traded.qty)}", text))
    item.title, item.more = rebalance.title, orders[MOST_LINES:]
    item.details = [
        *_first_few(CUT.strip(": "), [cut_words(cut) for cut in cuts]),
        *rebalance.held_back_lines(),
        *_first_few("Not placed", troubles),
        *sorted(orders[:MOST_LINES], key=lambda line: line[0].startswith("Bought")),
    ]


def _first_few(label: str, texts: Sequence[str]) -> list[tuple[str, str]]:
    rest = f" There are {len(texts) - 2} more like these." if texts[3:] else ""
    return [(label, " ".join(texts[: 2 if rest else 3]) + rest)] if texts else []


def setup_words(change: e.SetupChanged) -> str:
    """A change of set-up as a sentence, without the hashes, which only the ledger needs."""
    if change.part in ("policy", "prompts"):
        return f"The {change.part} changed."
    if (change.part, change.value) == ("model", WEIGHTS_ENGINE):
        return "The profile now holds its strategy's weights, and no role is asked."
    return f"The {change.part} changed to {change.value.split()[0] if change.part == 'strategy' else change.value}."


def missed_words(missed: Sequence[e.RoutineMissed]) -> str:
    first, last = missed[0], missed[-1]
    if first.day != last.day:
        what = f"{len(missed):,} routines from {first.day} to {last.day}"
    else:
        others = ", ".join(each.routine for each in missed[:-1])
        what = f"the {others} and {last.routine} routines" if others else f"the {last.routine} routine"
        what += f" of {last.day}"
    if not (causes := [each.cause for each in missed if each.cause]):
        return f"Missed {what}: no run came in time."
    if set(causes) == {UNANSWERED}:
        return f"Missed {what}. {UNANSWERED}{' Other runs never came.' * (len(causes) < len(missed))}"
    why = "the runs failed" if len(causes) == len(missed) else "some runs failed, and others never came"
    return f"Missed {what}: {why}. {causes[-1]}"


def _why_the_stop_sold(stop: OrderRequest | None) -> str:
    """`stop` is None if it was placed before the first entry that is being read."""
    if stop and stop.trail_pct:
        return f"The price fell {plain(stop.trail_pct)}% or more from its highest since the trailing stop was placed."
    level = f", at {priced(stop.stop_price)}" if stop and stop.stop_price else ""
    return f"The price fell to the stop that rested at the broker{level}."


class _TimelineBuilder:
    """One method for each event that a reader cares about, under the event's name."""

    entry: e.Entry

    def __init__(self, calendar: Calendar, profile: str) -> None:
        self.days: dict[date, Day] = {}
        self._calendar, self._profile = calendar, profile
        self._approved: dict[str, e.BuyJudged] = {}
        self._exits: dict[str, e.ExitStarted] = {}
        # Stop orders, by client id until they are accepted, then by order id.
        self._stops: dict[str, OrderRequest] = {}
        self._trades: dict[tuple[str, str], _OrderFills] = {}
        self._last_sale: dict[str, Item] = {}
        self._missed: dict[date, tuple[Item, list[e.RoutineMissed]]] = {}  # Keyed by the day of discovery.
        self._is_portfolio, self._strategy = False, ""
        self._written: dict[str, float] = {}  # The strategy's latest weights, which a WeightsSet event puts in force.
        self._wanted: dict[str, float] = {}
        self._allowed: dict[str, float] = {}
        self._weight_plans = {"rebalance"}  # The plan ids that mark a sale as part of a rebalance.
        self._rebalancing: set[str] = set()  # The symbols whose latest order is a rebalance's.

    def _day(self, day: date | None = None) -> Day:
        day = day or self._calendar.day_of(self.entry.at)
        if day not in self.days:
            self.days[day] = Day(day)
        return self.days[day]

    def _add(self, item: Item, day: date | None = None) -> Item:
        self._day(day).items.append(item)
        return item

    def _rebalance(self, day: date | None = None) -> Rebalance:
        found, self._is_portfolio = self._day(day), True
        if not found.rebalance:
            found.rebalance = Rebalance(found.day, self._strategy, self._wanted, self._allowed)
            found.items.append(Item("rebalance", ""))
        return found.rebalance

    def AccountOpened(self, event: e.AccountOpened) -> None:
        held = f" and {counted(len(event.positions), 'holding')}" if event.positions else ""
        self._add(Item("note", f"Opened on the {event.venue} paper broker with {dollars(event.cash)} in cash{held}."))

    def OwnerHolds(self, event: e.OwnerHolds) -> None:
        title = f"{plain(event.qty)} {event.symbol} are yours, and are left alone."
        how = [("To hand them over", f"Add `{manage_line(self._profile, event.symbol)}` to control.md.")]
        if event.qty:
            self._add(Item("note", title, how, event.symbol))

    def HandedOver(self, event: e.HandedOver) -> None:
        self._add(Item("note", f"You handed {plain(event.qty)} {event.symbol} over to the desk.", symbol=event.symbol))

    def Researched(self, event: e.Researched) -> None:
        ratings = [
            f"{f.symbol} {f.rating}" + ("" if f.confidence is None else f" ({f.confidence:.2f})")
            for f in event.findings
        ]
        details = [("Failed", failure) for failure in event.failures] + [("Note", note) for note in event.notes]
        if ratings:
            self._add(Item("research", f"Researched by {event.engine}: {', '.join(ratings)}.", details))

    def IdeasHeldBack(self, event: e.IdeasHeldBack) -> None:
        limits = " and ".join([LIMIT_NAMES.get(code, code) for code in event.codes])
        title = f"{'Buys wait' if self._is_portfolio else 'No new ideas are researched'}, because of {limits}."
        self._add(Item("research", title, code=HELD_BACK, is_routine=any("BREAKER" in each for each in event.codes)))

    def StrategyDecided(self, event: e.StrategyDecided) -> None:
        self._is_portfolio, self._strategy = True, event.strategy.partition(" ")[0]
        self._written = event.weights or {}

    def WeightsSet(self, event: e.WeightsSet) -> None:
        self._allowed = event.weights
        self._wanted = {symbol: self._written.get(symbol, weight) for symbol, weight in event.weights.items()}
        if event.given:
            found = self._rebalance(event.day)
            found.strategy, found.wanted, found.allowed = self._strategy, self._wanted, self._allowed
            found.cuts = event.cuts

    def Rebalanced(self, event: e.Rebalanced) -> None:
        found = self._rebalance(event.day)
        for symbol in event.done:
            found.held_back.pop(symbol, None)
        found.held_back |= event.held_back
        found.reached, found.is_settled = found.reached if event.reached is None else event.reached, True

    def TermsDropped(self, _: e.TermsDropped) -> None:
        title = "Another strategy has taken over, so the holdings lose the old one's exit levels and targets."
        self._add(Item("note", f"{title} Any stop stays."))

    def StopsSwitched(self, event: e.StopsSwitched) -> None:
        self._add(Item("note", "Stops are on again, so each holding gets one." if event.on else STOPS_OFF))

    def PlanAdopted(self, event: e.PlanAdopted) -> None:
        if event.engine == WEIGHTS_ENGINE:  # A plan of weights gets no item, as the day's rebalance has one.
            self._weight_plans.add(event.plan_id)
            return
        intents = ", ".join([f"{action} {symbol}" for symbol, action in event.intents])
        self._add(Item("research", f"Plan {event.plan_id} by {event.engine}: {intents}.", code="PLAN"))

    def PlanVetoed(self, event: e.PlanVetoed) -> None:
        intents = ", ".join(f"{action} {symbol}" for symbol, action in event.intents)
        end = ", so the holdings stay as they are" if self._is_portfolio else f": {intents}"
        self._add(Item("refused", f"Plan {event.plan_id} was vetoed by {event.by}{end}."))

    def BuyJudged(self, event: e.BuyJudged) -> None:
        symbol, weight = event.facts.symbol, event.facts.weight
        if weight is not None:
            found = self._rebalance(event.day)
            if symbol not in found.wanted:  # The weight was set before the first of these entries.
                found.wanted = found.wanted | {symbol: weight}
            if event.violations:
                found.held_back[symbol] = event.violations[0].code
            else:
                self._rebalancing.add(symbol)
        elif event.violations:
            self._refused("buy", event)
        elif event.thesis:
            self._approved[symbol] = event
            self._rebalancing.discard(symbol)

    def SellJudged(self, event: e.SellJudged) -> None:
        if event.violations and event.facts.reason_holds and event.facts.reason == "planned" and self._is_portfolio:
            self._rebalance(event.day).held_back[event.facts.symbol] = event.violations[0].code
        elif event.violations:
            self._refused("sell", event)

    def _refused(self, side: str, event: e.BuyJudged | e.SellJudged) -> None:
        details = [(v.code, f"{v.observed}; needs {v.limit}.") for v in event.violations]
        symbol = event.facts.symbol
        self._add(Item("refused", f"Refused to {side} {plain(event.facts.qty)} {symbol}.", details, symbol))

    def ExitStarted(self, event: e.ExitStarted) -> None:
        self._exits[event.symbol] = event
        (self._rebalancing.add if event.plan_id in self._weight_plans else self._rebalancing.discard)(event.symbol)

    def RequestDropped(self, event: e.RequestDropped) -> None:
        self._add(
            Item("note", f"You asked to sell {event.symbol}. Nothing was sold: {event.why}.", symbol=event.symbol)
        )

    def OrderIntended(self, event: e.OrderIntended) -> None:
        if event.purpose == "stop":
            self._stops[event.request.client_id] = event.request

    def OrderAccepted(self, event: e.OrderAccepted) -> None:
        if event.client_id in self._stops:
            self._stops[event.order_id] = self._stops.pop(event.client_id)

    def OrderNotPlaced(self, event: e.OrderNotPlaced) -> None:
        what = {
            "refused": f"was refused by the broker: {event.detail.rstrip('.')}",
            "never_arrived": "never arrived",
            "withheld": "was not sent: the switch had changed, or the broker was not answering",
        }.get(event.cause)
        item = Item("note", f"An order in {event.symbol} {what}.", symbol=event.symbol)
        if what and event.symbol in self._rebalancing and self._day().rebalance:
            self._day().orders.append(replace(item, code="NOT_PLACED"))
        elif what:
            self._add(item)

    def Filled(self, event: e.Filled) -> None:
        symbol, key = event.symbol, (event.order_id or event.id, event.symbol)
        day = self._day(self._calendar.day_of(event.executed_at))
        in_rebalance = event.reason in ("entry", "planned") and symbol in self._rebalancing
        if key not in self._trades:
            item = Item("bought" if event.side == "buy" else "sold", "", [], symbol, event.reason)
            (day.orders if in_rebalance else day.items).append(item)
            self._trades[key] = _OrderFills(item)
        trade = self._trades[key]
        trade.qty += event.qty
        trade.value += event.qty * event.price
        how = "" if event.reason == "entry" else f", {SALE_REASONS.get(event.reason, event.reason)}"
        how += ". They are yours, and are left alone" if event.by_owner and event.side == "buy" else ""
        if in_rebalance:
            found, how = self._rebalance(day.day), ", in a rebalance"
            found.held_back.pop(symbol, None)
            traded = found.traded.setdefault(symbol, Traded(event.side))
            traded.qty, traded.value = traded.qty + event.qty, traded.value + event.qty * event.price
        price = priced(trade.value / trade.qty)
        trade.item.title = f"{trade.item.kind.capitalize()} {plain(trade.qty)} {symbol} at {price}{how}."
        if not in_rebalance:
            is_buy = event.reason == "entry"
            trade.item.details = self._buy_reasons(symbol, trade) if is_buy else self._sale_reasons(event)
        self._last_sale[symbol] = trade.item

    def _buy_reasons(self, symbol: str, trade: _OrderFills) -> list[tuple[str, str]]:
        if not (judged := self._approved.get(symbol)) or not (thesis := judged.thesis):
            return []
        price, terms = trade.value / trade.qty, judged.terms
        sale = sale_after_buy(trade.qty, price, thesis.exit_level, terms) if terms else None
        return [
            ("Why", thesis.text),
            ("Strongest case against", thesis.counterargument),
            (_WILL_BE_SOLD, exit_words(sale, thesis.target)),
            ("Plan", f"Review on {thesis.review_date}. Confidence {thesis.confidence:.2f}."),
        ]

    def _sale_reasons(self, event: e.Filled) -> list[tuple[str, str]]:
        if event.reason == "stop":
            return [("Why", _why_the_stop_sold(self._stops.get(event.order_id)))]
        started = self._exits.get(event.symbol) if event.reason not in ("manual", "split") else None
        if not started or not (detail := started.detail):
            return []
        after = f" It is bought back afterwards, to {share(started.buy_back)}." if started.buy_back else ""
        return [("Why", f"{detail[0].upper()}{detail[1:].rstrip('.')}.{after}")]

    def PositionClosed(self, event: e.PositionClosed) -> None:
        if item := self._last_sale.get(event.symbol):
            result = dollars(event.result, signed=True)
            result += "" if event.return_pct is None else f" ({percent(event.return_pct)})"
            result += f" with {dollars(event.dividends)} of dividends" if event.dividends else ""
            item.details.append(("Result", f"{result}, held since {event.opened}."))
            found = self.days[event.closed].rebalance if event.closed in self.days else None
            if found and event.reason == "planned" and event.symbol in found.traded:
                found.traded[event.symbol].result = f"Result {result}."

    def CashMoved(self, event: e.CashMoved) -> None:
        what = f"{event.kind.capitalize()}{f' from {event.symbol}' if event.symbol else ''}"
        day = self._calendar.day_of(event.executed_at)
        if event.kind == "unknown":
            what = f"Cash of an unknown kind{what.removeprefix('Unknown')}, which is not counted as profit or loss"
        self._add(Item("note", f"{what}: {dollars(event.amount, signed=True)}.", symbol=event.symbol), day)

    def SplitMissed(self, event: e.SplitMissed) -> None:
        self._add(Item("alert", missed_action(event), symbol=event.symbol, code="SPLIT_MISSED"))

    def Reorganized(self, event: e.Reorganized) -> None:
        if event.qty_changes or event.cash:
            kind: Kind = "alert" if event.kind == "unknown" else "note"
            item = Item(kind, reorganization(event), symbol=event.symbol, code=event.kind.upper())
            self._add(item, self._calendar.day_of(event.executed_at))
            self._last_sale[event.symbol] = item

    def Corrected(self, event: e.Corrected) -> None:
        title = f"The owner accepted the broker's side of {event.issue}."
        self._add(Item("note", title, [], event.symbol, "ACCEPTED", event.issue))

    def AlertRaised(self, event: e.AlertRaised) -> None:
        accept = [("To accept it", f"Add `ACK: {self._profile} {event.id}` to control.md.")]
        details = accept if event.code in e.ACCEPTABLE_ISSUES else []
        self._add(Item("alert", f"{event.code}: {event.text}", details, event.symbol, event.code, event.id))

    def AlertCleared(self, event: e.AlertCleared) -> None:
        self._add(Item("note", f"{event.id} is over.", [], event.symbol, "CLEARED", event.id))

    def Noted(self, event: e.Noted) -> None:
        self._add(Item("note", event.text, symbol=event.symbol, code=event.code))

    def QueryAnswered(self, event: e.QueryAnswered) -> None:
        self._add(Item("note", f"You asked: {event.query}", [("Answer", event.answer)]))

    def SetupChanged(self, event: e.SetupChanged) -> None:
        if event.part == "model":
            self._is_portfolio = event.value == WEIGHTS_ENGINE
        elif event.part == "strategy":
            self._strategy, self._written = event.value.partition(" ")[0], {}
        if not event.is_first:
            self._add(Item("note", setup_words(event), code="SETUP_CHANGED", is_routine=event.part != "model"))

    def Reviewed(self, event: e.Reviewed) -> None:
        lines = review_lines(event, self._is_portfolio)
        self._add(Item("note", review_title(event), lines, code=f"{event.routine.upper()}_REVIEW"))

    def RoutineMissed(self, event: e.RoutineMissed) -> None:
        today = self._day().day
        if today not in self._missed:
            self._missed[today] = (self._add(Item("alert", "", code="ROUTINE_MISSED")), [])
        item, missed = self._missed[today]
        missed.append(event)
        item.title = missed_words(missed)

    def DayClosed(self, event: e.DayClosed) -> None:
        day = self._day(event.day)
        day.close, day.change = event, event.change
