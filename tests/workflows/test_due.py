import json
from datetime import date

from scripts import cron_year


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


def test_a_second_profile_on_one_account_is_refused(actions, live):
    live.run("08:10").ok()
    live.env = dict.fromkeys(live.books.env(), "") | live.books.env("aggro")
    live.run(profile="aggro").ok()
    live.at("11:00")
    ran = actions.step("due")
    assert ran.code == 1 and "same account" in ran.err
    assert [job["profile"] for job in json.loads(ran.outputs["profiles"])] == ["cautious"]
    assert names(actions, "--profile", "aggro") == ["aggro"]  # Only a run can learn that its keys have changed.


def test_the_shipped_cron_lines_hold_up_over_a_quarter_with_a_clock_change():
    first, last = date(2026, 2, 1), date(2026, 4, 30)
    dataset, times = cron_year.market(first, last), list(cron_year.triggers(first, last + cron_year.TAIL))

    def figures(cron):
        return cron_year.simulate(dataset, first, last, cron_year.arrivals(times, cron, 1), cron_year.Minutes())

    punctual, late, dying = figures(cron_year.PUNCTUAL), figures(cron_year.LATE), figures(cron_year.Cron(19, 0.9))
    assert punctual.passes() and punctual.missed == 0 and punctual.fills
    assert late.passes() and late.fills
    assert not dying.passes() and dying.missed and not dying.twice and not dying.unreported
