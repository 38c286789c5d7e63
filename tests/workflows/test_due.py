import json
from datetime import date

import pytest
import yaml

from scripts.trials import cron_year
from tests.support import cli
from tests.support.github import GitHub
from tests.support.live_desk import LiveDesk
from tests.support.telegram import Telegram


def waking(actions, *arguments):
    return json.loads(actions.step("due", *arguments).outputs.get("profiles", "[]"))


def names(actions, *arguments):
    return [job["profile"] for job in waking(actions, *arguments)]


def test_only_a_profile_with_something_to_do_gets_a_job(actions, live):
    assert not actions.step("due").ok().outputs
    assert names(actions, "--force", "true") == ["cautious", "aggro"]
    live.at("08:02")
    assert names(actions) == ["cautious"]
    live.run().ok()
    assert names(actions) == []
    live.at("11:00")
    assert names(actions, "--profile", " Aggro") == ["aggro"]
    assert actions.step("due", "--profile", "nobody").code == 2
    live.run("16:32").ok()
    assert names(actions) == []  # aggro has no keys, and is not tried all night.


def test_a_new_desk_that_is_paused_costs_one_job(actions, live):
    live.control("STATUS: PAUSED")
    live.at("11:00")
    assert names(actions) == []


def test_a_new_file_is_a_new_job_and_a_broken_one_holds_up_no_other(actions, live):
    local = live.read("policy/profiles/cautious.toml").replace('broker = "auto"', 'broker = "local"')
    live.edit({"policy/profiles/my_own.toml": local, "policy/profiles/aggro.toml": "version = \n"})
    live.at("11:00")
    assert waking(actions) == [
        {"profile": "cautious", "prefix": "", "local": False},
        {"profile": "aggro", "prefix": "AGGRO_", "local": False},
        {"profile": "my_own", "prefix": "MY_OWN_", "local": True},
    ]


def test_a_second_profile_on_one_account_is_refused_before_it_has_a_ledger(live):
    stale = live.fresh_clone()
    live.run("08:10").ok()
    live.env = dict.fromkeys(live.books.env(), "") | live.books.env("aggro")
    ran = live.run("09:50", profile="aggro", clone=stale)
    assert ran.code == 1 and "the account that cautious trades" in ran.err
    assert live.events(profile="aggro") == [] and live.orders() == []


@pytest.fixture
def lone_desk(tmp_path, proxy):
    desk = LiveDesk(tmp_path / "lone", proxy, remote=False)
    (desk.owner / "policy/profiles/aggro.toml").unlink()
    desk.github, desk.telegram = GitHub(proxy, None, desk.now), Telegram(proxy)
    desk.env = desk.github.env | desk.telegram.env
    return desk


def jobs_at(desk, *times):
    """The exit code of each job that these wake-ups start."""
    return {
        when: desk.run().code
        for when in times
        if desk.at(when).bullpen("workflow", "due", "--json", keys=False).ok().json["profiles"]
    }


def test_a_desk_that_lost_its_secrets_is_red_in_market_hours_and_not_all_night(lone_desk):
    desk = lone_desk
    desk.run("09:47").ok()
    desk.env |= dict.fromkeys(desk.books.env(), "")
    desk.telegram.take()
    evening = ("14:26", "15:26", "16:32", "18:53", "19:53", "23:53")
    assert jobs_at(desk, *evening) == dict.fromkeys(evening[:4], 1)
    assert jobs_at(desk, "Tue 00:53", "01:53", "02:53", "06:53", "08:02") == {"Tue 00:53": 1, "01:53": 1, "08:02": 1}
    assert ["ALPACA_API_KEY_ID" in text for text in desk.telegram.take()] == [True, True]  # Once a day.
    desk.env = desk.github.env
    assert jobs_at(desk, "12:42", "16:32") == {"12:42": 0, "16:32": 0}
    assert not [each for each in desk.github.tickets() if "RUN_FAILED" in each["title"]]


def test_a_damaged_ledger_is_told_and_gets_a_job_at_each_wake_up_in_market_hours_until_it_is_mended(lone_desk):
    desk, path = lone_desk, "memory/cautious/ledger/2026-03.jsonl"
    desk.run("08:02").ok()
    whole = desk.read(path)
    desk.edit({path: "broken\n" + whole})
    assert jobs_at(desk, "08:32", "09:47", "10:26", "11:26") == {"08:32": 2, "09:47": 2, "10:26": 2, "11:26": 2}
    assert path in desk.telegram.texts[-1] and "RUN_FAILED" in desk.github.tickets()[-1]["title"]
    desk.edit({path: whole})
    assert jobs_at(desk, "11:30") == {"11:30": 0}


def test_a_fault_that_stops_only_research_does_not_hold_up_the_close(lone_desk):
    lone_desk.edit({"policy/agents.toml": "version = \n"})
    assert len(jobs_at(lone_desk, "08:02", "08:32", "08:40", "12:42", "14:26", "15:26", "16:32")) == 7
    assert lone_desk.events("DayClosed")


def test_the_shipped_cron_lines_hold_up_over_a_quarter_with_a_clock_change():
    first, last = date(2026, 2, 1), date(2026, 4, 30)
    dataset, times = cron_year.market(first, last), list(cron_year.triggers(first, last + cron_year.TAIL))

    def figures(cron):
        return cron_year.simulate(dataset, first, last, cron_year.arrivals(times, cron, 1), cron_year.Minutes(), 3)

    punctual, late, dying = figures(cron_year.PUNCTUAL), figures(cron_year.LATE), figures(cron_year.Cron(19, 0.9))
    assert punctual.passes() and punctual.missed == 0 and punctual.fills
    assert late.passes() and late.fills
    assert not dying.passes() and dying.missed and not dying.twice and not dying.unreported


def test_with_git_down_the_jobs_download_the_desk_and_only_protect_it(actions, live, tmp_path):
    jobs = yaml.safe_load((cli.ROOT / ".github/workflows/wake.yml").read_text())["jobs"]
    checkout, download = jobs["desk"]["steps"][:2]
    assert checkout["continue-on-error"] and jobs["due"]["steps"][1] == download
    live.run("09:35").ok()
    live.at("Tue 09:00").plan_buy("KO", 10, 210)
    live.at("10:26").set_price("AAPL", 185)
    (copy := tmp_path / "workspace").mkdir()
    env = {"GITHUB_REF_NAME": "main", "GITHUB_SERVER_URL": (tmp_path / "nowhere").as_uri()}
    assert actions.shell(download, copy, env).returncode == 0
    assert "Waking cautious" in live.bullpen("workflow", "due", clone=copy, keys=False).ok().out
    assert [live.run(None, "--step", step, clone=copy).code for step in ("guard", "execute")] == [1, 1]
    assert not live.books.positions and len(live.orders("buy")) == 1


def test_a_damaged_ledger_rests_at_night_and_is_still_woken_in_market_hours(actions, live):
    live.env = actions.github.env
    live.run("09:35").ok()
    live.edit({"memory/cautious/ledger/2026-03.jsonl": "oops\n"})
    woken = []
    for time in ("Tue 01:53", "02:53", "03:53", "10:26"):
        live.at(time).set_price("AAPL", 185)
        if "cautious" in actions.step("due").ok().outputs.get("profiles", ""):
            woken.append(time)
            assert live.run().code == 2
    assert woken == ["Tue 01:53", "02:53", "10:26"] and not live.books.positions
