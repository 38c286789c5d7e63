"""The live league, through its commands, on the stand-in Alpaca and Groq."""

import json
from datetime import timedelta
from unittest.mock import patch

import pytest

from bot.adapters.feeds.live import LiveFeed
from bot.adapters.files.league import load_stocks
from bot.adapters.files.policy import TEMPLATE
from bot.adapters.stores.git import GitStore
from bot.core.errors import NotStored
from tests.support import cli
from tests.support.feeds import Edgar, company_facts
from tests.support.league import ROUNDS, League
from tests.support.model_rules import RULES, FreeTier, over_limit
from tests.support.models import DEEP, QUICK, error

STRATEGY = 'version = 1\n[entrants.reversal]\nstrategy = "reversal"\n'
MODEL = f'{STRATEGY}[entrants.big]\nprovider = "groq"\nmodel = "{DEEP}"\nfree_tier = false\nprompt = "Be contrary."\n'


def test_a_round_of_the_shipped_league_fits_the_free_tier(folder_desk, models):
    live = folder_desk
    league = League(live, stocks=load_stocks(TEMPLATE), history=260)
    live.env = {"GROQ_API_KEY": "key-for-GROQ_API_KEY", "ALPACA_EXPECTED_ACCOUNT_ID": ""}
    began = live.at("Sat 02:53").now()
    for symbol in league.prices:
        for story in ("beats estimates and raises its outlook", "names a new chief", "is sued over patents"):
            live.market.add_news(symbol, f"{symbol} {story}, {'as analysts and investors weigh what comes next ' * 2}")
    models.rules += [RULES["groq"], tier := FreeTier(live.now)]
    assert league.run().json["committed"] == "2026-03-09"

    forecasts = league.forecasts("2026-03-09")
    assert set(forecasts) == {"trend", "momentum", "reversal", "small_model", "big_model"}
    assert all(None not in forecasts[name]["scores"] for name in ("small_model", "big_model", "momentum"))
    assert [call.prompt for call in models.calls if call.model == QUICK] == [
        call.prompt for call in models.calls if call.model == DEEP
    ]
    assert "raises its outlook" in models.calls[0].prompt or "sued" in models.calls[0].prompt
    assert {call.status for call in models.calls} == {200} and not live.books.orders
    print(f"{live.now() - began}, {tier.used(QUICK):,} and {tier.used(DEEP):,} tokens")
    assert live.now() - began < timedelta(minutes=15) and max(tier.used(QUICK), tier.used(DEEP)) < 0.3 * 200_000


def test_a_round_resumes_after_a_daily_limit_and_a_provider_that_stays_down_fails_alone(folder_desk, models):
    live = folder_desk
    league = League(live, MODEL, stocks=45)
    live.env = models.env
    limit = over_limit(429, DEEP, "tokens per day (TPD)", 200_000, retry_after=3600)
    models.on("league", lambda call: None, times=2)
    models.on("league", lambda call: limit)
    assert "waits for big" in league.run("Sat 02:53").out and not league.due("Sat 08:53")
    models.heal()
    assert league.due("Sat 14:53") and league.run().json["committed"] == "2026-03-09"
    assert None not in league.forecasts("2026-03-09")["big"]["scores"]
    assert [call.status for call in models.calls].count(200) == 3 and "Be contrary." in models.calls[0].prompt
    assert not league.due("Sun 20:53") and league.run().json["committed"] is None

    models.on("league", lambda call: error(503, "down", "The service is down"))
    assert league.run("Sat 02:53").json["committed"] is None
    assert league.run("Sun 14:53").json["counts_from"] == "2026-03-16"
    forecasts = league.forecasts("2026-03-16")
    assert "503" in forecasts["big"]["error"] and None not in forecasts["reversal"]["scores"]

    live.edit({"policy/league.csv": "symbol,sector\nAAPL,Energy\nKO,Energy\nT00,Energy\n"})
    assert league.due("Mon 16:32") and league.run().json["settled"] == ["2026-03-09"]
    table = {row["name"]: row for row in live.bullpen("league", "--json", keys=False).ok().json["entrants"]}
    assert table["big"]["rounds"] == 1 and table["big"]["coverage_pct"] == 50 and table["big"]["brier"]
    result = json.loads(live.read("memory/shared/league/results/2026-03-09.json"))
    assert len(result["returns"]) == 45 and None not in result["returns"]


