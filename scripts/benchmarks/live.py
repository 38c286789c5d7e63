"""Times `bullpen run` in fresh clones of a bare remote on this disk, against the stand-in Alpaca.

Only Alpaca's requests are delayed, not git's.
"""

import json
import time
from collections.abc import Iterator
from pathlib import Path

from scripts.benchmarks.timing import Row, Run, timed_on, typical
from tests.support.live_desk import LiveDesk
from tests.support.proxy import Proxy

LATENCY_S = 0.1
FILL_DELAY_S = 0.5
HOLDINGS = [f"H{letter}" for letter in "ABCDEFGHIJKLMNOPQRST"]
DAYS = ("Mon", "Tue", "Wed", "Thu", "Fri")


def timed_routine(desk: LiveDesk, when: str, routine: str, latency_s: float = 0) -> Run:
    clone = desk.at(when).fresh_clone()
    # A job installs between its checkout and its run. Within a clone's own second, git hashes every file at each look.
    time.sleep(1)
    desk.proxy.latency_s = latency_s
    run = timed_on(desk, "run", "--profile", "cautious", "--json", clone=clone)
    desk.proxy.latency_s = 0
    assert json.loads(run.output)["done"] == [routine], run.output
    return run


def hold_twenty(desk: LiveDesk) -> None:
    desk.control("STATUS: RISK_OFF")
    for symbol in HOLDINGS:
        desk.books.hold(symbol, 10, 100)
    desk.hand_over()


def fill_to_stop_s(desk: LiveDesk) -> float:
    """On the stand-in's clock. The order fills a moment after it is accepted, so the run has to find that out."""
    desk.run("08:00").ok()
    desk.books.fill_in_pieces("AAPL", (FILL_DELAY_S, 24))
    timed_routine(desk, "09:35", "open", LATENCY_S)
    buy, stop = desk.orders()
    return (stop.created_at - buy.created_at).total_seconds() - FILL_DELAY_S


def middays(desk: LiveDesk, repeats: int) -> Iterator[Row]:
    hold_twenty(desk)
    runs, requests = [], []
    for day in DAYS[:repeats]:
        desk.run(f"{day} 09:45").ok()
        before = len(desk.alpaca.requests)
        runs.append(timed_routine(desk, "12:30", "midday", LATENCY_S))
        requests.append(len(desk.alpaca.requests) - before)
    assert len(desk.books.positions) == len(HOLDINGS)
    desk.assert_books_agree()
    run = typical(runs)
    yield Row("midday, 20 holdings, 100 ms a request", str(run), "", "under 5 s", run.seconds < 5)
    yield Row("the same: most requests", str(max(requests)), "", "under 40", max(requests) < 40)


def measure(market: Path | None, scratch: Path, repeats: int) -> Iterator[Row]:
    with Proxy() as proxy:
        yield from middays(LiveDesk(scratch / "midday", proxy), repeats)
    gaps = []
    for number in range(repeats):
        with Proxy() as proxy:
            gaps.append(fill_to_stop_s(LiveDesk(scratch / str(number), proxy)))
    yield Row(f"from a fill to its stop, worst of {repeats}", f"{max(gaps):.2f} s", "", "under 2 s", max(gaps) < 2)
