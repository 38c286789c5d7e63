"""What a backtest makes of a folder's price floor, ranges, indexes, funds and benchmark."""

import shutil

import pytest

from bot.adapters.files.folder import load_dataset
from bot.adapters.files.policy import TEMPLATE
from tests.simulation.audit import rows
from tests.support.cli import bullpen
from tests.support.markets import flat, one_stock, rising, scaled, write_folder


def backtest(data, *options):
    return bullpen("backtest", "--data", data, "--profile", "cautious", "--out", data.parent / "out", *options).ok()


def bought(data):
    return {fill["symbol"] for fill in rows(data.parent / "out" / "fills.csv") if fill["side"] == "buy"}


def floors_off(summary):
    return [rule for rule in summary["rules_off"] if rule.startswith("MIN_PRICE")]


def test_the_floor_is_on_the_traded_price(tmp_path):
    """Only SHRUNK traded above $5. The split of EARLY came before its first signal, and SWOLLEN traded at $2."""
    starts = {"SHRUNK": 4, "CHEAP": 4, "EARLY": 4, "SWOLLEN": 40}
    prices = {symbol: rising(start=start) for symbol, start in starts.items()} | {"SPY": flat()}
    prices["RAW"] = scaled(rising(start=4), "2025-04-15", 10)
    splits = ["SHRUNK,2025-04-15,10", "EARLY,2024-10-15,10", "SWOLLEN,2025-04-15,1:20", "RAW,2025-04-15,1:10"]
    data = write_folder(tmp_path / "data", prices, splits=splits)
    assert floors_off(backtest(data, "--to", "2025-03-31", "--json").json) == []
    assert bought(data) == {"SHRUNK"}


@pytest.mark.parametrize(
    ("tables", "basis", "said"),
    [
        ({}, "as traded", "MIN_PRICE, as the folder has no splits.csv"),
        ({"splits": []}, "adjusted for dividends", "MIN_PRICE, as the prices may be adjusted"),
        ({"splits": ["AAA,2026-01-05,10"]}, "as traded", "MIN_PRICE for AAA, as the prices may be adjusted"),
    ],
)
def test_the_floor_is_listed_as_off_where_the_traded_price_is_unknown(tmp_path, tables, basis, said):
    data = write_folder(tmp_path / "data", {"AAA": rising(start=2), "SPY": flat()}, **tables)
    (data / "basis.txt").write_text(f"prices: {basis}\n")
    assert f"Rule off: {said}" in backtest(data).out
    assert bought(data) == {"AAA"}


def test_nvidia_is_bought_in_2016_on_adjusted_prices_as_on_traded_ones(market, tmp_path):
    (adjusted := tmp_path / "adjusted").mkdir()
    (adjusted / "daily").symlink_to(market / "daily")
    shutil.copy(market / "raw" / "splits.csv", adjusted)
    (traded := tmp_path / "traded").mkdir()
    (traded / "daily").symlink_to(market / "raw" / "daily")
    shutil.copy(market / "raw" / "splits.csv", traded)
    scope = ("--symbols", "NVDA", "--from", "2016-01-01", "--to", "2016-12-31", "--json")
    one, other = (backtest(data, *scope).json for data in (adjusted, traded))
    assert one["fills"] == other["fills"] > 0
    assert one["return_pct"] == pytest.approx(other["return_pct"], abs=0.1)
    assert floors_off(one) == []


@pytest.mark.parametrize(
    ("bar", "low", "high"), [([98.2, 101, 99, 100], 98.2, 101), ([100, 101, 99, 102.4], 99, 102.4)]
)
def test_a_range_is_widened_to_hold_an_open_or_close_just_outside_it(tmp_path, bar, low, high):
    data = load_dataset(write_folder(tmp_path, {"AAA": rising() | {"2024-10-01": bar}}))
    read = data.bars["AAA"]
    assert [read.open[0], read.high[0], read.low[0], read.close[0]] == [bar[0], high, low, bar[3]]
    assert data.notes == ("AAA: ranges were widened to hold an open or close just outside: 1, the first on line 2.",)


