"""The stocks that an entrant ranked highest and lowest in each round, and what they then did."""

from collections.abc import Mapping, Sequence
from datetime import date
from statistics import fmean

from msgspec import Struct

from bot.league.record import Forecast, Round, RoundResult, rounds_by_entrant
from bot.league.table import LeagueTable

PICKS_A_SIDE = 5


class Pick(Struct, frozen=True):
    symbol: str
    score: float
    excess_pct: float | None  # The stock's return less the average stock's. None while the round has no result.


class Picks(Struct, frozen=True):
    """The top or the bottom stocks of an entrant's ranking, with the most extreme score first."""

    stocks: list[Pick]
    more_tied: int  # How many more stocks have the same score as the last listed one.
    excess_pct: float | None  # The mean over the listed stocks.


class EntrantWeek(Struct, frozen=True):
    day: date
    is_waiting: bool  # The round has no result yet.
    rank_ic: float | None
    error: str
    best: Picks
    worst: Picks
    left_out: int  # How many stocks a strategy did not score. They tie for last, so `worst` is then empty.


def entrant_weeks(
    table: LeagueTable, rounds: Sequence[Round], results: Mapping[date, RoundResult]
) -> dict[str, list[EntrantWeek]]:
    """Every entrant's weeks, oldest first, under its name in the table."""
    rank_ics = {(row.name, point.day): point.rank_ic for row in table.entrants for point in row.race}
    return {
        name: [
            _week(each, each.forecasts[at], results.get(each.day), rank_ics.get((name, each.day))) for each, at in asked
        ]
        for name, asked in rounds_by_entrant(rounds).items()
    }


def _week(made: Round, forecast: Forecast, result: RoundResult | None, rank_ic: float | None) -> EntrantWeek:
    returns = result.returns if result else [None] * len(made.symbols)
    ranking = [
        Pick(symbol, score, None if excess is None else 100 * excess)
        for symbol, score, excess in zip(made.symbols, forecast.scores, returns, strict=True)
        if score is not None
    ]
    ranking.sort(key=lambda pick: -pick.score)
    if ranking and made.ranks_gaps_last(forecast) and (left_out := len(made.symbols) - len(ranking)):
        best, lower = _first(ranking, 2 * PICKS_A_SIDE), []
    else:
        best, left_out = _first(ranking, min(PICKS_A_SIDE, (len(ranking) + 1) // 2)), 0
        lower = ranking[len(best.stocks) + best.more_tied :]
    return EntrantWeek(made.day, not result, rank_ic, forecast.error, best, _first(lower[::-1], PICKS_A_SIDE), left_out)


def _first(ranking: list[Pick], count: int) -> Picks:
    listed = ranking[:count]
    known = [pick.excess_pct for pick in listed if pick.excess_pct is not None]
    more_tied = sum(pick.score == listed[-1].score for pick in ranking[count:])
    return Picks(listed, more_tied, fmean(known) if known else None)
