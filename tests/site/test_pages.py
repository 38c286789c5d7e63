import gzip
import html
import re
import shutil
from datetime import date
from xml.etree import ElementTree

import pytest
from msgspec.structs import replace

from bot.core.text import percent
from bot.gateway.reconcile import ISSUES
from bot.reports import scoreboard
from bot.reports.incidents import KINDS
from bot.reports.journal import LABELS
from bot.reports.refusals import BROKEN_RULES
from bot.reports.site.charts import Series, draw, spread
from bot.reports.site.wording import web_link
from bot.risk.buying import RULES
from tests.support import cli
from tests.support.live_desk import LiveDesk
from tests.support.markets import one_stock
from tests.support.site_desks import PRIVATE


def words(built, path):
    body = re.sub(r"<(style|script)>.*?</\1>", "", built.text(path), flags=re.DOTALL)
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", body)).split())


def every_page(built):
    return [path.relative_to(built.out) for path in built.out.rglob("*.html")]


def test_the_overview_shows_the_figures_that_score_gives(demo):
    overview = words(demo, "index.html")
    for board in cli.bullpen("score", "--desk", demo.desk, "--json").ok().json["profiles"].values():
        own = board["performance"]
        figures = (percent(own[name]) for name in ("return_pct", "benchmark_return_pct", "max_drawdown_pct"))
        assert "Return {} SPY {} Max drawdown {}".format(*figures) in overview and board["sentence"] in overview


def test_a_lead_and_a_lag_are_told_apart_on_the_pages_and_the_badge(demo, build, monkeypatch):
    verdict_of = scoreboard.verdict_of
    found = iter([{"standing": "ahead", "evidence_ahead": 5e6}, {"standing": "behind", "evidence_behind": 50.0}])
    monkeypatch.setattr(scoreboard, "verdict_of", lambda *given: replace(verdict_of(*given), **next(found)))
    built = build(demo.desk)
    standings = re.findall(r'class="standing (\w*)">([^<]*)', built.text("index.html"))
    assert standings == [("up", "Ahead of luck"), ("down", "Behind luck")]
    assert "Evidence of a lead over 1,000 of 40 needed" in words(built, "cautious/score.html")
    assert "Evidence of a lag 50.00 of 40 needed" in words(built, "aggro/score.html")
    assert re.search(r"cautious \S+ · ahead of luck \| aggro \S+ · behind luck", built.text("badge.svg"))


def test_every_idea_has_its_decision_with_its_research(demo):
    ideas = cli.bullpen("score", "--desk", demo.desk, "--json").json["profiles"]["cautious"]["ideas"]
    months = "".join(path.read_text() for path in demo.out.glob("cautious/decisions-*.html"))
    assert months.count('class="decision"') == months.count("<h3>Judge</h3>") == len(ideas) > 100
    assert "MAX_PRICE: ask" in months


def test_every_link_leads_to_a_file_and_a_place_in_it(demo):
    texts = {path: path.read_text() for path in demo.out.rglob("*.*")}
    for path in demo.out.rglob("*.html"):
        for file, place in re.findall(r'<a [^>]*href="([^"#]*)#?([^"]*)"', texts[path]):
            is_filter = "=" in place
            assert (f'id="{place}"' if place and not is_filter else "") in texts[(path.parent / file).resolve()], (
                path,
                file,
            )


def test_synthetic_results_are_labelled_everywhere_and_never_stale(demo):
    assert all(LABELS["synthetic"] in demo.text(path) for path in every_page(demo))
    assert "synthetic" in ElementTree.parse(demo.out / "badge.svg").getroot().get("aria-label")
    assert all(",synthetic" in line for line in demo.text("aggro/fills.csv").splitlines()[1:])
    assert "out of date" not in words(demo, "index.html")


def test_a_trade_that_missed_a_split_is_labelled_and_the_corrected_return_is_not(troubled):
    assert "MSFT −$2,400 from a missed split is left out" in words(troubled, "cautious/trades.html")
    assert "AAPL −$" not in words(troubled, "cautious/trades.html")
    assert "distorted" not in troubled.text("badge.svg") + words(troubled, "index.html")


def test_the_first_releases_desk_is_shown_with_its_uncorrected_split_labelled(build):
    built = build(cli.ROOT / "tests/releases/0.1.0/desk")
    pages = [path for path in every_page(built) if path.parts[0] in ("cautious", "index.html")]
    assert all("distorted by a split of" in built.text(path) for path in pages)
    assert "split-distorted" in built.text("badge.svg")


def test_a_top_up_joins_its_trade_and_moves_the_loss_cut_to_the_new_cost(tmp_path, proxy, build):
    live = LiveDesk(tmp_path, proxy, remote=False)
    live.run("09:35").ok()
    live.at("Tue 09:40").set_price("AAPL", 204)
    live.run().ok()
    live.plan_buy("AAPL", 8, 205)
    live.run("09:50").ok()
    story = words(build(live.owner), "cautious/trade-AAPL-2026-03-02.html")
    assert "On a fall, sold at $186.93 by the loss cut" in story  # 7% under the cost of $201.
    assert re.search(r"Bought 24 .* risen to \$183.60\. .*Bought 8 AAPL .* at \$186.93 .* A stop on 8", story)


