"""Why an idea was stopped, in words. A rule's own description says what it wants, and these say what went wrong."""

from bot.analytics.funnel import STOPS

BROKEN_RULES = {
    "SWITCH": "The switch was not ACTIVE",
    "ACCOUNT": "The account was blocked, empty or not the expected one",
    "MARKET_HOURS": "The market was closed, or about to close",
    "INSTRUMENT": "The symbol was not approved, or could not be traded",
    "MIN_PRICE": "The price was under the minimum",
    "QUANTITY": "The quantity was not one that may be ordered",
    "QUOTE_AGE": "There was no fresh quote",
    "VENUE_DRIFT": "The test venue's price had strayed from the real market's",
    "SPREAD": "The gap between bid and ask was too wide",
    "MAX_PRICE": "The price had risen above the plan's maximum",
    "PLAN": "The buy did not match the day's plan",
    "PACKET_AGE": "The research was too old",
    "SOURCE_AGE": "The research rested on old prices",
    "UNKNOWN_SOURCE": "The research cited a source that was never fetched",
    "WRONG_FIGURE": "The research misquoted a figure",
    "UNGROUNDED": "The research made a claim that its sources do not bear out",
    "SOLD_TODAY": "The symbol was sold that day",
    "ENTRY_FINISHED": "That day's buy was finished already",
    "OWNERS_HOLDING": "The owner held shares of it, and had not handed them over",
    "RECONCILIATION": "The broker's books and the ledger disagreed",
    "EARNINGS_UNKNOWN": "There was no trusted date for the next earnings",
    "EARNINGS_NEAR": "Earnings were less than three trading days away",
    "SPLIT_PENDING": "A split was coming that the broker would not apply",
    "NEW_POSITIONS": "The week's new positions were used up",
    "SHOCK_BREAKER": "Equity had fallen too far in one day",
    "DRAWDOWN_BREAKER": "Equity was too far below its high",
    "POSITION": "The holding would have been too large",
    "SINGLE_ORDER": "The order would have been too large",
    "RISK_AT_STOP": "Too much would have been lost at the stop",
    "CASH_FLOOR": "Too little cash would have been left",
    "DAILY_DEPLOYMENT": "Too much would have been bought in one day",
    "SECTOR": "Too much would have been in one sector",
}


def why_stopped(code: str) -> str:
    return BROKEN_RULES.get(code) or STOPS.get(code) or f"The rule {code} stopped it"
