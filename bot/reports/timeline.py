"""The view model of a day: what happened, in plain text. Renderers escape it; nothing here knows a markup."""

from collections.abc import Iterable, Sequence
from datetime import date
from decimal import Decimal
from typing import Literal

from msgspec import Struct, field

from bot.core import events as e
from bot.core.calendar import Calendar
from bot.core.control import manage_line
from bot.core.money import ZERO, plain
from bot.core.text import counted, dollars, percent, priced
from bot.reports.corporate_actions import missed_action, reorganization
from bot.reports.exits import exit_words, sale_after_buy
from bot.reports.refusals import LIMIT_NAMES
from bot.reports.reviews import review_lines, review_title

Kind = Literal["alert", "bought", "sold", "refused", "research", "note"]

HELD_BACK, _WILL_BE_SOLD = "HELD_BACK", "Will be sold"
UNANSWERED = "The outside agent did not answer the briefing."  # The cause of a miss for which no run is to blame.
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
    "probe": "as a probe",
}


class Item(Struct):
    kind: Kind
    title: str
    details: list[tuple[str, str]] = field(default_factory=list)  # Label and text.
    symbol: str = ""
    code: str = ""  # A sale's reason, or an alert's or a note's code.
    alert_id: str = ""  # Of the alert that it raises, accepts or ends.
    is_routine: bool = False  # Worth a line in the journal, but no message.

    @property
    def sale_details(self) -> list[tuple[str, str]]:
        """Of a buy's details, only where it will be sold."""
        return [detail for detail in self.details if detail[0] == _WILL_BE_SOLD]


class Day(Struct):
    day: date
    items: list[Item] = field(default_factory=list)
    close: e.DayClosed | None = None
    change: Decimal | None = None  # In equity since the close before, less money paid in.
    movers: str = ""  # Only a message fills this in.


class _Trade(Struct):
    """The fills of one order, told as one."""

    item: Item
    qty: Decimal = ZERO
    value: Decimal = ZERO


def timeline(entries: Iterable[e.Entry], calendar: Calendar, profile: str) -> list[Day]:
    teller = _Teller(calendar, profile)
    for entry in entries:
        if handler := getattr(teller, type(entry.event).__name__, None):
            teller.entry = entry
            handler(entry.event)
    return [teller.days[day] for day in sorted(teller.days)]


def setup_words(change: e.SetupChanged) -> str:
    """Without the hashes, which only the ledger needs."""
    if change.part in ("policy", "prompts"):
        return f"The {change.part} changed."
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


