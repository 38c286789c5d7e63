"""The scenarios of orders and books that the local broker can stage, through `bullpen run --data`."""

import json
import shutil
from datetime import date
from decimal import Decimal

import pytest

from bot.adapters.brokers.local import LocalBroker
from tests.support import cli
from tests.support.desk_rig import RecordedDesk
from tests.support.markets import flat, rising, scaled, write_folder

MONDAY, TUESDAY = "2025-03-03", "2025-03-04"


@pytest.fixture
def trading(tmp_path):
    def make(prices=None, **tables):
        data = write_folder(tmp_path / "data", (prices or {"AAA": rising()}) | {"SPY": flat()}, **tables)
        return RecordedDesk(tmp_path, data, date.fromisoformat(MONDAY))

    return make


def orders(desk, side, type=None):
    books = desk.books()
    every = [*books["ended"].values(), *books["working"].values()]
    return [order for order in every if order["side"] == side and type in (None, order["type"])]


def held(desk):
    """Checks on the way that the ledger agrees, and that every share has its stop."""
    books = desk.books()
    positions = {symbol: Decimal(position["qty"]) for symbol, position in books["positions"].items()}
    stops = [order for order in books["working"].values() if order["client_id"].startswith("bp")]
    assert positions == {s: sum(Decimal(o["qty"]) for o in stops if o["symbol"] == s) for s in positions}
    shown = cli.bullpen("ledger", "show", "--profile", "cautious", "--json", "--desk", desk.owner).json
    assert Decimal(shown["cash"]) == Decimal(books["cash"])
    assert {row["symbol"]: Decimal(row["qty"]) for row in shown["positions"]} == positions
    return positions


def edit_books(desk, change):
    change(books := desk.books())
    desk.edit({"memory/cautious/broker.json": json.dumps(books)})


def die_after(desk, method, when):
    """Runs, and leaves the desk as its files were just after the broker's first such call."""
    real, remains = getattr(LocalBroker, method), desk.owner.with_name("remains")

    def call(*arguments):
        answer = real(*arguments)
        if not remains.exists():
            shutil.copytree(desk.owner, remains)
        return answer

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(LocalBroker, method, call)
        desk.run(when).ok()
    desk.owner = remains
    assert desk.books()["positions"]
    assert not desk.books()["working"]


def test_two_runs_that_overlap_send_one_order(trading):
    desk = trading()
    desk.run("08:00").ok()
    runs = [cli.start("run", "--profile", "cautious", *desk.at("09:35").where()) for _ in range(2)]
    said = [run.communicate() for run in runs]
    assert [run.returncode for run in runs] == [0, 0], said
    assert len(orders(desk, "buy")) == len(held(desk)) == 1


def test_a_plan_edited_after_its_buy_filled_buys_nothing_more(trading):
    desk = trading()
    desk.run("09:35").ok()
    path, plan = desk.plan()
    plan["intents"][0]["qty"] = "90"
    desk.edit({path: json.dumps(plan)})
    desk.run("12:30").ok()
    assert len(orders(desk, "buy")) == 1


def test_a_death_between_the_fill_and_the_stop_is_mended_by_the_next_run(trading):
    die_after(desk := trading(), "submit", "09:35")
    desk.run("09:40").ok()
    assert len(orders(desk, "buy")) == len(held(desk)) == 1


def test_a_death_between_cancelling_the_stop_and_selling_is_finished_by_the_next_run(trading):
    desk = trading({"AAA": scaled(rising(), TUESDAY, 0.92)})
    desk.run("09:35").ok()
    die_after(desk, "cancel", "Tue 09:35")
    desk.run("09:40").ok()
    assert not held(desk)


def test_a_symbol_gets_a_third_stop_and_a_second_sale_in_one_day(trading):
    prices = rising()
    prices[TUESDAY][2:] = [prices[MONDAY][0] * 0.925] * 2
    desk = trading({"AAA": prices})
    desk.run("09:35").ok()

    def cancel_by_hand(books):
        books["ended"] |= {id_: order | {"status": "cancelled"} for id_, order in books["working"].items()}
        books["working"] = {}

    for when in ("Tue 09:35", "10:00"):
        edit_books(desk, cancel_by_hand)
        desk.run(when).ok()
    desk.plan_sales({"action": "trim", "symbol": "AAA", "qty": 4})
    desk.run("11:00").ok()
    assert len(orders(desk, "sell")) == 5
    desk.run("15:59").ok()
    assert len(orders(desk, "sell", "market")) == 2
    assert not held(desk)


