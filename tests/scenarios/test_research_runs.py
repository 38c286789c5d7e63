"""Research across wake-ups and across runners: a provider's outage, and two profiles that start together."""

from unittest.mock import patch

import pytest

from bot.adapters.broker_clock import BrokerClock
from tests.support.model_rules import FreeTier
from tests.support.models import error
from tests.support.models_desk import evidence_desk, recorded_calls


@pytest.fixture
def open_desk(tmp_path, proxy, models):
    def make(*, remote=False):
        live = evidence_desk(tmp_path, proxy, remote=remote)
        live.env |= models.env
        models.mount(proxy)
        return live

    return make


def down(_):
    return error(503, "unavailable", "Service unavailable.")


@pytest.mark.parametrize("role", ["*", "trader"])
def test_research_that_met_an_outage_is_done_at_a_later_wake_up(open_desk, models, role):
    desk = open_desk()
    models.on(role, down)
    desk.run("08:00").ok()
    models.heal()
    desk.run("09:47").ok()
    assert (list(desk.books.positions), desk.events("AlertCleared")[0]["code"]) == (["AAPL"], "RESEARCH_FAILED")


def test_a_day_long_outage_is_tried_four_times_and_costs_no_cooldown(open_desk, models):
    desk = open_desk()
    models.on("risk_manager", down)
    tries = []
    for when in ("09:35", "09:50", "10:30", "11:30", "12:30", "13:30"):
        desk.run(when).ok()
        tries.append(len(desk.events("Researched")))
    assert tries == [1, 1, 2, 3, 4, 4]
    assert desk.events("Researched")[-1]["findings"][0]["stopped_by"] == "RESEARCH_FAILED"
    models.heal()
    desk.at("16:30").market.close_day(desk.today())
    desk.run("Tue 09:40").ok()
    assert list(desk.books.positions) == ["AAPL"]


def test_a_buy_that_sizing_drops_is_recorded_with_its_code(open_desk, models):
    desk = open_desk()
    models.change("research_manager", confidence=0.6)
    desk.run("08:00").ok()
    assert desk.events("Researched")[0]["findings"][0]["stopped_by"] == "MIN_CONFIDENCE"


def step(desk, profile, clone, *names):
    for name in names:
        desk.run(None, "--step", name, profile=profile, clone=clone).ok()


def test_two_runners_that_start_together_share_the_study_the_quota_and_the_count(open_desk, models):
    desk = open_desk(remote=True)
    desk.env |= desk.alpaca.open_account().env("aggro")
    models.rules.append(FreeTier(desk.now))
    first, second = desk.at("08:32").fresh_clone(), desk.fresh_clone()
    step(desk, "cautious", first, "guard")
    began, sleep, waiting = desk.now(), BrokerClock.sleep, [True]

    def meanwhile(clock, seconds):
        sleep(clock, seconds)
        if waiting and (desk.now() - began).total_seconds() > 240:
            waiting.clear()
            step(desk, "cautious", first, "propose", "store")

    with patch.object(BrokerClock, "sleep", meanwhile):
        step(desk, "aggro", second, "guard")
    step(desk, "aggro", second, "propose", "store")
    assert (len(models.asked("research_manager")), {call.status for call in models.calls}) == (1, {200})
    assert desk.plan("cautious") and desk.plan("aggro")
    assert len(recorded_calls(desk.main())) == len(models.calls)


def test_a_review_in_market_hours_waits_for_no_lease_and_its_calls_still_count(open_desk, models):
    desk = open_desk(remote=True)
    desk.env |= desk.alpaca.open_account().env("aggro")
    desk.edit({"policy/agents.toml": "version = 1\nfree_tier = false\nrounds = 1\n"})
    desk.run("09:35").ok()
    step(desk.at("09:50"), "aggro", desk.fresh_clone(), "guard")  # It holds the lease from here on.
    began = desk.now()
    desk.bullpen("propose", "--profile", "cautious", "--symbols", "AAPL").ok()
    assert (desk.now() - began).total_seconds() < 2
    assert len(recorded_calls(desk.main())) == len(models.calls) > 12
