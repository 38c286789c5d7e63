"""What trades in a backtest trades the same on a schedule, or the backtest stops and says why."""

import json
import random

import numpy as np
import pytest

import bot
from bot.routines import brief, wake
from tests.support import cli, markets
from tests.support.git import write_files
from tests.support.live_desk import LiveDesk
from tests.support.live_portfolio import PROFILE, LivePortfolio
from tests.support.strategies import files

COUNT = "    market.state['n'] = n = market.state.get('n', 0) + 1\n"
SCORES = "def scores(market):\n" + COUNT + "    return {market.symbols[n % 2]: n}\n"
WEIGHTS = "def weights(market, book):\n" + COUNT + "    return {market.symbols[n % 2]: n / 10}\n"


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    prices = {symbol: markets.rising("2023-10-02", "2025-01-31") for symbol in ("AAA", "BBB", "SPY")}
    prices["NEW"] = markets.rising("2024-11-01", "2025-01-31")
    return markets.write_folder(tmp_path_factory.mktemp("data"), prices)


def backtest(folder, data, top, body):
    (idea := folder / "idea.py").write_text(f"import numpy as np\n{top}\ndef weights(market, book):\n    {body}\n")
    return bot.backtest(data, strategy=idea, start="2025-01-10")


def counts(events):
    return [(each["day"][-2:], json.loads(each["state"])["n"]) for each in events]


@pytest.mark.parametrize(
    ("top", "body", "said"),
    [
        ("n = 0", "global n; n += 1; return {'AAA': 1} if n > 9 else {}", ":4: .*left in n at.*market.state"),
        ("seen = []", "seen.append(1); return {'AAA': len(seen) / 99}", "left in seen"),
        ("seen = []", "seen.append(np.random.rand()); return {'AAA': len(seen) / 99}", "left in seen"),
        ("import itertools\nturns = itertools.count()", "return {'AAA': next(turns) / 99}", "left in turns"),
        ("class T:\n n = 0\n def up(self): self.n += 1\nt = T()", "t.up(); return {'AAA': t.n / 99}", "left in self"),
        ("", "market.close[-400:, 0]", ":4: .*last 400 days, but HISTORY is 315.*HISTORY = 400"),
        ("HISTORY = 50\nDAYS = 60", "np.diff(market.close[:, 0])[-DAYS:]", "last 60 days, but HISTORY is 50"),
        ("import sys", "sys.modules['pandas'].DataFrame(market.close).tail(400)", "last 400 days"),
        ("import sys", "sys.modules['pandas'].DataFrame(market.close).iloc[-400:]", "last 400 days"),
        ("try: open(__file__[:-2] + 'txt')\nexcept Exception: pass", "pass", ":2: .*reads the file idea.txt"),
        ("", "np.loadtxt(__file__[:-2] + 'txt')", "reads the file idea.txt"),
        ("import beside", "pass", "imports beside, which no installed package holds"),
        ("import lightgbm_of_my_own", "pass", "No module named.*requirements.txt"),
        ("import scipy.special", "pass", r"Add scipy==\d.* to policy/requirements.txt"),
        ("", "np.random.default_rng().random()", r":4: .*default_rng\(\) has no seed"),
        ("import secrets", "return {'AAA': secrets.randbelow(10**9) / 10**9}", "two answers to the same market"),
        ("from datetime import date", "date.today().month", "Use market.day"),
        ("", "market.state['last'] = market.day", "market.state cannot be kept: JSON has no date"),
        ("", "market.state['years'] = [{2024: 1}]", "the key 2024 would come back as text"),
        ("", "market.state['all'] = 'x' * 100_000", "100,000 is the most"),
    ],
)
def test_a_backtest_stops_at_what_a_schedule_would_do_differently(tmp_path, data, monkeypatch, top, body, said):
    import pandas  # noqa: F401 The cases take it from sys.modules, since the desk does not pin it.

    write_files(tmp_path, {"idea.txt": "1", "beside.py": ""})
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(bot.BadInput, match=said):
        backtest(tmp_path, data, top, body)


@pytest.mark.parametrize(
    ("top", "body"),
    [
        ("from functools import lru_cache\n@lru_cache\ndef half(n): return n / 2", "half(1)"),
        ("cache = {}", "cache.setdefault(market.day, 1)"),
        ("rng = np.random.default_rng(1)\nlog = []", "log.append(1); return {'AAA': rng.random()}"),
        ("import random\nrng = random.Random()\nrng.seed(1)", "return {'AAA': rng.random()}"),
        ("", "new = market.close[:, -1]; assert len(new[~np.isnan(new)][-252:]) < 252"),
        ("", "list(market.dates)[-999:], market.close[-1].argsort()[-500:], market.close.ravel()[-5000:]"),
        ("if __name__ == '__main__':\n import scipy", "pass"),
        ("try: import numba_of_my_own\nexcept ImportError: pass", "pass"),
        ("from datetime import datetime\nfrom zoneinfo import ZoneInfo", "print(datetime.now(ZoneInfo('Asia/Baku')))"),
        ("from dataclasses import dataclass\n@dataclass\nclass Pick:\n size: 'int'", "Pick(1)"),
        ("", "open(__file__ + '.log', 'w').close(); open(__file__ + '.log').close()"),
        ("", "market.state.update(peak=-np.inf, n=np.int64(1), up=np.True_, pair=(1, 2))"),
    ],
)
def test_ordinary_code_is_not_refused(tmp_path, data, top, body):
    assert backtest(tmp_path, data, top, f"{body}\n    return {{'AAA': 1}}").fills


