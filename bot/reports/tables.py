"""A ledger as rows for a data frame or a CSV file, and as a table and a chart in a notebook."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import tzinfo
from decimal import Decimal
from html import escape
from typing import Any, Self

from bot.core import events as e
from bot.core.money import cents

Row = dict[str, Any]
_WIDTH, _HEIGHT, _MARGIN = 640, 200, 80
_COLOURS = {"equity": "#2f81f7", "benchmark": "#8b949e"}


@dataclass(frozen=True, repr=False)
class Tables:
    """Each table is a list of rows, oldest first, that `pandas.DataFrame` takes as it is."""

    summary: Row
    equity: list[Row]  # One for each close.
    fills: list[Row]
    trades: list[Row]  # One for each closed position.
    decisions: list[Row]  # One for each order that the gateway judged.
    weights: list[Row]  # For a portfolio, one for each symbol each time that it traded or was held back.

    @classmethod
    def of(cls, summary: Row, entries: Iterable[e.Entry], zone: tzinfo, **more: Any) -> Self:
        tables: dict[str, list[Row]] = {"equity": [], "fills": [], "trades": [], "decisions": []}
        entries = list(entries)
        for name, row in table_rows(entries, zone):
            tables[name].append({key: float(v) if isinstance(v, Decimal) else v for key, v in row.items()})
        return cls(summary, **tables, weights=list(_weight_rows(entries)), **more)

    def __repr__(self) -> str:
        return "\n".join(f"{name:28}{value}" for name, value in self._figures())

    def _repr_html_(self) -> str:
        rows = "".join(f"<tr><th>{escape(name)}</th><td>{escape(value)}</td></tr>" for name, value in self._figures())
        return f"<div>{_chart(self.equity)}<table>{rows}</table></div>"

    def _figures(self) -> Iterator[tuple[str, str]]:
        for name, value in self.summary.items():
            if name == "verdict" and value:
                value = value["standing"]
            elif isinstance(value, dict | list):
                value = ", ".join(f"{k} {v}" for k, v in value.items()) if isinstance(value, dict) else " ".join(value)
            if value not in (None, "") and name not in ("status", "ledger_sha256"):
                yield name, f"{value:,.2f}" if isinstance(value, float) else str(value)


def table_rows(entries: Iterable[e.Entry], zone: tzinfo) -> Iterator[tuple[str, Row]]:
    """Each row with its table's name. Amounts are exact here."""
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


def _chart(equity: list[Row]) -> str:
    """Inline SVG, so that it needs no plotting library and suits a light or a dark page."""
    if len(equity) < 2:
        return ""
    lines = {name: [(at, row[name]) for at, row in enumerate(equity) if row[name]] for name in _COLOURS}
    values = [value for line in lines.values() for _, value in line]
    low, high, step = min(values), max(values), _WIDTH / (len(equity) - 1)
    parts = [
        f'<text x="-8" y="5" text-anchor="end">${high:,.0f}</text>',
        f'<text x="-8" y="{_HEIGHT}" text-anchor="end">${low:,.0f}</text>',
        f'<text y="{_HEIGHT + 20}">{equity[0]["date"]}</text>',
        f'<text x="{_WIDTH}" y="{_HEIGHT + 20}" text-anchor="end">{equity[-1]["date"]}</text>',
    ]
    for place, (name, line) in enumerate(each for each in lines.items() if each[1]):
        points = " ".join(f"{at * step:.1f},{_HEIGHT * (high - value) / (high - low or 1):.1f}" for at, value in line)
        parts.append(f'<polyline points="{points}" fill="none" stroke="{_COLOURS[name]}" stroke-width="1.5"/>')
        parts.append(f'<text x="{240 + 70 * place}" y="{_HEIGHT + 20}" fill="{_COLOURS[name]}">— {name}</text>')
    box = f'viewBox="-{_MARGIN} -10 {_WIDTH + _MARGIN + 10} {_HEIGHT + 40}" width="{_WIDTH + _MARGIN}"'
    return f'<svg role="img" aria-label="Equity" {box} font-size="12" fill="currentColor">{"".join(parts)}</svg>'
