from datetime import date

import pytest

from bot.adapters.files.prices import read_prices
from bot.core.errors import BadInput

HEADER = "date,open,high,low,close,volume\n"
CLEAN = HEADER + "2025-03-12,1200.5,1210,1190.25,1205,1500000\n2025-03-13,1205,1220,1200,1215.75,0\n"
EXPECTED = [("2025-03-12", 1200.5, 1210, 1190.25, 1205, 1_500_000), ("2025-03-13", 1205, 1220, 1200, 1215.75, 0)]


def read_bars(path):
    return read_prices(path)[0].bars


def rows(bars):
    days = [date.fromordinal(day).isoformat() for day in bars.days]
    return list(zip(days, bars.open, bars.high, bars.low, bars.close, bars.volume, strict=True))


@pytest.fixture
def save(tmp_path):
    def write(content):
        path = tmp_path / "AAPL.csv"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return write


def dated(first, second):
    return CLEAN.replace("2025-03-12", first).replace("2025-03-13", second)


FORMS = {
    "clean": CLEAN,
    "no final line break": CLEAN.rstrip(),
    "windows": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "utf-16 with tabs": CLEAN.replace(",", "\t").encode("utf-16"),
    "title and empty rows": "Apple, daily\n\n" + CLEAN.replace("\n", "\n,,,,,\n"),
    "pasted with a fence": f"```csv\n{CLEAN}```\n",
    "repeated header and row": CLEAN + CLEAN,
    "row without prices": CLEAN + "2025-03-14,null,null,null,null,null\n",
    "first row without prices": CLEAN.replace(HEADER, HEADER + "2025-03-11,null,null,null,null,null\n"),
    "month first": dated("3/12/2025", "3/13/2025"),
    "day first": dated("12.03.25", "13.03.25"),
    "month names": dated('"Mar 12, 2025"', "13-Mar-2025"),
    "local midnight": dated("2025-03-12 00:00:00+09:00", "2025-03-13T23:00:00-04:00"),
    "spreadsheet day numbers": dated("45728", "45729"),
    "unix times": dated("1741737600", "1741824000000"),
    "decimal commas": "Date;Open;High;Low;Close;Volume\n20250312;1.200,5;1.210;1.190,25;1.205;1.500.000\n"
    "20250313;1.205;1.220;1.200;1.215,75;0\n",
    "newest first with signs": 'Date,Price,Open,High,Low,Vol.\n2025-03-13,"$1,215.75","$1,205",1220,1200,-\n'
    '2025-03-12,"1,205","1,200.50",1210,1190.25,1.5M\n',
    "adjusted beside traded": "adjClose,adjOpen," + CLEAN.replace("\n2", "\n3,3,2"),
    "symbol column": "<TICKER>," + CLEAN.replace("\n2", "\nAAPL.US,2"),
    "unnamed index": CLEAN.replace("date", ""),
    "unnamed index, saved twice": ",Unnamed: 0" + CLEAN.replace("date", "").replace("\n2", "\n0,2"),
    "footer": CLEAN.replace("close", "Latest") + '"Downloaded from Barchart.com as of 03-14-2025"\n',
    "stacked header": CLEAN.replace(HEADER, "Price,Open,High,Low,Close,Volume\nTicker,A,A,A,A,A\nDate,,,,,\n"),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_ordinary_form_gives_the_same_bars(save, form):
    assert rows(read_bars(save(FORMS[form]))) == EXPECTED


@pytest.mark.parametrize("before", ["", "# note\n"], ids=["in bulk", "cell by cell"])
@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("2025-03-14,10,9,11,10,5", "high 9 is below low 11"),
        ("2025-03-14,10,11,9,11.23,5", "close 11.23 is outside"),
        ("2025-03-14,8.81,11,9,10,5", "open 8.81 is outside"),
        ("2025-03-14,10,11,0,10,5", "low 0 is not"),
        ("2025-03-14,-10,11,9,10,5", "open -10 is not"),
        ("2025-03-14,10,11,9,nan,5", "nan"),
        ("2025-03-14,10,inf,9,10,5", "inf"),
        ("2025-03-14,10,11,9,,5", "close is empty"),
        ("2025-03-14,10,11,9,10,-5", "volume -5"),
        ("2025-03-12,10,11,9,10,5", "also on line 2"),
        ("2025-02-30,10,11,9,10,5", "is not a date"),
        ("03/04/2025,10,11,9,10,5", "day/month or month/day"),
        ("25-03-14,10,11,9,10,5", "start or end with its year"),
        ("2025-03-14,10,11,9,10", "cut off"),
        ("2025-03-14,10,11,9,10,", "cut off"),
        ('2025-03-14,10,11,9,10,"5', "never closed"),
        ("2025-03-14,1,010,11,9,10,5", "7 cells"),
    ],
)
def test_a_row_that_cannot_be_true_is_refused_with_its_line(save, before, row, cause):
    with pytest.raises(BadInput) as caught:
        read_bars(path := save(CLEAN + before + row))
    (problem,) = caught.value.problems
    assert (problem.file, problem.line) == (str(path), 4 + bool(before))
    assert cause in problem.cause
    assert problem.remedy


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "empty"),
        (HEADER, "no prices"),
        ("date,close\n2025-03-12,5\n", "no column is named open or high or low"),
        ("date,open,high,low,close,close\n", "more than one column is named close"),
        (CLEAN.replace("close", "Adj Close"), "adjusted"),
        (HEADER + "".join(f"2025-0{month}-01,5,5,5,5,1\n" for month in range(1, 9)), "not daily"),
        (HEADER + "".join(f"2025-03-{day:02},5,5,5,5,1\n" for day in range(2, 21) if day % 7 > 1), "Sunday to"),
        (HEADER + "".join(f"2025-03-1{day},5,5,5,5,400000\n" for day in range(8))[:-4], "cut off"),
        (HEADER + '2025-03-12,"1,200","1,200","1,200","1,200",5\n', "decimals or thousands"),
        (b"PK\x03\x04\x14\x00\xe9\xff", "UTF-8"),
    ],
)
def test_a_file_that_is_not_plainly_daily_prices_is_refused(save, content, cause):
    with pytest.raises(BadInput, match=cause):
        read_bars(save(content))


