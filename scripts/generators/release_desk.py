"""Runs a desk for twelve days on the tests' stand-ins, and keeps it as tests/releases/VERSION/. Every price is made up.

Run it once for a release. After that, its desk is never made again or edited: later code must open it as it is.
"""

import json
import os
import shutil
from datetime import date
from pathlib import Path
from tempfile import TemporaryDirectory

import bot
from tests.support import portfolios
from tests.support.cli import ROOT, bullpen
from tests.support.feeds import Finnhub
from tests.support.github import GitHub
from tests.support.league import League
from tests.support.live_desk import LiveDesk, trend
from tests.support.models import QUICK, Models
from tests.support.proxy import Proxy
from tests.support.telegram import Telegram

PROFILES = ("cautious", "aggro", "mix")  # The first is on the stand-in Alpaca, and the others on the built-in broker.
AGGRO = "policy/profiles/aggro.toml"
STRATEGY = "def scores(market):\n    return dict(zip(market.symbols, market.close[-1] / market.close[-20]))\n"
PORTFOLIO = """SYMBOLS = ["AAPL", "KO"]
HISTORY = 20


def weights(market, book):
    market.state["decisions"] = turn = market.state.get("decisions", 0) + 1
    return {"AAPL": 0.3, "KO": 0.6} if turn % 2 else {"AAPL": 0.5}
"""
ENTRANTS = f'version = 1\n[entrants.mine]\nstrategy = "mine"\n[entrants.model]\nprovider = "groq"\nmodel = "{QUICK}"\n'
LEAGUE_STOCKS = [f"T{number:02}" for number in range(8)]
PROPOSAL = {"version": 1, "status": "DRAFT", "day": "2026-03-05", "author": "a script", "title": "Research more ideas"}
PROPOSAL |= dict.fromkeys(("change", "evidence", "test", "rollback"), "Made up, to show the format.")


def wake(live, *times, profiles=PROFILES):
    for when in times:
        for profile in profiles:
            live.run(when, profile=profile, clone=live.main()).ok()
        if when.endswith("08:10"):
            live.at("08:32").bullpen("watchlist", "run", clone=live.main()).ok()


def buy_and_sell(live):
    """A first account that is reset, then a lost order, buys, a trim, a loss cut and the owner's own doings."""
    wake(live, "Thu 07:00", profiles=["cautious"])
    live.alpaca.reset()
    live.alpaca.fail("POST /v2/orders", 504)
    wake(live, "08:10", "09:45", "16:30")
    live.market.add_dividend("MSFT", date(2026, 2, 27), 0.5)
    live.books.post("DIV", 12, symbol="MSFT")
    live.control("STATUS: ACTIVE", "QUERY: How much is in cash?")
    wake(live, "Fri 08:10")
    live.plan_sales({"action": "trim", "symbol": "MSFT", "qty": 5})
    wake(live, "09:45")
    live.set_price("AAPL", 170)
    wake(live, "12:40", "16:30")


def meet_trouble(live):
    """A split that Alpaca misses, a day with no run, a breaker, earnings, and cash that the owner has to accept."""
    live.replace("policy/profiles/cautious.toml", "shock_breaker_pct = 4", "shock_breaker_pct = 1")
    live.edit(live.earnings_file({"MSFT": date(2026, 3, 4), "AAPL": date(2026, 4, 10), "KO": date(2026, 4, 10)}))
    live.market.add_split("MSFT", date(2026, 3, 3), 2)
    live.at("Tue 09:00").set_price("MSFT", 100)
    live.books.cash += 250
    wake(live, "09:45")
    issue = next(each["id"] for each in live.events("AlertRaised") if each["code"] == "CASH_MISMATCH")
    live.control("STATUS: ACTIVE", f"ACK: cautious {issue}")
    wake(live, "16:30")


