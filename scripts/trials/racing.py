"""Eight `bullpen run` processes from eight clones race for one stand-in Alpaca account, and some are killed.

Beside the rounds, two holders are suspended until their leases have really expired, which takes five minutes.
"""

import argparse
import sys
import tempfile
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor, as_completed
from contextlib import contextmanager
from pathlib import Path
from random import Random

from tests.support.live_desk import LiveDesk
from tests.support.proxy import Proxy
from tests.support.race import MOMENTS, race, suspend

RACERS = 8
SUSPENSIONS = ("looking up the entry's id", "sending the entry")


@contextmanager
def desk(*, planned: bool) -> Iterator[LiveDesk]:
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder, Proxy() as proxy:
        live = LiveDesk(Path(folder), proxy)
        if planned:
            live.run("08:00").ok()
        yield live.at("09:35")


def one_round(number: int) -> tuple[int, str]:
    """Every fifth round races for the research too, and every second broker takes a finished order's id again."""
    random, moment = Random(number), [*MOMENTS, None][number % (len(MOMENTS) + 1)]
    with desk(planned=number % 5 != 0) as live:
        live.books.reuses_finished_ids = number % 2 == 0
        killed = race(live, RACERS, moment, [random.uniform(1, 10) for _ in range(2)])
    return killed, f"one entry, protected; {killed} killed{f', the holder {moment}' if moment else ''}"


def one_suspension(moment: str) -> tuple[int, str]:
    with desk(planned=True) as live:
        sent = suspend(live, moment, really_wait=True)
    return 0, f"one entry, protected; it sent {'only the order that it had pushed' if sent else 'nothing'}"


def main() -> int:
    parser = argparse.ArgumentParser(prog="scripts/race", description=__doc__)
    parser.add_argument("--rounds", type=int, default=50, help="default: 50")
    parser.add_argument("--jobs", type=int, default=2, help="rounds at a time; default: 2")
    parser.add_argument("--no-suspensions", action="store_true")
    options = parser.parse_args()
    moments = () if options.no_suspensions else SUSPENSIONS
    killed = failed = 0
    with ProcessPoolExecutor(options.jobs) as rounds, ProcessPoolExecutor(len(SUSPENSIONS)) as sleepers:
        names = {sleepers.submit(one_suspension, moment): f"Suspended while {moment}" for moment in moments}
        names |= {rounds.submit(one_round, number): f"Round {number}" for number in range(1, options.rounds + 1)}
        for future in as_completed(names):
            if error := future.exception():
                failed += 1
                print(f"{names[future]}: FAILED: {error!r}", flush=True)
            else:
                killed += future.result()[0]
                print(f"{names[future]}: {future.result()[1]}", flush=True)
    print(f"Rounds: {options.rounds}. Suspensions: {len(moments)}. Processes killed: {killed}. Failures: {failed}.")
    return bool(failed)


if __name__ == "__main__":
    sys.exit(main())
