"""The league table, recomputed from the stored record alone. It needs no key, no price and no random number."""

import math
from bisect import bisect_right
from collections.abc import Mapping, Sequence
from datetime import date
from itertools import combinations, pairwise

import numpy as np
from msgspec import Struct
from msgspec.structs import replace
from numpy.typing import NDArray

from bot.analytics.returns import Floats
from bot.analytics.significance import (
    EDGES,
    FALSE_ALARM_RATE,
    Standing,
    beta_adjusted,
    evidence,
    judge,
    standings,
    waiting_time,
)
from bot.core.market import STOCKS
from bot.core.text import counted, minus
from bot.league.record import Column, EntrantKind, Forecast, Round, RoundResult, rounds_by_entrant
from bot.league.scoring import (
    MIN_STOCKS,
    rank_correlations,
    ranks,
    ranks_among,
    ratios_to_bet_on,
    regressor_count,
    scores_of,
)

CAVEAT = "These are scores of forecasts, before trading costs."
ORDER = "The table is ordered by verdict and then by evidence, with those that left or failed last."
FORMULAS = "market, sector, momentum, last week's move and volatility"
MIN_ROUNDS = 8  # An entrant with fewer scored rounds gets no interval for its rank correlation.
MOST_NAMED = 3  # A sentence names at most this many entrants.
TIGHTEST_AT_ROUNDS = 52
YEAR = STOCKS.days_a_year


class CalibrationBin(Struct, frozen=True):
    forecast: float  # The mean probability given.
    happened: float  # The share of those stocks that beat the median.
    count: int


class RacePoint(Struct, frozen=True):
    day: date
    rank_ic: float | None  # The rank correlation in this round alone.
    evidence: float


class EntrantRow(Struct, frozen=True):
    name: str  # An entrant that was later changed has its last round's day after its name.
    kind: EntrantKind
    model: str  # Empty for a strategy or an outside entrant, as is `prompt`.
    prompt: str
    active: bool  # The entrant is in the latest round.
    first_round: date
    last_round: date
    rounds: int  # The number of rounds that the entrant answered and whose result is known.
    rounds_asked: int
    rounds_failed: int  # The number of rounds in which an error left the entrant with no score.
    has_failed: bool  # The entrant failed in most of its rounds, and the rest did not prove it ahead or behind.
    last_failure: str  # The error from the entrant's latest failed round.
    coverage_pct: float  # The share of the stocks that the entrant scored, over all its rounds.
    rank_ic: float | None
    rank_ic_low: float | None
    rank_ic_high: float | None  # A rank correlation above this is ruled out.
    standing: Standing
    first_ahead: date | None
    evidence: float
    more_days: int | None  # The trading days to a verdict, at the pace so far. None for never, or beyond twenty years.
    beyond_formulas: Standing
    first_beyond_formulas: date | None
    top_less_bottom_pct: float | None  # The best-scored fifth's weekly return, less the worst-scored fifth's.
    brier: float | None  # None unless the scores are probabilities. Always answering one half scores 0.25.
    calibration: list[CalibrationBin]
    tokens: int
    cost_usd: float
    error: str  # What went wrong in the entrant's latest round, if anything.
    verdict: str
    formulas_verdict: str
    race: list[RacePoint]


class PairRow(Struct, frozen=True):
    first: str
    second: str
    standing: Standing  # "ahead" means that the first entrant is better than the second.
    first_decided: date | None
    agreement: float | None  # The mean rank correlation of their scores.
    more_days: int | None
    verdict: str


class LeagueTable(Struct, frozen=True):
    headline: str
    caveat: str
    labels: list[str]  # Why the rounds are no live record, such as `backtest`. Empty if they are one.
    rules_changed: date | None  # The first round under today's rules, if earlier rounds were scored by others.
    rounds: int  # The number of rounds that have a result.
    open_rounds: list[date]
    first_round: date | None
    last_day: date | None
    stocks: int
    evidence_needed: float
    entrants: list[EntrantRow]  # The entrants are sorted as ORDER describes.
    pairs: list[PairRow]  # Every two entrants that have neither left nor failed. The decided pairs come first.


