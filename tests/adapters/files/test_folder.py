import json
import shutil
from datetime import date, timedelta
from decimal import Decimal

import numpy as np
import pytest

from bot.adapters.files.folder import load_dataset
from bot.core.errors import BadInput
from bot.core.market import Dividend, Headline, Split

START = date(2025, 3, 10)


def prices(*closes, first=START):
    rows = (f"{first + timedelta(n)},{close},{close},{close},{close},100\n" for n, close in enumerate(closes))
    return "date,open,high,low,close,volume\n" + "".join(rows)


@pytest.fixture
def load(tmp_path):
    def write(files, symbols=None):
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(exist_ok=True)
            (tmp_path / name).write_text(text, encoding="utf-8")
        return load_dataset(tmp_path, symbols)

    return write


@pytest.mark.parametrize(
    ("name", "symbol"),
    [
        ("daily/AAPL.csv", "AAPL"),
        ("aapl.CSV", "AAPL"),
        ("aapl_us_d.csv", "AAPL"),
        ("aapl.us.txt", "AAPL"),
        ("brk-b_us_d.csv", "BRK.B"),
        ("d_us_d.csv", "D"),
        ("HistoricalData_MSFT.csv", "MSFT"),
        ("daily_adjusted_MSFT.csv", "MSFT"),
        ("MSFT-daily.csv", "MSFT"),
        ("MSFT (1).csv", "MSFT"),
        ("MSFT_2020-01-01_2024-12-31.csv", "MSFT"),
        ("SPY ETF Stock Price History.csv", "SPY"),
        ("BRK-B.csv", "BRK.B"),
        ("BRK_B.csv", "BRK.B"),
        ("BTC-USD.csv", "BTC-USD"),
        ("EOD.csv", "EOD"),
        ("NASDAQ_AAPL, 1D.csv", "AAPL"),
        ("BATS_AAPL, 1D_3f9ac.csv", "AAPL"),
        ("aapl_daily_historical-data-01-02-2025.csv", "AAPL"),
        ("MacroTrends_Data_Download_AAPL.csv", "AAPL"),
        ("Download Data - STOCK_US_XNAS_AAPL.csv", "AAPL"),
        ("Apple Stock Price History.csv", "AAPL"),
        ("NVIDIA Stock Price History (1).csv", "NVDA"),
        ("Amazon.com Stock Price History.csv", "AMZN"),
    ],
)
def test_the_symbol_is_read_from_the_file_name(load, name, symbol):
    assert list(load({name: prices(5)}).bars) == [symbol]


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"Apple Hospitality Stock Price History.csv": prices(5)}, "Rename it after the ticker"),
        ({"HistoricalData_1712345678.csv": prices(5)}, "Rename it after the ticker"),
        ({"AAPL.csv": prices(5), "aapl_us_d.csv": prices(5)}, "AAPL.csv also holds prices for AAPL"),
        ({"KO.csv": "ticker," + prices(5).replace("\n2", "\nPEP,2")}, "Rename it to PEP.csv"),
        ({"README.md": "Prices"}, "no price files"),
    ],
)
def test_an_unclear_folder_says_what_to_do(load, files, message):
    with pytest.raises(BadInput, match=message):
        load(files)


def test_only_the_requested_symbols_are_read(load):
    data = load({"KO.csv": prices(5), "PEP.csv": "broken", "SYNTHETIC": ""}, {"KO", "SPY"})
    assert (list(data.bars), data.synthetic) == (["KO"], True)
    assert data.instruments is data.earnings is data.headlines is None


def test_side_files_are_read_for_the_symbols_with_prices(load):
    news = [{"symbol": "brk-b", "date": f"2025-03-1{n}", "headline": f"\x1b[31mDay\n{n}"} for n in (2, 1)]
    data = load(
        {
            "daily/BRK-B.csv": prices(40, 40, 10),
            "Sectors.csv": "Ticker;GICS Sector\nBRK/B;financial services\nKO;Energy\n",
            "earnings.csv": "symbol,date\nBRK.B.,5/13/2025\nBRK.B,2/3/2025\n^GSPC,never\n",
            "splits.csv": "symbol,date,ratio\nBRK.B,2025-03-12,4-for-1\n",
            "dividends.csv": "symbol,ex_date,amount\nBRK.B,2025-03-12,$0.25\nBRK.B,2025-03-12,0.25\nKO,x,y\n",
            "basis.txt": "Prices: As traded.",
            "news.jsonl": "\n".join(map(json.dumps, news)),
        }
    )
    assert {symbol: item.sector for symbol, item in data.instruments.items()} == {"BRK.B": "Financials"}
    assert [record.day for record in data.earnings["BRK.B"]] == [date(2025, 2, 3), date(2025, 5, 13)]
    day = date(2025, 3, 12)
    assert data.actions == (Split("BRK.B", day, Decimal(4)), Dividend("BRK.B", day, Decimal("0.25")))
    assert data.headlines == {"BRK.B": [Headline(date(2025, 3, 11), "Day 1", "", ""), Headline(day, "Day 2", "", "")]}
    assert (data.notes, data.synthetic) == ((), False)


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("splits.csv", "symbol,ex_date,ratio\nKO,2025-03-12,1:4", "splits.csv:2: .* the prices show 4"),
        ("splits.csv", "symbol,ex_date,ratio\nKO,2025-03-11,4", "splits.csv:2: .* on 2025-03-12, not on"),
        ("splits.csv", "symbol,ex_date,ratio\nKO,2025-03-12,0", "splits.csv:2: ratio '0' is not a split"),
        ("splits.csv", "symbol,ex_date,ratio\n**KO**,2025-03-12,4", "splits.csv:2: .* is not a ticker"),
        ("dividends.csv", "symbol,ex_date,amount\nKO,2025-03-11,46", "dividends.csv:2: .* more than KO's price"),
        ("dividends.csv", "symbol,date,amount\nKO,2025-03-11,1\nKO,2025-03-11,2", "csv:3: .* on line 2"),
        ("news.jsonl", '\n{"symbol": "KO", "date": "2025-03-11", "headl', "news.jsonl:2: this is not a headline"),
        ("basis.txt", "prices: adjusted", "basis.txt: .* does not say what the prices are"),
    ],
)
def test_a_side_file_that_cannot_be_true_is_refused(load, name, text, message):
    with pytest.raises(BadInput, match=message):
        load({"KO.csv": prices(40, 40, 10), "splits.csv": "symbol,ex_date,ratio\nKO,2025-03-12,4", name: text})


