import re
from datetime import date

from tests.support.alpaca_market import DAY, hours
from tests.support.chat_apps import Discord
from tests.support.git import git
from tests.support.live_desk import LiveDesk, trend
from tests.support.telegram import Telegram
from tests.support.yahoo import Yahoo, forget_session

WEEKDAYS = [day for number in range(200) if (day := date(2025, 10, 1) + number * DAY).weekday() < 5]
FIRST_REPORT, LONDON_HOLIDAY = date(2026, 3, 2), date(2026, 3, 17)


def bars(days, last, later=()):
    """A rise to `last` before the first report. After it, each price of `later` holds from its day."""
    before = [day for day in days if day < FIRST_REPORT]
    closes = dict(zip(before, trend(last, 0.15, len(before)), strict=True))
    closes |= {day: [last, *(price for start, price in later if start <= day)][-1] for day in days[len(before) :]}
    return {day: (close, close * 1.01, close * 0.99, close) for day, close in closes.items()}


def test_foreign_listings_are_rated_in_their_own_currency_and_judged_on_their_own_days(tmp_path, proxy, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    forget_session()
    live = LiveDesk(tmp_path, proxy, remote=False)
    yahoo, telegram = Yahoo(proxy, live.now), Telegram(proxy, live.now)
    for name, value in telegram.env.items():
        monkeypatch.setenv(name, value)
    for symbol in ("AAPL", "KO", "SPY"):
        yahoo.list(symbol, bars(list(filter(hours, WEEKDAYS)), 200))
    london, in_pence = [day for day in WEEKDAYS if day != LONDON_HOLIDAY], {"unit": "GBp", "zone": "Europe/London"}
    # London was open when the call was made, so the rise at that day's open is no part of its outcome.
    yahoo.list("BP.L", bars(london, 400, [(date(2026, 3, 3), 440), (date(2026, 4, 1), 484)]), **in_pence)
    yahoo.list("ISF.L", bars(london, 900, [(date(2026, 3, 20), 918)]), kind="ETF", **in_pence)
    yahoo.list("VOLV-B.ST", bars(WEEKDAYS, 300), unit="SEK", zone="Europe/Stockholm")
    files = {"watchlist.csv": "symbol\nAAPL\nBP.L\nvolv-b.st\n", "watchlist.toml": 'version = 1\nprices = "yahoo"\n'}
    live.edit({f"policy/{name}": text for name, text in files.items()})

    def morning(day):
        live.at(f"{day} 08:32").bullpen("watchlist", "run", keys=False).ok()
        return "".join(telegram.take())

    first = morning(FIRST_REPORT)
    assert "BP.L: candidate (2 Mar) at £4.00" in first and "$" not in first.partition("BP.L: ")[2]
    assert "Judged today, against the benchmark: AAPL candidate +0.0%\n" in morning("2026-04-01")
    last = morning("2026-04-02")
    assert "BP.L candidate +8.0%" in last and "1 call had no prices or no benchmark" in last  # 484/440 less 918/900.
    assert not [request for request in proxy.requests if "alpaca" in request.host]


def test_no_daily_close_is_committed_and_a_move_before_a_foreign_holiday_is_debated_once(tmp_path, proxy, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    forget_session()
    live = LiveDesk(tmp_path, proxy, remote=True)
    yahoo, discord = Yahoo(proxy, live.now), Discord(proxy)
    monkeypatch.setenv("NOTIFY_URLS", discord.url)
    discord.fail(503, times=2)  # A report that waits is committed in the outbox.
    yahoo.list("SPY", bars(list(filter(hours, WEEKDAYS)), 200))
    yahoo.list("KO", bars(list(filter(hours, WEEKDAYS)), 200, [(FIRST_REPORT, 204.37)]))
    tokyo = [day for day in WEEKDAYS if not date(2026, 3, 4) <= day <= date(2026, 3, 5)]
    yahoo.list("7203.T", bars(tokyo, 3000, [(date(2026, 3, 3), 3300)]), unit="JPY", zone="Asia/Tokyo")
    files = {"watchlist.csv": "symbol\nKO\n7203.T\n", "watchlist.toml": 'version = 1\nprices = "yahoo"\n'}
    live.edit({f"policy/{name}": text for name, text in files.items()})
    for day in ("Mon", "Tue", "Wed", "Thu"):
        live.at(f"{day} 08:32").bullpen("watchlist", "run", keys=False)
    text = "".join(discord.take())
    assert "KO: candidate (2 Mar) at $200.00 · +2% since" in text and text.count("after a move") == 1
    assert not re.search(r"204\.37|2\.1[89]\b", git(live.main(), "log", "-p", "--", "memory/watch-list/report.json"))
    assert "204.37" not in git(live.main(), "log", "-p", "--", "memory")


def test_a_symbol_that_yahoo_cannot_serve_fails_alone_and_an_outage_makes_no_report(tmp_path, proxy, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    forget_session()
    live = LiveDesk(tmp_path, proxy, remote=False)
    yahoo, discord = Yahoo(proxy, live.now), Discord(proxy)
    monkeypatch.setenv("NOTIFY_URLS", discord.url)
    for symbol in ("AAPL", "KO", "SPY"):
        yahoo.list(symbol, bars(list(filter(hours, WEEKDAYS)), 200))
    files = {"watchlist.csv": "symbol\nGONE\nKO\n", "watchlist.toml": 'version = 1\nprices = "yahoo"\n'}
    live.edit({f"policy/{name}": text for name, text in files.items()})
    yahoo.fail(500)
    assert live.at("Mon 08:32").bullpen("watchlist", "run", keys=False).code == 1
    assert "Watch list" not in "".join(discord.take())
    yahoo.heal()
    yahoo.fail(500, symbol="GONE")
    live.at("Mon 09:47").bullpen("watchlist", "run", keys=False).ok()
    text = "".join(discord.take())
    assert "KO: candidate" in text and "did not give the prices of GONE" in text
    # A call that stayed open for ever would freeze the test of luck at its first day.
    yahoo.fail(500, symbol="KO")
    live.edit({"policy/watchlist.csv": "symbol\nAAPL\n"})
    for symbol in ("AAPL", "SPY"):
        yahoo.list(symbol, bars(list(filter(hours, [*WEEKDAYS, date(2026, 5, 4)])), 200))
    live.at("2026-05-05 08:32").bullpen("watchlist", "run", keys=False).ok()
    assert "1 call had no prices" in "".join(discord.take())