class _EntrantHistory:
    """One entrant's rounds, as arrays. A row of `scores` and of `returns` is a round with a result."""

    def __init__(self, asked: list[tuple[Round, int]], results: Mapping[date, RoundResult], width: int) -> None:
        self.first_day, self.last_day = asked[0][0].day, asked[-1][0].day
        latest = asked[-1][0]
        # With no more stocks than regressors, the factor regression fits any returns exactly, and so shows nothing.
        self.has_few_stocks = len(latest.symbols) <= regressor_count(latest)
        self.forecasts = [each.forecasts[at] for each, at in asked]
        done = [(each, at, results[each.day]) for each, at in asked if each.day in results]
        self.round_days = [each.day for each, _, _ in done]
        self.scores = _matrix([scores_of(each, each.forecasts[at]) for each, at, _ in done], width)
        self.returns = _matrix([result.returns for _, _, result in done], width)
        self.score_ranks, self.return_ranks = ranks(self.scores), ranks(self.returns)
        lengths = np.array([len(result.days) for _, _, result in done], dtype=int)
        self.ends = lengths.cumsum() - 1
        self.days = [day for _, _, result in done for day in result.days]
        self.first_rules = np.array([each.has_first_rules for each, _, _ in done], dtype=bool)
        self.first_rules_by_day = self.first_rules.repeat(lengths)
        self.edges = _matrix([ratios_to_bet_on(each) for each, _, _ in done], len(EDGES)).repeat(lengths, axis=0)
        market = np.array([value for _, _, result in done for value in result.market or [0.0] * len(result.days)])
        self.book = _hedged([value for _, at, result in done for value in result.books[at]], market)
        self.neutral_book = _hedged([value for _, at, result in done for value in result.neutral_books[at]], market)
        self.answers = (~np.isnan(self.scores)).sum(axis=1)
        waiting = _matrix([scores_of(each, each.forecasts[at]) for each, at in asked if each.day not in results], width)
        answers = self.answers.sum() + (~np.isnan(waiting)).sum()
        self.coverage_pct = float(100 * answers / max(sum(len(each.symbols) for each, _ in asked), 1))


def _hedged(returns: list[float], market: Floats) -> Floats:
    """Removes the long-short book's realised market beta, which remains because stocks' betas are only estimates."""
    book = np.array(returns)
    return beta_adjusted(book, market * (book != 0)) if returns else book


def league_table(rounds: Sequence[Round], results: Mapping[date, RoundResult]) -> LeagueTable:
    width = max((len(each.symbols) for each in rounds), default=0)
    histories = {name: _EntrantHistory(asked, results, width) for name, asked in rounds_by_entrant(rounds).items()}
    entered = sorted(history.first_day for history in histories.values())
    rows = [_row(name, history, entered, rounds[-1].day) for name, history in histories.items()]
    rows.sort(key=_place)
    compared = [row.name for row in rows if row.active and not row.has_failed]
    pairs = [_pair(first, second, histories, entered) for first, second in combinations(compared, 2)]
    return LeagueTable(
        headline=_headline(rows, len(results)),
        caveat=CAVEAT,
        labels=sorted({each.label for each in rounds} - {""}),
        rules_changed=next((later.day for earlier, later in pairwise(rounds) if later.v != earlier.v), None),
        rounds=len(results),
        open_rounds=[each.day for each in rounds if each.day not in results],
        first_round=rounds[0].day if rounds else None,
        last_day=max((result.days[-1] for result in results.values()), default=None),
        stocks=len(rounds[-1].symbols) if rounds else 0,
        evidence_needed=max(len(rows), 1) / FALSE_ALARM_RATE,
        entrants=rows,
        pairs=sorted(pairs, key=lambda pair: pair.standing not in ("ahead", "behind")),
    )


def _place(row: EntrantRow) -> tuple[bool, bool, int, bool, float, float, str]:
    """The sort key of the league table, as ORDER describes it."""
    verdict = ("ahead", "indistinguishable", "behind", "too_early").index(row.standing)
    return row.has_failed, not row.active, verdict, not row.rounds, -row.evidence, -(row.rank_ic or 0), row.name


