"""The text that explains proposed earnings dates to the owner who merges them."""

from collections.abc import Mapping, Sequence

from bot.core.market import Earnings

Records = Mapping[str, Sequence[Earnings]]

MOST_ROWS = 250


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