class _Teller:
    """One method for each event that a reader cares about, under the event's name."""

    entry: e.Entry

    def __init__(self, calendar: Calendar, profile: str) -> None:
        self.days: dict[date, Day] = {}
        self._calendar, self._profile = calendar, profile
        self._approved: dict[str, e.BuyJudged] = {}
        self._exits: dict[str, str] = {}
        self._trades: dict[tuple[str, str], _Trade] = {}
        self._last_sale: dict[str, Item] = {}
        self._missed: dict[date, tuple[Item, list[e.RoutineMissed]]] = {}  # By the day on which they were found.

    def _day(self, day: date | None = None) -> Day:
        day = day or self._calendar.day_of(self.entry.at)
        if day not in self.days:
            self.days[day] = Day(day)
        return self.days[day]

    def _add(self, item: Item, day: date | None = None) -> Item:
        self._day(day).items.append(item)
        return item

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
        title = f"No new ideas are researched, because of {limits}."
        self._add(Item("research", title, code=HELD_BACK, is_routine=any("BREAKER" in each for each in event.codes)))

    def WeightsSet(self, event: e.WeightsSet) -> None:
        if wanted := ", ".join([f"{symbol} {weight:.1%}" for symbol, weight in event.weights.items()]):
            self._add(Item("research", f"The strategy's weights still to reach: {wanted}.", is_routine=True))
        for cut in event.cuts:
            self._add(Item("note", cut, code="SIZE_CUT"))

    def PlanAdopted(self, event: e.PlanAdopted) -> None:
        intents = ", ".join([f"{action} {symbol}" for symbol, action in event.intents])
        self._add(Item("research", f"Plan {event.plan_id} by {event.engine}: {intents}.", code="PLAN"))

    def PlanVetoed(self, event: e.PlanVetoed) -> None:
        intents = ", ".join(f"{action} {symbol}" for symbol, action in event.intents)
        self._add(Item("refused", f"Plan {event.plan_id} was vetoed by {event.by}: {intents}."))

    def BuyJudged(self, event: e.BuyJudged) -> None:
        if event.violations:
            self._refused("buy", event)
        elif event.thesis:
            self._approved[event.facts.symbol] = event

    def SellJudged(self, event: e.SellJudged) -> None:
        if event.violations:
            self._refused("sell", event)

    def _refused(self, side: str, event: e.BuyJudged | e.SellJudged) -> None:
        details = [(v.code, f"{v.observed}; needs {v.limit}.") for v in event.violations]
        symbol = event.facts.symbol
        self._add(Item("refused", f"Refused to {side} {plain(event.facts.qty)} {symbol}.", details, symbol))

    def ExitStarted(self, event: e.ExitStarted) -> None:
        self._exits[event.symbol] = event.detail

    def RequestDropped(self, event: e.RequestDropped) -> None:
        self._add(
            Item("note", f"You asked to sell {event.symbol}. Nothing was sold: {event.why}.", symbol=event.symbol)
        )

    def OrderNotPlaced(self, event: e.OrderNotPlaced) -> None:
        if event.cause != "id_taken":
            what = f"was refused by the broker: {event.detail}" if event.cause == "refused" else "never arrived."
            self._add(Item("note", f"An order in {event.symbol} {what}", symbol=event.symbol))

    def Filled(self, event: e.Filled) -> None:
        symbol, key = event.symbol, (event.order_id or event.id, event.symbol)
        if key not in self._trades:
            item = Item("bought" if event.side == "buy" else "sold", "", [], symbol, event.reason)
            self._trades[key] = _Trade(self._add(item, self._calendar.day_of(event.executed_at)))
        trade = self._trades[key]
        trade.qty += event.qty
        trade.value += event.qty * event.price
        how = "" if event.reason == "entry" else f", {SALE_REASONS.get(event.reason, event.reason)}"
        how += ". They are yours, and are left alone" if event.by_owner and event.side == "buy" else ""
        price = priced(trade.value / trade.qty)
        trade.item.title = f"{trade.item.kind.capitalize()} {plain(trade.qty)} {symbol} at {price}{how}."
        trade.item.details = self._buy_reasons(symbol, trade) if event.reason == "entry" else self._sale_reasons(event)
        self._last_sale[symbol] = trade.item

    def _buy_reasons(self, symbol: str, trade: _Trade) -> list[tuple[str, str]]:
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
        detail = self._exits.get(event.symbol) if event.reason not in ("stop", "manual", "split") else None
        return [("Why", f"{detail[0].upper()}{detail[1:].rstrip('.')}.")] if detail else []

    def PositionClosed(self, event: e.PositionClosed) -> None:
        if item := self._last_sale.get(event.symbol):
            result = dollars(event.result, signed=True)
            result += "" if event.return_pct is None else f" ({percent(event.return_pct)})"
            result += f" with {dollars(event.dividends)} of dividends" if event.dividends else ""
            item.details.append(("Result", f"{result}, held since {event.opened}."))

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
        self._add(
            Item(
                "note",
                f"The owner accepted the broker's side of {event.issue}.",
                [],
                event.symbol,
                "ACCEPTED",
                event.issue,
            )
        )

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
        if not event.is_first:
            self._add(Item("note", setup_words(event), code="SETUP_CHANGED", is_routine=event.part != "model"))

    def Reviewed(self, event: e.Reviewed) -> None:
        self._add(Item("note", review_title(event), review_lines(event), code=f"{event.routine.upper()}_REVIEW"))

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
