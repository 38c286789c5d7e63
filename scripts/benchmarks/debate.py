"""Measures `bullpen propose` as a whole process, against a loopback model that answers at full length.

Every source of evidence is fetched over HTTPS from stand-ins, and the model is called through Groq's SDK.
Characters count the system text, the prompt and the schema.
"""

import json
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import get_args

from bot.core.evidence import SourceKind
from bot.research.dossiers import kinds_for
from bot.research.engine import ANALYSTS
from scripts.benchmarks.timing import Row, Run, timed_on, typical
from tests.support.live_desk import LiveDesk
from tests.support.model_rules import FreeTier
from tests.support.models import DEEP, QUICK, Models
from tests.support.models_desk import evidence_desk, set_agents
from tests.support.proxy import Proxy

CALL_S = 0.5
FREE_TOKENS_A_DAY = 200_000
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


def free_tier_share() -> float:
    """What a default day for both profiles takes of the daily tokens of the busier of Groq's two free models."""
    with tempfile.TemporaryDirectory() as folder, Proxy() as proxy, Models() as models:
        live = open_desk(Path(folder), proxy, SYMBOLS, remote=True)
        models.mount(proxy)
        models.rules.append(tier := FreeTier(live.now))
        live.env |= models.env | live.alpaca.open_account().env("aggro")
        for profile in ("cautious", "aggro"):
            live.run(profile=profile).ok()
            if not live.plan(profile):
                sys.exit(f"The day's research gave {profile} no plan.")
    return max(tier.used(QUICK), tier.used(DEEP)) / FREE_TOKENS_A_DAY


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
    share = free_tier_share()
    yield Row("a default day, both profiles: Groq's free tokens", f"{share:.0%}", "", "40%", share < 0.4)
