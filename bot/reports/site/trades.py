"""The data for a trade's page, and the file names of the pages for a symbol or a league entrant."""

import re
from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict
from datetime import date
from decimal import Decimal
from itertools import zip_longest
from operator import itemgetter

from msgspec import Struct

from bot.core.events import Filled
from bot.core.money import ZERO, cents, plain
from bot.core.text import priced
from bot.reports.site.record import Record
from bot.reports.site.wording import action_name, whole_dollars
from bot.reports.timeline import Item
from bot.reports.trades import StopMove, TradeHistory

Dated = tuple[date, Item]
_EXCHANGES = ("SPIN_OFF", "MERGER")
_DAY = itemgetter(0)


class TradeView(Struct, frozen=True):
    history: TradeHistory
    page: str
    symbol: str
    sector: str
    is_open: bool
    mark: str  # A warning about a corporate action that the broker missed, or empty.
    steps: list[Dated]  # Oldest first.
    invested: Decimal | None  # This and `result` are None if the shares left the account without a sale.
    result: Decimal | None  # After fees, with dividends. While it is held, this includes what is not yet realised.
    sums: list[tuple[str, Decimal]]  # The amounts that add up to `result`, each with its name.

    @property
    def last_traded(self) -> date:
        return self.history.ended or self.history.opened

    @property
    def return_pct(self) -> float | None:
        return float(100 * self.result / self.invested) if self.invested and self.result is not None else None


def symbol_page(symbol: str) -> str:
    return f"symbol-{_file_name(symbol)}.html"


def entrant_page(name: str) -> str:
    """Capitals are marked, because `Dip` and `dip` are two entrants but one file name on macOS and Windows."""
    marked = re.sub("([A-Z])", r"~\1", _file_name(name))
    return f"entrant-{marked}.html"


def _file_name(symbol: str) -> str:
    """Replaces characters that a file name cannot hold, such as the slash in a broker's BTC/USD."""
    return re.sub(r"[^A-Za-z0-9.-]", "_", symbol)


def items_by_symbol(record: Record) -> dict[str, list[Dated]]:
    """All that the journal says of each symbol, oldest first."""
    items: dict[str, list[Dated]] = defaultdict(list)
    for day in record.days:
        for item in day.symbol_items:
            items[item.symbol].append((day.day, item))
    return dict(items)


def trade_views(record: Record, items: dict[str, list[Dated]]) -> list[TradeView]:
    """The desk's trades, in the order in which they were opened."""
    views, names = [], Counter[str]()
    for trade in record.desk_trades.trades:
        # A trade's page is named after its first symbol, so that a link to it outlives a change of ticker.
        names[name := f"trade-{_file_name(trade.symbols[0])}-{trade.opened}"] += 1
        invested, result = _cost_and_result(record, trade)
        views.append(
            TradeView(
                history=trade,
                page=f"{name}.html" if names[name] == 1 else f"{name}-{names[name]}.html",
                symbol=trade.symbol,
                sector=record.sector(trade.symbol),
                is_open=not trade.ended,
                mark=_mark(record, trade),
                steps=_steps(trade, items),
                invested=invested,
                result=result,
                sums=[] if result is None else _sums(record, trade, result),
            )
        )
    return views


def _cost_and_result(record: Record, trade: TradeHistory) -> tuple[Decimal | None, Decimal | None]:
    if trade.ended:
        return (trade.result.invested, trade.result.result) if trade.result else (None, None)
    holding = record.desk_trades.book.holdings[trade.symbol]
    return holding.invested, holding.profit + holding.dividends + record.desk_trades.value(trade.symbol) - holding.cost


def _sums(record: Record, trade: TradeHistory, result: Decimal) -> list[tuple[str, Decimal]]:
    """The named amounts that add up to the trade's result. A fee that was taken in the coin gets its own line."""
    buys, sales = ([fill for fill in trade.fills if fill.side == side] for side in ("buy", "sell"))

    def shares(fills: list[Filled]) -> str:
        return plain(sum((fill.qty - fill.fee_qty for fill in fills), ZERO))

    def value(fills: list[Filled]) -> Decimal:
        return sum((cents(fill.qty * fill.price) for fill in fills), ZERO)

    coins = sum((fill.fee_qty for fill in buys), ZERO)
    coins_value = cents(sum((fill.fee_qty * fill.price for fill in buys), ZERO))
    sums = [
        (f"Bought {shares(buys)}{' after the fee' if coins else ''}", coins_value - value(buys)),
        (f"Fee of {plain(coins)} {trade.symbol}", -coins_value),
        (f"Sold {shares(sales)}", value(sales)),
        ("Fees in cash" if coins else "Fees", -sum((fill.fee for fill in trade.fills), ZERO)),
        ("Dividends", trade.result.dividends if trade.result else trade.dividends),
        ("Still held", ZERO if trade.ended else cents(record.desk_trades.value(trade.symbol))),
    ]
    sums.append(("Corporate actions and transfers", cents(result) - sum(amount for _, amount in sums)))
    return [(name, amount) for name, amount in sums if amount]


def _mark(record: Record, trade: TradeHistory) -> str:
    missed = [each for symbol in trade.symbols for each in record.missed_splits(symbol, trade.opened, trade.ended)]
    if any(each.distorts for each in missed):
        return "Distorted by a split"
    jump = sum((each.paid_in for each in missed), ZERO)
    return f"{whole_dollars(jump, signed=True)} from a missed {action_name(missed[0])} is left out" if jump else ""


def _steps(trade: TradeHistory, items: dict[str, list[Dated]]) -> list[Dated]:
    first, last = trade.opened, trade.ended or date.max
    steps = [(day, item) for day, item in items.get(trade.came_from, ()) if day == first and item.code in _EXCHANGES]
    for symbol in trade.symbols:
        known = items.get(symbol, [])
        steps += known[bisect_left(known, first, key=_DAY) : bisect_right(known, last, key=_DAY)]
    for move, following in zip_longest(trade.stop_moves, trade.stop_moves[1:]):
        # If the stop rose before more shares were bought that day, list the rise before the buy.
        is_early = move.qty is None and following and following.qty and following.day == move.day
        steps.insert(0 if is_early else len(steps), (move.day, Item("note", _stop_words(move))))
    # The sort is stable, so a stop stays after its buy. The final sale goes last on its day.
    return sorted(steps, key=lambda step: (step[0], step[0] == last and step[1].kind == "sold"))


def _stop_words(move: StopMove) -> str:
    if move.qty is None:
        return f"The stop had risen to {priced(move.price or 0)}."
    at = f" at {priced(move.price)}" if move.price else ""
    trail = f", trailing by {plain(move.trail_pct)}%" if move.trail_pct else ", fixed"
    return f"A stop on {plain(move.qty)} was placed{at}{trail}."
