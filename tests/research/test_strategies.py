from datetime import date
from decimal import Decimal
from itertools import pairwise

import numpy as np
import pytest
from msgspec.structs import replace

import bot
from bot.adapters.own_process import call_isolated
from bot.core.calendar import Calendar
from bot.core.errors import StrategyFailed
from bot.core.market import STOCKS, Bars, Split
from bot.research.indicators import indicators
from bot.research.strategies import isolated
from bot.research.strategies import strategy as strategies
from bot.research.strategies.history import PriceHistory
from bot.research.strategies.strategy import BUILT_IN, load_strategy
from bot.research.strategies.views import BookView
from tests.support import markets
from tests.support.strategies import DIP, TIMING

DAYS = [session.day for session in Calendar(STOCKS).sessions(date(2023, 1, 1), date(2024, 12, 31))]
SYMBOLS = ("AAA", "BBB", "CCC", "DDD", "GLD", "SPY", "TLT")
EMPTY = BookView(1000, 1000, {}, {})


def walks():
    """Seeded random walks. BBB is listed late, and CCC misses some days."""
    random, bars = np.random.default_rng(7), {}
    for symbol in SYMBOLS:
        days = np.array([day.toordinal() for day in DAYS])
        days = {"BBB": days[150:], "CCC": np.delete(days, [100, 101, 260, 400])}.get(symbol, days)
        close = 100 * np.exp(random.normal(0.001, 0.015, len(days)).cumsum())
        bars[symbol] = Bars(days, close * 0.999, close * 1.01, close * 0.99, close, np.full(len(days), 1e6))
    return bars


def mine(source, own_process=False):
    return load_strategy("mine", source.encode(), call_isolated if own_process else None)


def market_on(day):
    return PriceHistory(walks(), [], SYMBOLS).market(day)


def test_the_market_ends_before_its_day_in_that_days_shares_and_cannot_be_changed():
    bars, ex_date = walks(), DAYS[300]
    history = PriceHistory(bars, [Split("AAA", ex_date, Decimal(4))], SYMBOLS)
    for day, ratio in ((DAYS[299], 1), (ex_date, 4), (DAYS[200], 1)):
        market, rows = history.market(day), DAYS.index(day)
        assert list(market.dates) == DAYS[:rows] and market.close.shape == (rows, len(SYMBOLS))
        assert np.allclose(market.close[:, 0], bars["AAA"].close[:rows] / ratio)
        assert market.volume[-1, 0] == 1e6 * ratio
        assert np.isnan(market.close[:150, 1]).all() and np.isnan(market.open[100, 2])
        with pytest.raises(ValueError, match="read-only"):
            market.close[-1] = 0


def test_altering_prices_after_a_day_changes_nothing_that_any_strategy_sees_up_to_it():
    bars, last = walks(), DAYS[330]
    later = {symbol: np.where(own.days >= last.toordinal(), 3.0, 1.0) for symbol, own in bars.items()}
    fields = ("open", "high", "low", "close", "volume")
    altered = {s: replace(own, **{f: getattr(own, f) * later[s] for f in fields}) for s, own in bars.items()}
    histories = PriceHistory(bars, [], SYMBOLS), PriceHistory(altered, [Split("AAA", DAYS[331], Decimal(2))], SYMBOLS)
    every = [*map(load_strategy, BUILT_IN[:4]), mine(DIP), mine(TIMING)]

    def answers(market):
        return [each.decide(market, EMPTY if each.sets_weights else None).answer for each in every]

    for day in DAYS[300:331]:
        one, other = (history.market(day) for history in histories)
        assert np.array_equal(one.close.base, other.close.base, equal_nan=True)  # The memory behind all five arrays.
        assert answers(one) == answers(other)
    assert answers(histories[0].market(DAYS[332])) != answers(histories[1].market(DAYS[332]))


def test_trend_ranks_as_the_indicators_say_even_with_gaps_and_short_histories():
    bars, trend, wanted = walks(), load_strategy("trend"), 0
    history, found = PriceHistory(bars, [], SYMBOLS), {s: indicators(own, [], 252) for s, own in bars.items()}
    for before, day in pairwise(DAYS):
        expected = {}
        for symbol, own in bars.items():
            for row in np.flatnonzero(own.days == before.toordinal()):
                at = {name: values[row] for name, values in found[symbol].items()}
                above = at["close"] > at["sma_50"] and not at["close"] <= at["sma_200"]
                if above and at["return_20d_pct"] > 0 and at["return_50d_pct"] > 0:
                    expected[symbol] = at["return_50d_pct"] / at["volatility_20d_pct"]
        assert trend.scores(history.market(day)).answer == pytest.approx(expected)
        wanted += len(expected)
    assert wanted > 500


