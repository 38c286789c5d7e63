"""Whether dividends are paid on top of the prices."""

import shutil
from datetime import date
from decimal import Decimal

import numpy as np
import pytest

import bot
from bot.adapters.files.folder import load_dataset
from bot.core.errors import BadInput
from bot.core.market import Dividend
from tests.support.markets import flat, rising, scaled, write_folder

BARE = "date,open,high,low,close\n2025-03-12,40.12,41.01,39.33,40.17\n2025-03-13,40.02,41.01,39.33,40.11\n"
TRADED, ADJUSTED = "prices: as traded", "prices: adjusted for dividends"


def with_column(name, *cells):
    return "".join(f"{row},{cell}\n" for row, cell in zip(BARE.split(), (name, *cells), strict=True))


@pytest.mark.parametrize(
    ("prices", "line", "paid"),
    [
        (BARE, TRADED, True),
        (BARE, ADJUSTED, False),
        (f"# {ADJUSTED}\n{BARE}", TRADED, False),
        (f'"# {TRADED}",,,,\n{BARE}', None, True),
        (with_column("Adj Close", 39.92, 40.11), None, True),
        (with_column("Adj Close", 40.17, 40.11), ADJUSTED, False),
        (with_column("Adj Close", 40.166023, 40.114), ADJUSTED, False),
        (with_column("Stock Splits", 0, 0), None, False),
    ],
)
def test_a_line_or_the_columns_settle_it(tmp_path, prices, line, paid):
    (tmp_path / "KO.csv").write_text(prices)
    (tmp_path / "dividends.csv").write_text("symbol,ex_date,amount\nKO,2025-03-13,0.25\n")
    if line:
        (tmp_path / "basis.txt").write_text(line)
    assert [action.amount for action in load_dataset(tmp_path).actions] == [Decimal("0.25")] * paid


@pytest.mark.parametrize(
    ("prices", "line"),
    [(with_column("Stock Splits", 0, 0), TRADED), (with_column("Adj Close", 39.92, 40.11), ADJUSTED)],
)
def test_columns_that_contradict_the_folders_line_are_asked_about(tmp_path, prices, line):
    (tmp_path / "KO.csv").write_text(prices)
    (tmp_path / "dividends.csv").write_text("symbol,ex_date,amount\nKO,2025-03-13,0.25\n")
    (tmp_path / "basis.txt").write_text(line)
    with pytest.raises(BadInput, match=r"basis\.txt disagree.*Start the file with"):
        load_dataset(tmp_path)


@pytest.mark.parametrize("places", [2, 6])
def test_an_adjusted_close_gives_the_dividends_and_no_split(tmp_path, places):
    bars, paid, rows = scaled(rising(), "2025-01-15", 0.8), {"2024-11-08": 0.44, "2025-02-07": 0.31}, []
    factor, due, later = 0.97, 0, None
    for day, bar in reversed(bars.items()):
        factor *= (1 - due / bar[3]) * (0.8 if later == "2025-01-15" else 1)
        rows.append(",".join([day, *(f"{price:.{places}f}" for price in (*bar, bar[3] * factor))]))
        due, later = paid.get(day, 0), day
    (tmp_path / "KO.csv").write_text("\n".join(["Date,Open,High,Low,Close,Adj Close", *rows]) + "\n")
    (tmp_path / "splits.csv").write_text("symbol,ex_date,ratio\nKO,2025-01-15,5:4\n")
    found = {str(each.ex_date): float(each.amount) for each in load_dataset(tmp_path).actions if type(each) is Dividend}
    assert found == pytest.approx(paid, abs=2 * 10**-places + 1e-4)


def test_a_long_backtest_says_when_it_has_no_dividends(tmp_path):
    write_folder(tmp_path, {"AAA": rising("2024-01-02"), "SPY": flat("2024-01-02")})
    assert "gives no dividends" in bot.backtest(tmp_path, start="2024-01-02").summary["notes"][0]
    (tmp_path / "basis.txt").write_text(ADJUSTED)
    assert bot.backtest(tmp_path, start="2024-01-02").summary["notes"] == []


