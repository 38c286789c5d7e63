"""The rehearsal's scenario `sklearn-week`: the manual's scikit-learn strategy trades a week, and is then backtested.

It decides once a week, so a second portfolio runs a copy that decides daily and keeps its coefficients in its state.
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

DAYS = ["2026-03-02", "2026-03-03", "2026-03-04", "2026-03-05", "2026-03-06", "2026-03-09"]
KEEP = "    market.state['coefficients'] = [*market.state.get('coefficients', []), *model.coef_]\n"
DAILY = LEARNER.replace('"weekly"', '"daily"').replace("    return ", KEEP + "    return ")


def sklearn_week(rehearsal, _free_tier):
    live, expect, chance = rehearsal.live, rehearsal.expect, random.Random(1)
    pins = [*LEARNERS_PINS.split(), f"numpy=={installed_version('numpy')}"]
    fill_cache = ["uv", "pip", "install", "--quiet", "--python", sys.executable, *pins]
    subprocess.run([*fill_cache, "--target", rehearsal.runner.folder / "cached"], check=True)
    symbols = [*load_universe(TEMPLATE).of(STOCKS).instruments, "SPY"]
    for symbol in symbols:
        closes = accumulate((chance.lognormvariate(0, 0.02) for _ in range(520)), mul, initial=200)
        live.market.set_history(symbol, [round(close, 2) for close in closes])
    rehearsal.runner.secrets = rehearsal.keys["cautious"] | rehearsal.telegram.env
    git(live.main(), "rm", "-q", LEAGUE)
    git(live.owner, "commit", "-qm", "Do without the league")
    git(live.owner, "push", "-q")
    live.edit(portfolios.others_off(live) | {"memory/control.md": "STATUS: ACTIVE\n"})
    files = portfolios.files("learner", LEARNER) | portfolios.files("daily", DAILY) | {REQUIREMENTS: LEARNERS_PINS}
    number, preview = rehearsal.control_pull("learner", files)
    expect("the preview calls the package a loosening", "Loosens" in preview and "scikit-learn none → " in preview)
    rehearsal.github.merge(number)
    for day in DAYS:
        live.at(f"{day} 09:31")
        for symbol in symbols:
            live.set_price(symbol, round(float(live.market.prices[symbol]) * chance.lognormvariate(0, 0.04), 2))
        for clock in ("09:47", "16:32"):
            live.at(clock)
            rehearsal.run("cron", "wake.yml", "schedule")
    data = markets.copy_of(live.market, rehearsal.runner.folder / "data")
    _compare_with_backtest(rehearsal, data, "learner", [DAYS[0], DAYS[-1]])
    out = _compare_with_backtest(rehearsal, data, "daily", DAYS)
    scheduled, tested = (
        json.loads(events[-1]["state"])["coefficients"]
        for events in (live.events("StateKept", "daily"), cli.events(out, "daily", "StateKept"))
    )
    is_same = len(scheduled) == len(tested) == 4 * len(DAYS) and all(map(isclose, scheduled, tested))
    expect(f"the {len(scheduled)} coefficients in daily's state are the backtest's", is_same)


def _compare_with_backtest(rehearsal, data, name, days):
    """Returns the backtest's desk."""
    live, expect, out = rehearsal.live, rehearsal.expect, rehearsal.runner.folder / f"backtest-{name}"
    where = ("--desk", live.main(), "--profile", name, "--data", data, "--out", out)
    cli.bullpen("backtest", *where, "--from", DAYS[0]).ok()
    scheduled, tested = (
        [(each["day"], each["weights"]) for each in events]
        for events in (live.events("StrategyDecided", name), cli.events(out, name, "StrategyDecided"))
    )
    picks = [sorted(weights) for _, weights in scheduled]
    expect(f"{name} decided once a period", [day for day, _ in scheduled] == days)
    expect(f"{name}'s picks changed, and were its backtest's", scheduled == tested and picks[0] != picks[-1])
    held = json.loads(live.read(f"memory/{name}/broker.json"))["positions"]
    expect(f"{name} holds its last picks: {' '.join(picks[-1])}", sorted(held) == picks[-1])
    expect(f"{name} raised no alert {live.alerts(name) or ''}", not live.alerts(name))
    return out
