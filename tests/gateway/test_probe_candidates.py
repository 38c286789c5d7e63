from datetime import UTC, date, datetime, timedelta

import pytest

from bot.adapters.files.policy import TEMPLATE, load_profiles
from bot.core.calendar import Calendar
from bot.core.market import STOCKS, Earnings, Instrument
from bot.core.policy import Universe
from bot.gateway.probe import candidates


@pytest.mark.parametrize(("days_ago", "trusted"), [(-2, False), (-1, True), (45, True), (46, False)])
def test_doctor_trusts_an_earnings_date_exactly_when_the_rule_does(days_ago, trusted):
    now = datetime(2025, 3, 3, 15, tzinfo=UTC)
    record = Earnings("AAA", date(2025, 4, 30), "https://example.com", now - timedelta(days=days_ago))
    universe = Universe({"AAA": Instrument("AAA", "AAA", "Energy", "stock")}, {"AAA": [record]})
    limits = load_profiles(TEMPLATE)["cautious"].limits
    assert candidates(universe, limits, Calendar(STOCKS), now) == (["AAA"] if trusted else [])
