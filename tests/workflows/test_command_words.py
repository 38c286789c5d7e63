"""A command does only what its every word says, and the later word stands, whichever is heard first."""

import math
import os
from unittest.mock import patch

import pytest

from bot.adapters.github import github_from
from bot.core.control import parse_control, with_line
from bot.publish.proposals import propose
from tests.support.live_desk import LiveDesk
from tests.support.telegram import Telegram
from tests.workflows.test_chat import replies

CONTROL, INSTRUMENTS = "memory/control.md", "policy/instruments.csv"


@pytest.fixture
def desk(tmp_path, proxy):
    """It has no remote, holds 24 AAPL, and has a phone."""
    desk = LiveDesk(tmp_path, proxy, remote=False)
    desk.phone = Telegram(proxy, desk.now)
    desk.env = desk.phone.env
    desk.run("09:47").ok()
    return desk.at("10:00")


@pytest.fixture
def phone(actions, live, proxy):
    phone = Telegram(proxy, live.now)
    live.env = phone.env | actions.github.env
    return phone


@pytest.fixture
def issue(actions):
    return actions.github.open_issue("owner", "Steering")["number"]


def numbers(actions):
    return [pull["number"] for pull in actions.github.pulls()]


def test_a_sale_with_any_word_that_is_not_understood_is_refused_with_the_form_to_send(desk):
    endings = [
        *(" on Friday", " at the close", "\nif it falls", "\n\nunless it rises", " 20 percent", " 20%", " .5", " -5"),
        *(" $20", " 20$", " 1,000", " 5 10", " all 10", " at 190", " ten", "?", " and KO", " 🤔", " demain"),
        *(" cautious aggro", " agro", " AAPL"),
    ]
    messages = [*(f"/sell AAPL{ending}" for ending in endings), "/sell .5 AAPL", "/sell half of AAPL"]
    for message in messages:
        (said,) = replies(desk, desk.phone, message)
        assert "does not understand" in said and "/sell AAPL 10 for ten shares" in said, message
    assert "SELL" not in desk.read(CONTROL)


def test_a_plain_sale_is_understood_however_it_is_put(desk):
    amounts = {
        "/sell aapl.": 24,
        "/sell all my AAPL shares now, thank you!": 24,
        "/sell AAPL ALL": 24,
        "/sell: 3 shares of $AAPL please": 3,
        "/sell AAPL\n10": 10,
        "/sell Cautious `AAPL` 7.": 7,
    }
    for amount, said in zip(amounts.values(), replies(desk, desk.phone, *amounts), strict=True):
        assert f"will sell {amount} AAPL" in said


def test_a_filler_is_a_symbol_only_in_capitals_and_where_it_is_held(tmp_path, proxy):
    desk = LiveDesk(tmp_path, proxy, remote=False)
    desk.phone = Telegram(proxy, desk.now)
    desk.env = desk.phone.env
    desk.books.hold("NOW", 5, 100)
    desk.control("STATUS: ACTIVE", "MANAGE: cautious NOW")
    desk.run("09:47").ok()
    answers = {
        "now": "Name what",
        "all": "Name what",
        "AAPL now": "24 AAPL",
        "AAPL NOW": "not understand",
        "NOW": "5 NOW",
    }
    said = replies(desk.at("10:40"), desk.phone, *(f"/sell {words}" for words in answers))
    assert all(answer in text for answer, text in zip(answers.values(), said, strict=True)), said


def test_what_loosens_or_accepts_is_refused_with_a_condition_while_a_halt_is_obeyed(actions, live, phone):
    assert "is RISK_OFF" in replies(live, phone, "/halt until Friday?\nI think")[0]
    refused = ["/resume on Monday", "/resume aggro", "/resume exits\nlater", "/resume exit", "/ack in an hour"]
    refused += ["/add XOM Energy next week", "/add XOM CVX", "/add XOM Energy?", "/add XOM Energy aggro"]
    assert all("does not understand" in said for said in replies(live, phone, *refused))
    assert not actions.github.pulls()
    replies(live, phone, "/resume now please")
    (number,) = numbers(actions)
    refused = ["/approve at noon", "/approve\nif it is safe", f"/approve {number} 99", "/approve agro", "/approve?"]
    assert all("does not understand" in said for said in replies(live.at("07:05"), phone, *refused))
    assert "does not understand" in actions.comment(number, "/approve\r\n\r\nonce CI is green")
    assert "named another" in actions.comment(number, "/approve 99")
    assert "RISK_OFF" in live.read(CONTROL)


