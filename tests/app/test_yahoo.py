"""`--data yahoo`, and listings in other currencies, through the commands and the real yfinance."""

import csv
import math
import re
from datetime import UTC, date, datetime, timedelta

import pytest

import bot
from bot.adapters.yahoo.downloads import TERMS
from tests.support import cli
from tests.support.alpaca_market import hours
from tests.support.cli import bullpen
from tests.support.portfolios import holding

WEEKDAYS = [day for n in range(430) if (day := date(2025, 1, 2) + timedelta(n)).weekday() < 5]
US_DAYS = [day for day in WEEKDAYS if hours(day)]
BANK_HOLIDAYS = {date(2025, 4, 18), date(2025, 4, 21), date(2025, 5, 5), date(2025, 12, 25), date(2025, 12, 26)}
LONDON_DAYS = [day for day in WEEKDAYS if day not in BANK_HOLIDAYS]
LONDON = {"unit": "GBp", "zone": "Europe/London"}
SPLIT_DAY, PAY_DAY = date(2025, 9, 2), date(2025, 6, 5)


def prices(days, start, split=1):
    closes = [
        start * 1.001**n * (1 + 0.01 * math.sin(n)) / (split if day >= SPLIT_DAY else 1) for n, day in enumerate(days)
    ]
    return {day: [round(c * part, 2) for part in (0.998, 1.01, 0.99, 1)] for day, c in zip(days, closes, strict=True)}


@pytest.fixture
def listed(yahoo):
    yahoo.list("SPY", prices(US_DAYS, 500), kind="ETF")
    yahoo.list("BRK-B", prices(US_DAYS, 400, split=4), splits={SPLIT_DAY: 4}, dividends={PAY_DAY: 2.0})
    yahoo.list("BT-A.L", prices(LONDON_DAYS, 150), **LONDON, dividends={PAY_DAY: 5.0}, name="BT Group plc")
    yahoo.list("ISF.L", prices(LONDON_DAYS, 800), **LONDON, kind="ETF")
    return yahoo


@pytest.fixture
def backtest(tmp_path):
    def run(weights, *options, data="yahoo", start="2025-02-03", more=""):
        (file := tmp_path / "idea.py").write_text(more + holding(weights, "quarterly"))
        return bullpen("backtest", file, "--data", data, "--from", start, *options)

    return run


def figures(ran):
    names = ("first_day", "last_day", "trading_days", "fills", "final_equity", "benchmark_return_pct", "currency")
    return {name: ran.ok().json[name] for name in names}


def rows(path):
    return list(csv.DictReader(path.read_text().splitlines()))


def write_folder(folder, yahoo, *symbols):
    """The prices that the stand-in was given, which have been through neither it nor yfinance."""
    folder.mkdir(exist_ok=True)
    tables = {"splits": ["symbol,ex_date,ratio"], "dividends": ["symbol,ex_date,amount"]}
    for symbol in symbols:
        own = yahoo.listings[symbol]
        tables[symbol] = ["date,open,high,low,close", *(f"{day},{str(bar)[1:-1]}" for day, bar in own.days.items())]
        for kind in ("splits", "dividends"):
            tables[kind] += [f"{symbol},{day},{size}" for day, size in getattr(own, kind).items()]
    for name, lines in tables.items():
        (folder / f"{name}.csv").write_text("\n".join(lines) + "\n")
    (folder / "basis.txt").write_text("prices: as traded\n")
    return folder


def test_sixty_forty_gives_the_folders_result_on_real_prices(market, yahoo, backtest):
    yahoo.list_folder(market / "funds", ["SPY", "AGG"], kind="ETF")
    mix, start = {"SPY": 0.6, "AGG": 0.4}, "2008-01-02"
    ours = figures(backtest(mix, "--json", start=start))
    assert ours == figures(backtest(mix, "--json", data=market / "funds", start=start))
    assert ours["trading_days"] > 3000


@pytest.mark.parametrize("times_applied", [1, 0, 2])
def test_a_split_and_a_dividend_give_the_result_of_prices_as_traded(listed, backtest, tmp_path, times_applied):
    listed.listings["BRK-B"].times_applied = {SPLIT_DAY: times_applied}
    folder = write_folder(tmp_path / "data", listed, "BRK-B", "SPY")
    assert figures(backtest({"BRK.B": 1}, "--json")) == figures(backtest({"BRK.B": 1}, "--json", data=folder))


