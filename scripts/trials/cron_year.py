"""Wakes the real routines of both shipped profiles and ten portfolios when the shipped cron lines would, for a year.

The market is synthetic and the engine is the heuristic. What was done or missed is read from the ledgers. The league
and a daily report with three debates are billed by their own schedules. Each job takes its time under act and its
simulated waits for Groq's free tier, as `scripts/rehearse minutes` saved them. GitHub bills it in whole minutes.
"""

import json
import random
import sys
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta
from itertools import cycle
from math import ceil
from pathlib import Path
from tempfile import TemporaryDirectory
from zoneinfo import ZoneInfo

import click
import yaml
from msgspec.structs import replace

from bot.adapters.brokers.local import LocalBroker
from bot.adapters.clocks import SimulatedClock
from bot.adapters.feeds.recorded import RecordedFeed, universe_of
from bot.adapters.files.dataset import Dataset
from bot.adapters.files.folder import load_dataset
from bot.adapters.files.policy import TEMPLATE, load_profiles
from bot.adapters.stores.git import PUSHES_A_BUY
from bot.adapters.stores.memory import MemoryStore
from bot.adapters.stores.push_rate import PUSHES_A_MINUTE
from bot.app.due import has_news_for_the_site, needs_a_run
from bot.app.venues import shares_a_job
from bot.cli.output import Table, show
from bot.core import events as e
from bot.core.calendar import DAY, Calendar
from bot.core.league import LEAGUE_FOLDER
from bot.core.market import STOCKS
from bot.core.paths import CONTROL_PATH
from bot.core.policy import AgentSettings, Profile
from bot.core.switch import record_switch
from bot.league import schedule
from bot.research.heuristic import Heuristic
from bot.research.strategies.strategy import Strategy, load_strategy
from bot.routines.desk import Desk, Mode, Services
from bot.routines.rebalance import note_strategy
from bot.routines.timetable import DAILY
from bot.routines.wake import wake
from bot.simulation.synthetic import write_market
from bot.watchlist.record import DailyReport
from bot.watchlist.schedule import report_due

WORKFLOW = Path(__file__).parents[2] / ".github/workflows/wake.yml"
JOB_SECONDS = Path(__file__).with_name("job_seconds.json")
DEFAULTS = AgentSettings()
FREE_MINUTES, ENOUGH_DAYS = 2000, 0.95
TAIL = 7 * DAY  # Wake-ups go on this long, so that the last days' misses can be reported.
PERIODS = ("daily", "weekly", "monthly")
STRONGEST = """REBALANCE = "{period}"

def weights(market, book):
    gains = market.close[-1] / market.close[-{days}]
    return {{market.symbols[at]: 0.2 for at in (-gains).argsort()[:5]}}
"""


@dataclass(frozen=True)
class Cron:
    max_delay_h: float = 0
    dropped: float = 0


class Minutes:
    """What GitHub would bill for each kind of job."""

    def __init__(self, extra_s: int = 0) -> None:
        measured = json.loads(JOB_SECONDS.read_text())
        self._rehearsed, self._waits, self._extra_s = measured["rehearsed"], measured["waits"], extra_s
        self.site = self.of("build") + self.of("deploy")

    def of(self, kind: str, wait_s: float | None = None) -> int:
        return ceil(
            (self._rehearsed[kind] + (self._waits.get(kind, 0) if wait_s is None else wait_s) + self._extra_s) / 60
        )

    def research(self, symbols: int) -> int:
        """Each profile waits as the first does, as if none reused another's answers, up to the research's deadline."""
        wait_s = self._waits["cautious"] * symbols / DEFAULTS.shortlist
        return self.of("research", min(wait_s, 60 * DEFAULTS.deadline_min))

    def of_events(self, events: list[e.Event], *, of_portfolios: bool) -> int:
        orders = [each.request for each in events if isinstance(each, e.OrderIntended)]
        if of_portfolios:
            return self.of("portfolio_orders" if orders else "portfolio_plain")
        # The rehearsed job bought one symbol. Each further buy waits its turn under GitHub's pace for pushes.
        further_buys = max(sum(order.side == "buy" for order in orders) - 1, 0)
        trading = self.of("orders", further_buys * 60 * PUSHES_A_BUY / PUSHES_A_MINUTE) if orders else 0
        symbols = sum(len(each.findings) for each in events if isinstance(each, e.Researched))
        return trading + self.research(symbols) if symbols else trading or self.of("plain")


@dataclass
class Figures:
    trading_days: int
    days_in_hours: int  # With a run of each shipped profile in market hours.
    done: int
    missed: int
    twice: int  # Routines settled twice, order ids used twice, and second entries into a symbol on a day.
    unreported: int  # Routines that were neither done nor reported as missed.
    fills: int
    worst_month: int  # Billed minutes.

    def passes(self) -> bool:
        enough = self.days_in_hours >= ENOUGH_DAYS * self.trading_days
        return enough and not self.twice and not self.unreported and self.worst_month <= FREE_MINUTES


