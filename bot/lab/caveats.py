"""What a reader must know before trusting a backtest's figures."""

from collections.abc import Iterator, Sequence
from datetime import date

from bot.core import events as e
from bot.core.spelling import counted
from bot.lab.backtest import Backtest


def caveats(backtest: Backtest, events: Sequence[e.AnyEvent], closes: Sequence[e.DayClosed]) -> Iterator[str]:
    desk = backtest.desk
    if desk.ledger.book.last_bought_on is None:
        yield f"Nothing was bought. {_why_nothing_was_bought(events)}"
    if empty := len(backtest.sessions) - len(closes):
        yield f"The folder has no prices at all for {counted(empty, 'trading day')}, so equity.csv lacks them."
    priced = [close.day for close in closes if close.benchmark_value]
    if priced and (priced[0], priced[-1]) != (closes[0].day, closes[-1].day):
        benchmark = desk.calendar.market.benchmark
        yield f"{benchmark} has prices only from {priced[0]} to {priced[-1]}, so its figures cover only those days."
    for symbol in desk.ledger.book.holdings:
        ended = date.fromordinal(int(backtest.dataset.bars[symbol].days[-1]))
        if ended < backtest.sessions[-1].day:
            yield f"{symbol} was held when its prices ended on {ended}, and is valued at that day's close."


def _why_nothing_was_bought(events: Sequence[e.AnyEvent]) -> str:
    for event in reversed(events):
        if isinstance(event, e.BuyJudged) and event.violations:
            return f"The last refusal was {event.violations[0]}."
        if isinstance(event, e.Researched) and event.notes:
            return event.notes[-1]
    return "No symbol became a candidate. That takes an uptrend, and 51 days of earlier prices to show it."