def test_a_manual_order_elsewhere_does_not_hold_up_the_loss_cut(trading):
    desk = trading({"AAA": scaled(rising(), TUESDAY, 0.92), "BBB": flat()})
    desk.run("09:35").ok()
    desk.at("Tue 09:00")
    manual = {"id": "m1", "client_id": "mine", "symbol": "BBB", "side": "buy", "type": "limit", "qty": "1"}
    manual |= {"filled_qty": "0", "status": "working", "limit_price": "100"}
    edit_books(desk, lambda books: books.update(working=books["working"] | {"m1": manual}, at=desk.now().isoformat()))
    desk.run("09:35").ok()
    assert not held(desk)
    assert list(desk.books()["working"]) == ["m1"]
    assert desk.alerts() == ["FOREIGN_ORDER"]


def test_a_position_that_vanishes_keeps_its_stop_and_does_not_hold_up_a_loss_cut(trading):
    desk = trading({"AAA": scaled(rising(), TUESDAY, 0.92), "BBB": rising()})
    desk.run("09:35").ok()
    edit_books(desk, lambda books: books["positions"].pop("BBB"))
    desk.run("Tue 09:35")
    assert not desk.books()["positions"]
    assert [order["symbol"] for order in desk.books()["working"].values()] == ["BBB"]
    assert desk.alerts() == ["POSITION_MISMATCH"]


def test_a_stop_that_a_gap_has_fired_leaves_no_sale_and_no_short(trading):
    desk = trading({"AAA": scaled(rising(), TUESDAY, 0.85)})
    desk.run("09:35").ok()
    desk.run("Tue 09:35").ok()
    assert [(order["type"], order["status"]) for order in orders(desk, "sell")] == [("trailing_stop", "filled")]
    assert not held(desk)


def test_a_gap_above_the_plans_maximum_buys_nothing(trading):
    desk = trading({"AAA": scaled(rising(), MONDAY, 1.05)})
    assert [violation["code"] for violation in desk.run("09:35").ok().json["violations"]] == ["MAX_PRICE"]
    assert not orders(desk, "buy")


def test_a_top_up_gets_its_own_stop_and_the_old_one_rests(trading):
    desk = trading()
    desk.run("09:35").ok()
    before = held(desk)["AAA"]
    desk.at("Tue 09:00").plan_buy("AAA", 10, 120)
    desk.run("09:35").ok()
    assert held(desk) == {"AAA": before + 10}
    assert [order["status"] for order in orders(desk, "sell")] == ["working", "working"]


def test_a_split_is_applied_and_causes_no_sale(trading):
    desk = trading({"AAA": scaled(rising(), TUESDAY, 0.5)}, splits=[f"AAA,{TUESDAY},2"])
    desk.run("09:35").ok()
    before = held(desk)["AAA"]
    desk.run("Tue 09:35").ok()
    assert held(desk) == {"AAA": 2 * before}


def test_a_trim_after_a_decline_keeps_the_floor(trading):
    desk = trading({"AAA": scaled(rising(), TUESDAY, 0.96)})
    desk.run("09:35").ok()
    desk.at("Tue 09:00").plan_sales({"action": "trim", "symbol": "AAA", "qty": 20})
    desk.run("09:35").ok()
    old, new = (Decimal(order["stop_price"]) for order in orders(desk, "sell") if order["type"] != "market")
    assert new >= old
    assert held(desk)


def test_the_report_warns_of_a_holdings_earnings_tomorrow(trading):
    desk = trading(earnings=["AAA,2025-03-07"])
    desk.run("09:35").ok()
    desk.run("Thu 16:20").ok()
    assert "AAA reports earnings on 2025-03-07" in desk.journal()


def test_a_dotted_symbol_is_one_symbol_throughout(trading):
    desk = trading({"BRK-B": rising()}, earnings=["BRK.B,2025-04-25"])
    desk.run("09:35").ok()
    assert list(held(desk)) == ["BRK.B"]
    assert "BRK_B" in orders(desk, "buy")[0]["client_id"]
    assert "BRK.B at" in desk.journal().replace("\\", "")
