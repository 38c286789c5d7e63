"""Times `bullpen propose` as a whole process: in threads, with one worker, and with two.

Each run has a new desk, Redis and workers, so none reuses an answer. Workers are ready before the clock starts.
The prices are synthetic, so a symbol takes four calls, three of them in series. The exit code is 1 when the plans
differ, a symbol was left to threads, or two workers are under 1.7 times as fast as one. Run it on an idle machine.
"""

import argparse
import json
import os
import sys
import tempfile
import time
from contextlib import ExitStack
from datetime import date
from pathlib import Path

from bot.lab.synthetic import write_market
from tests.support.models import Models
from tests.support.workers import Redis, SweepDesk, Worker

CALL_S = 0.5
GOAL = 1.7
BUDGET = ("[budget]", "run_tokens = 50_000_000", "day_tokens = 50_000_000", "run_usd = 100", "day_usd = 100")


def measure(data: Path, workers: int, concurrency: int) -> tuple[float, float, int, dict]:
    symbols = sorted(file.stem for file in data.glob("daily/SYN*.csv"))
    with tempfile.TemporaryDirectory() as folder, Models(CALL_S) as models, ExitStack() as running:
        # Like a real trader, it picks a few. The stand-in's usual answer would buy all 200.
        models.on("trader", lambda call: (answer := call.good_answer()) | {"ideas": answer["ideas"][:10]})
        redis = running.enter_context(Redis(folder)) if workers else None
        desk = SweepDesk(Path(folder), data, models, redis, agents=BUDGET)
        for _ in range(workers):
            running.enter_context(Worker(desk.owner, concurrency))
        began, run = time.perf_counter(), desk.start("propose", "--symbols", ",".join(symbols))
        out, err = run.communicate()
        seconds = time.perf_counter() - began
    result = json.loads(out or "{}")
    if run.returncode or not result["plan"] or not all(study["assessment"] for study in result["packet"]["studies"]):
        sys.exit(f"With {workers} workers there was no plan, or a symbol was not assessed.\n{err[-2000:]}")
    if workers and (troubles := [note for note in result["packet"]["notes"] if "worker" in note.lower()]):
        sys.exit("\n".join(troubles))
    studies = [call for call in models.calls if call.symbol]
    return seconds, max(call.ended for call in studies) - studies[0].began, len(models.calls), result["plan"]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--symbols", type=int, default=200)
    parser.add_argument("--concurrency", type=int, default=8, help="Symbols at once in each worker.")
    given = parser.parse_args()
    print(f"{given.symbols} symbols, {given.concurrency} at once in each worker, {os.cpu_count()} cores.\n")
    print(
        "| Research | Whole process | Studies alone | Model calls | Same plan as threads | Load before |\n|"
        + "---|" * 6
    )
    times, plans = [], []
    with tempfile.TemporaryDirectory() as folder:
        write_market(Path(folder), date(2024, 3, 1), date(2025, 3, 31), given.symbols, seed=7)
        for workers, name in enumerate(("threads (16 symbols at once)", "one worker", "two workers")):
            load = os.getloadavg()[0]
            seconds, studying, calls, plan = measure(Path(folder), workers, given.concurrency)
            times.append(seconds)
            plans.append(plan)
            same = "yes" if plan == plans[0] else "NO"
            print(f"| {name} | {seconds:.1f} s | {studying:.1f} s | {calls} | {same} | {load:.1f} |", flush=True)
    gain = times[1] / times[2]
    print(f"\nTwo workers are {gain:.2f} times as fast as one. The goal is {GOAL}.")
    return int(gain < GOAL or any(plan != plans[0] for plan in plans))


if __name__ == "__main__":
    sys.exit(main())
