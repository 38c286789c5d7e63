"""Each page answers the question that it raises, on a phone and on a desktop."""

import re
import shutil
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

import pytest

import bot
from bot.adapters.stores.folder import FolderStore
from bot.analytics.shadow_record import ShadowFiles
from bot.core.text import dollars, percent
from tests.site.test_browser import visit
from tests.site.test_league import badge
from tests.site.test_truth import rows_of
from tests.support import cli
from tests.support.live_desk import LiveDesk
from tests.support.live_portfolio import LivePortfolio
from tests.support.markets import flat, rising, write_folder
from tests.support.proxy import Proxy


@pytest.fixture(scope="module")
def moments(build, tmp_path_factory):
    """The sites of a desk in review mode: while its plan waits, after the merge, and with AAPL past its target."""
    folder, sites = tmp_path_factory.mktemp("moments"), {}
    with Proxy() as proxy, pytest.MonkeyPatch.context() as patch:
        proxy.route(patch)
        live = LiveDesk(folder, proxy, remote=False)

        def keep(name):
            patch.setattr("bot.app.sites.SystemClock.now", lambda _: live.now())
            sites[name] = build(shutil.copytree(live.owner, folder / name))

        live.replace("policy/profiles/cautious.toml", 'mode = "auto"', 'mode = "review"')
        live.run("08:05")
        keep("waiting")
        live.edit({"memory/cautious/plans/2026-03-02-1.json": live.read("memory/cautious/pending/2026-03-02-1.json")})
        keep("merged")
        live.run("09:35").ok()
        live.at("12:30").set_price("AAPL", 260)  # A target does not sell shares on the day that they were bought.
        live.run().ok()
        keep("past its target")

        live = LivePortfolio(folder / "portfolio", proxy, remote=False).follow("{'AAA': 0.6, 'BBB': 0.3}")
        live.replace("policy/profiles/cautious.toml", 'mode = "auto"', 'mode = "review"')
        live.run("08:05")
        keep("rebalance waiting")
    return sites


@pytest.fixture(scope="module")
def two_markets(build, tmp_path_factory):
    """`cautious` trades AAA. `crypto` buys a coin with fees on each side, until a gap down meets its stop."""
    folder = tmp_path_factory.mktemp("two_markets")
    days = ("--from", "2025-03-03", "--to", "2025-03-07", "--out", folder / "out")
    stocks = write_folder(folder / "stocks", {"AAA": rising()})
    cli.bullpen("backtest", "--data", stocks, "--profile", "cautious", *days).ok()
    (folder / "coins").mkdir()
    rows = ["date,open,high,low,close,volume"]
    for number in range(430):
        day = date(2024, 1, 3) + timedelta(number)
        price = (40_000 + 100 * number) * (0.7 if str(day) >= "2025-03-06" else 1)
        rows.append(f"{day},{price},{price * 1.01},{price * 0.99},{price},1e9")
    (folder / "coins/BTC-USD.csv").write_text("\n".join(rows))
    cli.bullpen("backtest", "--data", folder / "coins", "--profile", "crypto", *days).ok()
    return build(folder / "out")


def test_score_says_that_the_lead_was_corrected_for_exposure(reader, demo):
    days = ShadowFiles(FolderStore(demo.desk), "cautious").read().days
    own = sum(day.replay_exposure for day in days) / len(days)
    plain = 100 * 252 * sum(day.replay_return - day.pickers_return for day in days) / len(days)
    told = reader.open(demo, "score.html")
    assert f"corrected for exposure and beta. The plans had {own:.0%} exposure" in told
    assert f"lead of {percent(plain)} a year becomes " in told and "Evidence of a lead" in told


