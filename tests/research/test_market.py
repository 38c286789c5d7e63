"""What a strategy sees: the same everywhere, nothing from the future, and no request for what it does not ask."""

import json
import random
import shutil
from datetime import date

import numpy as np
import pytest

import bot
from bot.core.errors import BadInput
from tests.support import cli
from tests.support.alpaca_market import DAY
from tests.support.feeds import Edgar, Finnhub, company_facts
from tests.support.git import write_files
from tests.support.live_desk import MONDAY
from tests.support.live_portfolio import LivePortfolio
from tests.support.markets import flat, rising, scaled, trading_days, write_folder
from tests.support.strategies import files

STOCKS = ["AAA", "BBB", "CCC", "DDD", "EEE", "FFF", "GGG", "HHH"]
PARTS = """
import numpy as np

HISTORY = 400
WATCH = ["QQQ"]
PARAMS = {"days": 3}

def parts(market):
    return {
        "prices": [market.day, market.symbols, market.params, market.dates, market.open, market.close, market.volume],
        "total_return": [market.total_return],
        "sectors": [market.sectors],
        "next_earnings": [market.next_earnings],
        "last_earnings": [market.last_earnings],
        "fundamental": [market.fundamental("price_to_earnings_x"), market.fundamental("net_margin_pct")],
        "watch": [market.series("QQQ")],
        "series": [market.series("mood"), market.series("ratings")],
    }

def text(part):
    return repr([each.tolist() if isinstance(each, np.ndarray) else each for each in part])
"""
# Each symbol's weight is a checksum of one part, which is how it gets out of the strategy's own process.
EVERYTHING = f"""{PARTS}
from zlib import crc32

REBALANCE = "weekly"

def weights(market, book):
    sums = [crc32(text(part).encode()) for part in parts(market).values()]
    # The state holds the last decision's checksums, and each of today's depends on one of those.
    sums = market.state["sums"] = [each ^ last for each, last in zip(sums, market.state.get("sums", [0] * 8)[::-1])]
    return {{symbol: 0.05 + each / 1e11 for symbol, each in zip(market.symbols, sums)}}
"""
SERIES = {
    "policy/series/mood.csv": "date,value\n2023-01-02,1\n2026-02-21,2\n2026-02-27,3\n2026-03-02,4\n",
    "policy/series/ratings.csv": "date,symbol,value\n2026-02-26,BBB,5\n2026-03-02,BBB,6\n2025-01-02,ZZZ,7\n",
}


class Watcher:
    """Keeps every part of each day's market."""

    def __init__(self):
        exec(PARTS, names := {})
        self.HISTORY, self.WATCH, self.PARAMS = names["HISTORY"], names["WATCH"], names["PARAMS"]
        self.parts, self.text, self.seen = names["parts"], names["text"], {}

    def __deepcopy__(self, _):
        return self

    def weights(self, market, book):
        self.seen[market.day] = {name: [np.array(x) for x in part] for name, part in self.parts(market).items()}


def seen_by(ask, data, **how):
    """What `ask(market)` gives on each day of a backtest."""
    seen = {}

    class Asker:
        def weights(self, market, book):
            seen[str(market.day)] = ask(market)

    for name in ("HISTORY", "WATCH", "SYMBOLS"):
        if name in how:
            setattr(Asker, name, how.pop(name))
    bot.backtest(data, strategy=Asker(), **how)
    return seen


def yearly(revenue, profit, shares):
    """Two annual reports. The second is filed on MONDAY, so it is known from the day after."""
    years = (("2024-01-01", "2024-12-31", 1, "2025-02-20"), ("2025-01-01", "2025-12-31", 2, str(MONDAY)))
    return company_facts(
        Revenues=[(first, last, revenue * times, filed) for first, last, times, filed in years],
        NetIncomeLoss=[(first, last, profit * times, filed) for first, last, times, filed in years],
        WeightedAverageNumberOfDilutedSharesOutstanding=[(a, b, shares, filed) for a, b, _, filed in years],
    )