def test_a_london_stock_trades_in_pounds_on_londons_days(listed, backtest, tmp_path):
    out, own = tmp_path / "out", listed.listings["BT-A.L"].days
    ran = backtest({"BT-A.L": 1}, "--out", out).ok()
    assert "in GBP" in ran.out and "ISF.L" in ran.out
    assert [row["date"] for row in rows(out / "equity.csv")] == [str(d) for d in LONDON_DAYS if d >= date(2025, 2, 3)]
    fills = rows(out / "fills.csv")
    assert float(fills[0]["price"]) == pytest.approx(own[date(2025, 2, 3)][0] / 100, rel=1e-3)
    held = sum(
        float(each["qty"]) * (1 if each["side"] == "buy" else -1) for each in fills if each["time"] < str(PAY_DAY)
    )
    (dividend,) = cli.events(out, "portfolio", "CashMoved")
    assert float(dividend["amount"]) == pytest.approx(held * 0.05)
    bullpen("site", "--desk", out, "--out", tmp_path / "site").ok()
    shown = [
        bullpen(*each, "--desk", out).ok().out for each in (["status"], ["ledger", "show", "--profile", "portfolio"])
    ]
    shown += [
        path.read_text()
        for path in (*out.glob("memory/*/journal/2025-02.md"), tmp_path / "site/portfolio/holdings.html")
    ]
    assert len(shown) == 4 and all("£" in text and not re.search(r"\$\d", text) for text in shown)
    assert "ISF.L" in bullpen("score", "--desk", out).ok().out


def test_a_folder_in_pence_and_a_fetched_one_give_yahoos_result(listed, backtest, tmp_path):
    wanted = figures(backtest({"BT-A.L": 1}, "--json"))
    pence = write_folder(tmp_path / "pence", listed, "BT-A.L", "ISF.L", "SPY")
    bullpen("data", "fetch", "--data", "yahoo", "--symbols", "BT-A.L,BRK.B", "--out", tmp_path / "fetched").ok()
    for folder in (pence, tmp_path / "fetched"):
        assert figures(backtest({"BT-A.L": 1}, "--json", data=folder)) == wanted
    assert "*" in (tmp_path / "fetched" / ".gitignore").read_text().splitlines()


def test_days_and_dividends_that_yahoo_gives_in_pounds_are_mended(listed, backtest):
    wanted, own = figures(backtest({"BT-A.L": 1}, "--json")), listed.listings["BT-A.L"]
    own.days |= {day: [price / 100 for price in own.days[day]] for day in LONDON_DAYS[40:45]}
    own.dividends[PAY_DAY] /= 100
    listed.moment += timedelta(hours=2)
    ran = backtest({"BT-A.L": 1}, "--json")
    assert figures(ran) == wanted and "another unit were converted: 5" in str(ran.json["notes"])


def test_yen_start_with_enough_cash_for_whole_shares(yahoo, listed, backtest):
    yahoo.list("9983.T", prices(LONDON_DAYS, 60_000), unit="JPY", zone="Asia/Tokyo")
    found = backtest({"9983.T": 1}, "--json").ok().json
    assert (found["currency"], found["benchmark_return_pct"]) == ("JPY", None) and found["mean_exposure_pct"] > 99


@pytest.mark.parametrize("source", ["yahoo", "folder"])
def test_two_currencies_are_refused_by_name(listed, backtest, tmp_path, source):
    data = source if source == "yahoo" else write_folder(tmp_path / "data", listed, "BT-A.L", "BRK-B", "SPY")
    mixed = backtest({"BT-A.L": 0.5, "BRK.B": 0.5}, data=data)
    assert mixed.code == 2 and "BRK.B in USD; BT-A.L in GBP" in mixed.err
    against = backtest({"BT-A.L": 1}, "--benchmark", "SPY", data=data)
    assert against.code == 2 and "SPY in USD" in against.err


def test_another_benchmark_and_a_watched_index(listed, backtest):
    listed.list("^VIX", prices(US_DAYS, 20), kind="INDEX")
    found = backtest({"BRK.B": 1}, "--benchmark", "brk-b", "--json", more='WATCH = ["^VIX"]\n').ok().json
    assert found["benchmark"] == "BRK.B" and found["benchmark_return_pct"] == pytest.approx(
        found["return_pct"], abs=0.5
    )
    assert {symbol for symbol, _ in listed.asked} == {"BRK-B", "^VIX"}


def test_the_cache_serves_until_the_next_close_and_a_later_split_changes_nothing(listed, backtest, caplog):
    def until_friday():
        return figures(backtest({"BRK.B": 1}, "--json", "--to", "2026-03-06"))

    first, asked = until_friday(), len(listed.asked)
    assert figures(backtest({"BRK.B": 1}, "--json")) == first and len(listed.asked) == asked
    own, monday = listed.listings["BRK-B"], date(2026, 3, 9)
    own.splits[monday], own.days[monday] = 2, [price / 2 for price in own.days[US_DAYS[-1]]]
    listed.listings["SPY"].days[monday] = listed.listings["SPY"].days[US_DAYS[-1]]
    listed.moment = datetime(2026, 3, 9, 21, tzinfo=UTC)
    latest = figures(backtest({"BRK.B": 1}, "--json"))
    assert (latest["last_day"], until_friday()) == (str(monday), first)
    assert latest["final_equity"] == pytest.approx(first["final_equity"])
    assert caplog.text.count(TERMS) == 1


