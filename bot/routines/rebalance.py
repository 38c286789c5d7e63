"""Turns a strategy's weights into trades, by code alone. The gateway judges them as it does any other plan.

The limits seldom let a portfolio be bought in a day. So the weights not yet reached are kept in the ledger, and each
day's plan goes on towards them until they are reached or the strategy gives others.
"""

from collections import defaultdict
from collections.abc import Mapping
from decimal import Decimal

from bot.core.briefing import Briefing, Dossier
from bot.core.events import WeightsSet
from bot.core.evidence import Assessment, Claim, Packet, Study, Turn
from bot.core.fills import COSTS
from bot.core.money import HUNDRED, ZERO, exact, round_down
from bot.core.plan import MAX_INTENTS, NO_TARGET, Buy, Exit, Plan, Trim
from bot.research.pipeline import MAX_NOTES, plan_of
from bot.research.sizing import CUT, max_price_of
from bot.risk.caps import Portfolio, largest_position
from bot.routines.desk import Desk

WEIGHTS_ENGINE = "weights"
# A holding within this share of its weight is left alone, so that drift does not cost a spread every day.
DRIFT = Decimal("0.05")
# The strategy decides when to sell, so a buy has no target and a distant review. Stops and the loss cut still apply.
HORIZON_DAYS = 250


def weights_to_reach(
    desk: Desk,
    wanted: Mapping[str, float] | None,
    equity: Decimal,
    values: Mapping[str, Decimal],
    prices: Mapping[str, Decimal],
) -> dict[str, float]:
    """The weights that still need a trade, which it records. `prices` are those of the least that can be bought."""
    book, weights, cuts = desk.ledger.book, desk.ledger.book.weights, list[str]()
    if wanted is not None:
        weights, cuts = _within_limits(desk, dict.fromkeys(values, 0.0) | dict(wanted))
    unmet: dict[str, float] = {}
    for symbol, weight in sorted(weights.items()):
        goal, price, value = exact(weight) * equity, prices.get(symbol, ZERO), values.get(symbol, ZERO)
        if not value and 0 < goal < price / 2:
            cuts.append(f"{CUT}{weight:.1%} of the account is too little to buy one {symbol}.")
        elif bool(weight) != bool(value) or abs(goal - value) > max(goal * DRIFT, price):
            unmet[symbol] = weight
    given = book.weights_given if wanted is None else desk.today()
    if (unmet, given) != (book.weights, book.weights_given):
        # A strategy may return the same weights every day, so a cut is repeated only with a trade.
        is_news = not set(cuts) <= set(book.weight_cuts) or (unmet and unmet != book.weights)
        desk.ledger.record(WeightsSet(desk.today(), unmet, given, tuple(cuts) if is_news else ()))
    return unmet


def _within_limits(desk: Desk, weights: dict[str, float]) -> tuple[dict[str, float], list[str]]:
    """Cuts the weights to what the caps can ever allow, and says which cap cut what."""
    limits, sectors, cuts = desk.profile.limits, desk.universe.sectors(), []
    most, code = largest_position(limits)
    for symbol, weight in weights.items():
        if round(100 * weight, 6) > most:
            weights[symbol] = float(most / HUNDRED)
            cuts.append(f"{CUT}{code} allows {weights[symbol]:.1%} in {symbol}, not the strategy's {weight:.1%}.")
    groups = defaultdict(list)
    for symbol in weights.keys() & sectors.keys():
        groups["SECTOR", sectors[symbol], limits.sector_pct].append(symbol)
    everything = ("CASH_FLOOR", "all holdings", HUNDRED - limits.cash_floor_pct), list(weights)
    for (code, name, most), symbols in [*sorted(groups.items()), everything]:
        if round(100 * (total := sum(weights[symbol] for symbol in sorted(symbols))), 6) > most:
            weights |= {symbol: weights[symbol] * float(most / HUNDRED) / total for symbol in symbols}
            cuts.append(f"{CUT}{code} allows {most / HUNDRED:.1%} in {name}, not {total:.1%}.")
    return {symbol: round(weight, 6) for symbol, weight in weights.items()}, cuts


