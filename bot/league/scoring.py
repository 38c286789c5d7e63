"""The arithmetic of one round: ranks, the long-short book that they become, and what a formula would have earned.

Arrays have a column for each of the round's symbols, and NaN where a stock has no score or no price.
"""

import math
from collections.abc import Sequence
from datetime import date
from functools import cache

import numpy as np
from numpy.typing import NDArray

from bot.analytics.returns import Floats
from bot.analytics.significance import EDGES
from bot.league.record import VERSION, Column, Forecast, Round, RoundResult

WEEK, MONTH, QUARTER, YEAR = 5, 21, 63, 252  # In trading days.
MIN_STOCKS = 3  # An entrant that scores fewer stocks than this is not judged on that round.
RISKS = ("beta", "volatility")  # An entrant gets no credit for the returns that these risks explain.
TOP_RANK_IC = 0.07  # The largest weekly rank correlation that the test is sized for.
# The range of annual information ratios that the test bets on. A lower ratio would take decades to show, and the bet
# on a higher one would often be clipped.
LEAST_EDGE, MOST_EDGE = 1.0, 12.0


def scores_of(scored: Round, forecast: Forecast) -> Floats:
    """The forecast's scores, with -inf for stocks that a strategy left out. An empty forecast stays all NaN."""
    scores = np.array(forecast.scores, dtype=float)
    if scored.ranks_gaps_last(forecast) and not (left_out := np.isnan(scores)).all():
        scores[left_out] = -np.inf
    return scores


def ratios_to_bet_on(scored: Round) -> Floats:
    """The information ratios on which the test of skill bets during a round."""
    return EDGES if scored.has_first_rules else _edges_among(len(scored.symbols))


@cache
def _edges_among(stocks: int) -> Floats:
    """The information ratios to bet on. For a given skill, the ratio grows with the root of the number of stocks."""
    top = np.clip(TOP_RANK_IC * math.sqrt(52 * stocks), EDGES[-1], MOST_EDGE)
    edges: Floats = np.geomspace(LEAST_EDGE, top, len(EDGES))
    return edges


def ranks(values: Floats) -> Floats:
    """Each row's ranks, centred on zero, with ties sharing their mean. NaN stays NaN."""
    rows = np.atleast_2d(values)
    order = rows.argsort(axis=1)  # NaN sorts last.
    ordered, places = np.take_along_axis(rows, order, axis=1), np.arange(rows.shape[1])
    differs = ordered[:, 1:] != ordered[:, :-1]
    edge = np.ones((len(rows), 1), dtype=bool)
    first = np.maximum.accumulate(np.where(np.hstack((edge, differs)), places, 0), axis=1)
    last = np.minimum.accumulate(np.where(np.hstack((differs, edge)), places, len(places))[:, ::-1], axis=1)[:, ::-1]
    missing, centred = np.isnan(rows), np.empty(rows.shape)
    np.put_along_axis(centred, order, (first + last + 1 - (~missing).sum(axis=1, keepdims=True)) / 2, axis=1)
    centred[missing] = np.nan
    return centred.reshape(values.shape)


def ranks_among(ranked: Floats, chosen: NDArray[np.bool_]) -> Floats:
    """The ranks among the chosen stocks alone. Sorting is slow, so only rows that lose a stock are ranked again."""
    among, changed = np.where(chosen, ranked, np.nan), (~chosen & ~np.isnan(ranked)).any(axis=1)
    among[changed] = ranks(among[changed])
    return among


def rank_correlations(first: Floats, second: Floats) -> Floats:
    """Spearman's correlation of each pair of rows of ranks, over the stocks that both have. NaN where undefined."""
    both = ~(np.isnan(first) | np.isnan(second))
    one, other = (np.where(both, ranks_among(rows, both), 0) for rows in (first, second))
    spread = np.sqrt((one * one).sum(axis=-1) * (other * other).sum(axis=-1))
    defined = (spread > 0) & (both.sum(axis=-1) >= MIN_STOCKS)
    correlations: Floats = np.divide(
        (one * other).sum(axis=-1), spread, out=np.full(spread.shape, np.nan), where=defined
    )
    return correlations