def test_an_object_may_remember_and_read_files(data):
    days = []

    def weights(market, book):
        days.append(market.close[-400:].size + len((data / "daily/AAA.csv").read_text()))
        return {"AAA": 1} if len(days) > 3 else {}

    assert bot.backtest(data, strategy=weights, start="2025-01-10").fills


def test_state_and_unseeded_draws_are_the_same_in_both_whatever_the_wake_ups(tmp_path, proxy, monkeypatch):
    live = LivePortfolio(tmp_path, proxy, remote=False)
    source = "import random, numpy as np\n" + WEIGHTS.replace(
        "n / 10", "n / 10 + random.random() * np.random.rand() / 9"
    )
    live.edit(files(source))
    live.run("08:00").ok()
    live.run("09:35").ok()
    assert live.bullpen("propose", "--profile", "cautious", "--dry-run", "--json").json["weights"]["BBB"] < 0.22
    live.market.close_day(live.today())
    for module, name, clock in ((brief, "decide", "Tue 08:00"), (wake, "follow_weights", "09:35")):
        with monkeypatch.context() as patch, pytest.raises(Crash):
            patch.setattr(module, name, _crash)
            live.run(clock)
    live.run("09:47").ok()
    live.market.close_day(live.today())
    live.run("Wed 09:35").ok()
    live.market.close_day(live.today())
    assert counts(live.events("StateKept")) == [("02", 1), ("03", 2), ("04", 3)]

    before = random.getstate(), np.random.get_state()[1].tolist()
    data, out = markets.copy_of(live.market, tmp_path / "data"), tmp_path / "out"
    bot.backtest(data, desk=live.owner, profile="cautious", start="2026-03-02", out=out)
    assert before == (random.getstate(), np.random.get_state()[1].tolist())
    tested = [each["weights"] for each in cli.events(out, kind="StrategyDecided")]
    assert [each["weights"] for each in live.events("StrategyDecided")] == tested


class Crash(BaseException):
    pass


def _crash(*_, **__):
    raise Crash


def test_scores_keep_a_state_through_an_edit_and_a_full_account_but_not_for_another_strategy(tmp_path, proxy):
    live = LiveDesk(tmp_path, proxy, remote=False)
    live.edit(files(SCORES))
    live.run("09:35").ok()
    live.bullpen("propose", "--profile", "cautious").ok()
    live.edit(files("# A comment.\n" + SCORES) | {"memory/control.md": "STATUS: RISK_OFF\n"})
    live.run("Tue 08:00")
    live.edit(files(SCORES, "other"))
    live.run("Wed 08:00")
    assert counts(live.events("StateKept")) == [("02", 1), ("03", 2), ("04", 1)]
    live.edit(files(SCORES))
    data, out = markets.one_stock(tmp_path / "data"), tmp_path / "out"
    bot.backtest(data, desk=live.owner, profile="cautious", symbols=["AAA", "SPY"], start="2025-04-28", out=out)
    assert counts(cli.events(out, kind="StateKept")) == [("28", 1), ("29", 2), ("30", 3)]


def test_weights_that_wait_for_review_do_not_advance_the_state(tmp_path, proxy):
    live = LivePortfolio(tmp_path, proxy, remote=False)
    live.edit(files("REBALANCE = 'monthly'\n" + WEIGHTS))
    live.replace(PROFILE, 'mode = "auto"', 'mode = "review"')
    for clock in ("08:00", "Tue 08:00"):
        live.run(clock)
    assert [each["weights"] for each in live.events("StrategyDecided")] == [{"BBB": 0.1}] * 2


def test_check_run_prints_the_decision_that_the_schedule_then_makes_and_stores_nothing(tmp_path, proxy):
    live = LivePortfolio(tmp_path, proxy, remote=False).at("08:00")
    live.edit(files("HISTORY = 400\n" + WEIGHTS))
    before = sorted((live.owner / "memory").rglob("*"))
    said = live.bullpen("check", "--run", "--profile", "cautious").ok().out
    assert all(part in said for part in ("weights of mine for 2026-03-02", "10.0%", '{"n":1}', "HISTORY is 400"))
    assert sorted((live.owner / "memory").rglob("*")) == before and not live.books.orders
    ran = live.bullpen("check", "--run", "--json")
    assert ran.code and "AGGRO_ALPACA" in ran.json["failures"][0]  # It has no keys.
    live.run("08:02").ok()
    assert ran.json["decisions"]["cautious"]["weights"] == live.events("StrategyDecided")[0]["weights"]
    live.edit(files("def scores(market):\n    return 1 / 0\n"))
    ran = live.bullpen("check", "--run", "--profile", "cautious")
    assert ran.code == 2 and "mine.py:2: ZeroDivisionError" in ran.out + ran.err