def rebalance(desk: Desk, briefing: Briefing, room: Portfolio) -> tuple[Packet, Plan | None]:
    """Sales come first, in the plan as at the broker, so their proceeds can pay for the buys."""
    assert briefing.weights is not None
    prices = {holding.symbol: holding.price for holding in briefing.holdings}
    gaps = {
        symbol: exact(weight) * briefing.equity - desk.ledger.book.managed_qty(symbol) * prices.get(symbol, ZERO)
        for symbol, weight in briefing.weights.items()
    }
    intents: list[Buy | Trim | Exit] = []
    studies, notes, dropped = [], [], {}
    for dossier in sorted(briefing.dossiers, key=lambda each: (gaps[each.symbol] > 0, -abs(gaps[each.symbol]))):
        symbol, gap, weight = dossier.symbol, gaps[dossier.symbol], briefing.weights[dossier.symbol]
        if len(intents) == MAX_INTENTS:
            notes.append(f"A plan holds {MAX_INTENTS} trades, so the rest wait for the next day.")
            break
        if gap <= 0:
            if symbol in prices and (sale := _sale(dossier, weight, -gap / prices[symbol])):
                proceeds = sale.qty * prices[symbol] if isinstance(sale, Trim) else -gap
                room.cash, room.values[symbol] = room.cash + proceeds, (room.values[symbol] or ZERO) - proceeds
                intents.append(sale)
        elif not (source := dossier.source("market")):
            notes.append(f"No buy of {symbol} today: {dossier.missing['market']}.")
        else:
            price, step = max_price_of(source.figures, desk.calendar.market), dossier.qty_step
            full, (most, code) = round_down(gap / price, step) or step, room.headroom(symbol)
            if (qty := min(full, round_down(most / price, step))) < full:
                notes.append(f"{code} allows ${most:,.0f} of {symbol} today, of ${full * price:,.0f}. The rest waits.")
            studies.append(study := _study(desk, briefing, dossier))
            if qty > 0:
                room.add_buy(symbol, qty * price)
                intents.append(_buy(desk, study, qty, price))
            else:
                dropped[symbol] = code
    packet = Packet(
        version=2,
        id=briefing.packet_id,
        profile=briefing.profile,
        decided_at=desk.clock.now(),
        engine=WEIGHTS_ENGINE,
        studies=studies,
        notes=notes[:MAX_NOTES],
        answers={query: briefing.records.get(query) or "Nothing has been traded yet." for query in briefing.queries},
        dropped=dropped,
    )
    return packet, plan_of(briefing, packet, intents)


def _sale(dossier: Dossier, weight: float, excess: Decimal) -> Trim | Exit | None:
    if not weight:
        return Exit(action="exit", symbol=dossier.symbol, reason="The strategy no longer wants it.")
    if qty := round_down(excess, dossier.qty_step):
        return Trim(action="trim", symbol=dossier.symbol, qty=qty, reason=f"Its weight is to be {weight:.1%}.")
    return None


def _study(desk: Desk, briefing: Briefing, dossier: Dossier) -> Study:
    source = dossier.source("strategy")
    assert source
    thesis = f"The strategy's weight for it, within the limits, is {source.figures['weight_pct']:.2f}% of equity."
    claim = Claim(text=thesis, source=source.id, figures=source.figures)
    assessment = Assessment(
        rating="candidate",
        confidence=0.5,  # A weight makes no forecast.
        thesis=thesis,
        counterargument="No role was asked.",
        unknowns=[],
        invalidation="The strategy drops it, or a stop or the loss cut sells it.",
        review_date=desk.calendar.shift(briefing.day, HORIZON_DAYS).day,
    )
    turn = Turn(role="research_manager", stance="bullish", summary="Decided by code, from the weights.", claims=[claim])
    return Study(symbol=dossier.symbol, sources=dossier.sources, turns=[turn], assessment=assessment)


def _buy(desk: Desk, study: Study, qty: Decimal, price: Decimal) -> Buy:
    assert study.assessment
    return Buy(
        action="buy",
        symbol=study.symbol,
        qty=qty,
        max_price=price,
        exit_level=COSTS[desk.calendar.market.name].tick_at(price),
        target=NO_TARGET,
        **study.assessment.model_dump(include={"confidence", "thesis", "invalidation", "review_date"}),
    )
