"""Wake-ups that come late, twice, out of order or never. A time is New York's unless it ends in Z."""

import pytest

from tests.support.markets import flat, rising, write_folder
from tests.support.paper_desk import PaperDesk


@pytest.fixture(scope="module")
def prices(tmp_path_factory):
    days = ("2024-07-01", "2025-04-30")
    return write_folder(tmp_path_factory.mktemp("prices"), {"AAA": rising(*days), "SPY": flat(*days)})


@pytest.fixture
def desk(tmp_path, prices):
    return PaperDesk(tmp_path, prices)


def done(desk, day, *times):
    return [" ".join(desk.run(f"{day}T{time}")["done"]) for time in times]


def test_each_routine_is_done_at_its_minute_and_only_once(desk):
    for early, due, routine in [
        ("07:59", "08:00", "premarket"),
        ("09:34", "09:35", "open"),
        ("12:29", "12:30", "midday"),
        ("16:19", "16:20", "close"),
    ]:
        assert done(desk, "2025-03-03", early, due, due) == ["", routine, ""]
    assert [len(desk.events(kind)) for kind in ("Researched", "Filled", "DayClosed")] == [1, 1, 1]


def test_aggro_is_ten_minutes_behind(tmp_path, prices):
    desk = PaperDesk(tmp_path, prices, "aggro")
    assert done(desk, "2025-03-03", "08:09", "08:10", "09:44", "09:45") == ["", "premarket", "", "open"]


def test_a_run_hours_late_researches_and_then_trades(desk):
    assert done(desk, "2025-03-03", "12:35") == ["premarket open midday"]
    assert len(desk.events("Filled")) == 1


def test_a_packet_that_expired_before_its_run_came_is_researched_again(desk):
    done(desk, "2025-03-03", "08:00", "12:35")
    assert [event["packet_id"] for event in desk.events("Researched")] == ["2025-03-03-1", "2025-03-03-2"]
    assert len(desk.events("Filled")) == 1


def test_a_run_too_late_to_buy_reports_the_open_as_missed(desk):
    desk.run("2025-03-03T08:00")
    late = desk.run("2025-03-03T15:31")
    assert (late["done"], late["missed"]) == (["midday"], [{"routine": "open", "day": "2025-03-03"}])
    assert desk.events("Filled") == []


def test_named_routines_that_come_out_of_order_are_each_done_once(desk):
    order = [("12:40", "close"), ("12:41", "midday"), ("12:42", "open"), ("12:43", "premarket"), ("16:30", "open")]
    found = [desk.run(f"2025-03-03T{time}", routine)["done"] for time, routine in order]
    assert found == [[], ["premarket", "open", "midday"], [], [], []]
    assert done(desk, "2025-03-03", "23:00") == ["close"]
    assert len(desk.events("Filled")) == 1


def test_after_days_with_no_run_the_closes_are_as_if_on_time_and_the_rest_is_reported_once(desk, tmp_path, prices):
    punctual = PaperDesk(tmp_path / "punctual", prices)
    for each in (desk, punctual):
        each.run("2025-03-03T09:35")
    for day in range(3, 8):
        punctual.run(f"2025-03-0{day}T16:20")
    screen = desk.at("2025-03-08T11:00", "run").ok().out
    assert desk.events("DayClosed") == punctual.events("DayClosed")
    assert "Done: close for 5 days, weekly. Next: premarket, due Mon 2025-03-10 08:00 EDT." in screen
    for text in (screen, desk.journal()):
        assert text.count("Missed") == text.count("Missed 13 routines from 2025-03-03 to 2025-03-07") == 1
    assert "Missed the premarket, open and midday routines of 2025-03-04" in punctual.journal()
    assert desk.run("2025-03-08T11:05")["missed"] == []


@pytest.mark.parametrize(
    ("day", "premarket", "opening", "close"),
    [
        ("2024-11-01", "12:00Z", "13:35Z", "20:20Z"),
        ("2024-11-04", "13:00Z", "14:35Z", "21:20Z"),
        ("2025-03-07", "13:00Z", "14:35Z", "21:20Z"),
        ("2025-03-10", "12:00Z", "13:35Z", "20:20Z"),
    ],
)
def test_routines_keep_new_yorks_time_on_both_sides_of_each_clock_change(desk, day, premarket, opening, close):
    def an_hour_before(time):
        return f"{int(time[:2]) - 1}{time[2:]}"

    times = [each for time in (premarket, opening, close) for each in (an_hour_before(time), time)]
    reviews = {"2024-11-01": " weekly monthly", "2025-03-07": " weekly"}.get(day, "")  # Those are Fridays.
    assert done(desk, day, *times) == ["", "premarket", "", "open", "midday", f"close{reviews}"]


def test_a_half_day_stops_buying_at_half_past_twelve_and_closes_at_twenty_past_one(desk):
    assert done(desk, "2024-11-29", "08:00", "12:31", "13:19", "13:20") == ["premarket", "midday", "", "close weekly"]
    assert desk.events("Filled") == []


def test_a_friday_holiday_has_no_routine_no_row_and_nothing_missed(desk):
    done(desk, "2025-04-17", "12:30", "16:20")
    before = desk.files()
    assert done(desk, "2025-04-18", "08:00", "09:35", "16:20") == ["", "", ""]
    assert desk.files() == before
    assert done(desk, "2025-04-21", "12:30", "16:20") == ["premarket open midday", "close"]
    assert [event["day"] for event in desk.events("DayClosed")] == ["2025-04-17", "2025-04-21"]
    assert desk.events("RoutineMissed") == []


def test_the_clock_cannot_be_turned_back(desk):
    desk.run("2025-03-04T09:35")
    ran = desk.at("2025-03-03T09:35", "run")
    assert (ran.code, "is in the past" in ran.err) == (2, True)