def test_a_headline_with_no_usable_date_is_left_out_with_a_note(load):
    dates = [{"date": "soon"}, {"date": None}, {"date": ""}, {}, {"date": 1741651200}, {"date": "2025-03-12"}]
    dates.append({"date": float("nan")})
    news = "\n".join(json.dumps({"symbol": "KO", "headline": "Up"} | each) for each in dates)
    data = load({"KO.csv": prices(40), "news.jsonl": news})
    assert [headline.day for headline in data.headlines["KO"]] == [date(2025, 3, 11), date(2025, 3, 12)]
    assert data.notes == ("news.jsonl: rows with no usable date were left out: 5, the first on line 1.",)


def test_a_split_that_the_prices_hold_is_not_applied_again(load):
    data = load({"KO.csv": prices(10, 10, 10.2), "splits.csv": "symbol,ex_date,ratio\nKO,2025-03-12,4\n"})
    assert data.actions == ()
    assert "already hold the split of 2025-03-12" in data.notes[0]


def test_a_reverse_split_is_applied(load):
    data = load({"GE.csv": prices(10, 81), "splits.csv": "symbol,ex_date,ratio\nGE,2025-03-11,1:8\n"})
    assert [action.ratio for action in data.actions] == [Decimal("0.125")]


def test_an_unexplained_jump_and_a_misnamed_file_are_noted(load):
    notes = load({"daily/KO.csv": prices(40, 16), "split.csv": ""}).notes
    assert "Did you mean to name it splits.csv?" in notes[0]
    assert "from 40 to 16 overnight on 2025-03-11, and no split explains it" in notes[1]


def test_real_folders_keep_every_action_after_their_first_day(market):
    raw, adjusted = load_dataset(market / "raw"), load_dataset(market)
    assert sum(isinstance(action, Split) for action in raw.actions) == 9
    listed = (market / "dividends.csv").read_text().splitlines()[1:]
    assert len(adjusted.actions) == sum("2015-01-02" not in row for row in listed)
    assert all(note.endswith("paid on top of them.") for note in raw.notes + adjusted.notes)


def test_real_splits_are_not_applied_to_split_adjusted_prices(market, tmp_path):
    shutil.copy(market / "raw/splits.csv", tmp_path)
    (tmp_path / "daily").symlink_to(market / "daily")
    data = load_dataset(tmp_path)
    assert (data.actions, len(data.notes)) == ((), 9)


def test_real_dividends_are_not_paid_on_dividend_adjusted_prices(market, tmp_path):
    traded = load_dataset(market)
    payers = {action.symbol for action in traded.actions}
    for symbol in payers:
        bars = traded.bars[symbol]
        scale = np.ones(len(bars.days))
        for dividend in (action for action in traded.actions if action.symbol == symbol):
            index = np.searchsorted(bars.days, dividend.ex_date.toordinal())
            scale[:index] *= 1 - float(dividend.amount) / bars.close[index - 1]
        table = zip(bars.days.tolist(), (bars.open * scale).tolist(), (bars.close * scale).tolist(), strict=True)
        rows = (f"{date.fromordinal(day)},{first:.6g},9999,0.01,{last:.6g}\n" for day, first, last in table)
        (tmp_path / f"{symbol}.csv").write_text("date,open,high,low,close\n" + "".join(rows))
    shutil.copy(market / "dividends.csv", tmp_path)
    data = load_dataset(tmp_path)
    assert {action.symbol for action in data.actions} == set()
    assert f"and {len(payers) - 3} more: the prices show that they are already adjusted" in data.notes[-1]


def test_actions_inside_real_downloads_apply_only_to_traded_prices(market, tmp_path):
    for name in ("tiingo_AAPL", "yfinance_history_NVDA", "yfinance_multirow_NEE", "nasdaq_HistoricalData_MSFT"):
        shutil.copy(market / "downloads" / f"{name}.csv", tmp_path)
    data = load_dataset(tmp_path)
    assert list(data.bars) == ["AAPL", "MSFT", "NEE", "NVDA"]
    assert data.actions == (
        Dividend("AAPL", date(2020, 8, 7), Decimal("0.82")),
        Split("AAPL", date(2020, 8, 31), Decimal(4)),
    )
    assert sorted(note[:5] for note in data.notes) == ["AAPL:", "AAPL:", "NVDA:", "NVDA:"]
