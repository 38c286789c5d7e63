import os
from datetime import date
from unittest.mock import patch

import pytest

from tests.support.chat_apps import Discord, Slack
from tests.support.cli import bullpen
from tests.support.git import git
from tests.support.models import error
from tests.support.watchlist import Watcher

HOSTILE = "BBB wins @everyone <!channel> **big** [order](https://evil.example) <b>now</b>"


def changes(text):
    return text.partition("\n\n")[0].splitlines()[1:]


def test_a_symbol_is_debated_again_only_for_a_reason_and_what_changed_comes_first(tmp_path, proxy):
    watcher = Watcher(tmp_path, proxy, ["AAA", "BBB", "CCC", "DDD"])
    live, discord, slack = watcher.live, Discord(proxy), Slack(proxy)
    live.env["NOTIFY_URLS"] = f"{discord.url} {slack.url}"
    live.edit(live.earnings_file({"CCC": date(2026, 3, 4)}))
    assert watcher.morning("Mon 08:02") == ""
    assert changes(watcher.morning("Mon 08:32")) == ["First rated: AAA, BBB, CCC, DDD"]
    assert watcher.morning("Mon 09:47") == ""

    live.set_price("AAA", 209)
    assert changes(watcher.morning("Tue 08:32")) == ["Earnings on Wednesday: CCC"]
    live.set_price("BBB", 160)
    live.market.news.clear()
    live.market.add_news("BBB", HOSTILE, live.now())
    live.edgar.file("DDD", live.today(), "8-K", "5.02")
    moved, headline, filed, *rest = changes(watcher.morning("Wed 08:32"))
    assert rest == ["Closed under its exit level: BBB", "Earnings today: CCC"]
    assert moved.startswith("BBB: candidate → avoid, after a move of −20.0%.")
    assert ("everyone" in headline, filed) == (True, "DDD: still candidate after a filing.")
    assert changes(watcher.morning("Thu 08:32")) == ["CCC: still candidate after its earnings."]
    assert changes(watcher.morning("Fri 08:32")) == ["Nothing has changed."]
    assert watcher.morning("Sat 08:53") == ""
    watcher.morning("Mon 08:32")
    assert [(call["symbol"], call["day"][-2:]) for call in watcher.calls()[4:]] == [
        *(("BBB", "04"), ("DDD", "04"), ("CCC", "05"), ("AAA", "09"))
    ]

    for app in (discord, slack):
        assert (len(app.texts), app.mentions, app.links) == (6, [], [])
        assert "<b>now</b>" in app.texts[2] and "big" not in app.styled
    bullpen("site", "--desk", live.main(), "--out", tmp_path / "site").ok()
    assert 'href="watched-BBB.html"' in (tmp_path / "site/watchlist.html").read_text()
    assert 'href="watched-BBB.html"' in (tmp_path / "site/find.html").read_text()
    assert "&lt;b&gt;now" in (tmp_path / "site/watched-BBB.html").read_text()
    assert not live.books.orders and not (live.main() / "memory/cautious").exists()


def test_a_model_debates_three_a_day_and_the_heuristic_never_takes_over_from_it(tmp_path, proxy, models):
    watcher = Watcher(tmp_path, proxy, ["AAA", "BBB", "CCC", "DDD", "EEE"])
    models.mount(proxy)
    watcher.live.env |= models.env
    watcher.live.edit({"policy/agents.toml": "version = 1\nfree_tier = false\nrounds = 1\n"})
    models.on("research_manager", lambda _: error(400, "bad", "Not today."), symbol="BBB", times=1)
    points = ["It won an order worth $12.3B.", "It closed at $200 and holds its trend. " + "More follows. " * 9]
    claims = [{"text": each, "source": "AAA:market", "figures": []} for each in points]
    models.on("bull", lambda call: call.good_answer() | {"claims": claims}, symbol="AAA")
    text = watcher.morning("Mon 08:32")
    assert "▲ It closed at $200 [" in text and "12.3" not in text and "a number that the evidence lacks" in text
    assert {call.symbol for call in models.calls} == {"AAA", "BBB", "CCC"}
    assert "There is no ruling on BBB" in text and text.count("awaits its debate") == 3 and "at list prices" in text

    watcher.live.env = watcher.live.env | {"GROQ_API_KEY": "", "OPENAI_API_KEY": "a-paid-key"}
    assert watcher.run("Tue 08:32").code == 1
    assert "Nothing was debated" in (text := "".join(watcher.telegram.take())) and "AAA: candidate (2 Mar)" in text
    assert [call["symbol"] for call in watcher.calls()] == ["AAA", "CCC"] and not proxy.refused


def test_a_split_is_no_move_and_divides_the_levels(watcher):
    watcher.morning("Mon 08:32")
    watcher.live.market.add_split("AAA", date(2026, 3, 3), 4)
    watcher.morning("Tue 08:32")
    watcher.live.set_price("AAA", 50)
    text = watcher.morning("Wed 08:32")
    assert changes(text) == ["Nothing has changed."]
    assert f"target ${float(watcher.calls()[0]['levels']['target']) / 4:.2f}" in text


def test_a_call_is_judged_from_the_open_after_its_commit_even_once_it_is_unwatched(watcher):
    live = watcher.live
    live.at("Mon 09:40").set_price("AAA", 150)  # A late report gets no credit or blame for this.
    watcher.morning("Mon 10:26")
    assert {call["counts_from"] for call in watcher.calls()} == {"2026-03-03"}
    watcher.watch("BBB")
    for when, aaa, spy in (("Tue 09:31", 160, 200), ("2026-03-31 09:31", 180, 210)):
        watcher.run(when, "--step", "publish").ok()
        live.set_price("AAA", aaa)
        live.set_price("SPY", spy)
    live.market.add_dividend("AAA", date(2026, 3, 20), 4)
    assert "Score: None yet" in watcher.morning("09:47")
    text = watcher.morning("2026-04-01 08:32")
    assert "AAA candidate +10.0%, BBB candidate −5.0%" in text  # 184/160 less 210/200.
    assert "1 of 2 calls right" in text and "candidates +2.5%" in text and "too early to tell that from luck" in text


