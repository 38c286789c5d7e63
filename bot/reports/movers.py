"""What each holding made or lost in a day."""

from collections import defaultdict
from datetime import date
from decimal import Decimal

from bot.core import events as e
from bot.core.calendar import Calendar
from bot.core.money import cents
from bot.core.text import dollars
from bot.reports.trades import TradeBook

MOST_MOVERS = 3


def day_gains(
    trades: TradeBook, before: e.DayClosed | None, close: e.DayClosed, calendar: Calendar
) -> dict[str, Decimal]:
    """Each symbol's profit since the last close, with trades and dividends. A merger or missed split leaves it out."""
    since, old_prices = (before.day, before.prices) if before else (date.min, {})
    start, end, cash = (defaultdict[str, Decimal](Decimal) for _ in range(3))
    unknown = {each.symbol for each in trades.book.missed_splits if since < each.ex_date <= close.day}
    for line in trades.cash_lines:
        if not line.symbol or (day := calendar.day_of(line.at)) > close.day:
            continue
        end[line.symbol] += line.shares
        if day <= since:
            start[line.symbol] += line.shares
        elif isinstance(line.event, e.Filled | e.CashMoved) or getattr(line.event, "kind", "") == "split":
            cash[line.symbol] += line.cash
        else:
            unknown.add(line.symbol)
    return {
        symbol: cents(qty * close.prices.get(symbol, 0) - start[symbol] * old_prices.get(symbol, 0) + cash[symbol])
        for symbol, qty in end.items()
        if symbol not in unknown and (symbol in close.prices or not qty) and (symbol in old_prices or not start[symbol])
    }


def movers_words(gains: dict[str, Decimal]) -> str:
    largest = sorted(filter(gains.get, gains), key=lambda symbol: -abs(gains[symbol]))[:MOST_MOVERS]
    return ", ".join(f"{symbol} {dollars(gains[symbol], signed=True)}" for symbol in largest)
