import json
import logging
import re
from unittest.mock import patch

import pytest

from bot.adapters.channels import AppriseChannel
from bot.core.notify import Span
from tests.support.chat_apps import Discord, Slack

PUBLISH = ("--step", "publish")
HOSTILE = "@everyone <!channel> <@123> **Buy** _now_ ~~x~~ [here](https://evil.example/a) or evil.example & <b>win</b>"


@pytest.fixture
def apps(proxy, folder_desk):
    discord, slack = Discord(proxy), Slack(proxy)
    folder_desk.env["NOTIFY_URLS"] = f"{discord.url},\n{slack.url}\n"
    return discord, slack


def numbers(app):
    return [int(number) for number in re.findall(r"cautious-(\d+)", " ".join(app.texts))]


def answer_with(desk, answers):
    packet = {"version": 1, "id": "2026-03-02-1", "profile": "cautious", "decided_at": "2026-03-02T12:00:00Z"}
    packet |= {"engine": "outside", "studies": [], "answers": answers}
    desk.edit({"memory/cautious/packets/2026-03-02-1.json": json.dumps(packet)})


def test_every_channel_gets_the_week_with_no_telegram(folder_desk, apps):
    for when in ("09:35", "Fri 16:30"):
        folder_desk.run(when).ok()
    discord, _ = apps
    for app in apps:
        assert numbers(app) == [1, 2, 3] and "Bought 24 AAPL" in app.texts[0] and "Telegram" not in app.texts[0]
        assert not re.search(r"[\\*`]", "".join(app.texts))
    assert discord.pictures[0].startswith(b"\x89PNG") and "cautious · Mon 2 Mar" in discord.styled


def test_a_long_and_hostile_text_arrives_whole_and_stays_text(folder_desk, apps):
    answers = {f"# Question {n}": f"{HOSTILE} " * 8 + "end" for n in range(5)}
    answer_with(folder_desk, answers)
    folder_desk.run("08:00").ok()
    for app in apps:
        assert " ".join(" ".join(app.texts).split()).count(HOSTILE) == 40
        assert app.mentions == app.links == [] and not {"Buy", "now", "x"} & {*app.styled}


def test_a_channel_that_is_down_holds_up_no_other_and_catches_up(folder_desk, apps, telegram):
    discord, slack = apps
    discord.fail(503)
    assert "Discord (address 1) did not take the message" in folder_desk.run("08:00").ok().err
    discord.fail(None)
    telegram.fail(502)
    folder_desk.run("09:35").ok()
    assert (numbers(discord), numbers(slack), numbers(telegram)) == ([], [1, 2], [1])
    folder_desk.run(None, *PUBLISH).ok()
    assert numbers(discord) == numbers(slack) == numbers(telegram) == [1, 2]
    assert "letters" not in json.loads(folder_desk.read("memory/cautious/outbox/outbox.json"))


def test_a_dead_address_is_reported_on_the_others_and_shown_nowhere(folder_desk, apps, caplog):
    caplog.set_level(logging.DEBUG)
    discord, slack = apps
    folder_desk.env["NOTIFY_URLS"] = f"{discord.url}Deleted {slack.url}"
    first, second = folder_desk.run("09:35").ok(), folder_desk.run("Tue 16:30")
    assert second.code == 1 and "Discord (address 1) has taken no message for a day" in slack.texts[-1]
    stored = "".join(file.read_text() for file in folder_desk.owner.glob("memory/**/*.*"))
    said = first.out + first.err + second.out + second.err + caplog.text + stored + "".join(slack.texts)
    assert not re.search("standIn|STANDIN|123456789012345678", said)


def test_a_mistyped_address_is_named_by_its_place_and_fails_alone(folder_desk, apps):
    _, slack = apps
    folder_desk.env["NOTIFY_URLS"] = f"{slack.url} dicsord://123456/mySecretToken"
    found = [each for each in folder_desk.bullpen("doctor", "--json").json["desk"] if each["check"] == "channels"]
    assert [each["state"] for each in found] == ["ok", "fail"] and slack.texts == []
    ran = folder_desk.run("09:35")
    assert ran.code == 1 and "Address 2 of NOTIFY_URLS" in ran.err and "Bought" in slack.texts[0]
    assert "mySecretToken" not in ran.out + ran.err + str(found) + "".join(slack.texts)


def test_what_waited_for_telegram_before_an_upgrade_goes_only_there(folder_desk, apps, telegram):
    old = {
        "version": 2,
        "numbered": 7,
        "letters": [{"number": 7, "spans": [["Old news\n"]], "doubts": 1}],
        "dropped": 2,
    }
    folder_desk.edit({"memory/cautious/outbox/outbox.json": json.dumps(old)})
    folder_desk.run("08:00").ok()
    assert numbers(telegram) == [7, 8] and "2 earlier messages may be missing" in telegram.texts[0]
    assert numbers(apps[0]) == [8]


def test_an_e_mail_has_the_messages_first_line_as_its_subject():
    with patch("apprise.plugins.email.NotifyEmail.send", return_value=True) as send:
        AppriseChannel("mailto://me:secret@mail.invalid", 1).send([Span("Watch list", "b"), Span("\nNo change.")])
    assert (send.call_args.kwargs["title"], send.call_args.kwargs["body"]) == ("Watch list", "Watch list\nNo change.")
