"""Alpaca's sixteen kinds of corporate action, as splits, dividends and reorganizations."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from datetime import date, timedelta
from decimal import Decimal
from typing import Any, NamedTuple

from bot.core.market import CorporateAction, Dividend, Reorganization, Split
from bot.core.money import ONE

Row = dict[str, Any]

# The field that holds an action's symbol, ex-date or CUSIP differs by kind. These are tried in order.
_SYMBOLS = ("source_symbol", "acquiree_symbol", "old_symbol", "symbol")
_DAYS = ("ex_date", "effective_date", "process_date")
_CUSIPS = ("source_cusip", "acquiree_cusip", "old_cusip", "cusip")
# For this long after a ticker passes to another company, the old company's actions are kept, since a desk that held it
# may still have to book them.
_TICKER_REUSE_GRACE = timedelta(days=30)


class _ActionRow(NamedTuple):
    action: CorporateAction
    kind: str
    row: Row

    @property
    def cusip(self) -> str:
        return _first(self.row, _CUSIPS)


def corporate_actions(rows: Iterable[tuple[str, Row]], today: date) -> list[CorporateAction]:
    """Parses (kind, row) pairs into actions, without repeats or those of a ticker's earlier company."""
    listed = []
    for kind, row in rows:
        symbol = _first(row, _SYMBOLS)
        if symbol and (action := _action(kind, row, symbol, date.fromisoformat(_first(row, _DAYS)))):
            listed.append(_ActionRow(action, kind, row))
    arrivals = _ticker_takeovers(listed, today - _TICKER_REUSE_GRACE)
    # Alpaca may list a stock dividend a second time as a cash dividend at the same rate.
    in_stock = {(e.action.symbol, e.action.ex_date, e.row["rate"]) for e in listed if e.kind == "stock_dividends"}
    found: dict[object, CorporateAction] = {}
    for each in listed:
        symbol, day = each.action.symbol, each.action.ex_date
        since, cusips = arrivals.get(symbol, (date.min, ()))
        is_anothers = day <= since and each.cusip not in ("", *cusips)
        is_stock = each.kind == "cash_dividends" and (symbol, day, each.row["rate"]) in in_stock
        if not is_anothers and not is_stock and _is_possible(each.action):
            found.setdefault((symbol, day, _terms(each)), each.action)
    return _one_dividend_a_day(found.values())


def _one_dividend_a_day(actions: Collection[CorporateAction]) -> list[CorporateAction]:
    paid: dict[tuple[str, date], Decimal] = defaultdict(Decimal)
    for action in actions:
        if isinstance(action, Dividend):
            paid[action.symbol, action.ex_date] += action.amount
    dividends = (Dividend(symbol, day, amount) for (symbol, day), amount in paid.items())
    return [*dividends, *(action for action in actions if not isinstance(action, Dividend))]


def _first(row: Row, names: tuple[str, ...]) -> str:
    return next(filter(None, map(row.get, names)), "")


def _ticker_takeovers(listed: list[_ActionRow], until: date) -> dict[str, tuple[date, tuple[str, ...]]]:
    """For each ticker that passed to another company by `until`: the day, and the new company's CUSIPs."""
    arrivals: dict[str, tuple[date, tuple[str, ...]]] = {}
    by_symbol = defaultdict(list)
    for each in (in_time := sorted(listed, key=lambda each: each.action.ex_date)):
        by_symbol[each.action.symbol].append(each)
    for each in in_time:
        action = each.action
        if not isinstance(action, Reorganization) or action.ex_date > until:
            continue
        if action.kind == "rename" and (cusip := each.row.get("new_cusip")):
            arrivals[action.into[0][0]] = action.ex_date, (each.cusip, cusip)
        if action.kind != "unknown" and action.symbol not in dict(action.into):
            later = (other.cusip for other in by_symbol[action.symbol] if other.action.ex_date > action.ex_date)
            if (cusip := next(filter(None, later), "")) not in ("", each.cusip):
                arrivals[action.symbol] = action.ex_date, (cusip,)
    return arrivals


def _is_possible(action: CorporateAction) -> bool:
    if isinstance(action, Split):
        return action.ratio > 0 and action.ratio != 1
    return isinstance(action, Reorganization) or action.amount > 0


def _terms(listed: _ActionRow) -> object:
    """A key for finding duplicate actions. It is rounded, since a duplicate may round its ratio differently."""
    action = listed.action
    if isinstance(action, Split):
        return f"{float(action.ratio):.3g}"
    if isinstance(action, Dividend):
        return round(action.amount, 4), bool(listed.row.get("special"))
    return action.kind, frozenset(dict(action.into))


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
            # Alpaca's real rows give the whole multiplier, such as 1.05, though its spec's example gives 0.05.
            rate = Decimal(row["rate"])
            return Split(symbol, day, rate if rate > 1 else 1 + rate)
        case "cash_dividends":
            return Dividend(symbol, day, Decimal(row["rate"]))
        case "capital_gains_distributions":
            return Dividend(symbol, day, amount("long_term_rate", "short_term_rate"))
        case "name_changes":  # A row that changes only the company's name or CUSIP is no action.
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
    # Anything else is of unknown kind. That includes a partial call, where a lottery decides whose shares are redeemed.
    return Reorganization(symbol, day, "unknown")