@pytest.mark.parametrize("is_done", [False, True])
def test_an_older_sale_does_not_replace_or_follow_a_newer_one(actions, live, phone, issue, is_done):
    live.run("09:47").ok()
    live.at("10:00")
    phone.say("/sell AAPL")
    live.at("10:05")
    actions.comment(issue, "/sell AAPL 5")
    if is_done:
        phone.read_faults = [502] * 50
        live.run("10:06").ok()
        phone.read_faults = []
        live.control("STATUS: ACTIVE")
    assert "your later request, to sell 5 AAPL, stands" in replies(live.at("10:20"), phone)[0]
    live.run("10:26").ok()
    assert live.books.positions == {"AAPL": 19}


def test_a_sale_that_is_heard_late_spares_the_shares_bought_since(tmp_path, proxy):
    desk = LiveDesk(tmp_path, proxy, remote=False).at("09:00")
    phone = Telegram(proxy, desk.now)
    desk.env, phone.read_faults = phone.env, [502] * 4
    phone.say("/sell AAPL")
    desk.run("09:47").ok()
    assert "bought after you wrote" in replies(desk.at("10:00"), phone)[0]
    desk.control("STATUS: ACTIVE", f"SELL: cautious AAPL ALL {desk.today()} 9:00")
    desk.run("10:26").ok()
    assert desk.books.positions == {"AAPL": 24}
    assert [each["why"] for each in desk.events("RequestDropped")] == ["these shares were bought after you asked"]


def test_a_sale_of_all_spares_what_the_owner_bought_and_handed_over_since(desk):
    assert "sell 24 AAPL" in replies(desk, desk.phone, "/sell AAPL")[0]
    desk.at("10:05")
    desk.books.manual("buy", "AAPL", 6)
    desk.control(desk.read(CONTROL), "MANAGE: cautious AAPL")
    desk.run("10:26").ok()
    assert desk.books.positions == {"AAPL": 6} and desk.books.covered("AAPL") == 6


def test_a_sale_that_is_under_way_does_not_grow_by_a_hand_over(desk):
    desk.books.manual("buy", "AAPL", 6)
    replies(desk.at("10:05"), desk.phone, "/sell AAPL")
    desk.alpaca.fail("DELETE */orders/*", times=math.inf)
    desk.run("10:26")
    assert desk.events("ExitStarted") and desk.books.positions == {"AAPL": 30}
    desk.alpaca.heal()
    desk.control(desk.read(CONTROL), "MANAGE: cautious AAPL")
    desk.run("10:56").ok()
    assert desk.books.positions == {"AAPL": 6} and desk.books.covered("AAPL") == 6


def test_a_sale_is_not_repeated_on_the_day_after_the_ledger_was_reverted(live):
    live.run("09:47").ok()
    folder = "memory/cautious/ledger"
    before = {f"{folder}/{name}": live.read(f"{folder}/{name}") for name in ("2026-03.jsonl", "head.json")}
    live.control("STATUS: ACTIVE", f"SELL: cautious AAPL 5 {live.today()} 10:00:00")
    live.run("10:26").ok()
    live.edit(before)
    live.run("16:30")
    live.run("Tue 10:26").ok()
    assert live.books.positions == {"AAPL": 19}


@pytest.mark.parametrize(("halted_at", "switch"), [("07:01", "ACTIVE"), ("07:03", "RISK_OFF")])
def test_a_halt_gives_way_only_to_a_resume_that_was_written_later(actions, live, phone, issue, halted_at, switch):
    actions.comment(issue, "/halt")
    steps = {
        halted_at: lambda: phone.say("/halt"),
        "07:02": lambda: actions.comment(issue, "/resume"),
        "07:04": lambda: actions.comment(*numbers(actions), "/approve"),
    }
    for when in sorted(steps):
        live.at(when)
        steps[when]()
    assert switch in replies(live.at("07:10"), phone)[0] and live.read(CONTROL).startswith(f"STATUS: {switch}")


@pytest.mark.parametrize("door", ["comment", "terminal"])
@pytest.mark.parametrize("earlier", ["/resume", "/approve"])
def test_a_resume_or_its_approval_that_is_heard_after_a_newer_halt_does_nothing(
    actions, live, phone, issue, door, earlier
):
    replies(live, phone, "/halt", *(["/resume"] if earlier == "/approve" else []))
    live.at("07:05")
    phone.say(earlier)
    live.at("07:06")
    if door == "comment":
        actions.comment(issue, "/halt")
    else:
        live.bullpen("halt").ok()
    (said,) = replies(live.at("07:10"), phone)
    assert "later halt stands" in said or "is closed" in said
    assert "RISK_OFF" in live.hub.read(CONTROL) and (earlier == "/approve" or not numbers(actions))
    replies(live, phone, "/resume")
    assert "Merged" in replies(live.at("07:15"), phone, "/approve")[0]