@pytest.mark.parametrize(
    "name", ["^GSPC", "%5EGSPC", "GSPC", "^spx_d", "SP_SPX, 1D", "S&P 500 Historical Data", "GC=F", "EURUSD=X"]
)
def test_an_index_beside_the_stocks_is_left_out_whatever_it_holds(tmp_path, name):
    (one_stock(tmp_path) / "daily" / f"{name}.csv").write_text("date,close\n2025-01-02,5868.55\n")
    data = load_dataset(tmp_path)
    assert list(data.bars) == ["AAA", "SPY"]
    assert "is left out" in data.notes[0]


def test_an_index_is_never_bought_though_only_its_rows_name_it(tmp_path):
    data = write_folder(tmp_path / "data", {"SPXL": rising(), "^GSPC": rising(), "SPY": flat()})
    lines = (data / "daily" / "SPXL.csv").read_text().splitlines()
    (data / "daily" / "TNX.csv").write_text(
        "\n".join([f"ticker,{lines[0]}", *(f"^TNX,{row}" for row in lines[1:]), ""])
    )
    backtest(data)
    assert bought(data) == {"SPXL"}


def test_a_folder_of_indexes_alone_is_refused(tmp_path):
    data = write_folder(tmp_path / "data", {"^GSPC": rising()})
    ran = bullpen("backtest", "--data", data, "--profile", "cautious", "--out", tmp_path / "out")
    assert (ran.code, "an index is never traded" in ran.out + ran.err) == (2, True)


@pytest.mark.parametrize("sectors", [None, "symbol,sector\nFUND,Bonds\nAAA,Energy\n"])
def test_what_the_desk_calls_a_fund_needs_no_earnings_date(tmp_path, sectors):
    shutil.copytree(TEMPLATE / "policy", tmp_path / "desk" / "policy")
    with (tmp_path / "desk" / "policy" / "instruments.csv").open("a") as file:
        file.write("FUND,A fund,Bonds,fund\n")
    data = write_folder(tmp_path / "data", {"AAA": rising(), "FUND": rising(), "SPY": flat()}, earnings=[])
    if sectors:
        (data / "sectors.csv").write_text(sectors)
    backtest(data, "--desk", tmp_path / "desk")
    assert bought(data) == {"FUND"}


def test_a_folders_fund_needs_no_sector(tmp_path):
    data = one_stock(tmp_path / "data", earnings=[])
    (data / "sectors.csv").write_text("symbol,sector,kind\nAAA,,etf\n")
    backtest(data)
    assert bought(data) == {"AAA"}


@pytest.mark.parametrize(
    ("dividends", "basis", "has_them"),
    [
        (["AAA,2025-03-07,0.5"], "as traded", False),
        (["SPY,2025-03-07,5"], "as traded", True),
        ([], "adjusted for dividends", True),
    ],
)
def test_the_benchmark_is_said_to_have_dividends_only_where_it_does(tmp_path, dividends, basis, has_them):
    data, out = one_stock(tmp_path / "data", dividends=dividends), tmp_path / "out"
    (data / "basis.txt").write_text(f"prices: {basis}\n")
    assert ("SPY, dividends reinvested" if has_them else "SPY, by price alone") in backtest(data).out
    bullpen("site", "--desk", out, "--out", tmp_path / "site").ok()
    journal = "".join(path.read_text(encoding="utf-8") for path in out.glob("memory/cautious/journal/*.md"))
    pages = "".join(path.read_text(encoding="utf-8") for path in (tmp_path / "site").rglob("*.html"))
    for text in (journal, pages, bullpen("score", "--desk", out, "--profile", "cautious").ok().out):
        assert ("SPY with dividends" in text, "SPY by price alone" in text) == (has_them, not has_them)
