import json
import re
from datetime import date, timedelta

import pytest

from bot.adapters.feeds.edgar import RECENT_INSIDER_FORMS
from bot.adapters.feeds.edgar_filings import earnings_days, index_rows, insider_trades
from tests.support.alpaca_rig import AlpacaRig
from tests.support.feeds import Edgar, company_facts, form_4


def test_a_real_index_gives_the_earnings_days_without_the_delivery_counts(specs):
    table = json.loads((specs / "responses" / "sec-submissions-TSLA.json").read_bytes())["filings"]["recent"]
    rows = list(index_rows(1318605, table))
    assert rows[0].path == "/Archives/edgar/data/1318605/000179056522000015/edgardoc.xml"
    assert sum("2.02" in row.items for row in rows if row.filed.year == 2022) > 4
    days = [str(day) for day in earnings_days(rows) if day.year == 2022]
    assert days == ["2022-01-26", "2022-04-20", "2022-07-20", "2022-10-19"]


def test_a_real_form_4_counts_its_sales_and_not_its_exercise_of_options(specs):
    form = (specs / "responses" / "sec-form4-SNOW.xml").read_text()
    sales = re.findall(r"Code>S<.*?Shares>\s*<value>([\d.]+).*?Share>\s*<value>([\d.]+)", form, re.DOTALL)
    (trade,) = insider_trades(form.encode(), [1640147], date(2022, 12, 15), "")
    assert (trade.side, trade.title, len(sales)) == ("sell", "Chief Financial Officer", 5)
    assert trade.value_usd == pytest.approx(sum(float(shares) * float(price) for shares, price in sales), abs=1)


def test_forms_are_read_up_to_a_bound_and_stakes_in_other_companies_do_not_count(proxy):
    rig, edgar = AlpacaRig(proxy), Edgar(proxy)
    edgar.companies["AAPL"], today = {}, rig.clock.now().date()
    for days in range(40):
        form = form_4(("P", 10, 100), ("G", 5, 100), issuer=7 if days == 1 else "ISSUER")
        edgar.file("AAPL", today - timedelta(days=days), "4", document=form)
    began = rig.clock.now()
    filings = rig.feed(edgar.env).filings("AAPL")
    assert filings.insiders_from == today - timedelta(days=RECENT_INSIDER_FORMS)
    assert [trade.value_usd for trade in filings.insider_trades] == [1000] * (RECENT_INSIDER_FORMS - 1)
    assert len(proxy.requests) == 2 + RECENT_INSIDER_FORMS
    assert rig.clock.now() - began == timedelta(seconds=2)  # Ten requests a second.


def test_a_company_that_changed_its_number_keeps_its_earlier_filings(proxy, monkeypatch):
    rig, edgar = AlpacaRig(proxy), Edgar(proxy)
    today, year = rig.clock.now().date(), [("2024-10-01", "2025-09-30", 100, "2025-11-01")]
    quarters = [("2024-10-01", "2024-12-31", 20, "2026-02-01"), ("2025-10-01", "2025-12-31", 30, "2026-02-01")]
    edgar.companies = {
        "XOM": company_facts(Revenues=quarters, NetIncomeLoss=quarters),
        "OLD": company_facts(Revenues=year, NetIncomeLoss=year),
    }
    edgar.file("XOM", today - timedelta(days=3), "8-K", "5.02")
    edgar.file("OLD", today - timedelta(days=30), "8-K", "2.02")
    edgar.file("OLD", today - timedelta(days=20), "4", document=form_4(("P", 10, 100)))
    monkeypatch.setattr("bot.adapters.feeds.edgar._PREDECESSORS", {1000: 1001})
    feed = rig.feed(edgar.env)
    assert feed.fundamentals("XOM").revenue == 100 - 20 + 30
    filings = feed.filings("XOM")
    assert filings.name == "XOM CORP" and [trade.value_usd for trade in filings.insider_trades] == [1000]
    assert [(today - report.filed).days for report in filings.reports] == [30, 3]
