"""Times `bullpen run` as whole processes, in fresh clones of a bare remote on this disk, against the stand-in Alpaca.

The clone is made before the timing starts, and only Alpaca's requests are delayed, not git's.
"""

import os
import shutil
import sys
import tempfile
import time
from contextlib import ExitStack
from datetime import date
from decimal import Decimal
from itertools import count
from pathlib import Path
from statistics import median

import click
from msgspec.structs import replace

from bot.adapters.brokers.alpaca_activities import Cursor
from bot.adapters.clocks import SimulatedClock
from bot.adapters.files.folder import load_dataset
from bot.adapters.stores.memory import MemoryStore
from bot.cli.desks import find_profile
from bot.cli.output import Table, show
from bot.core import events as e
from bot.core.ids import account_hash
from bot.lab.backtest import Backtest, Span
from bot.lab.synthetic import write_market
from bot.ledger.ledger import Ledger
from tests.support.git import commit_files, git
from tests.support.live_desk import LiveDesk
from tests.support.proxy import Proxy

LATENCY_S = 0.1
FILL_DELAY_S = 0.5
HOLDINGS = [f"H{letter}" for letter in "ABCDEFGHIJKLMNOPQRST"]
# Late in a month, when the part of a ledger that a run replays is at its longest.
TEN_YEARS_END, FIRST_DAY = date(2026, 3, 20), date(2026, 3, 23)
WEEK = ("Mon", "Tue", "Wed", "Thu", "Fri")


def timed_run(desk: LiveDesk, when: str, latency_s: float, done: list[str]) -> tuple[float, int]:
    """Seconds and requests."""
    clone, before = desk.at(when).fresh_clone(), len(desk.alpaca.requests)
    desk.proxy.latency_s, start = latency_s, time.perf_counter()
    ran = desk.run(process=True, clone=clone)
    seconds, desk.proxy.latency_s = time.perf_counter() - start, 0
    assert ran.ok().json["done"] == done, ran.out
    return seconds, len(desk.alpaca.requests) - before


def fill_to_stop_s(desk: LiveDesk) -> float:
    """On the stand-in's clock. The order fills a moment after it is accepted, so the run has to find that out."""
    desk.run("08:00").ok()
    desk.books.fill_in_pieces("AAPL", (FILL_DELAY_S, 24))
    timed_run(desk, "09:35", LATENCY_S, ["open"])
    buy, stop = desk.orders()
    return (stop.created_at - buy.created_at).total_seconds() - FILL_DELAY_S


def give_ten_years(desk: LiveDesk, folder: Path) -> int:
    """Puts a backtest's ledger and papers on main as this account's past, and returns the number of events."""
    write_market(folder, TEN_YEARS_END.replace(year=TEN_YEARS_END.year - 10), TEN_YEARS_END, symbols=20, seed=1)
    past = Backtest(load_dataset(folder), find_profile(desk.owner, "cautious"), Span())
    past.run()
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


def hold_twenty(desk: LiveDesk) -> None:
    desk.control("STATUS: RISK_OFF")
    for symbol in HOLDINGS:
        desk.books.hold(symbol, 10, 100)


def measure(new_desk) -> list[tuple[str, float, str, float | None]]:
    """Each row is what was measured, the figure, its unit and the goal that it must stay under."""
    gaps = [fill_to_stop_s(new_desk()) for _ in WEEK]
    young, old = new_desk(day=FIRST_DAY), new_desk(day=FIRST_DAY)
    events = give_ten_years(old, old.owner.with_name("prices"))
    for desk in (young, old):
        hold_twenty(desk)
    slow, ratios = [], []
    for day in WEEK:
        for desk in (young, old):
            desk.run(f"{day} 09:45").ok()
        slow.append(timed_run(young, "12:30", LATENCY_S, ["midday"]))
        # With no latency, which would hide the difference. A close also writes the ledger and the journal.
        old.run("12:30").ok()
        on_old, on_young = (timed_run(desk, "16:20", 0, ["close"])[0] for desk in (old, young))
        ratios.append(on_old / on_young)
    for desk in (young, old):
        assert len(desk.books.positions) == len(HOLDINGS)
        desk.assert_books_agree()
    idle = [timed_run(young, "Sat 12:00", 0, []) for _ in WEEK]
    return [
        ("Midday, 20 holdings", median(seconds for seconds, _ in slow), "s", 5),
        ("Midday, 20 holdings, most requests", max(requests for _, requests in slow), "requests", 40),
        ("From a fill to its stop, worst", max(gaps), "s", 2),
        (f"A close on ten years ({events:,} events) over one on a new ledger, no latency", median(ratios), "×", 1.5),
        ("An idle wake-up, no latency", median(seconds for seconds, _ in idle), "s", None),
    ]


@click.command(help=__doc__)
def main() -> None:
    os.environ.pop("BULLPEN_SPECS", None)  # Checking each answer against the specs would be timed too.
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # So would compiling the package, in every run.
    with tempfile.TemporaryDirectory() as top, ExitStack() as proxies:
        numbers = count()

        def new_desk(**how) -> LiveDesk:
            return LiveDesk(Path(top, str(next(numbers))), proxies.enter_context(Proxy()), **how)

        rows = measure(new_desk)
    missed = [goal is not None and figure >= goal for _, figure, _, goal in rows]
    cells = [
        (work, f"{figure:.3g} {unit}", goal and f"under {goal}", "MISSED" if miss else goal and "met")
        for (work, figure, unit, goal), miss in zip(rows, missed, strict=True)
    ]
    show([f"Medians of {len(WEEK)} runs, unless it says otherwise.", Table(("Work", ">Result", "Goal", ""), cells)])
    sys.exit(any(missed))


if __name__ == "__main__":
    main()
