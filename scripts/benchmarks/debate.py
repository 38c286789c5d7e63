"""Measures `bullpen propose` as a whole process, against a loopback model that answers at full length.

Evidence for all four analysts is fetched over HTTPS from stand-ins, and the model is called through Groq's SDK.
Characters count the system text, the prompt and the schema. The exit code is 1 when a goal is missed.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path
from statistics import median

from tests.support.models import Models
from tests.support.models_desk import evidence_desk
from tests.support.proxy import Proxy

CALL_S = 0.5
SYMBOLS = ("AAPL", "MSFT", "NVDA", "AMZN", "GOOGL", "META", "JPM", "XOM", "JNJ", "CAT")
# A child's peak memory starts from its parent's, so a small process stands between this one and the one measured.
STOPWATCH = """
import json, resource, subprocess, sys, time
began = time.perf_counter()
done = subprocess.run(sys.argv[1:], capture_output=True, text=True)
seconds, used = time.perf_counter() - began, resource.getrusage(resource.RUSAGE_CHILDREN)
mib = used.ru_maxrss / 2 ** (20 if sys.platform == "darwin" else 10)
print(json.dumps([done.returncode, done.stdout, done.stderr, seconds, used.ru_utime + used.ru_stime, mib]))
"""


@dataclass
class Run:
    calls: int
    in_series: int
    characters: int
    seconds: float
    cpu_seconds: float
    mib: float


def measure(count: int, rounds: int) -> Run:
    symbols = SYMBOLS[:count]
    with tempfile.TemporaryDirectory() as folder, Proxy() as proxy, Models(CALL_S) as models:
        live = evidence_desk(Path(folder), proxy, symbols, remote=False).at("08:00")
        command = [sys.executable, "-P", "-m", "bot", "propose", "--profile", "cautious", "--desk", str(live.owner)]
        command += ["--symbols", ",".join(symbols), "--rounds", str(rounds), "--json", *models.flags]
        with live.real_time():
            env = os.environ | proxy.env | live.secrets()
            timed = subprocess.check_output([sys.executable, "-c", STOPWATCH, *command], env=env)
    code, out, err, *figures = json.loads(timed)
    if code or not json.loads(out)["plan"] or len(models.calls) != count * (5 + 2 * rounds) + 2 + 3 * rounds:
        sys.exit(f"Not every role spoke once a round, or there was no plan: {len(models.calls)} calls.\n{err[-2000:]}")
    return Run(len(models.calls), models.in_series(), sum(len(call.text) for call in models.calls), *figures)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=3, help="Times are the median of this many runs.")
    runs = range(max(parser.parse_args().runs, 1))
    ones, three, tens = [measure(1, 1) for _ in runs], measure(1, 3), [measure(10, 1) for _ in runs]
    rows = [
        ("one symbol, one round: calls in series", "{:,}", 16, 6, max(run.in_series for run in ones)),
        ("the same: prompt characters", "{:,}", 194_169, 48_000, ones[0].characters),
        ("the same: whole process", "{:.1f} s", 11.2, 4.2, median(run.seconds for run in ones)),
        ("three full rounds: calls in series", "{:,}", 26, 10, three.in_series),
        ("the same: prompt characters", "{:,}", 496_660, 120_000, three.characters),
        ("ten symbols: whole process", "{:.1f} s", 86.5, 8, median(run.seconds for run in tens)),
        ("peak memory", "{:.0f} MiB", 173, 150, max(run.mib for run in (*ones, three, *tens))),
    ]
    print("| Work | TradingAgents 0.3.0 (recorded) | Goal | Bullpen |\n|---|---|---|---|")
    for work, form, peer, goal, ours in rows:
        print(
            f"| {work} | {form.format(peer)} | {form.format(goal)} | {form.format(ours)}{' MISSED' * (ours > goal)} |"
        )
    print()
    for name, some in (("One symbol", ones), ("Three rounds", [three]), ("Ten symbols", tens)):
        times = ", ".join(f"{run.seconds:.2f} s ({run.cpu_seconds:.2f} s of CPU)" for run in some)
        print(f"{name}: {some[0].calls} calls; {times}.")
    return int(any(ours > goal for *_, goal, ours in rows))


if __name__ == "__main__":
    sys.exit(main())
