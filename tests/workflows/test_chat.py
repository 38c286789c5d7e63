"""The owner's commands by Telegram, and what they do by either door."""

import os
from itertools import count
from unittest.mock import patch

import pytest

from bot.app.commands.table import ACTIONS
from tests.support.forge_events import comment_event
from tests.support.live_desk import LiveDesk
from tests.support.models import Models
from tests.support.telegram import Telegram


@pytest.fixture
def desk(tmp_path, proxy):
    """With no remote, which is several times quicker."""
    return LiveDesk(tmp_path, proxy, remote=False)


@pytest.fixture
def phone(proxy, desk):
    telegram = Telegram(proxy, desk.now)
    desk.env = telegram.env
    return telegram


def replies(desk, phone, *texts):
    phone.take()
    for text in texts:
        phone.say(text)
    desk.bullpen("workflow", "listen").ok()
    return phone.take()


def test_a_halt_before_the_open_stops_the_buy_and_runs_once_even_if_its_acknowledgement_is_lost(desk, phone):
    desk.run("08:00").ok()
    phone.say("/Halt🙏 please")
    phone.read_faults = [None, 502]
    desk.run("09:47").ok()
    assert not desk.orders() and phone.updates and "The desk is RISK_OFF" in "".join(phone.take())
    desk.control("STATUS: ACTIVE")
    assert not replies(desk, phone) and not phone.updates and "ACTIVE" in desk.read("memory/control.md")
    phone.ids = count(7)  # After a quiet week, Telegram starts its ids anywhere.
    assert "is PAUSED" in replies(desk, phone, "/ halt@Desk_bot pause")[0]


def test_a_halt_sent_during_the_research_is_heard_before_the_buy(desk, phone):
    desk.alpaca.on("GET */news", lambda _: phone.say("/stop") and None)
    desk.run("09:47").ok()
    assert desk.events("PlanAdopted") and not desk.orders() and "RISK_OFF" in desk.read("memory/control.md")


@pytest.mark.parametrize("in_steps", [False, True])
def test_telegram_being_down_blocks_no_order_and_is_said_once_and_a_halt_is_obeyed_later(desk, phone, in_steps):
    def wake(when):
        for step in ("guard", "propose", "execute", "publish") if in_steps else ():
            desk.at(when).bullpen("workflow", "listen").ok()
            desk.run(None, "--step", step).ok()
        if not in_steps:
            desk.run(when).ok()

    phone.say("/halt")
    phone.read_faults = [502] * 50
    wake("09:47")
    wake("10:26")
    assert desk.books.positions and desk.alerts() == ["CHAT_UNREAD"]
    assert "".join(phone.take()).count("The desk trades on") == 1
    phone.read_faults = [502]  # One lost answer is made good by the retry.
    assert "is RISK_OFF" in replies(desk, phone)[0]
    wake("11:26")
    assert desk.events("AlertCleared")


def test_a_webhook_shuts_the_door_and_stops_no_order(desk, phone, caplog):
    phone.read_faults = [409] * 2
    desk.run("09:47").ok()
    assert caplog.text.count("has a webhook") == 1 and desk.books.positions


def test_only_the_owners_own_fresh_words_count(desk, phone):
    desk.run("09:47").ok()
    phone.become_group()
    phone.say("/sell AAPL")
    desk.at("Tue 07:00")
    for _ in range(120):
        phone.say("/halt", user=42, chat=42)
    phone.say("/halt", user=42)
    phone.say("/halt@another_bot")
    phone.say("I might /halt")
    phone.say("/halt", forwarded=True)
    phone.say("Never mind", edit_of=phone.say("/sell AAPL"))
    phone.say("/halt", edit_of=1)
    causes = ["waited 21 hours", "was forwarded", "have edited", "was edited", "Did you mean /halt?", "at each wake-up"]
    said = replies(desk, phone, "/hlat", "/help me")
    assert all(cause in text for cause, text in zip(causes, said, strict=True))
    assert all(f"/{name}" in said[-1] for name in ACTIONS)
    assert desk.read("memory/control.md") == "STATUS: ACTIVE\n" and not phone.updates


