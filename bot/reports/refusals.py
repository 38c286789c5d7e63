"""Why an idea was stopped, in words. A rule's own description says what it wants, and these say what went wrong."""

import re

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

# The limits that cut a buy down or hold it back, as a sentence names them.
LIMIT_NAMES = {
    "NEW_POSITIONS": "the week's limit on new positions",
    "SHOCK_BREAKER": "the limit on one day's fall",
    "DRAWDOWN_BREAKER": "the drawdown limit",
    "POSITION": "the limit on one holding",
    "SINGLE_ORDER": "the limit on one order",
    "RISK_AT_STOP": "the limit on the loss at a stop",
    "CASH_FLOOR": "the cash floor",
    "DAILY_DEPLOYMENT": "the limit on one day's buying",
    "SECTOR": "the limit on one sector",
}
# In a rebalance these codes have a different meaning from the one in BROKEN_RULES.
_HELD_BACK = {
    "CASH_FLOOR": "There was no more cash to spend",
    "QUANTITY": "The gap is smaller than the smallest order",
    "NOT_FILLED": "No order closed the gap",
    "SAME_DAY": "The shares were bought that day",
}
_CODE = re.compile(rf"(?<![\w`/-])({'|'.join([*BROKEN_RULES, *STOPS])})(?![\w`-])")


def in_words(text: str) -> str:
    """Replaces the codes of rules, such as CASH_FLOOR, with words. It is not meant for text that a model wrote."""
    text = _CODE.sub(lambda code: LIMIT_NAMES.get(code[1]) or f"“{why_stopped(code[1])}”", text)
    return re.sub(r"(^|\. )the ", r"\1The ", text)


def why_held_back(code: str) -> str:
    return _HELD_BACK.get(code) or why_stopped(code)


def why_stopped(code: str) -> str:
    return BROKEN_RULES.get(code) or STOPS.get(code) or f"The rule {code} stopped it"
