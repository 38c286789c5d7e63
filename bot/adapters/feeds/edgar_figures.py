"""Four ratios from a company's XBRL facts, as they were known on a day.

A period is repeated, and sometimes restated, in later filings, so only rows filed before the day count, and of those
the newest. Flows cover the trailing twelve months: the last full year, plus this year to date, less the same part of
last year. That needs no fourth quarter, which is never filed, and suits cash flow, which is only filed year to date.
"""

from collections.abc import Iterator, Mapping
from datetime import date, timedelta
from typing import Any, NamedTuple

# Each list is in order of preference, US GAAP and then IFRS.
_REVENUE = (
    "Revenues",
    "RevenuesNetOfInterestExpense",
    "RevenueFromContractWithCustomerExcludingAssessedTax",
    "RevenueFromContractWithCustomerIncludingAssessedTax",
    "RegulatedAndUnregulatedOperatingRevenue",
    "SalesRevenueNet",
    "Revenue",
)
_PROFIT = ("NetIncomeLoss", "ProfitLossAttributableToOwnersOfParent", "ProfitLoss")
_OPERATING_CASH = (
    "NetCashProvidedByUsedInOperatingActivities",
    "NetCashProvidedByUsedInOperatingActivitiesContinuingOperations",
    "CashFlowsFromUsedInOperatingActivities",
)
_EQUITY = (
    "StockholdersEquity",
    "StockholdersEquityIncludingPortionAttributableToNoncontrollingInterest",
    "EquityAttributableToOwnersOfParent",
    "Equity",
)
# Long-term borrowings with their current part: a total where one is filed, and otherwise the two parts.
_DEBT_TOTAL = ("LongTermDebt", "LongTermDebtAndCapitalLeaseObligationsIncludingCurrentMaturities", "Borrowings")
_DEBT_LATER = (
    "LongTermDebtNoncurrent",
    "LongTermDebtAndCapitalLeaseObligations",
    "ConvertibleDebtNoncurrent",
    "LongtermBorrowings",
)
_DEBT_SOON = ("LongTermDebtCurrent", "LongTermDebtAndCapitalLeaseObligationsCurrent", "DebtCurrent")

_YEAR = timedelta(days=365)
_SLACK = timedelta(days=10)  # Fiscal years have 52 or 53 weeks.
_STALE = timedelta(days=550)  # A foreign company files once a year, up to four months after it ends.


class _Fact(NamedTuple):
    start: date  # For a balance, the same as the end.
    end: date
    value: float
    filed: date


def figures_known_on(facts: Mapping[str, Any], day: date) -> tuple[date, dict[str, float]] | None:
    """The day of the last filing used, and the figures that can be derived. A filing counts from the next day."""
    latest = [
        (fact.end, unit == "USD", unit, fact.filed)
        for name in _REVENUE + _PROFIT
        for unit in _units(facts, name)
        for fact in _known(facts, name, unit, day)
    ]
    if not latest or max(latest)[0] < day - _STALE:
        return None
    end, _, unit, filed = max(latest)

    def series(names: tuple[str, ...]) -> Iterator[list[_Fact]]:
        return (_known(facts, name, unit, day) for name in names)

    def flow(names: tuple[str, ...], until: date) -> float | None:
        return next((total for rows in series(names) if (total := _twelve_months(rows, until)) is not None), None)

    def balance(names: tuple[str, ...]) -> float | None:
        return next((fact.value for rows in series(names) for fact in rows if fact.end == end), None)

    revenue, debt = flow(_REVENUE, end), balance(_DEBT_TOTAL)
    if debt is None and (later := balance(_DEBT_LATER)) is not None:
        debt = later + (balance(_DEBT_SOON) or 0)
    ratios = {
        "revenue_growth_pct": _growth_pct(series(_REVENUE), end),
        "net_margin_pct": _ratio(flow(_PROFIT, end), revenue, 100),
        "operating_cash_margin_pct": _ratio(flow(_OPERATING_CASH, end), revenue, 100),
        "debt_to_equity": _ratio(debt, balance(_EQUITY), 1),
    }
    figures = {name: round(value, 2) for name, value in ratios.items() if value is not None}
    return (filed, figures) if figures else None


def _units(facts: Mapping[str, Any], name: str) -> dict[str, list[dict[str, Any]]]:
    return {
        unit: rows
        for taxonomy in ("us-gaap", "ifrs-full")
        for unit, rows in facts.get(taxonomy, {}).get(name, {}).get("units", {}).items()
    }


def _known(facts: Mapping[str, Any], name: str, unit: str, day: date) -> list[_Fact]:
    rows = sorted(_units(facts, name).get(unit, []), key=lambda row: row["filed"])
    newest = {(row.get("start", row["end"]), row["end"]): row for row in rows if row["filed"] < day.isoformat()}
    return [
        _Fact(date.fromisoformat(start), date.fromisoformat(end), float(row["val"]), date.fromisoformat(row["filed"]))
        for (start, end), row in newest.items()
    ]


def _period(rows: list[_Fact], start: date, end: date) -> float | None:
    return next((row.value for row in rows if abs(row.start - start) <= _SLACK and abs(row.end - end) <= _SLACK), None)


def _twelve_months(rows: list[_Fact], end: date) -> float | None:
    if (year := _period(rows, end - _YEAR, end)) is not None:
        return year
    for part in sorted(row for row in rows if abs(row.end - end) <= _SLACK):
        last_year = _period(rows, part.start - _YEAR, part.start)
        same_part = _period(rows, part.start - _YEAR, part.end - _YEAR)
        if last_year is not None and same_part is not None:
            return last_year + part.value - same_part
    return None


def _growth_pct(revenues: Iterator[list[_Fact]], end: date) -> float | None:
    """Both years under one concept, since two may measure different things."""
    for rows in revenues:
        if (growth := _ratio(_twelve_months(rows, end), _twelve_months(rows, end - _YEAR), 100)) is not None:
            return growth - 100
    return None


def _ratio(top: float | None, bottom: float | None, scale: float) -> float | None:
    """None over negative equity or revenue, where the ratio would read as its opposite."""
    return scale * top / bottom if top is not None and bottom is not None and bottom > 0 else None
