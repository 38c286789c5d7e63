"""The rehearsal's scenario `league-month`: four weeks of the shipped league, each with a mishap of its own.

Both profiles are off and the desk is PAUSED. It has only the keys for prices and models.
"""

import json
import os
import signal
import time
from concurrent.futures import ThreadPoolExecutor

from bot.adapters.files.league import LEAGUE, load_stocks
from bot.adapters.files.policy import TEMPLATE
from bot.adapters.secrets import alpaca_names
from tests.support import cli, portfolios
from tests.support.git import git
from tests.support.league import ROUNDS, League
from tests.support.models import Models, error

DAYS = ["2026-03-09", "2026-03-16", "2026-03-23", "2026-03-30"]
SECOND_PROVIDER = '\n[entrants.other]\nprovider = "openai"\nmodel = "gpt-6-luna"\n'


def league_month(rehearsal, free_tier):
    with Models() as other:
        other.mount(rehearsal.live.proxy, "api.openai.com")
        month = _Month(rehearsal, other, free_tier)
        for week in (month.plain, month.doubled_and_killed, month.provider_down, month.late, month.review):
            week()


class _Month:
    def __init__(self, rehearsal, other, free_tier):
        self.rehearsal, self.live, self.expect, self.other = rehearsal, rehearsal.live, rehearsal.expect, other
        live, groq = self.live, rehearsal.models
        groq.env["OPENAI_API_KEY"] = "standin-openai-key"
        data_keys = {name: rehearsal.secrets[name] for name in alpaca_names("cautious")[:2]}
        rehearsal.runner.secrets = data_keys | groq.env
        rehearsal.secrets |= groq.env
        files = {LEAGUE: live.read(LEAGUE) + SECOND_PROVIDER} | portfolios.others_off(live)
        live.edit(files | ({} if free_tier else {"policy/agents.toml": "version = 1\nfree_tier = false\n"}))
        self.league = League(live, stocks=load_stocks(TEMPLATE), history=260)

    def wake(self, when, what="cron", event="schedule", **how):
        self.live.at(when)
        self.league.trade_until_now()
        return self.rehearsal.run(what, "wake.yml", event, **how)

    def rounds(self):
        return sorted(path.stem for path in (self.live.main() / ROUNDS).glob("*.json"))

    def answered(self, day):
        return {name for name, each in self.league.forecasts(day).items() if not each.get("error")}

    def plain(self):
        self.wake("Sat 02:53", "the owner's push", "push")
        self.expect("Saturday's wake-up made the round, with all six entrants", len(self.answered(DAYS[0])) == 6)
        self.expect("the next wake-up is one job", len(self.wake("Sat 08:53").jobs) == 1)

    def doubled_and_killed(self):
        def kill(_):
            log = max(self.rehearsal.runner.folder.glob("run-*/processes"))
            os.kill(json.loads(log.read_text().splitlines()[-1])["pid"], signal.SIGKILL)

        self.other.on("league", kill, times=1)
        self.wake("2026-03-14 02:53", "cron, killed while it asks", green=False)
        self.expect("there is no new round yet", self.rounds() == DAYS[:1])
        asked = len(self.rehearsal.models.calls)
        self.live.at("Sat 08:53")
        with ThreadPoolExecutor() as pool:  # act knows no queues, so these two really overlap.
            first = pool.submit(self.rehearsal.run, "cron", "wake.yml", "schedule")
            time.sleep(2)
            self.rehearsal.run("the same trigger again", "wake.yml", "schedule")
            first.result()
        self.expect("the round was resumed", self.rounds() == DAYS[:2] and len(self.answered(DAYS[1])) == 6)
        self.expect("Groq was not asked again", len(self.rehearsal.models.calls) == asked)

    def provider_down(self):
        self.other.on("league", lambda _: error(503, "unavailable", "The service is down"))
        self.wake("2026-03-21 02:53", "cron, with a provider down")
        self.expect("the round waits for it", self.rounds() == DAYS[:2])
        self.wake("Sun 14:53", "cron, with the provider still down")
        self.expect("it failed alone", self.answered(DAYS[2]) == self.answered(DAYS[0]) - {"other"})
        self.other.heal()

    def late(self):
        self.wake("2026-03-31 11:26", "cron, three days late")
        counts_from = json.loads(self.live.read(f"{ROUNDS}/{DAYS[3]}.json"))["counts_from"]
        self.expect("Tuesday's round counts from Wednesday's open", counts_from == "2026-04-01")

    def review(self):
        self.wake("2026-04-06 16:32")
        changes = git(self.live.hub.path, "log", "--format=", "--name-only", "main", "--", ROUNDS).split()
        self.expect(
            "each week has one round, committed once",
            changes[::-1][:4] == [f"{ROUNDS}/{d}.json" for d in DAYS] and len(changes) == 5,
        )
        table = (
            cli.process(
                "league", "--json", "--desk", self.live.hub.clone(), env=dict.fromkeys(self.rehearsal.secrets, "")
            )
            .ok()
            .json
        )
        rounds = {row["name"]: row["rounds"] for row in table["entrants"]}
        self.expect(
            f"a fresh clone with no key has the table: {rounds}",
            rounds == dict.fromkeys(self.answered(DAYS[0]), 4) | {"other": 3},
        )
        self.expect("no order was sent", not self.live.books.orders)
