"""Measures a week or a month of the desk's own trading."""

from collections import Counter
from collections.abc import Collection, Sequence
from datetime import date
from decimal import Decimal
from math import prod

from bot.analytics.curve import benchmark_name, curve_of
from bot.analytics.funnel import follow_ideas
from bot.analytics.ownership import Divided, divide
from bot.analytics.performance import model_cost
from bot.analytics.returns import growth_curve, max_drawdown_pct, total_return_pct
from bot.core import events as e
from bot.core.calendar import DAY, Calendar
from bot.core.money import ZERO, cents
from bot.core.reviews import Period
from bot.core.text import rounded_pct

# These events are most of a ledger, and a review reads none of them. Dropping them first keeps reviews cheap.
_UNREAD = frozenset({e.RoutineDone, e.BalanceAsserted, e.Briefed, e.OrderIntended, e.OrderAccepted, e.OrderEnded})
FORCED = ("stop", "loss_cut", "invalidated")


def measure_period(
    opening: e.AccountOpened, entries: Sequence[e.Entry], first: date, last: date, calendar: Calendar
) -> Period:
    """`entries` must reach back to the last close before `first`, and may run on past `last`.

    The owner's shares are kept apart only if `entries` start at the opening.
    """
    ledger = divide(entries) if entries and entries[0].event == opening else Divided(entries)
    entries = [entry for entry in ledger.account if type(entry.event) not in _UNREAD]
    events = [entry.event for entry in entries]
    curve = curve_of(opening, events, ledger.desk_events).between(first, last)
    growth = growth_curve(curve.returns())
    theirs = [1 + close.benchmark_return for close in curve.closes if close.benchmark_return is not None]
    starts, ends = calendar.at(first), calendar.at(last + DAY)
    within = [entry.event for entry in entries if starts <= entry.at < ends]
    ideas = [idea for idea in follow_ideas(events) if first <= idea.day <= last and not idea.is_review]
    planned = [idea for idea in ideas if idea.stage not in ("researched", "candidate")]
    confidences = [idea.confidence or 0 for idea in ideas if idea.rating == "candidate"]
    refusals = [code for idea in planned for code in idea.stopped_by]
    trades = [each for each in events if type(each) is e.PositionClosed and first <= each.closed <= last]
    buys = [_share_pct(each) for each in within if type(each) is e.BuyJudged and not each.violations]
    changes = {each.part for each in within if type(each) is e.SetupChanged and not each.is_first}
    return Period(
        first=first,
        last=last,
        days=len(curve.closes),
        routines_missed=sum(first <= each.day <= last for each in events if type(each) is e.RoutineMissed),
        alerts=len([each for each in within if type(each) is e.AlertRaised]),
        research_failures=sum(idea.rating == "failed" for idea in ideas),
        ideas=len(ideas),
        planned=len(planned),
        filled=sum(idea.stage == "filled" for idea in planned),
        refusals=dict(Counter(refusals).most_common()) if refusals else {},
        model_dollars=model_cost(within).dollars,
        return_pct=round(total_return_pct(growth), 2),
        max_drawdown_pct=rounded_pct(max_drawdown_pct(growth)),
        benchmark=benchmark_name(opening),
        benchmark_return_pct=round(100 * (prod(theirs) - 1), 2) if theirs else None,
        trades=len(trades),
        wins=sum(trade.result > 0 for trade in trades),
        forced_exits=sum(trade.reason in FORCED for trade in trades),
        profit=sum((trade.result for trade in trades), ZERO),
        exposure_pct=_mean([100 * close.exposure for close in curve.closes]) or 0.0,
        candidate_pct=_mean([100 * (idea.rating == "candidate") for idea in ideas]),
        confidence=_mean(confidences),
        holding_days=_mean([(trade.closed - trade.opened).days for trade in trades]),
        setup_changes=tuple(sorted(changes)),
        mean_buy_pct=_mean(buys),
        largest_buy_pct=round(max(buys), 2) if buys else None,
        winner_size=_mean_size([trade for trade in trades if trade.result > 0]),
        loser_size=_mean_size([trade for trade in trades if trade.result <= 0]),
    )


def _share_pct(judged: e.BuyJudged) -> float:
    facts = judged.facts
    return float(100 * facts.qty * (facts.limit_price or ZERO) / facts.exposure.equity)


def _mean(values: Collection[float]) -> float | None:
    return round(sum(values) / len(values), 2) if values else None


def _mean_size(trades: list[e.PositionClosed]) -> Decimal | None:
    return cents(sum((trade.invested for trade in trades), ZERO) / len(trades)) if trades else None