def _matrix(columns: Sequence[Column | Floats], width: int) -> Floats:
    rows = np.full((len(columns), width), np.nan)
    for row, column in zip(rows, columns, strict=True):
        row[: len(column)] = column
    return rows


def _row(name: str, history: _EntrantHistory, entered: list[date], latest_round: date) -> EntrantRow:
    latest, entrants, edges = history.forecasts[-1], len(entered), history.edges
    verdict = judge(history.book, profiles=entrants, days_a_year=YEAR, edges=edges)
    past, past_neutral = _both_standings(history, _entrants_by(history.days, entered))
    neutral = _both_standings(history, entrants)[1][-1] if history.days else "too_early"
    weekly = rank_correlations(history.score_ranks, history.return_ranks)
    answered = ~np.isnan(weekly)
    mean = float(weekly[answered].mean()) if answered.any() else None
    margin = _margin(weekly[answered], history.answers[answered], entrants)
    low, high = (max(mean - margin, -1), min(mean + margin, 1)) if mean is not None and margin else (None, None)
    brier, calibration = _calibration(history, latest)
    race = evidence(history.book, YEAR, edges)[history.ends]
    failures = [forecast.error for forecast in history.forecasts if forecast.has_failed]
    is_active, is_decided = history.last_day == latest_round, verdict.standing in ("ahead", "behind")
    has_failed = 2 * len(failures) > len(history.forecasts) and not is_decided
    is_running = is_active and not has_failed
    row = EntrantRow(
        name=name,
        kind=latest.kind,
        model=latest.model,
        prompt=latest.prompt,
        active=is_active,
        first_round=history.first_day,
        last_round=history.last_day,
        rounds=int(answered.sum()),
        rounds_asked=len(history.forecasts),
        rounds_failed=len(failures),
        has_failed=has_failed,
        last_failure=failures[-1] if failures else "",
        coverage_pct=history.coverage_pct,
        rank_ic=mean,
        rank_ic_low=low,
        rank_ic_high=high,
        standing=verdict.standing,
        first_ahead=_first_day(history.days, past, "ahead"),
        evidence=float(race[-1]) if len(race) else 1.0,
        more_days=verdict.more_days if is_running else None,
        beyond_formulas=neutral,
        first_beyond_formulas=_first_day(history.days, past_neutral, "ahead"),
        top_less_bottom_pct=_top_less_bottom_pct(
            history.score_ranks[answered], history.returns[answered], history.first_rules[answered]
        ),
        brier=brier,
        calibration=calibration,
        tokens=sum(forecast.tokens for forecast in history.forecasts),
        cost_usd=sum(forecast.cost_usd for forecast in history.forecasts),
        error=latest.error,
        verdict="",
        formulas_verdict=_formulas_verdict(verdict.standing, neutral, history) if is_running or is_decided else "",
        race=[
            RacePoint(day, None if math.isnan(own) else own, held)
            for day, own, held in zip(history.round_days, weekly.tolist(), race.tolist(), strict=True)
        ],
    )
    return replace(row, verdict=_verdict(row, history))


def _entrants_by(days: list[date], entered: list[date]) -> Floats:
    """How many entrants had joined by each day. Each day's test corrects for that count, so past verdicts stay."""
    return np.array([bisect_right(entered, day) for day in days], dtype=float)


def _both_standings(history: _EntrantHistory, entrants: int | Floats) -> tuple[list[Standing], list[Standing]]:
    """The entrant's standing on each day: against luck, and after the common factors are taken out.

    The second can be "ahead" only when the first is, so that the two claims share one chance of a false alarm.
    """
    against_luck, neutral = (
        standings(book, profiles=entrants, days_a_year=YEAR, edges=history.edges)
        for book in (history.book, history.neutral_book)
    )
    may_add = history.first_rules_by_day | (np.array(against_luck, dtype=object) == "ahead")
    days = zip(neutral, may_add.tolist(), strict=True)
    return against_luck, ["indistinguishable" if each == "ahead" and not may else each for each, may in days]


def _first_day(days: list[date], past: list[Standing], *wanted: Standing) -> date | None:
    return next((day for day, standing in zip(days, past, strict=True) if standing in wanted), None)


