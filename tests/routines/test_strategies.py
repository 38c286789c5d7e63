"""Strategies through the commands: in backtests, on a schedule, and in `check` and `preview`."""

import csv
from datetime import date
from decimal import Decimal

import bot
from bot.adapters.stores.folder import FolderStore
from bot.core.ids import account_lease
from bot.research.strategies.strategy import Strategy
from tests.support import cli, markets
from tests.support.desk_rig import RecordedDesk
from tests.support.git import write_files
from tests.support.live_desk import LiveDesk
from tests.support.strategies import DIP, TIMING, files

ROOMY = ("limits.position_pct=90", "limits.sector_pct=90", "limits.risk_at_stop_pct=9")


def backtest(folder, data, source, *options, name="mine", settings=""):
    if not (desk := folder / "desk").exists():
        cli.new_desk(desk)
    write_files(desk, files(source, name, settings))
    where = ("--desk", desk, "--data", data, "--out", folder / "out")
    return cli.bullpen("backtest", "--profile", "cautious", "--json", *where, *options)


def fills(folder):
    return list(csv.DictReader((folder / "out/fills.csv").read_text().splitlines()))


def test_the_manuals_strategy_is_short_and_trades_real_prices(tmp_path, market):
    assert len(DIP.splitlines()) < 20
    ran = backtest(tmp_path, market / "broad", DIP, "--from", "2024-01-01", "--to", "2024-03-31").ok()
    assert ran.json["fills"] > 10 and ran.json["strategy"].startswith("mine ")
    assert "above_100d_pct" in next((tmp_path / "out/memory/cautious/packets").iterdir()).read_text()


def test_the_heuristic_buys_a_falling_stock_that_the_strategy_wants(tmp_path):
    prices = {"DOWN": markets.rising(daily_pct=-0.1), "UP": markets.rising(), "SPY": markets.flat()}
    data = markets.write_folder(tmp_path / "data", prices)
    backtest(tmp_path, data, None, "--from", "2025-03-03", name="reversal", settings="shortlist = 1").ok()
    assert fills(tmp_path)[0]["symbol"] == "DOWN"


def test_altering_later_prices_changes_no_earlier_evidence_or_fill(tmp_path):
    prices = {"AAA": markets.rising(), "BBB": markets.rising(daily_pct=0.02), "SPY": markets.flat()}
    altered = {symbol: markets.scaled(bars, "2025-03-20", 0.9) for symbol, bars in prices.items()}
    source = DIP.replace('{"above_100d_pct":', '{"close": close[-1], "rank": 7, "above_100d_pct":')
    ledgers = []
    for name, bars in (("one", prices), ("other", altered)):
        backtest(tmp_path / name, markets.write_folder(tmp_path / name / "data", bars), source).ok()
        ledgers.append(cli.events(tmp_path / name / "out"))
    end = ledgers[0].index({"type": "RoutineDone", "routine": "premarket", "day": "2025-03-20"})
    assert ledgers[0][:end] == ledgers[1][:end] and ledgers[0] != ledgers[1]
    assert {"Briefed", "Filled"} <= {event["type"] for event in ledgers[0][:end]}


def test_a_backtest_stops_at_a_failure_and_says_where(tmp_path):
    ran = backtest(tmp_path, markets.one_stock(tmp_path / "data"), "def scores(market):\n    print('hi')\n    oops\n")
    assert ran.code and "policy/strategies/mine.py:3: on 2024-10-02, NameError" in ran.json["error"]


def test_weights_reach_spy_over_days_and_a_cap_that_cuts_them_is_named(tmp_path):
    data = markets.write_folder(tmp_path / "data", {"AAA": markets.flat(), "SPY": markets.rising()})
    capped = backtest(tmp_path, data, TIMING, "--from", "2025-02-03").ok().json
    assert 14 < capped["mean_exposure_pct"] < 16
    assert any("RISK_AT_STOP allows 15.0% in SPY, not the strategy's 90.0%" in note for note in capped["notes"])
    once = "SYMBOLS = ['SPY']\ndef weights(market, book):\n    return None if book.rebalanced else {'SPY': 0.9}\n"
    roomy = backtest(tmp_path, data, once, "--from", "2025-02-03", *(f"--set={each}" for each in ROOMY)).ok().json
    assert {(row["symbol"], row["side"]) for row in fills(tmp_path)} == {("SPY", "buy")} and roomy["fills"] == 6
    last = cli.events(tmp_path / "out", kind="DayClosed")[-1]
    assert 0.85 < 1 - float(last["cash"]) / float(last["equity"]) < 0.91


