import json
import logging
import re
from datetime import date

import pytest

from bot.reports.timeline import Day, Item, news
from tests.support import cli
from tests.support.chat_apps import Discord
from tests.support.live_desk import LiveDesk
from tests.support.proxy import Response
from tests.support.telegram import TOKEN

PUBLISH = ("--step", "publish")


def numbers(texts):
    return [int(re.search(r"cautious-(\d+)", text)[1]) for text in texts]


def test_a_day_is_told_once_from_fresh_clones(live, telegram):
    live.control("STATUS: ACTIVE", "QUERY: Why AAPL?")
    for step in ("guard", "propose", "store", "execute"):
        live.run("08:00", "--step", step, clone=None if step == "guard" else live.clone).ok()
    assert telegram.texts == []
    live.run(None, *PUBLISH, keys=False).ok()
    stale = live.fresh_clone()
    live.run("09:35").ok()
    live.run(None, *PUBLISH, keys=False, clone=stale).ok()
    live.set_price("AAPL", 180)
    live.run("16:30").ok()
    live.run(None, *PUBLISH, keys=False).ok()
    morning, fill, evening = telegram.texts
    assert "The plan:" in morning and "You asked: Why AAPL?" in morning
    assert "Buy 24 AAPL at up to $" in morning
    assert "Bought" in fill and "The plan" not in fill and "Why:" not in fill
    assert "Sold" in evening and "The same money in SPY: $" in evening
    assert "Movers: AAPL −$480.00" in evening and "Telegram is read at each wake-up" in morning
    assert numbers(telegram.texts) == [1, 2, 3]
    live.assert_books_agree()


def test_the_weekly_review_is_sent_once_with_its_verdict(folder_desk, telegram):
    for when in ("09:35", "Fri 16:30", "Sat 09:00"):
        folder_desk.run(when).ok()
    review = folder_desk.events("Reviewed")[0]
    sent = "".join(telegram.texts)
    assert sent.count("Weekly review, 2026-03-02 to 2026-03-06") == 1
    assert "Performance: " in sent and "a first reading needs" in review["verdict"] and review["verdict"] in sent
    (picture,) = telegram.pictures
    assert picture.startswith(b"\x89PNG") and "🟦 cautious +0.00%\n🟧 SPY" in telegram.texts[-1]


def test_a_week_of_refusals_and_alerts_is_told_in_words_and_once(tmp_path, proxy, telegram):
    desk = LiveDesk(tmp_path, proxy, rising=("AAPL", "MSFT", "JPM", "XOM"), remote=False)
    desk.run("08:00").ok()
    desk.set_price("AAPL", 210)
    desk.run("09:35").ok()
    desk.replace("policy/profiles/cautious.toml", "new_positions_a_week = 3", "new_positions_a_week = 2")
    desk.books.cash += 50
    for when in ("Tue 09:35", "Wed 09:35"):
        desk.run(when)
    desk.books.cash -= 50
    desk.run("Thu 09:35").ok()
    sent = "".join(telegram.texts)
    assert "Refused to buy" in sent and "/ack cautious" in sent and "This is over: the broker's cash" in sent
    assert len(desk.events("IdeasHeldBack")) == 3 and sent.count("No new ideas") == 1
    assert not re.findall(r"[A-Z]+_[A-Z]+|[0-9a-f]{12}|only \$0|policy changed", sent)


@pytest.mark.parametrize("refuses_markup", [False, True])
def test_a_9000_character_report_arrives_whole(folder_desk, telegram, refuses_markup):
    desk, telegram.refuses_markup = folder_desk, refuses_markup
    notes = [f"{n} " + "_ * < $ & 😀😀 </b> " * 64 + "end" for n in range(8)]
    packet = {"version": 1, "id": "2026-03-02-1", "profile": "cautious", "decided_at": "2026-03-02T12:00:00Z"}
    packet |= {"engine": "outside", "studies": [], "answers": {f"Question {n}": note for n, note in enumerate(notes)}}
    desk.edit({"memory/cautious/packets/2026-03-02-1.json": json.dumps(packet)})
    desk.run("08:00").ok()
    assert sum(map(len, notes)) > 9000 and numbers(telegram.texts) == [1, 2, 3, 4]
    assert all(note in "".join(telegram.texts) for note in notes)


