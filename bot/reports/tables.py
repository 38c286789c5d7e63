"""A ledger as rows for a data frame or a CSV file, and as a table and a chart in a notebook."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import date, tzinfo
from decimal import Decimal
from typing import Any, Self

from bot.core import events as e
from bot.core.money import cents
from bot.reports.blocks import Block, Table
from bot.reports.notebook import Displayed, Plot

Row = dict[str, Any]


@dataclass(frozen=True, repr=False)
class Tables(Displayed):
    """Each table is a list of rows, oldest first, that `pandas.DataFrame` takes as it is."""

    summary: Row
    equity: list[Row]  # A row for each close.
    fills: list[Row]
    trades: list[Row]  # A row for each closed position.
    decisions: list[Row]  # A row for each order that the gateway judged.
    weights: list[Row]  # For a portfolio, one for each symbol each time that it traded or was held back.

    @classmethod
    def of(cls, summary: Row, entries: Iterable[e.Entry], zone: tzinfo, **more: Any) -> Self:
        tables: dict[str, list[Row]] = {"equity": [], "fills": [], "trades": [], "decisions": []}
        entries = list(entries)
        for name, row in table_rows(entries, zone):
            tables[name].append({key: float(v) if isinstance(v, Decimal) else v for key, v in row.items()})
        return cls(summary, **tables, weights=list(_weight_rows(entries)), **more)

    def _blocks(self) -> Iterable[Block]:
        cells = [f"{value:,.2f}" if isinstance(value, float) else value for value in self.summary.values()]
        return [Table(list(self.summary), [cells])]

    def _plot(self) -> Plot:
        return Plot("Equity", {"The account": self.line("equity"), "The benchmark": self.line("benchmark")})

    def line(self, column: str) -> list[tuple[date, float]]:
        """A column of `equity` with its dates, without the days that lack a value."""
        return [(row["date"], row[column]) for row in self.equity if row[column] is not None]


def table_rows(entries: Iterable[e.Entry], zone: tzinfo) -> Iterator[tuple[str, Row]]:
    """Yields each row with the name of its table. Amounts stay exact Decimals."""
    for entry in entries:
        event = entry.event
        if type(event) is e.DayClosed:
            money = {"cash": cents(event.cash), "equity": event.equity, "benchmark": event.benchmark_value}
            yield "equity", {"date": event.day, **money}
        elif type(event) is e.Filled:
            # A fee taken in the asset is shown at its value, beside the quantity that was really received.
            qty, fee = event.qty - event.fee_qty, event.fee + event.fee_qty * event.price
            order = {"time": event.executed_at.astimezone(zone), "symbol": event.symbol, "side": event.side}
            yield "fills", order | {"qty": qty, "price": event.price, "fee": fee, "reason": event.reason}
        elif type(event) is e.PositionClosed:
            yield "trades", {name: getattr(event, name) for name in event.__struct_fields__}
        elif type(event) is e.BuyJudged or type(event) is e.SellJudged:
            side, why = ("buy", event.thesis and event.thesis.text) if type(event) is e.BuyJudged else ("sell", None)
            why = why or getattr(event.facts, "reason", "rebalance" if getattr(event.facts, "weight", None) else "")
            refused_by = ", ".join(violation.code for violation in event.violations)
            order = {"date": event.day, "symbol": event.facts.symbol, "side": side, "qty": event.facts.qty}
            yield "decisions", order | {"approved": not refused_by, "refused_by": refused_by, "reason": why}


def _weight_rows(entries: Iterable[e.Entry]) -> Iterator[Row]:
    """Shares of equity: `wanted` by the strategy, `allowed` by the limits, and `reached` by the account."""
    strategy, written, wanted, allowed = "", dict[str, float](), dict[str, float](), dict[str, float]()
    for entry in entries:
        if type(event := entry.event) is e.StrategyDecided:
            strategy, written = event.strategy.partition(" ")[0], event.weights or {}
        elif type(event) is e.WeightsSet:
            wanted, allowed = written, event.weights
        elif type(event) is e.Rebalanced and event.reached is not None:
            for symbol in sorted({*allowed, *event.reached}):
                yield {
                    "date": event.day,
                    "strategy": strategy,
                    "symbol": symbol,
                    "wanted": wanted.get(symbol, allowed.get(symbol, 0.0)),
                    "allowed": allowed.get(symbol, 0.0),
                    "reached": event.reached.get(symbol, 0.0),
                    "held_back": event.held_back.get(symbol, ""),
                }
