"""Adapts the journal's items for chat messages: codes become words, and repeats and routine notes are dropped."""

import re
from collections.abc import Sequence
from datetime import timedelta

from msgspec.structs import replace

from bot.core.events import ACCEPTABLE_ISSUES
from bot.reports.incidents import advice_on
from bot.reports.refusals import BROKEN_RULES, in_words, why_stopped
from bot.reports.timeline import HELD_BACK, Day, Item

WEEK = timedelta(days=7)
_ORDER_ID = re.compile(r"\bbp[0-9a-f]{8}-(?:\d{6}-)?(\S+)-[a-z]\d+")
_PLAN_ID = re.compile(r"^Plan \d{4}-\d\d-\d\d-\d+(?: by .*(?=: ))?")
_ENGINE = re.compile(r"^Researched by .*(?=: )")
_DAILY_NOTE = re.compile(r"On the free tier|[\d,]+ model calls?\b")
_NOT_SENT = ("SHORTING_OFF", "MCP_FALLBACK")  # These notes need no action from the owner.
# The end of these alerts gets no message.
_END_NOT_SENT = ("SHOCK_BREAKER", "LEDGER_REWOUND", "ACCOUNT_CHANGED", "DROUGHT")
_FROM_RULES = ("Note", "Process")  # The labels of details that code wrote, and not a model.


def for_phone(days: Sequence[Day], profile: str) -> list[Day]:
    """`days` must include those that were already sent, since an item that was sent lately is not repeated."""
    said: dict[str, Day] = {}
    accepted: set[str] = set()
    found = []
    for day in days:
        items = []
        for item in day.items:
            if item.code == "ACCEPTED":
                accepted.add(item.alert_id)
            elif item.code == "CLEARED" and (item.alert_id in accepted or item.alert_id.startswith(_END_NOT_SENT)):
                continue
            elif item.code in (HELD_BACK, "SIZE_CUT"):
                if item.title in said and day.day - said[item.title].day < WEEK:
                    continue
                said[item.title] = day
            if item.code not in _NOT_SENT and not item.is_routine:
                items.append(_worded(item, profile))
        found.append(replace(day, items=_without_repeats(items)))
    return found


def _worded(item: Item, profile: str) -> Item:
    title, details = item.title, item.details
    if item.code in ("ACCEPTED", "CLEARED"):
        what = advice_on(item.alert_id.rpartition("-")[0]).title + (f" ({item.symbol})" if item.symbol else "")
        title = f"You accepted that {what}." if item.code == "ACCEPTED" else f"This is over: {what}."
    elif item.alert_id:
        title, ack = title.removeprefix(f"{item.code}: "), f"`/ack {profile} {item.alert_id.rpartition('-')[2]}`"
        if item.code in ACCEPTABLE_ISSUES:
            details = [("What now", f"{advice_on(item.code).remedy} To accept it, send {ack}.")]
        elif item.code == "DRAWDOWN_BREAKER":
            title, details = title.partition(" To measure")[0], [("To measure from today", f"Send {ack}.")]
        elif item.code == "UNCOVERED":
            details = [("What now", advice_on(item.code).remedy)]
        # These alerts hold only an error's text.
        elif item.code in ("STRATEGY_FAILED", "RESEARCH_FAILED", "PLAN_INVALID"):
            details = [("Cause", title), ("What now", advice_on(item.code).remedy)]
            title = f"{advice_on(item.code).title.capitalize()}."
    elif item.kind == "refused":
        details = [(why_stopped(code) if code in BROKEN_RULES else _sale_rule(code), text) for code, text in details]
    elif item.kind == "research":  # An alert gives the cause of a failure, and the weekly review the cost.
        title = _ENGINE.sub("Researched", title)
        details = [(label, text) for label, text in details if label != "Failed" and not _DAILY_NOTE.match(text)]
    elif item.kind == "bought":  # The reason for the buy was already sent with the plan.
        details = [detail for detail in details if detail[0] != "Why"]
    if item.alert_id or item.code == "SIZE_CUT":
        title = in_words(_ORDER_ID.sub(r"the order in \1", title))
    details = [(label, in_words(text) if label in _FROM_RULES else text) for label, text in details]
    return replace(item, title=_PLAN_ID.sub("The plan", title), details=details)


def _sale_rule(code: str) -> str:
    return {"OWNERS_HOLDING": "The shares are your own", "SAME_DAY": "They were bought today"}.get(code, "Cause")


def _without_repeats(items: list[Item]) -> list[Item]:
    """Drops the monthly review's lines that repeat the weekly one's, as when the desk is only a week old."""
    weekly = [detail for item in items if item.code == "WEEKLY_REVIEW" for detail in item.details]
    return [
        replace(item, details=[each for each in item.details if each not in weekly])
        if item.code == "MONTHLY_REVIEW"
        else item
        for item in items
    ]
