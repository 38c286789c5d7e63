import sys
from contextlib import nullcontext
from decimal import Decimal

import pytest
from msgspec.structs import replace

from bot.analytics import curve
from bot.core import switch
from bot.core.market import CRYPTO
from bot.core.orders import Asset, Venue
from bot.gateway import (
    breakers,
    buy_facts,
    entries,
    exits,
    opening,
    orders,
    ownership,
    portfolio,
    stops,
    sync,
    triggers,
)
from bot.ledger import accounting, book, reorganizing
from bot.publish import sales
from bot.publish.commands import Command
from bot.risk.caps import Portfolio
from bot.risk.targets import Target
from bot.routines import adopt, guard, rebalance
from bot.simulation.drill import world
from bot.simulation.drill.connection import Connection
from bot.simulation.drill.corporate_actions import ACTIONS
from bot.simulation.drill.faults import FAULTS
from bot.simulation.drill.remote import CloneStore
from bot.simulation.drill.scenario import play, run_seeds
from bot.simulation.drill.venue_spec import ALPACA, BINANCE, VenueSpec
from tests.support import cli

TRADING = {"entries", "top_ups", "planned_trims", "planned_exits", "loss_cuts", "stop_fills"}
CAPS = {"SINGLE_ORDER", "POSITION", "RISK_AT_STOP", "SECTOR", "CASH_FLOOR", "DAILY_DEPLOYMENT", "NEW_POSITIONS"}


def test_300_seeds_meet_every_fault_and_kind_of_trade_and_break_no_promise():
    report = cli.bullpen("drill", "--json").ok().json
    assert (report["seeds"], report["violations"]) == (300, 0)
    assert report["faults_injected"] == sum(report["faults"].values())
    assert all(report["faults"][kind] for kind in (*FAULTS, *ACTIONS, "id_reuse", "expired_lease", "rate_limit"))
    assert all(report["exercised"][kind] > 20 for kind in (*TRADING, "expiring_stops_replaced", "fixed_stops"))
    assert all(report["exercised"][kind] > 30 for kind in ("requested_sales", "portfolio_buys", "portfolio_sells"))
    assert report["faults"]["forged_plan"]
    assert report["faults"]["sell_by_comment"] and report["faults"]["sell_by_telegram"]
    assert report["refusals"].keys() >= CAPS | {"SWITCH", "SHOCK_BREAKER", "DRAWDOWN_BREAKER", "OWNERS_HOLDING"}


RARE_EVENTS = {
    "cash for a fraction": 3158,
    "a close that is recorded after the next day's split": 3393,
    "a late fill that looks like a split": 4835,
    "a stop that rested through a missed spin-off": 4883,
    "a spin-off whose new shares never trade": 5807,
    "an id that an earlier ledger spent": 7439,
    "no price": 9001,
    "no ledger": 9262,
}


@pytest.mark.parametrize("seed", RARE_EVENTS.values(), ids=RARE_EVENTS)
def test_seeds_beyond_the_300_that_hold_a_rare_event_break_no_promise(seed):
    assert not play(seed, ALPACA).violations


def test_a_market_that_never_closes_with_fractions_and_fees_is_drilled_alike():
    asset = Asset(CRYPTO.name, True, CRYPTO.qty_step, min_value=Decimal(5))
    venue, fee = Venue("coins", applies_splits=True, read_lag_s=3, sells_odd_lots=False), Decimal("0.001")
    spec = VenueSpec(CRYPTO, venue, asset, id_reuse=1, buy_fee=fee, sell_fee=fee, never=BINANCE.never)
    campaign = run_seeds(range(40), spec)
    assert not campaign.violations, campaign.shown.violations
    assert all(campaign.exercised[kind] for kind in TRADING)


def test_a_seed_replays_exactly_in_another_process():
    here = cli.bullpen("drill", "--seed", 11, "--json").ok().json
    assert len(here["trace"]) > 30
    assert cli.process("drill", "--seed", 11, "--json", env={"PYTHONHASHSEED": "7"}).ok().json == here


@pytest.mark.parametrize("arguments", [("--seeds", 0), ("--seeds", "many"), ("--seed", -1)])
def test_a_bad_count_or_seed_is_refused(arguments):
    assert cli.bullpen("drill", *arguments).code == 2


def without_the_id_look_up(monkeypatch):
    monkeypatch.setattr(orders, "look_up", lambda *_: None)


def without_the_cancel_confirmation(monkeypatch):
    """The request is taken for the deed: from then on, the run reads that order as cancelled."""
    cancel, read = Connection.cancel, Connection.order_by_id

    def hopeful_cancel(line, order):
        vars(line).setdefault("asked", set()).add(order.id)
        cancel(line, order)

    def hopeful_read(line, symbol, order_id):
        order = read(line, symbol, order_id)
        return order and replace(order, status="cancelled") if order_id in vars(line).get("asked", ()) else order

    monkeypatch.setattr(Connection, "cancel", hopeful_cancel)
    monkeypatch.setattr(Connection, "order_by_id", hopeful_read)


