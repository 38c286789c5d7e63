"""The local broker's fill model: what a trade costs, and when a resting order trades.

A bar does not say whether its high or its low came first, so a stop fires only when it must have either way.
"""

from decimal import ROUND_CEILING, ROUND_FLOOR, Decimal

from msgspec import Struct
from msgspec.structs import replace

from bot.core.market import Bar
from bot.core.money import CENT, HUNDRED, ZERO, round_up
from bot.core.orders import Order, Side

FINE_TICK = Decimal("0.0001")
BPS = Decimal("0.0001")


class Costs(Struct, frozen=True):
    half_spread_bps: Decimal
    slippage_bps: Decimal
    sale_fee_bps: Decimal
    buy_fee_bps: Decimal  # This fee is paid in the asset bought, not in cash.
    cents_from: Decimal  # A price below this is rounded to hundredths of a cent, not to cents.

    def __str__(self) -> str:
        fees = f"{self.sale_fee_bps} bps on sales" + (f" and {self.buy_fee_bps} on buys" if self.buy_fee_bps else "")
        return f"{self.half_spread_bps * 2} bps spread, {self.slippage_bps} bps slippage, fees of {fees}"

    def unrounded(self) -> "Costs":
        return replace(self, cents_from=Decimal("Infinity"))

    def touch(self, side: Side, price: Decimal) -> Decimal:
        """The ask for a buyer and the bid for a seller."""
        return self._against(side, price, self.half_spread_bps)

    def fill_price(self, side: Side, price: Decimal) -> Decimal:
        return self._against(side, price, self.half_spread_bps + self.slippage_bps)

    def fees(self, side: Side, qty: Decimal, price: Decimal) -> tuple[Decimal, Decimal]:
        """Returns a trade's fee in cash, and its fee in the asset bought."""
        if side == "sell":
            return round_up(qty * price * self.sale_fee_bps * BPS, CENT), ZERO
        return ZERO, qty * self.buy_fee_bps * BPS if self.buy_fee_bps else ZERO

    def tick_at(self, price: Decimal) -> Decimal:
        return CENT if price >= self.cents_from else FINE_TICK

    def _against(self, side: Side, price: Decimal, bps: Decimal) -> Decimal:
        if side == "buy":
            return (price + price * bps * BPS).quantize(self.tick_at(price), ROUND_CEILING)
        return (price - price * bps * BPS).quantize(self.tick_at(price), ROUND_FLOOR)


# A stock under $5 is usually a dearer one whose prices were adjusted for later splits. A whole cent of such a price
# would be a spread that the stock never had, and wide enough to refuse every buy.
COSTS = {
    "stocks": Costs(Decimal(1), Decimal(2), Decimal("0.3"), ZERO, cents_from=Decimal(5)),
    "crypto": Costs(Decimal(1), Decimal(2), Decimal(10), Decimal(10), cents_from=Decimal(10)),
}


def flat(price: Decimal) -> Bar:
    """Returns a bar whose open, high, low and close are all this price."""
    return Bar(price, price, price, price)


def trailed(order: Order, price: Decimal) -> Order:
    """The order with its stop raised to follow this price, if it trails."""
    if order.trail_pct is None:
        return order
    level = price * (HUNDRED - order.trail_pct) / HUNDRED
    return replace(order, stop_price=level) if order.stop_price is None or level > order.stop_price else order


def traded_at(side: Side, limit: Decimal | None, bar: Bar, costs: Costs) -> Decimal | None:
    """The price at which a limit or market order fills in this bar, if it does."""
    if limit is None:
        return costs.fill_price(side, bar.open)
    better, best = (min, bar.low) if side == "buy" else (max, bar.high)
    is_reached = better(touch := costs.touch(side, best), limit) == touch
    return better(costs.fill_price(side, bar.open), limit) if is_reached else None


def work(order: Order, bar: Bar, costs: Costs) -> tuple[Order, Decimal | None]:
    """The order after this bar, and the price at which it fills, if it does. A gap fills at the open."""
    if order.limit_price is not None or order.type == "market":
        return order, traded_at(order.side, order.limit_price, bar, costs)
    if order.stop_price is not None and bar.low <= order.stop_price:
        return order, costs.fill_price("sell", min(bar.open, order.stop_price))
    raised = trailed(order, bar.high)
    if raised is not order and raised.stop_price is not None and bar.close <= raised.stop_price:
        return raised, costs.fill_price("sell", raised.stop_price)
    return raised, None
