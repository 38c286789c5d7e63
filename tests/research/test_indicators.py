from datetime import date
from decimal import Decimal
from itertools import pairwise
from math import log, sqrt
from random import Random
from statistics import mean

import numpy as np
import pytest
import talib

from bot.adapters.files.folder import load_dataset
from bot.core.market import Bars, Split
from bot.research.indicators import IN_DOLLARS, indicators

DAY_ONE = date(2024, 1, 1).toordinal()


def walk(count=400):
    random, closes = Random(0), [100.0]
    while len(closes) < count:
        closes.append(closes[-1] * random.uniform(0.97, 1.03))
    return closes


def found(closes, splits=()):
    close = np.array(closes)
    bars = Bars(np.arange(len(close)) + DAY_ONE, close, close * 1.01, close * 0.98, close, close * 0)
    return indicators(bars, splits, 252)


def test_each_indicator_is_its_textbook_formula():
    closes = walk()
    steps = list(pairwise(closes))
    last = {name: values[-1] for name, values in found(closes).items() if name not in ("rsi_14", "atr_14")}
    assert last == pytest.approx(
        {
            "close": closes[-1],
            "sma_50": mean(closes[-50:]),
            "sma_200": mean(closes[-200:]),
            "return_20d_pct": 100 * (closes[-1] / closes[-21] - 1),
            "return_50d_pct": 100 * (closes[-1] / closes[-51] - 1),
            "volatility_20d_pct": 100 * sqrt(252 * mean(log(now / before) ** 2 for before, now in steps[-20:])),
            "volatility_100d_pct": 100 * sqrt(252 * mean(log(now / before) ** 2 for before, now in steps[-100:])),
            "below_year_high_pct": 100 * (1 - closes[-1] / max(closes[-252:])),
            "sessions_on_record": np.nan,
            "below_high_of_those_sessions_pct": np.nan,
        },
        nan_ok=True,
    )


def test_rsi_and_atr_match_ta_lib_on_every_day_of_real_prices(market):
    for bars in load_dataset(market, ["AAPL", "NVDA", "KO", "SPY"]).bars.values():
        ours = indicators(bars, (), 252)
        np.testing.assert_allclose(ours["rsi_14"], talib.RSI(bars.close, 14), rtol=1e-9)
        np.testing.assert_allclose(ours["atr_14"], talib.ATR(bars.high, bars.low, bars.close, 14), rtol=1e-9)


@pytest.mark.parametrize("days", [1, 14, 50, 51, 199, 300])
def test_a_days_values_are_the_same_without_the_days_after_it(days):
    whole = found(walk())
    for name, values in found(walk()[:days]).items():
        np.testing.assert_array_equal(values, whole[name][:days])


def test_a_split_only_restates_dollar_values_from_its_day_on():
    closes = walk()
    split = found(
        [*closes[:300], *(close / 4 for close in closes[300:])],
        [Split("A", date.fromordinal(DAY_ONE + 300), Decimal(4))],
    )
    for name, values in found(closes).items():
        np.testing.assert_array_equal(split[name][:300], values[:300])
        np.testing.assert_allclose(split[name][300:], values[300:] / (4 if name in IN_DOLLARS else 1), atol=1e-9)