def test_a_run_on_a_data_folder_may_buy_spy(tmp_path):
    desk = RecordedDesk(tmp_path, markets.write_folder(tmp_path / "data", {"SPY": markets.rising()}), date(2025, 3, 3))
    desk.edit(files(TIMING))
    desk.run("09:35").ok()
    assert list(desk.books()["positions"]) == ["SPY"] and desk.events("StrategyDecided")[0]["weights"] == {"SPY": 0.9}
    assert not desk.events("Researched") and "thesis" not in {
        name for name, value in desk.events("BuyJudged")[0].items() if value
    }


def test_weights_trim_and_sell_what_the_strategy_no_longer_wants(tmp_path):
    data = markets.write_folder(tmp_path / "data", {symbol: markets.rising() for symbol in ("AAA", "BBB", "CCC")})
    source = (
        "def weights(market, book):\n"
        "    return {'AAA': 0.1, 'BBB': 0.1} if market.day.month == 3 else {'BBB': 0.05, 'CCC': 0.1}\n"
    )
    backtest(tmp_path, data, source, "--from", "2025-03-03").ok()
    done = [(row["time"][5:10], row["side"], row["symbol"]) for row in fills(tmp_path)]
    assert done[2:] == [("04-01", "sell", "AAA"), ("04-01", "sell", "BBB"), ("04-01", "buy", "CCC")]


def test_a_thousand_dollars_trades_for_two_years_within_every_limit(tmp_path, market):
    span = ("--from", "2023-01-01", "--to", "2024-12-31", "--cash", "1000")
    assert backtest(tmp_path, market, None, *span, name="trend").ok().json["fills"] > 20
    for event in cli.events(tmp_path / "out", kind="BuyJudged"):
        facts = event["facts"]
        cost = Decimal(facts["qty"]) * Decimal(facts["limit_price"])
        assert event["violations"] or cost <= Decimal(facts["exposure"]["equity"]) * Decimal("0.15")


def test_a_small_account_researches_only_what_it_can_afford_and_a_cut_is_said(tmp_path):
    data = markets.write_folder(tmp_path / "data", {"CHEAP": markets.rising(), "DEAR": markets.rising(start=400)})
    backtest(tmp_path, data, None, "--cash", "1000", name="trend").ok()
    assert {tuple(event["symbols"]) for event in cli.events(tmp_path / "out", kind="Briefed")} == {("CHEAP",)}
    assert fills(tmp_path)[0]["qty"] == "1"
    notes = backtest(tmp_path, data, None, name="trend", settings="position_pct = 30").ok().json["notes"]
    assert any("Size cut: " in note and "not the $30,000 set" in note for note in notes)


def test_doctor_says_what_the_account_can_afford(tmp_path, proxy):
    live = LiveDesk(tmp_path, proxy, remote=False)
    assert "That affords 2 of the 2 symbols" in live.bullpen("doctor", "--profile", "cautious", "--json").out
    live.replace("policy/profiles/cautious.toml", "order_pct = 15", 'order_pct = "0.1%"')
    assert "Too dear: AAPL, KO" in live.bullpen("doctor", "--profile", "cautious", "--json").out


def test_an_outside_backtest_says_why_nothing_was_bought(tmp_path):
    ran = backtest(tmp_path, markets.one_stock(tmp_path / "data"), None, name="trend", settings='provider = "outside"')
    assert ran.ok().json["engine"] == "outside" and "no outside agent answers" in " ".join(ran.json["notes"])


