"""Faults at the worst moment, one at a time, on the drill's broker and remote."""

from datetime import date, time
from decimal import Decimal
from itertools import count

import pytest
from msgspec.structs import replace

from bot.adapters.clocks import SimulatedClock
from bot.core.calendar import Calendar
from bot.core.errors import NotStored, Unavailable
from bot.core.ids import counted_id
from bot.core.orders import OrderRequest
from bot.gateway.exits import Sale, sell
from bot.gateway.ownership import hand_over
from bot.gateway.stops import protect
from bot.gateway.sync import read_account
from bot.routines.wake import wake
from bot.simulation.drill.connection import ACCOUNT, Connection
from bot.simulation.drill.exchange import Balances, Exchange
from bot.simulation.drill.faults import Death, Faults
from bot.simulation.drill.remote import Clone, CloneStore
from bot.simulation.drill.venue_spec import ALPACA, SECTORS
from bot.simulation.drill.world import World


def holding(hour, stops=(), life_days=60):
    """100 AAA at $100 on a Tuesday, with trailing stops of these sizes, and no fault but those staged."""
    calendar = Calendar(ALPACA.market)
    clock = SimulatedClock(calendar.at(date(2025, 1, 14), time(11)))
    faults, hundred = Faults(0, clock), Decimal(100)
    faults.calm = True
    start = Balances(clock.now(), Decimal(90_000), {"AAA": (hundred, hundred)})
    exchange = Exchange(ALPACA, faults, clock, calendar, dict.fromkeys(SECTORS, hundred), start)
    for number, qty in enumerate(stops, 1):
        name = counted_id(ACCOUNT, "AAA", "stop", number)
        stop = OrderRequest(name, "AAA", "sell", "trailing_stop", Decimal(qty), trail_pct=Decimal(10))
        exchange.accept(stop, life_days)
    clock.moment = calendar.at(date(2025, 1, 14), time(hour))
    exchange.truth.hand_over("AAA")
    world = World(exchange, faults, clock)
    with world.desk(world.process("opening"), Clone()).gateway("opening") as gateway:
        hand_over(gateway, gateway.control())
    return world


def fail_push(monkeypatch, words):
    """From the push whose message has these words on, the remote is down."""
    commit, seen = CloneStore.commit, []

    def failing(store, message, **how):
        seen.extend([message] * (words in message))
        if seen:
            raise NotStored("the remote is down")
        commit(store, message, **how)

    monkeypatch.setattr(CloneStore, "commit", failing)


def trim(world):
    with pytest.raises(NotStored), world.desk(world.process("run"), Clone()).gateway("trim") as gateway:
        sell(gateway, Sale("AAA", "planned", "a trim", Decimal(30)))


def test_a_first_run_after_hours_protects_what_the_account_holds():
    world = holding(20)
    assert world.invariants.bare()
    assert world.run()
    assert not world.invariants.bare()


def test_a_stop_rejected_after_its_run_lost_sight_of_it_is_replaced_though_nothing_is_due(monkeypatch):
    def unreadable(*_):
        raise Unavailable("503")

    world = holding(20)
    with monkeypatch.context() as staged:
        staged.setattr(world.faults, "strikes", lambda kind, *_: kind == "late_rejection")
        staged.setattr(Connection, "order_by_id", unreadable)
        world.run()
    world.clock.sleep(600)
    assert world.run()
    assert [ticket.order.status for ticket in world.exchange.tickets.values()] == ["rejected", "queued"]


@pytest.mark.parametrize(("push", "status"), [("cancel", "working"), ("(planned)", "cancelled")])
def test_shares_under_two_stops_keep_their_cover_whichever_push_of_a_trim_fails(monkeypatch, push, status):
    world = holding(12, stops=(60, 40))
    fail_push(monkeypatch, push)
    trim(world)
    assert [world.exchange.tickets[name].order.status for name in ("o1", "o2")] == [status, status]
    assert not world.invariants.bare()


def test_shares_are_sold_when_a_trim_fails_and_the_price_is_through_their_floor(monkeypatch):
    world = holding(12, stops=(100,))
    world.exchange.prices["AAA"] = Decimal(89)
    fail_push(monkeypatch, "(planned)")
    trim(world)
    assert not world.exchange.balances[-1].held


def test_an_expiring_stop_at_the_price_is_kept_until_the_market_opens():
    world = holding(20, stops=(100,), life_days=5)
    world.exchange.prices["AAA"] = Decimal("90.00")
    assert world.run()
    assert [ticket.order.status for ticket in world.exchange.tickets.values()] == ["working"]


def test_a_briefing_never_outlives_the_record_of_its_sources(monkeypatch):
    world, write = holding(12, stops=(100,)), CloneStore.write
    process, clone = world.process("run"), Clone()

    def fatal(store, path, content):
        write(store, path, content)
        process.dead = path.endswith("briefing.json")

    monkeypatch.setattr(CloneStore, "write", fatal)
    with pytest.raises(Death):
        wake(world.desk(process, clone))
    survivor = world.desk(world.process("next"), clone)
    assert survivor.plan_store.briefing().dossiers[0].sources[0].sha256() in survivor.ledger.book.daily.sources


@pytest.mark.parametrize("lagging", range(6))
def test_a_fill_that_one_read_lacks_is_counted_once_when_the_account_is_adopted(monkeypatch, lagging):
    world = holding(12, stops=(40,))
    world.exchange.settle()
    world.exchange.fire(world.exchange.tickets["o1"])
    reads, strikes = count(), world.faults.strikes
    monkeypatch.setattr(world.faults.random, "random", lambda: 0.9)
    monkeypatch.setattr(
        world.faults,
        "strikes",
        lambda kind, *rest: next(reads) == lagging if kind == "lagging_read" else strikes(kind, *rest),
    )
    assert world.run()
    book = world.desk(world.process("reader"), Clone()).ledger.book
    assert (book.qty("AAA"), book.cash) == (60, 94_000)


def test_a_stop_that_has_fired_is_no_cover_though_the_list_of_orders_still_shows_it(monkeypatch):
    world = holding(11, stops=[40])
    with world.desk(world.process("run"), Clone()).gateway("protect") as gateway:
        (stop,) = gateway.broker.open_orders()
        world.exchange.fire(world.exchange.live[stop.id])
        monkeypatch.setattr(Connection, "open_orders", lambda _: [stop])
        assert protect(gateway, "AAA") == "done"
    assert [ticket.order.qty for ticket in world.exchange.live.values()] == [60]


def test_a_difference_that_comes_up_late_in_the_wait_for_another_is_not_believed_early(monkeypatch):
    world = holding(11, stops=[100])
    with world.desk(world.process("run"), Clone()).gateway("protect") as gateway:
        account, positions, clock = Connection.account, Connection.positions, gateway.clock
        stale, start = gateway.broker.positions(), clock.now()

        def lagging(connection):
            """The stop fires 5 s into the wait, and the positions show that 9 s later."""
            waited_s = (clock.now() - start).total_seconds()
            if waited_s > 5 and "o1" in world.exchange.live:
                world.exchange.fire(world.exchange.live["o1"])
            return stale if waited_s < 14 else positions(connection)

        monkeypatch.setattr(Connection, "account", lambda connection: replace(account(connection), cash=Decimal(1)))
        monkeypatch.setattr(Connection, "positions", lagging)
        read_account(gateway)
        assert protect(gateway, "AAA")
    assert not world.exchange.live
