"""Measures `propose` and `ask` as whole processes, against a loopback model that answers at full length.

Every source of evidence is fetched over HTTPS from stand-ins, and the model is called through Groq's SDK.
Characters count the system text, the prompt and the schema.
"""

import json
import shutil
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import get_args

from bot.core.calendar import DAY
from bot.core.evidence import SourceKind
from bot.research.dossiers import kinds_for
from bot.research.engine import ANALYSTS
from scripts.benchmarks.timing import Row, Run, paired, timed_on, typical
from scripts.trials.free_day import free_day
from tests.support.live_desk import LiveDesk
from tests.support.models import Models
from tests.support.models_desk import evidence_desk, set_agents
from tests.support.proxy import Proxy

CALL_S = 0.5
SYMBOLS = ("AAPL", "MSFT", "NVDA", "AMZN", "GOOGL", "META", "JPM", "XOM", "JNJ", "CAT")


@dataclass
class Debate:
    in_series: int
    characters: int
    run: Run


def open_desk(folder: Path, proxy: Proxy, symbols: tuple[str, ...], *, remote: bool) -> LiveDesk:
    """In market hours, when there is a gap and a latest trade to show."""
    live = evidence_desk(folder, proxy, symbols, remote=remote).at("09:40")
    for symbol in (*symbols, "SPY"):
        live.set_price(symbol, 200.37)
    return live.at("10:00")


def review_characters() -> int:
    """The longest prompts: a holding's review under a strategy has two more sources than a new idea."""
    with tempfile.TemporaryDirectory() as folder, Proxy() as proxy, Models() as models:
        live = open_desk(Path(folder), proxy, SYMBOLS, remote=False)
        settings = ['provider = "groq"', f'base_url = "{models.url}"', "rounds = 1", "shortlist = 1"]
        set_agents(live.owner, *settings)
        live.run().ok()
        (symbol,) = live.books.positions
        set_agents(live.owner, *settings, 'strategy = "reversal"')
        live.at("10:30").set_price(symbol, 201.13)  # A new price, so that no answer comes from the cache.
        models.calls.clear()
        models.change("trader", ideas=[{"symbol": symbol, "reason": "Add. " * 40, "action": "buy", "size": "double"}])
        result = live.bullpen("propose", "--profile", "cautious", "--symbols", symbol, "--json").ok().json
    kinds = {source["kind"] for source in result["packet"]["studies"][0]["sources"]}
    if kinds != set(get_args(SourceKind)) or len(models.calls) != 12:
        sys.exit(f"The review had the sources {sorted(kinds)}, and took {len(models.calls)} calls.")
    return sum(len(call.text) for call in models.calls)


def debate(count: int, rounds: int) -> Debate:
    symbols = SYMBOLS[:count]
    with tempfile.TemporaryDirectory() as folder, Proxy() as proxy, Models(CALL_S) as models:
        live = open_desk(Path(folder), proxy, SYMBOLS, remote=False)
        options = ["--symbols", ",".join(symbols), "--rounds", rounds, "--json", *models.flags]
        run = timed_on(live, "propose", "--profile", "cautious", *options)
    result = json.loads(run.output)
    kinds = [source["kind"] for source in result["packet"]["studies"][0]["sources"]]
    if tuple(kinds) != kinds_for(*ANALYSTS) or "unavailable" in models.asked("research_manager")[0].prompt:
        sys.exit(f"Some evidence was missing. The sources were {kinds}.")
    if not result["plan"] or len(models.calls) != count * (5 + 2 * rounds) + 2 + 3 * rounds:
        sys.exit(f"Not every role spoke once a round, or there was no plan: {len(models.calls)} calls.")
    return Debate(models.in_series(), sum(len(call.text) for call in models.calls), run)


def ask_runs(repeats: int, *, has_sec: bool) -> list[Run]:
    """`ask` on one symbol and on ten, with the default rounds of a provider that has no quota."""
    with tempfile.TemporaryDirectory() as folder, Proxy() as proxy, Models(CALL_S) as models:
        # `ask` goes by the host's clock, so the stand-ins must too.
        live = evidence_desk(Path(folder), proxy, SYMBOLS, remote=False, day=datetime.now(UTC).date() + DAY)
        live.moment = datetime.now(UTC)
        live.env |= {} if has_sec else {"SEC_USER_AGENT": ""}

        def asked(symbols: tuple[str, ...]) -> Run:
            shutil.rmtree(live.owner / ".bullpen", ignore_errors=True)  # No answer may come from the cache.
            models.calls.clear()
            run = timed_on(live, "ask", *symbols, "--json", *models.flags)
            if len(models.calls) != len(symbols) * (10 + has_sec):
                sys.exit(f"Not every role spoke once a round: {len(models.calls)} calls on {len(symbols)} symbols.")
            return run

        return paired([partial(asked, SYMBOLS[:1]), partial(asked, SYMBOLS)], repeats)


def measure(market: Path | None, scratch: Path, repeats: int) -> Iterator[Row]:
    ones, three, tens = [debate(1, 1) for _ in range(repeats)], debate(1, 3), [debate(10, 1) for _ in range(repeats)]
    one, ten = (typical([each.run for each in some]) for some in (ones, tens))
    rows = [
        ("one symbol, one round: calls in series", "{:,}", 16, 6, max(each.in_series for each in ones)),
        ("the same: prompt characters", "{:,}", 194_169, 60_000, ones[0].characters),
        ("the same, as a review under a strategy", "{:,}", 194_169, 60_000, review_characters()),
        ("the same: whole process", "{:.1f} s", 11.2, 4.2, one.seconds),
        ("three full rounds: calls in series", "{:,}", 26, 10, three.in_series),
        ("the same: prompt characters", "{:,}", 496_660, 120_000, three.characters),
        ("ten symbols: whole process", "{:.1f} s", 86.5, 8, ten.seconds),
        ("peak memory", "{:.0f} MiB", 173, 150, max(run.mebibytes for run in (one, three.run, ten))),
    ]
    for work, form, peer, goal, ours in rows:
        reference = f"TradingAgents 0.3.0 {form.format(peer)} (recorded)"
        yield Row(work, form.format(ours), reference, form.format(goal), ours <= goal)
    for work, has_sec in (("ask: ten symbols against one", False), ("the same, at the SEC's pace", True)):
        alone, together = ask_runs(repeats, has_sec=has_sec)
        ratio, reference = together.seconds / alone.seconds, f"one symbol {alone.seconds:.1f} s"
        # The SEC's limit of ten requests a second is a quota, and the goal is for a run with none.
        goal, met = ("", None) if has_sec else ("2×", ratio <= 2)
        yield Row(work, f"{ratio:.2f}× ({together.seconds:.1f} s)", reference, goal, met)
    day = free_day()
    share = day["aggro"].share_so_far
    yield Row("a default day, both profiles: Groq's free tokens", f"{share:.0%}", "", "40%", share < 0.4)
    share = day["report"].share_so_far
    yield Row("the same, with a league round and ten watched", f"{share:.0%}", "", "100%", share < 1)
