"""The rehearsal's scenario `no-key`: a desk from `init --prices yahoo`, with no secret at all, for a week.

It runs a portfolio, a league round and the daily report. Yahoo refuses requests on Tuesday, and is down on Wednesday
morning.
"""

import json
import random
from datetime import date, timedelta
from decimal import Decimal

from bot.adapters.files.league import load_stocks
from bot.adapters.files.policy import TEMPLATE
from tests.support import cli, portfolios
from tests.support.git import git
from tests.support.league import ROUNDS, League
from tests.support.yahoo import Yahoo

DAYS = [date(2026, 3, 2) + timedelta(n) for n in range(5)]
MIX = {"AAPL": 0.6, "KO": 0.4}
PROFILE = "policy/profiles/portfolio.toml"


def no_key_week(rehearsal, _free_tier):
    live, expect, chance = rehearsal.live, rehearsal.expect, random.Random(1)
    yahoo = Yahoo(live.proxy, live.now, live.market)
    league = League(live, stocks=sorted(load_stocks(TEMPLATE).keys() - MIX.keys()), history=260)
    for symbol in league.prices:
        live.market.prices.setdefault(symbol, Decimal(200))
    weekdays = [day for n in range(-200, 8) if (day := DAYS[0] + timedelta(n)).weekday() < 5]
    for symbol in ("VOD.L", "ISF.L"):
        pence = {day: [round(70 * chance.lognormvariate(0, 0.01), 2)] * 4 for day in weekdays}
        yahoo.list(symbol, pence, unit="GBp", zone="Europe/London")
    live.market.add_dividend("KO", DAYS[3], 0.5)

    def wake(when, what="cron", event="schedule", **how):
        live.at(when)
        league.trade_until_now()
        return rehearsal.run(what, "wake.yml", event, **how)

    rehearsal.run("set-up, with no secret", "setup.yml", "workflow_dispatch")
    live.edit(
        {
            PROFILE: live.read(PROFILE).replace('# strategy = "mine"', 'strategy = "mix"'),
            "policy/strategies/mix.py": portfolios.holding(MIX, "daily"),
            "policy/watchlist.csv": "symbol\nAAPL\nVOD.L\n",
            "memory/control.md": "STATUS: ACTIVE\n",
        }
    )
    for day in DAYS:
        live.at(f"{day} 09:31")
        for symbol in (*MIX, "SPY"):
            live.set_price(symbol, round(float(live.market.prices[symbol]) * chance.lognormvariate(0, 0.02), 2))
        if day == DAYS[1]:
            yahoo.fail(429, times=2, symbol="AAPL")
        if day == DAYS[2]:
            _outage(rehearsal, yahoo, wake)
        run = wake("10:26" if day == DAYS[2] else "09:47")
        if day == DAYS[1]:
            expect("a 429 was waited out", "with 429" in run.log.read_text())
        _expect_morning(rehearsal, day)
        live.at("16:01").market.close_day(day)
        wake("16:32")
    wake("Sat 02:53")
    idle = wake("Sat 08:53")
    expect("an idle wake-up is one job, which installs no yfinance", len(idle.jobs) == 1 and not _has_yfinance(idle))
    expect("a wake-up that trades does install it", _has_yfinance(run))
    _audit(rehearsal)


def _has_yfinance(run):
    return any(process["has_yfinance"] for process in run.processes)


def _outage(rehearsal, yahoo, wake):
    fills = rehearsal.live.events("Filled", "portfolio")
    yahoo.fail(503)
    log = wake("09:40", "cron, with Yahoo down", green=False).log.read_text()
    rehearsal.expect("the outage is named", "Yahoo is down" in log)
    rehearsal.expect("nothing was traded in it", rehearsal.live.events("Filled", "portfolio") == fills)
    yahoo.heal()


def _expect_morning(rehearsal, day):
    live = rehearsal.live
    books, prices = json.loads(live.read("memory/portfolio/broker.json")), live.market.prices
    held = {symbol: Decimal(each["qty"]) for symbol, each in books["positions"].items()}
    equity = Decimal(books["cash"]) + sum(qty * prices[symbol] for symbol, qty in held.items())
    gaps = [abs(held.get(symbol, 0) - Decimal(weight) * equity / prices[symbol]) for symbol, weight in MIX.items()]
    rehearsal.expect("the portfolio is within two shares of each weight", max(gaps) < 2)
    report = json.loads(live.read("memory/watch-list/report.json"))
    rows = {row["symbol"]: (row.get("currency", "USD"), row.get("problem")) for row in report["symbols"]}
    is_whole = report["day"] == str(day) and rows == {"AAPL": ("USD", None), "VOD.L": ("GBP", None)}
    rehearsal.expect("the day's report has both symbols, each in its currency", is_whole)


def _audit(rehearsal):
    live, expect = rehearsal.live, rehearsal.expect
    cli.bullpen("ledger", "verify", "--profile", "portfolio", "--desk", live.main()).ok()
    closed = [each["day"] for each in live.events("DayClosed", "portfolio")]
    expect("each day was closed once", closed == list(map(str, DAYS)))
    expect("Thursday's dividend was paid once", len(live.events("CashMoved", "portfolio")) == 1)
    forecasts = json.loads(live.read(f"{ROUNDS}/2026-03-09.json"))["forecasts"]
    scored = {each["name"] for each in forecasts if not each.get("error")}
    expect("Saturday's round has the three strategies", scored == {"trend", "momentum", "reversal"})
    hosts = {request.host for request in live.proxy.requests}
    expect("Alpaca was never asked", not any("alpaca" in host for host in hosts))
    history = git(live.hub.path, "log", "--all", "-p", "--", "memory")
    old_closes = [bar[3] for at, bar in live.market.daily["KO"].items() if at.date() < date(2026, 2, 1)]
    found = sum(f":{close}," in history or f",{close}," in history or f'"{close}"' in history for close in old_closes)
    expect(f"no price history was committed: {found} of {len(old_closes)} closes occur", found < len(old_closes) / 4)
