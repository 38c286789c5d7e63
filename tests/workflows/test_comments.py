import pytest

from tests.support.forge_events import comment_event, push_branch
from tests.support.github import BOT

RISK_OFF = {"memory/control.md": "STATUS: RISK_OFF\n"}


@pytest.fixture
def checked(actions):
    number = actions.propose(RISK_OFF)
    actions.check(number).ok()
    return number


def test_approve_merges_the_shown_commit_and_then_starts_the_gateway(actions, live, checked):
    assert "Nothing was done" in actions.comment(checked, "/approve is not what I would say")
    assert "Merged" in actions.comment(checked, " /Approve, thanks.\r\nThanks")
    assert live.hub.read("memory/control.md") == "STATUS: RISK_OFF\n"
    assert actions.github.dispatches == [("wake.yml", {"ref": "main", "inputs": {"force": "true"}})]


def test_approve_refuses_a_commit_that_came_after_the_comment_was_written(actions, live, checked):
    event, main = comment_event(actions.github, checked, "owner", "/approve"), live.hub.head()
    push_branch(live.hub, "change", {"memory/control.md": "STATUS: PAUSED\n"})
    assert "Not merged" in actions.comment(checked, "/approve")  # Not yet shown.
    live.at("07:01")
    actions.check(checked).ok()
    assert "Not merged" in actions.step("obey", event=event).ok().out  # Shown, but only afterwards.
    assert live.hub.head() == main and not actions.github.dispatches


def test_a_merge_whose_answer_was_lost_still_starts_the_gateway(actions, checked):
    actions.github.fail(r"PUT /pulls/\d+/merge", 502, done=True)
    assert "Merged" in actions.comment(checked, "/approve")
    assert len(actions.github.dispatches) == 1


def test_a_strangers_command_an_edit_and_a_bot_pass_no_gate_and_change_nothing(actions, live, checked):
    github, main = actions.github, live.hub.head()
    github.permissions["helper[bot]"] = "write"
    events = [
        comment_event(github, checked, "stranger", "/approve"),
        comment_event(github, checked, "stranger", "/halt"),
        comment_event(github, checked, "owner", "/approve", action="edited"),
        comment_event(github, checked, "helper[bot]", "/approve"),
        comment_event(github, checked, "owner", "/usr/bin/approve is missing"),
        comment_event(github, checked, "owner", "> /approve"),
    ]
    github.calls.clear()
    for event in events:
        assert not actions.step("gate", event=event).ok().outputs
    actions.step("obey", event=events[0]).ok()  # It asks again for itself.
    assert all(call.startswith("GET") for call in github.calls) and live.hub.head() == main


def test_a_copy_of_the_bots_marker_shows_nothing(actions, live, checked):
    (original,) = actions.said(checked)
    old = actions.github.pulls()[0]["head"]["sha"]
    other = actions.propose({"memory/control.md": "STATUS: PAUSED\n"}, "other", "stranger")
    actions.github.say(other, "stranger", original.replace(old, actions.github.pulls()[1]["head"]["sha"]))
    assert "Not merged" in actions.comment(other, "/approve")
    assert live.hub.read("memory/control.md") == "STATUS: ACTIVE\n"


def test_approve_looks_at_an_agents_files_itself(actions, checked):
    (original,) = actions.said(checked)
    old = actions.github.pulls()[0]["head"]["sha"]
    number = actions.propose({"memory/control.md": "STATUS: PAUSED\n"}, "agent/today")
    actions.github.say(number, BOT, original.replace(old, actions.github.pulls()[1]["head"]["sha"]))
    assert "may touch only" in actions.comment(number, "/approve")


def test_reject_closes_without_merging(actions, live, checked):
    assert "Closed" in actions.comment(checked, "/reject too early")
    assert not actions.github.pulls() and live.hub.read("memory/control.md") == "STATUS: ACTIVE\n"
    assert "closed" in actions.comment(checked, "/approve")


def test_halt_pushes_the_switch_and_a_rerun_of_the_job_does_nothing(actions, live):
    number = actions.github.open_issue("owner", "Steering")["number"]
    event = comment_event(actions.github, number, "owner", "/halt")
    actions.step("obey", event=event).ok()
    assert live.hub.read("memory/control.md") == "STATUS: RISK_OFF\n"
    live.control("STATUS: ACTIVE")
    actions.step("obey", event=event).ok()
    assert live.hub.read("memory/control.md") == "STATUS: ACTIVE\n"
    assert "is PAUSED" in actions.comment(number, "/halt pause")


def test_a_halt_that_cannot_be_pushed_says_so(actions, live):
    number = actions.github.open_issue("owner", "Steering")["number"]
    live.hub.hook("pre-receive", "exit 1")
    assert actions.step("obey", event=comment_event(actions.github, number, "owner", "/halt")).code == 1
    assert "`/halt` failed" in actions.said(number)[0]


def test_status_replies_with_the_books(actions, live):
    live.run("09:35").ok()
    number = actions.github.open_issue("owner", "Steering")["number"]
    reply = actions.comment(number, "/status")
    assert "is ACTIVE" in reply and "**AAPL:** 24 at $200" in reply and "by the loss cut" in reply
    assert "works on a pull request" in actions.comment(number, "/approve")


def test_a_plan_in_review_is_bought_only_after_approve(actions, live):
    live.replace("policy/profiles/cautious.toml", 'mode = "auto"', 'mode = "review"')
    live.env = actions.github.env
    live.run("09:35").ok()
    (pull,) = actions.github.pulls()
    assert not live.orders() and "Merged" in actions.comment(pull["number"], "/approve")
    live.run("09:40").ok()
    assert [order.symbol for order in live.orders("buy")] == ["AAPL"]


def test_a_veto_by_comment_is_credited_to_whoever_wrote_it(actions, live):
    live.replace("policy/profiles/cautious.toml", 'mode = "auto"', 'mode = "review"')
    live.env = actions.github.env
    live.run("08:00").ok()
    (pull,) = actions.github.pulls()
    actions.comment(pull["number"], "/reject too dear")
    assert "/approve" not in actions.said(pull["number"])[0]
    live.run("08:10", "--step", "publish").ok()
    live.run("08:20", "--step", "guard").ok()
    assert [veto["by"] for veto in live.events("PlanVetoed")] == ["owner"]
