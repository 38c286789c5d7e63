"""Reads EDGAR's index of a company's filings, and its insiders' Form 4s."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import date, timedelta
from typing import Literal, NamedTuple
from xml.etree import ElementTree

from bot.core.company import RESULTS_ITEM, InsiderTrade
from bot.core.text import one_line

_LARGEST_TRADE_USD = 20e9  # A larger insider trade is a filing error that gives the total in place of the price.
# Form 4's codes for open-market trades. Exercises, awards and gifts say little of what an insider thinks.
_SIDES: dict[str | None, Literal["buy", "sell"]] = {"P": "buy", "S": "sell"}
_PERIODIC = ("10-Q", "10-K")
_RELEASE_AFTER_REPORT = timedelta(days=3)  # A few companies file the 10-Q or 10-K before the earnings release.
_MID_QUARTER = timedelta(days=60)


class IndexRow(NamedTuple):
    filed: date
    form: str
    items: tuple[str, ...]
    path: str  # The document's path on www.sec.gov.


def index_rows(filer: int, table: Mapping[str, Sequence[str]]) -> Iterator[IndexRow]:
    columns = (table[name] for name in ("filingDate", "form", "items", "accessionNumber", "primaryDocument"))
    for filed, form, items, accession, document in zip(*columns, strict=True):
        if form in ("8-K", "4", *_PERIODIC):
            # The index gives a Form 4's path inside a style sheet's folder, which serves HTML. Without it, the path is
            # the XML.
            path = f"/Archives/edgar/data/{filer}/{accession.replace('-', '')}/{document.rpartition('/')[2]}"
            yield IndexRow(date.fromisoformat(filed), form, tuple(filter(None, (items or "").split(","))), path)


def earnings_days(index: Iterable[IndexRow]) -> list[date]:
    """Earnings dates: the last release of results before each 10-Q or 10-K, and any newer one with no report yet.

    Other releases, such as profit warnings, were not scheduled, so a backtest that avoided them would know the future.
    """
    rows = sorted(index)
    releases = [row.filed for row in rows if row.form == "8-K" and RESULTS_ITEM in row.items]
    days: list[date] = []
    for report in (row.filed for row in rows if row.form in _PERIODIC):
        near = [day for day in releases if report - _MID_QUARTER <= day <= report + _RELEASE_AFTER_REPORT]
        days.append(near[-1] if near else report)  # With no release, the report itself gave the results.
    waiting = [day for day in releases if not days or day > days[-1] + _MID_QUARTER]
    return sorted({*days, *waiting[-1:]})


def insider_trades(form: bytes, filers: Iterable[int], filed: date, url: str) -> list[InsiderTrade]:
    """The trades in one Form 4. A form about another issuer, which the company filed as an investor, gives none."""
    try:
        root = ElementTree.fromstring(form.strip())
    except ElementTree.ParseError as error:
        raise ValueError(error) from None
    if int(root.findtext("issuer/issuerCik", "")) not in filers:
        return []
    totals: dict[Literal["buy", "sell"], float] = defaultdict(float)
    for row in root.iterfind("nonDerivativeTable/nonDerivativeTransaction"):
        if side := _SIDES.get(row.findtext("transactionCoding/transactionCode")):
            shares = row.findtext("transactionAmounts/transactionShares/value") or 0
            price = row.findtext("transactionAmounts/transactionPricePerShare/value") or 0
            totals[side] += float(shares) * float(price)
    if not all(0 <= value < _LARGEST_TRADE_USD for value in totals.values()):
        raise ValueError("its amounts are not plausible")
    owner = root.findtext("reportingOwner/reportingOwnerId/rptOwnerCik", "")
    return [
        InsiderTrade(filed, side, round(value), owner, _title(root), url) for side, value in totals.items() if value
    ]


def _title(root: ElementTree.Element) -> str:
    def said(tag: str) -> str:
        return one_line(root.findtext(f"reportingOwner/reportingOwnerRelationship/{tag}", ""))

    roles = {"isDirector": "Director", "isTenPercentOwner": "Large shareholder"}
    return said("officerTitle")[:80] or next((roles[tag] for tag in roles if said(tag) in ("1", "true")), "Insider")
