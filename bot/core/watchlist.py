"""The contract of `policy/watchlist.toml`."""

from typing import Annotated, Literal

from pydantic import Field

from bot.core.policy import Contract, PriceSource

MOST_WATCHED = 50


class WatchlistFile(Contract):
    version: Literal[1]
    prices: PriceSource = "alpaca"
    """yahoo needs no key, and has foreign listings."""
    debates_a_day: Annotated[int, Field(ge=1, le=MOST_WATCHED)] = 3
    """The most symbols that are debated on one morning. The others wait their turn."""
