"""The test of luck on overlapping calls, in made-up markets where the truth is known."""

from datetime import date, timedelta
from types import SimpleNamespace

import numpy as np
import pytest

from bot.watchlist.record import CallOutcome
from bot.watchlist.score import HORIZON_DAYS, score_calls

FIRST = date(2026, 1, 1)


def record(seed, *, days=500, edge=0.0, beta=1.0):
    """Ten symbols, each called weekly. All are candidates in a rising market, unless an `edge` says which will lead."""
    chance = np.random.default_rng(seed)
    market = chance.normal(0.001, 0.01, days)
    sides = chance.choice([1, -1], 10) if edge else np.ones(10)
    leads = (beta - 1) * market[:, None] + chance.standard_t(4, (days, 10)) * 0.01 + edge * sides
    calls, outcomes = [], {}
    for start in range(0, days, 5):
        dated = [FIRST + timedelta(start + after) for after in range(HORIZON_DAYS + 1)]
        for at, side in enumerate(sides):
            rating, span = "candidate" if side > 0 else "avoid", slice(start, start + HORIZON_DAYS)
            calls.append(SimpleNamespace(symbol=at, day=dated[0], counts_from=dated[0], rating=rating))
            if span.stop <= days:
                own = leads[span, at].tolist()
                outcomes[at, dated[0]] = CallOutcome(
                    at, dated[0], 100 * sum(own), dated[1:], own, market[span].tolist()
                )
    return SimpleNamespace(calls=calls, outcome=lambda call: outcomes.get((call.symbol, call.day)))


@pytest.mark.parametrize(("how", "least", "most"), [({}, 0, 1), ({"beta": 3}, 0, 1), ({"edge": 0.001}, 17, 20)])
def test_skill_is_called_ahead_and_neither_luck_nor_a_taste_for_risk_is(how, least, most):
    ahead = sum(score_calls(record(seed, **how)).verdict.standing == "ahead" for seed in range(20))
    assert least <= ahead <= most
