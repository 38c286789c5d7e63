"""What the agents decided on each day, read from their ledger. This is all that a shadow book knows of them."""

from collections.abc import Iterable
from datetime import date, datetime
from decimal import Decimal

from msgspec import Struct, field
from msgspec.structs import replace

from bot.adapters.feeds.recorded import LAST_MINUTE
from bot.core import events as e
from bot.core.calendar import Calendar

ANY_PRICE = Decimal(10**9)


class Signals(Struct):
    """The trades to copy at one of a day's two prices."""

    buys: dict[str, e.BuyJudged] = field(default_factory=dict)
    sales: dict[str, Decimal] = field(default_factory=dict)  # The fraction of the holding.


class AgentsDay(Struct):
    day: date
    held: frozenset[str] = frozenset()  # At the close before.
    at_open: Signals = field(default_factory=Signals)
    # A decision that may have seen a later price than the open must not get the opening one.
    at_close: Signals = field(default_factory=Signals)
    researched: list[str] = field(default_factory=list)


def agents_days(entries: Iterable[e.Entry], calendar: Calendar) -> list[AgentsDay]:
    """Each day that the ledger has closed, oldest first."""
    days: dict[date, AgentsDay] = {}
    closed: list[AgentsDay] = []
    adopted: dict[date, datetime] = {}
    held: frozenset[str] = frozenset()
    is_recorded = False  # Recorded prices stand at the open until the last minute, so a plan can see no later one.

    def on(day: date) -> AgentsDay:
        return days.get(day) or days.setdefault(day, AgentsDay(day))

    def signals(day: date) -> Signals:
        if not (session := calendar.session(day)) or day not in adopted:
            return on(day).at_close
        prices_move = session.closes - LAST_MINUTE if is_recorded else session.opens
        return on(day).at_open if adopted[day] < prices_move else on(day).at_close

    for entry in entries:
        if type(event := entry.event) is e.DayClosed:
            closed.append(on(event.day))
            closed[-1].held, held = held, frozenset(event.prices)
        elif type(event) is e.AccountOpened:
            is_recorded = bool(event.label)
        elif type(event) is e.Researched:
            on(event.day).researched += [finding.symbol for finding in event.findings]
        elif type(event) is e.PlanAdopted:
            adopted[event.day] = entry.at
        elif type(event) is e.BuyJudged and event.thesis:
            symbol, today = event.facts.symbol, on(event.day)
            earlier = today.at_open.buys.get(symbol) or today.at_close.buys.get(symbol)
            # One buy a symbol a day: the first that was approved, or else the last that was tried.
            if not earlier or earlier.violations:
                today.at_open.buys.pop(symbol, None)
                copied = signals(event.day)
                copied.buys[symbol] = event if copied is today.at_open else _delayed(event)
            if event.facts.switch != "ACTIVE":  # Whoever switches buying on later has seen the prices since.
                adopted.pop(event.day, None)
        elif type(event) is e.SellJudged and event.facts.reason == "planned" and not event.violations:
            signals(event.day).sales[event.facts.symbol] = event.facts.qty / event.facts.held
    return closed


def _delayed(judged: e.BuyJudged) -> e.BuyJudged:
    """A late buy is copied at the close. The agents did not choose that delay, so a rise must not refuse it."""
    if judged.violations or not judged.facts.plan:
        return judged
    return replace(judged, facts=replace(judged.facts, plan=replace(judged.facts.plan, max_price=ANY_PRICE)))