@pytest.fixture
def world(tmp_path, proxy):
    """Two years of prices on the stand-ins, in which AAA splits, QQQ splits and BBB pays, with filings and dates."""
    desk = LivePortfolio(tmp_path, proxy, STOCKS)
    lot, days = random.Random(5), trading_days("2024-03-01", "2026-02-27")
    for symbol in (*STOCKS, "QQQ", "SPY"):
        closes = 200 * np.exp(np.cumsum([lot.gauss(0, 0.01) for _ in days]))
        if symbol in ("AAA", "QQQ"):
            closes[days.index("2025-06-02") :] /= 2
            desk.market.add_split(symbol, date(2025, 6, 2), 2)
        desk.market.set_history(symbol, closes.round(2).tolist())
    for day in (date(2024, 4, 1), date(2024, 9, 3), date(2026, 2, 2)):
        desk.market.add_dividend("BBB", day, 1.5)
    edgar = desk.edgar = Edgar(proxy)
    edgar.companies = {symbol: yearly(9e9, (4 - n) * 3e8, 1e8) for n, symbol in enumerate(STOCKS[:6])}
    edgar.file("CCC", "2026-01-29", "8-K", "2.02")
    desk.env = dict(edgar.env)
    dates = {symbol: MONDAY + (20 + n) * DAY for n, symbol in enumerate(STOCKS)}
    desk.edit(desk.earnings_file(dates) | SERIES | {"policy/league.csv": desk.read("policy/instruments.csv")})
    return desk


def fetched(world, folder, day):
    """The data folder of the stand-ins' market, as it is fetched on that day."""
    symbols = ",".join([*STOCKS, "QQQ"])
    world.at(f"{day} 12:00").bullpen(
        "data", "fetch", "--out", folder, "--from", "2024-03-01", "--symbols", symbols
    ).ok()
    return folder


def test_a_strategy_that_uses_every_part_sees_the_same_on_a_schedule_in_the_league_and_in_a_backtest(world, tmp_path):
    world.edit(files(EVERYTHING) | {"policy/league.toml": 'version = 1\n[entrants.mine]\nstrategy = "mine"\n'})
    # A fetched folder has earnings dates only for the companies that file.
    world.edgar.companies |= {symbol: yearly(9e9, 1e8, 1e8) for symbol in STOCKS[6:]}
    mondays, in_league = (MONDAY, MONDAY + 7 * DAY), []
    for monday in mondays:
        world.at(f"{monday} 07:00").bullpen("league", "run").ok()
        scores = json.loads(world.read(f"memory/shared/league/rounds/{monday}.json"))["forecasts"][0]["scores"]
        in_league.append(dict(zip(STOCKS, scores, strict=True)))
        world.run("08:00")
        for day in range(5):
            world.market.close_day(monday + day * DAY)
    data, strategy = fetched(world, tmp_path / "data", "2026-03-14"), world.owner / "policy/strategies/mine.py"

    def tested(start):
        out = tmp_path / str(start)
        cli.bullpen("backtest", strategy, "--data", data, "--from", start, "--desk", world.owner, "--out", out).ok()
        return [each["weights"] for each in cli.events(out, "portfolio", "StrategyDecided")]

    assert tested(MONDAY) == [each["weights"] for each in world.events("StrategyDecided")] == in_league
    [without_state] = tested(mondays[1])
    assert all(without_state[symbol] != in_league[1][symbol] for symbol in STOCKS)
    assert not world.alerts()


