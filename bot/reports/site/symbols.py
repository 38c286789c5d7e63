"""Groups a profile's decisions, trades and journal items by symbol, for each symbol's page."""

from decimal import Decimal

from msgspec import Struct, field

from bot.core.money import ZERO
from bot.reports.site.decisions import Decision
from bot.reports.site.trades import Dated, TradeView


class SymbolView(Struct):
    """What a symbol's page shows. Each list has the oldest first."""

    symbol: str
    items: list[Dated] = field(default_factory=list)
    trades: list[TradeView] = field(default_factory=list)
    decisions: list[Decision] = field(default_factory=list)

    @property
    def result(self) -> Decimal:
        return sum((each.result or ZERO for each in self.trades), ZERO)

    @property
    def marks(self) -> list[str]:
        """Notes on the symbol's result: a missed split, or a trade that also shows under an earlier or later ticker."""
        others = (symbol for each in self.trades for symbol in each.history.symbols if symbol != self.symbol)
        shared = [f"Includes a trade that also shows under {symbol}" for symbol in dict.fromkeys(others)]
        return [*shared, *(each.mark for each in self.trades if each.mark)]


def symbol_views(
    items: dict[str, list[Dated]], trades: list[TradeView], decisions: list[Decision]
) -> dict[str, SymbolView]:
    """A view of every symbol, in alphabetical order."""
    symbols = {*items, *(each.idea.symbol for each in decisions), *(s for each in trades for s in each.history.symbols)}
    views = {symbol: SymbolView(symbol, items.get(symbol, [])) for symbol in sorted(symbols)}
    for trade in trades:
        for symbol in trade.history.symbols:
            views[symbol].trades.append(trade)
    for decision in decisions:
        views[decision.idea.symbol].decisions.append(decision)
    return views
