"""Gives a finished backtest what the weekly reviews give a live desk: shadow books, published figures, a verdict."""

from collections.abc import Callable

from bot.lab.backtest import Backtest
from bot.lab.shadows.advance import advance
from bot.ledger.audit import publish
from bot.ledger.chain import VERSION, Head
from bot.ledger.history import Replayed
from bot.reports.scoreboard import Scoreboard, build_scoreboard


def score_backtest(
    test: Backtest, pickers: int, profiles: int, on_day: Callable[[], object] = lambda: None
) -> Scoreboard:
    desk, ledger, sectors = test.desk, test.desk.ledger, test.desk.universe.sectors()
    replayed = Replayed(ledger.book, Head(VERSION, ledger.seq, ledger.hash), ledger.months)
    entries = list(replayed.entries())
    advance(desk, entries, pickers, len(test.sessions), on_day)
    publish(desk.store, desk.profile.name, entries, ledger.hash, sectors)
    return build_scoreboard(desk.store, desk.profile.name, replayed, sectors, profiles)
