"""The contents of a data folder, once read."""

from msgspec import Struct

from bot.core.company import Company
from bot.core.market import Bars, CorporateAction, Earnings, Headline, Instrument
from bot.core.yields import Yields


class Dataset(Struct, frozen=True):
    bars: dict[str, Bars]
    instruments: dict[str, Instrument] | None = None  # From sectors.csv. None when there is no such file.
    earnings: dict[str, list[Earnings]] | None = None  # In date order. None when there is no such file.
    actions: tuple[CorporateAction, ...] = ()  # In the order in which they apply. None that the prices already hold.
    headlines: dict[str, list[Headline]] | None = None  # In date order.
    notes: tuple[str, ...] = ()  # What the reader should know about how the files were read.
    synthetic: bool = False
    companies: dict[str, Company] = {}
    yields: list[Yields] = []  # In date order.
    lacks_dividends: bool = False  # None is given, and nothing says that the prices hold them.

    @property
    def label(self) -> str:
        """What a ledger on these prices says of itself, so that it never passes for a live one."""
        return "synthetic" if self.synthetic else "backtest"
