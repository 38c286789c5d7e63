import pytest

from bot.core.notify import ChangedFile, PullRequest
from bot.publish.pull_requests import forbidden_changes
from tests.support.forge_events import push_branch
from tests.support.git import git

CAUTIOUS = "policy/profiles/cautious.toml"
PLAN = "memory/cautious/plans/2026-03-02-1.json"


def edited(live, *pairs, path=CAUTIOUS):
    text = live.read(path)
    for old, new in pairs:
        assert old in text
        text = text.replace(old, new)
    return {path: text}


def section(comment, heading):
    return comment.partition(heading)[2].partition("###")[0]


def test_one_comment_says_what_loosens_and_tightens_and_follows_the_branch(actions, live):
    limits = edited(live, ("spread_bps = 35", "spread_bps = 50"), ("cash_floor_pct = 5", "cash_floor_pct = 9"))
    control = {"memory/control.md": "STATUS: ACTIVE\nRESET_HIGH_WATER: cautious 2026-03-01\nNOTE: ask @everyone <b>\n"}
    number = actions.propose(limits | control)
    live.replace(CAUTIOUS, "loss_cut_pct = 7", "loss_cut_pct = 6")  # Main moves on, which is not this change's doing.
    ran = actions.check(number).ok()
    (comment,) = actions.said(number)
    assert "35 → 50" in section(comment, "Loosens") and "drawdown breaker" in section(comment, "Loosens")
    assert "5 → 9" in section(comment, "Tightens") and "loss" not in comment
    assert "@everyone" not in comment and "<b>" not in comment
    assert "35 → 50" in ran.summary

    head = push_branch(live.hub, "change", {"memory/control.md": "STATUS: RISK_OFF\n"})
    actions.check(number).ok()
    (comment,) = actions.said(number)
    assert "ACTIVE → RISK" in section(comment, "Tightens") and "drawdown" not in comment and head in comment
    assert not live.alpaca.requests


def test_stored_verdicts_are_judged_again_in_both_directions_for_90_days(actions, live):
    live.market.set_quote("AAPL", "199.55", "200.45")
    live.market.spreads["AAPL"] = "0.90"  # On the whole market too, or the quote would not refuse the buy.
    live.run("09:35").ok()
    live.set_price("AAPL", 200)
    live.run("10:00").ok()
    assert [bool(each["violations"]) for each in live.events("BuyJudged")] == [True, False]

    wider = actions.propose(edited(live, ("spread_bps = 35", "spread_bps = 50")), "wider")
    smaller = actions.propose(edited(live, ("order_pct = 15", "order_pct = 2")), "smaller")
    delisted = actions.propose({"policy/instruments.csv": "symbol,name,sector,kind\nKO,KO Inc.,Energy,stock\n"}, "off")
    expected = {wider: "refused → **approved** | SPREAD", smaller: "approved → **refused** | SINGLE"}
    for number, row in (expected | {delisted: "approved → **refused** | INSTRUMENT"}).items():
        actions.check(number).ok()
        assert "Of 2 stored verdicts on buys, **1**" in actions.said(number)[0] and row in actions.said(number)[0]

    live.at("2026-06-01 09:00")
    actions.check(wider).ok()
    assert "no stored verdict" in actions.said(wider)[0]


def test_a_mistake_fails_the_check_with_its_line_and_offers_no_commit(actions, live):
    number = actions.propose(edited(live, ("spread_bps", "spred_bps")))
    assert actions.check(number).code == 2
    assert f"{CAUTIOUS}:18" in actions.said(number)[0]
    assert "Not merged" in actions.comment(number, "/approve")


def test_a_link_in_the_policy_is_not_followed(actions, live, tmp_path):
    (tmp_path / "private").write_text("a private text")
    clone = live.hub.clone()
    (clone / "policy/profiles/third.toml").symlink_to(tmp_path / "private")
    git(clone, "add", "-A")
    git(clone, "commit", "-qm", "Link")
    git(clone, "push", "-q", "origin", "HEAD:refs/heads/link")
    ran = actions.check(actions.github.open_pull("owner", "link")["number"])
    assert ran.code == 2 and "not a plain file" in ran.err and "private" not in ran.summary


