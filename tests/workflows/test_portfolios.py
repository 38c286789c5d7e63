"""Portfolios on the built-in broker, through the steps of the job that they share."""

import json
from unittest.mock import patch

import pytest

from bot.adapters.stores.git_remote import Remote
from tests.support import portfolios
from tests.support.league import League
from tests.support.live_desk import LiveDesk
from tests.support.portfolios import files, holding
from tests.support.telegram import Telegram

MIX = {"AAPL": 0.6, "KO": 0.3}  # At $200 and a little slippage, $100,000 buys 299 and 149 shares.


@pytest.fixture
def desk(tmp_path, proxy):
    live = LiveDesk(tmp_path, proxy, remote=False)
    live.edit(portfolios.others_off(live))
    return live


def step(live, name, profiles, **how):
    return live.bullpen("workflow", "portfolios", name, "--profiles", profiles, "--json", **how)


def wake(live, *times):
    """The times at which the portfolios got a job."""
    woken = []
    for when in times:
        if jobs := live.at(when).bullpen("workflow", "due", "--json", keys=False).ok().json["profiles"]:
            step(live, "trade", " ".join(job["profile"] for job in jobs)).ok()
            woken.append(when)
    return woken


def held(live, name):
    positions = json.loads(live.read(f"memory/{name}/broker.json"))["positions"]
    return {symbol: int(each["qty"]) for symbol, each in positions.items()}


def test_ten_share_one_job_one_fetch_of_history_and_two_pushes_a_step(actions, live, proxy):
    names, telegram = [f"idea{number}" for number in range(10)], Telegram(proxy)
    strategies = [files(name, holding({"AAPL": 0.051 + 0.05 * at})) for at, name in enumerate(names)]
    live.edit({path: text for each in strategies for path, text in each.items()})
    live.at("09:47").env = telegram.env | actions.github.env
    outputs = actions.step("due").ok().outputs
    assert outputs["portfolios"].split() == names and "idea" not in outputs["profiles"] and "idea9" in outputs["all"]
    clone, started = live.fresh_clone(), live.now()
    with patch.object(Remote, "swap", autospec=True, side_effect=Remote.swap) as pushes:
        for name in ("trade", "publish"):
            step(live, name, outputs["portfolios"], clone=clone).ok()
    assert pushes.call_count == 4 and (live.now() - started).total_seconds() < 60
    assert [held(live, name) for name in names] == [{"AAPL": 25 * (at + 1)} for at in range(10)]
    assert len([each for each in live.alpaca.asked("GET /v2/stocks/bars") if "1Day" in str(each.query)]) == 1
    assert all(any(text.startswith(name) for text in telegram.texts) for name in names)
    telegram.take()
    step(live, "publish", outputs["portfolios"]).ok()
    assert not telegram.texts


def test_a_failure_stops_no_other_and_is_blamed_on_no_other(live, proxy):
    telegram, names = Telegram(proxy), "broken damaged good"
    live.edit(files("broken", "def weights(market, book):\n    return 1 / 0\n") | files("good", holding(MIX)))
    live.edit(files("damaged", holding(MIX)))
    step(live.at("08:02"), "trade", "damaged").ok()
    live.edit({"memory/damaged/ledger/2026-03.jsonl": "oops\n"})
    ran = step(live.at("09:47"), "trade", names)
    assert ran.code == 1 and "broken: " in ran.err and "ZeroDivisionError" in ran.err and "damaged: " in ran.err
    assert held(live, "good") == {"AAPL": 299, "KO": 149}
    live.env = telegram.env | {"BULLPEN_JOB_STATUS": "failure"}
    step(live, "publish", names, clone=live.clone)
    troubles = [text for text in telegram.texts if "A run failed" in text or "ZeroDivisionError" in text]
    assert [text.split()[0] for text in troubles] == ["broken", "damaged"]


@pytest.mark.parametrize(("meanwhile", "shares"), [("halt", {}), ("run", {"AAPL": 299, "KO": 149})])
def test_a_run_that_was_overtaken_is_not_stored(live, meanwhile, shares):
    from bot.app import portfolios as job

    live.edit(files("mix", holding(MIX)))
    wake_desk = job.wake_desk

    def overtaken(*arguments):
        report = wake_desk(*arguments)
        live.control("STATUS: RISK_OFF") if meanwhile == "halt" else live.run(profile="mix").ok()
        return report

    with patch.object(job, "wake_desk", overtaken):
        ran = step(live.at("09:47"), "trade", "mix").ok()
    assert held(live, "mix") == shares and len(live.events("Filled", "mix")) == len(shares)
    assert not ran.json["profiles"]["mix"]["orders"]


