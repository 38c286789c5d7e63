import json
import re

import pytest

from tests.support import cli

PLAN = "memory/cautious/plans/2026-03-02-1.json"


@pytest.fixture
def offered(live, github):
    """The number of the pull request for Monday's plan."""
    live.replace("policy/profiles/cautious.toml", 'mode = "auto"', 'mode = "review"')
    live.run("08:00").ok()
    (pull,) = github.pulls()
    return pull["number"]


def said(github, number):
    return "\n".join(comment["body"] for comment in github.comments_on(number))


def test_a_plan_is_one_comment_that_gains_its_verdicts(folder_desk, issues):
    folder_desk.run("08:00").ok()
    (issue,) = issues.tickets()
    assert "**Bull**" in said(issues, 1) and "**Risk manager**" in said(issues, 1) and "No verdict" in said(issues, 1)
    assert re.search(r"At that price, will be sold:\* On a fall, at \$18\d\.\d\d by the loss cut", said(issues, 1))
    folder_desk.run("09:35").ok()
    assert "*Will be sold:* On a fall, at $186.00 by the loss cut" in said(issues, 1)
    (comment,) = issues.comments_on(issue["number"])
    assert "Bought" in comment["body"] and "No verdict" not in comment["body"]


def test_a_huge_hostile_debate_stays_text_within_the_limit(folder_desk, issues):
    for step in ("guard", "propose", "store"):
        folder_desk.run("08:00", "--step", step).ok()
    packet = json.loads(folder_desk.read(path := PLAN.replace("plans", "packets")))
    hostile = "@octocat #1 </details><img src=x> [a](https://evil.example) <!-- bullpen:x -->\n# "
    packet["studies"][0]["turns"][0]["summary"] = hostile
    long = {"turns": [{"role": "bull", "stance": "bullish", "summary": hostile * 14}] * 8}
    packet["studies"] += [packet["studies"][0] | long | {"symbol": f"X{letter}"} for letter in "ABCDEFGHIJ"]
    folder_desk.edit({path: json.dumps(packet)})
    folder_desk.run("08:05").ok()
    body = said(issues, 1)
    assert 50_000 < len(body) <= 65_536 and "sections did not fit" in body and "octocat" in body
    assert not any(live in body for live in ("@octocat", " #1", " <img", "><img", "https://evil", "<!-- bullpen:x"))
    assert body.count("<details>") == body.count("\n</details>")


def test_a_reviewed_plan_is_traded_only_once_merged(live, github, offered, telegram):
    assert github.changed(offered) == [PLAN]
    assert "Deadline: Mon 2026-03-02 12:00 EST" in github.issues[offered]["body"]
    live.run("09:35").ok()
    assert live.orders() == []
    github.merge(offered)
    live.run("09:50").ok()
    assert live.orders("buy") and "Bought" in said(github, offered)
    assert github.tickets() == [] and len(github.pulls("all")) == 1
    live.assert_books_agree()


def test_the_funnel_blames_no_trader_for_a_plan_that_nobody_merged(live, github, offered):
    def fates():
        ideas = cli.bullpen("score", "--desk", live.owner, "--json").ok().json["profiles"]["cautious"]["ideas"]
        return [(idea["stage"], idea["stopped_by"]) for idea, _ in ideas]

    live.run("09:35").ok()
    live.read("memory/control.md")
    assert fates() == [("planned", ["NOT_MERGED"])]
    github.merge(offered)
    live.run("09:50").ok()
    live.read("memory/control.md")
    assert fates() == [("filled", [])]


@pytest.mark.parametrize("closer", ["owner", "github-actions[bot]"])
def test_closing_a_plan_is_recorded_as_a_veto_once(live, github, offered, closer):
    github.close(offered, closer)
    live.run("08:10", "--step", "publish", keys=False).ok()
    live.run("08:20", "--step", "guard").ok()
    live.run("09:35").ok()
    (veto,) = live.events("PlanVetoed")
    assert veto["by"] == ("owner" if closer == "owner" else "a /reject comment")
    assert veto["intents"] == [["AAPL", "buy"]] and live.orders() == [] and github.pulls() == []


def test_a_plan_merged_after_its_packet_expired_makes_no_order_and_says_why(live, github, offered):
    live.at("12:05")
    github.merge(offered)
    live.run().ok()
    assert live.orders() == []
    assert "after its packet expired at Mon 2026-03-02 12:00" in said(github, offered)
    assert "PACKET_AGE" in said(github, offered)


@pytest.mark.parametrize(("merged", "sold"), [("08:30", True), ("12:05", False)])
def test_a_planned_sale_needs_a_merge_in_time_but_not_a_punctual_run(folder_desk, merged, sold):
    desk = folder_desk
    desk.replace("policy/profiles/cautious.toml", 'mode = "auto"', 'mode = "review"')
    desk.books.hold("KO", 10, 200)
    desk.hand_over()
    assert "there is no GITHUB_TOKEN" in desk.run("08:00").ok().err
    plan = json.loads(desk.read(PLAN.replace("plans", "pending")))
    desk.edit({PLAN: json.dumps(plan | {"intents": [{"action": "exit", "symbol": "KO", "reason": "Weak."}]})})
    desk.run(merged).ok()
    desk.run("13:00").ok()
    assert bool(desk.orders("sell", "market")) == sold
    assert [event["code"] for event in desk.events("Noted")].count("PLAN_EXPIRED") == (not sold)


def test_a_stale_plan_closes_itself_and_is_no_veto_and_the_loss_cut_does_not_wait(live, github):
    live.replace("policy/profiles/cautious.toml", 'mode = "auto"', 'mode = "review"')
    live.books.hold("KO", 10, 200)
    live.hand_over()
    github.fail("POST /pulls", 502, done=True)
    live.run("08:00").ok()
    live.at("09:40").set_price("KO", 184)
    live.run().ok()
    assert live.orders("sell", "market", "KO") and len(github.pulls("all")) == len(github.pulls()) == 1
    live.run("12:30").ok()
    live.run("12:40").ok()
    assert github.pulls() == [] and "expired unapproved" in said(github, 1) and live.events("PlanVetoed") == []


def test_the_owner_is_told_which_setting_stops_pull_requests(live, github, telegram):
    live.replace("policy/profiles/cautious.toml", 'mode = "auto"', 'mode = "review"')
    github.may_open_pulls = False
    assert live.run("08:00").code == 1
    assert "Allow GitHub Actions to create" in telegram.take()[-1]
    github.may_open_pulls = True
    live.run("08:30", "--step", "publish").ok()
    (text,) = telegram.texts
    assert "waits for you until Mon 2026-03-02 12:00" in text and github.pulls()[0]["html_url"] in text