PUNCTUAL, LATE = Cron(), Cron(19, 0.2)


def triggers(first: date, last: date, workflow: Path = WORKFLOW) -> Iterator[datetime]:
    for entry in yaml.safe_load(workflow.read_text(encoding="utf-8"))[True]["schedule"]:  # YAML reads `on` as true.
        minutes, hours, month_days, months, weekdays = entry["cron"].split()
        assert month_days == months == "*", "Only the minute, the hour and the weekday are simulated."
        for day in (first + n * DAY for n in range((last - first).days + 1)):
            if day.isoweekday() % 7 in _values(weekdays, 6):
                times = (time(hour, minute) for hour in _values(hours, 23) for minute in _values(minutes, 59))
                yield from (datetime.combine(day, at, ZoneInfo(entry["timezone"])).astimezone(UTC) for at in times)


def _values(field: str, highest: int) -> list[int]:
    ranges = [part.replace("*", f"0-{highest}").split("-") for part in field.split(",")]
    return [value for ends in ranges for value in range(int(ends[0]), int(ends[-1]) + 1)]


def arrivals(times: Iterator[datetime], cron: Cron, seed: int) -> list[datetime]:
    chance = random.Random(seed)
    kept = [at for at in times if chance.random() >= cron.dropped]
    return sorted(at + timedelta(seconds=round(chance.uniform(0, cron.max_delay_h * 3600))) for at in kept)


def market(first: date, last: date) -> Dataset:
    with TemporaryDirectory() as folder:
        write_market(Path(folder), first - 365 * DAY, last + 2 * TAIL, symbols=24, seed=1)
        return load_dataset(Path(folder))


def _profiles(portfolios: int) -> list[tuple[Profile, Strategy]]:
    """The shipped ones that are on, and then portfolios that each hold the five strongest over another span."""
    shipped = load_profiles(TEMPLATE)
    found = [(each, load_strategy(each.agents.strategy)) for each in shipped.values() if each.file.enabled]
    for number, period in zip(range(portfolios), cycle(PERIODS), strict=False):
        source = STRONGEST.format(period=period, days=20 + 10 * number).encode()
        found.append((replace(shipped["portfolio"], name=f"idea{number}"), load_strategy("strongest", source)))
    return found


def _open(dataset: Dataset, profile: Profile, strategy: Strategy, clock: SimulatedClock) -> Desk:
    """On the live routines, with its account open from the first day, so that every routine counts."""
    calendar, store = Calendar(profile.market), MemoryStore()
    store.write(CONTROL_PATH, b"STATUS: ACTIVE\n")
    feed = RecordedFeed(dataset, clock, calendar, costs=profile.costs)
    services = Services(
        broker=lambda _: LocalBroker(profile.name, feed, clock, calendar, costs=profile.costs),
        feed=lambda _: feed,
        engine=lambda _: Heuristic(profile.agents.position_pct),
        strategy=lambda _: strategy,
    )
    universe = universe_of(dataset, calendar)
    desk = Desk(Mode.DRILL, profile, universe, store, clock, calendar, services, reads_prose=False)
    with desk.gateway("set-up"):
        record_switch(store, profile.name)
        note_strategy(desk)
    return desk


def simulate(
    dataset: Dataset, first: date, last: date, wake_ups: list[datetime], minutes: Minutes, portfolios: int = 0
) -> Figures:
    calendar, jobs = Calendar(STOCKS), dict[str, tuple[SimulatedClock, list[Desk]]]()
    for profile, strategy in _profiles(portfolios):
        job = "portfolios" if strategy.sets_weights else profile.name
        clock, desks = jobs.setdefault(job, (SimulatedClock(calendar.at(first)), []))
        desks.append(_open(dataset, profile, strategy, clock))
    billed = Counter(f"{at:%Y-%m}" for at in wake_ups for _ in range(minutes.of("due")))
    builds: set[datetime] = set()
    runs = {job: _live(*queue, wake_ups, minutes, billed, builds) for job, queue in jobs.items()}
    in_hours = set.intersection(*(days for job, days in runs.items() if job != "portfolios"))
    _reports(wake_ups, minutes, billed, builds)
    billed.update(f"{at:%Y-%m}" for at in builds for _ in range(minutes.site))
    _league(wake_ups, minutes, billed)
    days = {session.day for session in calendar.sessions(first, last)}
    totals = sum((_audit(desk, days) for _, desks in jobs.values() for desk in desks), Counter())
    counts = (totals[name] for name in ("done", "missed", "twice", "unreported", "fills"))
    return Figures(len(days), len(days & in_hours), *counts, max(billed.values()))


