"""The rehearsal's scenario `minutes`: times each kind of job, for `scripts/cron-year`.

The desk has both profiles, ten portfolios, the league and ten watched symbols. Its model has no quota, so the waits for
Groq's free tier are taken from a simulated day, and are saved beside the times.
"""

import json
import re
from math import ceil

import click

from bot.adapters.files.league import load_stocks
from bot.adapters.files.policy import TEMPLATE
from scripts.trials.cron_year import JOB_SECONDS, STRONGEST
from scripts.trials.free_day import free_day
from tests.support import portfolios
from tests.support.league import League

# Each wake-up, and for each of its jobs the kind that it is timed as.
WAKE_UPS = {
    "08:32": {"cautious": "research", "aggro": "research", "League": "league", "Daily report": "report"},
    "09:47": {"cautious": "orders", "aggro": "orders", "Portfolios": "portfolio_orders"},
    "12:42": {"cautious": "plain", "aggro": "plain"},
    "16:32": {"cautious": "plain", "aggro": "plain"},
}
EVERY_TIME = {
    "Portfolios": "portfolio_plain",
    "What is due": "due",
    "Build the dashboard": "build",
    "Publish the dashboard": "deploy",
}


def job_minutes(rehearsal, _free_tier):
    live, stocks = rehearsal.live, list(load_stocks(TEMPLATE))
    rehearsal.runner.secrets = rehearsal.secrets
    rehearsal.runner.pages.mkdir()
    others = [symbol for symbol in stocks if symbol not in live.market.prices]
    league = League(live, stocks=others, history=260)
    files = {
        "memory/control.md": "STATUS: ACTIVE\n",
        "policy/agents.toml": "version = 1\nfree_tier = false\n",
        "policy/watchlist.csv": "\n".join(["symbol", *others[:10], ""]),
        # A league that has run before makes up a missed round on a weekday.
        "memory/shared/league/status.json": json.dumps({"v": 1, "next_try": str(live.now()), "reason": ""}),
    }
    for number in range(10):
        files |= portfolios.files(f"idea{number}", STRONGEST.format(period="daily", days=20 + number))
    live.edit(files | live.earnings_file(dict.fromkeys(stocks, live.today().replace(month=5))))
    seconds = {}
    for when, kinds in WAKE_UPS.items():
        live.at(when)
        if when == "16:32":
            live.market.close_day(live.today())
            league.trade_until_now()
        run = rehearsal.run("cron", "wake.yml", "schedule")
        timed = {re.sub(r"^Pages/|-\d$", "", job): run.job_seconds[job] for job in run.jobs}
        rehearsal.expect(f"it ran {', '.join(kinds)}", kinds.keys() <= timed.keys())
        for job, taken in timed.items():
            if kind := (EVERY_TIME | kinds).get(job):
                seconds[kind] = max(seconds.get(kind, 0), ceil(taken))
    rehearsal.expect("the profiles and the portfolios bought", live.books.positions and live.events("Filled", "idea9"))
    rehearsal.expect("the report arrived", any("Watch list" in text for text in rehearsal.telegram.texts))
    waits = {job: ceil(cost.wait_s) for job, cost in free_day().items()}
    click.echo(measured := json.dumps({"rehearsed": seconds, "waits": waits}, indent=1))
    if not rehearsal.failures:
        JOB_SECONDS.write_text(measured + "\n")