def test_each_part_is_what_was_known_and_nothing_later_changes_it(world, tmp_path):
    for day in range(5):
        world.market.close_day(MONDAY + day * DAY)
    data = fetched(world, tmp_path / "data", "2026-03-07")

    def watch(folder):
        bot.backtest(folder, strategy=(watcher := Watcher()), start="2026-02-23", desk=world.owner)
        return watcher

    first = watch(data)
    monday, tuesday = first.seen[MONDAY], first.seen[MONDAY + DAY]
    dates, close = monday["prices"][3].tolist(), monday["prices"][5]
    assert (len(dates), dates[-1], close.shape) == (400, date(2026, 2, 27), (400, 8))
    eves = [dates.index(day) - 1 for day in (date(2024, 9, 3), date(2026, 2, 2))]
    assert monday["total_return"][0][0, 1] == pytest.approx(close[0, 1] * np.prod(1 - 1.5 / close[eves, 1]))
    assert np.array_equal(monday["total_return"][0][-1], close[-1])
    assert monday["sectors"][0][:2].tolist() == ["Information Technology", "Health Care"]
    assert monday["next_earnings"][0].tolist() == [MONDAY + 20 * DAY, MONDAY + 21 * DAY, *[None] * 6]
    assert monday["last_earnings"][0][2] == date(2026, 1, 29)
    # AAA has split since its first report, EEE and FFF make no profit, and the last two file nothing.
    multiples = [close[-1, 0] * 2e8 / 12e8, *(close[-1, n] * 1e8 / ((4 - n) * 3e8) for n in (1, 2, 3)), *[np.nan] * 4]
    assert monday["fundamental"][0] == pytest.approx(multiples, abs=0.006, nan_ok=True)
    assert tuesday["fundamental"][0][1] == pytest.approx(multiples[1] / 2, abs=0.006)
    assert np.abs(np.diff(np.log(monday["watch"][0]))).max() < 0.1
    mood, ratings = monday["series"]
    assert (mood[0], mood[-6:].tolist(), tuesday["series"][0][-1]) == (1, [1, 2, 2, 2, 2, 3], 4)
    assert ratings[-2:, 1].tolist() == [5, 5] and np.isfinite(ratings).sum() == 2

    altered = shutil.copytree(data, tmp_path / "altered")
    for path in (altered / "daily").iterdir():
        rows = [row.split(",") for row in path.read_text().splitlines()]
        later = [
            [row[0], *(str(float(x) * 1.1) for x in row[1:])] if row[0] >= str(MONDAY) else row for row in rows[1:]
        ]
        path.write_text("\n".join(map(",".join, [rows[0], *later])) + "\n")
    company = json.loads((path := altered / "companies/BBB.json").read_text())
    company["accounts"][-1]["profit"] *= 3
    company["filings"]["reports"].append({"filed": str(MONDAY), "items": ["2.02"], "url": ""})
    path.write_text(json.dumps(company))
    for name, row in (("dividends.csv", f"CCC,{MONDAY},2"), ("earnings.csv", f"HHH,{MONDAY + 22 * DAY}")):
        (altered / name).write_text(f"{(altered / name).read_text()}{row}\n")
    (altered / "series").mkdir()
    (altered / "series/mood.csv").write_text(SERIES["policy/series/mood.csv"].replace(",4", ",9"))
    second = watch(altered)
    changed = {
        day: {name for name, part in parts.items() if first.text(part) != first.text(second.seen[day][name])}
        for day, parts in first.seen.items()
    }
    assert [names for day, names in changed.items() if day <= MONDAY] == [set()] * 6
    assert changed[MONDAY + DAY] == monday.keys() - {"sectors"}


def test_only_what_a_strategy_asks_for_is_requested_and_a_feed_that_fails_sells_nothing(world, proxy):
    finnhub = Finnhub(proxy)
    finnhub.dates["BBB"] = [MONDAY + 8 * DAY]
    world.env |= finnhub.env
    world.edit(world.earnings_file({}))

    def hosts():
        return {request.host for request in proxy.requests} & {"www.sec.gov", "data.sec.gov", "finnhub.io"}

    world.follow("{'AAA': 0.5 * market.total_return[-1, 0] / market.close[-1, 0]}", "daily").run("09:35").ok()
    assert world.held().keys() == {"AAA"} and not hosts()
    world.market.close_day(MONDAY)
    world.follow("{s: 0.5 for s, day in zip(market.symbols, market.next_earnings) if day}", "daily")
    world.run("Tue 09:35").ok()
    assert world.held().keys() == {"BBB"} and hosts() == {"finnhub.io"}
    world.market.close_day(MONDAY + DAY)
    careless = "def weights(market, book):\n    try:\n        margin = market.fundamental('net_margin_pct')\n"
    careless += "    except:\n        return {}\n    return {'CCC': 0.5} if margin[2] > 0 else {}\n"
    world.edit(files(careless))
    world.env["SEC_USER_AGENT"] = "No address"
    assert world.run("Wed 09:35").code and world.held().keys() == {"BBB"}
    assert "sec.gov" in world.events("AlertRaised")[-1]["text"]
    world.env |= world.edgar.env
    world.run("10:35").ok()
    assert world.held().keys() == {"CCC"}


def test_value_holds_the_most_profit_for_the_price(world):
    world.edit(files(None, "value"))
    world.limit("holdings", 10, 2)
    world.run("09:35").ok()
    profits = {"AAA": 12e8 / 2, "BBB": 9e8, "CCC": 6e8, "DDD": 3e8}  # AAA has twice the shares since its split.
    cheapest = sorted(profits, key=lambda symbol: float(world.market.prices[symbol]) / profits[symbol])
    assert world.held().keys() == set(cheapest[:2])


