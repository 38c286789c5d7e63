"""Real downloads through the commands, against a reading that knows each vendor's layout."""

import csv
import shutil
from datetime import date, datetime
from decimal import Decimal

import pytest

from bot.adapters.files.folder import load_dataset
from tests.support.cli import bullpen

# The symbol, the header's lines, the date's form, and the columns of the open, high, low, close and volume.
DOWNLOADS = {
    "alphavantage_daily_MSFT": ("MSFT", 1, "%Y-%m-%d", (1, 2, 3, 4, 5)),
    "investing_Apple_Stock_Price_History": ("AAPL", 1, "%m/%d/%Y", (2, 3, 4, 1, 5)),
    "nasdaq_HistoricalData_MSFT": ("MSFT", 1, "%m/%d/%Y", (3, 4, 5, 1, 2)),
    "stooq_aapl_us_d": ("AAPL", 1, "%Y-%m-%d", (1, 2, 3, 4, 5)),
    "tiingo_AAPL": ("AAPL", 1, "%Y-%m-%d", (4, 2, 3, 1, 5)),
    "yahoo_classic_MSFT": ("MSFT", 1, "%Y-%m-%d", (1, 2, 3, 4, 6)),
    "yfinance_history_NVDA": ("NVDA", 1, "%Y-%m-%d", (1, 2, 3, 4, 5)),
    "yfinance_multirow_NEE": ("NEE", 3, "%Y-%m-%d", (4, 2, 3, 1, 5)),
}


def read_rows(path):
    return list(csv.reader(path.read_text("utf-8-sig").splitlines()))


@pytest.mark.parametrize("name", DOWNLOADS)
def test_a_download_gives_every_bar_and_runs_in_a_backtest_under_its_own_name(market, tmp_path, name):
    symbol, header, form, columns = DOWNLOADS[name]
    file = market / "downloads" / f"{name}.csv"
    expected = sorted(
        [
            datetime.strptime(f"{row[0][:10]}Z", f"{form}%z").date().isoformat(),
            *(float(row[column].lstrip("$").replace("M", "e6")) for column in columns),
        ]
        for row in read_rows(file)[header:]
    )
    assert [list(bar.values()) for bar in bullpen("data", "show", file, "--json").ok().json["bars"]] == expected

    (data := tmp_path / "data").mkdir()
    shutil.copyfile(file, data / file.name)
    shutil.copyfile(market / "daily/SPY.csv", data / "SPY.csv")
    options = ("--symbols", symbol, "--from", expected[0][0], "--to", expected[-1][0], "--out", tmp_path / "out")
    result = bullpen("backtest", "--data", data, "--profile", "aggro", *options, "--json").ok().json
    assert result["trading_days"] == len(expected)


@pytest.mark.parametrize("symbol", ["KO", "MSFT", "UNH"])
def test_prices_adjusted_for_dividends_and_rounded_to_cents_are_not_paid_them_again(market, tmp_path, symbol):
    shutil.copyfile(market / "dividends.csv", tmp_path / "dividends.csv")
    shutil.copyfile(market / f"daily/{symbol}.csv", file := tmp_path / f"{symbol}.csv")
    paid = {action.ex_date: action.amount for action in load_dataset(tmp_path).actions}
    assert len(paid) > 40
    (header, *rows), factor, due = read_rows(file), Decimal(1), 0
    for row in reversed(rows):
        factor *= 1 - due / Decimal(row[4])
        due = paid.get(date.fromisoformat(row[0]), 0)
        row[1:5] = [f"{Decimal(price) * factor:.2f}" for price in row[1:5]]
    file.write_text("".join(",".join(row) + "\n" for row in [header, *rows]))
    adjusted = load_dataset(tmp_path)
    assert not adjusted.actions
    assert "already adjusted for dividends" in adjusted.notes[0]