def test_a_halt_that_waits_behind_an_approved_resume_stands(actions, live, phone):
    replies(live, phone, "/halt", "/resume")
    replies(live.at("07:05"), phone, "/approve", "/halt")
    assert "RISK_OFF" in live.hub.read(CONTROL)


def test_an_older_proposal_or_rejection_does_not_undo_a_newer_proposal(actions, live, phone, issue):
    phone.say("/add XOM Utilities")
    phone.say("/reject")
    live.at("07:05")
    actions.comment(issue, "/add XOM Energy")
    assert ["later request stands" in said for said in replies(live.at("07:10"), phone)] == [True, True]
    replies(live, phone, "/approve")
    assert live.read(INSTRUMENTS).endswith(",Energy,stock\n") and "\nXOM," in live.read(INSTRUMENTS)


@pytest.mark.parametrize(("first", "then"), [("approve", "reject"), ("reject", "approve")])
def test_of_an_approval_and_a_rejection_that_wait_together_the_later_stands(actions, live, phone, first, then):
    replies(live, phone, "/add QQQ fund")
    assert f"later /{then} stands" in replies(live.at("07:05"), phone, f"/{first}", f"/{then}")[0]
    assert ("QQQ" in live.read(INSTRUMENTS)) == (then == "approve") and not numbers(actions)


def test_an_approval_does_not_pass_to_another_pull_request_when_its_own_was_rejected_since(actions, live, phone):
    replies(live, phone, "/add QQQ fund", "/add IWM fund")
    first, second = numbers(actions)
    live.at("07:05")
    phone.say("/approve")
    live.at("07:06")
    actions.comment(first, "/reject")
    assert "Which one?" in replies(live.at("07:10"), phone)[0] and numbers(actions) == [second]


def test_a_profiles_name_picks_that_profiles_plan_and_nothing_else(actions, live, phone):
    live.replace("policy/profiles/cautious.toml", 'mode = "auto"', 'mode = "review"')
    live.run("08:02").ok()
    (plan,) = numbers(actions)
    said = replies(live.at("08:30"), phone, "/approve aggro", "/reject the aggro plan", f"/approve aggro {plan}")
    assert all("No plan of aggro is waiting" in each for each in said)
    assert "named another" in actions.comment(plan, "/approve aggro") and numbers(actions) == [plan]
    assert "Merged: cautious: plan" in replies(live, phone, "/add QQQ fund", "/approve cautious")[1]


def test_several_additions_can_all_be_approved_by_either_door(actions, live, phone):
    before = live.read(INSTRUMENTS)
    replies(live, phone, "/add qqq ETF", "/add ETF iwm", "/add now as a tech stock")
    first, second, third = numbers(actions)
    said = replies(live.at("07:05"), phone, f"/approve {second}", f"/approve #{first}")
    assert all("Merged" in each for each in (*said, actions.comment(third, "/approve")))
    added = [row.split(",") for row in live.hub.read(INSTRUMENTS).removeprefix(before).splitlines()]
    assert [(row[0], *row[2:]) for row in added] == [
        ("IWM", "Funds", "fund"),
        ("QQQ", "Funds", "fund"),
        ("NOW", "Information Technology", "stock"),
    ]


def test_an_addition_is_not_merged_over_the_same_symbol_added_by_hand(actions, live, phone):
    replies(live, phone, "/add QQQ fund")
    live.edit({INSTRUMENTS: live.read(INSTRUMENTS) + "QQQ,QQQ,Technology,fund\n"})
    assert "approved already" in replies(live.at("07:05"), phone, "/approve")[0]
    assert live.hub.read(INSTRUMENTS).count("\nQQQ,") == 1


def test_two_profiles_resets_of_the_high_can_both_be_approved(actions, live, phone):
    with patch.dict(os.environ, actions.github.env | live.proxy.env):
        for name in ("cautious", "aggro"):
            content = with_line(live.read(CONTROL).encode(), f"RESET_HIGH_WATER: {name} {live.today()}").decode()
            propose(github_from(), f"reset/{name}", CONTROL, content, "Reset the high", [], live.now())
    replies(live.at("07:05"), phone, *(f"/approve {number}" for number in numbers(actions)))
    assert [reset[0] for reset in parse_control(live.hub.read(CONTROL).encode()).resets] == ["cautious", "aggro"]
