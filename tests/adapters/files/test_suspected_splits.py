"""A jump that looks like a split stops and asks, while a real move runs."""

import re
import shutil

import pytest

from bot.adapters.files.folder import load_dataset
from bot.core.errors import BadInput
from bot.core.market import Split
from tests.support.cli import bullpen
from tests.support.markets import trading_days

DAY = "2025-02-03"
PLAIN = "date,open,high,low,close,volume"


def write(folder, after, volume=1000, *, before=120, header=PLAIN, more=("", ""), name="AAA"):
    """The price and the volume change on DAY. `more` ends each row before that day, and each row from it on."""
    earlier, later = f"{before}," * 4 + f"1000{more[0]}", f"{after}," * 4 + f"{volume}{more[1]}"
    rows = [f"{day},{earlier if day < DAY else later}" for day in trading_days("2025-01-02", "2025-02-14")]
    (folder / f"{name}.csv").write_text("\n".join([header, *rows]) + "\n")
    return folder


@pytest.mark.parametrize(
    ("after", "volume", "ratio"),
    [(61, 2000, "2:1"), (80, 1500, "3:2"), (29.5, 8000, "4:1"), (6, 20_000, "20:1"), (950, 125, "1:8"), (60, 0, "2:1")],
)
def test_a_jump_by_a_splits_ratio_with_no_surge_in_dollars_is_asked_about(tmp_path, after, volume, ratio):
    ran = bullpen("backtest", "--data", write(tmp_path, after, volume), "--profile", "aggro", "--out", tmp_path / "out")
    assert ran.code == 2
    assert f"`AAA,{DAY},{ratio}`" in ran.out + ran.err
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    "file",
    [
        {"after": 60, "volume": 6000},
        {"after": 74},
        {"after": 180},
        {"after": 0.01, "before": 0.02},
        {"after": 60, "name": "ETH-USD"},
        {"after": 60, "header": f"# prices: adjusted for dividends\n{PLAIN}"},
        {"after": 60, "header": f"{PLAIN},Adj Close", "more": (",110", ",55")},
        {"after": 60, "header": f"{PLAIN},splitFactor", "more": (",1", ",1")},
        {"after": 60, "header": "Date,Open,High,Low,Close/Last,Volume"},
        {"after": 60, "header": "Date,Open,High,Low,Price,Vol.,Change %", "more": (",0%", ",0%")},
    ],
    ids=["half", "no ratio", "bid", "penny", "coin", "stated", "Yahoo", "Tiingo", "Nasdaq", "Investing.com"],
)
def test_a_real_move_runs(tmp_path, file):
    data = load_dataset(write(tmp_path, **file))
    assert data.actions == ()
    assert "It counts as a real move" in data.notes[0]


def test_a_fall_by_half_on_a_wild_day_is_real_without_a_surge(tmp_path):
    file = write(tmp_path, 60, 3000) / "AAA.csv"
    file.write_text(file.read_text().replace(f"{DAY},60,60,60,", f"{DAY},60,68,52,"))
    assert "It counts as a real move" in load_dataset(tmp_path).notes[0]


def test_an_adjusted_close_that_does_not_jump_shows_a_split_whatever_the_volume(tmp_path):
    write(tmp_path, 60, 50_000, header=f"{PLAIN},adjusted_close", more=(",60", ",60"))
    with pytest.raises(BadInput, match="2-for-1"):
        load_dataset(tmp_path)


@pytest.mark.parametrize(("answer", "ratios"), [("2:1", [2]), ("1", [])])
def test_either_answer_settles_the_question(tmp_path, answer, ratios):
    (write(tmp_path, 60) / "splits.csv").write_text(f"symbol,ex_date,ratio\nAAA,{DAY},{answer}\n")
    data = load_dataset(tmp_path)
    assert ([action.ratio for action in data.actions], data.notes) == (ratios, ())


def test_a_symbol_that_was_not_asked_for_stops_nothing(tmp_path):
    assert list(load_dataset(write(write(tmp_path, 60), 120, name="BBB"), ["BBB"]).bars) == ["BBB"]


@pytest.mark.parametrize("name", ["raw", "funds"])
def test_the_rows_that_it_asks_for_are_the_real_splits(market, tmp_path, name):
    (tmp_path / "daily").symlink_to(market / name / "daily")
    with pytest.raises(BadInput) as asked:
        load_dataset(tmp_path)
    rows = [re.search(r"`(.*?)`", problem.remedy)[1] for problem in asked.value.problems]
    (tmp_path / "splits.csv").write_text("\n".join(["symbol,ex_date,ratio", *rows]))
    answered = load_dataset(tmp_path).actions
    shutil.copy(market / name / "splits.csv", tmp_path)
    assert answered == load_dataset(tmp_path).actions
    assert [type(action) for action in answered] == [Split] * (9 if name == "raw" else 1)