def test_traded_prices_in_the_layout_of_adjusted_ones_are_asked_about(market, tmp_path):
    header, *rows = (market / "daily/KO.csv").read_text().split()
    (tmp_path / "KO.csv").write_text(f"{header},Stock Splits\n" + "".join(f"{row},0\n" for row in rows))
    shutil.copy(market / "dividends.csv", tmp_path)
    with pytest.raises(BadInput, match="the prices look as traded"):
        load_dataset(tmp_path)


def test_prices_that_cannot_tell_ask_for_the_line(tmp_path):
    (file := tmp_path / "KO.csv").write_text(with_column("dividend", 0, 0.25))
    with pytest.raises(BadInput, match=f"prices of KO do not show .*basis.txt: `{TRADED}`"):
        load_dataset(tmp_path)
    with pytest.raises(BadInput, match=f"Start the file with one line: `# {TRADED}`"):
        load_dataset(file)


def write_cut(folder, data, symbol, cut, *, adjusted):
    """Rounded to the cent, after any adjustment."""
    bars = data.bars[symbol]
    prices = np.array([bars.open, bars.high, bars.low, bars.close])
    for dividend in (action for action in data.actions if action.symbol == symbol and adjusted):
        index = bars.days.searchsorted(dividend.ex_date.toordinal())
        prices[:, :index] *= 1 - float(dividend.amount) / bars.close[index - 1]
    rows = zip(map(date.fromordinal, bars.days[cut]), *prices[:, cut], strict=True)
    text = "".join(f"{day},{','.join(f'{price:.2f}' for price in bar)}\n" for day, *bar in rows)
    (folder / f"{symbol}.csv").write_text("date,open,high,low,close\n" + text)


def test_cuts_of_real_prices_are_judged_rightly_or_asked_about(market, tmp_path):
    data, random, outcomes = load_dataset(market), np.random.default_rng(7), []
    payers = sorted({action.symbol for action in data.actions})
    for trial in range(40):
        (folder := tmp_path / str(trial)).mkdir()
        shutil.copy(market / "dividends.csv", folder)
        start, adjusted = random.integers(2300), bool(trial % 2)
        for symbol in random.choice(payers, random.choice([1, 3, 6]), replace=False):
            write_cut(folder, data, symbol, slice(start, start + 504), adjusted=adjusted)
        try:
            cut = load_dataset(folder)
            outcomes.append(
                "wrong" if (adjusted and cut.actions) or (not adjusted and "none is paid" in cut.notes[-1]) else "right"
            )
        except BadInput as error:
            outcomes.append("asked" if TRADED in str(error) else "wrong")
    assert "wrong" not in outcomes and outcomes.count("right") >= 30


def test_files_of_one_form_that_disagree_are_asked_about(market, tmp_path):
    data = load_dataset(market, ["KO", "PG"])
    shutil.copy(market / "dividends.csv", tmp_path)
    for symbol in data.bars:
        write_cut(tmp_path, data, symbol, slice(None), adjusted=symbol == "KO")
    with pytest.raises(BadInput, match="KO look adjusted for dividends, but those of PG as traded"):
        load_dataset(tmp_path)


def test_a_symbol_that_cannot_tell_is_judged_with_the_rest_of_its_folder(market, tmp_path):
    data = load_dataset(market, ["KO", "PG"])
    shutil.copy(market / "dividends.csv", tmp_path)
    write_cut(tmp_path, data, "KO", slice(-70, None), adjusted=False)
    with pytest.raises(BadInput, match="do not show"):
        load_dataset(tmp_path, ["KO"])
    write_cut(tmp_path, data, "PG", slice(None), adjusted=False)
    assert {action.symbol for action in load_dataset(tmp_path, ["KO"]).actions} == {"KO"}


def test_the_grid_that_a_reverse_split_leaves_is_no_evidence(market, tmp_path):
    """GE's prices of 2020 lie 4.98 cents apart, and all become round when its dividend is added back."""
    header, *rows = (market / "broad/daily/GE.csv").read_text().splitlines()
    (tmp_path / "GE.csv").write_text("\n".join([header, *rows[318:444]]) + "\n")
    shutil.copy(market / "broad/dividends.csv", tmp_path)
    with pytest.raises(BadInput, match="do not show"):
        load_dataset(tmp_path)
