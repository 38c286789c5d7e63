"""What the owner of a portfolio is told, on the stand-ins."""

import re

import pytest

from tests.support.git import git
from tests.support.github import GitHub
from tests.support.live_desk import LiveDesk
from tests.support.portfolio_desk import DEBATE_WORDS, follow

PROFILE = "policy/profiles/portfolio.toml"


def run(desk, when):
    return desk.at(when).bullpen("run", "--profile", "portfolio").ok().out


def test_a_hundred_holdings_are_one_message_one_entry_and_one_comment(tmp_path, proxy, telegram, monkeypatch):
    symbols = [f"S{first}{second}" for first in "ABCDEFGHIJ" for second in "ABCDEFGHIJ"]
    desk = LiveDesk(tmp_path, proxy, rising=symbols, remote=False)
    github = GitHub(proxy, None, desk.now)
    for name, value in github.env.items():
        monkeypatch.setenv(name, value)
    follow(desk, dict.fromkeys(symbols, 0.009))
    assert "Still to bring to their weights: SAA, " in run(desk, "08:00")
    telegram.take()
    printed = " ".join(run(desk, "09:35").split())
    (message,) = telegram.take()
    title = re.search(r"Rebalance of mix: 100 buys for \$80,0\d\d\.\d\d\. 80% is in 100 holdings\.", message)[0]
    assert "Bought 4 SAA at $200.0" in message and "Wanted 0.90%, reached 0.80%." in message
    assert "90 smaller orders" in message and len(message.splitlines()) < 20
    assert title in printed and "90 smaller orders" in printed
    (comment,) = github.comments_on(1)
    for text in (desk.journal("portfolio"), comment["body"]):
        assert text.count(title) == 1 and text.count("Bought 4 S") == 100 and "🟢" not in text


def test_a_daily_strategy_is_silent_until_it_trades_and_a_cut_is_told_once(folder_desk, telegram):
    desk = follow(folder_desk, {"AAPL": 0.5, "KO": 0.1}, position_pct=20)
    run(desk, "09:35")
    assert "The limit on one holding allows 20.0% in AAPL, not the strategy's 50.0%." in telegram.take()[0]
    for when in ("12:30", "16:30", "Tue 08:00", "09:35", "12:30", "16:30"):
        run(desk, when)
    assert [len(text.splitlines()) for text in telegram.take() if "🔔" not in text or "Rebalance" in text] == []
    desk.at("Wed 09:00").set_price("AAPL", 300)
    run(desk, "09:35")
    (message,) = telegram.take()
    assert re.search(r"Sold \d+ AAPL at \$\d+\.\d\d: Wanted 50\.0%, reached 20\.\d%", message)
    journal = desk.journal("portfolio")
    assert journal.count("Rebalance of") == 2 and journal.count("Size cut") == 1 and "Size cut" not in message
    assert "⚠️" not in journal and "Stops are off in this profile" in journal and not DEBATE_WORDS.search(journal)


def test_what_a_limit_holds_back_is_told_once_and_why_explains_it(folder_desk, telegram):
    desk = follow(folder_desk, {"AAPL": 0.5, "KO": 0.1}, new_positions_a_week=1)
    for when in ("09:35", "12:30", "Tue 09:35", "Wed 09:35"):
        run(desk, when)
    held_back = "KO. The week's new positions were used up. Wanted 10.0%, reached 0%."
    assert "".join(telegram.take()).count(held_back) == 1 == desk.journal("portfolio").count("Held back")
    for command in ("/why KO", "/why AAPL", "/status"):
        telegram.say(command)
    run(desk, "12:30")
    ko, aapl, status = telegram.take()
    assert "mix asked for 10.0% of equity" in ko and ko.count("new positions were used up") == 1
    assert "in a rebalance. Weight: Wanted 50.0%" in aapl and "Stops are off" in aapl
    assert "It follows mix" in status and "their weights: KO." in status
    assert not DEBATE_WORDS.search(ko + aapl + status)


def test_propose_prints_the_weights_and_commits_them_once(folder_desk):
    desk = follow(folder_desk, {"AAPL": 0.5, "KO": 0.1}, position_pct=20).at("08:00")

    def propose(*options):
        return desk.bullpen("propose", "--profile", "portfolio", *options).ok()

    assert re.search(r"AAPL +0% +50.0%.*allows 20.0% in AAPL.*nothing was stored", propose("--dry-run").out, re.S)
    assert not desk.events("StrategyDecided", "portfolio")
    assert propose("--json").json["weights"] == {"AAPL": 0.5, "KO": 0.1}
    assert "decided for this period on 2026-03-02" in propose().out
    assert propose("--dry-run", "--json").json["weights"] and len(desk.events("StrategyDecided", "portfolio")) == 1


@pytest.mark.parametrize("merged", [True, False])
def test_review_mode_offers_the_weights_beside_the_present_ones(live, github, telegram, merged):
    follow(live, {"AAPL": 0.5, "KO": 0.1}, position_pct=20).replace(PROFILE, 'mode = "auto"', 'mode = "review"')
    run(live, "08:00")
    (pull,) = github.pulls()
    assert "a rebalance of mix" in pull["body"] and "| AAPL | 0% | 20.0% |" in pull["body"]
    assert "not the strategy's 50.0%" in pull["body"] and not DEBATE_WORDS.search(pull["body"])
    assert "AAPL: 0% → 20.0%\nKO: 0% → 10.0%" in telegram.take()[-1]
    (github.merge if merged else github.close)(pull["number"])
    for when in ("09:35", "09:50"):
        run(live, when)
    said = github.comments_on(pull["number"])[-1]["body"]
    assert ("Rebalance of mix: 2 buys" if merged else "vetoed") in said
    assert ("Wanted 50.0%, reached" if merged else "so the holdings stay as they are") in live.journal("portfolio")


def test_the_preview_calls_less_control_a_loosening(live):
    before = live.read(path := "policy/profiles/cautious.toml")
    after = before.replace("trailing_stop_pct = 10", 'trailing_stop_pct = "off"').partition("[agents]")[0]
    after += '[agents]\nprovider = "none"\nstrategy = "league:trend"\n'

    def directions():
        found = live.bullpen("preview", "--json", clone=live.owner, keys=False).ok().json["changes"]
        return {each["text"].split()[1]: each["direction"] for each in found}

    keys = ("trailing_stop_pct", "agents.provider", "agents.strategy")
    (live.owner / path).write_text(after)
    assert [directions()[key] for key in keys] == ["loosens"] * 3
    git(live.owner, "commit", "-qam", "Loosen")
    (live.owner / path).write_text(before)
    assert [directions()[key] for key in keys] == ["tightens", "tightens", "other"]
