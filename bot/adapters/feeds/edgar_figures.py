"""A company's accounts from its XBRL facts, as they were known on a day.

A period is repeated, and sometimes restated, in later filings, so only rows filed before the day count, and of those
the newest. Flows cover the trailing twelve months: the last full year, plus this year to date, less the same part of
last year. That needs no fourth quarter, which is never filed, and suits cash flow, which is only filed year to date.

Only financial statements count. A proxy statement repeats the year's profit, often rounded or at the wrong scale.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from datetime import date, timedelta
from math import isclose
from typing import Any, NamedTuple

from bot.core.calendar import DAY
from bot.core.company import STALE, Accounts, Quarter

_NET_OF_TAX = "RevenueFromContractWithCustomerExcludingAssessedTax"
_WITH_TAX = "RevenueFromContractWithCustomerIncludingAssessedTax"
# The XBRL concepts for each figure, in order of preference: US GAAP first, then IFRS.
_REVENUE = (
    "Revenues",
    "RevenuesNetOfInterestExpense",
    _NET_OF_TAX,
    _WITH_TAX,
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
_CAPITAL_SPENDING = ("PaymentsToAcquirePropertyPlantAndEquipment", "PaymentsToAcquireProductiveAssets")
_EQUITY = (
    "StockholdersEquity",
    "StockholdersEquityIncludingPortionAttributableToNoncontrollingInterest",
    "EquityAttributableToOwnersOfParent",
    "Equity",
)
# XBRL concepts for long-term debt. A filed total is used if there is one, else the non-current plus the current part.
_DEBT_TOTAL = ("LongTermDebt", "LongTermDebtAndCapitalLeaseObligationsIncludingCurrentMaturities", "Borrowings")
_DEBT_LATER = (
    "LongTermDebtNoncurrent",
    "LongTermDebtAndCapitalLeaseObligations",
    "ConvertibleDebtNoncurrent",
    "LongtermBorrowings",
)
_DEBT_SOON = ("LongTermDebtCurrent", "LongTermDebtAndCapitalLeaseObligationsCurrent", "DebtCurrent")

_YEAR = timedelta(days=365)
_SLACK = timedelta(days=10)  # The tolerance in matching periods, as fiscal years have 52 or 53 weeks.
_QUARTER_DAYS = range(80, 121)  # A quarter's length. Some retailers have quarters of 12 and 16 weeks.
_QUARTERS = 8
_FOREIGN_FORMS = ("20-F", "40-F", "6-K")
_STATEMENT_FORMS = ("10-K", "10-Q", *_FOREIGN_FORMS)  # These are prefixes, which also match amendments such as 10-K/A.
_PARTIAL_REVENUE_SHARE = 0.9  # A revenue concept below this share of another is only a part of total revenue.
_MAX_COUNT_RATIO = 100  # Two share counts of one filing that differ by a larger factor are at different scales.
_day = date.fromisoformat


class _Fact(NamedTuple):
    start: date  # For a balance-sheet figure, the start equals the end.
    end: date
    value: float
    filed: date
    form: str


def merged(filers: Iterable[Mapping[str, Any]]) -> dict[str, Any]:
    """Combines the XBRL facts of a company that has filed under more than one SEC number."""
    facts: dict[str, Any] = {}
    for taxonomy, concepts in (each for filer in filers for each in filer.items()):
        for name, concept in concepts.items():
            units = facts.setdefault(taxonomy, {}).setdefault(name, {"units": {}})["units"]
            for unit, rows in concept["units"].items():
                units.setdefault(unit, []).extend(rows)
    return facts


def accounts_history(facts: Mapping[str, Any], first: date, last: date) -> list[Accounts]:
    """The accounts as they stood after each filing, from those known on `first` to those known on `last`."""
    rows = (row for name in _REVENUE + _PROFIT for rows in _units(facts, name).values() for row in rows)
    days = {date.fromisoformat(row["filed"]) + DAY for row in rows}
    known = (accounts_known_on(facts, day) for day in sorted({first, *(day for day in days if first < day <= last)}))
    return [accounts for accounts in known if accounts]


def accounts_known_on(facts: Mapping[str, Any], day: date) -> Accounts | None:
    """The accounts from filings made before `day`, or None if no recent figures can be derived."""
    latest = [
        (fact.end, unit == "USD", unit, fact.filed, fact.form)
        for name in _REVENUE + _PROFIT
        for unit in _units(facts, name)
        for fact in _known(facts, name, unit, day)
    ]
    if not latest or max(latest)[0] < day - STALE:
        return None
    end, _, unit, _, form = max(latest)
    filed = max(each[3] for each in latest)

    def series(names: tuple[str, ...]) -> list[list[_Fact]]:
        return [_known(facts, name, unit, day) for name in names]

    def flow(concepts: list[list[_Fact]]) -> float | None:
        return next((total for rows in concepts if (total := _twelve_months(rows, end)) is not None), None)

    def balance(names: tuple[str, ...]) -> float | None:
        return next((fact.value for rows in series(names) for fact in rows if fact.end == end), None)

    revenues = _joined(_total_revenues(dict(zip(_REVENUE, series(_REVENUE), strict=True)), end))
    profits = _joined(series(_PROFIT))
    revenue, profit, debt = flow(revenues), flow(profits), balance(_DEBT_TOTAL)
    if debt is None and (later := balance(_DEBT_LATER)) is not None:
        debt = later + (balance(_DEBT_SOON) or 0)
    cash, spending = flow(_joined(series(_OPERATING_CASH))), flow(_joined(series(_CAPITAL_SPENDING)))
    ratios = {
        "revenue_growth_pct": _growth_pct(revenues, end),
        "net_margin_pct": _ratio(profit, revenue, 100),
        "operating_cash_margin_pct": _ratio(cash, revenue, 100),
        "debt_to_equity": _ratio(debt, balance(_EQUITY), 1),
    }
    figures = {name: round(value, 2) for name, value in ratios.items() if value is not None}
    if not figures:
        return None
    # A foreign filer gets no share count: its US listing is often a receipt for an unknown number of shares.
    shares = _shares(facts, end, day) if unit == "USD" and not form.startswith(_FOREIGN_FORMS) else None
    free_cash = None if cash is None or spending is None else cash - spending
    quarters = _last_quarters(revenues, profits, end)
    count, counted_on = shares or (None, date.min)
    return Accounts(filed, end, unit, figures, revenue, profit, cash, free_cash, count, counted_on, quarters)


def _total_revenues(concepts: Mapping[str, list[_Fact]], end: date) -> list[list[_Fact]]:
    """The revenue concepts that can be the total. One that a recent filing shows to be only a part is dropped."""
    is_net_filed = any(row.end >= end - STALE for row in concepts[_NET_OF_TAX])
    candidates = [rows for name, rows in concepts.items() if rows and not (name == _WITH_TAX and is_net_filed)]

    def is_part(rows: list[_Fact]) -> bool:
        pairs = filter(None, (_last_shared(rows, other) for other in candidates))
        recent = ((own, other) for own, other in pairs if own.filed == other.filed and own.end >= end - STALE)
        return any(other.value > 0 and own.value < _PARTIAL_REVENUE_SHARE * other.value for own, other in recent)

    return [rows for rows in candidates if not is_part(rows)]


def _joined(concepts: list[list[_Fact]]) -> list[list[_Fact]]:
    """Fills each XBRL concept's missing periods from concepts with equal values, as companies switch tags mid-year."""
    joined = []
    for rows in filter(None, concepts):
        alike = [other for other in concepts if _agree(rows, other)]
        by_filing = sorted((row for other in (*alike, rows) for row in other), key=lambda row: row.filed)
        joined.append(list({(row.start, row.end): row for row in by_filing}.values()))
    return joined