def test_the_day_under_way_is_no_close(listed, backtest):
    listed.moment = datetime(2026, 3, 6, 18, tzinfo=UTC)  # London has closed, and New York has not.
    assert figures(backtest({"BRK.B": 1}, "--json"))["last_day"] == "2026-03-05"
    assert figures(backtest({"BT-A.L": 1}, "--json"))["last_day"] == "2026-03-06"


def test_a_429_is_waited_out_and_a_longer_one_is_resumed(listed, backtest):
    listed.fail(429, symbol="SPY")
    failed = backtest({"BRK.B": 1})
    assert failed.code == 1 and "SPY with 429" in failed.err
    listed.heal()
    listed.fail(429, times=4)
    backtest({"BRK.B": 1}).ok()
    assert listed.asked == [("BRK-B", "1d"), ("SPY", "1d")]


@pytest.mark.parametrize(("status", "said"), [(503, "Yahoo is down"), (None, "no usable answer"), (404, "blocking")])
def test_an_outage_is_named_and_is_no_unknown_symbol(listed, backtest, status, said):
    listed.fail(status)
    failed = backtest({"BRK.B": 1})
    assert failed.code == 1 and said in failed.err


def test_an_unknown_symbol_is_named_and_a_damaged_cache_is_replaced(listed, backtest, tmp_path):
    failed = backtest({"BRK.B": 0.5, "NOPE": 0.5})
    assert failed.code == 2 and "Yahoo has no prices for NOPE" in failed.err
    (kept,) = tmp_path.glob("cache/bullpen/yahoo/prices/*")
    kept.write_bytes(kept.read_bytes()[:-900])
    backtest({"BRK.B": 1}).ok()


def test_without_symbols_the_desks_are_traded_and_missing_facts_stop_nothing(listed, tmp_path):
    for number, symbol in enumerate(("AAPL", "MSFT", "KO", "XOM", "JPM", "PG", "V", "HD", "MRK", "CAT")):
        listed.list(symbol, prices(US_DAYS, 100 + number), earnings=[date(2025, 7, 30), date(2026, 4, 30)])
    found = bot.backtest("yahoo", "cautious", start="2026-01-02", symbols=["AAPL", "MSFT"]).summary
    assert found["fills"] and not found["rules_off"]
    listed.fail(503, path="/calendar")
    listed.fail(503, path="/v10/")
    found = bot.compare("yahoo", "cautious", start="2026-02-02", vary={"agents.shortlist": [1, 2]}, cores=1).summary
    assert "Yahoo lacks some dates" in str(found["notes"]) and "Left out" in str(found["notes"])
    league = bullpen(
        "league", "backtest", "--data", "yahoo", "--from", "2026-02-02", "--out", tmp_path / "league", "--json"
    )
    assert {each["rounds"] for each in league.ok().json["entrants"]} == {4}


def test_ask_gives_each_listing_in_its_own_currency_and_on_its_own_day(listed):
    listed.moment = datetime(2025, 12, 26, 12, tzinfo=UTC)  # London is shut for a second day, and New York opens.
    own = listed.listings["BT-A.L"]
    own.earnings, own.news = [date(2026, 2, 5)], [(listed.moment, "BT Group wins a contract")]
    report = bot.ask(["BT-A.L", "BRK.B", "NOPE"], data="yahoo")
    london, new_york = report.opinions
    market = {each.symbol: each.study.sources[0] for each in report.opinions}
    assert (market["BT-A.L"].as_of, market["BT-A.L"].figures["close"]) == (
        date(2025, 12, 24),
        pytest.approx(own.days[date(2025, 12, 24)][3] / 100),
    )
    assert (london.name, london.earnings, new_york.day) == ("BT Group plc", date(2026, 2, 5), date(2025, 12, 26))
    assert "wins a contract" in london.markdown() and "£" in london.markdown() and "$" not in london.markdown()
    assert "$" in new_york.markdown() and "NOPE" in report.left_out
    past = bullpen("ask", "BT-A.L", "--data", "yahoo", "--on", "2025-05-05", "--json").ok().json
    assert (past["day"], past["currency"]) == ("2025-05-06", "GBP")


def test_missing_keys_suggest_yahoo_and_do_not_use_it(listed, tmp_path):
    for command in (["ask", "AAPL"], ["data", "fetch", "--out", tmp_path / "data"]):
        assert "--data yahoo" in bullpen(*command).err
    assert not listed.asked


def test_a_backtest_from_the_cache_does_not_load_yfinance(listed, backtest, tmp_path):
    backtest({"SPY": 1}).ok()
    command = ("backtest", tmp_path / "idea.py", "--data", "yahoo", "--to", "2026-03-06")
    imported = cli.process(*command, env={"PYTHONPROFILEIMPORTTIME": "1"}).ok().err
    assert "bot.adapters.yahoo" in imported and "yfinance" not in imported and "pandas" not in imported
