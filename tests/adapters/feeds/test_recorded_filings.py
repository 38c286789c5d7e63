"""What `ask` says of three companies' recorded filings, against sums of their quarters that use none of the product.

The product adds the year to date to the last full year. This adds four quarters, each typed here from its report.
"""

import gzip
import json
from datetime import date, timedelta

import pytest

import bot
from bot.adapters.feeds.edgar_figures import accounts_known_on
from tests.support.feeds import Edgar
from tests.support.live_desk import LiveDesk, trend

# Each quarter's revenue and profit, and since 2024 the day of its filing and the count of shares, all in millions.
# A fourth quarter is the annual report's year less the three before it.
QUARTERS = {
    "AAPL": [
        (94_836, 24_160),
        (81_797, 19_881),
        (89_498, 22_956),
        (119_575, 33_916, "2024-02-02", 15_441.9),
        (90_753, 23_636, "2024-05-03", 15_334.1),
        (85_777, 21_448, "2024-08-02", 15_204.1),
        (94_930, 14_736, "2024-11-01", 15_115.8),
        (124_300, 36_330, "2025-01-31", 15_022.1),
        (95_359, 24_780, "2025-05-02", 14_935.8),
        (94_036, 23_434, "2025-08-01", 14_840.4),
        (102_466, 27_466, "2025-10-31", 14_776.4),
        (143_756, 42_097, "2026-01-30", 14_681.1),
    ],
    # Alphabet's cover has no total for its three classes, so its counts are the balance sheet's.
    "GOOGL": [
        (69_787, 15_051),
        (74_604, 18_368),
        (76_693, 19_689),
        (86_310, 20_687, "2024-01-31", 12_460),
        (80_539, 23_662, "2024-04-26", 12_381),
        (84_742, 23_619, "2024-07-24", 12_322),
        (88_268, 26_301, "2024-10-30", 12_264),
        (96_469, 26_536, "2025-02-05", 12_211),
        (90_234, 34_540, "2025-04-25", 12_155),
        (96_428, 28_196, "2025-07-24", 12_104),
        (102_346, 34_979, "2025-10-30", 12_077),
        (113_828, 34_455, "2026-02-05", 12_088),
        (109_896, 62_578, "2026-04-30", 12_116),
    ],
    "MRVL": [
        (1321.7, -168.9),
        (1340.9, -207.5),
        (1418.6, -164.3),
        (1426.5, -392.7, "2024-03-13", 866.0),
        (1160.9, -215.6, "2024-05-31", 865.6),
        (1272.9, -193.3, "2024-08-30", 866.2),
        (1516.1, -676.3, "2024-12-04", 865.3),
        (1817.4, 200.2, "2025-03-12", 866.1),
        (1895.3, 177.9, "2025-05-30", 862.2),
        (2006.1, 194.8, "2025-08-29", 862.1),
        (2074.5, 1901.3, "2025-12-03", 848.1),
        (2218.7, 396.1, "2026-03-11", 874.3),
        (2417.8, 34.5, "2026-05-28", 874.8),
    ],
}
PRICE = 200
ROUNDING = {"AAPL": 0.01, "GOOGL": 1.01, "MRVL": 0.01}  # Alphabet's nine months of 2025 are $1M under its quarters.


def recorded(specs, symbol):
    return json.loads(gzip.decompress((specs / "responses" / f"sec-companyfacts-{symbol}.json.gz").read_bytes()))


def years(symbol):
    """Each filing's day, its count of shares, and the revenues and profits of the four quarters that end with it."""
    rows = QUARTERS[symbol]
    for last in range(3, len(rows)):
        year, (_, _, filed, shares) = rows[last - 3 : last + 1], rows[last]
        yield date.fromisoformat(filed), shares, [row[0] for row in year], [row[1] for row in year]


