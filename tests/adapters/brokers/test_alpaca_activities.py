import random
from datetime import date, timedelta
from decimal import Decimal

import pytest

from bot.core.orders import CashFlow, Execution, ShareMove
from tests.support.alpaca_rig import DAY_S, HOUR_S, AlpacaRig

TODAY = date(2026, 3, 3)


class Importer:
    """Imports as the ledger does: the latest activity is the cursor, and ids are forgotten after ten days."""

    def __init__(self, rig):
        self.rig, self.seen, self.found = rig, {}, []
        self.cursor, self.cash = rig.broker.history().cursor, rig.broker.account().cash

    def catch_up(self):
        now = self.rig.clock.now()
        self.seen = {key: at for key, at in self.seen.items() if now - at < timedelta(days=10)}
        new = [found for found in self.rig.broker.activities(self.cursor) if found.id not in self.seen]
        for found in new:
            self.seen[found.id] = now
            self.found.append(found)
            self.cursor = max(reversed(self.found), key=lambda activity: activity.at).id
            if isinstance(found, Execution):
                self.cash += found.qty * found.price * (1 if found.side == "sell" else -1)
            elif isinstance(found, CashFlow):
                self.cash += found.amount
        return new


@pytest.fixture
def rig(proxy):
    return AlpacaRig(proxy)


@pytest.mark.parametrize("timed", [True, False])
def test_a_late_fee_is_found_and_nothing_from_before_the_ledger_is(rig, timed):
    rig.books.post("FEE", "-0.50", timed=timed)
    rig.books.hold("AAPL", 10, 200)
    importer = Importer(rig)
    assert importer.catch_up() == []
    rig.books.hold("AAPL", -4, 210)
    assert [fill.qty for fill in importer.catch_up()] == [4]
    rig.clock.sleep(DAY_S)
    rig.books.post("FEE", "-0.02", TODAY, timed=timed)
    assert [(fee.kind, fee.amount) for fee in importer.catch_up()] == [("fee", Decimal("-0.02"))]
    rig.clock.sleep(30 * DAY_S)
    assert importer.catch_up() == []


def test_a_fee_is_found_after_a_month_without_a_run(rig):
    importer = Importer(rig)
    rig.books.hold("AAPL", 10, 200)
    importer.catch_up()
    rig.clock.sleep(DAY_S)
    rig.books.post("FEE", "-0.02", TODAY)
    rig.clock.sleep(30 * DAY_S)
    assert [fee.kind for fee in importer.catch_up()] == ["fee"]


def test_a_new_accounts_starting_cash_is_not_counted_twice(rig):
    rig.books.created_at = rig.clock.now()
    rig.books.activities.clear()
    importer = Importer(rig)
    rig.clock.sleep(DAY_S)
    rig.books.post("JNLC", 100_000, TODAY)
    assert importer.catch_up() == []


def test_activities_are_paged_to_the_end(rig):
    importer = Importer(rig)
    for _ in range(230):
        rig.books.hold("F", 1, 12)
    assert len(importer.catch_up()) == 230


def test_each_kind_of_row_is_named_and_a_cancelled_one_is_left_out(rig):
    importer = Importer(rig)
    for kind in ("DIV", "DIVFEE", "INT", "CSW", "MA"):
        rig.books.post(kind, "1.25")
    rig.books.post("FEE", "-9", status="canceled")
    rig.books.post("SPLIT", 0, symbol="F", qty="10")
    *flows, split = importer.catch_up()
    assert [flow.kind for flow in flows] == ["dividend", "fee", "interest", "transfer", "unknown"]
    assert split == ShareMove(split.id, split.at, "split", "F", 10)


def test_past_equity_is_dated_in_new_york(rig):
    rig.books.hold("AAPL", 10, 200)
    rig.set_price("AAPL", 210)
    rig.clock.sleep(DAY_S)
    days = rig.broker.history().daily_equity
    assert days[-2:] == [(date(2026, 3, 2), 100_000), (TODAY, 100_100)]
    assert days[0][0] == date(2026, 2, 2)


@pytest.mark.parametrize("seed", range(4))
def test_cash_agrees_to_the_cent_whenever_runs_come(rig, seed):
    chance, importer = random.Random(seed), None
    for step in range(50):
        rig.clock.sleep(chance.choice([0, 1, HOUR_S, DAY_S, 12 * DAY_S]))
        if chance.random() < 0.5:
            symbol = chance.choice(["F", "SPY261130P00721000"])
            rig.books.hold(symbol, chance.choice([-3, 2, 5]), Decimal(chance.randrange(100, 2000)) / 100)
        else:
            timed = chance.random() < 0.5
            day = rig.clock.now().date() - timedelta(days=chance.randrange(3))
            rig.books.post("FEE", Decimal(-chance.randrange(1, 99)) / 100, day, timed=timed)
        if step == 10:
            importer = Importer(rig)
        elif importer and (chance.random() < 0.5 or "created_at" not in rig.books.activities[-1][1]):
            importer.catch_up()
            assert importer.cash == rig.books.cash