def test_a_sale_is_made_once_without_a_halt_and_leaves_the_rest_and_the_owners_shares(desk, phone):
    desk.books.hold("KO", 5, 190)
    desk.run("09:47").ok()
    refusals = {
        "/sell": "Name what to sell",
        "/sell KO": "are your own",
        "/sell XOM": "The desk holds AAPL, KO",
        "/sell AAPL 25": "manages 24",
        "/sell AAPL 0": "manages 24",
        "/sell AAPL 1.5": "whole shares",
    }
    said = replies(desk, phone, *refusals)
    assert all(cause in text for cause, text in zip(refusals.values(), said, strict=True)), said
    assert "SELL" not in desk.read("memory/control.md")
    assert "The other 20 stay under a stop" in replies(desk.at("10:00"), phone, "/sell aapl 4")[0]
    assert "replaces your earlier" in replies(desk.at("10:01"), phone, "/sell 10 shares of $AAPL now please")[0]
    assert "Waiting to sell 10 AAPL" in replies(desk, phone, "/status")[0]
    for when in ("10:26", "Tue 10:26"):
        desk.run(when).ok()
        assert desk.books.positions == {"AAPL": 14, "KO": 5} and desk.books.covered("AAPL") == 14
    assert "after the market opens" in replies(desk.at("17:00"), phone, "/sell AAPL")[0]
    assert "is PAUSED, so it sends no order" in replies(desk, phone, "/pause", "/sell AAPL 1")[1]
    desk.run("Wed 10:26").ok()
    assert desk.books.positions["AAPL"] == 14
    desk.replace("memory/control.md", "PAUSED", "RISK_OFF")
    desk.run("11:26").ok()
    assert desk.books.positions == {"KO": 5}
    desk.control("STATUS: RISK_OFF", f"SELL: cautious ko all {desk.today()}", "QUERY: why did you sell aapl?")
    desk.run("Thu 10:26").ok()
    assert "the shares are your own" in "".join(phone.take()) and desk.books.positions == {"KO": 5}
    (why,), (answer,) = replies(desk, phone, "/why did you sell aapl?"), desk.events("QueryAnswered")
    assert all("Sold 14 AAPL" in text and "as you asked" in text for text in (why, answer["answer"]))


def test_ack_accepts_the_alert_that_the_owner_has_seen(desk, phone):
    desk.run("09:47").ok()
    desk.books.cash += 100
    desk.run("10:26")
    assert "Which one?" in replies(desk.at("10:30"), phone, "/ack 9999")[0]
    assert "Accepted for cautious" in replies(desk, phone, "/ack")[0]
    desk.run("11:26").ok()
    desk.assert_books_agree()
    assert "No alert is waiting" in replies(desk, phone, "/ack")[0]


def test_a_damaged_ledger_is_named_with_what_the_broker_was_sent_and_the_commands_still_answer(desk, phone):
    desk.run("09:47").ok()
    month = desk.owner / "memory/cautious/ledger/2026-03.jsonl"
    month.write_text(month.read_text()[:-40])
    desk.set_price("AAPL", 184)
    phone.take()
    assert desk.run("10:26").code == 2 and not desk.books.positions
    (told,) = phone.take()
    assert "2026-03.jsonl" in told and "an order to sell 24 AAPL by the loss cut" in told
    sell, other, halt = replies(desk, phone, "/sell AAPL", "/sell AAPL aggro", "/halt")
    assert "Nothing was done" in sell and "add its name" in sell and "not held" in other and "RISK_OFF" in halt


