import json
from datetime import date

import pytest

from bot.adapters.feeds.edgar_figures import accounts_known_on
from tests.support.feeds import company_facts

REVENUES = [
    ("2023-01-01", "2023-12-31", 800, "2024-02-01"),
    ("2023-01-01", "2023-06-30", 380, "2023-08-01"),
    ("2024-01-01", "2024-06-30", 480, "2024-08-01"),
    ("2024-01-01", "2024-12-31", 1000, "2025-02-01"),
    ("2025-04-01", "2025-06-30", 290, "2025-08-01"),
    ("2025-01-01", "2025-06-30", 560, "2025-08-01"),
]


def figures_known_on(facts, day):
    accounts = accounts_known_on(facts, day)
    return accounts and (accounts.filed, accounts.ratios)


def known(day, **concepts):
    return figures_known_on(company_facts(**concepts)["facts"], date.fromisoformat(day))


def test_a_filing_counts_from_the_next_day_and_flows_cover_twelve_months():
    assert known("2025-08-01", Revenues=REVENUES) == (date(2025, 2, 1), {"revenue_growth_pct": 25})
    # (1000 + 560 - 480) against (800 + 480 - 380).
    assert known("2025-08-02", Revenues=REVENUES) == (date(2025, 8, 1), {"revenue_growth_pct": 20})


def test_a_restatement_counts_only_once_it_is_filed():
    restated = [("2024-01-01", "2024-12-31", 880, "2025-05-01"), *REVENUES]
    growth = [known(day, Revenues=restated)[1]["revenue_growth_pct"] for day in ("2025-04-01", "2025-06-01")]
    assert growth == [25, 10]


def test_a_concept_that_the_company_stopped_using_is_passed_over():
    old = [("2017-01-01", "2017-12-31", 5, "2018-02-01"), ("2016-01-01", "2016-12-31", 1, "2017-02-01")]
    found = known("2025-03-01", Revenues=old, RevenueFromContractWithCustomerExcludingAssessedTax=REVENUES)
    assert found[1] == {"revenue_growth_pct": 25}


@pytest.mark.parametrize(("equity", "ratio"), [(200, 0.75), (-200, None)])
def test_debt_adds_its_parts_and_negative_equity_gives_no_ratio(equity, ratio):
    balances = {"LongTermDebtNoncurrent": 100, "LongTermDebtCurrent": 50, "StockholdersEquity": equity}
    rows = {name: [(None, "2024-12-31", value, "2025-02-01")] for name, value in balances.items()}
    assert known("2025-03-01", Revenues=REVENUES, **rows)[1].get("debt_to_equity") == ratio


def test_stale_or_absent_filings_give_nothing():
    assert (known("2028-01-01", Revenues=REVENUES), known("2025-01-01")) == (None, None)


def real(specs, name):
    return json.loads((specs / "responses" / f"sec-companyfacts-{name}.json").read_bytes())["facts"]


def test_a_real_filers_year_matches_its_annual_report(specs):
    filed, figures = figures_known_on(real(specs, "SNOW"), date(2025, 4, 1))
    # In millions: revenue 3,626.4 after 2,806.5, a loss of 1,285.6, cash flow 959.8, notes 2,271.5, equity 2,999.9.
    assert filed == date(2025, 3, 21)
    assert figures == {
        "revenue_growth_pct": 29.21,
        "net_margin_pct": -35.45,
        "operating_cash_margin_pct": 26.47,
        "debt_to_equity": 0.76,
    }


def test_later_filings_never_change_what_was_known(specs):
    facts = real(specs, "SNOW")
    days = [date(year, month, 15) for year in (2024, 2023, 2022) for month in (12, 9, 6, 1)]
    for day, before in [(day, accounts_known_on(facts, day)) for day in days]:
        for concept in [*facts["us-gaap"].values(), *facts["dei"].values()]:
            for rows in concept["units"].values():
                rows[:] = [row for row in rows if row["filed"] < day.isoformat()]
        assert accounts_known_on(facts, day) == before
        assert {"net_margin_pct", "operating_cash_margin_pct"} <= before.ratios.keys()


def test_a_real_ifrs_filer_is_read(specs):
    _, figures = figures_known_on(real(specs, "LPA-ifrs"), date(2025, 6, 1))
    assert (figures["net_margin_pct"], figures["debt_to_equity"]) == (-66.77, 1.17)


def test_shares_fall_back_on_a_recent_average_and_a_foreign_filer_has_none(specs):
    facts = real(specs, "SNOW")
    del facts["dei"]
    accounts = accounts_known_on(facts, date(2025, 6, 2))
    assert (accounts.shares, accounts.shares_day) == (332_707_000, date(2025, 3, 21))
    assert accounts_known_on(real(specs, "LPA-ifrs"), date(2025, 6, 1)).shares is None