def factors(close: Floats) -> dict[str, Column]:
    """Each stock's beta, volatility and past returns, from the closes before a round: a row a day, oldest first."""
    daily = np.diff(np.log(close[-QUARTER - 1 :]), axis=0)
    known = ~np.isnan(daily)
    days, daily = known.sum(axis=0), np.where(known, daily, 0)
    market = daily.sum(axis=1) / np.maximum(known.sum(axis=1), 1)
    with np.errstate(divide="ignore", invalid="ignore"):
        found = {
            "beta": market @ daily / (market**2 @ known),
            "volatility": np.where(days >= WEEK, np.sqrt((daily**2).sum(axis=0) / days), np.nan),
            "momentum_12m": _move(close, YEAR, MONTH),
            "momentum_6m": _move(close, YEAR // 2),
            "momentum_3m": _move(close, QUARTER),
            "last_week": _move(close, WEEK),
        }
    return {name: values.round(6).tolist() for name, values in found.items()}


def _move(close: Floats, since: int, until: int = 0) -> Floats:
    """Each stock's return from `since` trading days before the last close to `until` days before it."""
    return close[-1 - until] / close[-1 - since] - 1 if len(close) > since else np.full(close.shape[1], np.nan)


def settle(scored: Round, days: Sequence[date], daily: Floats) -> RoundResult:
    """`daily` holds each stock's total return from open to open, with a row for each of `days`.

    A stock whose price ends within the round keeps what it had made by then, and counts as average afterwards.
    """
    traded = ~np.isnan(daily)
    average = np.nansum(daily, axis=1, keepdims=True) / np.maximum(traded.sum(axis=1, keepdims=True), 1)
    total = np.where(traded.any(axis=0), np.nanprod(1 + daily, axis=0) - 1, np.nan)
    total -= np.nansum(total) / max(traded.any(axis=0).sum(), 1)

    exposures = {name: np.array(values, dtype=float) for name, values in scored.factors.items()}
    sizes = _sizes(exposures["volatility"])
    leads = np.where(traded, daily - average, 0) * sizes
    risks = _risks(exposures, sizes)[:, : 0 if scored.has_first_rules else None]
    formula = np.hstack((risks, _regressors(exposures, scored.sectors)))
    weights = _weights(np.array([scores_of(scored, forecast) for forecast in scored.forecasts]))
    books, neutral_books = ((weights @ _unexplained(leads, by).T).round(10).tolist() for by in (risks, formula))
    market = [] if scored.has_first_rules else average[:, 0].round(10).tolist()
    return RoundResult(VERSION, "", list(days), total.round(10).tolist(), books, neutral_books, market)


def _unexplained(leads: Floats, regressors: Floats) -> Floats:
    """The residuals of each day's excess returns, after a least-squares regression across the stocks."""
    fitted: Floats = leads @ regressors @ np.linalg.pinv(regressors.T @ regressors, hermitian=True) @ regressors.T
    return leads - fitted


def _risks(exposures: dict[str, Floats], sizes: Floats) -> Floats:
    """The regressors for beta and volatility: each stock's value less the average, times its position's size."""
    values = np.array([exposures[name] for name in RISKS])
    known = np.isfinite(values)
    mean = np.where(known, values, 0).sum(axis=1, keepdims=True) / np.maximum(known.sum(axis=1, keepdims=True), 1)
    columns: Floats = (np.where(known, values - mean, 0) * sizes).T
    return columns


def _weights(scores: Floats) -> Floats:
    """Turns ranks into a book that is $1 long and $1 short if every stock is scored, and smaller if fewer are."""
    answered = (~np.isnan(scores)).sum(axis=1, keepdims=True)
    scale = np.where(answered >= MIN_STOCKS, 8 / np.maximum(answered, 1) / scores.shape[1], 0)
    weights: Floats = np.nan_to_num(ranks(scores)) * scale
    return weights


def _sizes(volatility: Floats) -> Floats:
    """Sizes each stock inversely to its volatility, so that a few volatile stocks do not dominate the result."""
    known = volatility[volatility > 0]
    typical = np.median(known) if len(known) else 1.0
    sizes: Floats = typical / np.maximum(np.nan_to_num(volatility, nan=typical), typical / 2)
    return sizes


def _regressors(exposures: dict[str, Floats], sectors: list[str]) -> Floats:
    """A column for each sector, and two for each factor: its rank, and the cube, which stresses the extremes."""
    ranked = np.nan_to_num(ranks(np.array(list(exposures.values())))) * 2 / len(sectors)
    codes = {sector: code for code, sector in enumerate(dict.fromkeys(sectors))}
    members = np.eye(len(codes))[[codes[sector] for sector in sectors]]
    return np.hstack((members, ranked.T, (ranked * ranked * ranked).T))


def regressor_count(scored: Round) -> int:
    return len(set(scored.sectors)) + 2 * len(scored.factors) + (0 if scored.has_first_rules else len(RISKS))
