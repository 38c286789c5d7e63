"""Company filings from SEC EDGAR, which needs no key but requires a User-Agent that identifies the caller."""

from collections import deque
from datetime import date, datetime
from functools import cached_property
from typing import Any

from msgspec.structs import replace

from bot.adapters.feeds.edgar_figures import accounts_history, accounts_known_on, merged
from bot.adapters.feeds.edgar_filings import IndexRow, earnings_days, index_rows, insider_trades
from bot.adapters.files.companies import VERSION
from bot.adapters.http import Http, HttpReply, reading
from bot.core.calendar import DAY
from bot.core.company import EVENTS_WINDOW, INSIDERS_WINDOW, Accounts, Company, CurrentReport, Filings, InsiderTrade
from bot.core.errors import NotFiled, Unavailable
from bot.core.ports import Clock

SITE_URL = "https://www.sec.gov"
# The most Form 4s read for a company. Each costs a request, during which the run holds the account's lease.
RECENT_INSIDER_FORMS = 20
_REQUESTS_A_SECOND = 10  # The SEC's rate limit.
# Maps a company's SEC number (CIK) to the earlier number under which its history is filed. This one is ExxonMobil.
_PREDECESSORS = {2115436: 34088}


class Edgar:
    def __init__(self, user_agent: str | None, clock: Clock) -> None:
        """Raises Unavailable when there is no user agent."""
        if not user_agent:
            raise Unavailable("SEC_USER_AGENT is not set. The SEC wants a name and an e-mail address in it")
        self._clock = clock
        self._site = Http(SITE_URL, clock, {"User-Agent": user_agent})
        self._data = Http("https://data.sec.gov", clock, {"User-Agent": user_agent})
        self._failures: dict[Http, Unavailable] = {}
        self._answered: deque[datetime] = deque(maxlen=_REQUESTS_A_SECOND)

    def accounts(self, symbol: str, day: date) -> Accounts:
        with reading(f"The SEC's facts on {symbol}"):
            origin, facts = self._facts(symbol)
            known = accounts_known_on(facts, day)
        if known is None:
            raise NotFiled(f"{symbol} has filed no recent figures that can be used")
        return replace(known, origin=origin)

    def filings(self, symbol: str, day: date, insider_forms: int = RECENT_INSIDER_FORMS) -> Filings:
        return self._filings(symbol, day, day, insider_forms)[0].known_on(day)

    def history(self, symbol: str, first: date, last: date, insider_forms: int) -> tuple[Company, list[date]]:
        """The company's accounts and filings as known from `first` to `last`, and its earnings dates."""
        filings, index = self._filings(symbol, first, last, insider_forms)
        with reading(f"The SEC's facts on {symbol}"):
            origin, facts = self._facts(symbol)
            accounts = [replace(each, origin=origin) for each in accounts_history(facts, first, last)]
        return Company(VERSION, accounts, filings), earnings_days(index)

    def _facts(self, symbol: str) -> tuple[str, dict[str, Any]]:
        paths = (f"/api/xbrl/companyfacts/CIK{filer:010d}.json" for filer in self._filers_of(symbol))
        replies = [reply for path in paths if (reply := self._get(self._data, path)).ok]
        return ", ".join(reply.origin for reply in replies), merged(reply.json()["facts"] for reply in replies)

    def _filings(self, symbol: str, first: date, last: date, insider_forms: int) -> tuple[Filings, list[IndexRow]]:
        filers, since = self._filers_of(symbol), first - EVENTS_WINDOW
        with reading(f"The SEC's list of {symbol}'s filings"):
            origins, names, tables = zip(*(self._index(filer, since) for filer in filers), strict=True)
        index = sorted(row for table in tables for row in table)
        known = [row for row in index if row.filed < last]
        reports = [CurrentReport(row.filed, row.items, SITE_URL + row.path) for row in known if row.form == "8-K"]
        trades, read_from = self._insider_trades(known, filers, first - INSIDERS_WINDOW, insider_forms)
        return Filings(origins[0], names[0], reports, trades, read_from), index

    def _index(self, filer: int, since: date) -> tuple[str, str, list[IndexRow]]:
        reply = self._found(self._data, f"/submissions/CIK{filer:010d}.json")
        body = reply.json()
        older = [page["name"] for page in body["filings"].get("files", ()) if page["filingTo"] >= since.isoformat()]
        tables = [body["filings"]["recent"], *(self._found(self._data, f"/submissions/{n}").json() for n in older)]
        rows = [row for table in tables for row in index_rows(filer, table) if row.filed >= since]
        return reply.origin, str(body["name"]), rows

    def _insider_trades(
        self, index: list[IndexRow], filers: list[int], since: date, most: int
    ) -> tuple[list[InsiderTrade], date]:
        """Reads up to `most` Form 4s, newest first. Returns the trades, and the day from which they are complete."""
        trades: list[InsiderTrade] = []
        for count, row in enumerate(row for row in reversed(index) if row.form == "4" and row.filed >= since):
            found = self._form_4(row, filers) if count < most else None
            if found is None:
                since = row.filed + DAY
                break
            trades += found
        return [trade for trade in reversed(trades) if trade.filed >= since], since

    def _form_4(self, row: IndexRow, filers: list[int]) -> list[InsiderTrade] | None:
        try:
            with reading("A Form 4"):
                return insider_trades(self._found(self._site, row.path).body, filers, row.filed, SITE_URL + row.path)
        except Unavailable:
            return None

    def _filers_of(self, symbol: str) -> list[int]:
        if (filer := self._filers.get(symbol.replace(".", "-"))) is None:
            raise NotFiled(f"The SEC lists no company under {symbol}")
        return [filer, _PREDECESSORS[filer]] if filer in _PREDECESSORS else [filer]

    @cached_property
    def _filers(self) -> dict[str, int]:
        with reading("The SEC's list of tickers"):
            companies = self._found(self._site, "/files/company_tickers.json").json().values()
            return {company["ticker"]: int(company["cik_str"]) for company in companies}

    def _found(self, host: Http, path: str) -> HttpReply:
        if not (reply := self._get(host, path)).ok:
            raise Unavailable(reply.complaint())
        return reply

    def _get(self, host: Http, path: str) -> HttpReply:
        """A rate-limited GET. A host that has failed is not asked again, since the SEC bans callers who persist."""
        if host not in self._failures:
            self._wait_for_turn()
            try:
                return host.get(path, also=(404,))
            except Unavailable as failure:
                self._failures[host] = failure
            finally:
                self._answered.append(self._clock.now())
        raise self._failures[host]

    def _wait_for_turn(self) -> None:
        if len(self._answered) == _REQUESTS_A_SECOND:
            elapsed_s = (self._clock.now() - self._answered[0]).total_seconds()
            if elapsed_s < 1:
                self._clock.sleep(min(1 - elapsed_s, 1))
