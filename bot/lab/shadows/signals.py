"""What the agents decided on each day, read from their ledger. This is all that a shadow book knows of them."""

from collections.abc import Iterable
from datetime import date, datetime
from decimal import Decimal

from msgspec import Struct, field

from bot.core import events as e
from bot.core.calendar import Calendar


class Signals(Struct):
    """The trades to copy at one of a day's two prices."""

    buys: dict[str, e.BuyJudged] = field(default_factory=dict)
    sales: dict[str, Decimal] = field(default_factory=dict)  # The fraction of the holding.


class AgentsDay(Struct):
    day: date
    held: frozenset[str] = frozenset()  # At the close before.
    at_open: Signals = field(default_factory=Signals)
    # A plan made after the open may have seen the morning's prices, so it must not get the opening one.
    at_close: Signals = field(default_factory=Signals)
    researched: list[str] = field(default_factory=list)


def agents_days(entries: Iterable[e.Entry], calendar: Calendar) -> list[AgentsDay]:
    """Each day that the ledger has closed, oldest first."""
    days: dict[date, AgentsDay] = {}
    closed: list[AgentsDay] = []
    adopted: dict[date, datetime] = {}
    held: frozenset[str] = frozenset()

    def on(day: date) -> AgentsDay:
        return days.get(day) or days.setdefault(day, AgentsDay(day))

    def signals(day: date) -> Signals:
        session = calendar.session(day)
        return on(day).at_open if session and day in adopted and adopted[day] < session.opens else on(day).at_close

    for entry in entries:
        if type(event := entry.event) is e.DayClosed:
            closed.append(on(event.day))
            closed[-1].held, held = held, frozenset(event.prices)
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
                signals(event.day).buys[symbol] = event
        elif type(event) is e.SellJudged and event.facts.reason == "planned" and not event.violations:
            signals(event.day).sales[event.facts.symbol] = event.facts.qty / event.facts.held
    return closed
