"""The pages in a real Chromium. The `page` fixture fails a test on any console message or further request."""

import csv
import threading
from datetime import UTC, datetime
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest
from axe_playwright_python.sync_playwright import Axe

from bot.reports.site.pages import TABS
from tests.support.site_desks import FORMULA, MARKUP

PAGES = ["index.html", "league.html", "find.html", *(f"cautious/{name}.html" for name in (*TABS, "ideas"))]
DESKTOP, PHONE, SMALL_PHONE = 1280, 390, 320
OVERFLOW = "document.documentElement.scrollWidth - document.documentElement.clientWidth"
OPEN_SOME = "[...document.querySelectorAll('details')].slice(0, 3).forEach((each) => (each.open = true))"


def visit(page, built, path):
    page.goto(f"{built.out.as_uri()}/{path}")


def one_of_each(built):
    """Each kind of page."""
    samples = (max(built.out.glob(f"cautious/{kind}-*.html"), default=None) for kind in ("trade", "symbol"))
    return [*PAGES, *(f"cautious/{each.name}" for each in samples if each)]


def look(page, width, scheme):
    page.set_viewport_size({"width": width, "height": 800})
    page.emulate_media(color_scheme=scheme)


def serious_findings(page):
    found = Axe().run(page).response["violations"]
    return [(each["id"], each["nodes"][0]["html"]) for each in found if each["impact"] in ("serious", "critical")]


@pytest.mark.parametrize("desk", ["empty", "troubled", "demo"])
def test_no_page_logs_an_error_asks_for_anything_or_overflows(page, request, desk):
    built = request.getfixturevalue(desk)
    for path in one_of_each(built):
        visit(page, built, path)
        page.evaluate(OPEN_SOME)
        for width in (DESKTOP, PHONE, SMALL_PHONE):
            page.set_viewport_size({"width": width, "height": 800})
            assert page.evaluate(OVERFLOW) == 0, (path, width)


@pytest.mark.parametrize(
    ("desk", "width", "scheme"),
    [("demo", DESKTOP, "light"), ("demo", PHONE, "dark"), ("troubled", DESKTOP, "dark"), ("troubled", PHONE, "light")],
)
def test_no_page_has_a_serious_accessibility_finding(page, request, desk, width, scheme):
    built = request.getfixturevalue(desk)
    look(page, width, scheme)
    for path in one_of_each(built):
        visit(page, built, path)
        page.evaluate(OPEN_SOME)
        assert not serious_findings(page), path


def test_the_checks_can_fail_and_the_policy_blocks_what_was_not_shipped(page, empty):
    visit(page, empty, "index.html")
    page.evaluate("document.body.insertAdjacentHTML('beforeend', '<img src=x.png onerror=document.title=1>')")
    assert [name for name, _ in serious_findings(page)] == ["image-alt"]
    assert page.title() != "1" and any("Content Security Policy" in fault for fault in page.faults)
    page.faults.clear()


def test_dark_follows_the_reader(page, empty):
    visit(page, empty, "index.html")
    reds = {}
    for scheme in ("light", "dark"):
        look(page, PHONE, scheme)
        reds[scheme] = page.evaluate("+getComputedStyle(document.body).backgroundColor.match(/\\d+/)[0]")
    assert reds["dark"] < 50 < 200 < reds["light"]


def test_a_holding_leads_to_its_decision_where_markup_stays_text(page, troubled):
    visit(page, troubled, "cautious/holdings.html")
    page.get_by_role("link", name="Why BRK.B?").click()
    decision = page.locator("details[open]")
    assert decision.locator("h3").all_text_contents() == [
        *("Evidence", "Debate", "Judge", "Trader and risk, on the whole book", "Verdict and fill", "Outcome")
    ]
    assert "Bought 24 BRK.B at $200.00." in decision.inner_text()
    assert decision.get_by_role("link", name=MARKUP, exact=True).get_attribute("href") == "https://news.example/1"
    assert "A link that is a script" in decision.inner_text()
    assert page.locator("img, [href^=javascript]").count() == 0 and page.locator("script").count() == 1


def test_a_formula_in_the_downloaded_table_stays_text_and_a_loss_stays_a_number(page, troubled, served):
    page.goto(f"{served}/{troubled.out.name}/cautious/trades.html")
    with page.expect_download() as download:
        page.get_by_role("link", name="All trades as CSV").click()
    lines = download.value.path().read_text("utf-8-sig").splitlines()
    first = next(csv.DictReader(lines))
    assert first["thesis"].replace("'", "").startswith(FORMULA) and float(first["profit"]) == -384
    for separator in ",;":
        assert not [cell for row in csv.reader(lines, delimiter=separator) for cell in row if cell[0] in "=+@"]


@pytest.mark.parametrize(
    ("now", "is_stale"),
    [("2026-03-08T23:00", False), ("2026-03-09T23:00", False), ("2026-03-10T09:00", True)],
    ids=["Sunday", "a late Monday close", "Tuesday"],
)
def test_fridays_page_shows_itself_stale_by_the_readers_clock(page, troubled, now, is_stale):
    page.clock.set_fixed_time(datetime.fromisoformat(now).replace(tzinfo=UTC))
    for path in ("index.html", "cautious/holdings.html"):
        visit(page, troubled, path)
        assert page.get_by_text("This page is out of date").is_visible() == is_stale


def test_a_page_that_is_left_open_goes_stale(page, troubled):
    page.clock.install(time=datetime(2026, 3, 7, tzinfo=UTC))
    visit(page, troubled, "index.html")
    assert not page.get_by_role("alert").is_visible()
    page.clock.fast_forward(5 * 24 * 3600 * 1000)
    assert page.get_by_role("alert").is_visible()


def test_trades_sort_and_filter(page, demo):
    trades = list(csv.DictReader(demo.text("cautious/trades.csv").lstrip("\ufeff").splitlines()))
    visit(page, demo, "cautious/trades.html")
    page.get_by_role("button", name="Show all").click()

    def profits():
        return page.eval_on_selector_all("tbody td:nth-child(7)", "cells => cells.map((each) => +each.dataset.value)")

    for descending in (False, True):
        page.get_by_role("button", name="Profit").click()
        assert profits() == sorted((float(each["profit"]) for each in trades), reverse=descending)
    symbol = trades[0]["symbol"]
    page.get_by_role("searchbox").fill(symbol.lower())
    page.get_by_label("Result").select_option("lost")
    lost = [float(each["profit"]) for each in trades if each["symbol"] == symbol and float(each["profit"]) <= 0]
    assert lost and profits() == sorted(lost, reverse=True)


def test_a_chart_reads_out_the_day_under_the_pointer(page, demo):
    visit(page, demo, "index.html")
    figure = page.locator(".card:not(.league) figure").first
    assert figure.locator(".day").inner_text() == "31 Dec 2025"
    figure.locator(".plot").hover(position={"x": 0.5, "y": 50})
    assert (figure.locator(".day").inner_text(), figure.locator("b").first.inner_text()) == ("At the start", "0.0%")


@pytest.fixture
def served(tmp_path_factory):
    """Every site of this session, each under a sub-path."""
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path_factory.getbasetemp())
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def test_the_site_works_under_a_sub_path(page, demo, served):
    page.goto(home := f"{served}/{demo.desk.name}/site/")
    page.get_by_role("link", name="Trades", exact=True).click()
    page.get_by_role("link", name="aggro").click()
    page.locator("tbody a").first.click()
    assert page.url.startswith(f"{home}aggro/trade-") and "was sold" in page.locator("details[open]").inner_text()
    page.get_by_role("link", name="Overview").click()
    assert page.url == f"{home}index.html"
