"""Alpaca's sixteen kinds of corporate action, as splits, dividends and reorganizations."""

from collections.abc import Iterator, Mapping
from datetime import date
from decimal import Decimal
from typing import Any

from bot.core.market import CorporateAction, Dividend, Reorganization, Split
from bot.core.money import ONE

Row = dict[str, Any]

# Each kind has its own name for the symbol that is held, and for the first day without the entitlement.
_SYMBOLS = ("source_symbol", "acquiree_symbol", "old_symbol", "symbol")
_DAYS = ("ex_date", "effective_date", "process_date")


def corporate_actions(groups: Mapping[str, list[Row]]) -> Iterator[CorporateAction]:
    for kind, rows in groups.items():
        for row in rows:
            symbol, day = (next(filter(None, map(row.get, names)), "") for names in (_SYMBOLS, _DAYS))
            if symbol and (action := _action(kind, row, symbol, date.fromisoformat(day))):
                yield action


def _action(kind: str, row: Row, symbol: str, day: date) -> CorporateAction | None:
    def amount(*names: str) -> Decimal:
        return Decimal(sum(Decimal(row.get(name) or 0) for name in names))

    def ratio(new: str, old: str, terms: Row = row) -> Decimal:
        return Decimal(terms[new]) / Decimal(terms[old])

    new_symbol = row.get("new_symbol") or symbol
    match kind:
        case "forward_splits" | "reverse_splits" if new_symbol == symbol:
            return Split(symbol, day, ratio("new_rate", "old_rate"))
        case "reverse_splits":
            return Reorganization(symbol, day, "rename", ((new_symbol, ratio("new_rate", "old_rate")),))
        case "stock_dividends":
            return Split(symbol, day, 1 + Decimal(row["rate"]))
        case "cash_dividends":
            return Dividend(symbol, day, Decimal(row["rate"]))
        case "capital_gains_distributions":
            return Dividend(symbol, day, amount("long_term_rate", "short_term_rate"))
        case "name_changes":  # Some change only the company's name or its CUSIP.
            return Reorganization(symbol, day, "rename", ((new_symbol, ONE),)) if new_symbol != symbol else None
        case "spin_offs" | "rights_distributions" if new_symbol != symbol:
            each = ratio("new_rate", "source_rate") if kind == "spin_offs" else Decimal(row["rate"])
            return Reorganization(symbol, day, "spin_off", ((symbol, ONE), (new_symbol, each)))
        case "cash_mergers" | "redemptions":
            return Reorganization(symbol, day, "merger", (), Decimal(row["rate"]))
        case "stock_mergers" | "stock_and_cash_mergers" if row["acquirer_symbol"]:
            acquirer = (row["acquirer_symbol"], ratio("acquirer_rate", "acquiree_rate"))
            return Reorganization(symbol, day, "merger", (acquirer,), amount("cash_rate"))
        case "unit_splits":
            parts = ((row[f"{part}_symbol"], ratio(f"{part}_rate", "old_rate")) for part in ("new", "alternate"))
            return Reorganization(symbol, day, "merger", tuple(parts))
        case "reorganizations" if row.get("stock_movements") or row.get("cash_rate"):
            legs = ((leg["symbol"], ratio("new_rate", "source_rate", leg)) for leg in row.get("stock_movements") or ())
            return Reorganization(symbol, day, "merger", tuple(legs), amount("cash_rate"))
        case "worthless_removals":
            return Reorganization(symbol, day, "worthless")
    # A partial call belongs here too, since a lottery decides whose shares it takes.
    return Reorganization(symbol, day, "unknown")
