from unittest.mock import patch

from bot.adapters.brokers.binance import BinanceBroker
from bot.simulation.drill.scenario import play
from bot.simulation.drill.venue_spec import BINANCE
from tests.support import cli
from tests.support.binance_drill import drill


def test_the_gateway_keeps_its_promise_under_binances_traits():
    found = cli.bullpen("drill", "--venue", "binance", "--seeds", 40, "--json").ok().json
    assert found["violations"] == 0 and found["faults"]["id_reuse"] == 40
    assert min(found["exercised"][name] for name in ("entries", "loss_cuts", "stop_fills")) > 0


def test_a_slow_cancel_behind_a_lagging_read_is_waited_for():
    assert not play(97, BINANCE).violations and not play(723, BINANCE).violations


def test_the_real_client_keeps_it_against_the_stand_in():
    campaign = drill(range(8))
    assert campaign.failing_seeds == []
    assert campaign.exercised["entries"] and campaign.faults["lost_answer"] and campaign.faults["lagging_read"]


def test_that_drill_convicts_a_client_that_cannot_find_an_order_by_our_id():
    with patch.object(BinanceBroker, "order", lambda *_: None):
        assert any(drill([seed]).violations["DOUBLED"] for seed in range(300))