def _live(
    clock: SimulatedClock,
    desks: list[Desk],
    wake_ups: list[datetime],
    minutes: Minutes,
    billed: Counter[str],
    builds: set[datetime],
) -> set[date]:
    """Bills the jobs of one queue, and returns the days on which one began in market hours. Adds to `builds`."""
    days, woken = set(), list[Desk]()
    for at in wake_ups:
        queued = at < clock.moment  # The job before it is still running, so the files do not yet say "done".
        clock.moment = max(at, clock.moment)
        if not (due := [desk for desk in desks if needs_a_run(desk) or (queued and any(desk is d for d in woken))]):
            continue
        woken, events = due, list[e.Event]()
        for desk in woken:
            if session := desk.calendar.open_session(clock.moment):
                days.add(session.day)
            if has_news_for_the_site(desk):
                builds.add(at)
            before = len(desk.ledger.recorded)
            result = wake(desk)
            assert not (result.failures or result.problems), result
            events += [entry.event for entry in desk.ledger.recorded[before:]]
        taken = minutes.of_events(events, of_portfolios=shares_a_job(desks[0]))
        billed[f"{at:%Y-%m}"] += taken
        clock.sleep(60 * taken)
    return days


def _league(wake_ups: list[datetime], minutes: Minutes, billed: Counter[str]) -> None:
    """Bills the league's jobs by its own schedule, which needs only the names of the files that they would leave."""
    store = MemoryStore()
    for at in wake_ups:
        if schedule.is_due(store, at, may_start=True):
            for day in schedule.results_due(store, at):
                store.write(f"{LEAGUE_FOLDER}/results/{day}.json", b"{}")
            if coming := schedule.round_due(store, at):
                store.write(f"{LEAGUE_FOLDER}/rounds/{coming}.json", b"{}")
            billed[f"{at:%Y-%m}"] += minutes.of("league", None if coming else 0)


def _reports(wake_ups: list[datetime], minutes: Minutes, billed: Counter[str], builds: set[datetime]) -> None:
    last = None
    for at in wake_ups:
        if day := report_due(last, at):
            last = DailyReport(1, day, at, [], [], [])
            billed[f"{at:%Y-%m}"] += minutes.of("report")
            builds.add(at)


def _audit(desk: Desk, days: set[date]) -> Counter[str]:
    events = [entry.event for entry in desk.ledger.recorded]
    routines = [each for each in events if isinstance(each, e.RoutineDone | e.RoutineMissed) and each.day in days]
    settled = Counter((each.routine, each.day) for each in routines)
    orders = Counter(each.request.client_id for each in events if isinstance(each, e.OrderIntended))
    fills = [each for each in events if isinstance(each, e.Filled)]
    entries = Counter((each.symbol, each.executed_at.date()) for each in fills if each.side == "buy")
    return Counter(
        done=sum(isinstance(each, e.RoutineDone) for each in routines),
        missed=sum(isinstance(each, e.RoutineMissed) for each in routines),
        twice=sum(count - 1 for counts in (settled, orders, entries) for count in counts.values()),
        unreported=sum((routine, day) not in settled for routine in DAILY for day in days),
        fills=len(fills),
    )


@click.command(help=__doc__)
@click.option("--year", default=2026, show_default=True)
@click.option("--seeds", default=5, show_default=True, help="Years of late cron to draw.")
@click.option("--extra-seconds", default=15, show_default=True, help="Added to each job, for a runner's start.")
@click.option("--portfolios", default=10, show_default=True, help="They rebalance daily, weekly and monthly in turn.")
def main(year: int, seeds: int, portfolios: int, extra_seconds: int) -> None:
    first, last = date(year, 1, 1), date(year, 12, 31)
    dataset, minutes = market(first, last), Minutes(extra_seconds)
    cases = {"punctual": (PUNCTUAL, 0)} | {f"late, seed {seed}": (LATE, seed) for seed in range(1, seeds + 1)}
    results = {
        name: simulate(dataset, first, last, arrivals(triggers(first, last + TAIL), cron, seed), minutes, portfolios)
        for name, (cron, seed) in cases.items()
    }
    columns = ("Cron", ">Days run in hours", ">Done", ">Missed", ">Twice", ">Unreported", ">Fills", ">Worst month, min")
    rows = [
        (
            name,
            f"{f.days_in_hours} of {f.trading_days}",
            f.done,
            f.missed,
            f.twice,
            f.unreported,
            f.fills,
            f.worst_month,
        )
        for name, f in results.items()
    ]
    show([f"Late: each trigger is delayed 0 to {LATE.max_delay_h} h, and {LATE.dropped:.0%} are dropped."])
    show([Table(columns, rows)])
    kinds = ("due", "orders", "plain", "portfolio_orders", "portfolio_plain", "league", "report")
    jobs = {
        f"research on {DEFAULTS.shortlist} symbols": minutes.research(DEFAULTS.shortlist),
        "dashboard": minutes.site,
    }
    jobs |= {kind.replace("_", " "): minutes.of(kind) for kind in kinds}
    show([f"Billed minutes a job: {', '.join(f'{name} {taken}' for name, taken in jobs.items())}."])
    sys.exit(not all(figures.passes() for figures in results.values()))


if __name__ == "__main__":
    main(prog_name="scripts/cron-year")
