import json
from datetime import date

import pytest

from bot.core.market import Headline
from bot.research.news import ranked
from tests.support.live_desk import LiveDesk


def rank(symbol, name, *texts):
    found = ranked([Headline(date(2025, 4, 2), text, "", "") for text in texts], symbol, name)
    return [[texts.index(headline.text) for headline in kind] for kind in found]


def test_own_stories_come_first_and_once_and_passing_mentions_last():
    assert rank(
        "AAPL",
        "Apple Inc.",
        "Wall Street doubles its odds of a recession",
        "Is Apple the best stock to buy now?",
        "Apple's plants are hit by new tariffs",
        "Stocks that moved: Nvidia, Apple, Tesla and more",
        "UPDATE: Apple plants are hit by new tariffs",
        "Barclays keeps Overweight on AAPL, raises price target to $250",
        "Wedbush keeps Overweight on AAPL, lowers price target to $250",
    ) == [[2, 5, 6, 1], [0, 3]]


@pytest.mark.parametrize(
    ("symbol", "name", "own", "other"),
    [
        ("V", "Visa Inc.", "Visa lifts its outlook", "A V-shaped rally follows the new visa rules"),
        ("MCD", "McDonald's", "McDonald’s opens in Sikkim", "Burger King opens in Sikkim"),
        ("DIS", "Walt Disney Company (The)", "Disney raises its prices", "Netflix raises its prices again today"),
        ("AXP", "American Express", "Amex adds a card", "American Airlines cuts flights"),
        ("JPM", "JPMORGAN CHASE & CO", "JPMorgan beats forecasts", "Banks chase deposits"),
        ("BTC-USD", "Bitcoin", "BTC passes a record", "Ether falls"),
    ],
)
def test_a_company_is_known_by_what_headlines_call_it(symbol, name, own, other):
    assert rank(symbol, name, other, own) == [[1], [0]]


@pytest.mark.parametrize(("stories", "figure"), [(49, '"headlines": 49'), (70, '"headlines_at_least": 50')])
def test_a_count_of_headlines_that_was_cut_short_says_so(tmp_path, proxy, stories, figure):
    desk = LiveDesk(tmp_path, proxy, remote=False)
    for number in range(stories):
        desk.market.add_news("AAPL", f"AAPL story {number}")
    assert figure in json.dumps(desk.bullpen("ask", "AAPL", "--json").ok().json)
