"""Small stand-ins for SEC EDGAR, Finnhub and StockTwits. Each mounts itself on a Proxy."""

from tests.support.proxy import Response


class Edgar:
    def __init__(self, proxy):
        self.env = {"SEC_USER_AGENT": "Test Desk desk@example.com"}
        self.companies = {}  # The SEC's spelling of a ticker, such as BRK-B, to a companyfacts body.
        proxy.mount("www.sec.gov", self._handle)
        proxy.mount("data.sec.gov", self._handle)

    def _handle(self, request):
        if "@" not in request.headers["User-Agent"]:
            return Response(403, "<html>Your request comes from an undeclared automated tool</html>")
        numbered = list(enumerate(self.companies, 1000))
        files = {f"/api/xbrl/companyfacts/CIK{cik:010d}.json": self.companies[ticker] for cik, ticker in numbered}
        files["/files/company_tickers.json"] = {str(cik): {"cik_str": cik, "ticker": name} for cik, name in numbered}
        return (
            Response(200, files[request.path]) if request.path in files else Response(404, "<Error>NoSuchKey</Error>")
        )


def company_facts(**concepts):
    """Each US GAAP concept is a list of (start or None, end, value, filed)."""

    def row(start, end, value, filed):
        return {"end": end, "val": value, "filed": filed} | ({"start": start} if start else {})

    facts = {name: {"units": {"USD": [row(*fact) for fact in rows]}} for name, rows in concepts.items()}
    return {"facts": {"us-gaap": facts}}


class Finnhub:
    def __init__(self, proxy):
        self.env = {"FINNHUB_API_KEY": "standin-finnhub-key"}
        self.dates = {}  # Symbol to its earnings dates.
        proxy.mount("finnhub.io", self._handle)

    def _handle(self, request):
        assert request.path == "/api/v1/calendar/earnings"
        if request.headers["X-Finnhub-Token"] != self.env["FINNHUB_API_KEY"]:
            return Response(401, {"error": "Invalid API key"})
        symbol, first, last = (request.query[name] for name in ("symbol", "from", "to"))
        days = sorted((str(day) for day in self.dates.get(symbol, []) if first <= str(day) <= last), reverse=True)
        return Response(200, {"earningsCalendar": [{"symbol": symbol, "date": day, "hour": "amc"} for day in days]})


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