def _agree(rows: list[_Fact], others: list[_Fact]) -> bool:
    pair = _last_shared(rows, others)
    return pair is not None and isclose(pair[0].value, pair[1].value, rel_tol=0.001)


def _last_shared(rows: list[_Fact], others: list[_Fact]) -> tuple[_Fact, _Fact] | None:
    """The two concepts' facts for the latest period that both report, or None."""
    by_period = {(row.start, row.end): row for row in others}
    own = max((row for row in rows if (row.start, row.end) in by_period), key=lambda row: row.end, default=None)
    return (own, by_period[own.start, own.end]) if own else None


def _shares(facts: Mapping[str, Any], end: date, day: date) -> tuple[float, date] | None:
    """The share count and the date of its split basis. It is the first count whose scale agrees with most others."""

    def latest(name: str, since: date) -> _Fact | None:
        rows = _known(facts, name, "shares", day)
        return max((row for row in rows if row.end >= since and row.value > 0), default=None)

    cover = latest("EntityCommonStockSharesOutstanding", end)
    # The fallback for a company with several share classes, whose cover page gives no total.
    average = latest("WeightedAverageNumberOfDilutedSharesOutstanding", end - _YEAR / 3)
    stated = filter(None, (latest("CommonStockSharesOutstanding", end), average))
    counts = ([(cover.value, cover.end)] if cover else []) + [(row.value, row.filed) for row in stated]
    for count, counted_on in counts:
        alike = sum(1 / _MAX_COUNT_RATIO < count / other < _MAX_COUNT_RATIO for other, _ in counts)
        if 2 * alike > len(counts):
            return count, counted_on
    return None