def test_a_loss_is_cut_before_any_strategy_is_asked(desk):
    cutting = files("late", holding(MIX))
    path = "policy/profiles/late.toml"
    cutting[path] = cutting[path].replace('loss_cut_pct = "off"', "loss_cut_pct = 5")
    desk.edit(cutting | files("early", holding({"KO": 0.5}, "daily")))
    assert wake(desk, "09:47", "10:26") == ["09:47", "10:26"]
    desk.at("16:01").market.close_day(desk.today())
    desk.at("Tue 09:40").set_price("AAPL", 180)
    desk.at("09:47")
    # The rest of the run dies as soon as it begins, so only an exit that came first can have been started.
    seen = []

    def wake_desk(each, *_):
        seen.append(each)
        raise KeyboardInterrupt

    from bot.app import portfolios as job

    with patch.object(job, "wake_desk", wake_desk), patch.object(job, "run_exits", side_effect=job.run_exits) as exits:
        step(desk, "trade", "early late")
    assert seen[0].profile.name == "early" and exits.call_args.args[0].ledger.book.holdings.keys() == {"KO"}
    step(desk, "trade", "early late").ok()
    assert held(desk, "late").keys() == {"KO"}


def test_a_portfolio_at_rest_wakes_only_to_decide_to_close_and_to_obey(desk):
    desk.edit(files("mix", holding(MIX)))
    assert wake(desk, "09:47", "10:26", "12:42", "15:26", "16:32", "18:53") == ["09:47", "16:32"]
    assert wake(desk, "Tue 08:02", "09:47", "12:42", "16:32") == ["16:32"]
    desk.at("Wed 10:00").control("STATUS: ACTIVE", f"SELL: mix KO ALL {desk.today()}")
    assert wake(desk, "10:26", "11:26") == ["10:26"] and held(desk, "mix").keys() == {"AAPL"}
    assert not desk.events("RoutineMissed", "mix")
    desk.at("2026-03-31 16:01").market.close_day(desk.today())
    wake(desk, "16:32")
    assert wake(desk, "Wed 08:02", "08:32", "09:47", "10:26") == ["09:47"] and "KO" in held(desk, "mix")


def test_a_decision_that_no_wake_up_came_for_is_reported_as_missed(desk):
    desk.edit(files("mix", holding(MIX, "daily")))
    wake(desk, "09:47", "16:32", "Tue 16:32")
    assert [each["routine"] for each in desk.events("RoutineMissed", "mix")] == ["premarket", "open"]


def follow(desk, source, weeks):
    """Returns the league, once a portfolio has followed its one entrant for so many weeks."""
    league = League(desk, 'version = 1\n[entrants.mine]\nstrategy = "mine"\n')
    desk.edit(files("follower", strategy="league:mine") | {"policy/strategies/mine.py": source})
    for _ in range(weeks):
        league.run("Sat 02:53")
        for day in ("Mon", "Tue"):
            desk.at(f"{day} 09:47")
            league.trade_until_now()
            step(desk, "trade", "follower").ok()
    return league


def decisions(desk):
    return [(each["day"][5:], each.get("weights")) for each in desk.events("StrategyDecided", "follower")]


def test_a_follower_holds_the_best_scores_and_decides_once_a_round(desk):
    follow(desk, 'def scores(market):\n    return {"KO" if market.day.day == 9 else "AAPL": 1, "T00": 2}\n', 2)
    assert decisions(desk) == [("03-09", {"KO": 1}), ("03-16", {"AAPL": 1})]
    assert held(desk, "follower").keys() == {"AAPL"}


def test_a_follower_holds_an_entrants_own_weights_and_trades_only_when_it_does(desk):
    follow(desk, holding(MIX), 2)
    assert decisions(desk) == [("03-09", MIX), ("03-16", None)]
    assert held(desk, "follower") == {"AAPL": 299, "KO": 149}


def test_a_follower_that_may_not_hold_a_weight_says_so(desk):
    league = follow(desk, holding({"KO": 0.5, "T00": 0.5}), 0)
    league.run("Sat 02:53")
    ran = step(desk.at("Mon 09:47"), "trade", "follower")
    assert ran.code == 1 and "mine gives a weight to T00, which this desk may not trade" in ran.err
