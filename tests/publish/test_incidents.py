"""An incident names its true cause, and is over at the next good run."""

import pytest

from tests.publish.test_issues import incidents
from tests.support.cli import bullpen
from tests.support.models_desk import set_agents

STRATEGY = "policy/strategies/mine.py"
WORKS = "def scores(market):\n    return {}\n"
RAISES = "def scores(market):\n    raise ValueError('no such column')\n"
REFUSED = {"ALPACA_API_SECRET_KEY": "revoked"}


@pytest.fixture
def desk(folder_desk):
    """Its strategy worked on Monday, and has raised at Tuesday's first run."""
    set_agents(folder_desk.owner, 'provider = "heuristic"', 'strategy = "mine"')
    folder_desk.edit({STRATEGY: WORKS})
    for when in ("12:30", "16:20"):
        folder_desk.run(when).ok()
    folder_desk.edit({STRATEGY: RAISES})
    assert folder_desk.run("Tue 08:00").code == 2
    return folder_desk


def misses(desk):
    return {(each["day"][-2:], each["routine"]): each.get("cause", "") for each in desk.events("RoutineMissed")}


def pages(desk, out):
    bullpen("site", "--desk", desk.main(), "--out", out).ok()
    return (out / "index.html").read_text(), (out / "cautious/runs.html").read_text()


def test_a_strategy_that_raises_is_the_cause_of_a_miss_only_on_days_when_runs_came(desk, issues, tmp_path):
    for when in ("12:30", "16:20"):
        desk.run(when)
    assert list(misses(desk)) == [("03", "premarket"), ("03", "open")]
    assert all("no such column" in cause for cause in misses(desk).values())
    assert list(incidents(issues)) == ["STRATEGY_FAILED"]
    told = desk.journal() + "".join(pages(desk, tmp_path / "site")) + incidents(issues)["STRATEGY_FAILED"]["body"]
    assert "<b>failed</b>" in told and not any(each in told for each in ("no run came", "cron", "bullpen check"))
    desk.run("Wed 16:20")
    assert [cause for (day, _), cause in misses(desk).items() if day == "04"] == ["", "", ""]
    assert "2026-03-03" not in incidents(issues)["ROUTINE_MISSED"]["body"]


@pytest.mark.parametrize(("switch", "when"), [("RISK_OFF", "10:00"), ("PAUSED", "10:00"), ("ACTIVE", "21:00")])
def test_a_strategys_incident_has_its_present_error_and_is_over_once_it_works(desk, issues, switch, when):
    desk.control(f"STATUS: {switch}")
    if when == "21:00":
        for earlier in ("12:30", "16:20"):
            desk.run(earlier)
    desk.edit({STRATEGY: RAISES.replace("no such column", "still wrong")})
    desk.run(when)
    body = incidents(issues)["STRATEGY_FAILED"]["body"]
    assert "still wrong" in body and "no such column" not in body
    desk.edit({STRATEGY: WORKS})
    assert desk.run().ok().json["alerts"] == []
    assert not incidents(issues) and list(incidents(issues, "closed")) == ["STRATEGY_FAILED"]


@pytest.mark.parametrize("when", ["Tue 17:00", "Wed 09:35"])
def test_refused_keys_are_over_at_the_next_good_run_even_with_nothing_due(folder_desk, issues, when):
    desk = folder_desk
    desk.control("STATUS: RISK_OFF")
    for earlier in ("12:30", "16:20", *(("Tue 12:30", "16:20") if when.startswith("Tue") else ())):
        desk.run(earlier).ok()
    desk.env = REFUSED
    for failing in ("Tue 08:00", "16:30"):  # Where Tuesday is done already, the time stays at its close.
        assert desk.run(failing).code == 1
    assert "The last run failed: Alpaca" in desk.bullpen("status").out
    desk.env = {}
    desk.run(None, "--step", "publish").ok()  # This step alone proves nothing.
    assert list(incidents(issues)) == ["RUN_FAILED"]
    for step in ("guard", "publish"):
        desk.run(when, "--step", step).ok()
    assert not incidents(issues) and "failed" not in desk.bullpen("status").out


def test_keys_refused_from_the_first_run_are_an_incident_with_nobody_to_tell(live, tmp_path):
    live.env = REFUSED
    assert live.run("08:00").code == 1
    overview, runs = pages(live, tmp_path / "site")
    assert "1 open incident" in overview and "has not run yet" not in overview and "refused the keys" in runs
    assert "refused the keys" in " ".join(live.bullpen("status", "--profile", "cautious").out.split())
    live.env = {}
    live.run("08:10").ok()
    assert "No incident" in pages(live, tmp_path / "site")[0]


def test_an_outside_agent_that_does_not_answer_is_not_blamed_on_cron(folder_desk, issues):
    set_agents(folder_desk.owner, 'provider = "outside"')
    for when in ("08:00", "12:30", "16:20"):
        folder_desk.run(when).ok()
    assert list(incidents(issues)) == ["BRIEFING_UNANSWERED"] and "no run came" not in folder_desk.journal()
    set_agents(folder_desk.owner, 'provider = "heuristic"')
    folder_desk.run("Tue 08:00").ok()
    assert not incidents(issues)
