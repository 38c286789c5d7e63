"""Skill or luck: a verdict on daily active returns that stays valid however often it is read.

An imaginary gambler starts with 1 and bets each day that the agents will beat the baseline. With no skill the game is
fair, and the chance that the gambler *ever* holds 40 is at most 1 in 40 (Ville's inequality). Another bets against
the agents. The constants are part of the test: tuning them to a record voids it. See docs/league.md.
"""

import math
from typing import Literal

import numpy as np
from msgspec import Struct

from bot.analytics.returns import Floats, Series, as_floats, growth_curve, total_return_pct
from bot.analytics.shadow_record import ShadowRecord
from bot.analytics.statistics import MIN_DAYS, moved
from bot.core.text import counted, percent

FALSE_ALARM_RATE = 0.05  # The chance of ever wrongly saying "ahead" of any profile. "Behind" has its own.
EDGES = np.geomspace(0.5, 4, 7)  # The gambler splits the money equally, to bet on each annual information ratio.
RECENT_DAYS = 20
MAX_SWING = 0.9  # No bet wins or loses more than this share in a day, so that no crash ends the test for good.
HORIZON_YEARS = 20

Standing = Literal["ahead", "behind", "indistinguishable", "too_early", "no_timing"]
BETA_DAYS, MIN_BETA_DAYS = 250, 20
BASELINE = "the average random picker"
NO_SHADOWS = "It is too early to tell skill from luck: the shadow books have not been run yet."


class Rank(Struct, frozen=True):
    place: int  # 1 is best, and `pickers + 1` worst.
    pickers: int


class Verdict(Struct, frozen=True):
    standing: Standing
    days: int  # The days on which the agents' and the baseline's returns differed.
    evidence_ahead: float  # E-values: the wealth of the bets on "ahead" and on "behind", which started at 1.
    evidence_behind: float
    evidence_needed: float
    more_days: int | None  # The days until a first reading or a decision. None if that is beyond HORIZON_YEARS.
    rank: Rank | None
    sentence: str