def test_a_round_counts_only_from_an_open_after_its_commit_landed(live):
    league = League(live, STRATEGY)
    live.at("Sat 09:00")
    clone, commit = live.fresh_clone(), GitStore.commit_and_release

    def killed_before_the_push(store, message):
        if "round of" in message:
            store._lost = "killed"
            raise NotStored("killed")
        commit(store, message)

    league.trade_until_now()
    with patch.object(GitStore, "commit_and_release", killed_before_the_push):
        assert live.bullpen("league", "run", clone=clone).code == 1
    assert not (live.main() / ROUNDS).exists()
    # Minutes before Monday's open, a push could land on either side of it.
    assert league.run("Mon 09:27", clone=clone).json["counts_from"] == "2026-03-10"
    assert league.run("Sat 09:00").json["counts_from"] == "2026-03-16"
    league.run("Mon 17:00")
    days = json.loads(live.read("memory/shared/league/results/2026-03-09.json"))["days"]
    assert days == ["2026-03-11", "2026-03-12", "2026-03-13", "2026-03-16"]


def test_a_push_held_up_past_the_open_is_dropped_and_missed_weeks_are_reported(live):
    league = League(live, STRATEGY)
    league.run("Sat 09:00")
    live.at("Tue 09:00").at("Mon 10:00").at("Tue 09:00").at("Mon 09:14")  # Two weeks pass with no wake-up.
    clone, commit = live.fresh_clone(), GitStore.commit_and_release

    def held_up(store, message):
        live.moment += timedelta(minutes=20 * message.startswith("league: round of"))
        commit(store, message)

    with patch.object(GitStore, "commit_and_release", held_up):
        assert league.run(ok=False, clone=clone).code
    ran = league.run("Mon 11:00", clone=clone).json
    assert (ran["committed"], ran["counts_from"]) == ("2026-03-23", "2026-03-24")
    assert ran["warnings"] == ["No round was made for 1 week from 2026-03-16. A missed week counts for nobody."]


def test_models_see_the_filed_accounts_of_the_stocks_that_have_any(folder_desk, models, proxy):
    league, edgar, year = League(folder_desk, MODEL), Edgar(proxy), ("2025-01-01", "2025-12-31")
    edgar.companies["KO"] = company_facts(
        Revenues=[(*year, 200, "2026-02-20")], NetIncomeLoss=[(*year, 50, "2026-02-20")]
    )
    folder_desk.env = models.env | edgar.env
    league.run("Sat 02:53")
    header, *rows = (line.split("|") for line in models.calls[0].prompt.splitlines() if "|" in line)
    margins = {row[0]: row[header.index("net_margin_pct")] for row in rows}
    assert (margins["KO"], margins["AAPL"], len(margins)) == ("25", "", 8)


def test_two_runs_that_overlap_commit_one_round(live, models):
    league = League(live, MODEL)
    live.env = models.env
    live.at("Sat 02:53")
    league.trade_until_now()
    clones = [live.fresh_clone(), live.fresh_clone()]
    steps = [(step, clone) for step in ("gather", "ask", "store") for clone in clones]
    ran = [live.bullpen("league", "run", "--step", step, "--json", clone=clone).ok() for step, clone in steps]
    assert [each.json["committed"] for each in ran[-2:]] == ["2026-03-09", None]
    assert None not in league.forecasts("2026-03-09")["big"]["scores"]


def test_a_slow_source_cannot_cost_the_week_its_round(folder_desk, models):
    live = folder_desk
    league, live.env, asked = League(live, MODEL), models.env, []

    def slow_news(*_):
        live.moment += timedelta(minutes=4)
        asked.append(live.moment)
        return []

    with patch.object(LiveFeed, "headlines", slow_news):
        league.run("Sat 02:53")
    assert len(asked) == 2 and None not in league.forecasts("2026-03-09")["big"]["scores"]


def test_a_league_that_keeps_failing_is_tried_ever_less_often(folder_desk):
    league = League(folder_desk, STRATEGY)
    assert not league.due("Wed 10:00", "--force", "true") and league.due("Sat 02:53", "--force", "true")
    folder_desk.edit({"policy/league.toml": "version = 1\n[entrants.x]\nstrategi = 'trend'\n"})
    for when, not_before in (("Sat 02:53", "Sat 03:50"), ("Sat 04:00", "Sat 05:50")):
        assert "league.toml:3" in league.run(when, ok=False).err and not league.due(not_before)
    assert league.due("Sat 06:01")


