"""Times `bullpen propose` as a whole process: in threads, with one worker, and with two.

Each run has a new desk, Redis and workers, so none reuses an answer. Workers are ready before the clock starts.
The prices are synthetic, so a symbol takes four calls, three of them in series.
"""

import json
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack
from datetime import date
from pathlib import Path

from bot.simulation.synthetic import write_market
from scripts.benchmarks.timing import Row
from tests.support.models import Models
from tests.support.workers import BatchDesk, Redis, Worker

CALL_S = 0.5
GOAL = 1.7
SYMBOLS, AT_ONCE = 200, 8  # The second is for each worker.
BUDGET = ("[budget]", "run_tokens = 50_000_000", "day_tokens = 50_000_000", "run_usd = 100", "day_usd = 100")


def batch(data: Path, workers: int) -> tuple[float, float, int, dict]:
    symbols = sorted(file.stem for file in data.glob("daily/SYN*.csv"))
    with tempfile.TemporaryDirectory() as folder, Models(CALL_S) as models, ExitStack() as running:
        # Like a real trader, it picks a few. The stand-in's usual answer would buy all 200.
        models.on("trader", lambda call: (answer := call.good_answer()) | {"ideas": answer["ideas"][:10]})
        redis = running.enter_context(Redis(folder)) if workers else None
        desk = BatchDesk(Path(folder), data, models, redis, agents=BUDGET)
        for _ in range(workers):
            running.enter_context(Worker(desk.owner, AT_ONCE))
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


def measure(market: Path | None, scratch: Path, repeats: int) -> Iterator[Row]:
    """Once only, as the three take two minutes."""
    write_market(scratch, date(2024, 3, 1), date(2025, 3, 31), SYMBOLS, seed=7)
    times, plans = [], []
    for workers, name in enumerate(("threads (16 symbols at once)", "one worker", "two workers")):
        seconds, studying, calls, plan = batch(scratch, workers)
        times.append(seconds)
        plans.append(plan)
        figures = f"{seconds:.1f} s, of which the studies {studying:.1f} s; {calls} calls"
        goal = ("the threads' plan", plan == plans[0]) if workers else ()
        yield Row(f"{SYMBOLS} symbols, {name}", figures, "", *goal)
    gain = times[1] / times[2]
    yield Row("two workers over one", f"{gain:.2f}×", "", f"{GOAL}×", gain >= GOAL)
