"""Measures `bullpen propose` as a whole process, against a loopback model that answers at full length.

Evidence for all four analysts is fetched over HTTPS from stand-ins, and the model is called through Groq's SDK.
Characters count the system text, the prompt and the schema.
"""

import json
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from scripts.benchmarks.timing import Row, Run, timed_on, typical
from tests.support.models import Models
from tests.support.models_desk import evidence_desk
from tests.support.proxy import Proxy

CALL_S = 0.5
SYMBOLS = ("AAPL", "MSFT", "NVDA", "AMZN", "GOOGL", "META", "JPM", "XOM", "JNJ", "CAT")


@dataclass
class Debate:
    in_series: int
    characters: int
    run: Run


def debate(count: int, rounds: int) -> Debate:
    symbols = SYMBOLS[:count]
    with tempfile.TemporaryDirectory() as folder, Proxy() as proxy, Models(CALL_S) as models:
        live = evidence_desk(Path(folder), proxy, symbols, remote=False).at("08:00")
        options = ["--symbols", ",".join(symbols), "--rounds", rounds, "--json", *models.flags]
        run = timed_on(live, "propose", "--profile", "cautious", *options)
    if not json.loads(run.output)["plan"] or len(models.calls) != count * (5 + 2 * rounds) + 2 + 3 * rounds:
        sys.exit(f"Not every role spoke once a round, or there was no plan: {len(models.calls)} calls.")
    return Debate(models.in_series(), sum(len(call.text) for call in models.calls), run)


def measure(market: Path | None, scratch: Path, repeats: int) -> Iterator[Row]:
    ones, three, tens = [debate(1, 1) for _ in range(repeats)], debate(1, 3), [debate(10, 1) for _ in range(repeats)]
    one, ten = (typical([each.run for each in some]) for some in (ones, tens))
    rows = [
        ("one symbol, one round: calls in series", "{:,}", 16, 6, max(each.in_series for each in ones)),
        ("the same: prompt characters", "{:,}", 194_169, 48_000, ones[0].characters),
        ("the same: whole process", "{:.1f} s", 11.2, 4.2, one.seconds),
        ("three full rounds: calls in series", "{:,}", 26, 10, three.in_series),
        ("the same: prompt characters", "{:,}", 496_660, 120_000, three.characters),
        ("ten symbols: whole process", "{:.1f} s", 86.5, 8, ten.seconds),
        ("peak memory", "{:.0f} MiB", 173, 150, max(run.mebibytes for run in (one, three.run, ten))),
    ]
    for work, form, peer, goal, ours in rows:
        reference = f"TradingAgents 0.3.0 {form.format(peer)} (recorded)"
        yield Row(work, form.format(ours), reference, form.format(goal), ours <= goal)
