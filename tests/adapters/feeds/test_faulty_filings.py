"""Filings with the faults that real ones have. The company is worth $20B, and earns $1B on sales of $8B."""

from datetime import date

import pytest

from bot.adapters.feeds.edgar_figures import accounts_known_on
from bot.adapters.feeds.edgar_filings import insider_trades
from bot.core.policy import Universe
from bot.research.company_figures import figures_and_notes, valuation
from tests.support.feeds import company_facts, form_4

TODAY, FILED, YEAR = date(2025, 9, 1), "2025-02-20", ("2024-01-01", "2024-12-31")
CONTRACTS = "RevenueFromContractWithCustomerExcludingAssessedTax"
SOUND = {"market_value_usd_bn": 20, "price_to_earnings_x": 20, "price_to_sales_x": 2.5, "net_margin_pct": 12.5}
WITHOUT_PROFIT = {"market_value_usd_bn": 20, "price_to_sales_x": 2.5}


def year(value, filed=FILED, form="10-K"):
    return (*YEAR, value, filed, form)


def count(shares):
    return [(None, "2024-12-31", shares, FILED)]


def accounts(**changes):
    concepts = {"Revenues": [year(8e9)], "NetIncomeLoss": [year(1e9)], "EntityCommonStockSharesOutstanding": count(1e8)}
    return accounts_known_on(company_facts(**concepts | changes)["facts"], TODAY)


def shown(**changes):
    found = accounts(**changes)
    return figures_and_notes(found, valuation("AAA", found, 200, TODAY, (), Universe({}, {})))


@pytest.mark.parametrize("form", ["DEF 14A", "PRE 14A", "424B2", "S-1", "8-K"])
@pytest.mark.parametrize("repeated", [1e6, 1.1e9])
def test_only_financial_statements_count(form, repeated):
    profits = [year(1e9), year(repeated, "2025-04-01", form)]
    assert (shown(NetIncomeLoss=profits), accounts(NetIncomeLoss=profits).filed) == ((SOUND, []), date(2025, 2, 20))


def test_an_amendment_mends_a_scale_but_a_mere_repeat_at_another_scale_is_not_believed():
    assert shown(NetIncomeLoss=[year(1e6), year(1e9, "2025-04-01", "10-K/A")])[0] == SOUND
    cash = {"NetCashProvidedByUsedInOperatingActivities": [year(2e9)]}
    assert accounts(NetIncomeLoss=[year(1e9), year(1e6, "2025-05-01", "10-Q")], **cash).profit is None


def test_a_period_that_ends_after_its_filing_is_passed_over():
    assert shown(Revenues=[year(8e9), ("2204-01-01", "2204-12-31", 5, FILED)])[0] == SOUND


@pytest.mark.parametrize(
    "concepts",
    [
        {"Revenues": [year(3e8)], CONTRACTS: [year(8e9)]},
        {CONTRACTS: [year(5e9)]},
        {CONTRACTS: [year(8.2e9)]},
        {"Revenues": [], CONTRACTS: [year(8e9)], CONTRACTS.replace("Excluding", "Including"): [year(2e10)]},
    ],
    ids=["Revenues is a part", "contracts are a part", "hedging losses", "excise taxes"],
)
def test_revenue_is_the_total(concepts):
    assert shown(**concepts)[0] == SOUND


def halves(before, now):
    return [("2024-01-01", "2024-06-30", before, "2025-08-01"), ("2025-01-01", "2025-06-30", now, "2025-08-01")]


@pytest.mark.parametrize(("repeated", "revenue"), [(4e9, 9e9), (1e9, None)])
def test_a_new_concept_carries_on_the_old_only_if_it_repeats_its_figures(repeated, revenue):
    old = [year(8e9), ("2024-01-01", "2024-06-30", 4e9, "2024-08-01")]
    balances = {name: [(None, "2025-06-30", 1, "2025-08-01")] for name in ("LongTermDebt", "StockholdersEquity")}
    assert accounts(Revenues=old, **{CONTRACTS: halves(repeated, 5e9)}, **balances).revenue == revenue


@pytest.mark.parametrize("profit", [1e6, 1e12])
def test_a_profit_at_the_wrong_scale_is_never_shown(profit):
    figures, notes = shown(NetIncomeLoss=[year(profit)])
    assert figures == WITHOUT_PROFIT
    assert notes == ["Unavailable, as the filings give no plausible value: price_to_earnings_x, net_margin_pct."]


@pytest.mark.parametrize("shares", [1e5, 1e11])
def test_a_count_of_shares_at_the_wrong_scale_gives_no_valuation_unless_two_others_agree(shares):
    cover = {"EntityCommonStockSharesOutstanding": count(shares)}
    average = {"WeightedAverageNumberOfDilutedSharesOutstanding": [year(1e8)]}
    assert shown(**cover)[0] == shown(**cover, **average)[0] == {"net_margin_pct": 12.5}
    assert shown(**cover, **average, CommonStockSharesOutstanding=count(1e8))[0] == SOUND


def test_a_heavy_loss_is_still_shown():
    assert shown(NetIncomeLoss=[year(-2.4e10)])[0] == WITHOUT_PROFIT | {"net_margin_pct": -300}


def test_a_form_4_that_gives_the_total_as_the_price_is_not_read():
    with pytest.raises(ValueError, match="not plausible"):
        insider_trades(form_4(("S", 50_000, 10_000_000), issuer=7).encode(), [7], TODAY, "")
