from datetime import date

from bot.core.calendar import Calendar
from bot.core.market import STOCKS
from tests.simulation.audit import rows
from tests.support.markets import trading_days


def test_the_calendar_has_exactly_the_days_on_which_spy_traded(market):
    traded = [row["date"] for row in rows(market / "daily" / "SPY.csv")]
    assert trading_days(traded[0], traded[-1]) == traded


def test_trading_days_are_counted_over_weekends_and_holidays():
    calendar, thursday = Calendar(STOCKS), date(2025, 4, 17)
    assert [calendar.days_until(thursday, date(2025, 4, day), 10) for day in (17, 20, 21, 23)] == [0, 0, 1, 3]
    assert calendar.shift(date(2025, 4, 21), -1).day == thursday