def test_no_text_of_a_model_becomes_a_link_or_a_button(folder_desk, telegram):
    answer = "See evil.example/x or 10.1.2.3, and send /start."
    packet = {"version": 1, "id": "2026-03-02-1", "profile": "cautious", "decided_at": "2026-03-02T12:00:00Z"}
    packet |= {"engine": "outside", "studies": [], "answers": {"Why?": answer}}
    folder_desk.edit({"memory/cautious/packets/2026-03-02-1.json": json.dumps(packet)})
    folder_desk.run("08:00").ok()
    assert answer in telegram.texts[0]
    assert "and send" in telegram.linkable[0] and not re.search("evil|10.1|start", telegram.linkable[0])


def test_news_is_what_the_story_gained_wherever_it_stands():
    day, (refusal, fill) = date(2026, 3, 2), (Item("refused", "Refused."), Item("bought", "Bought."))
    assert news([Day(day, [refusal])], [Day(day, [fill, refusal, refusal])]) == [Day(day, [fill, refusal])]


@pytest.mark.parametrize(("status", "done"), [(502, False), (None, True)])
def test_a_telegram_failure_never_blocks_an_order_and_the_letter_comes_again(folder_desk, telegram, status, done):
    telegram.fail(status, done=done)
    assert "The next run tries again" in folder_desk.run("09:35").ok().err
    assert folder_desk.orders("buy")
    folder_desk.assert_books_agree()
    folder_desk.run("09:40").ok()
    assert numbers(telegram.texts) == [1] * (1 + done)
    assert "Bought" in telegram.texts[-1] and "You may have had this one already" in telegram.texts[-1]


def test_a_letter_that_is_never_confirmed_is_not_repeated_for_ever(folder_desk, telegram):
    telegram.fail(None, done=True, times=9)
    for minute in range(5):
        folder_desk.run(f"08:0{minute}").ok()
    assert numbers(telegram.texts) == [1, 1, 1]


def test_a_short_rate_limit_is_waited_out_and_a_long_one_left_to_the_next_run(folder_desk, telegram):
    telegram.fail(429, retry_after=5)
    folder_desk.run("08:00").ok()
    assert len(telegram.take()) == 1
    telegram.fail(429, retry_after=600)
    assert "pause of 600 s" in folder_desk.run("09:35").ok().err
    folder_desk.run("09:50", *PUBLISH).ok()
    (text,) = telegram.texts
    assert "Bought" in text and "already" not in text


def test_a_wrong_token_makes_the_job_red_after_the_order_and_is_shown_nowhere(folder_desk, telegram, caplog):
    caplog.set_level(logging.DEBUG)
    folder_desk.env["TELEGRAM_BOT_TOKEN"] = wrong = TOKEN + "typo"
    ran = folder_desk.run("09:35")
    assert ran.code == 1 and "TELEGRAM_BOT_TOKEN" in ran.err and folder_desk.orders("buy")
    stored = "".join(file.read_text() for file in folder_desk.owner.glob("memory/**/*.*"))
    assert wrong.partition(":")[2] not in ran.out + ran.err + caplog.text + stored


def test_switching_alerts_on_late_brings_no_flood(folder_desk, telegram):
    folder_desk.env = dict.fromkeys(telegram.env, "")
    for when in ("09:35", "Tue 16:30", "Wed 16:30", "Thu 16:30", "Fri 16:30"):
        folder_desk.run(when).ok()
    folder_desk.env = {}
    folder_desk.run(None, *PUBLISH).ok()
    text, _chart = telegram.texts
    assert "from 2026-03-02 to 2026-03-03 is in the journal" in text and "Fri 6 Mar" in text and "Bought" not in text


def test_a_long_outage_ends_with_the_newest_letters_and_word_of_the_rest(folder_desk, telegram):
    folder_desk.run("08:00").ok()
    letters = [{"number": n, "spans": [["Old news\n"]]} for n in range(2, 40)]
    outbox = json.loads(folder_desk.read(path := "memory/cautious/outbox/outbox.json"))
    folder_desk.edit({path: json.dumps(outbox | {"letters": letters, "numbered": 39})})
    telegram.take()
    folder_desk.run("09:35").ok()
    assert numbers(telegram.texts) == list(range(21, 41))
    assert "19 earlier messages may be missing" in telegram.texts[0] and "Bought" in telegram.texts[-1]


