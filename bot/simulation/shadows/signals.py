"""What the agents decided on each day, read from their ledger. This is all that a shadow book knows of them."""

from collections.abc import Sequence
from datetime import date, datetime
from decimal import Decimal

from msgspec import Struct, field
from msgspec.structs import replace

from bot.adapters.feeds.recorded import LAST_MINUTE
from bot.analytics.funnel import follow_ideas
from bot.core import events as e
from bot.core.calendar import Calendar
from bot.core.plan import WEIGHTS_ENGINE
from bot.simulation.shadows.picker import ANY_PRICE

ROLES_REFUSALS = frozenset({"NOT_A_CANDIDATE", "TRADER", "RISK_MANAGER", "MIN_CONFIDENCE"})


class Signals(Struct):
    """The agents' trades that the shadow books copy at one price of the day, the open or the close."""

    buys: dict[str, e.BuyJudged] = field(default_factory=dict)
    sales: dict[str, Decimal] = field(default_factory=dict)  # By symbol, the fraction of the holding sold.


class Shortlist(Struct):
    """One day's new ideas. Reviews of holdings are no part of it."""

    symbols: list[str] = field(default_factory=list)  # The symbols that the strategy shortlisted.
    offered: list[str] = field(default_factory=list)  # The shortlisted symbols whose research did not fail.
    chosen: list[str] = field(default_factory=list)  # What the roles wanted bought, whether or not there was room.
    is_late: bool = False  # Whether the roles may have seen a later price than the open.


class AgentsDay(Struct):
    day: date
    held: frozenset[str] = frozenset()  # The agents' holdings at the previous close.
    at_open: Signals = field(default_factory=Signals)
    # Trades decided after the open are copied at the close, since the opening price would give them hindsight.
    at_close: Signals = field(default_factory=Signals)
    researched: list[str] = field(default_factory=list)
    shortlist: Shortlist = field(default_factory=Shortlist)
    is_portfolio: bool = False
    weights: dict[str, float] | None = None  # A portfolio's latest weights, as decided before this day's open.


def agents_days(entries: Sequence[e.Entry], calendar: Calendar) -> list[AgentsDay]:
    """Returns the agents' decisions for each day that the ledger has closed, oldest first."""
    days: dict[date, AgentsDay] = {}
    closed: list[AgentsDay] = []
    adopted: dict[date, datetime] = {}
    briefed: dict[date, tuple[str, ...]] = {}
    researched_at: dict[str, datetime] = {}
    decisions: list[tuple[datetime, dict[str, float]]] = []  # Weights that no market open has followed yet.
    is_portfolio, weights = False, None
    held: frozenset[str] = frozenset()
    is_recorded = False  # A backtest's price stays at the open until the last minute, so until then no plan is late.

    def on(day: date) -> AgentsDay:
        return days.get(day) or days.setdefault(day, AgentsDay(day))

    def is_late(day: date, at: datetime | None) -> bool:
        if not (session := calendar.session(day)) or not at:
            return True
        return at >= (session.closes - LAST_MINUTE if is_recorded else session.opens)

    def signals(day: date) -> Signals:
        return on(day).at_close if is_late(day, adopted.get(day)) else on(day).at_open

    for entry in entries:
        if type(event := entry.event) is e.DayClosed:
            closed.append(on(event.day))
            closed[-1].held, held = held, frozenset(event.prices)
            while decisions and not is_late(event.day, decisions[0][0]):
                weights = decisions.pop(0)[1]
            closed[-1].is_portfolio, closed[-1].weights = is_portfolio, weights
        elif type(event) is e.SetupChanged and event.part == "model":
            is_portfolio = event.value == WEIGHTS_ENGINE
            decisions, weights = (decisions, weights) if is_portfolio else ([], None)
        elif type(event) is e.StrategyDecided and event.weights is not None:
            decisions.append((entry.at, event.weights))
        elif type(event) is e.AccountOpened:
            is_recorded = bool(event.label)
        elif type(event) is e.Briefed:
            briefed[event.day] = briefed.get(event.day) or event.symbols
        elif type(event) is e.Researched:
            researched_at[event.packet_id] = entry.at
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
            # A buy that waited for the switch counts as late, since the owner saw later prices.
            if event.facts.switch != "ACTIVE":
                adopted.pop(event.day, None)
        elif type(event) is e.SellJudged and event.facts.reason == "planned" and not event.violations:
            signals(event.day).sales[event.facts.symbol] = event.facts.qty / event.facts.held
    for idea in follow_ideas(entry.event for entry in entries):
        if idea.symbol in on(idea.day).held:
            continue
        shortlist, is_listed = on(idea.day).shortlist, idea.symbol in briefed.get(idea.day, ())
        shortlist.is_late |= is_late(idea.day, researched_at[idea.packet_id])
        shortlist.symbols += [idea.symbol] if is_listed else []
        if "RESEARCH_FAILED" not in idea.stopped_by:
            shortlist.offered += [idea.symbol] if is_listed else []
            shortlist.chosen += [idea.symbol] if ROLES_REFUSALS.isdisjoint(idea.stopped_by) else []
    return closed


def _delayed(judged: e.BuyJudged) -> e.BuyJudged:
    """Lifts the maximum price of a buy that is copied at the close, since the agents did not choose that delay."""
    if judged.violations or not judged.facts.plan:
        return judged
    return replace(judged, facts=replace(judged.facts, plan=replace(judged.facts.plan, max_price=ANY_PRICE)))
