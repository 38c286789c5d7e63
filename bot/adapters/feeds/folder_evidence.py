"""Adds SEC filings and Treasury yields to a fetched data folder. A company that fails is reported and skipped."""

from collections.abc import Callable, Collection, Mapping, Sequence
from datetime import date
from pathlib import Path

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from bot.adapters.feeds.edgar import Edgar
from bot.adapters.feeds.live_folder import write_csv
from bot.adapters.feeds.treasury import YieldsRequest
from bot.adapters.files.companies import COMPANIES, YIELDS, YIELDS_HEADER
from bot.core.calendar import DAY, Calendar
from bot.core.company import STALE, Company
from bot.core.errors import Unavailable
from bot.core.market import STOCKS, CorporateAction
from bot.core.yields import CHANGE_OVER, STALE_AFTER


class FetchedCompanies(Struct, frozen=True):
    companies: int
    earnings_dates: int
    undated: dict[str, date]  # For each symbol whose earnings dates run out, the first day with no next date.
    failures: dict[str, str]


def add_yields(out: Path, first: date, last: date) -> int:
    """Writes the folder's Treasury yields, and returns how many days they cover. Raises Unavailable."""
    found = YieldsRequest(first - CHANGE_OVER - STALE_AFTER, last).result()
    write_csv(out / YIELDS, YIELDS_HEADER, map(msgspec.structs.astuple, found))
    return len(found)


def add_companies(
    edgar: Edgar,
    actions: Callable[[Collection[str], date, date], Sequence[CorporateAction]],
    out: Path,
    coming: Mapping[str, Sequence[date]],
    first: date,
    last: date,
    insider_forms: int,
    step: Callable[[], object],
) -> FetchedCompanies:
    """Writes filings and earnings dates. `coming` maps each symbol to its known future dates. Raises Unavailable."""
    start = Calendar(STOCKS).shift(first - DAY, 1).day
    earlier = actions(coming, start - STALE, start)
    dates: dict[str, list[date]] = {}
    failures = {}
    for symbol in sorted(coming):
        try:
            company, past = edgar.history(symbol, start, last + DAY, insider_forms)
        except Unavailable as error:
            failures[symbol] = str(error)
            continue
        finally:
            step()
        company = _in_shares_of(start, company, [action for action in earlier if action.symbol == symbol])
        (out / COMPANIES).mkdir(exist_ok=True)
        (out / COMPANIES / f"{symbol}.json").write_bytes(msgspec.json.encode(company) + b"\n")
        dates[symbol] = past + [day for day in coming[symbol] if day > max([last, *past])]
    rows = [(symbol, day) for symbol, days in dates.items() for day in days]
    undated = {}
    if rows:
        write_csv(out / "earnings.csv", "symbol,date", rows)
        ends = {symbol: max([start - DAY, *dates.get(symbol, ())]) for symbol in sorted(coming)}
        undated = {symbol: end + DAY for symbol, end in ends.items() if end < last}
    return FetchedCompanies(len(dates), len(rows), undated, failures)


def _in_shares_of(start: date, company: Company, actions: Sequence[CorporateAction]) -> Company:
    """Restates share counts for splits before `start`, since the folder's splits.csv begins only on that day."""
    accounts = [
        replace(each, shares=each.shares_on(start, actions), shares_day=max(each.shares_day, start))
        for each in company.accounts
    ]
    return replace(company, accounts=accounts)
