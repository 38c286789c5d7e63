"""One file with the prices of several symbols, long or wide."""

import pytest

import bot
from bot.adapters.files.folder import load_dataset
from bot.adapters.files.prices import read_prices
from bot.core.errors import BadInput
from tests.support.cli import bullpen, new_desk
from tests.support.markets import one_stock

DAYS = ("2025-03-12", "2025-03-13")
NAMES = ("Open", "High", "Low", "Close", "Volume")
# LOW is a ticker too, and it starts a day late.
BARS = {("KO", DAYS[0]): "10,12,9,11,100", ("KO", DAYS[1]): "11,13,10.5,12,200", ("LOW", DAYS[1]): "50,52,49,51,300"}
HEADER = "date,open,high,low,close,volume"
BY_FIELD = [(name, symbol) for name in sorted(NAMES) for symbol in ("KO", "LOW")]
BY_SYMBOL = [(name, symbol) for symbol in ("KO", "LOW") for name in NAMES]


def long(header, row):
    rows = (row.format(symbol=symbol, day=day, bar=bar, name=symbol.title()) for (symbol, day), bar in BARS.items())
    return "\n".join([header, *rows]) + "\n"


def wide(columns, *headers):
    """Each header row is its first cell and the form of the others."""
    rows = [[first, *(form.format(name=name, symbol=symbol) for name, symbol in columns)] for first, form in headers]
    for day in DAYS:
        rows.append([day, *(BARS.get((s, day), ",,,,").split(",")[NAMES.index(name)] for name, s in columns)])
    return "".join(",".join(row) + "\n" for row in rows)


YFINANCE = wide(BY_FIELD, ("Price", "{name}"), ("Ticker", "{symbol}"), ("Date", ""))
FORMS = {
    "long": long(f"Ticker,{HEADER}", "{symbol},{day},{bar}"),
    "any name": long(f"{HEADER},Wertpapier", "{day},{bar},{symbol}"),
    "other words": long(f"Company,Exchange,{HEADER},tic", "{name},NYSE,{day},{bar},{symbol}"),
    "numbered rows": long(f",{HEADER},Name", "7,{day},{bar},{symbol}"),
    "unnamed index": long(",,open,high,low,close,volume", "{symbol},{day},{bar}"),
    "joined end to end": long(f"{HEADER},Name", "{day},{bar},{symbol}\n\n" + f"{HEADER},Name"),
    "decimal commas": long(f"{HEADER},Name", "{day},{bar},{symbol}").replace(",", ";").replace(".", ","),
    "Polygon": long("T,t,o,h,l,c,v", "{symbol},{day},{bar}"),
    "Reuters": long(f"RIC,{HEADER}", "{symbol}.N,{day},{bar}"),
    "Bloomberg": long(f"Security,{HEADER}", "{symbol} US Equity,{day},{bar}"),
    "yfinance": YFINANCE,
    "empty rows": YFINANCE.replace("\n", "\n,,,\n \n"),
    "yfinance by ticker": wide(BY_SYMBOL, ("Ticker", "{symbol}"), ("Price", "{name}"), ("Date", "")),
    "unnamed levels": wide(BY_FIELD, ("", "{name}"), ("", "{symbol}")),
    "index as a column": wide(BY_FIELD, ("Date", "{name}"), ("", "{symbol}")),
    "name first": wide(BY_FIELD, ("Date", "{name}_{symbol}")),
    "symbol first": wide(BY_SYMBOL, ('""', '"{symbol}.{name}"')),
    "tuples": wide(BY_FIELD, ("Date", "\"('{name}', '{symbol}')\"")),
}


def figures(bars):
    rows = zip(bars.open, bars.high, bars.low, bars.close, bars.volume, strict=True)
    return [",".join(f"{n:g}" for n in row) for row in rows]


@pytest.fixture
def save(tmp_path):
    def write(text, name="SP500.csv"):
        (tmp_path / name).write_text(text)
        return tmp_path / name

    return write


@pytest.mark.parametrize("form", FORMS)
def test_every_layout_gives_each_symbol_its_own_bars(save, form):
    file = save(FORMS[form])
    found = {symbol: figures(bars) for symbol, bars in load_dataset(file).bars.items()}
    assert found == {"KO": [BARS["KO", day] for day in DAYS], "LOW": [BARS["LOW", DAYS[1]]]}
    assert list(load_dataset(file.parent, ["LOW", "SPY"]).bars) == ["LOW"]


def test_only_yfinances_own_header_says_that_prices_are_adjusted(save):
    bases = [read_prices(save(FORMS[form]))[0].holds_dividends for form in ("yfinance", "unnamed levels")]
    assert bases == [True, None]


def test_a_column_of_words_in_one_symbols_file_is_no_ticker(save):
    file = save(f"{HEADER},signal\n{DAYS[0]},5,5,5,5,1,BUY\n{DAYS[1]},5,5,5,5,1,SELL\n", "KO.csv")
    assert {symbol: len(bars.days) for symbol, bars in load_dataset(file).bars.items()} == {"KO": 2}


def test_an_index_is_left_out_and_a_mistake_stops_only_its_own_symbol(save):
    text = FORMS["long"] + f"^GSPC,{DAYS[0]},5,5,5,5,1\n"
    assert "without 1 symbol that cannot be traded, such as '^GSPC'" in load_dataset(save(text)).notes[0]
    file = save(text + f"PEP,{DAYS[0]},5,4,6,5,1\n")
    assert list(load_dataset(file, ["KO"]).bars) == ["KO"]
    with pytest.raises(BadInput, match="csv:6: high 4 is below low 6"):
        load_dataset(file)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (FORMS["long"] + f",{DAYS[0]},5,5,5,5,1\n", "csv:5: the ticker is empty"),
        (FORMS["long"] + f"ko,{DAYS[0]},5,5,5,5,1\n", "csv:5: 2025-03-12 is also on line 2"),
        (long(f"a,{HEADER},b", "{symbol},{day},{bar},X{symbol}"), "could be in column 1 or in column 8"),
        (YFINANCE.replace(",52,", ",48,"), "csv:5: high 48 is below low 49"),
        (YFINANCE[:-9], "csv:5: the row has"),
        (f"Date,KO,LOW\n{DAYS[0]},11,51\n", "Closes alone are not enough"),
    ],
)
def test_a_mistake_is_named_with_its_line(save, text, message):
    with pytest.raises(BadInput, match=message):
        load_dataset(save(text, "stocks.csv"))


def test_one_file_serves_the_commands_as_its_folder_does(tmp_path, save):
    folder = one_stock(tmp_path / "data")
    rows = [f"{row},{path.stem}" for path in (folder / "daily").iterdir() for row in path.read_text().split()[1:]]
    file = save("\n".join([f"{HEADER},Name", *rows]) + "\n")
    fills = bot.backtest(folder, profile="cautious").fills
    assert fills and bot.backtest(file, profile="cautious").fills == fills
    assert sorted(bullpen("data", "show", file, "--json").ok().json["symbols"]) == ["AAA", "SPY"]
    desk = ("--desk", new_desk(tmp_path / "desk"), "--profile", "cautious", "--data", file, "--json")
    day = max(row[:10] for row in rows)
    dated, timed = (bullpen("propose", *desk, "--dry-run", "--now", now).ok().json for now in (day, f"{day}T09:35"))
    assert dated == timed