def _last_quarters(revenues: list[list[_Fact]], profits: list[list[_Fact]], end: date) -> tuple[Quarter, ...]:
    """The latest consecutive quarters. Revenue is from the one concept with the longest run, as concepts differ."""
    profit = {last: value for rows in reversed(profits) for last, (_, value) in _quarters(rows).items()}
    runs = []
    for revenue in map(_quarters, revenues):
        run, last = list[Quarter](), end
        while last in revenue and revenue[last][1] >= 0 and len(run) < _QUARTERS:
            start, value = revenue[last]
            run.insert(0, Quarter(last, value, profit.get(last)))
            last = start - DAY
        runs.append(tuple(run))
    return max(runs, key=len, default=())


def _quarters(rows: list[_Fact]) -> dict[date, tuple[date, float]]:
    """Each quarter's start and value, by its end. A fourth quarter is the year less its first nine months."""
    differences = {
        whole.end: (part.end + DAY, whole.value - part.value)
        for whole in rows
        for part in rows
        if part.start == whole.start and (whole.end - part.end).days in _QUARTER_DAYS
    }
    return differences | {
        row.end: (row.start, row.value) for row in rows if (row.end - row.start).days in _QUARTER_DAYS
    }


def _units(facts: Mapping[str, Any], name: str) -> dict[str, list[dict[str, Any]]]:
    """The concept's rows from financial statements, by unit. Periods that end after their filing are typos."""
    return {
        unit: [row for row in rows if row["form"].startswith(_STATEMENT_FORMS) and row["end"] <= row["filed"]]
        for taxonomy in ("us-gaap", "ifrs-full", "dei")
        for unit, rows in facts.get(taxonomy, {}).get(name, {}).get("units", {}).items()
    }


def _known(facts: Mapping[str, Any], name: str, unit: str, day: date) -> list[_Fact]:
    """Each period's newest fact filed before `day`. One that was refiled a thousandfold apart is left out."""
    copies = defaultdict(list)
    for row in sorted(_units(facts, name).get(unit, []), key=lambda row: row["filed"]):
        if row["filed"] < day.isoformat():
            copies[row.get("start", row["end"]), row["end"]].append(row)
    return [
        _Fact(_day(start), _day(end), float(row["val"]), _day(row["filed"]), row["form"])
        for (start, end), (*earlier, row) in copies.items()
        if not earlier or row["form"].endswith("/A") or not _is_rescaled(float(row["val"]), float(earlier[-1]["val"]))
    ]


def _is_rescaled(value: float, earlier: float) -> bool:
    return value != earlier and any(isclose(value, earlier * scale, rel_tol=0.01) for scale in (1e-6, 1e-3, 1e3, 1e6))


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


def _growth_pct(revenues: list[list[_Fact]], end: date) -> float | None:
    """Year-on-year revenue growth. Both years use one XBRL concept, since two may measure different things."""
    for rows in revenues:
        if (growth := _ratio(_twelve_months(rows, end), _twelve_months(rows, end - _YEAR), 100)) is not None:
            return growth - 100
    return None


def _ratio(top: float | None, bottom: float | None, scale: float) -> float | None:
    """None if a figure is missing or the denominator is not positive, which would flip the ratio's sign."""
    return scale * top / bottom if top is not None and bottom is not None and bottom > 0 else None
