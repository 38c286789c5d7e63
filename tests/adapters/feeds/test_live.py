import hashlib
import json
import math
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

import pytest

from bot.adapters.feeds.crypto import alpaca_coin_feed
from bot.core.errors import Unavailable
from bot.core.market import Bar, Dividend, Split
from tests.support.alpaca_rig import DAY_S, HOUR_S, AlpacaRig
from tests.support.feeds import Edgar, Finnhub, StockTwits, company_facts
from tests.support.proxy import Response

TODAY, TOMORROW = date(2026, 3, 3), date(2026, 3, 4)
FACTS = company_facts(
    Revenues=[("2025-01-01", "2025-12-31", 200, "2026-02-20")],
    NetIncomeLoss=[("2025-01-01", "2025-12-31", 50, "2026-02-20")],
)


@pytest.fixture
def rig(proxy):
    rig = AlpacaRig(proxy)
    rig.market.set_history("AAPL", range(100, 400))
    rig.market.set_history("BRK.B", [480, 490])
    return rig


def test_bars_come_in_one_request_once_and_leave_out_a_symbol_with_none(rig):
    feed = rig.feed()
    bars = feed.bars(["AAPL", "BRK.B", "NONE"])
    assert feed.bars(["NONE", "AAPL"]).keys() == {"AAPL"}
    assert (bars["AAPL"].close.tolist(), bars["BRK.B"].close.tolist()) == (list(range(100, 400)), [480, 490])
    (asked,) = rig.alpaca.requests
    assert (asked.query["feed"], asked.query["adjustment"]) == ("sip", "raw")


def test_short_pages_are_followed_to_the_end(rig):
    rig.market.page_size = 70
    assert [len(bars.days) for bars in rig.feed().bars(["AAPL", "BRK.B"]).values()] == [300, 2]


def test_todays_bar_is_used_only_once_it_is_complete_and_served(rig):
    feed = rig.feed()
    rig.set_price("AAPL", 410)
    rig.set_price("AAPL", 405)
    rig.clock.sleep(6 * HOUR_S + 600)
    assert date.fromordinal(feed.bars(["AAPL"])["AAPL"].days[-1]) == date(2026, 3, 2)
    with pytest.raises(Unavailable, match="15 minutes"):
        feed.day_bars(["AAPL"], TODAY)
    rig.clock.sleep(600)
    assert date.fromordinal(feed.bars(["AAPL"])["AAPL"].days[-1]) == TODAY
    assert feed.day_bars(["AAPL"], TODAY) == {"AAPL": Bar(410, 410, 405, 405)}


def test_a_quote_is_always_fresh_and_a_bad_one_prices_nothing(rig):
    feed = rig.feed()
    assert feed.quote("AAPL").ask == Decimal("399.01")
    rig.market.set_quote("AAPL", 0, 420, age_s=300)
    quote = feed.quote("AAPL")
    assert (quote.bid, quote.ask, rig.clock.now() - quote.at) == (0, 420, timedelta(seconds=300))
    assert (feed.price("AAPL"), feed.quote("NONE"), feed.price("NONE")) == (399, None, None)


def test_actions_go_by_ex_date_though_alpaca_lists_them_by_processing_date(rig):
    rig.market.add_dividend("AAPL", TOMORROW, "0.26")
    rig.market.add_split("AAPL", TOMORROW, 3, 2)
    rig.market.add_split("BRK.B", TODAY, 1, 10)
    rig.market.add_dividend("AAPL", date(2026, 3, 2), "0.25")
    feed = rig.feed()
    assert feed.actions(["AAPL", "BRK.B"], TODAY, TOMORROW) == [
        Split("BRK.B", TODAY, Decimal("0.1")),
        Split("AAPL", TOMORROW, Decimal("1.5")),
        Dividend("AAPL", TOMORROW, Decimal("0.26")),
    ]
    assert len(feed.actions(["AAPL"], date(2026, 3, 1), TODAY)) == len(rig.alpaca.asked("GET *actions")) == 1


def test_headlines_are_the_last_weeks_newest_first(rig):
    for days, text in ((8, "Old"), (2, "Apple &amp; its\n rivals"), (1, "Newest")):
        rig.market.add_news("AAPL", text, rig.clock.now() - timedelta(days=days))
    assert [found.text for found in rig.feed().headlines("AAPL")] == ["Newest", "Apple & its rivals"]


def test_a_coins_headlines_keep_to_the_free_plans_delay_too(rig):
    rig.market.add_news("BTCUSD", "Yesterday", rig.clock.now() - timedelta(days=1))
    assert [found.text for found in alpaca_coin_feed(rig.keys, rig.clock).headlines("BTC-USD")] == ["Yesterday"]


def test_ticks_span_both_feeds_and_apply_a_split_before_the_open(rig):
    since = rig.clock.now()
    rig.market.add_split("AAPL", TOMORROW, 2)
    rig.set_price("AAPL", 400)
    rig.clock.sleep(DAY_S - 1800)
    for price in range(200, 230):
        rig.set_price("AAPL", price)
        rig.clock.sleep(60)
    rig.set_price("AAPL", 1)  # A minute that has not ended.
    first, split, *rest = rig.feed().ticks(["AAPL"], since, rig.clock.now())
    assert (first.at, first.bars["AAPL"].close) == (since + timedelta(minutes=1), 400)
    assert (split.at, split.actions) == (datetime(2026, 3, 4, 14, 30, tzinfo=UTC), (Split("AAPL", TOMORROW, 2),))
    assert [tick.bars["AAPL"].close for tick in rest] == list(range(200, 230))
    assert [each.query["feed"] for each in rig.alpaca.asked("GET */bars") if each.query["timeframe"] == "1Min"] == [
        "sip",
        "iex",
    ]


