"""Company filings from SEC EDGAR, which needs no key but wants to know who is asking."""

from datetime import date
from functools import cached_property

from bot.adapters.feeds.edgar_figures import figures_known_on
from bot.adapters.http import Http, reading
from bot.core.errors import Unavailable
from bot.core.market import Reading
from bot.core.ports import Clock

# The SEC allows ten requests a second.
_PAUSE_S = 0.1


class Edgar:
    def __init__(self, user_agent: str, clock: Clock) -> None:
        self._clock = clock
        self._site = Http("https://www.sec.gov", clock, {"User-Agent": user_agent})
        self._data = Http("https://data.sec.gov", clock, {"User-Agent": user_agent})

    def fundamentals(self, symbol: str, day: date) -> Reading:
        if isinstance(self._filers, Unavailable):
            raise self._filers
        filer = self._filers.get(symbol.replace(".", "-"))
        if filer is None:
            raise Unavailable(f"The SEC lists no company under {symbol}")
        self._clock.sleep(_PAUSE_S)
        reply = self._data.get(f"/api/xbrl/companyfacts/CIK{filer:010d}.json")
        with reading(f"The SEC's facts on {symbol}"):
            known = figures_known_on(reply.json()["facts"], day)
        if known is None:
            raise Unavailable(f"{symbol} has filed no recent figures that can be used")
        return Reading(reply.origin, *known)

    @cached_property
    def _filers(self) -> dict[str, int] | Unavailable:
        """A refusal is kept too, since asking again for each symbol is what gets a host banned."""
        try:
            with reading("The SEC's list of tickers"):
                companies = self._site.get("/files/company_tickers.json").json().values()
                return {company["ticker"]: int(company["cik_str"]) for company in companies}
        except Unavailable as failure:
            return failure