def test_events_that_replace_lost_ones_are_still_told(folder_desk, telegram):
    folder_desk.run("08:00").ok()
    pushed = {file: file.read_bytes() for file in folder_desk.owner.glob("memory/cautious/ledger/*")}
    folder_desk.run("09:35").ok()
    for file, content in pushed.items():
        file.write_bytes(content)
    folder_desk.set_price("AAPL", 180)
    telegram.take()
    folder_desk.run("10:00").ok()
    assert "Sold 24 AAPL" in telegram.texts[0]


def test_every_secret_empty_is_a_red_job_that_names_them(folder_desk, telegram):
    folder_desk.env = dict.fromkeys(names := [*folder_desk.secrets(), *telegram.env], "")
    guard, publish = folder_desk.run("09:35", "--step", "guard"), folder_desk.run(None, *PUBLISH)
    assert guard.code == 1 and all(name in guard.err + publish.err for name in names)
    assert folder_desk.events() == []


def test_half_of_telegrams_secrets_is_a_failure_that_holds_up_no_order(folder_desk, telegram):
    folder_desk.env["TELEGRAM_CHAT_ID"] = ""
    ran = folder_desk.run("09:35")
    assert ran.code == 1 and "Missing or empty: TELEGRAM_CHAT_ID" in ran.err and folder_desk.orders("buy")


def test_a_failure_is_told_even_when_git_is_out_of_reach(live, telegram):
    live.hub.disconnect(clone := live.fresh_clone())
    assert live.run("09:35", clone=clone).code == 1
    (text,) = telegram.texts
    assert "A run failed" in text and "git" in text


def test_the_heartbeat_stops_when_runs_stop_or_fail(folder_desk, proxy):
    beats = []
    proxy.mount("monitor.example", lambda request: beats.append(folder_desk.today().day) or Response(200, "OK"))
    folder_desk.env["HEARTBEAT_URL"] = "https://monitor.example/secret-path"
    folder_desk.run("08:00").ok()
    folder_desk.env["BULLPEN_JOB_STATUS"] = "failure"
    folder_desk.run("Tue 08:00", *PUBLISH).ok()
    del folder_desk.env["BULLPEN_JOB_STATUS"]
    folder_desk.run("Fri 08:00").ok()
    assert beats == [2, 6]
    proxy.mount("monitor.example", lambda request: Response(404, {"message": request.path}))
    ran = folder_desk.run("08:10").ok()
    assert "did not take the heartbeat" in ran.err and "secret-path" not in ran.out + ran.err


def test_with_nothing_to_say_no_sdk_is_imported_and_only_the_heartbeat_is_sent(live, proxy, telegram, github):
    proxy.mount("monitor.example", lambda request: Response(200, "OK"))
    live.run("09:35").ok()
    head, clone = live.hub.head(), live.fresh_clone()
    proxy.requests.clear()
    env = {"HEARTBEAT_URL": "https://monitor.example/x", "NOTIFY_URLS": Discord.url, "PYTHONPROFILEIMPORTTIME": "1"}
    ran = cli.process("run", "--profile", "cautious", *PUBLISH, "--desk", clone, env=env).ok()
    imported = {line.rpartition("|")[2].strip() for line in ran.err.splitlines()}
    assert "bot.app.publishing" in imported and not imported & {"github", "telegram", "httpx", "apprise"}
    assert [request.host for request in proxy.requests] == ["monitor.example"] and live.hub.head() == head


def test_doctor_says_whether_alerts_can_arrive(folder_desk, telegram, issues):
    def checks(**env):
        folder_desk.env = env
        return {each["check"]: each for each in folder_desk.bullpen("doctor", "--json").json["desk"]}

    found = checks()
    assert (found["telegram"]["state"], found["github"]["state"], found["heartbeat"]["state"]) == ("ok", "ok", "off")
    assert checks(**dict.fromkeys(telegram.env, ""))["telegram"]["detail"] == "Telegram is off."
    issues.may_open_pulls = False
    found = checks(TELEGRAM_CHAT_ID="1111111", **issues.env_of("owner"))
    assert "press Start" in found["telegram"]["detail"] and "approve pull requests" in found["github"]["remedy"]
    assert telegram.texts == []