def test_polling_the_tape_costs_no_request(rig):
    feed = rig.feed()
    feed.ticks(["AAPL", "BRK.B"], rig.clock.now() - timedelta(seconds=5), rig.clock.now())
    assert (feed.price("AAPL"), feed.price("BRK.B"), len(rig.alpaca.requests)) == (399, 490, 1)


def test_a_429_on_one_symbol_is_waited_out(rig):
    rig.market.add_news("C", "Third")
    rig.alpaca.fail("GET */news", 429, when=lambda asked: asked.query["symbols"] == "C")
    feed = rig.feed()
    assert [len(feed.headlines(symbol)) for symbol in "ABCD"] == [0, 0, 1, 0]


def test_feeds_that_are_not_set_up_are_unavailable_and_unasked(rig, proxy):
    feed = rig.feed({"SEC_USER_AGENT": " ", "FINNHUB_API_KEY": "", "STOCKTWITS": "off"})
    with pytest.raises(Unavailable, match="SEC_USER_AGENT"):
        feed.fundamentals("AAPL")
    with pytest.raises(Unavailable, match="off"):
        feed.sentiment("AAPL")
    assert (feed.earnings_date("AAPL"), proxy.requests, proxy.refused) == (None, [], [])


def test_fundamentals_name_their_url_and_hash_while_other_feeds_fail(rig, proxy):
    edgar, stocktwits = Edgar(proxy), StockTwits(proxy)
    edgar.companies["BRK-B"], stocktwits.blocks_us = FACTS, True
    rig.alpaca.fail("*", 500, times=math.inf)
    feed = rig.feed(edgar.env | stocktwits.env)
    for failing in (feed.headlines, feed.sentiment, feed.quote):
        with pytest.raises(Unavailable):
            failing("BRK.B")
    with pytest.raises(Unavailable, match="no company"):
        feed.fundamentals("SPY")
    reading, digest = feed.fundamentals("BRK.B"), hashlib.sha256(json.dumps(FACTS).encode()).hexdigest()
    assert reading.origin == f"https://data.sec.gov/api/xbrl/companyfacts/CIK0000001000.json sha256:{digest}"
    assert (reading.filed, reading.ratios) == (date(2026, 2, 20), {"net_margin_pct": 25})


def test_the_sec_is_not_asked_again_once_it_refuses(rig, proxy):
    Edgar(proxy)
    feed = rig.feed({"SEC_USER_AGENT": "no address"})
    for symbol in ("AAPL", "MSFT"):
        with pytest.raises(Unavailable, match="403"):
            feed.fundamentals(symbol)
    assert len(proxy.requests) == 1


def test_the_earnings_date_is_the_nearest_and_the_key_stays_out_of_the_url(rig, proxy):
    finnhub = Finnhub(proxy)
    finnhub.dates["AAPL"] = [date(2026, 1, 29), date(2026, 3, 20), date(2026, 6, 19)]
    feed = rig.feed(finnhub.env)
    assert [feed.earnings_date(symbol) for symbol in ("AAPL", "AAPL", "NONE")] == [date(2026, 3, 20)] * 2 + [None]
    assert [finnhub.env["FINNHUB_API_KEY"] in asked.target for asked in proxy.requests] == [False, False]


def test_sentiment_counts_recent_labels_and_silence_is_not_neutral(rig, proxy):
    stocktwits, now = StockTwits(proxy), rig.clock.now()
    labels = ["Bullish", "Bullish", "Bearish", None]
    stocktwits.posts["AAPL"] = [(now, label) for label in labels] + [(now - timedelta(days=30), "Bearish")]
    feed = rig.feed(stocktwits.env)
    assert feed.sentiment("AAPL").figures == {"bullish_posts": 2, "bearish_posts": 1}
    with pytest.raises(Unavailable):
        feed.sentiment("QUIET")


def test_recorded_answers_are_read(rig, specs):
    for path, name in (
        ("latest", "quotes-latest-iex"),
        ("bars", "bars-daily-multi"),
        ("*actions", "corporate-actions"),
    ):
        body = (specs / "responses" / f"alpaca-{name}.json").read_bytes()
        rig.alpaca.on(f"GET */{path}", lambda _, body=body: Response(200, body))
    rig.alpaca.on("GET *actions", lambda _: Response(200, {"corporate_actions": {}, "next_page_token": None}))
    feed = rig.feed()
    assert feed.quote("NVDA").bid == Decimal("217.81")
    assert feed.day_bars(["AAPL", "TSLA"], date(2022, 3, 9))["TSLA"].close == Decimal("858.97")
    assert feed.actions(["FCF", "MSBC", "SRE", "MNTS"], date(2023, 1, 1), date(2023, 12, 31)) == [
        Dividend("FCF", date(2023, 5, 4), Decimal("0.125")),
        Split("MSBC", date(2023, 5, 19), Decimal("1.05")),
        Split("SRE", date(2023, 8, 22), 2),
        Split("MNTS", date(2023, 8, 24), Decimal("0.02")),
    ]
