"""The caps on a buy's size. One table serves both to refuse an order and to work out the largest that is allowed."""

from collections.abc import Callable, Mapping
from decimal import Decimal
from functools import lru_cache

from msgspec import Struct, field

from bot.core.facts import Exposure
from bot.core.market import Instrument
from bot.core.money import CENT, HUNDRED, ZERO, round_down
from bot.core.policy import Limits


class Cap(Struct, frozen=True):
    """Allows an order while (used + its value) × weight_pct ≤ limit_pct × equity, which needs no division."""

    code: str
    meaning: str
    used: Callable[[Exposure], Decimal | None]
    limit_pct: Callable[[Limits], Decimal | None]  # None when the cap is off.
    weight_pct: Callable[[Limits], Decimal] = lambda _: HUNDRED

    def limit_for(self, limits: Limits, has_sector: bool) -> Decimal | None:
        return self.limit_pct(limits) if has_sector or self is not SECTOR else None


def _loss_at_stop_pct(limits: Limits) -> Decimal:
    """Returns the fall at which a holding is sold, or zero if both the trailing stop and the loss cut are off."""
    return limits.trailing_stop_pct or limits.loss_cut_pct or ZERO


POSITION = Cap("POSITION", "Holding, open buys and this order", lambda e: e.position, lambda p: p.position_pct)
SINGLE_ORDER = Cap("SINGLE_ORDER", "This order's value", lambda _: ZERO, lambda p: p.order_pct)
RISK_AT_STOP = Cap(
    "RISK_AT_STOP",
    "The projected position times the trailing stop, or else times the loss cut",
    lambda e: e.position,
    lambda p: p.risk_at_stop_pct if _loss_at_stop_pct(p) else None,
    _loss_at_stop_pct,
)
CASH_FLOOR = Cap(
    "CASH_FLOOR",
    "Cash, less open buys and this order, stays at or above the floor, or above zero if the floor is off",
    lambda e: e.equity - e.cash + e.open_buys,
    lambda p: HUNDRED - (p.cash_floor_pct or ZERO),
)
DAILY_DEPLOYMENT = Cap(
    "DAILY_DEPLOYMENT",
    "Buys since midnight, filled or working; sales give nothing back",
    lambda e: e.deployed_today,
    lambda p: p.daily_deployment_pct,
)
SECTOR = Cap("SECTOR", "The sector, as instruments.csv gives it", lambda e: e.sector, lambda p: p.sector_pct)
CAPS = (POSITION, SINGLE_ORDER, RISK_AT_STOP, CASH_FLOOR, DAILY_DEPLOYMENT, SECTOR)
# Unlike the caps on pace, these allow no more on the next day.
SIZE_CAPS = (POSITION, RISK_AT_STOP, SECTOR, CASH_FLOOR)


@lru_cache(maxsize=16)
def _caps_on(limits: Limits, has_sector: bool) -> list[tuple[Cap, Decimal, Decimal]]:
    """Returns each cap that is on, with its `limit_pct` and its `weight_pct`."""
    found = ((cap, cap.limit_for(limits, has_sector)) for cap in CAPS)
    return [(cap, limit, cap.weight_pct(limits)) for cap, limit in found if limit is not None]


def opens_too_many(exposure: Exposure, limits: Limits) -> bool:
    most = limits.new_positions_a_week
    return most is not None and exposure.opens_position and exposure.opened_this_week >= most


def headroom(exposure: Exposure, limits: Limits) -> tuple[Decimal, str]:
    """The largest order value that every cap allows, and the code of the cap that binds."""
    if opens_too_many(exposure, limits):
        return ZERO, "NEW_POSITIONS"
    rooms = []
    for cap, limit, weight in _caps_on(limits, exposure.has_sector):
        used = cap.used(exposure)
        rooms.append((ZERO if used is None else limit * exposure.equity / weight - used, cap.code))
    room, code = min(rooms)
    return max(ZERO, round_down(room, CENT)), code


def largest_position(limits: Limits, has_sector: bool = True) -> tuple[Decimal, str]:
    """The most of equity, in percent, that one symbol can take, and the cap that binds."""
    on = _caps_on(limits, has_sector)
    return min((limit * HUNDRED / weight, cap.code) for cap, limit, weight in on if cap in SIZE_CAPS)


class Portfolio(Struct):
    limits: Limits
    instruments: Mapping[str, Instrument]
    equity: Decimal
    cash: Decimal
    values: dict[str, Decimal | None]  # Each holding's value, or None if it has no price.
    filled_today: Decimal
    opened_this_week: set[str]
    open_buys: dict[str, Decimal] = field(default_factory=dict)

    def add_buy(self, symbol: str, value: Decimal) -> None:
        """Counts a working or planned buy against every cap."""
        if symbol not in self.values:
            self.opened_this_week.add(symbol)
        held = self.values.get(symbol, ZERO)
        self.values[symbol] = None if held is None else held + value
        self.open_buys[symbol] = self.open_buys.get(symbol, ZERO) + value

    def exposure(self, symbol: str) -> Exposure:
        open_buys, position = sum(self.open_buys.values(), ZERO), self.values.get(symbol, ZERO)
        sector = instrument.sector if (instrument := self.instruments.get(symbol)) else None
        return Exposure(
            equity=self.equity,
            cash=self.cash,
            open_buys=open_buys,
            position=position,
            sector=self._sector_value(sector) if sector else position,
            deployed_today=self.filled_today + open_buys,
            opened_this_week=len(self.opened_this_week),
            opens_position=symbol not in self.values and symbol not in self.opened_this_week,
            has_sector=sector is not None,
        )

    def headroom(self, symbol: str) -> tuple[Decimal, str]:
        return headroom(self.exposure(symbol), self.limits)

    def _sector_value(self, sector: str) -> Decimal | None:
        total = ZERO
        for held, value in self.values.items():
            if (other := self.instruments.get(held)) and other.sector == sector:
                if value is None:
                    return None
                total += value
        return total