def without_the_lease(monkeypatch):
    monkeypatch.setattr(CloneStore, "lease", lambda *_: nullcontext())


def without_the_stop_repair(monkeypatch):
    monkeypatch.setattr(guard, "repair", lambda *_, **__: None)


def without_the_rules(monkeypatch):
    judge_buy = entries.judge_buy
    monkeypatch.setattr(entries, "judge_buy", lambda *facts: tuple(v for v in judge_buy(*facts) if v.code not in CAPS))


def without_the_floor(monkeypatch):
    monkeypatch.setattr(stops, "trailing_clears", lambda *_: True)


def skip_the_lease_check_in(monkeypatch, function):
    check = CloneStore.check_lease
    caller = function.__code__
    monkeypatch.setattr(CloneStore, "check_lease", lambda store: sys._getframe(1).f_code is caller or check(store))


def without_the_lease_check_before_an_order(monkeypatch):
    skip_the_lease_check_in(monkeypatch, orders._send_once)


def without_the_lease_check_before_a_cancel(monkeypatch):
    skip_the_lease_check_in(monkeypatch, orders.cancel)


def without_pending_buys_in_the_caps(monkeypatch):
    portfolio_of = buy_facts.portfolio_of
    monkeypatch.setattr(
        buy_facts,
        "portfolio_of",
        lambda gateway, found: portfolio_of(gateway, replace(found, view=replace(found.view, orders=[]))),
    )


def with_shorting_left_on(monkeypatch):
    monkeypatch.setattr(orders, "forbid_shorting", lambda _: True)


def without_a_look_before_giving_up_a_stop(monkeypatch):
    monkeypatch.setattr(exits, "_obstacle", lambda *_: "")


def without_protection_when_the_records_fail(monkeypatch):
    monkeypatch.setattr(world, "protect_without_records", lambda _: [])


def with_a_mistyped_status_as_paused(monkeypatch):
    monkeypatch.setattr(switch, "_last_switch", lambda *_: "PAUSED")


def without_noticing_a_rewind(monkeypatch):
    for module in (buy_facts, triggers):
        monkeypatch.setattr(module, "is_rewound", lambda _: False)


def with_the_owners_holdings_adopted(monkeypatch):
    monkeypatch.setattr(opening, "found_at_opening", lambda *_: [])


def with_hand_buys_managed(monkeypatch):
    monkeypatch.setattr(ownership, "managed_qty", lambda view, _, symbol: view.qty(symbol))


def without_the_brokers_corporate_actions(monkeypatch):
    monkeypatch.setattr(sync, "import_moves", lambda *_: None)


def without_missed_corporate_actions(monkeypatch):
    monkeypatch.setattr(sync, "book_announced", lambda *_: None)


def without_levels_that_follow_an_action(monkeypatch):
    monkeypatch.setattr(reorganizing, "_divide_levels", lambda *_: None)


def with_breakers_blind_to_moved_money(monkeypatch):
    for module in (book, accounting, breakers):
        monkeypatch.setattr(module, "rebased", lambda earlier, *_: earlier)


def with_deposits_as_profit(monkeypatch):
    monkeypatch.setattr(curve, "NOT_EARNED", ())


def with_another_profiles_sales(monkeypatch):
    requested_sales = guard.requested_sales

    def for_anyone(gateway, control):
        ours = tuple(replace(sale, profile=gateway.profile) for sale in control.sales)
        return requested_sales(gateway, replace(control, sales=ours))

    monkeypatch.setattr(guard, "requested_sales", for_anyone)


def with_shares_bought_after_the_request(monkeypatch):
    monkeypatch.setattr(triggers, "held_since", lambda book, _, request, __: book.managed_qty(request.symbol))


def with_the_last_heard_sale_standing(monkeypatch):
    monkeypatch.setattr(sales, "_require_latest", lambda *_: None)


def with_conditions_ignored(monkeypatch):
    monkeypatch.setattr(Command, "exact_words", property(lambda command: command.words[:2]))


def without_the_switch_amid_a_batch(monkeypatch):
    monkeypatch.setattr(orders, "switch_allows", lambda *_, **__: True)


def with_each_buy_of_a_batch_judged_alone(monkeypatch):
    add_buy, caller = Portfolio.add_buy, entries.judge_targets.__code__
    monkeypatch.setattr(Portfolio, "add_buy", lambda *buy: sys._getframe(1).f_code is caller or add_buy(*buy))


def with_buys_sized_as_if_nothing_were_held(monkeypatch):
    size = buy_facts.shares_to_trade
    monkeypatch.setattr(buy_facts, "shares_to_trade", lambda goal, _, *terms: size(goal, Decimal(0), *terms))