def _margin(weekly: Floats, stocks: Floats, entrants: int) -> float | None:
    """Half the width of a confidence sequence for the mean: Robbins's normal mixture, which allows endless looks.

    The variance is at least that of pure noise, so that a few similar rounds cannot make the interval too narrow.
    """
    if (count := len(weekly)) < MIN_ROUNDS:
        return None
    variance = max(float(weekly.var(ddof=1)), float(np.mean(1 / (stocks - 1))))
    strength = -2 * math.log(FALSE_ALARM_RATE / entrants)
    prior = TIGHTEST_AT_ROUNDS / (strength + math.log(strength + 1))  # The prior's weight, in rounds.
    return math.sqrt(variance * (count + prior) * (math.log(1 + count / prior) + strength)) / count


def _top_less_bottom_pct(ranked: Floats, returns: Floats, first_rules: NDArray[np.bool_]) -> float | None:
    both = ~(np.isnan(ranked) | np.isnan(returns))
    ranked, returns, stocks = ranks_among(ranked, both), np.nan_to_num(returns), both.sum(axis=1, keepdims=True)
    top, bottom = (_best_fifth(side, stocks) for side in (ranked, -ranked))
    places = ranked[first_rules] / stocks[first_rules]  # From −0.5 to 0.5.
    top[first_rules], bottom[first_rules] = places >= 0.3, places <= -0.3
    if not (full := top.any(axis=1) & bottom.any(axis=1)).any():
        return None
    best, worst = (np.average(returns[full], axis=1, weights=fifth[full]) for fifth in (top, bottom))
    return float((best - worst).mean() * 100)


def _best_fifth(ranked: Floats, stocks: NDArray[np.int_]) -> Floats:
    """Each stock's weight in the top fifth, from 0 to 1. Stocks that tie at the cut-off share the remaining places."""
    places = np.rint(stocks / 5).astype(int)
    edge = np.take_along_axis(np.sort(ranked, axis=1), stocks - places, axis=1)  # NaN sorts last.
    inside, tied = ranked > edge, ranked == edge
    shares: Floats = inside + tied * (places - inside.sum(axis=1, keepdims=True)) / tied.sum(axis=1, keepdims=True)
    return shares


def _calibration(history: _EntrantHistory, latest: Forecast) -> tuple[float | None, list[CalibrationBin]]:
    """The Brier score, and how often each tenth of the probabilities came true."""
    both = ~(np.isnan(history.scores) | np.isnan(history.returns))
    if not (latest.probabilities and both.any()):
        return None, []
    given, beat = history.scores[both], (history.return_ranks > 0)[both]
    tenths = np.minimum(given * 10, 9).astype(int)
    chosen = (tenths == tenth for tenth in np.unique(tenths))
    bins = [CalibrationBin(float(given[its].mean()), float(beat[its].mean()), int(its.sum())) for its in chosen]
    return float(np.mean((given - beat) ** 2)), bins


def _pair(first: str, second: str, histories: dict[str, _EntrantHistory], entered: list[date]) -> PairRow:
    """Tests two entrants on the days that they share. Either could lead, so the correction counts each pair twice."""
    one, other, entrants = histories[first], histories[second], len(histories)
    own, others = _shared(one.days, other.days)
    days, lead = [one.days[at] for at in own], one.book[own] - other.book[others]
    rivals, edges = _entrants_by(days, entered), one.edges[own]
    past = standings(lead, profiles=rivals * (rivals - 1), days_a_year=YEAR, edges=edges)
    first_decided = _first_day(days, past, "ahead", "behind")
    verdict = judge(lead, profiles=entrants * (entrants - 1), days_a_year=YEAR, edges=edges)
    rounds, other_rounds = _shared(one.round_days, other.round_days)
    alike = rank_correlations(one.score_ranks[rounds], other.score_ranks[other_rounds])
    agreement = float(np.nanmean(alike)) if np.isfinite(alike).any() else None
    match verdict.standing:
        case "ahead" | "behind":
            better, worse = (first, second) if verdict.standing == "ahead" else (second, first)
            sentence = f"{better} is better than {worse}, by more than luck explains."
        case _ if unranked := _no_ranking(first, one) or _no_ranking(second, other):
            sentence = f"{first} and {second} cannot be compared. {unranked}"
        case "too_early" if agreement is not None and agreement > 0.9999:
            sentence = f"{first} and {second} rank the stocks alike."
        case "too_early":
            sentence = f"It is too early to compare {first} and {second}."
        case _:
            wait = waiting_time(verdict.more_days, YEAR)
            sentence = f"{first} and {second} cannot be told apart yet: at this pace it would take {wait}."
    return PairRow(first, second, verdict.standing, first_decided, agreement, verdict.more_days, sentence)