def test_the_other_built_ins_follow_their_definitions():
    close, market = {symbol: own.close for symbol, own in walks().items()}, market_on(DAYS[300])
    momentum = load_strategy("momentum").scores(market).answer
    assert momentum["AAA"] == pytest.approx(close["AAA"][299 - 21] / close["AAA"][299 - 252] - 1)
    assert "BBB" not in momentum
    assert load_strategy("reversal").scores(market).answer["AAA"] == pytest.approx(
        1 - close["AAA"][299] / close["AAA"][294]
    )
    first, rotation = DAYS.index(date(2024, 6, 3)), load_strategy("rotation")
    best = max(("GLD", "SPY", "TLT"), key=lambda fund: close[fund][first - 1] / close[fund][first - 253])
    book = replace(EMPTY, rebalanced=DAYS[first - 1])
    assert rotation.decide(market_on(DAYS[first + 2]), book).answer == {best: 1}
    assert rotation.decide(market_on(DAYS[first + 2]), replace(book, rebalanced=DAYS[first])).answer is None


@pytest.mark.parametrize(
    ("body", "said"),
    [
        ("return 1 / 0", ":3: ZeroDivisionError"),
        ("raise SystemExit(4)", ":3: SystemExit: 4"),
        ("market.close[-1] = 0", ":3: ValueError: assignment destination is read-only"),
        ("return market.close[-500]", "len(market.dates) was only 60"),
        ("while True: pass", ":3: it was still running after 0.3 s"),
        ("return ['AAA']", ":2: scores() returned ['AAA']"),
        ("pass", "returned None"),
        ("return {'ZZZ': 1}", "the key 'ZZZ'"),
        ("return {'AAA': 'high'}", "'high' for AAA"),
        ("return {'AAA': False}", "False for AAA"),
        ("return {'AAA': float('inf')}", "inf for AAA"),
        ("return {'AAA': float('nan')}", "NaN for every symbol"),
        ("return {'AAA': }", ":3: SyntaxError"),
    ],
)
def test_a_failure_names_its_file_line_and_cause(body, said, monkeypatch):
    monkeypatch.setattr(strategies, "TIME_LIMIT_S", 0.3 if "while" in body else 20)
    with pytest.raises(StrategyFailed, match=r"^policy/strategies/mine\.py:\d") as failure:
        mine(f"# Mine.\ndef scores(market):\n    {body}\n").scores(market_on(DAYS[60]))
    assert said in str(failure.value)


@pytest.mark.parametrize("history", [50, 315])
def test_a_look_beyond_a_full_history_is_told_to_raise_it(tmp_path, history):
    data = markets.write_folder(tmp_path / "data", {"AAA": markets.rising("2023-10-02", "2025-01-31")})
    (idea := tmp_path / "idea.py").write_text(f"HISTORY = {history}\ndef scores(market):\n    market.close[-400]\n")
    with pytest.raises(bot.BadInput, match=f"IndexError.* It sees {history} days of prices: .* raise HISTORY"):
        bot.backtest(data, strategy=idea)


def test_a_figure_may_be_a_comparison_of_prices():
    source = "def scores(market):\n    return {}\ndef figures(m, symbol):\n    return {'up': m.close[-1, 0] > 0}\n"
    assert mine(source).decide(market_on(DAYS[60]), None).figures("AAA") == {"up": 1}


def test_any_function_can_stand_for_a_strategy():
    market = market_on(DAYS[60])
    assert strategies.strategy_of(lambda market: {"AAA": 2}).scores(market).answer == {"AAA": 2}
    assert strategies.strategy_of(lambda market, book: {"AAA": 0.5}).decide(market, EMPTY).answer == {"AAA": 0.5}


@pytest.mark.parametrize("answer", ["{'AAA': 60, 'SPY': 40}", "{'AAA': -0.1}", "{'AAA': float('nan')}"])
def test_weights_that_are_no_portfolio_are_refused(answer):
    with pytest.raises(StrategyFailed, match=r"mine\.py:1: weights\(\) returned"):
        mine(f"def weights(market, book):\n    return {answer}\n").decide(market_on(DAYS[60]), EMPTY)


def test_a_process_of_its_own_gives_the_same_answers_from_a_file_saved_on_windows():
    market, saved = market_on(DAYS[400]), mine("\ufeff" + DIP.replace("\n", "\r\n"), own_process=True)
    there, here = saved.decide(market, None), mine(DIP).decide(market, None)
    assert there.answer == here.answer != {}
    assert all(there.figures(symbol) == here.figures(symbol) != {} for symbol in here.answer)


@pytest.mark.parametrize(
    ("body", "said"),
    [
        ("os._exit(3)", "ended with code 3"),
        ("signal.signal(signal.SIGALRM, signal.SIG_IGN); time.sleep(60)", "running"),
    ],
)
def test_a_process_that_dies_or_cannot_be_interrupted_is_a_failure(body, said, monkeypatch):
    if "sleep" in body:
        monkeypatch.setattr(strategies, "TIME_LIMIT_S", 0.5)
        monkeypatch.setattr(isolated, "GRACE_S", 0.5)
    with pytest.raises(StrategyFailed, match=said):
        mine(f"import os, signal, time\ndef scores(market):\n    {body}\n", own_process=True).scores(market_on(DAYS[9]))