@pytest.mark.parametrize("symbol", QUARTERS)
def test_revenue_and_profit_hold_from_each_filing_until_the_next(specs, symbol):
    facts, expected = recorded(specs, symbol)["facts"], list(years(symbol))
    ends = [filed for filed, *_ in expected[1:]] + [expected[-1][0] + timedelta(days=60)]
    for (filed, _, revenues, profits), end in zip(expected, ends, strict=True):
        for day in (filed + timedelta(days=1), end):  # A proxy statement may have come in between.
            found = accounts_known_on(facts, day)
            assert found.filed == filed
            assert (found.revenue / 1e6, found.profit / 1e6) == pytest.approx(
                (sum(revenues), sum(profits)), abs=ROUNDING[symbol]
            )
            assert [quarter.revenue / 1e6 for quarter in found.quarters[-4:]] == pytest.approx(
                revenues, abs=ROUNDING[symbol]
            )
            assert [quarter.profit / 1e6 for quarter in found.quarters[-4:]] == pytest.approx(profits)
            assert len(found.quarters) == 8 and "revenue_growth_pct" in found.ratios


@pytest.mark.parametrize("symbol", QUARTERS)
def test_ask_gives_the_multiples_of_every_quarter(tmp_path, proxy, specs, symbol):
    desk, edgar = LiveDesk(tmp_path, proxy, rising=(symbol,), remote=False, day=date(2026, 6, 8)), Edgar(proxy)
    desk.env |= edgar.env
    edgar.companies[symbol] = recorded(specs, symbol)
    desk.market.set_history(symbol, [PRICE] * 700)
    desk.market.set_history("SPY", trend(200, 0.01, 700))
    for filed, shares, revenues, profits in years(symbol):
        value, revenue, profit = PRICE * shares, sum(revenues), sum(profits)
        answer = desk.bullpen("ask", symbol, "--on", filed + timedelta(days=7), "--json").ok().json
        figures = next(each["figures"] for each in answer["study"]["sources"] if each["kind"] == "fundamentals")
        assert figures["market_value_usd_bn"] == pytest.approx(value / 1000, abs=0.06)
        assert figures["price_to_sales_x"] == pytest.approx(value / revenue, abs=0.006)
        assert figures["net_margin_pct"] == pytest.approx(100 * profit / revenue, abs=0.006)
        assert figures.get("price_to_earnings_x") == (pytest.approx(value / profit, abs=0.006) if profit > 0 else None)


def test_value_holds_the_cheapest_by_the_filings_and_none_on_prices_that_may_be_adjusted(tmp_path, proxy, specs):
    desk, edgar = LiveDesk(tmp_path, proxy, rising=tuple(QUARTERS), remote=False, day=date(2026, 6, 8)), Edgar(proxy)
    desk.env |= edgar.env
    prices = {"AAPL": 200, "GOOGL": 260, "MRVL": 60}  # At these prices each is the cheapest in some month.
    for symbol, price in prices.items():
        edgar.companies[symbol] = recorded(specs, symbol)
        desk.market.set_history(symbol, [price] * 700)
    desk.market.set_history("SPY", trend(200, 0.01, 700))
    data = tmp_path / "data"
    desk.bullpen("data", "fetch", "--out", data, "--from", "2024-03-01", "--symbols", ",".join(prices)).ok()

    def earnings_yield(symbol, day):
        _, shares, _, profits = [year for year in years(symbol) if year[0] < day][-1]
        return sum(profits) / (prices[symbol] * shares)

    def backtest():
        return bot.backtest(
            data, strategy="value", settings={"agents.holdings": 1}, start="2024-04-01", end="2026-04-15"
        )

    bought = [(fill["time"].date(), fill["symbol"]) for fill in backtest().fills if fill["side"] == "buy"]
    for month in range(3, 28):
        first = date(2024 + month // 12, month % 12 + 1, 1)
        held = [symbol for day, symbol in bought if day < first.replace(day=9)][-1]
        assert held == max(prices, key=lambda symbol: earnings_yield(symbol, first))
    assert {symbol for _, symbol in bought} == prices.keys()
    (data / "splits.csv").unlink()
    unsure = backtest()
    assert not unsure.fills and "price_to_earnings_x is NaN. It needs splits.csv" in " ".join(unsure.summary["notes"])
