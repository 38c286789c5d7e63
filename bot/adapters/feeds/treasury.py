"""The US Treasury's daily par yields, which need no key."""

import csv
from datetime import date
from functools import partial
from time import monotonic, strptime

from bot.adapters.clocks import SystemClock
from bot.adapters.deadline import in_background
from bot.adapters.http import Http, reading
from bot.core.errors import Unavailable
from bot.core.yields import Yields

TREASURY_URL = "https://home.treasury.gov/resource-center/data-chart-center/interest-rates/daily-treasury-rates.csv"
# The Treasury takes 17 to 20 s to serve a year's file, so the years are fetched in parallel, each in one long try.
TIMEOUT_S = 40.0


class YieldsRequest:
    """A download of Treasury yields, which starts in the background as soon as this object is made."""

    def __init__(self, first: date, last: date) -> None:
        self._first, self._last = first, last
        self._years = [in_background(partial(_fetch_year, year)) for year in range(first.year, last.year + 1)]
        self._deadline = monotonic() + TIMEOUT_S

    def result(self) -> list[Yields]:
        """Waits for the yields, and returns them oldest first. Raises Unavailable, with no retry."""
        try:
            years = [year.result(max(self._deadline - monotonic(), 0)) for year in self._years]
        except TimeoutError:
            raise Unavailable(f"{TREASURY_URL} did not answer in {TIMEOUT_S:g} s") from None
        found = (each for year in years for each in year if self._first <= each.day <= self._last)
        return sorted(found, key=lambda each: each.day)


def _fetch_year(year: int) -> list[Yields]:
    # The system clock is used because sleeping on a desk's clock renews its lease, which a second thread must not do.
    http = Http(TREASURY_URL, SystemClock(), timeout_s=TIMEOUT_S)
    query = {"type": "daily_treasury_yield_curve", "field_tdr_date_value": str(year), "_format": "csv"}
    reply = http.get(f"/{year}/all", query, attempts=1)
    with reading(f"The Treasury's yields of {year}"):
        return [
            Yields(date(*strptime(row["Date"], "%m/%d/%Y")[:3]), float(row["3 Mo"]), float(row["10 Yr"]))
            for row in csv.DictReader(reply.body.decode("utf-8-sig").splitlines())
            if not {row["3 Mo"], row["10 Yr"]} & {"", "N/A"}
        ]