def test_what_loosens_waits_for_a_merge_and_telegram_merges_only_the_bots_own(actions, live, proxy):
    phone, github = Telegram(proxy, live.now), actions.github
    live.env = phone.env | github.env
    live.control("STATUS: RISK_OFF")
    other = actions.propose({"memory/control.md": "STATUS: ACTIVE\nNOTE: Mine.\n"})
    actions.check(other).ok()
    said = replies(live, phone, "/resume", "/add NEW", "/add NEW health care", f"/approve {other}")
    assert "Name its sector" in said[1] and "Which one?" in said[3]
    assert "RISK_OFF" in live.read("memory/control.md") and "NEW" not in live.read("policy/instruments.csv")
    _, resume, add = (pull["number"] for pull in github.pulls())
    live.at("07:05")
    phone.say(f"/approve {resume}")
    actions.comment(add, "/halt")  # It is the later word, though it is heard first.
    assert "Merged: Approve NEW" in replies(live, phone, f"/approve {add}")[1]
    assert "RISK_OFF" in live.read("memory/control.md")
    assert live.read("policy/instruments.csv").endswith("NEW,NEW,Health Care,stock\n")
    actions.comment(add, "/resume")
    assert "Merged" in replies(live.at("07:10"), phone, "/approve")[0] and "ACTIVE" in live.read("memory/control.md")


def test_a_halt_that_cannot_be_pushed_is_not_acknowledged_and_is_done_by_the_next_wake_up(live, proxy):
    phone = Telegram(proxy, live.now)
    live.env = phone.env
    phone.say("/halt")
    live.hub.hook("pre-receive", "! grep -q refs/heads/")
    assert live.bullpen("workflow", "listen").code == 1 and phone.updates and not phone.texts
    live.hub.hook("pre-receive", "exit 0")
    live.bullpen("workflow", "listen", clone=live.clone).ok()
    assert "RISK_OFF" in live.hub.read("memory/control.md") and len(phone.texts) == 1 and not phone.updates


def test_a_halt_that_was_read_while_git_was_away_stops_the_buys_though_telegram_is_then_down(live, proxy):
    phone = Telegram(proxy, live.now)
    live.env = phone.env
    live.run("08:02").ok()
    phone.say("/halt")
    clone, away = live.at("09:47").fresh_clone(), live.hub.path.with_name("away")
    live.hub.path.rename(away)
    assert live.bullpen("workflow", "listen", clone=clone).code == 1
    away.rename(live.hub.path)
    phone.read_faults = [502] * 2
    live.bullpen("workflow", "listen", clone=clone).ok()
    ran = live.run(None, "--step", "execute", clone=clone)
    assert ran.code == 1 and "halt on Telegram could not be committed" in ran.out and not live.orders()


def test_a_sale_by_comment_wakes_the_desk_and_a_job_that_died_before_its_reply_sells_no_more(actions, live):
    live.run("09:47").ok()
    number = actions.github.open_issue("owner", "Steering")["number"]
    event = comment_event(actions.github, number, "owner", "/sell AAPL 10")
    actions.github.fail(r"POST /issues/\d+/comments", 502)
    assert actions.step("obey", event=event).code == 1
    assert actions.github.dispatches == [("wake.yml", {"ref": "main", "inputs": {"profile": "cautious"}})]
    live.run("09:50").ok()
    assert "done already" in actions.step("obey", event=event).ok().out
    live.run("09:55").ok()
    assert live.books.positions == {"AAPL": 14}
    live.assert_books_agree()


def test_ask_is_answered_by_steps_that_each_have_only_their_own_keys(actions, live, proxy):
    phone, number = Telegram(proxy, live.now), actions.github.open_issue("owner", "Steering")["number"]
    live.edit({"policy/agents.toml": "version = 1\nfree_tier = false\n"})
    assert "Researching KO" in actions.comment(number, "/ask what about KO?")
    assert actions.github.dispatches == [("ask.yml", {"ref": "main", "inputs": {"symbol": "KO", "issue": str(number)}})]
    clone = live.fresh_clone()

    def step(name, env, *more, symbol="KO"):
        with patch.dict(os.environ, env):
            return live.bullpen("workflow", "ask", name, "--symbol", symbol, *more, clone=clone, keys=False)

    with Models() as models:
        models.mount(proxy)
        step("evidence", live.books.env()).ok()
        step("debate", models.env).ok()
    step("reply", actions.github.env, "--issue", number).ok()
    step("reply", phone.env).ok()
    assert models.calls and "## The debate" in actions.said(number)[-1] and "Thesis" in phone.take()[0]
    assert step("evidence", live.books.env(), symbol="NOPE").code == 2
    step("reply", phone.env, symbol="NOPE").ok()
    assert "Check the ticker" in phone.take()[0]