def test_a_schedule_with_less_history_than_is_declared_alerts_until_it_has_enough(tmp_path, proxy):
    desk, source = LivePortfolio(tmp_path, proxy), "HISTORY = %d\ndef weights(market, book):\n    return None\n"
    desk.edit(files(source % 111))
    desk.run("09:35")
    [alert] = desk.events("AlertRaised")
    assert (alert["code"], alert["text"]) == (
        "DATA_MISSING",
        "On 2026-03-02, mine had 110 days of prices. Its HISTORY is 111.",
    )
    desk.market.close_day(MONDAY)
    desk.run("Tue 09:35").ok()
    assert [each["code"] for each in desk.events("AlertCleared")] == ["DATA_MISSING"]


def test_check_and_a_schedule_on_alpaca_say_that_it_has_no_index(tmp_path, proxy):
    desk = LivePortfolio(tmp_path, proxy)
    desk.edit(files("WATCH = ['^VIX']\ndef weights(market, book):\n    market.series('^VIX')\n"))
    assert desk.run("09:35").code and "no prices for ^VIX" in desk.events("AlertRaised")[0]["text"]
    assert "WATCH has ^VIX, but the prices of the profile cautious" in desk.bullpen("check").err


@pytest.mark.parametrize(("prices", "code"), [("alpaca", 2), ("yahoo", 0)])
def test_check_allows_an_entrant_an_index_only_on_yahoos_prices(tmp_path, prices, code):
    desk = cli.new_desk(tmp_path / "desk")
    league = f'version = 1\nprices = "{prices}"\n[entrants.mine]\nstrategy = "mine"\n'
    source = "WATCH = ['^VIX']\ndef scores(market):\n    return {}\n"
    write_files(desk, {"policy/league.toml": league, "policy/strategies/mine.py": source})
    ran = cli.bullpen("check", "--desk", desk)
    assert (ran.code, "the prices of the league include no index" in ran.err) == (code, bool(code))


@pytest.fixture
def data(tmp_path):
    span = ("2024-01-02", "2025-04-30")
    return write_folder(tmp_path / "data", {"AAA": rising(*span), "BBB": flat(*span), "SPY": rising("2023-06-01")})


def test_without_a_first_day_all_start_once_the_history_exists(data):
    days = trading_days("2024-01-02", "2025-04-30")
    alone = bot.backtest(data, strategy="momentum")
    assert alone.summary["first_day"] == str(alone.fills[0]["time"])[:10] == days[253]
    both = bot.compare(data, "portfolio", vary={"agents.strategy": ["reversal", "low_volatility"]}, cores=1)
    assert both.summary["first_day"] == days[253]
    short = bot.backtest(data, strategy="momentum", end=days[100]).summary
    assert short["first_day"] == "2023-06-01" and "too few to give momentum its history of 253" in short["notes"][0]
    assert "Nothing was bought" in short["notes"][1] and "only 100 days" in short["notes"][1]
    early = bot.backtest(data, strategy="momentum", start=days[200]).summary
    assert early["first_day"] == days[200] and f"only from {days[253]}" in early["notes"][0]


def test_a_backtest_with_no_trade_says_why(data):
    waits = bot.backtest(data, strategy=lambda market: {"AAA": 1} if len(market.close) > 320 else {})
    assert "It sees 315 days of prices: if it needs more, raise HISTORY." in " ".join(waits.summary["notes"])
    assert "no stock had filings" in " ".join(bot.backtest(data, strategy="value").summary["notes"])


def test_low_volatility_prefers_the_calmer_stock(data):
    result = bot.backtest(data, strategy="low_volatility", settings={"agents.holdings": 1})
    assert {fill["symbol"] for fill in result.fills} == {"BBB"}