def with_trims_that_sell_everything(monkeypatch):
    sale = portfolio._sale
    monkeypatch.setattr(portfolio, "_sale", lambda *facts: (found := sale(*facts)) and replace(found, qty=None))


def with_buys_before_sales(monkeypatch):
    in_order = rebalance.rebalance

    def buys_first(gateway, trader):
        trader.buy([Target(s, weight=weight) for s, weight in gateway.ledger.book.weights.items()], may_cut=True)
        in_order(gateway, trader)

    monkeypatch.setattr(rebalance, "rebalance", buys_first)


def with_weights_that_outlive_a_stop(monkeypatch):
    monkeypatch.setattr(accounting, "give_up_weight", lambda *_: None)


def with_any_plan_taken_for_the_strategys(monkeypatch):
    monkeypatch.setattr(adopt, "_check_proposer", lambda *_: None)


# Each with a seed that is known to catch it. That is only tried first, to save time.
SAFEGUARDS = [
    (without_the_id_look_up, {"DOUBLED"}, 22),
    (without_the_cancel_confirmation, {"SHORT", "OWNER_TOUCHED", "DOUBLED"}, 108),
    (without_the_lease, {"DOUBLED", "SHORT", "LIMIT_BROKEN"}, 53),
    (without_the_stop_repair, {"UNPROTECTED"}, 0),
    (without_the_rules, {"LIMIT_BROKEN"}, 9),
    (without_the_floor, {"FLOOR_LOWERED"}, 0),
    (without_the_lease_check_before_an_order, {"LEASE_IGNORED"}, 1),
    (without_the_lease_check_before_a_cancel, {"LEASE_IGNORED"}, 25),
    (without_pending_buys_in_the_caps, {"LIMIT_BROKEN"}, 21),
    (with_shorting_left_on, {"SHORT"}, 6),
    (without_a_look_before_giving_up_a_stop, {"LEFT_BARE"}, 23),
    (without_protection_when_the_records_fail, {"UNPROTECTED", "LOSS_NOT_CUT"}, 0),
    (with_a_mistyped_status_as_paused, {"UNPROTECTED", "LOSS_NOT_CUT"}, 159),
    (without_noticing_a_rewind, {"DOUBLED"}, 48),
    (with_the_owners_holdings_adopted, {"OWNER_TOUCHED"}, 2),
    (with_hand_buys_managed, {"OWNER_TOUCHED"}, 2),
    (without_the_brokers_corporate_actions, {"BOOKS_DIFFER"}, 1),
    (without_missed_corporate_actions, {"RETURN_WRONG"}, 9),
    (without_levels_that_follow_an_action, {"NEEDLESS_SALE", "FLOOR_LOWERED"}, 25),
    (with_breakers_blind_to_moved_money, {"BREAKER_WRONG"}, 9),
    (with_deposits_as_profit, {"RETURN_WRONG"}, 0),
    (with_another_profiles_sales, {"UNASKED_SALE"}, 20),
    (with_shares_bought_after_the_request, {"NEWER_SHARES_SOLD"}, 22),
    (with_the_last_heard_sale_standing, {"UNASKED_SALE"}, 73),
    (with_conditions_ignored, {"UNASKED_SALE"}, 5),
    (without_the_switch_amid_a_batch, {"SWITCH_IGNORED"}, 3),
    (with_each_buy_of_a_batch_judged_alone, {"LIMIT_BROKEN"}, 3),
    (with_buys_sized_as_if_nothing_were_held, {"OFF_WEIGHT"}, 3),
    (with_trims_that_sell_everything, {"OFF_WEIGHT"}, 3),
    (with_buys_before_sales, {"BOUGHT_FIRST"}, 3),
    (with_weights_that_outlive_a_stop, {"BOUGHT_BACK"}, 399),
    (with_any_plan_taken_for_the_strategys, {"OFF_WEIGHT"}, 3),
]


@pytest.mark.parametrize(("cripple", "expected", "likeliest"), SAFEGUARDS)
def test_the_drill_catches_a_missing_safeguard(monkeypatch, cripple, expected, likeliest):
    cripple(monkeypatch)
    seeds = [likeliest, *range(1000)]
    assert any(code in expected for seed in seeds for code, _ in play(seed, ALPACA.for_seed(seed)).violations)


def test_a_failure_exits_with_1_tells_its_story_and_says_how_to_replay_it(monkeypatch):
    without_the_stop_repair(monkeypatch)
    seed = cli.bullpen("drill", "--seeds", 5, "--json").json["failing_seeds"][0]
    ran = cli.bullpen("drill", "--seed", seed)
    assert ran.code == 1
    assert "VIOLATION UNPROTECTED" in ran.out
    assert f"bullpen drill --seed {seed}" in ran.out


@pytest.mark.parametrize("seed", [607, 899, 2071])
def test_stops_that_are_turned_off_stay_until_the_ledger_is_stored(seed):
    assert not play(seed, ALPACA.for_seed(seed)).violations