def _shared(days: list[date], other_days: list[date]) -> tuple[list[int], list[int]]:
    """The positions, in each of the two lists, of the days that are in both."""
    places = {day: at for at, day in enumerate(other_days)}
    own = [at for at, day in enumerate(days) if day in places]
    return own, [places[days[at]] for at in own]


def _no_ranking(name: str, history: _EntrantHistory) -> str:
    """Why the entrant can never get a verdict, such as giving every stock one score. Empty if it ranks stocks."""
    if not history.round_days or history.book.any():
        return ""
    scored = history.score_ranks[history.answers >= MIN_STOCKS]
    if not len(scored):
        return f"{name} cannot be judged: it has never scored {MIN_STOCKS} stocks in a round."
    if not np.nan_to_num(scored).any():
        return f"{name} cannot be judged: it has given every stock the same score."
    return f"{name} cannot be judged: there are too few stocks to tell skill from risk." * history.has_few_stocks


def _verdict(row: EntrantRow, history: _EntrantHistory) -> str:
    name, weeks, wait = row.name, counted(row.rounds, "week"), waiting_time(row.more_days, YEAR)
    if row.has_failed:
        return f"{name} failed in {row.rounds_failed} of {counted(row.rounds_asked, 'round')}, so it has no verdict."
    if unranked := _no_ranking(name, history):
        return unranked
    if row.standing in ("ahead", "behind"):
        side = "better" if row.standing == "ahead" else "worse"
        return f"{name} {'ranks' if row.active else 'ranked'} stocks {side} than luck explains, after {weeks}."
    if row.standing == "too_early":
        if not row.active:
            return f"{name} left with {weeks} scored, which is too few to judge it."
        return f"It is too early to judge {name}: a first reading needs {wait} of rounds."
    most = row.rank_ic_high
    ruled_out = "" if most is None else f" A rank correlation above {minus(f'{most:z.3f}')} is already ruled out."
    if not row.active:
        return f"{name} left after {weeks}, before it could be told from luck.{ruled_out}"
    return f"{name} cannot be told from luck after {weeks}: at this pace it would take {wait} to know.{ruled_out}"


def _formulas_verdict(standing: Standing, neutral: Standing, history: _EntrantHistory) -> str:
    if neutral == "ahead":
        return f"It adds something to a formula of {FORMULAS}."
    if neutral == "behind":
        return f"It is worse than luck once {FORMULAS} are taken out."
    if standing == "too_early":
        return ""
    if history.has_few_stocks:
        return "There are too few stocks to tell whether it adds to a formula."
    if np.sum(history.neutral_book**2) < np.sum(history.book**2) / 100:
        return f"It adds nothing to a formula: {FORMULAS} explain nearly all of it."
    return f"Nothing shows yet that it adds to a formula of {FORMULAS}."


def _headline(rows: list[EntrantRow], rounds: int) -> str:
    after = f"After {counted(rounds, 'week')}"
    if ahead := [row.name for row in rows if row.standing == "ahead"]:
        if len(ahead) > MOST_NAMED:
            return f"{after}, {len(ahead)} of {len(rows)} entrants rank stocks better than luck explains."
        names = " and ".join(filter(None, (", ".join(ahead[:-1]), ahead[-1])))
        return f"{after}, {names} {'ranks' if len(ahead) == 1 else 'rank'} stocks better than luck explains."
    if rows and all(row.has_failed for row in rows):
        return "Every entrant has failed."
    if any(row.standing != "too_early" for row in rows):
        return f"{after}, no entrant has been shown to beat luck."
    return f"{after}, it is too early to judge any entrant." if rounds else "No round has a result yet."