def act_as_owner(live, telegram):
    """A deposit, shares bought by hand that then change their ticker, and a sale asked for on Telegram."""
    live.at("Wed 10:00").market.set_history("OLD", trend(50, 0.1))
    live.books.post("CSD", 5000)
    live.books.manual("buy", "OLD", 10)
    wake(live, "10:30", profiles=["cautious"])
    live.market.set_history("NEW", trend(50, 0.1))
    live.books.move_shares("NC", "OLD", -10)
    live.books.move_shares("NC", "NEW", 10)
    telegram.say("/sell MSFT")
    wake(live, "12:40", "16:30")


def review(live, github):
    """Two vetoes, of which the ledger has yet to hear the second."""
    live.replace(AGGRO, 'mode = "auto"', 'mode = "review"')
    live.replace(AGGRO, "[agents]", "[agents]\ncooldown_days = 0")
    live.edit({"memory/aggro/proposals/2026-more-ideas.json": json.dumps(PROPOSAL, indent=1)})
    for day in ("Thu", "Fri"):
        live.at(f"{day} 08:10").market.set_history("KO", trend(200, 0.15))
        wake(live, "08:10")
        github.close(next(pull["number"] for pull in github.pulls() if "/plan/" in pull["head"]["ref"]))
        wake(live, "16:30")


def trade(folder, proxy, models):
    live = LiveDesk(folder, proxy, rising=("AAPL", "MSFT"), day=date(2026, 2, 26))
    github, finnhub = GitHub(proxy, live.hub, live.now), Finnhub(proxy)
    models.mount(proxy)
    telegram = Telegram(proxy, live.now)
    live.env = github.env | finnhub.env | telegram.env | models.env
    finnhub.dates = {"KO": [date(2026, 4, 10)]}
    live.replace(AGGRO, 'broker = "auto"', 'broker = "local"')
    live.edit({"policy/git.toml": 'version = 1\nlease_refs = "refs/locks/"\n'})
    live.edit({"policy/strategies/mine.py": STRATEGY, "policy/watchlist.csv": "symbol\nAAPL\nKO\n"})
    live.edit(portfolios.files("mix", PORTFOLIO))
    league = League(live, ENTRANTS, stocks=LEAGUE_STOCKS)
    live.edit({"policy/league.csv": "symbol,sector\n" + "".join(f"{each},Energy\n" for each in LEAGUE_STOCKS)})
    buy_and_sell(live)
    league.run("Sat 08:53")
    meet_trouble(live)
    act_as_owner(live, telegram)
    review(live, github)
    league.run("Sat 08:53")
    league.run("Mon 17:53")
    return live.main()


def keep(desk, release):
    shutil.rmtree(release, ignore_errors=True)
    for part in ("policy", "memory"):
        shutil.copytree(desk / part, release / "desk" / part)
    expected = {
        profile: {
            command: bullpen("ledger", command, "--profile", profile, "--desk", desk, "--json").ok().json
            for command in ("verify", "show")
        }
        for profile in PROFILES
    }
    (release / "ledgers.json").write_text(json.dumps(expected, indent=1) + "\n")
    report = bullpen("watchlist", "--desk", desk, "--json").ok().json["report"]
    (release / "watchlist.json").write_text(json.dumps(report, indent=1) + "\n")
    league = bullpen("league", "--desk", desk, "--json").ok().json
    rank_ics = {each["name"]: each["rank_ic"] for each in league["entrants"]}
    (release / "league.json").write_text(json.dumps(rank_ics, indent=1) + "\n")


def main():
    for name in os.environ.keys() - {"PATH", "HOME", "PYTHONPATH"}:
        del os.environ[name]  # No key of the developer's may take part.
    with TemporaryDirectory() as folder, Proxy() as proxy, Models() as models:
        keep(trade(Path(folder), proxy, models), release := ROOT / "tests" / "releases" / bot.__version__)
    print(f"Wrote {release.relative_to(ROOT)}.")


if __name__ == "__main__":
    main()
