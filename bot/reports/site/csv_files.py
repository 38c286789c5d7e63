"""The dashboard's CSV downloads, written so that a spreadsheet never runs their text as a formula."""

import csv
import io
from collections.abc import Iterable, Sequence

from bot.core import events as e
from bot.core.money import plain
from bot.core.text import one_line
from bot.reports.site.record import Record

_STARTS_A_FORMULA = tuple("=+-@＝＋－＠")


def trades_csv(record: Record) -> str:
    judged = (entry.event for entry in record.entries if type(entry.event) is e.BuyJudged)
    theses = {(each.thesis.plan_id, each.facts.symbol): each.thesis.text for each in judged if each.thesis}
    rows = (
        (
            *(as_text(trade.symbol), as_text(record.sector(trade.symbol)), trade.opened, trade.closed, trade.invested),
            *(trade.result, "" if trade.return_pct is None else f"{trade.return_pct:z.2f}", trade.reason),
            str(any(each.distorts for each in record.missed_splits(trade.symbol, trade.opened, trade.closed))).lower(),
            *(record.board.label or "live", trade.plan_id, as_text(theses.get((trade.plan_id, trade.symbol), ""))),
            trade.dividends,
        )
        for trade in record.closed
    )
    header = (
        "symbol,sector,opened,closed,invested,profit,return_pct,reason,split_distorted,prices,plan,thesis,dividends"
    )
    return sheet(header, rows)


def cash_csv(record: Record) -> str:
    """Every change of cash or shares. The sums of its `shares` and `cash` columns are the present book."""
    rows = (
        (
            line.at.astimezone(record.calendar.zone).isoformat(timespec="seconds"),
            *(_kind(line.event), as_text(line.symbol), *map(plain, (line.shares, line.cash, line.balance))),
            record.board.label or "live",
        )
        for line in record.trade_book.cash_lines
    )
    return sheet("time,kind,symbol,shares,cash,balance,prices", rows)


def _kind(event: e.AnyEvent) -> str:
    match event:
        case e.Filled():
            return event.side
        case e.CashMoved() | e.Reorganized():
            return event.kind
    return "opening" if type(event) is e.AccountOpened else "correction"


def fills_csv(record: Record) -> str:
    rows = (
        (
            fill.executed_at.astimezone(record.calendar.zone).isoformat(timespec="seconds"),
            *(as_text(fill.symbol), fill.side, *map(plain, (fill.qty, fill.price, fill.fee, fill.fee_qty))),
            *(fill.reason, record.board.label or "live"),
        )
        for entry in record.entries
        if type(fill := entry.event) is e.Filled
    )
    return sheet("time,symbol,side,qty,price,fee,fee_qty,reason,prices", rows)


def as_text(value: str) -> str:
    """Stops text from being read as a formula, also after a semicolon, where some spreadsheets start a new cell."""
    parts = one_line(value).split(";")
    return ";".join(f"'{part}" if part.lstrip(' "').startswith(_STARTS_A_FORMULA) else part for part in parts)


def sheet(header: str, rows: Iterable[Sequence[object]]) -> str:
    text = io.StringIO()
    csv.writer(text).writerows([header.split(","), *rows])
    return f"\ufeff{text.getvalue()}"  # Excel needs the byte order mark to read the file as UTF-8.
