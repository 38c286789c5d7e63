"""A book in dollars, from which each symbol's exposure and headroom follow."""

from collections.abc import Mapping
from decimal import Decimal

from msgspec import Struct, field

from bot.core.facts import Exposure
from bot.core.limits import Limits
from bot.core.market import Instrument
from bot.core.money import ZERO
from bot.risk.caps import headroom


class Portfolio(Struct):
    limits: Limits
    instruments: Mapping[str, Instrument]
    equity: Decimal
    cash: Decimal
    values: dict[str, Decimal | None]  # None where there is no price.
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
        open_buys = sum(self.open_buys.values(), ZERO)
        return Exposure(
            equity=self.equity,
            cash=self.cash,
            open_buys=open_buys,
            position=self.values.get(symbol, ZERO),
            sector=self._sector_value(symbol),
            deployed_today=self.filled_today + open_buys,
            opened_this_week=len(self.opened_this_week),
            opens_position=symbol not in self.values and symbol not in self.opened_this_week,
        )

    def headroom(self, symbol: str) -> tuple[Decimal, str]:
        return headroom(self.exposure(symbol), self.limits)

    def _sector_value(self, symbol: str) -> Decimal | None:
        instrument = self.instruments.get(symbol)
        if not instrument or instrument.sector is None:
            return self.values.get(symbol, ZERO)
        total = ZERO
        for held, value in self.values.items():
            if (other := self.instruments.get(held)) and other.sector == instrument.sector:
                if value is None:
                    return None
                total += value
        return total
