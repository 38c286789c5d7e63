"""Small stand-ins for SEC EDGAR, the Treasury, Finnhub and StockTwits. Each mounts itself on a Proxy."""

from datetime import date, timedelta

from tests.support.proxy import Response


class Edgar:
    def __init__(self, proxy):
        self.env = {"SEC_USER_AGENT": "Test Desk desk@example.com"}
        self.companies = {}  # The SEC's spelling of a ticker, such as BRK-B, to a companyfacts body.
        self.indexes = {}  # A ticker to a submissions body, where it is not to be made from `file`'s rows.
        self.filed = {}
        proxy.mount("www.sec.gov", self._handle)
        proxy.mount("data.sec.gov", self._handle)

    def file(self, ticker, day, form, items="", document=""):
        """A Form 4's document is its XML, with ISSUER for the company's number."""
        self.filed.setdefault(ticker, []).append((str(day), form, items, document))

    def _index(self, ticker, cik):
        """The company's submissions, and its documents, by path."""
        rows = list(enumerate(self.filed.get(ticker, [])))
        table = [(*row[:3], f"{cik:010d}-00-{n:06d}", "xslF345X03/form.xml") for n, row in rows]
        names = ("filingDate", "form", "items", "accessionNumber", "primaryDocument")
        recent = {name: [row[at] for row in sorted(table, reverse=True)] for at, name in enumerate(names)}
        index = self.indexes.get(ticker) or {"name": f"{ticker} CORP", "filings": {"recent": recent, "files": []}}
        folder = f"/Archives/edgar/data/{cik}/{cik:010d}00"
        documents = {f"{folder}{n:06d}/form.xml": row[3].replace("ISSUER", str(cik)) for n, row in rows}
        return {f"/submissions/CIK{cik:010d}.json": index} | documents

    def _handle(self, request):
        if "@" not in request.headers["User-Agent"]:
            return Response(403, "<html>Your request comes from an undeclared automated tool</html>")
        numbered = list(enumerate(self.companies, 1000))
        files = {f"/api/xbrl/companyfacts/CIK{cik:010d}.json": self.companies[ticker] for cik, ticker in numbered}
        files["/files/company_tickers.json"] = {str(cik): {"cik_str": cik, "ticker": name} for cik, name in numbered}
        for cik, ticker in numbered:
            files |= self._index(ticker, cik)
        return (
            Response(200, files[request.path]) if request.path in files else Response(404, "<Error>NoSuchKey</Error>")
        )


def company_facts(**concepts):
    """Each US GAAP concept is a list of (start or None, end, value, filed), and optionally the form."""

    def row(start, end, value, filed, form="10-K"):
        return {"end": end, "val": value, "filed": filed, "form": form} | ({"start": start} if start else {})

    facts = {
        name: {"units": {"shares" if "Shares" in name else "USD": [row(*fact) for fact in rows]}}
        for name, rows in concepts.items()
    }
    return {"facts": {"us-gaap": facts}}


def form_4(*trades, owner=1, title="Chief Financial Officer", issuer="ISSUER"):
    """Each trade is (code, shares, price)."""
    rows = "".join(
        f"<nonDerivativeTransaction><transactionCoding><transactionCode>{code}</transactionCode></transactionCoding>"
        f"<transactionAmounts><transactionShares><value>{shares}</value></transactionShares>"
        f"<transactionPricePerShare><value>{price}</value></transactionPricePerShare></transactionAmounts>"
        "</nonDerivativeTransaction>"
        for code, shares, price in trades
    )
    return (
        f"<ownershipDocument><issuer><issuerCik>{issuer}</issuerCik></issuer><reportingOwner><reportingOwnerId>"
        f"<rptOwnerCik>{owner}</rptOwnerCik></reportingOwnerId><reportingOwnerRelationship><officerTitle>{title}"
        f"</officerTitle></reportingOwnerRelationship></reportingOwner><nonDerivativeTable>{rows}</nonDerivativeTable>"
        "</ownershipDocument>"
    )


class Treasury:
    """The ten-year yield rises by a basis point a day through each year. Later days are served too."""

    def __init__(self, proxy):
        self.is_down = False
        self.think = lambda: None  # Called before each answer. The real Treasury takes 17 to 20 s there.
        proxy.mount("home.treasury.gov", self._handle)

    def _handle(self, request):
        self.think()
        if self.is_down:
            return Response(403, "<html>Access denied</html>")
        first = date(int(request.query["field_tdr_date_value"]), 1, 1)
        days = [(first + timedelta(days=n), 3 + n / 100) for n in reversed(range(365))]
        rows = [f"{day:%m/%d/%Y},4.40,4.31,{value:.2f},\n" for day, value in days if day.weekday() < 5]
        return Response(200, 'Date,"1 Mo","3 Mo","10 Yr","30 Yr"\n' + "".join(rows))


class Finnhub:
    def __init__(self, proxy):
        self.env = {"FINNHUB_API_KEY": "standin-finnhub-key"}
        self.dates = {}  # Symbol to its earnings dates.
        self.reported = set()  # The dates among those whose results are out.
        self.horizon = date.max  # The free calendar may reach only four to eight weeks ahead.
        proxy.mount("finnhub.io", self._handle)

    def _handle(self, request):
        assert request.path == "/api/v1/calendar/earnings"
        if request.headers["X-Finnhub-Token"] != self.env["FINNHUB_API_KEY"]:
            return Response(401, {"error": "Invalid API key"})
        symbol, first, last = (request.query[name] for name in ("symbol", "from", "to"))
        days = [day for day in self.dates.get(symbol, []) if first <= str(day) <= min(last, str(self.horizon))]
        rows = [
            {"symbol": symbol, "date": str(day), "hour": "amc", "epsActual": 1.5 if day in self.reported else None}
            for day in sorted(days, reverse=True)
        ]
        return Response(200, {"earningsCalendar": rows})


class StockTwits:
    def __init__(self, proxy):
        self.env = {"STOCKTWITS": "on"}
        self.posts = {}  # Symbol to (moment, "Bullish" or "Bearish" or None).
        self.blocks_us = False  # As it does many hosts in data centres.
        proxy.mount("api.stocktwits.com", self._handle)

    def _handle(self, request):
        if self.blocks_us:
            return Response(403, "<html>Just a moment</html>")
        symbol = request.path.removeprefix("/api/2/streams/symbol/").removesuffix(".json")
        messages = [
            {"body": "A post", "created_at": at.isoformat(), "entities": {"sentiment": label and {"basic": label}}}
            for at, label in self.posts.get(symbol, [])
        ]
        return Response(200, {"messages": messages})
