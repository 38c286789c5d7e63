"""Random agents must rank evenly among the pickers, and an agent that sees next week's prices must be found.

The credit must go to the part that sees them, the strategy or the roles, and not to the other.
"""

import argparse
import math
import os
import sys
import time
from datetime import date
from pathlib import Path

import numpy as np

from bot.adapters.files.folder import load_dataset
from bot.adapters.files.policy import TEMPLATE, load_profiles
from bot.analytics.credit import part_leads
from bot.analytics.shadow_record import ShadowFiles
from bot.analytics.significance import standings
from bot.core.errors import BullpenError
from bot.simulation.backtest import Backtest
from bot.simulation.market import DateRange
from bot.simulation.shadows.advance import PICKERS, score_backtest, work_out
from tests.support.known_agents import by_lot, by_next_week, foresighted_agent, random_agent, two_part_agent

PROFILES = 2
KOLMOGOROV_99 = 1.63
WEEKLY_LIMIT_S = 20


def year(number):
    return DateRange(date(number, 1, 1), date(number, 12, 31))


def ranks_are_even(dataset, profiles, years, agents, pickers):
    places, ever_ahead = [], 0
    for seed in range(agents):
        profile, span = profiles[seed // len(years) % len(profiles)], year(years[seed % len(years)])
        board = score_backtest(random_agent(dataset, profile, span, seed), pickers, PROFILES)
        places.append(board.verdict.rank.place)
        ever_ahead += "ahead" in board.shadows.standings
    counts = np.bincount(places, minlength=pickers + 2)[1:]
    gap = np.abs(counts.cumsum() / agents - np.arange(1, pickers + 2) / (pickers + 1)).max()
    limit = KOLMOGOROV_99 / math.sqrt(agents)
    print(f"{agents} random agents, a year each, among {pickers} pickers")
    print(f"  by quarter of the ranks, best first: {[int(each.sum()) for each in np.array_split(counts, 4)]}")
    print(f"  mean place {np.mean(places):.1f}, where even is {pickers / 2 + 1:.1f}")
    print(f"  largest gap from even {gap:.2f}, allowed {limit:.2f}; ever called ahead: {ever_ahead}")
    return gap <= limit and ever_ahead <= math.ceil(0.05 * agents)


def foresight_is_found(dataset, profiles, years, pickers):
    found = []
    print("An agent that is shown next week's prices, a year each")
    for count, number in enumerate(years):
        profile = profiles[count % len(profiles)]
        board = score_backtest(foresighted_agent(dataset, profile, year(number)), pickers, PROFILES)
        verdict, past = board.verdict, board.shadows.standings
        since = f" from day {past.index('ahead') + 1}" if "ahead" in past else ""
        print(f"  {number} {profile.name}: {verdict.standing}{since}, place {verdict.rank.place} of {pickers + 1}")
        found.append(verdict.standing == "ahead")
    return np.mean(found) >= 0.8


def credit_goes_to_the_skilled_part(dataset, profiles, years, agents, skilled):
    other = "roles" if skilled == "strategy" else "strategy"
    found = credited = blamed = together = 0
    for seed in range(agents):
        profile, span = profiles[seed // len(years) % len(profiles)], year(years[seed % len(years)])
        test = two_part_agent(dataset, profile, span, **{skilled: by_next_week(dataset), other: by_lot(seed)})
        board = score_backtest(test, 3, PROFILES)
        leads = dict(zip(("strategy", "roles"), part_leads(ShadowFiles(test.store, profile.name).read()), strict=True))
        past = standings(leads[other], profiles=PROFILES, days_a_year=profile.market.days_a_year)
        found += getattr(board.credit, skilled).standing == "ahead"
        together += board.verdict.standing == "ahead"
        credited, blamed = credited + ("ahead" in past), blamed + ("behind" in past)
    print(f"{agents} agents, a year each, with foresight in the {skilled} and none in the {other}")
    print(f"  ahead together: {together}; the {skilled} credited: {found}")
    print(f"  the {other} ever credited, read daily: {credited}; ever blamed: {blamed}")
    return found >= 0.8 * agents and max(credited, blamed) <= math.ceil(0.05 * agents)


def a_week_is_quick(dataset, profile, number):
    test = Backtest(dataset, profile, year(number))
    test.run()
    entries = test.desk.ledger.recorded
    work_out(test.desk, entries, PICKERS, len(test.sessions) - 5)()
    started = time.perf_counter()
    work_out(test.desk, entries)()
    took, size = time.perf_counter() - started, len(test.store.read(f"memory/{profile.name}/shadows/books.json"))
    print(f"A week's advance of {PICKERS} pickers ({profile.name}): {took:.2f} s; books.json has {size // 1000} kB")
    return took < WEEKLY_LIMIT_S


def main():
    parser = argparse.ArgumentParser(prog="scripts/shadow-check", description=__doc__)
    parser.add_argument("--data", type=Path, default=os.environ.get("BULLPEN_MARKET"), help="default: BULLPEN_MARKET")
    parser.add_argument("--agents", type=int, default=60, help="random agents")
    parser.add_argument("--pickers", type=int, default=19, help="for each agent")
    options = parser.parse_args()
    if not options.data or options.agents < 1 or options.pickers < 3:
        parser.error("give a data folder, at least 1 agent and at least 3 pickers")
    dataset = load_dataset(options.data)
    profiles = [each for each in load_profiles(TEMPLATE).values() if each.file.enabled]
    days = np.concatenate([bars.days for bars in dataset.bars.values()])
    years = list(range(date.fromordinal(days.min()).year + 1, date.fromordinal(days.max()).year))
    if not years:
        parser.error("the prices must cover a whole calendar year, with some days before and after it")
    passed = [
        ranks_are_even(dataset, profiles, years, options.agents, options.pickers),
        foresight_is_found(dataset, profiles, years, options.pickers),
        credit_goes_to_the_skilled_part(dataset, profiles, years, options.agents, "strategy"),
        credit_goes_to_the_skilled_part(dataset, profiles, years, options.agents, "roles"),
        a_week_is_quick(dataset, profiles[0], years[-1]),
    ]
    print("Passed." if all(passed) else "FAILED.")
    return not all(passed)


if __name__ == "__main__":
    try:
        sys.exit(main())
    except BullpenError as error:
        sys.exit(str(error))
