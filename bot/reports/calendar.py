"""Proposed earnings dates, as the file that the owner merges and the text that explains it."""

import csv
import io
from collections.abc import Mapping, Sequence
from datetime import UTC

from bot.core.market import Earnings

Records = Mapping[str, Sequence[Earnings]]

MOST_ROWS = 250


def earnings_csv(records: Records) -> str:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(("symbol", "date", "source", "verified_at"))
    for record in (record for symbol in sorted(records) for record in records[symbol]):
        assert record.verified_at  # Only a data folder's rows have none.
        verified_at = f"{record.verified_at.astimezone(UTC):%Y-%m-%dT%H:%M:%SZ}"
        writer.writerow((record.symbol, record.day, record.source, verified_at))
    return text.getvalue()


def calendar_body(current: Records, proposed: Records) -> str:
    rows = []
    for symbol in sorted(symbol for symbol in proposed if proposed[symbol] != current.get(symbol)):
        new, old = proposed[symbol][-1], current.get(symbol)
        was = "none" if not old else "the same" if old[-1].day == new.day else old[-1].day
        check = f"https://www.nasdaq.com/market-activity/stocks/{symbol.lower()}/earnings"
        rows.append(f"| {symbol} | {new.day} | {was} | [Finnhub]({new.source}) | [Nasdaq]({check}) |")
    return "\n".join(
        [
            "A stock is bought only with a trusted earnings date three or more trading days away. These dates come "
            "from a feed, and some are estimates. Merging makes them trusted.",
            "",
            "| Symbol | Date | Was | Source | Compare |",
            "|---|---|---|---|---|",
            *rows[:MOST_ROWS],
            *(["", "The file's diff has the rest."] if len(rows) > MOST_ROWS else []),
            "",
            "Bullpen rewrites this branch, so correct a date on the default branch. To trust the feed without "
            "merging, set `trust_feed = true` in the profile.",
        ]
    )