@pytest.mark.parametrize("which", [0, 1])
def test_a_call_that_was_changed_stops_the_report_and_not_the_dashboard(watcher, tmp_path, which):
    watcher.morning("Mon 08:32")
    watcher.morning("2026-03-09 08:32")
    file = sorted((watcher.live.owner / "memory/watch-list/calls").iterdir())[which]
    file.write_text(file.read_text().replace('"candidate"', '"avoid"'))
    assert watcher.run("Tue 08:32").code == 1 and "was changed or removed" in watcher.telegram.take()[0]
    bullpen("site", "--desk", watcher.live.owner, "--out", tmp_path / "site").ok()
    assert "cannot be read" in (tmp_path / "site/watchlist.html").read_text()


def test_the_workflows_steps_need_only_their_own_keys_and_an_outage_costs_two_tries(tmp_path, proxy, models):
    watcher = Watcher(tmp_path, proxy, ["AAA"], remote=True)
    live = watcher.live
    watcher.watch("AAA", "NOPE")
    models.mount(proxy)
    data = {name: value for name, value in live.secrets().items() if "TELEGRAM" not in name and "ACCOUNT" not in name}
    keys = {"gather": data, "debate": models.env, "store": {}, "publish": watcher.telegram.env}

    def wake(when, **lost):
        clone = live.at(when).fresh_clone()
        if is_due := live.bullpen("workflow", "due", "--json", clone=clone, keys=False).json["watchlist"]:
            for step, env in (keys | lost).items():
                with patch.dict(os.environ, env):
                    live.bullpen("watchlist", "run", "--step", step, clone=clone, keys=False)
        return is_due

    assert [wake(when, gather={}) for when in ("08:02", "08:32", "09:47", "10:26")] == [False, True, True, False]
    (complaint,) = watcher.telegram.take()
    assert "ALPACA_API_KEY_ID" in complaint
    live.market.close_day(live.today())
    watcher.telegram.fail(502, times=9)
    assert wake("Tue 08:32")
    watcher.telegram.recover()
    assert [wake("09:47"), wake("10:26")] == [True, False]
    (text,) = watcher.telegram.take()
    assert "AAA: candidate" in text and "no prices for NOPE" in text
    assert "calls-2026-03-03.jsonl" in git(live.main(), "ls-files", "memory/shared/models/watch-list")


def test_calls_that_were_never_pushed_do_not_ride_along_under_their_old_time(tmp_path, proxy):
    watcher = Watcher(tmp_path, proxy, ["AAA"], remote=True)
    clone = watcher.live.fresh_clone()
    with patch("bot.adapters.stores.git.GitStore._push", side_effect=KeyboardInterrupt):
        watcher.run("Mon 08:32", clone=clone)
    assert (clone / "memory/watch-list/calls/2026-03-02.json").exists()
    watcher.run("Tue 08:32", clone=clone).ok()
    assert [call["counts_from"] for call in watcher.calls()] == ["2026-03-03"]


def test_a_days_move_that_has_to_wait_for_its_debate_still_gets_it(watcher):
    live = watcher.live
    live.edit({"policy/watchlist.toml": "version = 1\ndebates_a_day = 1\n"})
    watcher.morning("Mon 08:32")
    live.set_price("BBB", 194)
    watcher.morning("Tue 08:32")
    live.set_price("AAA", 220)
    live.set_price("BBB", 206)
    assert changes(watcher.morning("Wed 08:32"))[-1] == "Waiting for a debate: BBB (+6.2%)"
    assert changes(watcher.morning("Thu 08:32"))[0] == "BBB: still candidate after a move of +6.2%."


def test_earnings_bring_a_debate_though_the_next_date_is_listed_that_very_morning(watcher):
    watcher.live.edit(watcher.live.earnings_file({"AAA": date(2026, 3, 3)}))
    watcher.morning("Mon 08:32")
    watcher.live.edit(watcher.live.earnings_file({"AAA": date(2026, 6, 2)}))
    assert changes(watcher.morning("Tue 08:32")) == ["Earnings today: AAA"]
    text = watcher.morning("Wed 08:32")
    assert changes(text)[0] == "AAA: still candidate after its earnings." and "Next earnings 2 Jun" in text


def test_a_story_about_another_company_is_not_quoted_under_a_change(watcher):
    watcher.morning("Mon 08:32")
    watcher.live.set_price("AAA", 220)
    watcher.live.market.news.clear()
    watcher.live.market.add_news("AAA", "Apple sells bonds for the first time in years", watcher.live.now())
    text = watcher.morning("Tue 08:32")
    assert "AAA: still candidate after a move" in text and "Apple" not in text


def test_an_avoid_that_led_the_benchmark_is_coloured_as_wrong(watcher, tmp_path):
    live = watcher.live
    live.set_price("AAA", 150)
    watcher.morning("Tue 08:32")
    for when, price in (("Tue 09:31", 150), ("2026-03-31 09:31", 165)):
        watcher.run(when, "--step", "publish").ok()
        live.set_price("AAA", price)
    assert "AAA avoid +10.0%" in watcher.morning("2026-04-01 08:32")
    bullpen("site", "--desk", live.main(), "--out", tmp_path / "site").ok()
    assert '<span class="down">+10.0%' in (tmp_path / "site/watched-AAA.html").read_text()