def test_a_search_finds_another_profiles_symbol_and_prefers_the_readers_own(reader, two_markets, demo):
    both = {path.name for path in demo.out.glob("aggro/symbol-*")} & {path.name for path in demo.out.glob("cautious/*")}
    for built, start, found in (
        (two_markets, "cautious/holdings.html", "crypto/symbol-BTC-USD.html"),
        (demo, "aggro/holdings.html", f"aggro/{min(both)}"),
    ):
        visit(reader.page, built, start)
        reader.page.get_by_label("Find a symbol").fill(re.search(r"symbol-(.*)\.html", found)[1].lower())
        reader.page.keyboard.press("Enter")
        reader.page.wait_for_url(f"**/{found}")


def test_a_coins_fills_and_fees_add_up_to_its_result_and_its_stop_gives_a_reason(reader, two_markets):
    bought, *_, sold = fills = rows_of(two_markets, "fills", "crypto")
    (trade,) = rows_of(two_markets, "trades", "crypto")
    visit(reader.page, two_markets, f"crypto/trade-BTC-USD-{trade['opened']}.html")
    *amounts, total = (Decimal(re.sub("[$,]", "", each).replace("−", "-")) for each in reader.texts(".sums td"))
    assert sum(amounts) == total == Decimal(trade["profit"]) and "Corporate" not in reader.text(".sums")
    assert f"Fee of {bought['fee_qty']} BTC-USD" in reader.text(".sums")
    assert f"Fees in cash {dollars(-sum(Decimal(each['fee']) for each in fills))}" in reader.text(".sums")
    assert sold["reason"] == "stop" and re.search(r"by its stop\. Why: The price fell", reader.text(".story"))


def test_a_plan_is_on_the_overview_for_as_long_as_it_awaits_review(reader, moments):
    told = reader.open(moments["waiting"], "index.html")
    assert "Plan 2026-03-02-1 awaits your review until 2 Mar 2026, 12:05 EST: buy AAPL." in told
    told = reader.open(moments["rebalance waiting"], "index.html")
    assert re.search("A rebalance awaits your review until .*: AAA 60.0%, BBB 30.0%", told)
    assert "awaits your review" not in reader.open(moments["merged"], "index.html")
    reader.page.clock.set_fixed_time(datetime(2026, 3, 2, 17, 6, tzinfo=UTC))
    assert "awaits your review" not in reader.open(moments["waiting"], "index.html")


def test_a_holding_past_its_target_is_due(reader, moments):
    assert re.search(
        r"Due to be sold: it is past \$2\S+, the target", reader.open(moments["past its target"], "holdings.html")
    )


def test_a_damaged_ledgers_badge_says_so(reader, build, moments, tmp_path):
    desk = shutil.copytree(moments["past its target"].desk, tmp_path / "desk")
    (ledger := desk / "memory/cautious/ledger/2026-03.jsonl").write_text(ledger.read_text().replace("AAPL", "MSFT", 1))
    built = build(desk)
    assert "The records of cautious cannot be read" in reader.open(built, "index.html")
    assert badge(built) == "Bullpen · paper | cautious: records unreadable"


def test_a_foreign_backtest_is_shown_in_its_currency_and_against_its_own_benchmark(reader, build, tmp_path):
    data = write_folder(tmp_path / "data", {"SAP.DE": rising(), "EXS1.DE": flat()})
    (tmp_path / "idea.py").write_text('def weights(market, book):\n    return {} if book.weights else {"SAP.DE": 1}\n')
    given = {"start": "2025-03-03", "end": "2025-03-07", "benchmark": "EXS1.DE", "out": tmp_path / "out"}
    profit = sum(each["profit"] for each in bot.backtest(data, strategy=tmp_path / "idea.py", **given).trades)
    built = build(tmp_path / "out")
    for path in ("index.html", "portfolio/score.html", "portfolio/trades.html"):
        visit(reader.page, built, path)
        assert "SPY" not in reader.text() and "$" not in reader.text(), path
    assert f"Profit {dollars(profit, signed=True).replace('$', '€')}" in reader.text("dl")
    assert "portfolio against EXS1.DE" in reader.open(built, "index.html")
    assert "€" in (status := repr(bot.open_desk(tmp_path / "out").status())) and "$" not in status