def test_every_alert_has_a_remedy_and_every_rule_its_words():
    source = "".join(path.read_text() for path in (cli.ROOT / "bot").rglob("*.py"))
    raised = re.findall(r'(?:ledger\.alert\(|_alert_on_failure\(desk, |ALERT = )\s*"([A-Z_]+)"', source)
    assert len(raised) > 10 and {*raised, *ISSUES} - {code for code in KINDS if KINDS[code].remedy} == set()
    assert RULES.keys() - BROKEN_RULES.keys() == set()


def test_a_holding_shows_its_stop_and_the_distance_to_each_limit(troubled):
    holdings = words(troubled, "cautious/holdings.html")
    # In the order that a fall would meet them. It closed at $206 on Tuesday.
    assert "$203.00 Loss cut $186.00 −8.4% Stop trails by 10% $185.40 −8.7% Exit level" in holdings
    assert "New positions in the week 3 of 3" in holdings and "BRK.B 5.0% of 15%" in holdings


def test_missed_runs_and_a_change_of_policy_are_shown(troubled):
    assert "1 open incident" in words(troubled, "index.html")
    assert troubled.text("index.html").count('class="mark"') == 1
    assert "3 Mar 2026: The policy changed" in words(troubled, "index.html")
    assert "Fri 6 Mar missed missed missed 16:20" in words(troubled, "cautious/runs.html")


def test_neither_the_owners_remarks_nor_the_account_is_published(troubled):
    assert PRIVATE in str(cli.events(troubled.desk))
    account = cli.events(troubled.desk)[0]["account"]
    for path in troubled.out.rglob("*.*"):
        assert PRIVATE not in path.read_text() and account not in path.read_text(), path


def test_shares_with_no_stop_are_flagged_and_a_holiday_is_not_stale(tmp_path, proxy, build):
    live = LiveDesk(tmp_path, proxy, remote=False, day=date(2026, 4, 2))  # The day before Good Friday.
    live.run("09:35").ok()
    assert "2 Apr 2026, 09:35 EDT $200.00" in words(build(live.owner), "cautious/holdings.html")
    live.control("STATUS: PAUSED")
    live.books.cancel(live.books.open_orders()[0])
    live.run("16:20")
    built = build(live.owner)
    assert "No stop covers 24" in words(built, "cautious/holdings.html")
    assert "PAUSED" in words(built, "index.html") and "Shares have no stop" in words(built, "index.html")
    assert "Shares have no stop: AAPL Open" in words(built, "cautious/runs.html")
    assert 'data-stale-at="2026-04-07T08:20:00+00:00"' in built.text("index.html")


def test_reasons_that_were_rewritten_later_are_not_shown(troubled, build, tmp_path):
    desk = shutil.copytree(troubled.desk, tmp_path / "desk")
    packet = desk / "memory/cautious/packets/2026-03-02-1.json"
    packet.write_text(packet.read_text().replace("a trend is only the past", "I knew it all along"))
    shown = words(build(desk), "cautious/decisions.html")
    assert "I knew it" not in shown and "was changed after the ledger recorded it" in shown


def test_an_empty_desk_says_so_and_invents_no_figure(empty):
    overview = words(empty, "index.html")
    assert "PAUSED The desk has not run yet" in overview and "%" not in overview
    assert "no close yet" in empty.text("badge.svg")


def test_a_crypto_backtest_is_labelled_and_compared_with_its_own_benchmark(market, build, tmp_path):
    span = ("--from", "2024-01-01", "--to", "2024-03-31")
    cli.bullpen("backtest", "--data", market / "crypto", "--profile", "crypto", "--out", tmp_path, *span).ok()
    built = build(tmp_path)
    assert all(LABELS["backtest"] in built.text(path) for path in every_page(built))
    assert "crypto against BTC-USD" in words(built, "index.html") and "Not compared with luck" in built.text(
        "index.html"
    )
    assert "not compared with luck" in built.text("badge.svg")
    assert "In UTC time" in words(built, "crypto/runs.html")


def test_a_models_backtest_shows_its_debate_its_costs_and_that_it_is_contaminated(models, build, tmp_path):
    where = ("--data", one_stock(tmp_path / "data"), "--out", tmp_path / "out", "--desk", cli.new_desk(tmp_path / "d"))
    span = ("--from", "2025-03-03", "--to", "2025-03-03")
    cli.bullpen("backtest", "--profile", "cautious", *where, *span, *models.flags, "--model", "m").ok()
    built = build(tmp_path / "out")
    assert all("Contaminated: " in built.text(path) for path in every_page(built))
    assert "Bear, round 2." in words(built, "cautious/decisions.html")
    assert f"March 2025 {len(models.calls)} " in words(built, "cautious/funnel.html")


def test_a_chart_of_ten_years_is_small_and_keeps_its_worst_day():
    days = [date.fromordinal(735_000 + each) for each in range(2600)]
    values = [1 + index / 5000 for index in range(2601)]
    values[1234] = 0.5
    (shape,) = draw(days, [Series("own", "The agents", values)]).shapes
    assert "−50.0%" in shape.readings and shape.readings[-1] == "+52.0%"
    assert len(gzip.compress(shape.path.encode())) < 3000


def test_no_picker_is_drawn_on_the_wrong_side_of_the_agents():
    dots, own = spread([0, 49.9, 50, 50.1, 100], 50)
    assert [(place > own) - (place < own) for place, _ in dots] == [-1, -1, 0, 1, 1]


@pytest.mark.parametrize("url", ["javascript:1", " https://a.example", "data:text/html,x", "//a.example", "../x", ""])
def test_only_a_web_address_becomes_a_link(url):
    assert not web_link(url) and web_link("HTTP://a.example/?b=c")