def rank_among(own_return: float, picker_returns: Series) -> Rank | None:
    """The agents' rank among the random pickers by total return. A tie gives the middle of the tied places."""
    lead = as_floats(picker_returns) - as_floats([own_return])
    return Rank(1 + int((lead > 0).sum() + (lead == 0).sum() // 2), len(lead)) if len(lead) else None


def judge(
    active: Series,
    *,
    profiles: int,
    days_a_year: int,
    edges: Floats = EDGES,
    rank: Rank | None = None,
    baseline: str = "the baseline",
) -> Verdict:
    """Tests `active`, the daily return less the baseline's. It must start on the first day, not on one picked later.

    `edges` may have a row for each day, if each row was fixed before its day.
    """
    history = standings(active, profiles=profiles, days_a_year=days_a_year, edges=edges)
    standing = history[-1] if history else "too_early"
    record, stakes = _bets(as_floats(active), edges, days_a_year)
    needed = float(_evidence_needed(profiles))
    ahead = behind = 1.0
    more_days: int | None = max(MIN_DAYS - len(record), 0)
    if standing != "too_early":
        ahead, behind = (float(_wealth(_log_wealths(side, stakes)[-1])) for side in (record, -record))
    if standing == "indistinguishable":
        more_days = _days_to_reach(needed, record if record.sum() > 0 else -record, stakes, len(active), days_a_year)
    sentence = _sentence(standing, len(active), more_days, days_a_year, rank, baseline)
    return Verdict(standing, len(record), ahead, behind, needed, more_days, rank, sentence)


def standings(active: Series, *, profiles: int | Floats, days_a_year: int, edges: Floats = EDGES) -> list[Standing]:
    """The standing at each day's close, as it was known on that day. `profiles` may give each day's own count."""
    needed, days = _evidence_needed(profiles), as_floats(active)
    judged = np.cumsum(moved(days)) >= MIN_DAYS
    history = np.full(len(days), "too_early", dtype=object)
    history[judged] = "indistinguishable"
    for standing, side in (("ahead", days), ("behind", -days)):
        # Bets are capped, so they can win while the total lead is negative. A verdict needs both to be positive.
        leads = np.cumsum(side * moved(side)) > 0
        history[judged & leads & (evidence(side, days_a_year, edges) >= needed)] = standing
    return list(history)


def evidence(active: Series, days_a_year: int, edges: Floats = EDGES) -> Floats:
    """The e-value for "ahead" at each day's close: the wealth of a bettor who started with 1."""
    days = as_floats(active)
    record, stakes = _bets(days, edges, days_a_year)
    wealth = _wealth(_log_wealths(record, stakes)) if len(record) > RECENT_DAYS else np.ones(len(record))
    by_day: Floats = np.concatenate(([1.0], wealth))[np.cumsum(moved(days))]
    return by_day


def _evidence_needed(profiles: int | Floats) -> Floats:
    if np.any(np.less(profiles, 1)):
        raise ValueError("the number of profiles must be at least 1")
    return np.asarray(np.divide(profiles, FALSE_ALARM_RATE))


def _bets(days: Floats, edges: Floats, days_a_year: int) -> tuple[Floats, Floats]:
    """The non-zero days, and each one's Kelly stakes, which equal the daily information ratios that are bet on."""
    stakes, counts = np.broadcast_to(edges / math.sqrt(days_a_year), (len(days), len(EDGES))), moved(days)
    return days[counts], stakes[counts]


def _log_wealths(record: Floats, stakes: Floats) -> Floats:
    """The log of the wealth that is bet on each information ratio, with a row for each day."""
    swings = np.clip(_in_risk_units(record)[:, None] * stakes, -MAX_SWING, MAX_SWING)
    return np.log1p(swings).cumsum(axis=0)


def _in_risk_units(record: Floats) -> Floats:
    """Divides each day's lead by the volatility of the days before it. The first days have no bet, and count as 0.

    It uses the larger of the recent and the all-time volatility, so bets shrink in a storm and do not grow in a calm.
    """
    squares = np.concatenate(([0.0], np.cumsum(record[:-1] ** 2)))
    all_time = squares[RECENT_DAYS:] / np.arange(RECENT_DAYS, len(record))
    recent = (squares[RECENT_DAYS:] - squares[:-RECENT_DAYS]) / RECENT_DAYS
    return np.concatenate((np.zeros(RECENT_DAYS), record[RECENT_DAYS:] / np.sqrt(np.maximum(all_time, recent))))


def _wealth(log_wealths: Floats) -> Floats:
    """The mean wealth of the bets. The log is capped so that overwhelming evidence does not overflow."""
    wealth: Floats = np.exp(np.minimum(log_wealths, 700)).mean(axis=-1)
    return wealth


def _days_to_reach(needed: float, record: Floats, stakes: Floats, elapsed: int, days_a_year: int) -> int | None:
    """Estimates the days until the evidence reaches `needed`, if the edge and the share of idle days stay the same."""
    log_wealths = _log_wealths(record, stakes)[-1]
    edge = record.mean() / math.sqrt(np.mean(record**2))
    daily_growth = (stakes[-1] * edge - stakes[-1] ** 2 / 2) * len(record) / elapsed
    waits = np.arange(5, HORIZON_YEARS * days_a_year, 5)
    enough = waits[_wealth(log_wealths + np.outer(waits, daily_growth)) >= needed]
    return int(enough[0]) if len(enough) else None


def _sentence(
    standing: Standing, elapsed: int, more_days: int | None, days_a_year: int, rank: Rank | None, baseline: str
) -> str:
    after = f"After {counted(elapsed, 'trading day')}"
    ranked = f", and they rank {_ordinal(rank.place)} of {rank.pickers + 1} among random pickers" if rank else ""
    if standing in ("ahead", "behind"):
        side = "ahead of" if standing == "ahead" else "behind"
        return f"{after}, the strategy and the roles together are {side} {baseline} by more than luck explains{ranked}."
    wait = waiting_time(more_days, days_a_year)
    if standing == "too_early":
        return f"It is too early to tell skill from luck: a first reading needs {wait} of trading."
    return (
        f"{after}, the agents' result against {baseline} is not distinguishable from luck{ranked}; "
        f"at this pace it would take {wait} to know."
    )


def waiting_time(days: int | None, days_a_year: int) -> str:
    """A verdict's `more_days`, in words."""
    if days is None:
        return f"more than {HORIZON_YEARS} years"
    years = days / days_a_year
    if years >= 1.5:
        return f"about {counted(round(years), 'more year')}"
    if years * 12 >= 1.5:
        return f"about {counted(round(years * 12), 'more month')}"
    return f"about {counted(max(round(years * 52), 1), 'more week')}"


def _ordinal(number: int) -> str:
    ending = "th" if number % 100 in (11, 12, 13) else {1: "st", 2: "nd", 3: "rd"}.get(number % 10, "th")
    return f"{number}{ending}"


def active_returns(record: ShadowRecord) -> Floats:
    """The replay's return less the pickers' mean, and less what taking more of the universe's risk explains.

    In a rising market, higher exposure or higher beta would otherwise pass for skill.
    """
    days = record.days
    universe = as_floats([day.equal_weight_return for day in days])
    own = universe * as_floats([0, *(day.replay_exposure for day in days[:-1])])
    theirs = universe * as_floats([0, *(day.pickers_exposure for day in days[:-1])])
    leads = as_floats([day.replay_return - day.pickers_return for day in days]) - (own - theirs)
    return beta_adjusted(leads, own)


def correction_note(record: ShadowRecord, days_a_year: int) -> str:
    """Says why a high rank among the pickers can come with no evidence of skill, and a low one with some."""
    days = record.days
    own, theirs = np.mean([(day.replay_exposure, day.pickers_exposure) for day in days], axis=0)
    plain = np.mean([day.replay_return - day.pickers_return for day in days])
    before, after = (percent(100 * days_a_year * float(lead)) for lead in (plain, active_returns(record).mean()))
    return (
        f"The rank is by return alone, but the verdict is corrected for exposure and beta. The plans had {own:.0%} "
        f"exposure and the pickers {theirs:.0%}. Corrected, the plans' lead of {before} a year becomes {after}."
    )


def beta_adjusted(leads: Floats, market: Floats) -> Floats:
    """Takes out the leads' beta to the market. Beta is fitted on earlier days alone, so no past verdict changes."""

    def sums(values: Floats) -> Floats:
        return np.convolve(values, np.r_[0, np.ones(BETA_DAYS)])[: len(values)]

    invested = as_floats(market != 0)
    count = sums(invested)
    means = sums(market) / np.maximum(count, 1)
    covariance = sums(market * leads) - means * sums(invested * leads)
    variance = sums(market**2) - means**2 * count
    known = (count >= MIN_BETA_DAYS) & (variance > 0)
    betas: Floats = np.divide(covariance, variance, out=np.zeros(len(leads)), where=known)
    return leads - betas * market


def verdict_of(record: ShadowRecord, profiles: int, days_a_year: int) -> Verdict:
    own = round(total_return_pct(growth_curve([day.replay_return for day in record.days])), 4)
    rank = rank_among(own, record.picker_returns_pct)
    return judge(active_returns(record), profiles=profiles, days_a_year=days_a_year, rank=rank, baseline=BASELINE)
