"""A trading week on the stand-in Alpaca. Every run is a process of its own, in a fresh clone of a bare remote."""

from decimal import Decimal

from tests.support.git import git
from tests.support.live_desk import LiveDesk


def test_a_week_of_separate_processes_leaves_the_ledger_equal_to_the_broker(tmp_path, proxy):
    desk = LiveDesk(tmp_path, proxy, rising=("AAPL", "JNJ", "JPM"))
    books = desk.books

    def run(when, *done):
        assert desk.run(when, process=True).ok().json["done"] == list(done)
        assert {symbol: books.covered(symbol) for symbol in books.positions} == books.positions

    run("Mon 08:00", "premarket")
    desk.at("09:35").set_price("JPM", 200.37)
    books.fill_in_pieces("JPM", (0, 7), (0.3, 17))
    run("09:35", "open")
    assert books.positions == {"AAPL": 24, "JNJ": 24, "JPM": 24}
    run("16:20", "close")

    desk.at("Tue 09:00").plan_sales({"action": "trim", "symbol": "JNJ", "qty": 10})
    desk.at("09:31").set_price("JNJ", 204.11)
    run("09:35", "premarket", "open")
    desk.at("15:00").set_price("JPM", 215)

    desk.at("Wed 12:00").set_price("AAPL", 185.55)
    run("12:30", "close", "premarket", "open", "midday")
    books.post("FEE", "-0.13")
    run("16:20", "close")

    # It gaps through its stop overnight, and no run is there to see it.
    desk.at("Thu 09:00").set_price("JPM", 190.01)
    run("Thu 16:20", "close")
    run("Fri 12:30", "premarket", "open", "midday")
    run("Fri 16:20", "close", "weekly")
    run("Sat 12:00")

    sales = [(fill["symbol"], fill["qty"], fill["price"], fill["reason"]) for fill in desk.events("Filled")[4:]]
    assert sales == [
        ("JNJ", "10", "204.11", "planned"),
        ("AAPL", "24", "185.55", "loss_cut"),
        ("JPM", "24", "190.01", "stop"),
    ]
    assert books.positions == {"JNJ": 14}
    desk.assert_books_agree()
    closes = {close["day"]: Decimal(close["equity"]) for close in desk.events("DayClosed")}
    assert closes == {str(day): equity for day, equity in books.daily_equity.items() if str(day) >= "2026-03-02"}
    assert len(closes) == 5
    assert desk.alerts() == []
    everything = git(desk.hub.path, "log", "--all", "--patch")
    assert not any(secret in everything for secret in (*books.env().values(), books.id))
