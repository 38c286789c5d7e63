"""The rehearsal's scenario `sklearn-week`: the manual's scikit-learn strategy trades a week, and is then backtested.

The jobs' own Python has no scikit-learn. They install it from policy/requirements.txt, out of uv's cache.
"""

import json
import random
import subprocess
import sys
from itertools import accumulate
from math import isclose
from operator import mul

from bot.adapters.files.league import LEAGUE
from bot.adapters.files.policy import TEMPLATE, load_universe
from bot.adapters.packages import REQUIREMENTS, installed_version
from bot.core.market import STOCKS
from tests.support import cli, markets, portfolios
from tests.support.git import git
from tests.support.strategies import LEARNER, LEARNERS_PINS

NAME = "learner"


def sklearn_week(rehearsal, _free_tier):
    live, expect, chance = rehearsal.live, rehearsal.expect, random.Random(1)
    pins = [*LEARNERS_PINS.split(), f"numpy=={installed_version('numpy')}"]
    fill_cache = ["uv", "pip", "install", "--quiet", "--python", sys.executable, *pins]
    subprocess.run([*fill_cache, "--target", rehearsal.runner.folder / "cached"], check=True)
    symbols = [*load_universe(TEMPLATE).of(STOCKS).instruments, "SPY"]
    for symbol in symbols:
        closes = accumulate((chance.lognormvariate(0, 0.02) for _ in range(300)), mul, initial=200)
        live.market.set_history(symbol, [round(close, 2) for close in closes])
    rehearsal.runner.secrets = rehearsal.keys["cautious"] | rehearsal.telegram.env
    git(live.main(), "rm", "-q", LEAGUE)
    git(live.owner, "commit", "-qm", "Do without the league")
    git(live.owner, "push", "-q")
    live.edit(portfolios.others_off(live) | {"memory/control.md": "STATUS: ACTIVE\n"})
    files = portfolios.files(NAME, LEARNER) | {REQUIREMENTS: LEARNERS_PINS}
    number, preview = rehearsal.control_pull("learner", files)
    expect("the preview calls the package a loosening", "Loosens" in preview and "scikit-learn none → " in preview)
    rehearsal.github.merge(number)
    days = []
    for day in ("Mon", "Tue", "Wed", "Thu", "Fri"):
        days.append(str(live.at(f"{day} 09:31").today()))
        for symbol in symbols:
            live.set_price(symbol, round(float(live.market.prices[symbol]) * chance.lognormvariate(0, 0.04), 2))
        for clock in ("09:47", "12:42", "16:32") if day == "Tue" else ("09:47", "16:32"):
            live.at(clock)
            rehearsal.run("cron", "wake.yml", "schedule")
    _compare_with_backtest(rehearsal, days)


def _compare_with_backtest(rehearsal, days):
    live, expect, folder = rehearsal.live, rehearsal.expect, rehearsal.runner.folder
    data, out = markets.copy_of(live.market, folder / "data"), folder / "backtest"
    where = ("--desk", live.main(), "--profile", NAME, "--data", data, "--out", out)
    cli.bullpen("backtest", *where, "--from", days[0]).ok()
    scheduled, tested = (
        {kind: events(kind) for kind in ("StrategyDecided", "StateKept")}
        for events in (lambda kind: live.events(kind, NAME), lambda kind: cli.events(out, NAME, kind))
    )
    here, there = ([(each["day"], each["weights"]) for each in run["StrategyDecided"]] for run in (scheduled, tested))
    expect("it decided once a day", [day for day, _ in here] == days)
    picks = [" ".join(weights) for _, weights in here]
    expect(f"its picks changed, and were the backtest's: {'; '.join(picks)}", here == there and len({*picks}) > 1)
    here, there = (
        [forecast for each in run["StateKept"] for forecast in json.loads(each["state"]).values()]
        for run in (scheduled, tested)
    )
    is_same = len(here) == len(there) > 0 and all(map(isclose, here, there))
    expect(f"the {len(here)} forecasts in its states were the backtest's", is_same)
    held = json.loads(live.read(f"memory/{NAME}/broker.json"))["positions"]
    expect("it holds its last picks", sorted(held) == picks[-1].split())
    expect(f"no alert was raised {live.alerts(NAME) or ''}", not live.alerts(NAME))
