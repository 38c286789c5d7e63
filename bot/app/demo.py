"""Runs the demo, and saves it as a desk."""

from datetime import date
from pathlib import Path

from bot.adapters.files.folder import load_dataset
from bot.adapters.files.policy import TEMPLATE, load_profiles
from bot.app.backtests import score_backtests
from bot.app.league.backtests import backtest_league
from bot.app.sites import build_site
from bot.core.ports import Progress
from bot.league.table import LeagueTable
from bot.ledger.history import collector_paused
from bot.reports.scoreboard import Scoreboard
from bot.simulation.backtest import Backtest
from bot.simulation.market import DateRange
from bot.simulation.saving import MARKER, MARKER_TEXT, check_out, save_desk, save_tables
from bot.simulation.synthetic import write_market

START, END, WARM_UP = date(2025, 1, 1), date(2025, 12, 31), date(2024, 1, 1)
REVERSAL = 0.4  # The planted mean reversion is unrealistically strong, so that one year of 24 stocks reveals it.
PLANTED = (
    f"PLANTED: each stock here gives back {REVERSAL:.0%} of its own move within a week. "
    "That suits reversal, and hurts trend, which the profiles follow."
)
ENTRANTS = ("trend", "momentum", "reversal")  # No model is entered, so the demo never spends an API key.


def run_demo(out: Path, shadows: int, progress: Progress) -> tuple[list[Backtest], list[Scoreboard], LeagueTable]:
    """Runs the shipped profiles and league on a synthetic year. `out` becomes a desk, with its pages in `site/`."""

    profiles = [profile for profile in load_profiles(TEMPLATE).values() if profile.file.enabled]
    profiles.sort(key=lambda profile: profile.file.delay_min)
    check_out(out, [profile.name for profile in profiles])
    out.mkdir(parents=True, exist_ok=True)
    (out / MARKER).write_text(MARKER_TEXT, encoding="utf-8")
    write_market(out / "data", WARM_UP, END, 24, seed=2, reversal=REVERSAL)
    with collector_paused():
        dataset = load_dataset(out / "data")
        tests = [Backtest(dataset, profile, DateRange(START, END)) for profile in profiles]
        with progress("Trading a synthetic year", sum(len(test.sessions) for test in tests)) as advance:
            for test in tests:
                test.run(advance)
        boards = score_backtests(tests, shadows, TEMPLATE, progress)
        for test in tests:
            save_desk(test, out, TEMPLATE / "policy")
            save_tables(test, out / test.desk.profile.name)
        league = backtest_league(dataset, out, desk=TEMPLATE, start=START, only=ENTRANTS, progress=progress)
        build_site(out, out / "site")
    return tests, boards, league.table