def test_on_a_schedule_it_sees_no_secret_and_its_failure_delays_no_exit(tmp_path, proxy, monkeypatch):
    live, decide, when_asked = LiveDesk(tmp_path, proxy, remote=False), Strategy.decide, []
    source = "import os\ndef scores(market):\n    assert not any('ALPACA' in name for name in os.environ)\n"
    live.edit(files(source + "    return {'KO': 1}\n"))
    live.run("09:35").ok()
    assert list(live.books.positions) == ["KO"]

    def watched(*arguments):
        with FolderStore(live.owner).lease(account_lease(live.events("AccountOpened")[0]["account"])):
            when_asked.append(dict(live.books.positions))
        return decide(*arguments)

    monkeypatch.setattr(Strategy, "decide", watched)
    live.edit(files(source + "    return {'AAPL': 1 / 0}\n"))
    live.at("Tue 09:34").set_price("KO", 185)
    ran = live.run("09:35")
    assert ran.code and "policy/strategies/mine.py:4: ZeroDivisionError" in ran.out
    assert when_asked == [{}] and not live.books.positions and "STRATEGY_FAILED" in live.alerts()
    live.edit(files(source + "    return {'AAPL': 1}\n"))
    live.run("10:30").ok()
    assert list(live.books.positions) == ["AAPL"]
    marks = [event for event in live.events("SetupChanged") if event["part"] == "strategy"]
    assert len({event["value"] for event in marks}) == 3 and "The strategy changed to mine" in live.journal()


def test_the_weekly_shadow_books_ask_the_strategy_with_the_accounts_lease_free(tmp_path, proxy, monkeypatch):
    live, decide, days = LiveDesk(tmp_path, proxy, remote=False), Strategy.decide, []
    live.edit(files("def scores(market):\n    return {'KO': 1}\n"))
    live.run("Fri 09:35").ok()

    def watched(strategy, market, *more):
        with FolderStore(live.owner).lease(account_lease(live.events("AccountOpened")[0]["account"])):
            days.append(market.day)
        return decide(strategy, market, *more)

    monkeypatch.setattr("bot.adapters.stores.lease.LEASE_WAIT_S", 0)
    monkeypatch.setattr(Strategy, "decide", watched)
    assert "weekly" in live.run("16:30").ok().json["done"]
    assert days == [live.today()] and "SHADOWS_BEHIND" not in live.alerts()


def test_a_holding_is_still_reviewed_while_the_strategy_is_broken(tmp_path, proxy):
    live = LiveDesk(tmp_path, proxy, remote=False)
    live.run("09:35").ok()
    live.edit(files("def scores(market)\n"))
    assert live.run("2026-04-01 08:00").code
    assert live.events("Researched")[-1]["day"] == "2026-04-01" and live.events("Briefed")[-1]["symbols"] == ["AAPL"]


def test_weights_trade_step_by_step_with_no_model_whatever_the_provider(live):
    live.edit(files("def weights(market, book):\n    return {'KO': 0.1}\n", settings='provider = "groq"'))
    clone = live.at("09:35").fresh_clone()
    for step in ("guard", "propose", "store", "execute"):
        live.run(None, "--step", step, clone=clone, keys=step in ("guard", "execute")).ok()
    assert 48 <= live.books.positions["KO"] <= 50
    live.assert_books_agree()


def test_check_and_preview_read_strategy_files_without_running_them(live, tmp_path):
    desk, witness = live.fresh_clone(), tmp_path / "ran"
    write_files(desk, files(f"open({str(witness)!r}, 'w')\n{DIP}"))
    cli.bullpen("check", "--desk", desk).ok()
    changes = cli.bullpen("preview", "--json", "--desk", desk).ok().json["changes"]
    assert any(each["direction"] == "loosens" and "mine.py is new" in each["text"] for each in changes)
    assert not witness.exists()
    write_files(desk, files("def scores(market, book):\n    pass\n") | files(None, "nope"))
    for command in ("check", "preview"):
        ran = cli.bullpen(command, "--json", "--desk", desk)
        assert ran.code == 2 and "scores() has the wrong parameters" in ran.out and "nope.py" in ran.out


def test_a_program_can_pass_an_object_as_the_strategy(tmp_path):
    class Fixed:
        SYMBOLS = ("SPY",)

        def weights(self, market, book):
            return {"SPY": 0.1}

    result = bot.backtest(markets.write_folder(tmp_path, {"SPY": markets.rising()}), strategy=Fixed())
    assert {fill["symbol"] for fill in result.fills} == {"SPY"} and result.summary["strategy"].startswith("Fixed ")
