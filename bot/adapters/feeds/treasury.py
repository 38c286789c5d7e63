"""The US Treasury's daily par yields, which need no key."""

import csv
from datetime import date
from time import strptime

from bot.adapters.http import Http, reading
from bot.core.ports import Clock
from bot.core.yields import Yields

TREASURY_URL = "https://home.treasury.gov/resource-center/data-chart-center/interest-rates/daily-treasury-rates.csv"


def fetch_yields(clock: Clock, first: date, last: date) -> list[Yields]:
    """Oldest first. The Treasury serves a year at a time."""
    http, found = Http(TREASURY_URL, clock), []
    for year in range(first.year, last.year + 1):
        query = {"type": "daily_treasury_yield_curve", "field_tdr_date_value": str(year), "_format": "csv"}
        reply = http.get(f"/{year}/all", query)
        with reading(f"The Treasury's yields of {year}"):
            for row in csv.DictReader(reply.body.decode("utf-8-sig").splitlines()):
                day = date(*strptime(row["Date"], "%m/%d/%Y")[:3])
                if first <= day <= last and not {row["3 Mo"], row["10 Yr"]} & {"", "N/A"}:
                    found.append(Yields(day, float(row["3 Mo"]), float(row["10 Yr"])))
    return sorted(found, key=lambda each: each.day)