def test_float_noise_outside_the_range_is_no_mistake(save):
    assert read_bars(save(HEADER + "2025-03-12,10,11,9,11.000000001,5\n")).close[0] == 11.000000001


def test_missing_volume_and_skipped_rows_are_noted(save):
    notes = read_prices(save("date,open,high,low,close\n2025-03-11,,,,\n2025-03-12,5,5,5,5\n"))[0].notes
    assert ["line 2" in notes[0], "no volume" in notes[1]] == [True, True]


@pytest.mark.parametrize(
    ("name", "first", "bar"),
    [
        ("alphavantage_daily_MSFT", "2018-07-20", ("2018-10-12", 109.01, 111.24, 107.12, 109.57, 46717564)),
        ("investing_Apple_Stock_Price_History", "2024-10-07", ("2024-12-31", 252.44, 253.28, 249.43, 250.42, 39.48e6)),
        ("nasdaq_HistoricalData_MSFT", "2024-12-18", ("2025-03-18", 387.07, 387.37, 381.1, 383.52, 19486850)),
        ("stooq_aapl_us_d", "2022-10-03", ("2022-10-03", 137.981, 142.833, 137.457, 142.214, 114501289.27)),
        ("tiingo_AAPL", "2020-07-20", ("2020-08-28", 504.05, 505.77, 498.31, 499.23, 46907479)),
        ("yahoo_classic_MSFT", "2020-02-03", ("2020-02-03", 170.43, 174.5, 170.4, 174.38, 30107000)),
        ("yfinance_history_NVDA", "2024-05-01", ("2024-05-01", 85.0569, 85.9797, 81.2358, 83.0214, 559863000)),
        ("yfinance_multirow_NEE", "2020-01-02", ("2020-01-02", 52.1564, 52.525, 51.2899, 51.4343, 7884800)),
    ],
)
def test_real_downloads_give_the_right_bars(market, name, first, bar):
    found = rows(read_bars(market / "downloads" / f"{name}.csv"))
    assert (len(found), found[0][0], found) == (60, first, sorted(found))
    assert next(row[1:] for row in found if row[0] == bar[0]) == pytest.approx(bar[1:], rel=1e-6)
