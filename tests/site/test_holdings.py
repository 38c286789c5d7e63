"""The pages, `status` and `score` on a paused desk, with the owner's own shares, and after corporate actions."""

import re
from decimal import Decimal

import pytest

from bot.adapters.stores.folder import FolderStore
from bot.analytics.audit import read_published
from tests.site.conftest import Reader
from tests.site.test_browser import PHONE
from tests.site.test_truth import rows_of
from tests.support.live_desk import LiveDesk


@pytest.fixture
def desk(tmp_path, proxy):
    return LiveDesk(tmp_path, proxy, remote=False)


@pytest.fixture
def reader(page):
    page.set_viewport_size({"width": PHONE, "height": 800})
    page.clock.set_fixed_time("2026-03-02")
    return Reader(page)


def buy_24_aapl_at_200(desk):
    desk.run("12:30").ok()
    desk.control("STATUS: RISK_OFF")
    desk.run("16:20").ok()
    assert desk.books.covered("AAPL") == 24
    desk.at("Tue 10:00")


def status(desk):
    return " ".join(desk.bullpen("status", "--profile", "cautious").ok().out.split())


def performance(desk):
    return desk.bullpen("score", "--json").ok().json["profiles"]["cautious"]["performance"]


def test_a_paused_desk_sells_only_by_the_stop(desk, build, reader):
    buy_24_aapl_at_200(desk)
    desk.control("STATUS: PAUSED")
    desk.set_price("AAPL", 184)
    desk.run("12:30").ok()
    holdings = reader.open(build(desk.owner), "holdings.html")
    assert "On a fall, sold at $180.00 by the stop" in holdings and "are off" in holdings
    assert not any(words in holdings for words in ("Due to be sold", "$186.00", "Target"))
    assert "$180.00 by the stop. The loss cut is off" in status(desk)
    desk.control("STATUS: RISK_OFF")
    assert "$186.00 by the loss cut" in status(desk)


def test_the_owners_gain_is_no_part_of_the_desks(desk, build, reader):
    desk.books.hold("KO", 100, 150)
    desk.books.cash -= 5000  # The account opens at $100,000, with KO at $200.
    buy_24_aapl_at_200(desk)
    desk.set_price("KO", 237)
    desk.set_price("AAPL", 208)
    desk.run("12:30").ok()
    assert "Gain +$192 Deposits $0 The owner's own shares made $3,700" in reader.open(build(desk.owner), "index.html")
    desk.run("Fri 16:20").ok()
    own, built = performance(desk), build(desk.owner)
    assert (own["profit"], own["owners_profit"]) == (192, 3700)
    assert own["return_pct"] == pytest.approx(0.192) and own["mean_exposure_pct"] < 5
    assert read_published(FolderStore(desk.owner), "cautious").performance.profit == 192
    assert desk.events("Reviewed")[0]["period"]["return_pct"] == 0.19
    overview = reader.open(built, "index.html")
    assert "Return +0.2%" in overview and "The agents +0.2%" in overview and "Corrections" not in overview
    assert "cautious +0.2%" in built.text("badge.svg") and "KO" not in reader.text(".trade-list")
    assert "100 at $150.00" in reader.open(built, "symbol-KO.html")


def test_a_shared_symbol_has_two_costs_and_the_desks_sale_is_its_trade(desk, build, reader):
    buy_24_aapl_at_200(desk)
    desk.books.hold("AAPL", 30, 250)
    desk.run("12:30").ok()
    holdings = reader.open(build(desk.owner), "holdings.html")
    assert "24 at $200.00" in holdings and "another 30 at $250.00 (−20.0%)" in holdings
    assert re.search(r"AAPL 24 \$200.00 \+?0.0% .* AAPL 30 \$200.00 −20.0% yours", status(desk))
    desk.set_price("AAPL", 185)
    assert "360.00" in desk.at("13:00").bullpen("run", "--profile", "cautious").ok().out
    desk.run("16:20").ok()
    show = ("ledger", "show", "--profile", "cautious")
    for moment in ((), ("--at", desk.today())):
        told = " ".join(desk.bullpen(*show, *moment).ok().out.split())
        assert re.search(r"desk's shares Realised profit \W+360.00.* owner's shares .* AAPL 30 \$250.00", told), told
    assert Decimal(desk.bullpen(*show, "--json").json["owner"]["realised"]) == 0
    built, own = build(desk.owner), performance(desk)
    assert (own["profit"], own["owners_profit"], own["trades"]) == (24 * -15, 30 * -65, 1)
    assert "30 at $250.00" in reader.open(built, "holdings.html")
    assert "Closed 1 Won 0 Profit −$360.00" in reader.follow("Trades")
    assert "Sold by the loss cut on 3 Mar 2026. Result −$360.00" in reader.follow("AAPL")
    desk.at("Wed 10:00").books.manual("sell", "AAPL", 30)
    desk.run("16:20").ok()
    assert [Decimal(row["profit"]) for row in rows_of(build(desk.owner), "trades")] == [-360]
    assert re.findall(r"Result\W+([\d,.]+)", desk.journal()) == ["360.00"]
    (lesson,) = desk.read("memory/cautious/lessons/2026-03.jsonl").splitlines()
    assert '"return_pct":-7.5,' in lesson and '"thesis":""' not in lesson


def test_the_loss_cut_stays_on_the_desks_cost_after_the_owner_has_sold(desk):
    buy_24_aapl_at_200(desk)
    desk.books.hold("AAPL", 30, 250)
    desk.run().ok()
    desk.books.manual("sell", "AAPL", 30)
    desk.run("11:00").ok()
    assert desk.books.positions == {"AAPL": 24} and "$186.00 by the loss cut" in status(desk)
    desk.at("2026-04-01 10:00").set_price("AAPL", 185)
    desk.run().ok()
    assert re.findall(r"Result\W+([\d,.]+)", desk.read("memory/cautious/journal/2026-04.md")) == ["360.00"]


def test_shares_that_are_handed_over_count_from_that_moment(desk):
    desk.books.hold("KO", 10, 150)
    buy_24_aapl_at_200(desk)
    desk.set_price("KO", 210)
    desk.hand_over("KO")
    desk.run("12:30").ok()
    desk.set_price("KO", 213)
    desk.run("16:20").ok()
    own = performance(desk)
    assert (own["profit"], own["owners_profit"]) == (30, 100)


def test_a_missed_split_is_one_marked_figure_on_every_page(troubled, reader):
    for path in ("index.html", "score.html"):
        told = reader.open(troubled, path)
        assert "A missed split of MSFT changed the equity by −$2,400" in told and "Paid in" not in told
    for path in ("index.html", "trades.html", "symbols.html", "symbol-MSFT.html", "trade-MSFT-2026-03-02.html"):
        told = reader.open(troubled, path)
        assert "−$2,400 from a missed split is left out" in told
        assert not re.search(r"−\$2,400(?! from a missed|, which is no gain|.00, is not a real)", told)
    (sold,) = (row for row in rows_of(troubled, "trades") if row["symbol"] == "MSFT")
    assert Decimal(sold["profit"]) == 24 * (2 * 100 - 200)


def test_a_renamed_trade_has_one_result_under_both_symbols(eventful, reader):
    for symbol, other in (("AAPL", "APPL"), ("APPL", "AAPL")):
        told = reader.open(eventful["actions"], f"symbol-{symbol}.html")
        assert f"Result +$960 Includes a trade that also shows under {other}" in told