def test_a_desk_with_no_alpaca_keys_is_told_how_to_do_without_the_league(folder_desk):
    live = folder_desk.at("Sat 02:53")
    live.bullpen("league", "run", "--step", "gather", keys=False).ok()
    assert "To do without the league" in live.bullpen("league", keys=False).ok().out
    (live.main() / "policy/league.toml").unlink()
    assert "keys" not in live.bullpen("league", keys=False).ok().out


def test_a_strategy_sees_no_secret_and_its_failure_is_its_own(folder_desk):
    spy = "import os\ndef scores(market):\n    raise ValueError(sorted(n for n in os.environ if 'KEY' in n))\n"
    league = League(folder_desk, f'{STRATEGY}[entrants.spy]\nstrategy = "spy"\n')
    folder_desk.edit({"policy/strategies/spy.py": spy})
    league.run("Sat 02:53")
    assert league.forecasts("2026-03-09")["spy"]["error"].endswith("spy.py:3: ValueError: [].")


def test_an_outside_entrant_counts_only_if_in_time_and_a_profile_can_follow_it(folder_desk, tmp_path):
    live = folder_desk
    league = League(live, STRATEGY)

    def submit(name):
        return live.bullpen("league", "submit", picks, "--entrant", name, "--json", keys=False)

    picks = tmp_path / "picks.csv"
    picks.write_bytes("Ticker;Score\r\nko;0,9\r\nAAPL;0,4\r\nT00;55%\r\nT01;\r\nZZZ;1\r\n".encode("utf-16"))
    assert submit("reversal").code == submit("../x").code == 2
    entry = submit("Alice").ok().json
    assert (entry["day"], entry["left_out"]) == ("2026-03-09", ["ZZZ"])
    league.run("Sat 02:53")
    assert [s for s in league.forecasts("2026-03-09")["alice"]["scores"] if s] == [0.4, 0.9, 0.55]
    late = live.read(entry["file"]).replace("alice", "bob")
    live.edit({entry["file"].replace("alice", "bob"): late})
    league.run("Sat 09:00")
    assert "bob" not in league.forecasts("2026-03-09")

    live.edit({"policy/agents.toml": 'version = 1\nstrategy = "league:alise"\nshortlist = 1\n'})
    assert "Did you mean" in live.bullpen("check").err
    live.replace("policy/agents.toml", "alise", "alice")
    live.control("STATUS: ACTIVE")
    live.at("Mon 08:00")
    live.run().ok()
    assert live.events("Briefed")[-1]["symbols"] == ["KO"]

    assert "waits for alice" in league.run("Sat 02:53").out
    assert submit("alice").ok().json["day"] == "2026-03-16"
    assert league.run("Sat 14:53").json["committed"] == "2026-03-16"


def test_an_older_desk_gets_the_league_with_one_command(tmp_path):
    desk = cli.new_desk(tmp_path)
    for name in ("league.toml", "league.csv"):
        (desk / "policy" / name).unlink()
    cli.bullpen("check", "--desk", desk).ok()
    assert "league init" in cli.bullpen("league", "run", "--desk", desk).err
    assert len(cli.bullpen("league", "--desk", desk, "init", "--json").ok().json["created"]) == 2
    stocks = load_stocks(desk)
    assert len(stocks) == 100 and len({each.sector for each in stocks.values()}) == 11
    assert cli.bullpen("league", "--desk", desk, "--json").ok().json["entrants"] == []


@pytest.mark.parametrize(
    ("table", "said"),
    [
        ('[entrants.mine]\nStrategy: “momentum”\n[entrants.m]\nProvider = OpenAI\nmodel = "gpt-6-luna"', ""),
        ('[entrants.x]\nstrategy = "mine"', "mine.py: the file is missing"),
        ('[entrants.x]\nprovider = "groq"', "league.toml:2"),
        ('[entrants.x]\nstrategy = "trend"\nmodel = "m"', "takes no other setting"),
        ('[entrants.x]\nprovider = "custom"\nmodel = "m"', "needs a URL"),
        ('[entrants."a b"]\nstrategy = "trend"', "name an entrant"),
    ],
)
def test_check_reads_the_league_as_typed_and_names_each_mistake(tmp_path, table, said):
    desk = cli.new_desk(tmp_path)
    (desk / "policy/league.toml").write_text(f"version = 1\n{table}\n", encoding="utf-8-sig")
    ran = cli.bullpen("check", "--desk", desk)
    assert ran.code == (2 if said else 0) and said.lower() in ran.err.lower()
