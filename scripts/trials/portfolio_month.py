"""The rehearsal's scenario `portfolio-month`: two portfolios share a job for a month, and one wake-up is killed.

Every other profile is off, and the desk has no league and no model's key.
"""

import json
import os
import random
import signal
from datetime import date
from decimal import Decimal

from bot.adapters.files.league import LEAGUE
from bot.core.calendar import Calendar
from bot.core.market import STOCKS
from tests.support import cli, portfolios
from tests.support.git import git
from tests.support.proxy import HangUp

SESSIONS = list(Calendar(STOCKS).sessions(date(2026, 3, 2), date(2026, 4, 1)))
KILLED_ON = date(2026, 3, 9)
MIX = {"AAPL": 0.6, "KO": 0.4}
TURNS = """SYMBOLS = ["MSFT", "XOM"]
REBALANCE = "weekly"
PARAMS = {"share": 0.5}

def weights(market, book):
    return {market.symbols[market.day.isocalendar().week % 2]: market.params["share"]}
"""


def portfolio_month(rehearsal, _free_tier):
    live, expect, chance = rehearsal.live, rehearsal.expect, random.Random(1)
    rehearsal.runner.secrets = rehearsal.keys["cautious"] | rehearsal.telegram.env
    git(live.main(), "rm", "-q", LEAGUE)
    git(live.owner, "commit", "-qm", "Do without the league")
    git(live.owner, "push", "-q")
    files = portfolios.files("mix", portfolios.holding(MIX)) | portfolios.files("turns", TURNS)
    files["policy/profiles/turns.toml"] += "[params]\nshare = 0.9\n"
    live.edit(files | portfolios.others_off(live) | {"memory/control.md": "STATUS: ACTIVE\n"})

    def wake(when, what="cron", **how):
        live.at(when)
        return rehearsal.run(what, "wake.yml", "schedule", **how)

    for day in (session.day for session in SESSIONS):
        live.at(f"{day} 09:31")
        for symbol in (*MIX, "MSFT", "XOM", "SPY"):
            live.set_price(symbol, round(float(live.market.prices[symbol]) * chance.lognormvariate(0, 0.02), 2))
        if day == KILLED_ON:
            _killed(rehearsal, wake)
        if day.weekday() == 0 or day.day == 1:
            wake("09:47")
            _expect_weights(rehearsal, "turns", {("MSFT", "XOM")[day.isocalendar().week % 2]: 0.9})
        if day.day <= 2:
            _expect_weights(rehearsal, "mix", MIX)
        if day.day == 3:
            expect(
                "with nothing to decide, a wake-up is one job", {len(wake(at).jobs) for at in ("09:47", "12:42")} == {1}
            )
        live.at("16:01").market.close_day(day)
        wake("16:32")
    _audit(rehearsal)


def _killed(rehearsal, wake):
    """It dies when the old holding has been sold and the new one is about to be bought."""
    live = rehearsal.live

    def kill(_):
        lines = max(rehearsal.runner.folder.glob("run-*/processes")).read_text().splitlines()
        os.kill(json.loads(lines[-1])["pid"], signal.SIGKILL)
        raise HangUp

    before = live.events(profile="turns")
    live.alpaca.on("GET /v2/stocks/quotes/latest", kill, when=lambda request: "XOM" in str(request.query))
    wake("09:40", "cron, killed while it trades", green=False)
    rehearsal.expect("it left no half of a rebalance", live.events(profile="turns") == before)
    rehearsal.expect(
        "the owner was told", "turns" in rehearsal.telegram.texts[-1] and "failed" in rehearsal.telegram.texts[-1]
    )


def _expect_weights(rehearsal, name, wanted):
    """By the broker's own file and the stand-in's prices, each weight is within two shares of its goal."""
    live = rehearsal.live
    shown = cli.bullpen("ledger", "show", "--profile", name, "--json", "--desk", live.main()).ok().json
    books = json.loads(live.read(f"memory/{name}/broker.json"))
    held = {symbol: Decimal(each["qty"]) for symbol, each in books["positions"].items()}
    prices = live.market.prices
    equity = Decimal(books["cash"]) + sum(qty * prices[symbol] for symbol, qty in held.items())
    is_near = held.keys() == wanted.keys() and all(
        abs(held[symbol] - Decimal(weight) * equity / prices[symbol]) < 2 for symbol, weight in wanted.items()
    )
    agrees = (
        shown["cash"] == books["cash"] and {row["symbol"]: Decimal(row["qty"]) for row in shown["positions"]} == held
    )
    rehearsal.expect(f"{name} holds {wanted}, and its ledger agrees with its broker", is_near and agrees)


def _audit(rehearsal):
    live, expect, days = rehearsal.live, rehearsal.expect, [str(session.day) for session in SESSIONS]
    decided = {"mix": [days[0], days[-1]], "turns": [str(each.day) for each in SESSIONS if each.day.weekday() == 0]}
    for name, wanted in decided.items():
        cli.bullpen("ledger", "verify", "--profile", name, "--desk", live.main()).ok()
        expect(
            f"{name} decided once a period", [each["day"] for each in live.events("StrategyDecided", name)] == wanted
        )
        expect(f"{name} closed each day once", [each["day"] for each in live.events("DayClosed", name)] == days)
        expect(
            f"{name} missed nothing, and raised no alert", not live.events("RoutineMissed", name) + live.alerts(name)
        )
        ids = [each["request"]["client_id"] for each in live.events("OrderIntended", name)]
        expect(
            f"each of {name}'s {len(ids)} orders filled once",
            len(set(ids)) == len(ids) == len(live.events("Filled", name)),
        )
        expect(
            f"{name} reported on Telegram", any(name in text and "ought" in text for text in rehearsal.telegram.texts)
        )
    jobs = {name for run in rehearsal.runner.runs for name in run.jobs}
    expect("neither had a job of its own", "Portfolios" in jobs and not jobs & decided.keys())
    expect("no order reached Alpaca, and no model was asked", not live.books.orders and not rehearsal.models.calls)
