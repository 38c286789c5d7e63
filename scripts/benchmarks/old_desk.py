"""The light commands and the daily routines on a ten-year desk, beside a new one that holds the same 20 stocks.

Both trade on the stand-in Alpaca, with no latency to hide the difference, from fresh clones of a bare remote.
"""

import shutil
from collections.abc import Iterator
from datetime import date
from decimal import Decimal
from functools import partial
from pathlib import Path

from msgspec.structs import replace

from bot.adapters.brokers.alpaca_activities import Cursor
from bot.adapters.clocks import SimulatedClock
from bot.adapters.files.folder import load_dataset
from bot.adapters.stores.memory import MemoryStore
from bot.app.profiles import find_profile
from bot.core import events as e
from bot.core.ids import account_hash
from bot.ledger.ledger import Ledger
from bot.reports.journal import write_journal
from bot.simulation.backtest import Backtest
from bot.simulation.market import DateRange
from bot.simulation.synthetic import write_market
from scripts.benchmarks.live import hold_twenty, timed_routine
from scripts.benchmarks.timing import Row, paired, timed_on, typical
from tests.support.git import commit_files, git
from tests.support.live_desk import LiveDesk
from tests.support.proxy import Proxy

# Late in a month, when the part of a ledger that a run replays is at its longest.
TEN_YEARS_END, FIRST_DAY = date(2026, 3, 20), date(2026, 3, 23)
ROUTINES = {"premarket": "08:00", "open": "09:35", "midday": "12:30", "close": "16:20"}
DAYS = ("Tue", "Wed", "Thu")  # Monday adopts the holdings, and Friday has the weekly review too.
MOST_RATIO, LIGHT_S = 1.5, 0.4
# Each with what it must print. The wake-up comes before `due`, which reads the stand-in's time from what it leaves.
LIGHT = {
    "--help": "Usage",
    "status": "cautious",
    "check": "No mistakes",
    "run --profile cautious": "No routine was done",
    "workflow due": "Nothing is due",
}


def give_ten_years(desk: LiveDesk, folder: Path) -> int:
    """Puts a backtest's ledger and papers on main as this account's past, and returns the number of events."""
    write_market(folder, TEN_YEARS_END.replace(year=TEN_YEARS_END.year - 10), TEN_YEARS_END, symbols=20, seed=1)
    past = Backtest(load_dataset(folder), find_profile(desk.owner, "cautious"), DateRange())
    past.run()
    write_journal(past.store, "cautious", past.desk.ledger.book, past.desk.ledger.months, past.desk.calendar)
    past.store.save(desk.owner)
    (desk.owner / "memory/cautious/broker.json").unlink()
    shutil.rmtree(desk.owner / "memory/cautious/ledger")
    store, clock = MemoryStore(), SimulatedClock(desk.now())
    ledger = Ledger(store, "cautious", clock, past.desk.calendar)
    for entry in (entry for entries in past.desk.ledger.months.values() for entry in entries):
        clock.moment, event = entry.at, entry.event
        if isinstance(event, e.AccountOpened):
            event = replace(event, venue="alpaca", account=account_hash("alpaca", desk.books.id), label="")
        if not isinstance(event, e.Checkpointed):
            ledger.record(event)
    # The past ends flat, with the stand-in's cash and a cursor that Alpaca's client can read.
    book = ledger.book
    for order_id, order in list(book.orders.items()):
        ledger.record(e.OrderEnded(order_id, order.symbol, "cancelled", Decimal()))
    for symbol in list(book.holdings):
        ledger.record(e.Corrected("benchmark", symbol, Decimal()))
    cursor = str(Cursor(clock.moment, "", clock.moment, ()))
    ledger.record(e.CashMoved(cursor, clock.moment, "transfer", desk.books.cash - book.cash))
    ledger.write()
    store.save(desk.owner)
    commit_files(desk.owner, {}, "Ten years")
    git(desk.owner, "push", "-q")
    return ledger.seq


def routines(old: LiveDesk, new: LiveDesk, events: int) -> Iterator[Row]:
    runs = {(routine, desk): [] for routine in ROUTINES for desk in (old, new)}
    for day in DAYS:
        for routine, desk in runs:
            runs[routine, desk].append(timed_routine(desk, f"{day} {ROUTINES[routine]}", routine))
    for routine in ROUTINES:
        on_old, on_new = typical(runs[routine, old]), typical(runs[routine, new])
        ratio, work = on_old.seconds / on_new.seconds, f"`{routine}` on ten years ({events:,} events)"
        yield Row(work, f"{on_old}: {ratio:.2f}×", f"new desk {on_new}", f"{MOST_RATIO}×", ratio <= MOST_RATIO)


def light_commands(old: LiveDesk, new: LiveDesk, repeats: int) -> Iterator[Row]:
    clones = {desk: desk.at("Sat 12:00").fresh_clone() for desk in (old, new)}
    for command, words in LIGHT.items():
        jobs = [partial(timed_on, desk, *command.split(), clone=clone) for desk, clone in clones.items()]
        on_old, on_new = runs = paired(jobs, repeats)
        assert all(words in run.output for run in runs), runs
        met = all(run.seconds < LIGHT_S for run in runs)
        yield Row(f"`{command}` on ten years, nothing due", str(on_old), f"new desk {on_new}", f"{LIGHT_S} s", met)


def measure(market: Path | None, scratch: Path, repeats: int) -> Iterator[Row]:
    with Proxy() as one, Proxy() as other:
        old, new = LiveDesk(scratch / "old", one, day=FIRST_DAY), LiveDesk(scratch / "new", other, day=FIRST_DAY)
        for desk in (old, new):  # With a league, a round would be due on Saturday.
            git(desk.owner, "rm", "-q", "policy/league.toml")
            commit_files(desk.owner, {}, "Leave the league")
            git(desk.owner, "push", "-q")
        events = give_ten_years(old, scratch / "prices")
        for desk in (old, new):
            hold_twenty(desk)
            for time in ROUTINES.values():
                desk.run(time).ok()
        yield from routines(old, new, events)
        for desk in (old, new):
            desk.run("Fri 16:20").ok()
            desk.assert_books_agree()
        yield from light_commands(old, new, repeats)
