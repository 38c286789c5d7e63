"""Yahoo's own answers, through yfinance. They are not ours to publish, so they come from BULLPEN_SPECS."""

import json
from datetime import UTC, date, datetime

import pytest

from bot.adapters.yahoo.requests import daily_chart
from tests.support.proxy import Response

LATER = datetime(2026, 3, 7, tzinfo=UTC)


@pytest.fixture
def replay(specs, yahoo, proxy):
    def chart(name, now=LATER, status=200):
        answer = json.loads((specs / "responses" / "yahoo" / f"{name}.json").read_text())
        proxy.mount("query2.finance.yahoo.com", lambda _: Response(status, answer))
        return daily_chart(name.rpartition("_")[2], date(2019, 1, 1), now), (answer["chart"]["result"] or [{}])[0]

    return chart


def test_a_split_is_taken_out_of_the_prices_and_the_volumes(replay):
    chart, answer = replay("us_split_NVDA")
    (split,), bars, given = chart.splits, chart.bars(), answer["indicators"]["quote"][0]
    eve = int(bars.days.searchsorted(split.ex_date.toordinal())) - 1
    assert (split.ex_date, split.ratio, chart.notes) == (date(2021, 7, 20), 4, [])
    assert bars.close[eve : eve + 2] == pytest.approx([given["close"][eve] * 4, given["close"][eve + 1]])
    assert bars.volume[eve] == given["volume"][eve] / 4


def test_prices_come_out_in_whole_cents_with_their_dividend(replay):
    chart, answer = replay("us_split_dividend_AAPL")
    (given,) = answer["events"]["dividends"].values()
    assert chart.bars().close.tolist() == [round(each, 2) for each in answer["indicators"]["quote"][0]["close"]]
    assert [(each.ex_date, float(each.amount)) for each in chart.dividends] == [(date(2020, 11, 6), given["amount"])]


@pytest.mark.parametrize(
    ("name", "currency", "units"), [("london_pence_OCDO.L", "GBP", 100), ("asia_WSKT.JK", "IDR", 1)]
)
def test_a_foreign_day_is_the_exchanges_own_and_in_whole_units(replay, name, currency, units):
    chart, answer = replay(name)
    assert (chart.currency, chart.last_day) == (currency, date(2020, 1, 2))
    assert chart.bars().close[0] == pytest.approx(answer["indicators"]["quote"][0]["close"][0] / units)


@pytest.mark.parametrize(
    ("name", "now", "last_day"),
    [
        ("market_open_AAPL", datetime(2025, 10, 28, 16, 49, tzinfo=UTC), date(2025, 10, 27)),
        ("null_rows_market_open_GS2C.DE", datetime(2025, 10, 1, 12, 48, tzinfo=UTC), date(2025, 9, 26)),
    ],
)
def test_an_unfinished_day_or_an_empty_row_is_no_close(replay, name, now, last_day):
    assert replay(name, now)[0].last_day == last_day


@pytest.mark.parametrize(("name", "status"), [("unknown_symbol_SIX", 404), ("before_listing_BEKE", 400)])
def test_a_symbol_with_no_prices_has_no_chart(replay, name, status):
    assert replay(name, status=status)[0] is None


@pytest.mark.parametrize("name", ["us_split_dividend_AAPL", "london_pence_OCDO.L"])
def test_the_stand_in_says_nothing_that_yahoo_does_not(replay, yahoo, name):
    def paths(value, above=()):
        if isinstance(value, dict):
            return {p for key, each in value.items() for p in paths(each, (*above, "" if key.isdigit() else key))}
        return paths(value[0], above) if isinstance(value, list) else {above}

    day = date(2026, 3, 2)
    events = {"splits": {day: 2}, "dividends": {day: 1}} if "AAPL" in name else {}
    ours = yahoo.chart("X", yahoo.list("X", {day: [9, 9, 9, 9]}, **events), {"interval": "1d", "period1": 0})
    assert paths(ours) <= paths(replay(name)[1])