def test_total_return_does_not_depend_on_how_the_files_were_saved(tmp_path):
    prices = scaled(scaled(rising(start=4000), "2025-01-06", 0.49), "2025-03-03", 0.98)
    paid = ["AAA,2025-01-06,40", "AAA,2025-03-03,45"]
    traded = write_folder(tmp_path / "traded", {"AAA": prices}, splits=["AAA,2025-01-06,2"], dividends=paid)
    adjusted = scaled(prices, "2025-01-06", 2 / (1 - 80 / prices["2025-01-03"][3]))
    adjusted = scaled(adjusted, "2025-03-03", 1 / (1 - 45 / prices["2025-02-28"][3]))
    one, other = (
        seen_by(lambda market: market.total_return[-1, 0] / market.total_return[0, 0], folder, HISTORY=60)
        for folder in (traded, write_folder(tmp_path / "adjusted", {"AAA": adjusted}))
    )
    assert len(one) > 80 and one == pytest.approx(other, rel=2e-5)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("series/VIX.csv", "date,value\n2025-04-24,26.5\n2025-04-28,1025.25\n"),
        ("series/vix.CSV", "\ufeffDatum der Liste\r\nDate;Wert\r\n28.04.2025;1.025,25\r\n24.04.2025;26,5\r\n"),
        ("series/vix.csv", "observation_date,VIXCLS\n2025-04-24,26.5\n2025-04-25,.\n2025-04-28,1025.25\n"),
        ("series/vix.csv", "DATE,OPEN,HIGH,LOW,CLOSE\n04/24/2025,1,1,1,26.5\n04/28/2025,1,1,1,1025.25\n"),
        ("series/vix.csv", ",vix\n2025-04-24 00:00:00-05:00,26.5%\n2025-04-28 00:00:00-05:00,1025.25%\n"),
        (
            "series/vix.csv",
            "Price,Close,High,Low,Open,Volume\nTicker,^VIX,^VIX,^VIX,^VIX,^VIX\nDate,,,,,\n"
            "2025-04-24,26.5,1,1,1,0\n2025-04-28,1025.25,1,1,1,0\n",
        ),
    ],
)
def test_a_series_is_read_as_people_save_it(data, name, text):
    (data / "series").mkdir()
    (data / name).write_bytes(text.encode())
    seen = seen_by(lambda market: market.series("vix")[-1], data, start="2025-04-24")
    assert list(seen.values()) == pytest.approx([np.nan, 26.5, 26.5, 1025.25, 1025.25], nan_ok=True)


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("date,value\n2025-04-24,1\n2025-04-24,2\n", "vix.csv:3: line 2 has another value"),
        ("date,value\n2025-04-24,high\n", "vix.csv:2: value .*high.* is not a number"),
        ("date,AAA,BBB\n2025-04-24,1,2\n", "use the columns date,symbol,value"),
        ("date,value\n01/02/2025,1\n", "day/month or month/day"),
        ("date,value\n", "no values follow"),
    ],
)
def test_a_mistake_in_a_series_is_named_by_a_backtest_and_by_check(data, tmp_path, text, said):
    desk = cli.new_desk(tmp_path / "desk")
    (desk / "policy/series").mkdir()
    (desk / "policy/series/vix.csv").write_text(text)
    with pytest.raises(BadInput, match=said):
        seen_by(lambda market: market.series("vix"), data, desk=desk)
    assert cli.bullpen("check", "--desk", desk).code == 2


@pytest.mark.parametrize("name", ["^VIX.csv", "%5EVIX.csv", "VIX_History.csv", "together.csv"])
def test_what_is_watched_is_seen_and_never_traded(data, name):
    rows = ["2025-04-25,^VIX,20,21,19,20.5", "2025-04-28,^VIX,30,31,29,30.5"]
    rows += ["2025-04-28,^GSPC,5,5,5,5"] * (name == "together.csv")
    (data / "daily" / name).write_text("\n".join(["date,symbol,open,high,low,close", *rows]) + "\n")

    def ask(market):
        return market.symbols, market.series("^VIX")[-2:].tolist(), market.series("bbb")[-1]

    assert seen_by(ask, data, WATCH=["^vix", "BBB"])["2025-04-29"] == (("AAA",), [20.5, 30.5], 500)


@pytest.mark.parametrize(
    ("ask", "how", "said"),
    [
        (lambda market: market.fundamental("price_to_earnings"), {}, "price_to_earnings_x"),
        (lambda market: market.series("SPY"), {}, "WATCH does not name it"),
        (lambda market: None, {"WATCH": ["^VIX"]}, r"no prices for \^VIX, which WATCH names"),
        (lambda market: None, {"HISTORY": 0}, "HISTORY is not valid"),
    ],
)
def test_asking_for_what_does_not_exist_stops_the_backtest(data, ask, how, said):
    with pytest.raises(BadInput, match=said):
        seen_by(ask, data, **how)
