"""Targets, which are the only input to trading, and the arithmetic that turns a weight into an order."""

from collections import defaultdict
from collections.abc import Mapping
from decimal import Decimal

from msgspec import Struct

from bot.core.events import Thesis
from bot.core.facts import PlanFacts
from bot.core.money import HUNDRED, ZERO, round_down, round_up
from bot.core.orders import Asset
from bot.core.policy import Limits
from bot.core.text import CUT
from bot.risk.caps import CASH_FLOOR, SECTOR, largest_position
from bot.risk.prices import entry_limit

# A buy is sized at this much over the ask, which is the slippage that the built-in broker charges.
SLIPPAGE = Decimal("1.0002")


class Target(Struct, frozen=True):
    """What to buy. A debate gives a quantity, with terms and evidence. A strategy gives only a weight."""

    symbol: str
    qty: Decimal | None = None
    weight: float | None = None
    terms: Thesis | None = None
    evidence: PlanFacts | None = None  # The research's facts and the plan's maximum price.


def within_limits(
    wanted: Mapping[str, float], limits: Limits, sectors: Mapping[str, str]
) -> tuple[dict[str, float], list[str]]:
    """Returns the weights cut to the caps on position, sector and cash, and a sentence that explains each cut."""
    weights, cuts, by_sector = dict(wanted), [], defaultdict(list)
    has_sector_cap = limits.sector_pct is not None
    largest = {has_sector: largest_position(limits, has_sector) for has_sector in (False, True)}
    for symbol, weight in wanted.items():
        most, code = largest[symbol in sectors]
        if most < HUNDRED and round(100 * weight, 6) > float(most):
            weights[symbol] = float(most / HUNDRED)
            cuts.append(f"{CUT}{code} allows {weights[symbol]:.1%} in {symbol}, not the strategy's {weight:.1%}.")
        if has_sector_cap and symbol in sectors:
            by_sector[sectors[symbol]].append(symbol)
    groups = [(SECTOR, name, symbols) for name, symbols in sorted(by_sector.items())]
    for cap, name, symbols in [*groups, (CASH_FLOOR, "all holdings", list(weights))]:
        limit, total = cap.limit_pct(limits), sum(weights[symbol] for symbol in symbols)
        if limit is not None and round(100 * total, 6) > limit:
            weights |= {symbol: weights[symbol] * float(limit / HUNDRED) / total for symbol in symbols}
            # With no cash floor, a total just over 100% is the strategy's rounding, and is not reported.
            if limit < HUNDRED:
                cuts.append(f"{CUT}{cap.code} allows {limit / HUNDRED:.1%} in {name}, not {total:.1%}.")
    return weights, cuts


def shares_to_trade(goal: Decimal, held: Decimal, price: Decimal, step: Decimal, limits: Limits) -> Decimal:
    """Returns the shares to buy, or if negative to sell, to bring a holding's value to `goal` without passing it."""
    if not goal:
        return -held
    gap = goal - held * price
    if held and limits.drift_pct and abs(gap) * HUNDRED <= goal * limits.drift_pct:
        return ZERO
    if not held and price * step / 2 <= goal < price * step:
        return step  # The one exception: a first share is bought if it is nearer to the goal than none.
    return round_down(abs(gap) / price, step).copy_sign(gap)


def fit_buy(qty: Decimal, ask: Decimal, asset: Asset, room: Decimal, *, may_cut: bool) -> tuple[Decimal, Decimal]:
    """The quantity and limit price that fit into `room`. Without `may_cut`, the buy fits whole or not at all."""
    least = round_up(ask * SLIPPAGE, asset.price_tick)
    limit = max(entry_limit(ask, 2 * ask, asset.price_tick), least)
    if qty * limit <= room:
        return qty, limit
    # The limit price is lowered towards the ask, since the usual margin would leave the last of the cash unspent.
    qty = min(qty, round_down(room / least, asset.qty_step)) if may_cut else ZERO
    return (qty, min(limit, round_down(room / qty, asset.price_tick))) if qty >= asset.least(least) else (ZERO, limit)
