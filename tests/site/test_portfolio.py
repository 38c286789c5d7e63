"""A portfolio's pages and tables, and those of a desk from release 0.2.0, in which weights posed as a debate."""

import re
import shutil
from pathlib import Path

import pytest

import bot
from bot.adapters.stores.folder import FolderStore
from bot.core.calendar import Calendar
from bot.core.market import STOCKS
from bot.ledger.history import History
from bot.reports.comments import rebalance_review_body
from bot.reports.markdown import render_day
from bot.reports.timeline import timeline
from bot.routines.plan_store import PlanStore
from tests.site.test_browser import DESKTOP, OPEN_SOME, OVERFLOW, PHONE, SMALL_PHONE, serious_findings, visit
from tests.support import cli
from tests.support.live_desk import LiveDesk
from tests.support.portfolio_desk import DEBATE_WORDS, follow
from tests.support.proxy import Proxy

OLD_DESK = Path(__file__).parents[1] / "reports" / "weights_0_2_0"


def words(built, path):
    return " ".join(re.sub(r"(?s)<(style|script)>.*?</\1>|<[^>]+>", " ", built.text(path)).split())


def all_words(built, profile):
    return " ".join(words(built, each.relative_to(built.out)) for each in built.out.glob(f"{profile}/*.html"))


@pytest.fixture(scope="module")
def portfolio(build, tmp_path_factory):
    """It buys AAPL and MSFT, and the next day drops MSFT for KO, which the limit on new positions holds back."""
    with Proxy() as proxy, pytest.MonkeyPatch.context() as patch:
        proxy.route(patch)
        desk = LiveDesk(tmp_path_factory.mktemp("portfolio"), proxy, rising=("AAPL", "MSFT"), remote=False)
        weights = "{'AAPL': 0.5, 'MSFT' if market.day.day > 20 or not book.weights else 'KO': 0.1}"
        follow(desk, weights, position_pct=20, new_positions_a_week=2)
        for when in ("09:35", "16:30", "Tue 09:35", "16:30"):
            desk.run(when, profile="portfolio").ok()
    return build(desk.owner)


def test_decisions_show_each_weight_each_sale_and_what_was_held_back(portfolio):
    text = words(portfolio, "portfolio/decisions.html")
    assert "Rebalance of mix: 1 sale for $" in text and "allows 20.0% in AAPL, not the strategy" in text
    assert re.search(r"MSFT 0% 0% Sold 49 at \$\S+ Result", text) and re.search(r"AAPL 50.0% 19.8% Bought 99 at", text)
    assert re.search(r"KO 10.0% 0% The week\S+s new positions were used up", text)
    assert not DEBATE_WORDS.search(all_words(portfolio, "portfolio"))
    assert "Funnel" not in words(portfolio, "index.html") and "mix" in words(portfolio, "index.html")


def test_a_holding_with_stops_off_is_no_alarm(portfolio):
    text = words(portfolio, "portfolio/holdings.html")
    assert "Stops are off in this profile" in text and "Wanted, and not yet bought: KO." in text
    assert all('class="callout bad"' not in portfolio.text(f"portfolio/{n}.html") for n in ("holdings", "symbol-AAPL"))


def test_the_table_of_weights_agrees_with_the_fills(portfolio):
    tables = bot.open_desk(portfolio.desk).results("portfolio")
    last = {row["symbol"]: row for row in tables.weights}
    assert (last["AAPL"]["wanted"], last["AAPL"]["allowed"], last["KO"]["held_back"]) == (0.5, 0.2, "NEW_POSITIONS")
    value = sum(fill["qty"] * fill["price"] for fill in tables.fills if fill["symbol"] == "AAPL")
    assert last["AAPL"]["reached"] == pytest.approx(value / tables.equity[-1]["equity"], abs=1e-3)


def test_a_portfolios_pages_fit_a_phone_and_can_be_read(page, portfolio):
    for name in ("holdings", "decisions", "symbol-AAPL", "funnel"):
        visit(page, portfolio, f"portfolio/{name}.html")
        page.evaluate(OPEN_SOME)
        for width in (DESKTOP, PHONE, SMALL_PHONE):
            page.set_viewport_size({"width": width, "height": 800})
            assert page.evaluate(OVERFLOW) == 0, (name, width)
        assert not serious_findings(page)


def test_an_old_desk_shows_no_invented_role_or_target(build, tmp_path):
    desk = cli.new_desk(tmp_path)
    shutil.copytree(OLD_DESK, desk / "memory" / "cautious", dirs_exist_ok=True)
    built, plans = build(desk), PlanStore(FolderStore(desk), "cautious")
    replayed = History(FolderStore(desk), "cautious").whole()
    journal = "".join(map(render_day, timeline(replayed.entries(), Calendar(STOCKS), "cautious")))
    plan, packet = plans.plan("2025-03-04-1"), plans.packet("2025-03-04-1")
    assert plan.intents[0].target == 10**9 and packet.studies[0].turns[0].role == "research_manager"
    offer = rebalance_review_body(plan, packet, replayed.book, "noon")
    status = cli.bullpen("status", "--desk", desk).ok().out
    for text in (all_words(built, "cautious"), journal, offer, status):
        assert not DEBATE_WORDS.search(text) and "BBB" in text
    assert re.search(r"AAA 0% Sold \d+ at", words(built, "cautious/decisions.html"))


def test_each_of_several_stops_says_how_many_shares_it_sells(build, tmp_path, proxy):
    desk = LiveDesk(tmp_path, proxy, remote=False)
    follow(desk, "{'AAPL': 0.3 if book.weights else 0.1}", trailing_stop_pct=10).run("09:35", profile="portfolio").ok()
    desk.at("15:00").set_price("AAPL", 220)
    desk.at("Tue 09:00").set_price("AAPL", 205)
    desk.run("09:35", profile="portfolio").ok()
    first, second = (order.qty for order in desk.books.open_orders("AAPL"))
    high, low = f"$198.00 by the stop for {first} of them", rf"\$184\.5\d by the stop for {second} of them"
    status = " ".join(desk.bullpen("status").ok().out.split())
    assert high in status and re.search(low, status)
    text = words(build(desk.owner), "portfolio/holdings.html")
    assert f"On a fall, sold at {high}" in text and re.search(low, text) and f"sells {second}," in text
