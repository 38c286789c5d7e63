"""The busiest day on Groq's free tier: both profiles' research, a round of the league, and a report on ten symbols.

The stand-in enforces the free limits on a simulated clock, and answers at full length. No two jobs share a debate
except the profiles, and every source of evidence is there.
"""

import sys
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from bot.adapters.files.league import load_stocks
from bot.adapters.files.policy import TEMPLATE
from tests.support.alpaca_market import DAY
from tests.support.feeds import Finnhub
from tests.support.league import ROUNDS
from tests.support.model_rules import FreeTier
from tests.support.models import DEEP, QUICK, Models
from tests.support.proxy import Proxy
from tests.support.watchlist import Watcher

FREE_TOKENS_A_DAY = 200_000
JOBS = {
    "cautious": ("run", "--profile", "cautious"),
    "aggro": ("run", "--profile", "aggro"),
    "league": ("league", "run"),
    "report": ("watchlist", "run"),
}


@dataclass
class JobCost:
    wait_s: float  # For the model's quota, and for the SEC's and Finnhub's pace.
    share_so_far: float  # Of the daily tokens of the busier model, once this job has ended.


def free_day() -> dict[str, JobCost]:
    symbols, costs = list(load_stocks(TEMPLATE)), {}
    with TemporaryDirectory() as folder, Proxy() as proxy, Models() as models:
        watcher, finnhub = Watcher(Path(folder), proxy, symbols, remote=True), Finnhub(proxy)
        live, watched = watcher.live, symbols[-10:]
        finnhub.dates = {symbol: [live.today() + 40 * DAY] for symbol in symbols}
        watcher.watch(*watched)
        approved = live.read("policy/instruments.csv").splitlines(keepends=True)[:11]
        calendar = live.earnings_file(dict.fromkeys(symbols[:10], live.today() + 40 * DAY))
        live.edit({"policy/instruments.csv": "".join(approved), "memory/control.md": "STATUS: ACTIVE\n"} | calendar)
        models.mount(proxy)
        models.rules.append(tier := FreeTier(live.now))
        live.env |= models.env | finnhub.env | live.alpaca.open_account().env("aggro")
        live.at("08:30")
        for job, command in JOBS.items():
            began = live.now()
            live.bullpen(*command).ok()
            share = max(tier.used(QUICK), tier.used(DEEP)) / FREE_TOKENS_A_DAY
            costs[job] = JobCost((live.now() - began).total_seconds(), share)
        made = live.read(f"{ROUNDS}/{live.today()}.json")
        is_whole = live.plan("cautious") and live.plan("aggro") and '"error"' not in made and len(watcher.calls()) == 3
        if not is_whole or {call.status for call in models.calls} != {200} or '"model"' not in made:
            sys.exit("A job of the day was left unfinished, or a request was refused.")
    return costs