def test_a_fork_gets_its_preview_in_the_summary_and_code_alone_gets_no_comment(actions, live):
    fork = actions.propose({"memory/control.md": "STATUS: PAUSED\n"}, login="stranger", source="stranger/desk")
    assert "ACTIVE → PAUSED" in actions.check(fork).ok().summary
    actions.check(actions.propose({"README.md": "Words\n"}, "words")).ok()
    assert not actions.github.comments


def test_an_agents_plan_is_shown_and_fails_once_it_touches_the_policy(actions, live):
    live.run("08:00").ok()
    papers = {path: live.read(path) for path in (PLAN, PLAN.replace("plans", "packets"))}
    live.edit(dict.fromkeys(papers))
    number = actions.propose(papers)
    actions.check(number).ok()
    assert "Buy 24 AAPL" in actions.said(number)[0]

    push_branch(live.hub, "change", edited(live, ("order_pct = 15", "order_pct = 90")))
    ran = actions.check(number)
    assert ran.code == 2 and CAUTIOUS in ran.err and "/approve" not in actions.said(number)[0]


@pytest.mark.parametrize(
    ("author", "branch", "files", "refused"),
    [
        ("owner", "x", [(PLAN, "added"), ("memory/cautious/proposals/idea.md", "modified")], []),
        ("owner", "x", [(PLAN, "added"), ("memory/aggro/plans/2026-03-02-1.json", "added")], [1]),
        ("owner", "x", [(".github/workflows/pull.yml", "modified"), (PLAN, "added")], [0]),
        ("owner", "x", [(PLAN, "modified")], [0]),
        ("owner", "x", [(PLAN, "added"), ("memory/cautious/plans/.gitattributes", "added")], [1]),
        ("owner", "x", [("memory/cautious/ledger/2026-03.jsonl", "modified")], [0]),
        ("owner", "x", [(CAUTIOUS, "modified"), ("memory/reference/notes.md", "added")], []),
        ("owner", "agent/today", [("memory/control.md", "modified")], [0]),
        ("coder[bot]", "x", [(CAUTIOUS, "modified")], [0]),
        ("github-actions[bot]", "x", [("policy/earnings.csv", "modified")], []),
    ],
)
def test_what_a_pull_request_may_touch(author, branch, files, refused):
    pull = PullRequest(1, "", "", "", author, True, "main", branch, "", False, None, None)
    problems = forbidden_changes(pull, [ChangedFile(*file) for file in files])
    assert [problem.file for problem in problems] == [files[index][0] for index in refused]


def test_an_agent_cannot_remove_a_file_by_renaming_it_into_its_own_folder():
    pull = PullRequest(1, "", "", "", "owner", True, "main", "x", "", False, None, None)
    (problem,) = forbidden_changes(
        pull, [ChangedFile("memory/cautious/proposals/a.md", "renamed", "memory/control.md")]
    )
    assert problem.file == "memory/control.md"


def test_preview_shows_uncommitted_edits_in_the_terminal(live):
    changes = ('mode = "auto"', 'mode = "review"'), ("trailing_stop_pct = 10", "trailing_stop_pct = 15")
    (live.owner / CAUTIOUS).write_text(edited(live, *changes)[CAUTIOUS])
    found = live.bullpen("preview", "--json", clone=live.owner, keys=False).ok().json["changes"]
    assert [(each["direction"], each["text"].removeprefix("cautious: ")) for each in found] == [
        ("tightens", "mode auto → review"),
        ("loosens", "trailing_stop_pct 10 → 15"),
        ("tightens", "so the largest position goes from 15% to 10% of equity, bound by RISK_AT_STOP"),
    ]
    assert live.bullpen("preview", "--against", "nowhere", clone=live.owner).code == 2


def test_preview_says_that_a_new_stock_with_no_earnings_date_cannot_be_bought_yet(live):
    with (live.owner / "policy/instruments.csv").open("a") as file:
        file.write("NVDA,Nvidia,Information Technology,stock\nVTI,Total Market,Broad,fund\n")
    found = live.bullpen("preview", "--json", clone=live.owner, keys=False).ok().json["changes"]
    assert [each["text"].partition(" EARNINGS_UNKNOWN")[0] for each in found] == [
        "NVDA is approved, but cannot be bought yet.",
        "VTI may now be bought.",
    ]
